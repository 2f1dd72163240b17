/** Data files and position delete files, written by the engine into a local folder. */
import { PRIVATE, quoteName, quoteText } from '../../parser/quote.ts';
import type { FieldType, IcebergField, IcebergLayout } from '../catalog/iceberg.ts';
import type { Row } from '../engine/engine.ts';
import { BORN, ROW, WRITE } from '../layout/layout.ts';
import type { Transaction } from '../transactions/transaction.ts';
import type { ColumnStatistics, DataFile } from './ledger.ts';
import { boundOf } from './values.ts';

/** Data files hold each row image's identity, under field ids that are in no schema, so readers ignore them. */
const IMAGE = [WRITE, BORN, ROW].map((column, i) => ({
  field: { id: 2_147_483_000 + i, name: `${PRIVATE}${column.slice(2)}`, required: true, type: 'long' },
  sql: column,
}));
const [PATH_FIELD, POS_FIELD] = [2_147_483_546, 2_147_483_545];
/** This is a third of DuckDB's default. Abandoning a large dictionary sooner makes a write a tenth quicker. */
const DICTIONARY_SIZE = 8192;
const PART = quoteName(`${PRIVATE}part`);

interface WrittenFile extends Pick<DataFile, 'size' | 'records' | 'statistics'> {
  readonly local: string;
}

function fieldIdOf(id: number, type: FieldType): string {
  if (typeof type === 'string') return String(id);
  const inner: readonly Omit<IcebergField, 'required'>[] =
    type.type === 'struct'
      ? type.fields
      : type.type === 'list'
        ? [{ id: type['element-id'], name: 'element', type: type.element }]
        : [
            { id: type['key-id'], name: 'key', type: type.key },
            { id: type['value-id'], name: 'value', type: type.value },
          ];
  return `{__duckdb_field_id: ${id}, ${fieldIdsOf(inner)}}`;
}

function fieldIdsOf(fields: readonly Omit<IcebergField, 'required'>[]): string {
  return fields.map(({ id, name, type }) => `${quoteText(name)}: ${fieldIdOf(id, type)}`).join(', ');
}

function mapOf<Value>(pairs: unknown): Map<string, Value> {
  return new Map(((pairs ?? []) as { key: string; value: Value }[]).map(({ key, value }) => [key, value]));
}

function factsOf(row: Row, path: readonly string[]): Map<string, string> {
  return mapOf<string>(mapOf(row.column_statistics).get(path.map(quoteName).join('.')));
}

/** Returns the statistics of the scalar fields that are not inside a list or a map. */
function statisticsOf(row: Row, fields: readonly IcebergField[], outer: readonly string[] = []): ColumnStatistics {
  const each = fields.map(({ id, name, type }): ColumnStatistics => {
    if (typeof type !== 'string') return type.type === 'struct' ? statisticsOf(row, type.fields, [...outer, name]) : {};
    const facts = factsOf(row, [...outer, name]);
    const [size, nulls, nans] = ['column_size_bytes', 'null_count', 'nan_count'].map((key) => Number(facts.get(key)));
    const [lower, upper] = ['min', 'max'].map((key) => {
      const text = facts.get(key);
      return text === undefined ? undefined : boundOf(type, text, key === 'max')?.toString('hex');
    });
    if (size === undefined || nulls === undefined || Number.isNaN(size + nulls)) return {};
    return {
      [id]: { size, values: Number(row.count), nulls, nans: Number.isNaN(nans) ? undefined : nans, lower, upper },
    };
  });
  return Object.assign({}, ...each);
}

function writtenOf(row: Row, statistics: ColumnStatistics): WrittenFile {
  return { local: String(row.filename), size: Number(row.file_size_bytes), records: Number(row.count), statistics };
}

