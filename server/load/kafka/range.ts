/** From places in a topic as users give them to offsets, and reading between two of them. */
import { SqlError } from '../../../parser/error.ts';
import type { Whence } from '../../../planner/loads/offsets.ts';
import type { Brokers } from '../../../storage/connectors/kafka/brokers.ts';
import { TopicReader } from '../../../storage/connectors/kafka/reader.ts';
import type { KafkaRecord } from '../../../storage/connectors/kafka/record-batch.ts';
import { type Offsets, placeOf } from '../../../storage/connectors/kafka/topic.ts';

/** Offsets that are given leave the other partitions out. A time after a partition's last record is its end. */
export async function offsetsFor(brokers: Brokers, whence: Whence): Promise<Offsets> {
  const places = (await brokers.places()).filter((place) => typeof whence !== 'object' || whence.has(place));
  if (whence === 'earliest') return brokers.offsetsAt(places, whence);
  const ends = await brokers.offsetsAt(places, 'committed');
  if (whence === 'latest') return ends;
  if (typeof whence === 'number')
    return new Map([
      ...ends,
      ...[...(await brokers.offsetsAt(places, whence))].filter(([place, offset]) => offset < (ends.get(place) ?? 0)),
    ]);
  const starts = await brokers.offsetsAt(places, 'earliest');
  for (const [place, offset] of whence) {
    const [start, end] = [starts.get(place), ends.get(place) ?? 0];
    if (start === undefined) throw new SqlError('invalid_parameter_value', `there is no partition ${place}`);
    if (offset < start || offset > end)
      throw new SqlError(
        'invalid_parameter_value',
        `offset ${offset} is outside partition ${place}, which runs from ${start} to ${end}`,
      );
  }
  return whence;
}

/** The records from `start` up to, and without, `end`. Nothing is stored, and no group is joined. It closes `brokers`. */
export async function* readRange(
  brokers: Brokers,
  start: Whence = 'earliest',
  end: Whence = 'latest',
  signal?: AbortSignal,
): AsyncIterable<KafkaRecord[]> {
  let reader: TopicReader | undefined;
  const close = (): void => (reader ?? brokers).close();
  signal?.addEventListener('abort', close);
  try {
    const from = await offsetsFor(brokers, start);
    const ends = new Map([
      ...(typeof end === 'object' ? await offsetsFor(brokers, 'latest') : []),
      ...(await offsetsFor(brokers, end)),
    ]);
    reader = new TopicReader(brokers, from);
    while (await reader.awaitBatch(ends, signal)) {
      const records = reader.take().records.filter((record) => record.offset < (ends.get(placeOf(record)) ?? 0));
      if (records.length > 0) yield records;
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', close);
    close();
  }
}
