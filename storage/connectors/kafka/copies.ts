/** Lets a pipe move to another cluster that holds a copy of its topics, offset for offset. */
import type { Brokers } from './brokers.ts';
import { type LogMarks, type Offsets, splitTopicPartition } from './topic.ts';

/**
 * A topic is a copy if each partition that was read holds the last record taken, at the same offset and time. The marks
 * of a copy lose the old cluster's topic id and epochs. Other marks are unchanged, and so fail validation.
 */
export async function marksInCopies(brokers: Brokers, offsets: Offsets, marks: LogMarks): Promise<LogMarks> {
  const [found, topics] = [new Map(marks), await brokers.metadata()];
  for (const [topic, { id }] of topics) {
    const own = [...marks].filter(([tp]) => splitTopicPartition(tp).topic === topic);
    if (id === undefined || own.every(([, [, , , log]]) => (log?.topicId ?? id) === id)) continue;
    const read = own.filter(([tp]) => offsets.get(tp) !== 0);
    if (read.length === 0 || read.some(([tp, [offset]]) => offset < 0 || !topics.get(topic)?.leaders.has(tp))) continue;
    const times = await brokers.timesAt(new Map(read.map(([tp, [offset]]) => [tp, offset])));
    if (read.every(([tp, [, time]]) => times.get(tp)?.time === time))
      for (const [tp, [offset, time]] of own) found.set(tp, [offset, time]);
  }
  return found;
}
