/** The rules for a table's columns: which a statement names, their defaults, and what may be stored in them. */

import { SqlError } from '../../parser/error.ts';
import { parseStoredExpr } from '../../parser/queries/queries.ts';
import { PRIVATE, quoteText, raise } from '../../parser/quote.ts';
import { displayType, isDecimal, isPadded, maxLength, PLAIN_DECIMAL } from '../../parser/syntax/types.ts';
import { call, column as columnRef, form, NULL, text } from '../../parser/tree/build.ts';
import type { ColumnName } from '../../parser/tree/clauses.ts';
import type { Cast, Expr, Rounding, TypedColumn } from '../../parser/tree/query.ts';
import { mapChildren } from '../../parser/tree/walk.ts';
import type { Column, Table } from '../../storage/catalog/objects.ts';
import { columnName } from '../../storage/layout/layout.ts';
import { oneValue } from '../binder/functions.ts';

/** DuckDB compares names without case, so two that differ only in case are refused as well. */
export function checkDistinct(columns: readonly { readonly name: string; readonly at?: number }[]): void {
  const seen = new Set<string>();
  for (const { name, at } of columns) {
    if (seen.has(name.toLowerCase())) {
      throw new SqlError('duplicate_column', `column "${name}" specified more than once`, {
        at,
        hint: 'Give each column a name of its own.',
      });
    }
    seen.add(name.toLowerCase());
  }
}

/** The columns that a statement names, or else all of them. */
export function namedColumns(
  table: Pick<Table, 'name' | 'columns'>,
  names: readonly ColumnName[] | undefined,
): readonly Column[] {
  if (!names) return table.columns;
  checkDistinct(names);
  return names.map(({ name, at }) => {
    const column = table.columns.find((each) => each.name === name);
    if (!column)
      throw new SqlError('undefined_column', `column "${name}" of relation "${table.name}" does not exist`, { at });
    return column;
  });
}

/** The columns of an object made from a query, under the names given for the first of them. */
export function columnsFromQuery(result: readonly TypedColumn[], names: readonly ColumnName[]): Column[] {
  const extra = names[result.length];
  if (extra)
    throw new SqlError('syntax_error', 'more column names were given than the query has columns', { at: extra.at });
  const columns = result.map(({ name, type }, i) => ({
    id: i + 1,
    name: names[i]?.name ?? name,
    type,
    comment: names[i]?.comment,
  }));
  checkDistinct(columns);
  return columns;
}

export function isDefault(value: Expr | undefined): boolean {
  return !value || (value.kind === 'form' && value.form === 'DEFAULT');
}

/** Only a scale that the user declared asks for rounding. */
export function roundingOf({ type, inferred, rounds }: Pick<Column, 'type' | 'inferred' | 'rounds'>): Rounding {
  if (inferred && type.startsWith('DECIMAL'))
    return rounds === undefined && type.startsWith(PLAIN_DECIMAL) ? 'none' : 'computed';
  return rounds ?? (type.startsWith(PLAIN_DECIMAL) ? 'none' : 'all');
}

/** Whether this is a cast to plain `numeric`, which would round a float before a column could refuse it. */
export function isPlainCast(value: Expr): value is Cast {
  return value.kind === 'cast' && value.type === PLAIN_DECIMAL && !value.orNull && !value.rounds;
}

/** The unbound cast by which a column takes a value. */
export function assignment(column: Column, operand: Expr): Cast {
  // A cast to VARCHAR(n) would cut the text short. An assignment must fail instead, which `fitted` sees to.
  const type = maxLength(column.type) === undefined ? column.type : 'VARCHAR';
  return { kind: 'cast', operand, type, column: column.name, rounds: roundingOf(column) };
}

/** The unbound value that a column takes from `value` or its default. A serial is NULL until `newRows` fills it. */
export async function assigned(column: Column, value?: Expr): Promise<Expr> {
  const given =
    value && !isDefault(value) ? value : column.default === undefined ? NULL : await parseStoredExpr(column.default);
  const typed = assignment(column, oneValue(isDecimal(column.type) && isPlainCast(given) ? given.operand : given));
  if (!column.numbering || isDefault(value)) return typed;
  const message = `null value in column "${column.name}" violates not-null constraint`;
  return form('COALESCE', typed, call('error', text(`${PRIVATE}not_null_violation:${message}`)));
}

/** Rewrites a bound expression over the physical columns. Undefined if it reads more than the row's own columns. */
export function overOwnColumns(
  table: Pick<Table, 'columns'>,
  alias: string,
  expr: Expr,
): { expr: Expr; columnIds: number[] } | undefined {
  const ids = new Set<number>();
  let isOwn = true;
  const physical = (part: Expr, locals: readonly string[]): Expr => {
    if (['subquery', 'star', 'position'].includes(part.kind)) isOwn = false;
    if (part.kind !== 'column')
      return mapChildren(part, (child) =>
        physical(child, part.kind === 'lambda' ? [...locals, ...part.parameters] : locals),
      );
    const { path } = part;
    if (locals.includes(path[0] ?? '')) return part;
    const found =
      path.length === 1 || (path.length === 2 && path[0] === alias)
        ? table.columns.find((each) => each.name === path.at(-1))
        : undefined;
    if (found) ids.add(found.id);
    else isOwn = false;
    return found ? columnRef(columnName(found)) : part;
  };
  const result = physical(expr, []);
  return isOwn ? { expr: result, columnIds: [...ids] } : undefined;
}

/** SQL that passes a value on if it fits the column. As in Postgres, only spaces may be cut off. */
export function fitted(column: Column, sql: string): string {
  const length = maxLength(column.type);
  if (length === undefined) return sql;
  const failure = raise(
    'string_data_right_truncation',
    quoteText(`value too long for type ${displayType(column.type)}`),
  );
  const trimmed = `rtrim(${sql}, ' ')`;
  return `CASE WHEN length(${trimmed}) > ${length} THEN ${failure} ELSE ${isPadded(column.type) ? trimmed : `left(${sql}, ${length})`} END`;
}
