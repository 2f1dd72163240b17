/**
 * Reads what must be written to bring a table in PostgreSQL to the present: the present row of each key that any commit
 * since the position has touched, and each such key that has no row now. A key that was changed and changed back is
 * among them, so the result is right from any commit in between, which is where a crash may have left the target.
 */
import type { DuckDBListValue, DuckDBType, DuckDBValue } from '@duckdb/node-api';
import { present } from '../../../../parser/error.ts';
import { engineType, printType, readType } from '../../../../parser/syntax/types.ts';
import { call, cast, column, select } from '../../../../parser/tree/build.ts';
import { columnById } from '../../../../storage/catalog/catalog.ts';
import type { StoredTable } from '../../../../storage/catalog/objects.ts';
import type { StagedRow } from '../../../../storage/connectors/postgres/staged-rows.ts';
import { IDENTITY, rowsAdded, rowsByCommit, rowsNow } from '../../../../storage/layout/feed.ts';
import { columnName, WRITE } from '../../../../storage/layout/layout.ts';
import { readWindow } from '../../../../storage/transactions/commit-log.ts';
import { printerFor } from '../../../execution/scans/scans.ts';
import { arrayElement, valueText } from '../../../execution/text-values.ts';
import type { TableReading } from '../delivery.ts';
import { ROW_IDENTITY } from '../messages.ts';
import { becomesJsonb } from './column-types.ts';
import type { PlannedColumn } from './target-plan.ts';

export interface OutgoingRow extends StagedRow {
  /** Set if another row has the same key. */
  readonly isRepeated: boolean;
}

export interface RowRequest {
  readonly columns: readonly PlannedColumn[];
  /** Set to read every row, and no deletes. */
  readonly isWhole: boolean;
  /** Set if the table has kept the key unique since the position. If not, the key's other rows must be looked up. */
  readonly isKeyUnique: boolean;
}

/** How a column is read: SQL over a stored image, the type of that, and its text for PostgreSQL. */
interface ColumnReader {
  readonly sql: string;
  readonly type: string;
  readonly isJson?: boolean;
  text(value: DuckDBValue, type: DuckDBType): string;
}

/** The engine's binding drops a byte order mark from the start of a string, so each is read with a space before it. */
function readerOf(table: StoredTable, { id }: PlannedColumn): ColumnReader {
  if (id === undefined) return { sql: ROW_IDENTITY, type: 'VARCHAR', text: String };
  const stored = columnById(table, id);
  const [name, type] = [columnName(stored), readType(stored.type)];
  if (becomesJsonb(stored.type)) return { sql: name, type: stored.type, isJson: true, text: String };
  const unspaced = (value: DuckDBValue): string => String(value).slice(1);
  if (engineType(printType(type.kind === 'list' ? type.element : type)) !== 'VARCHAR')
    return { sql: name, type: stored.type, text: (value, of) => valueText(value, of) };
  if (type.kind !== 'list') return { sql: `' ' || ${name}`, type: 'VARCHAR', text: unspaced };
  return {
    sql: `list_transform(${name}, lambda item: ' ' || item)`,
    type: 'VARCHAR[]',
    text: (list) =>
      `{${(list as DuckDBListValue).items.map((item) => (item === null ? 'NULL' : arrayElement(unspaced(item)))).join(',')}}`,
  };
}

/** Queries of the images that are gone, which have only the key's columns, and of those to write. Undefined means no rows. */
async function imagesOf(
  { transaction, table, position }: TableReading,
  { isWhole, isKeyUnique }: RowRequest,
  key: readonly string[],
): Promise<{ gone?: string; kept?: string }> {
  const to = { version: transaction.snapshot.version };
  const window = await readWindow(transaction, isWhole ? { table, to } : { table, from: position.feed, to });
  const image = [...table.columns.map((each) => columnName(each)), ...IDENTITY].join(', ');
  if (isWhole) return { kept: rowsNow(window, image) };
  const keys = key.join(', ');
  const added = rowsAdded(window, image);
  const removed = window.changed?.deleted ? rowsByCommit(window, `${keys}, ${WRITE}`, true) : undefined;
  const touched = [added, removed].flatMap((rows) => (rows ? `SELECT ${keys} FROM (${rows})` : []));
  if (touched.length === 0) return {};
  const joined = (rows: string, how: string, others: string): string =>
    `SELECT mine.* FROM (${rows}) AS mine ${how} JOIN (${others}) AS other
     ON ${key.map((name) => `mine.${name} IS NOT DISTINCT FROM other.${name}`).join(' AND ')}`;
  const kept = isKeyUnique ? added : joined(rowsNow(window, image), 'SEMI', touched.join(' UNION ALL '));
  const lost = removed && `SELECT DISTINCT ${keys} FROM (${removed})`;
  return { gone: lost && kept ? joined(lost, 'ANTI', kept) : lost, kept };
}

/** Hands the rows to `take`, some at a time, deletes first. */
export async function readRows(
  reading: TableReading,
  request: RowRequest,
  take: (rows: readonly OutgoingRow[]) => Promise<void>,
): Promise<void> {
  const { transaction, binder, table } = reading;
  const { columns, isKeyUnique } = request;
  const key = columns.flatMap(({ id, isKey }) =>
    !isKey ? [] : id === undefined ? IDENTITY : columnName(columnById(table, id)),
  );
  const readers = columns.map((each) => readerOf(table, each));
  const { gone, kept } = await imagesOf(reading, request, key);
  for (const [images, isGone] of [
    [gone, true],
    [kept, false],
  ] as const) {
    if (!images) continue;
    const fields = readers.map((reader, i) => {
      const isRead = !isGone || columns[i]?.isKey;
      return { name: `v${i}`, ...(isRead ? reader : { sql: 'CAST(NULL AS VARCHAR)', type: 'VARCHAR', isJson: false }) };
    });
    const repeats = isGone || isKeyUnique ? 'false' : `count(*) OVER (PARTITION BY ${key.join(', ')}) > 1`;
    const from = binder.relation(
      { kind: 'supplied', sql: () => `SELECT ${fields.map(({ sql }) => sql).join(', ')}, ${repeats} FROM (${images})` },
      'images',
      [...fields.map(({ name, type }) => ({ name, type })), { name: 'repeats', type: 'BOOLEAN' }],
    );
    const values = fields.map(({ name, isJson }) =>
      isJson ? cast(call('to_json', column(name)), 'VARCHAR') : column(name),
    );
    const query = await binder.query(select([...values, column('repeats')], from));
    const rows = await transaction.stream((await printerFor(transaction, binder.sources))(query));
    const textsOf = (row: readonly DuckDBValue[]): (string | null)[] =>
      readers.map(({ text }, i) => {
        const value = row[i] ?? null;
        return value === null ? null : text(value, present(rows.columns[i]).type);
      });
    try {
      for (let chunk = await rows.next(); chunk; chunk = await rows.next())
        await take(chunk.getRows().map((row) => ({ isGone, values: textsOf(row), isRepeated: row.at(-1) === true })));
    } finally {
      rows.close();
    }
  }
}
