/** CREATE DYNAMIC TABLE and CREATE TABLE STREAM: the objects that follow a table's changes. */
import { columnList, scalarValue, trailingOptions } from './clauses.ts';
import type { Cursor } from './cursor.ts';
import type { CreateDynamicTable, CreateStream, Creating, Option } from './statement.ts';
import { queryText } from './tables.ts';

const UNITS = ['millisecond', 'second', 'minute', 'hour', 'day'].flatMap((unit) => [unit, `${unit}s`]);

/** `REFRESH [INTERVAL ..] [VCLUSTER name]`, as options. */
function refreshClause(cursor: Cursor): Option[] | undefined {
  if (!cursor.accept('refresh')) return undefined;
  const options: Option[] = [];
  const at = cursor.at;
  cursor.refuse(['start with'], 'REFRESH ');
  if (cursor.accept('interval')) {
    options.push({
      name: 'refresh_interval',
      value: `${scalarValue(cursor)} ${cursor.acceptAny(UNITS) ?? ''}`.trim(),
      at,
    });
  }
  if (!cursor.sees('vcluster =') && cursor.accept('vcluster'))
    options.push({ name: 'vcluster', value: scalarValue(cursor), at });
  return options;
}

export async function parseCreateDynamicTable(cursor: Cursor, creating: Creating): Promise<CreateDynamicTable> {
  const columns = columnList(cursor) ?? [];
  const options = trailingOptions(cursor, () => refreshClause(cursor));
  return { kind: 'create dynamic table', ...creating, columns, options, ...(await queryText(cursor)) };
}

export function parseCreateStream(cursor: Cursor, creating: Creating): CreateStream {
  cursor.refuse(['on volume'], 'a stream ');
  if (!cursor.accept('on dynamic table')) cursor.expect('on table');
  const table = cursor.name();
  cursor.refuse(['timestamp as of']);
  return { kind: 'create stream', ...creating, table, options: trailingOptions(cursor) };
}
