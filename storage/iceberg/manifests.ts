/** Manifests and manifest lists: Avro files whose fields carry the ids that Iceberg's specification gives them. */
import { randomBytes } from 'node:crypto';
import { deflateRawSync } from 'node:zlib';
import avro from 'avsc';
import type { IcebergLayout, IcebergSchema, IcebergSnapshot } from '../catalog/iceberg.ts';
import type { ColumnStatistics, ContentFile, Manifest } from './ledger.ts';
import { decimalBytes, twosComplement } from './values.ts';

type AvroType = string | object;

/** A partition's value can need all 64 bits. */
const LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint | number) => twosComplement(BigInt(value), 8).reverse(),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint' || Number.isSafeInteger(value),
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
});
const HEADER = avro.Type.forSchema({ type: 'map', values: 'bytes' });

const required = (id: number, name: string, type: AvroType): object => ({ name, type, 'field-id': id });
const optional = (id: number, name: string, type: AvroType): object => ({
  ...required(id, name, ['null', type]),
  default: null,
});
const record = (name: string, fields: readonly object[]): object => ({ type: 'record', name, fields });

function byField(id: number, name: string, keyId: number, type: string): object {
  const pair = record(`k${keyId}_v${keyId + 1}`, [required(keyId, 'key', 'int'), required(keyId + 1, 'value', type)]);
  return optional(id, name, { type: 'array', logicalType: 'map', items: pair });
}

/** The library's own container would drop the field ids from the schema that it stores. */
function container(
  schema: object,
  records: readonly object[],
  properties: Readonly<Record<string, string | number>>,
): Buffer {
  const typeHook = (each: unknown): avro.Type | undefined =>
    each === 'long' || (each as { type?: unknown }).type === 'long' ? LONG : undefined;
  const type = avro.Type.forSchema(schema as avro.Schema, { typeHook, wrapUnions: true });
  const all = { ...properties, 'format-version': 2, 'avro.schema': JSON.stringify(schema), 'avro.codec': 'deflate' };
  const header = HEADER.toBuffer(
    Object.fromEntries(Object.entries(all).map(([key, value]) => [key, Buffer.from(String(value))])),
  );
  const [sync, block] = [randomBytes(16), deflateRawSync(Buffer.concat(records.map((each) => type.toBuffer(each))))];
  const body = records.length > 0 ? [LONG.toBuffer(records.length), LONG.toBuffer(block.length), block, sync] : [];
  return Buffer.concat([Buffer.from('Obj\x01'), header, sync, ...body]);
}

/** A partition field's type in Avro, the name of its branch of the union, and its value from the stored text. */
function partitionType({
  type,
  field,
}: IcebergLayout['partitions'][number]): [AvroType, string, (text: string) => unknown] {
  const name = `f${field['field-id']}`;
  if (type === 'int' || type === 'date')
    return [type === 'int' ? type : { type: 'int', logicalType: type }, 'int', Number];
  if (type === 'long') return [type, type, BigInt];
  if (type === 'time') return [{ type: 'long', logicalType: 'time-micros' }, 'long', BigInt];
  if (type.startsWith('timestamp'))
    return [{ type: 'long', logicalType: 'timestamp-micros', 'adjust-to-utc': type === 'timestamptz' }, 'long', BigInt];
  if (type === 'boolean') return [type, type, (text) => text === 'true'];
  if (type === 'string') return [type, type, String];
  if (type === 'binary') return ['bytes', 'bytes', (text) => Buffer.from(text, 'hex')];
  if (type === 'uuid')
    return [{ type: 'fixed', name, size: 16, logicalType: type }, name, (text) => Buffer.from(text, 'hex')];
  const [size, [precision, scale]] = [decimalBytes(type), type.match(/\d+/g)?.map(Number) ?? []];
  return [
    { type: 'fixed', name, size, logicalType: 'decimal', precision, scale },
    name,
    (text) => twosComplement(BigInt(text), size),
  ];
}

function measure(statistics: ColumnStatistics, part: keyof ColumnStatistics[number]): object {
  const pairs = Object.entries(statistics).flatMap(([id, { [part]: value }]) =>
    value === undefined
      ? []
      : { key: Number(id), value: typeof value === 'string' ? Buffer.from(value, 'hex') : value },
  );
  return { array: pairs };
}

/** A manifest's files, indexed by Iceberg's status code: existing, added, deleted. */
export type EntriesByStatus = readonly [readonly ContentFile[], readonly ContentFile[], readonly ContentFile[]];