/** `images` gives the physical and hidden columns. Partition folders are numbered, to keep user text out of paths. */
export async function writeData(
  transaction: Transaction,
  images: string,
  { columns, partitions }: IcebergLayout,
  folder: string,
  targetBytes: number,
): Promise<(WrittenFile & Pick<DataFile, 'partition' | 'writes'>)[]> {
  const all = [...columns, ...IMAGE];
  const fields = columns.map(({ field }) => field);
  const items = all.map(({ field, sql }) => `${sql} AS ${quoteName(field.name)}`);
  const keys = partitions.map((_, i) => `p${i}`);
  const keyed = `(SELECT *${partitions.map(({ sql }, i) => `, ${sql} AS p${i}`).join('')} FROM (${images})) keyed`;
  let [query, parts]: [string, Row[]] = [`SELECT ${items} FROM ${keyed}`, []];
  if (keys.length > 0) {
    const numbered = transaction.tempName();
    await transaction.run(
      `CREATE TEMP TABLE ${numbered} AS SELECT *, row_number() OVER () - 1 AS n FROM (SELECT DISTINCT ${keys} FROM ${keyed})`,
    );
    parts = await transaction.rows(
      `SELECT ${keys.map((key) => `CAST(${key} AS VARCHAR) AS ${key}`)} FROM ${numbered} ORDER BY n`,
    );
    const same = keys.map((key) => `keyed.${key} IS NOT DISTINCT FROM part.${key}`).join(' AND ');
    query = `SELECT ${items}, part.n AS ${PART} FROM ${keyed} JOIN ${numbered} part ON ${same}`;
  }
  const files =
    await transaction.rows(`COPY (${query}) TO ${quoteText(folder)} (FORMAT parquet, RETURN_STATS, DICTIONARY_SIZE_LIMIT ${DICTIONARY_SIZE},
    FILE_SIZE_BYTES ${Math.ceil(targetBytes)}, FIELD_IDS {${fieldIdsOf(all.map(({ field }) => field))}}${keys.length > 0 ? `, PARTITION_BY (${PART})` : ''})`);
  return files
    .filter(({ count }) => Number(count) > 0)
    .map((row) => {
      const values = parts[Number([...mapOf(row.partition_keys).values()][0])];
      const writes = factsOf(row, [IMAGE[0]?.field.name ?? '']);
      return {
        ...writtenOf(row, statisticsOf(row, fields)),
        partition: keys.map((key) => values?.[key] as string | null),
        writes: [Number(writes.get('min')), Number(writes.get('max'))],
      };
    });
}

/** Returns a query of the position of each row in new data files, as `runsOf` takes it. */
export function rowPositionsIn(files: readonly { readonly id: number; readonly local: string }[]): string {
  const schema = IMAGE.map(
    ({ field }) => `${field.id}: {name: ${quoteText(field.name)}, type: 'BIGINT', default_value: NULL}`,
  );
  const [writeId, birth, ordinal] = IMAGE.map(({ field }) => quoteName(field.name));
  // Reading by field id hides the user's columns, one of which could be named like DuckDB's `file_row_number`.
  return `SELECT [${files.map(({ id }) => id)}][CAST(file_index AS BIGINT) + 1] AS file, ${writeId} AS write_id, ${birth} AS born, ${ordinal} AS ordinal, file_row_number AS pos
    FROM read_parquet([${files.map(({ local }) => quoteText(local))}], hive_partitioning = false, schema = MAP {${schema}})`;
}

/** `positions` gives `pos`. The bounds of `file_path` tell readers which data file the deletes apply to. */
export async function writeDeletes(
  transaction: Transaction,
  positions: string,
  dataPath: string,
  local: string,
): Promise<WrittenFile> {
  const [row = {}] =
    await transaction.rows(`COPY (SELECT ${quoteText(dataPath)} AS file_path, pos FROM (${positions}) ORDER BY pos)
    TO ${quoteText(local)} (FORMAT parquet, RETURN_STATS, FIELD_IDS {file_path: ${PATH_FIELD}, pos: ${POS_FIELD}})`);
  const bound = Buffer.from(dataPath).toString('hex');
  const size = Number(factsOf(row, ['file_path']).get('column_size_bytes'));
  return writtenOf(row, { [PATH_FIELD]: { size, values: Number(row.count), nulls: 0, lower: bound, upper: bound } });
}
