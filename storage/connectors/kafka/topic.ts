/** Partitions and positions in them. A partition is named by its place, `topic:partition`. */
import { SqlError } from '../../../parser/error.ts';
import type { LogMark } from '../../catalog/positions.ts';

/** A partition of a topic, written `topic:partition`. */
export type TopicPartition = string;
export type Offsets = ReadonlyMap<TopicPartition, number>;
export type LogMarks = ReadonlyMap<TopicPartition, LogMark>;

/** How long a partition may be out of reach before that is reported. By default a cluster misses a broker after 9 s. */
export const ELECTION_MS = 12_000;

export function backoffMs(failures: number): number {
  return Math.min(25 * 2 ** failures, 1000);
}

export function topicPartitionOf(record: { readonly topic: string; readonly partition: number }): TopicPartition {
  return `${record.topic}:${record.partition}`;
}

export function splitTopicPartition(tp: TopicPartition): { topic: string; partition: number } {
  const [topic = '', partition] = tp.split(':');
  return { topic, partition: Number(partition) };
}

export function describePartition(tp: TopicPartition): string {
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