export function manifestBytes(
  listing: EntriesByStatus,
  of: ContentFile['content'],
  snapshotId: number,
  schema: IcebergSchema,
  partitions: IcebergLayout['partitions'],
): Buffer {
  const parts = partitions.map((each) => ({ id: each.field['field-id'], avro: partitionType(each) }));
  const file = record('r2', [
    required(134, 'content', 'int'),
    required(100, 'file_path', 'string'),
    required(101, 'file_format', 'string'),
    required(
      102,
      'partition',
      record(
        'r102',
        parts.map(({ id, avro: [type] }) => optional(id, `p${id}`, type)),
      ),
    ),
    required(103, 'record_count', 'long'),
    required(104, 'file_size_in_bytes', 'long'),
    byField(108, 'column_sizes', 117, 'long'),
    byField(109, 'value_counts', 119, 'long'),
    byField(110, 'null_value_counts', 121, 'long'),
    byField(137, 'nan_value_counts', 138, 'long'),
    byField(125, 'lower_bounds', 126, 'bytes'),
    byField(128, 'upper_bounds', 129, 'bytes'),
  ]);
  const entry = record('manifest_entry', [
    required(0, 'status', 'int'),
    optional(1, 'snapshot_id', 'long'),
    optional(3, 'sequence_number', 'long'),
    optional(4, 'file_sequence_number', 'long'),
    required(2, 'data_file', file),
  ]);
  const entries = listing.flatMap((files, status) =>
    files.map(({ path, partition, records, size, statistics, added, snapshotId: own }) => ({
      status,
      snapshot_id: { long: status === 0 ? own : snapshotId },
      sequence_number: { long: added },
      file_sequence_number: { long: added },
      data_file: {
        content: Number(of === 'deletes'),
        file_path: path,
        file_format: 'PARQUET',
        partition: Object.fromEntries(
          parts.map(({ id, avro: [, branch, read] }, i) => [
            `p${id}`,
            typeof partition[i] === 'string' ? { [branch]: read(partition[i]) } : null,
          ]),
        ),
        record_count: records,
        file_size_in_bytes: size,
        column_sizes: measure(statistics, 'size'),
        value_counts: measure(statistics, 'values'),
        null_value_counts: measure(statistics, 'nulls'),
        nan_value_counts: measure(statistics, 'nans'),
        lower_bounds: measure(statistics, 'lower'),
        upper_bounds: measure(statistics, 'upper'),
      },
    })),
  );
  return container(entry, entries, {
    schema: JSON.stringify(schema),
    'schema-id': schema['schema-id'],
    'partition-spec': JSON.stringify(partitions.map(({ field }) => field)),
    'partition-spec-id': 0,
    content: of,
  });
}

const MANIFEST_FILE = record('manifest_file', [
  required(500, 'manifest_path', 'string'),
  required(501, 'manifest_length', 'long'),
  required(502, 'partition_spec_id', 'int'),
  required(517, 'content', 'int'),
  required(515, 'sequence_number', 'long'),
  required(516, 'min_sequence_number', 'long'),
  required(503, 'added_snapshot_id', 'long'),
  ...['added', 'existing', 'deleted'].map((status, i) => required(504 + i, `${status}_files_count`, 'int')),
  ...['added', 'existing', 'deleted'].map((status, i) => required(512 + i, `${status}_rows_count`, 'long')),
]);

export function manifestListBytes(
  manifests: readonly Manifest[],
  { id, parentId, sequence }: Pick<IcebergSnapshot, 'id' | 'parentId' | 'sequence'>,
): Buffer {
  const records = manifests.map(({ path, size, of, added, oldest, snapshotId, counts }) => ({
    manifest_path: path,
    manifest_length: size,
    partition_spec_id: 0,
    content: Number(of === 'deletes'),
    sequence_number: added,
    min_sequence_number: oldest,
    added_snapshot_id: snapshotId,
    ...Object.fromEntries(
      ['existing', 'added', 'deleted'].flatMap((status, i) => [
        [`${status}_files_count`, counts[i]?.[0]],
        [`${status}_rows_count`, counts[i]?.[1]],
      ]),
    ),
  }));
  return container(MANIFEST_FILE, records, {
    'snapshot-id': id,
    'parent-snapshot-id': parentId ?? 'null',
    'sequence-number': sequence,
  });
}
