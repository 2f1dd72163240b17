/** What every row passes through on its way into a table: serial numbers, lengths and checks. */
import { quoteText, raise } from '../../parser/quote.ts';
import type { Check, Table } from '../../storage/catalog/objects.ts';
import { columnName, columnNames } from '../../storage/layout/layout.ts';
import { type Steps, stage } from '../relations/steps.ts';
import { fitted } from './columns.ts';

/** Gives the first columns of `rows` the table's physical names, and the remaining columns the names in `more`. */
function named(table: Table, rows: string, more: readonly string[]): string {
  return `(${rows}) AS new(${[columnNames(table.columns), ...more].join(', ')})`;
}

export function checkMessage(table: Pick<Table, 'name'>, { name }: Check): string {
  return `new row for relation "${table.name}" violates check constraint "${name}"`;
}

/** Passes `rows` on, but fails if a row breaks a length limit or a CHECK. `more` names their extra columns. */
export function fittedRows(table: Table, rows: string, more: readonly string[] = []): string {
  const values = table.columns.map((each) => `${fitted(each, columnName(each))} AS ${columnName(each)}`);
  const select = (from: string): string => `SELECT ${[...values, ...more].join(', ')} FROM ${from}`;
  if (!table.checks?.length) return select(named(table, rows, more));
  const cases = table.checks.map(
    (check) => `WHEN NOT (${check.sql}) THEN ${raise('check_violation', quoteText(checkMessage(table, check)))}`,
  );
  // Materialized, so that the values checked are the values stored, and only rows that will be stored are checked.
  return `WITH proposed AS MATERIALIZED (${select(named(table, rows, more))}) FROM proposed WHERE CASE ${cases.join(' ')} ELSE true END`;
}

/** Like `fittedRows`, for rows that are to be inserted. A serial column that is NULL takes its next number. */
export function* newRows(
  table: Table,
  rows: string,
  tempName: () => string,
  more: readonly string[] = [],
): Steps<string> {
  const serials = table.columns.flatMap(({ numbering, ...column }) =>
    numbering ? [{ ...numbering, ...column, name: columnName(column) }] : [],
  );
  if (serials.length === 0) return fittedRows(table, rows, more);
  const staged = yield* stage(tempName, `FROM ${named(table, rows, more)}`);
  const [gaps] =
    yield `SELECT ${serials.map(({ name }) => `count(*) - count(${name}) AS ${name}`).join(', ')} FROM ${staged.name}`;
  const values: string[] = [];
  for (const { name, type, counter, start, step } of serials) {
    const count = Number(gaps?.[name]);
    if (count === 0) continue;
    const [reserved] = yield { counter, count };
    const place =
      count === staged.rows ? 'row_number() OVER ()' : `count(*) FILTER (WHERE ${name} IS NULL) OVER (ORDER BY rowid)`;
    const next = `${start} + (${Number(reserved?.first) - 1} + ${place}) * (${step})`;
    values.push(`CAST(coalesce(${name}, ${next}) AS ${type}) AS ${name}`);
  }
  return fittedRows(
    table,
    `SELECT * ${values.length > 0 ? `REPLACE (${values.join(', ')})` : ''} FROM ${staged.name} ORDER BY rowid`,
    more,
  );
}
