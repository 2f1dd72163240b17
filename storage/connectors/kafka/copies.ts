/** Lets a pipe move to another cluster that holds a copy of its topics, offset for offset. */
import type { Mark } from '../../catalog/positions.ts';
import type { Brokers } from './brokers.ts';
import { type Marks, type Offsets, splitPlace } from './topic.ts';

/**
 * A topic counts as a copy if each partition that was read has the last record taken, at its offset and with its time.
 * Its marks then lose the topic id and the epochs of the old cluster. Other marks stay, and fail their validation.
 */
export async function marksInCopies(brokers: Brokers, offsets: Offsets, marks: Marks): Promise<Marks> {
  const [found, topics] = [new Map<string, Mark>(marks), await brokers.metadata()];
  for (const [topic, { id }] of topics) {
    const own = [...marks].filter(([place]) => splitPlace(place).topic === topic);
    if (id === undefined || own.every(([, [, , , log]]) => (log?.topicId ?? id) === id)) continue;
    const read = own.filter(([place]) => offsets.get(place) !== 0);
    if (read.length === 0 || read.some(([place, [offset]]) => offset < 0 || !topics.get(topic)?.leaders.has(place)))
      continue;
    const times = await brokers.timesAt(new Map(read.map(([place, [offset]]) => [place, offset])));
    if (read.every(([place, [, time]]) => times.get(place)?.time === time))
      for (const [place, [offset, time]] of own) found.set(place, [offset, time]);
  }
  return found;
}
