/** Kafka records as the input of a load. */

import type { DuckDBAppender } from '@duckdb/node-api';
import { failedWith, present } from '../../../parser/error.ts';
import type { TypedColumn } from '../../../parser/tree/query.ts';
import { MAX_INFERRED_COLUMNS } from '../../../planner/loads/infer.ts';
import { JSON_FAULT } from '../../../planner/loads/json-records.ts';
import type { RowShape } from '../../../planner/loads/load.ts';
import type { Format } from '../../../storage/catalog/objects.ts';
import {
  type DecodedValue,
  fromAvro,
  fromCsv,
  fromJson,
  type ValueDecoder,
} from '../../../storage/connectors/kafka/messages.ts';
import { type KafkaRecord, readHeaders } from '../../../storage/connectors/kafka/record-batch.ts';
import type { SchemaRegistry } from '../../../storage/connectors/kafka/registry.ts';
import { recordsIn } from '../../../storage/formats/json-values.ts';
import { columnName } from '../../../storage/layout/layout.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { jsonInput, type LoadInput, typedInput } from '../loader/inputs.ts';
import type { ConvertedRecords } from '../loader/records.ts';
import { RegularRecords } from '../loader/regular-records.ts';
import { decoded, staged } from '../loader/staged-records.ts';
import type { Converter } from '../source.ts';
import { eventsInput } from './events-input.ts';
import { avroReaders, MessageReader } from './messages.ts';
import { stagedAsLines } from './regular-lines.ts';
import { keyAsJson, tombstoneChanges } from './tombstones.ts';

export function rawColumns({ valueType }: Format): TypedColumn[] {
  const types = {
    topic: 'VARCHAR',
    partition: 'INTEGER',
    offset: 'BIGINT',
    timestamp: 'TIMESTAMPTZ',
    timestamp_type: 'VARCHAR',
    headers: 'MAP(VARCHAR, BLOB)',
    key: 'BLOB',
    value: valueType ? 'JSON' : 'BLOB',
  };
  return Object.entries(types).map(([name, type]) => ({ name, type }));
}

const RAW = {
  columns: 'topic VARCHAR, part_id INTEGER, place DOUBLE, time DOUBLE, append_time BOOLEAN, headers VARCHAR, key BLOB',
  append(appender: DuckDBAppender, { topic, partition, offset, time, appendTime, headers, key }: KafkaRecord): void {
    appender.appendVarchar(topic);
    appender.appendInteger(partition);
    appender.appendDouble(offset);
    appender.appendDouble(time);
    appender.appendBoolean(appendTime);
    // Of two headers with one name, a map can keep only the last.
    if (headers)
      appender.appendVarchar(
        JSON.stringify(
          Object.fromEntries(readHeaders(headers).map(([name, value]) => [name, value?.toString('hex') ?? null])),
        ),
      );
    else appender.appendNull();
    if (key) appender.appendBlob(key);
    else appender.appendNull();
  },
};

function rawInput(source: string, format: Format): LoadInput {
  const headers = `CASE WHEN headers IS NULL THEN MAP {} ELSE map(json_keys(headers), list_transform(json_extract_string(headers, '$.*'), lambda digits: unhex(digits))) END`;
  const values = [
    'topic',
    'part_id',
    'CAST(place AS BIGINT)',
    'CASE WHEN time >= 0 THEN TRY(make_timestamptz(CAST(time AS BIGINT) * 1000)) END',
    "CASE WHEN append_time THEN 'LogAppendTime' ELSE 'CreateTime' END",
    headers,
    'key',
    format.valueType ? 'TRY_CAST(json AS JSON)' : 'bytes',
  ];
  const found = rawColumns(format);
  const query = `SELECT part, ${values.map((value, i) => `${value} AS f${i}`).join(', ')}, ${format.valueType ? `CASE WHEN bytes IS NULL THEN flaw ELSE ${JSON_FAULT} END` : 'flaw'} AS raw_fault FROM (${source})`;
  // A table of eight columns with other names takes them in order.
  const positions = ({ names }: RowShape): (number | undefined)[] => {
    const named = found.map(({ name }) => (names.includes(name) ? names.indexOf(name) : undefined));
    return names.length === found.length && named.includes(undefined) ? found.map((_, i) => i) : named;
  };
  return {
    ...typedInput(query, found, format, { fault: 'raw_fault', positions }),
    valueColumn: columnName({ id: found.length }),
  };
}

