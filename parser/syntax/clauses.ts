/** Small clauses that several statements share. */

import type { ColumnName, Option } from '../tree/clauses.ts';
import type { Cursor } from './cursor.ts';

export function columnName(cursor: Cursor): ColumnName {
  const at = cursor.at;
  return { name: cursor.identifier(), at };
}

export function columnList(cursor: Cursor): ColumnName[] | undefined {
  return cursor.sees('(') ? cursor.parenthesized(() => columnName(cursor)) : undefined;
}

/** The names that a view or a dynamic table gives its query's columns. */
export function viewColumnList(cursor: Cursor): ColumnName[] {
  const title = (): ColumnName => ({
    ...columnName(cursor),
    comment: cursor.accept('comment') ? cursor.string() : undefined,
  });
  return cursor.sees('(') ? cursor.parenthesized(title) : [];
}

/** A string, a number or a bare word. */
export function scalarValue(cursor: Cursor): string {
  const sign = cursor.accept('-') ? '-' : '';
  if (cursor.done || cursor.peek()?.kind === 'symbol' || cursor.peek()?.kind === 'parameter') cursor.fail('a value');
  return sign + cursor.next().value;
}

/** `name = value`, where the name may be a string. */
export function option(cursor: Cursor): Option {
  const at = cursor.at;
  const name = (cursor.peek()?.kind === 'string' ? cursor.string() : cursor.identifier()).toLowerCase();
  if (!cursor.acceptAny(['=', '=>']) && name !== 'comment') cursor.fail('=');
  return { name, value: optionValue(cursor), at };
}

/** One value, or a list of strings in either kind of brackets. */
export function optionValue(cursor: Cursor): Option['value'] {
  const open = cursor.acceptAny(['[', '(']);
  if (!open) return scalarValue(cursor);
  const values = cursor.list(() => cursor.string());
  cursor.expect(open === '[' ? ']' : ')');
  return values;
}

export function optionList(cursor: Cursor): Option[] {
  return cursor.accept('( )') ? [] : cursor.parenthesized(() => option(cursor));
}

/** These clauses become options that hold their text. Only an Iceberg table's partitions have any effect. */
const LAYOUT_HINTS = ['partitioned by', 'clustered by', 'sorted by'];

/** Options, property lists and layout hints in any order, up to AS or the end. `own` reads a statement's own clauses. */
export function trailingOptions(cursor: Cursor, own?: () => Option[] | undefined): Option[] {
  const options: Option[] = [];
  while (!cursor.done && !cursor.sees('as')) {
    const at = cursor.at;
    const hint = cursor.accept('partition by') ? 'partitioned by' : cursor.acceptAny(LAYOUT_HINTS);
    if (hint) {
      cursor.expect('(');
      options.push({ name: hint, value: cursor.until().source, at });
      cursor.expect(')');
      if (cursor.accept('into') && cursor.integer() >= 0) cursor.expect('buckets');
    } else if (cursor.acceptAny(['with properties', 'properties', 'tblproperties']))
      options.push(...optionList(cursor));
    else if (cursor.accept('using iceberg')) options.push({ name: 'table_format', value: 'iceberg', at });
    else if (cursor.sees('location') && cursor.peek(1)?.kind === 'string')
      options.push({ name: cursor.identifier(), value: cursor.string(), at });
    else options.push(...(own?.() ?? [option(cursor)]));
    cursor.accept(',');
  }
  return options;
}
