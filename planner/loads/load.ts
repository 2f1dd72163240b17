/**
 * The one loader. Records are converted into a temporary table, where each row is either good or carries its fault.
 * That needs no transaction. The good rows are then appended, and the others kept as rejects.
 */
import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { displayType, readType } from '../../parser/types.ts';
import { columnName, columnNames, insertRows, liveTable } from '../../storage/layout.ts';
import type { Column, Load, Table } from '../../storage/objects.ts';
import { type Steps, stage } from '../steps.ts';
import { adviceFor, convert } from './conversions.ts';
import { jsonKeysQuery, jsonRecords, RESPELLED, type Records } from './records.ts';

export interface LoadTarget {
  readonly table: Table;
  readonly load: Load;
  /** The columns that the input fills, and the input's name for each. */
  readonly columns: readonly Column[];
  readonly names: readonly string[];
  /** By column id, the SQL of its default. */
  readonly defaults: ReadonlyMap<number, string>;
}

export interface Converted {
  readonly name: string;
  readonly rows: number;
  /** A table of CSV lines of the wrong shape, which have no row, and the number of lines before the first row. */
  readonly malformed?: string;
  readonly skipped?: number;
}

const SHOWN_CHARACTERS = 80;

function fault(column: string, reason: string): string {
  return `{'column_name': CAST(${column} AS VARCHAR), 'reason': ${reason}}`;
}

export function* convertRecords(
  { table, load, columns, defaults }: LoadTarget,
  records: Records,
  tempName: () => string,
): Steps<Converted> {
  const inputs: string[] = [];
  const values: string[] = [];
  const checks = [`WHEN unreadable IS NOT NULL THEN ${fault('NULL', 'unreadable')}`];
  for (const column of table.columns) {
    const field = records.fields[columns.indexOf(column)];
    const [input, value, name] = [`in${column.id}`, columnName(column), quoteText(column.name)];
    const fallback = present(defaults.get(column.id));
    if (field) {
      const converted = field.typed ? input : convert(input, readType(column.type), load.format.epochUnit);
      inputs.push(`${field.sql} AS ${input}`);
      values.push(
        `${field.absent && column.default ? `CASE WHEN ${field.absent} THEN ${fallback} ELSE ${converted} END` : converted} AS ${value}`,
      );
    } else values.push(`${fallback} AS ${value}`);
    if (field && !field.typed) {
      const reason = `${quoteText(`invalid input for type ${displayType(column.type)}: "`)} || left(${input}, ${SHOWN_CHARACTERS}) || '"' || ${adviceFor(input, column.type)}`;
      checks.push(`WHEN ${value} IS NULL AND ${input} IS NOT NULL THEN ${fault(name, reason)}`);
    }
    if (column.notNull)
      checks.push(`WHEN ${value} IS NULL THEN ${fault(name, "'null value violates not-null constraint'")}`);
  }
  // Any row may yet turn out to repeat a key.
  const raw = table.key.length > 0 ? records.raw : `CASE WHEN fault IS NOT NULL THEN ${records.raw} END`;
  return yield* stage(
    tempName,
    `SELECT ${columnNames(table.columns)}, fault.column_name, fault.reason, ${raw} AS raw
     FROM (SELECT *, CASE ${checks.join(' ')} END AS fault
       FROM (SELECT *, ${values.join(', ')}
         FROM (SELECT *, ${[`CAST(${records.fault} AS VARCHAR) AS unreadable`, ...inputs].join(', ')} FROM (${records.query}))))`,
  );
}

/** Converts JSON records. `source` has one column, `json`. Fields are first looked for under the columns' own names. */
export function* convertJson(target: LoadTarget, source: string, tempName: () => string): Steps<Converted> {
  const { names, columns } = target;
  const converted = yield* convertRecords(target, jsonRecords(source, names, names, columns), tempName);
  const [respelled] = yield `SELECT 1 FROM ${converted.name} WHERE reason = '${RESPELLED}' LIMIT 1`;
  if (!respelled) return converted;
  const found = (yield jsonKeysQuery(source, names)).map((row) => String(row.key));
  return yield* convertRecords(
    target,
    jsonRecords(source, [...new Set([...names, ...found])], names, columns),
    tempName,
  );
}

export interface Verdict {
  readonly good: number;
  /** Appends the good rows. `after` is how many rows the write has already inserted. */
  readonly insert: (writeId: number, after: number) => string;
  readonly rejected: number;
  /** A query of `record`, `column_name`, `reason` and `raw`. */
  readonly rejects: string;
  readonly first?: { readonly record: number; readonly column?: string; readonly reason: string };
}

/** Marks rows whose key is in the table already, or in an earlier row. */
function* withKeyFaults(table: Table, rows: string, tempName: () => string): Steps<string> {
  const key = table.key.map((id) => columnName({ id }));
  const repeats = `reason IS NULL AND (row_number() OVER (PARTITION BY ${key}, reason IS NULL ORDER BY ordinal) > 1 OR taken IS NOT NULL)`;
  const { name } = yield* stage(
    tempName,
    `SELECT * REPLACE (CASE WHEN ${repeats} THEN 'duplicate key (' || concat_ws(', ', ${key}) || ') violates the primary key' ELSE reason END AS reason)
     FROM (${rows}) LEFT JOIN (SELECT ${key}, true AS taken FROM ${liveTable(table)}) USING (${key})`,
  );
  return `FROM ${name}`;
}

/** Sorts converted rows into good and rejected. It reads the table, so it runs in the loading transaction. */
export function* judge(table: Table, converted: Converted, tempName: () => string): Steps<Verdict> {
  const { name, malformed, skipped = 0 } = converted;
  // A temporary table keeps the input's order and is never checkpointed, so its rowids count the records.
  const numbered = `SELECT *, rowid - (SELECT min(rowid) FROM ${name}) + 1 AS ordinal FROM ${name}`;
  const rows = table.key.length > 0 ? yield* withKeyFaults(table, numbered, tempName) : numbered;
  const lines = `SELECT line, min(error_message) AS reason, min(csv_line) AS raw, row_number() OVER (ORDER BY line) AS place FROM ${malformed} GROUP BY line`;
  const before = malformed ? ` + (SELECT count(*) FROM (${lines}) WHERE line - place - ${skipped} < ordinal)` : '';
  const faulty = `SELECT ordinal + ${skipped}${before} AS record, column_name, reason, raw FROM (${rows}) WHERE reason IS NOT NULL`;
  const rejects = malformed
    ? `${faulty} UNION ALL SELECT CAST(line AS BIGINT), NULL, 'malformed CSV: ' || reason, raw FROM (${lines})`
    : faulty;
  const [count] =
    yield `SELECT count(*) AS good FROM (${table.key.length > 0 ? rows : `FROM ${name}`}) WHERE reason IS NULL`;
  const good = Number(count?.good);
  const [first] =
    good < converted.rows || malformed
      ? yield `SELECT record, column_name, reason, count(*) OVER () AS rejected FROM (${rejects}) ORDER BY record LIMIT 1`
      : [];
  return {
    good,
    insert: (writeId, after) =>
      insertRows(
        table,
        writeId,
        `SELECT ${columnNames(table.columns)} FROM (${table.key.length > 0 ? rows : `FROM ${name}`}) WHERE reason IS NULL`,
        after,
      ),
    rejected: Number(first?.rejected ?? 0),
    rejects,
    first: first && {
      record: Number(first.record),
      column: first.column_name === null ? undefined : String(first.column_name),
      reason: String(first.reason),
    },
  };
}
