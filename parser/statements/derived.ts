/** CREATE DYNAMIC TABLE and CREATE TABLE STREAM: the objects that follow a table's changes. */

import { parseExpr } from '../queries/queries.ts';
import { scalarValue, trailingOptions, viewColumnList } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { acceptUnit } from '../syntax/time-travel.ts';
import type { Option } from '../tree/clauses.ts';
import type { CreateDynamicTable, CreateHeader, CreateStream } from '../tree/ddl.ts';
import { DIRECTORY } from '../tree/query.ts';
import { queryText } from './tables.ts';

const UNITS = ['day', 'hour', 'minute', 'second', 'millisecond'];

function unit(cursor: Cursor): string | undefined {
  return UNITS.find((name) => cursor.acceptAny([name, `${name}s`]));
}

/** `5 MINUTE`, `'5 minutes'` or `'1 6' DAY TO HOUR`, as a duration's text. */
function interval(cursor: Cursor): string {
  const value = scalarValue(cursor);
  const first = unit(cursor);
  if (!first || !cursor.accept('to')) return first ? `${value} ${first}` : value;
  const units = UNITS.slice(UNITS.indexOf(first), UNITS.indexOf(unit(cursor) ?? cursor.fail('a unit of time')) + 1);
  const counts = value.trim().split(/[\s:]+/);
  return counts.length === units.length ? counts.map((count, i) => `${count} ${units[i]}`).join(' ') : '';
}

/** Reads the text of START WITH's expression. An INTERVAL after a plus or a minus belongs to that expression. */
function startTime(cursor: Cursor): string {
  const start = cursor.at;
  do cursor.until('interval', 'vcluster', 'as', 'refresh_mode', 'time_zone', 'comment', 'properties');
  while (['+', '-'].includes(cursor.peek(-1)?.value ?? '') && cursor.accept('interval'));
  return cursor.text.slice(start, cursor.peek(-1)?.end);
}

/** `REFRESH [START WITH time] [INTERVAL ..] [VCLUSTER name]`, as options. */
function refreshClause(cursor: Cursor): Option[] | undefined {
  if (!cursor.accept('refresh')) return undefined;
  const options: Option[] = [];
  const at = cursor.at;
  if (cursor.accept('start with')) options.push({ name: 'refresh_start', value: startTime(cursor), at });
  if (cursor.accept('interval')) options.push({ name: 'refresh_interval', value: interval(cursor), at });
  if (!cursor.sees('vcluster =') && cursor.accept('vcluster'))
    options.push({ name: 'vcluster', value: scalarValue(cursor), at });
  return options;
}

export async function parseCreateDynamicTable(cursor: Cursor, creating: CreateHeader): Promise<CreateDynamicTable> {
  const columns = viewColumnList(cursor);
  const options = trailingOptions(cursor, () => refreshClause(cursor));
  return { kind: 'create dynamic table', ...creating, columns, options, ...(await queryText(cursor)) };
}

export async function parseCreateStream(cursor: Cursor, creating: CreateHeader): Promise<CreateStream> {
  const on =
    cursor.acceptAny(['on table', 'on dynamic table', 'on materialized view', 'on volume']) ??
    cursor.fail('ON TABLE or ON VOLUME');
  const { path, at } = cursor.name();
  const unit = acceptUnit(cursor);
  const asOf = unit && { unit, expr: await parseExpr(cursor.until('comment', 'with properties', 'properties')) };
  return {
    kind: 'create stream',
    ...creating,
    table: { path: on === 'on volume' ? [DIRECTORY, ...path] : path, at },
    asOf,
    options: trailingOptions(cursor),
  };
}
