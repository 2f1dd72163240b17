/** Partitions and positions in them. A partition is named by its place, `topic:partition`. */
import { SqlError } from '../../../parser/error.ts';
import type { LogMark } from '../../catalog/positions.ts';

/** By place, an offset. */
export type Offsets = ReadonlyMap<string, number>;
export type Marks = ReadonlyMap<string, LogMark>;

/** How long a partition may be out of reach before that is reported. By default a cluster misses a broker after 9 s. */
export const ELECTION_MS = 12_000;

export function backoffMs(failures: number): number {
  return Math.min(25 * 2 ** failures, 1000);
}

export function topicPartitionOf({ topic, partition }: { readonly topic: string; readonly partition: number }): string {
  return `${topic}:${partition}`;
}

export function splitTopicPartition(tp: string): { topic: string; partition: number } {
  const [topic = '', partition] = tp.split(':');
  return { topic, partition: Number(partition) };
}

export function describePartition(tp: string): string {
  const { topic, partition } = splitTopicPartition(tp);
  return `partition ${partition} of topic "${topic}"`;
}

/**
 * Offsets that are no longer in the topic. `reset` is where RESET_KAFKA_GROUP_OFFSETS must go to get past it, and moves
 * nothing that is sound. `earliestOf` is a topic or a place.
 */
export class OutOfRange extends SqlError {
  constructor(
    message: string,
    readonly reset: 'valid' | { readonly earliestOf: string } | Offsets,
  ) {
    super('snapshot_too_old', message);
  }
}
