/** Writes a source's changes, or a new copy of its rows, to a mirrored table. Each takes one delete and one append. */

import { present } from '../../parser/error.ts';
import { displayName, quoteText } from '../../parser/quote.ts';
import type { TypedColumn } from '../../parser/tree/query.ts';
import { columnById, type MirroredTable } from '../../storage/catalog/catalog.ts';
import type { Column } from '../../storage/catalog/objects.ts';
import {
  BORN,
  byIdentity,
  columnName,
  columnNames,
  insertImages,
  insertRows,
  liveTable,
  ROW,
  retireRows,
  rowsOfWrite,
} from '../../storage/layout/layout.ts';
import { exactForms, sameRows } from '../expressions/equality.ts';
import { type Steps, written } from '../relations/steps.ts';
import { fieldText, typedValue } from './values.ts';

export interface RowCounts {
  readonly inserted: number;
  readonly deleted: number;
}

interface StagedLines {
  readonly path: string;
  readonly longest: number;
}

/** A file of lines as `NetLines` describes them. `columns` are the names of their values. */
export interface ChangeFile extends StagedLines {
  readonly columns: readonly string[];
  readonly removed: number;
  readonly added: number;
  readonly unchanged: readonly number[];
}

/** By name, a field of COPY's text format: the value that each new column has in the rows from before it was added. */
export type InitialValues = ReadonlyMap<string, string>;

const LEAST_LINE_BYTES = 2 ** 16;
const LEAST_BUFFER_BYTES = 2 ** 21;

function keyColumns(table: MirroredTable): Column[] {
  return table.key.map((id) => columnById(table, id));
}

function physical({ columns }: MirroredTable): TypedColumn[] {
  return columns.map((column) => ({ name: columnName(column), type: column.type }));
}

function scan({ path, longest }: StagedLines, fields: readonly string[]): string {
  const line = Math.max(LEAST_LINE_BYTES, longest + 2);
  return `read_csv(${quoteText(path)}, columns = {copies: 'BIGINT', ${fields.map((name) => `${name}: 'VARCHAR'`)}},
    auto_detect = false, header = false, delim = '\t', quote = '', escape = '', nullstr = '\\N', new_line = '\\n', compression = 'none',
    hive_partitioning = false, max_line_size = ${line}, buffer_size = ${Math.max(LEAST_BUFFER_BYTES, 2 * line)})`;
}

/** A column, the SQL of the field that it is read from, and the name that its value gets. */
type FieldReading = readonly [column: Column, field: string, alias: string];

/** A query of `copies`, of each reading, and of `more`. `rows` is what follows a FROM. */
function typed(table: MirroredTable, rows: string, readings: readonly FieldReading[], more: string[] = []): string {
  const { schema, name } = table.mirror.source;
  const label = `${displayName(schema)}.${displayName(name)}`;
  const texts = readings.map(([column, field, alias]) => `${fieldText(field, column)} AS ${alias}_text`);
  const values = readings.map(([column, , alias]) => `${typedValue(`${alias}_text`, column, label)} AS ${alias}`);
  return `SELECT ${['copies', ...values, ...more]} FROM (SELECT *, ${texts} FROM ${rows})`;
}

function literal(field: string): string {
  return `nullif(${quoteText(field)}, '\\N')`;
}

/** Reads every column of the table. One that the file lacks was added later, and takes its initial value. */
function valueReadings(table: MirroredTable, names: readonly string[], initial: InitialValues): FieldReading[] {
  return table.columns.map((column) => {
    const place = names.indexOf(column.name);
    return [column, place < 0 ? literal(present(initial.get(column.name))) : `f${place}`, columnName(column)];
  });
}

function valueFields(names: readonly string[]): string[] {
  return names.map((_, i) => `f${i}`);
}

/** Appends `rows`. One that replaces a row which this write has removed, as `matches` tells, keeps that row's identity. */
function* insertReplacing(
  table: MirroredTable,
  writeId: number,
  rows: string,
  matches: readonly string[],
  value = (column: Column): string => `fresh.${columnName(column)}`,
): Steps<number> {
  const images = `SELECT ${table.columns.map(value)}, coalesce(old.born, ${writeId}), coalesce(old.ordinal, row_number() OVER ())
    FROM (${rows}) AS fresh LEFT JOIN (${rowsOfWrite(table, writeId, true)}) AS old ON ${matches.join(' AND ')}`;
  return yield* written(insertImages(table, writeId, images));
}

function* applyByKey(
  table: MirroredTable,
  file: ChangeFile,
  initial: InitialValues,
  writeId: number,
): Steps<RowCounts> {
  const key = keyColumns(table);
  const lines = scan(file, [...key.map((_, i) => `k${i}`), ...valueFields(file.columns)]);
  const storedKey = key.map((column, i): FieldReading => [column, `k${i}`, `key${i}`]);
  const matching = (row: string, change: string): string[] =>
    key.map((column, i) => `${row}.${columnName(column)} = ${change}.key${i}`);
  const gone = typed(table, `${lines} WHERE k0 IS NOT NULL`, storedKey);
  const removal = retireRows(
    table,
    writeId,
    `USING (${gone}) AS gone WHERE ${matching('target', 'gone').join(' AND ')}`,
  );
  const deleted = file.removed > 0 ? yield* written(removal) : 0;
  if (file.added === 0) return { inserted: 0, deleted };

  const unchanged = file.unchanged.map((i) => `f${i}`);
  const readings = valueReadings(table, file.columns, initial);
  const values = readings.map(
    ([column, field, alias]): FieldReading => [
      column,
      unchanged.includes(field) ? `nullif(${field}, '\\U')` : field,
      alias,
    ],
  );
  const rows = typed(table, `${lines} WHERE copies = 1`, [...storedKey, ...values], unchanged);
  if (file.removed === 0)
    return {
      inserted: yield* written(insertRows(table, writeId, `SELECT ${columnNames(table.columns)} FROM (${rows})`)),
      deleted,
    };
  const value = (column: Column): string => {
    const [, field, name] = present(readings.find(([each]) => each === column));
    return unchanged.includes(field)
      ? `CASE WHEN fresh.${field} = '\\U' THEN old.${name} ELSE fresh.${name} END`
      : `fresh.${name}`;
  };
  return { inserted: yield* insertReplacing(table, writeId, rows, matching('old', 'fresh'), value), deleted };
}