/** A value may hold several records, on lines or in an array. They then share its number, and load together or not at all. */
async function jsonValuesInput(
  transaction: Transaction,
  values: readonly (DecodedValue | null)[],
  format: Format,
): Promise<LoadInput> {
  const parts = values.map((value) => (Buffer.isBuffer(value) ? recordsIn(value) : undefined));
  if (!parts.some(Boolean)) return jsonInput(await staged(transaction, values), format);
  const rows = values.flatMap((value, i) => (parts[i] ?? [value]).map((part) => ({ part, number: i + 1 })));
  const source = await staged(
    transaction,
    rows.map(({ part }) => part),
    {
      columns: 'record INTEGER',
      append: (appender, i) => appender.appendInteger(present(rows[i]).number),
    },
  );
  return jsonInput(`SELECT *, CAST(NULL AS VARCHAR) AS fault_column FROM (${source})`, format, { numbered: true });
}

/** How a topic's records are read. `partitions` is the number of all the partitions that are being read. */
interface TopicReading {
  readonly format: Format;
  readonly registry?: SchemaRegistry;
  readonly partitions: number;
}

type RecordDecoder = (record: KafkaRecord) => DecodedValue | null;

function* decodedValues(records: readonly KafkaRecord[], decode: RecordDecoder): Iterable<DecodedValue> {
  for (const record of records) yield present(decode(record));
}

/** In an upsert of decoded records, a tombstone's key takes the place of its value. */
async function recordDecoder(
  { wanted, upsertTarget }: Converter<unknown>,
  records: readonly KafkaRecord[],
  { format, registry }: TopicReading,
): Promise<RecordDecoder> {
  const type = format.valueType ?? format.type;
  const { separator = ',', quote = '"', escape: escaper = quote } = format;
  const names =
    wanted.names.length > 0 ? wanted.names : Array.from({ length: MAX_INFERRED_COLUMNS }, (_, i) => `f${i}`);
  const decode: ValueDecoder =
    type === 'avro'
      ? fromAvro(await avroReaders(records, 'value', registry))
      : type === 'csv'
        ? fromCsv({ separator, quote, escape: escaper }, format, names, wanted.expected)
        : type === 'json'
          ? fromJson
          : (value) => value;
  if (!upsertTarget || format.type === 'raw') return (record) => decoded(record, decode);
  const tombstones = records.filter(({ isTombstone }) => isTombstone);
  const reader = await MessageReader.of(tombstones, [], registry);
  return (record) => (record.isTombstone ? keyAsJson(reader.key(record), upsertTarget) : decoded(record, decode));
}

async function convertValues<Result>(
  converter: Converter<Result>,
  records: readonly KafkaRecord[],
  reading: TopicReading,
): Promise<Result> {
  const [{ transaction, regularTarget, upsertTarget }, { format }] = [converter, reading];
  if (upsertTarget?.load.envelope)
    return converter.convert(await eventsInput(transaction, records, upsertTarget, reading));
  const changes = upsertTarget && (await tombstoneChanges(transaction, records));
  const convert = (input: LoadInput): Promise<Result> => converter.convert({ ...input, changes });
  const decode = await recordDecoder(converter, records, reading);
  const regular = format.type === 'json' && regularTarget ? RegularRecords.of(regularTarget) : undefined;
  const lines = regular && (await stagedAsLines(transaction, decodedValues(records, decode), regular));
  try {
    if (lines) return await convert(jsonInput(lines.source, format, { regular: lines.regular }));
  } catch (error) {
    // The reader of files takes 32 MB for each thread, which a table does not need.
    if (!failedWith(error, 'out_of_memory') || transaction.failed) throw error;
  } finally {
    await lines?.remove();
  }
  const values = records.map(decode);
  if (format.type === 'raw') {
    const append = (appender: DuckDBAppender, i: number): void => RAW.append(appender, present(records[i]));
    return convert(rawInput(await staged(transaction, values, { ...RAW, append }), format));
  }
  if (format.type === 'json') return convert(await jsonValuesInput(transaction, values, format));
  const separator = format.type === 'csv' ? (format.separator ?? ',') : undefined;
  return convert(jsonInput(await staged(transaction, values), format, { separator }));
}

/** Gives the records that count, with their conversion. A tombstone counts only in the raw form and in an upsert. */
export async function convertTopicRecords<Result>(
  converter: Converter<Result>,
  fetched: readonly KafkaRecord[],
  reading: TopicReading,
): Promise<ConvertedRecords<Result>> {
  const takesTombstones = reading.format.type === 'raw' || converter.upsertTarget !== undefined;
  const records = takesTombstones ? fetched : fetched.filter(({ isTombstone }) => !isTombstone);
  const originOf = (index: number): string => {
    const { offset, partition, topic } = present(records[index]);
    return `offset ${offset} of partition ${partition} of topic "${topic}"`;
  };
  return { records, result: await convertValues(converter, records, reading), originOf };
}
