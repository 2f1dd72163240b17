/** Resolves the positions that users give in a topic to offsets, and reads the records between two of them. */
import { SqlError } from '../../../parser/error.ts';
import type { OffsetSpec } from '../../../planner/loads/offsets.ts';
import type { Brokers } from '../../../storage/connectors/kafka/brokers.ts';
import { TopicReader } from '../../../storage/connectors/kafka/reader.ts';
import type { KafkaRecord } from '../../../storage/connectors/kafka/record-batch.ts';
import { type Offsets, topicPartitionOf } from '../../../storage/connectors/kafka/topic.ts';

/** Explicit offsets select only their own partitions. A time after a partition's last record resolves to its end. */
export async function offsetsFor(brokers: Brokers, spec: OffsetSpec): Promise<Offsets> {
  const topicPartitions = (await brokers.topicPartitions()).filter((tp) => typeof spec !== 'object' || spec.has(tp));
  if (spec === 'earliest') return brokers.offsetsAt(topicPartitions, spec);
  const ends = await brokers.offsetsAt(topicPartitions, 'committed');
  if (spec === 'latest') return ends;
  if (typeof spec === 'number')
    return new Map([
      ...ends,
      ...[...(await brokers.offsetsAt(topicPartitions, spec))].filter(([tp, offset]) => offset < (ends.get(tp) ?? 0)),
    ]);
  const starts = await brokers.offsetsAt(topicPartitions, 'earliest');
  for (const [tp, offset] of spec) {
    const [start, end] = [starts.get(tp), ends.get(tp) ?? 0];
    if (start === undefined) throw new SqlError('invalid_parameter_value', `there is no partition ${tp}`);
    if (offset < start || offset > end)
      throw new SqlError(
        'invalid_parameter_value',
        `offset ${offset} is outside partition ${tp}, which runs from ${start} to ${end}`,
      );
  }
  return spec;
}

/**
 * The records from `start` up to, and without, `end`. Nothing is stored, and no group is joined. It closes `brokers`.
 * A batch for which `needsMore` holds is joined with the next.
 */
export async function* readRange(
  brokers: Brokers,
  start: OffsetSpec = 'earliest',
  end: OffsetSpec = 'latest',
  signal?: AbortSignal,
  needsMore?: (records: readonly KafkaRecord[]) => boolean,
): AsyncIterable<{ records: KafkaRecord[]; partitions: number }> {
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
    let records: KafkaRecord[] = [];
    while (await reader.awaitBatch(ends, signal)) {
      records = records.concat(
        reader.take().records.filter((record) => record.offset < (ends.get(topicPartitionOf(record)) ?? 0)),
      );
      if (records.length === 0 || needsMore?.(records)) continue;
      yield { records, partitions: ends.size };
      records = [];
    }
    if (records.length > 0) yield { records, partitions: ends.size };
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', close);
    close();
  }
}
