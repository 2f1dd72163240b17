/** Stages Kafka records, or rejects that are being replayed, in a temporary table. Their order is kept. */
import type { DuckDBAppender } from '@duckdb/node-api';
import { present } from '../../../parser/error.ts';
import type { TypedColumn } from '../../../parser/tree/query.ts';
import { MAX_INFERRED_COLUMNS } from '../../../planner/loads/infer.ts';
import { JSON_FAULT } from '../../../planner/loads/json-records.ts';
import type { Shape } from '../../../planner/loads/load.ts';
import type { Format } from '../../../storage/catalog/objects.ts';
import {
  type Decoded,
  type Decoder,
  fromAvro,
  fromCsv,
  fromJson,
  TOO_LONG,
} from '../../../storage/connectors/kafka/messages.ts';
import { type KafkaRecord, readHeaders } from '../../../storage/connectors/kafka/record-batch.ts';
import type { SchemaRegistry } from '../../../storage/connectors/kafka/registry.ts';
import { type SchemaId, unframe } from '../../../storage/connectors/kafka/schema-ids.ts';
import type { AvroReader } from '../../../storage/formats/avro.ts';
import { csvPositions } from '../../../storage/formats/csv.ts';
import type { Wanted } from '../../../storage/formats/field-names.ts';
import { recordsIn } from '../../../storage/formats/json-values.ts';
import { MAX_RECORD_BYTES } from '../../../storage/formats/limits.ts';
import type { FileLayout } from '../../../storage/formats/staged-file.ts';
import { columnName } from '../../../storage/layout/layout.ts';
import type { FileRecord, Message } from '../../../storage/records/rejects.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { type Input, jsonInput, typedInput } from '../loader/inputs.ts';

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

function decoded(message: Message, decode: Decoder): Decoded | null {
  if ('fault' in message && message.fault) return { fault: message.fault };
  const headers = 'headers' in message ? message.headers : null;
  return message.value && (message.value.length > MAX_RECORD_BYTES ? TOO_LONG : decode(message.value, headers));
}

/** `more` gives further columns, and appends their values for the value of each index. */
async function staged(
  transaction: Transaction,
  values: readonly (Decoded | null)[],
  more?: { columns: string; append: (appender: DuckDBAppender, index: number) => void },
): Promise<string> {
  const name = transaction.tempName();
  // Each value appended is a call into the engine, so there is a column for faults only if there are any.
  const hasFaults = values.some((value) => value && !Buffer.isBuffer(value));
  await transaction.run(
    `CREATE TEMP TABLE ${name} (bytes BLOB${hasFaults ? ', flaw VARCHAR' : ''}${more ? `, ${more.columns}` : ''})`,
  );
  await transaction.append(name, (appender) => {
    values.forEach((value, i) => {
      if (Buffer.isBuffer(value)) appender.appendBlob(value);
      else appender.appendNull();
      if (value && !Buffer.isBuffer(value)) appender.appendVarchar(value.fault);
      else if (hasFaults) appender.appendNull();
      more?.append(appender, i);
      appender.endRow();
    });
  });
  return `SELECT 0 AS part, *, ${hasFaults ? '' : 'CAST(NULL AS VARCHAR) AS flaw, '}TRY(decode(bytes)) AS json FROM ${name}`;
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

function rawInput(source: string, format: Format): Input {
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
  const positions = ({ names }: Shape): (number | undefined)[] => {
    const named = found.map(({ name }) => (names.includes(name) ? names.indexOf(name) : undefined));
    return names.length === found.length && named.includes(undefined) ? found.map((_, i) => i) : named;
  };
  return {
    ...typedInput(query, found, format, { fault: 'raw_fault', positions }),
    valueColumn: columnName({ id: found.length }),
  };
}

async function avroDecoder(records: readonly KafkaRecord[], registry: SchemaRegistry | undefined): Promise<Decoder> {
  const readers = new Map<SchemaId, AvroReader | string>();
  for (const { value, headers, fault } of records) {
    const framed = value && !fault ? unframe(value, headers) : undefined;
    if (typeof framed === 'object' && !readers.has(framed.id))
      readers.set(framed.id, await present(registry, 'a schema registry').reader(framed.id));
  }
  return fromAvro(readers);
}

/** Only the raw form has rows for tombstones. */
export function withRows(records: readonly KafkaRecord[], format: Format): readonly KafkaRecord[] {
  return format.type === 'raw' ? records : records.filter(({ value }) => value !== null);
}

/** A value may hold several records, on lines or in an array. They then share its number, and load together or not at all. */
async function jsonValuesInput(
  transaction: Transaction,
  values: readonly (Decoded | null)[],
  format: Format,
): Promise<Input> {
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

/** `records` have been through `withRows`. */
export async function kafkaInput(
  transaction: Transaction,
  records: readonly KafkaRecord[],
  format: Format,
  wanted: Wanted,
  registry?: SchemaRegistry,
): Promise<Input> {
  const type = format.valueType ?? format.type;
  const { separator = ',', quote = '"', escape: escaper = quote } = format;
  const names =
    wanted.names.length > 0 ? wanted.names : Array.from({ length: MAX_INFERRED_COLUMNS }, (_, i) => `f${i}`);
  const decode: Decoder =
    type === 'avro'
      ? await avroDecoder(records, registry)
      : type === 'csv'
        ? fromCsv({ separator, quote, escape: escaper }, format, names, wanted.expected)
        : type === 'json'
          ? fromJson
          : (value) => value;
  const values = records.map((record) => decoded(record, decode));
  if (format.type === 'raw') {
    const append = (appender: DuckDBAppender, i: number): void => RAW.append(appender, present(records[i]));
    return rawInput(await staged(transaction, values, { ...RAW, append }), format);
  }
  return type === 'json'
    ? jsonValuesInput(transaction, values, format)
    : jsonInput(await staged(transaction, values), format, { separator: type === 'csv' ? separator : undefined });
}

/** The records share a layout. A CSV one was written out with standard quotes, and any other as JSON. */
export async function rejectsInput(
  transaction: Transaction,
  records: readonly FileRecord[],
  format: Format,
  wanted: Wanted,
): Promise<Input> {
  const layout = JSON.parse(present(records[0]).layout) as FileLayout;
  const files = new Map(
    records.map(({ source, fileTime }) => [`${fileTime} ${source}`, { url: source, modifiedAt: fileTime }]),
  );
  const indexes = new Map([...files.keys()].map((key, i) => [key, i]));
  const paths = { origins: [...files.values()], folders: layout.folders, file: 'file' };
  const stage = (decode: Decoder): Promise<string> =>
    staged(
      transaction,
      records.map((record) => decoded(record, decode)),
      {
        columns: 'file INTEGER',
        append: (appender, i) =>
          appender.appendInteger(present(indexes.get(`${records[i]?.fileTime} ${records[i]?.source}`))),
      },
    );
  if (layout.type !== 'csv') return jsonInput(await stage(fromJson), { ...format, type: layout.type }, { paths });
  const names = csvPositions(layout, format, { ...wanted, lenient: true }).map(
    (position, i) => wanted.names[position ?? -1] ?? layout.header?.[i] ?? `f${i}`,
  );
  const { separator } = layout;
  const decode = fromCsv({ separator, quote: '"', escape: '"' }, format, names, names.length);
  return jsonInput(await stage(decode), { ...format, type: 'csv' }, { paths, separator });
}
