/** A topic of Debezium's events as the input of a load. */

import { paced } from '../../../parser/tree/pacing.ts';
import { type KafkaRecord, readHeaders } from '../../../storage/connectors/kafka/record-batch.ts';
import type { SchemaRegistry } from '../../../storage/connectors/kafka/registry.ts';
import type { Json } from '../../../storage/formats/exact-json.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { JsonMessages } from '../changes/connect-messages.ts';
import { type ChangeEntry, DebeziumEvents, KEY_HEADERS } from '../changes/debezium.ts';
import { StagedEntries } from '../changes/staged-entries.ts';
import type { LoadInput } from '../loader/inputs.ts';
import type { UpsertTarget } from '../loader/upsert-target.ts';
import { MessageReader } from './messages.ts';
import { keyAsRow } from './tombstones.ts';

const PAGE_RECORDS = 2048;
/** A batch of more bytes than this is not held back for the other half of a key change. */
const MOST_HELD_BYTES = 128 * 2 ** 20;
const UNORDERED_TRUNCATE =
  'a truncate has no order among the events of other partitions, so it was not applied; delete the rows by hand, or read a topic of one partition';

/**
 * Whether some records have one half of a key change and lack the other, and are few enough to wait for it. The new row
 * may need values of the old one, which the delete removes.
 */
export function awaitsKeyChange(records: readonly KafkaRecord[]): boolean {
  let [open, bytes] = [0, 0];
  for (const { value, headers } of records) {
    bytes += value?.length ?? 0;
    if (value && headers) open += Number(headers.includes(KEY_HEADERS.new)) - Number(headers.includes(KEY_HEADERS.old));
  }
  return open !== 0 && bytes < MOST_HELD_BYTES;
}

function keyInHeader({ headers }: KafkaRecord, name: string): Json | undefined {
  const bytes = readHeaders(headers).findLast(([each]) => each === name)?.[1];
  return bytes ? new JsonMessages().read(bytes.toString())?.payload : undefined;
}

/** `partitions` is the number of all the partitions that are being read. */
export async function eventsInput(
  transaction: Transaction,
  records: readonly KafkaRecord[],
  target: UpsertTarget,
  { registry, partitions }: { registry?: SchemaRegistry; partitions: number },
): Promise<LoadInput> {
  const { format } = target.load;
  const isAvro = format.type === 'avro';
  const [reader, events] = [
    await MessageReader.of(records, isAvro ? records : [], registry),
    new DebeziumEvents(target),
  ];
  const truncateFault = partitions > 1 ? UNORDERED_TRUNCATE : undefined;
  let lastDeleted: Buffer | null = null;

  function entriesOf(record: KafkaRecord): ChangeEntry[] {
    if (record.isTombstone) {
      // Debezium follows each delete with a tombstone. Only one that compaction has left alone has work to do.
      // That of a source table with no key names no row.
      if (!record.key || lastDeleted?.equals(record.key)) return [];
      const row = keyAsRow(reader.key(record), target);
      return ['fault' in row ? { action: 'tombstone', ...row } : events.row('tombstone', row)];
    }
    const message = reader.value(record, isAvro);
    const key = (): Json | undefined => {
      const read = reader.key(record);
      return 'fault' in read ? undefined : read.payload;
    };
    if ('fault' in message) return [{ action: 'upsert', ...message, sourceKey: events.sourceKey(key()) }];
    return events.entries(message, { key, header: (name) => keyInHeader(record, name), truncateFault });
  }

  const staged = await StagedEntries.create(transaction);
  for (let done = 0; done < records.length; done += PAGE_RECORDS) {
    await paced(transaction.signal);
    await staged.add(
      records.slice(done, done + PAGE_RECORDS).map((record, i) => {
        const entries = entriesOf(record);
        lastDeleted = entries[0]?.action === 'delete' && !entries[0].fault ? record.key : null;
        return { part: 0, record: done + i + 1, entries };
      }),
    );
  }
  return staged.input(format, events.newTypes);
}
