/** Where a pipe starts in its topics, and how RESET_KAFKA_GROUP_OFFSETS moves it. */

import { SqlError } from '../../../parser/error.ts';
import type { Options } from '../../../planner/catalog/options.ts';
import { readOffsetSpec } from '../../../planner/loads/offsets.ts';
import type { Endpoint, KafkaInput } from '../../../storage/catalog/objects.ts';
import type { LogMark } from '../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Brokers } from '../../../storage/connectors/kafka/brokers.ts';
import { type Offsets, splitTopicPartition } from '../../../storage/connectors/kafka/topic.ts';
import type { KafkaPlan } from './plan.ts';
import { offsetsFor } from './range.ts';

export const RESET = 'reset_kafka_group_offsets';

/** A pipe's position in its topics, as it is stored. */
export interface TopicPositions {
  readonly offsets?: Readonly<Record<string, number>>;
  readonly marks?: Readonly<Record<string, LogMark>>;
}

/** Partitions that are not moved keep their marks, so a reset of one hides no truncation of another. */
async function movedTo(brokers: Brokers, offsets: Offsets, kept: TopicPositions = {}): Promise<TopicPositions> {
  return {
    offsets: { ...kept.offsets, ...Object.fromEntries(offsets) },
    marks: { ...kept.marks, ...Object.fromEntries(await brokers.marksAt(offsets)) },
  };
}

/** Moves a topic, or one partition of it, to its start. A topic's partitions that no longer exist are forgotten. */
async function restarted(
  brokers: Brokers,
  tp: string | undefined,
  { offsets = {}, marks = {} }: TopicPositions,
): Promise<TopicPositions> {
  const isMoved = (each: string): boolean =>
    tp ? each === tp : brokers.topics.includes(splitTopicPartition(each).topic);
  const topicPartitions = (await brokers.topicPartitions()).filter(isMoved);
  if (topicPartitions.length === 0) throw new SqlError('invalid_parameter_value', `there is no partition ${tp}`);
  const others = <T>(all: Readonly<Record<string, T>>): Record<string, T> =>
    Object.fromEntries(Object.entries(all).filter(([each]) => !isMoved(each)));
  const starts = await brokers.offsetsAt(topicPartitions, 'earliest');
  return movedTo(brokers, starts, { offsets: others(offsets), marks: others(marks) });
}

/** The position that RESET_KAFKA_GROUP_OFFSETS asks for, or undefined if it moves none. 'valid' moves only offsets that have expired. */
export async function resetOffsets(
  connectors: Connectors,
  endpoint: Endpoint,
  { topics }: KafkaInput,
  options: Pick<Options<typeof RESET>, 'text' | 'invalid'>,
  stored: TopicPositions = {},
): Promise<TopicPositions | undefined> {
  const [, topic, partition] = /^\s*([\w.-]+)(?::(\d+))?:earliest\s*$/i.exec(options.text(RESET) ?? '') ?? [];
  if (topic) {
    if (!topics.includes(topic)) throw options.invalid(RESET, `names topic "${topic}", which the pipe does not read`);
    const own = await connectors.brokers(endpoint, [topic]);
    return restarted(own, partition && `${topic}:${Number(partition)}`, stored).finally(() => own.close());
  }
  const spec = readOffsetSpec(options, RESET, topics, ['none', 'valid']);
  if (spec === undefined && options.text(RESET)?.toLowerCase() !== 'valid') return undefined;
  const brokers = await connectors.brokers(endpoint, topics);
  try {
    const offsets = await offsetsFor(brokers, spec ?? 'earliest');
    if (spec !== undefined) return await movedTo(brokers, offsets, typeof spec === 'object' ? stored : {});
    const expired = [...offsets].filter(([tp, start]) => (stored.offsets?.[tp] ?? -1) < start);
    return await movedTo(brokers, new Map(expired), stored);
  } finally {
    brokers.close();
  }
}

/** Where a new pipe starts. Singdata's positional form goes on from its group; the named form reads everything. */
export async function firstOffsets(
  connectors: Connectors,
  { scan, endpoint, input, start, fallback }: KafkaPlan,
): Promise<TopicPositions> {
  if (!scan.positional && (start ?? 'earliest') === 'earliest') return {};
  const brokers = await connectors.brokers(endpoint, input.topics);
  try {
    const offsets = await offsetsFor(brokers, start ?? fallback);
    const { groupId } = input;
    const ofGroup = start === undefined && groupId ? await brokers.groupOffsets(groupId, [...offsets.keys()]) : [];
    return await movedTo(brokers, new Map([...offsets, ...ofGroup]));
  } finally {
    brokers.close();
  }
}