function* applyByValue(
  table: MirroredTable,
  file: ChangeFile,
  initial: InitialValues,
  writeId: number,
): Steps<RowCounts> {
  const [columns, names] = [physical(table), columnNames(table.columns)];
  const rows = (condition: string): string =>
    typed(
      table,
      `${scan(file, valueFields(file.columns))} WHERE ${condition}`,
      valueReadings(table, file.columns, initial),
    );
  const gone = `SELECT ${names}, -sum(copies) AS copies FROM (${rows('copies < 0')}) GROUP BY ${exactForms(columns)}`;
  const chosen = `SELECT ${BORN}, ${ROW} FROM ${liveTable(table)} AS mine JOIN (${gone}) AS gone ON ${sameRows(columns, 'mine', 'gone')}
    QUALIFY row_number() OVER (PARTITION BY ${exactForms(columns, 'gone')}) <= copies`;
  const added = `SELECT ${names} FROM (SELECT *, unnest(range(copies)) FROM (${rows('copies > 0')}))`;
  const deleted = file.removed > 0 ? yield* written(retireRows(table, writeId, byIdentity(chosen))) : 0;
  return { inserted: file.added > 0 ? yield* written(insertRows(table, writeId, added)) : 0, deleted };
}

/** The caller must check the counts against the file's. They differ if the table lacks a row that the source has changed. */
export function applyChanges(
  table: MirroredTable,
  file: ChangeFile,
  initial: InitialValues,
  writeId: number,
): Steps<RowCounts> {
  return (table.key.length > 0 ? applyByKey : applyByValue)(table, file, initial, writeId);
}

export function* deleteAll(table: MirroredTable, writeId: number): Steps<RowCounts> {
  return { inserted: 0, deleted: yield* written(retireRows(table, writeId, '')) };
}

/** Gives new columns their initial values, as an update that consumers see. */
export function* fillColumns(table: MirroredTable, initial: InitialValues, writeId: number): Steps<RowCounts> {
  const fresh = table.columns.filter(({ name }) => initial.has(name));
  const constants = typed(table, '(SELECT 1 AS copies)', valueReadings({ ...table, columns: fresh }, [], initial));
  const values = table.columns.map((column) => `${fresh.includes(column) ? 'fresh' : 'old'}.${columnName(column)}`);
  const { deleted } = yield* deleteAll(table, writeId);
  const images = `SELECT ${values}, born, ordinal FROM (${rowsOfWrite(table, writeId, true)}) AS old, (${constants}) AS fresh`;
  return { inserted: yield* written(insertImages(table, writeId, images)), deleted };
}

/** Makes the table equal to a copy of the source's rows, and writes only those that differ. */
export function* applyCopy(table: MirroredTable, file: StagedLines, writeId: number): Steps<RowCounts> {
  const [live, columns, names] = [liveTable(table), physical(table), columnNames(table.columns)];
  const fields = table.mirror.source.columns.map(({ name }) => name);
  const copy = typed(table, scan(file, valueFields(fields)), valueReadings(table, fields, new Map()));
  const [anyRow] = yield `SELECT 1 FROM ${live} LIMIT 1`;
  if (!anyRow)
    return { inserted: yield* written(insertRows(table, writeId, `SELECT ${names} FROM (${copy})`)), deleted: 0 };

  // Equal rows of a table with no key are paired off by their number.
  const hasKey = table.key.length > 0;
  const numbered = (rows: string): string =>
    `(SELECT *, ${hasKey ? '1' : `row_number() OVER (PARTITION BY ${exactForms(columns)})`} AS nth FROM (${rows}))`;
  const [mine, theirs] = [`${numbered(`FROM ${live}`)} AS mine`, `${numbered(copy)} AS theirs`];
  const isSame = `${sameRows(columns, 'mine', 'theirs')}${hasKey ? '' : ' AND mine.nth = theirs.nth'}`;
  const stale = `SELECT ${BORN}, ${ROW} FROM ${mine} ANTI JOIN ${theirs} ON ${isSame}`;
  const deleted = yield* written(retireRows(table, writeId, byIdentity(stale)));
  const sameKey = (left: string, right: string): string[] =>
    keyColumns(table).map((column) => `${left}.${columnName(column)} = ${right}.${columnName(column)}`);
  const missing = `SELECT ${names} FROM ${theirs} ANTI JOIN ${mine} ON ${hasKey ? sameKey('mine', 'theirs').join(' AND ') : isSame}`;
  const inserted = yield* hasKey
    ? insertReplacing(table, writeId, missing, sameKey('old', 'fresh'))
    : written(insertRows(table, writeId, missing));
  return { inserted, deleted };
}
