/** Where a pipe starts in its topics, and how RESET_KAFKA_GROUP_OFFSETS moves it. */

import { SqlError } from '../../../parser/error.ts';
import type { Options } from '../../../planner/catalog/options.ts';
import { readOffsetSpec } from '../../../planner/loads/offsets.ts';
import type { Endpoint, KafkaInput } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Brokers } from '../../../storage/connectors/kafka/brokers.ts';
import { type Offsets, splitTopicPartition } from '../../../storage/connectors/kafka/topic.ts';
import type { SourcePosition } from '../loader/pipe-stats.ts';
import type { KafkaPlan } from './plan.ts';
import { offsetsFor } from './range.ts';

export const RESET = 'reset_kafka_group_offsets';

/** A topic partition as users write it: its number alone if the pipe reads one topic. */
export function partitionLabel({ topics }: KafkaInput, tp: string): string | number {
  return topics.length > 1 ? tp : splitTopicPartition(tp).partition;
}

function only({ offsets = {}, marks = {} }: SourcePosition, isKept: (tp: string) => boolean): SourcePosition {
  const kept = <T>(all: Readonly<Record<string, T>>): Record<string, T> =>
    Object.fromEntries(Object.entries(all).filter(([tp]) => isKept(tp)));
  return { offsets: kept(offsets), marks: kept(marks) };
}

/** Partitions that are not moved keep their marks, so a reset of one hides no truncation of another. */
async function movedTo(brokers: Brokers, offsets: Offsets, kept: SourcePosition = {}): Promise<SourcePosition> {
  return {
    offsets: { ...kept.offsets, ...Object.fromEntries(offsets) },
    marks: { ...kept.marks, ...Object.fromEntries(await brokers.marksAt(offsets)) },
  };
}

/** Moves a topic, or one partition of it, to its start. A topic's partitions that no longer exist are forgotten. */
async function restarted(brokers: Brokers, tp: string | undefined, stored: SourcePosition): Promise<SourcePosition> {
  const isMoved = (each: string): boolean =>
    tp ? each === tp : brokers.topics.includes(splitTopicPartition(each).topic);
  const topicPartitions = (await brokers.topicPartitions()).filter(isMoved);
  if (topicPartitions.length === 0) throw new SqlError('invalid_parameter_value', `there is no partition ${tp}`);
  const others = only(stored, (each) => !isMoved(each));
  return movedTo(brokers, await brokers.offsetsAt(topicPartitions, 'earliest'), others);
}

/** The position that RESET_KAFKA_GROUP_OFFSETS asks for, or undefined if it moves none. 'valid' moves only offsets that have expired. */
export async function resetOffsets(
  connectors: Connectors,
  endpoint: Endpoint,
  { topics }: KafkaInput,
  options: Pick<Options<typeof RESET>, 'text' | 'invalid'>,
  stored: SourcePosition = {},
): Promise<SourcePosition | undefined> {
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
): Promise<SourcePosition> {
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

/** The position after ALTER PIPE ... AS. Topics that the pipe read before keep their offsets, and new ones start afresh. */
export async function carriedOver(
  connectors: Connectors,
  plan: KafkaPlan,
  old: KafkaInput,
  stored: SourcePosition = {},
): Promise<SourcePosition> {
  const { input } = plan;
  const kept = only(stored, (tp) => input.topics.includes(splitTopicPartition(tp).topic));
  const topics = input.topics.filter((topic) => !old.topics.includes(topic));
  const fresh = topics.length > 0 ? await firstOffsets(connectors, { ...plan, input: { ...input, topics } }) : {};
  return { offsets: { ...kept.offsets, ...fresh.offsets }, marks: { ...kept.marks, ...fresh.marks } };
}
