/** Topic partitions, and offsets in them. */
import { SqlError } from '../../../parser/error.ts';
import type { LogMark } from '../../catalog/positions.ts';

/** A partition of a topic, written `topic:partition`. */
export type TopicPartition = string;
export type Offsets = ReadonlyMap<TopicPartition, number>;
export type LogMarks = ReadonlyMap<TopicPartition, LogMark>;

/** How long a partition may be unreachable before that is reported. By default Kafka detects a dead broker in 9 s. */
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
 * Thrown when stored offsets are no longer in the topic. `reset` is the value of RESET_KAFKA_GROUP_OFFSETS that gets
 * past the error without moving any valid offset. `earliestOf` is a topic or a topic partition.
 */
export class OutOfRange extends SqlError {
  constructor(
    message: string,
    readonly reset: 'valid' | { readonly earliestOf: string } | Offsets,
  ) {
    super('snapshot_too_old', message);
  }
}
