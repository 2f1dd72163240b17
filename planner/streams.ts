/**
 * A stream's rows. STANDARD is the difference between the offset and now: removed and added images are paired by
 * key, or by row identity where there is none, and a pair that is equal is dropped.
 */
import type { TypedColumn } from '../parser/query.ts';
import { quoteValue } from '../parser/quote.ts';
import { type ChangeWindow, commitsOf, IDENTITY, rowsAdded, rowsInserted, rowsRemoved } from '../storage/feed.ts';
import { columnName, columnNames, DELETED_BY, imageColumns, WRITE } from '../storage/layout.ts';
import type { Stream } from '../storage/objects.ts';
import { sameRows } from './equality.ts';

export const CHANGE_TYPE = '__change_type';

export const CHANGE_COLUMNS: readonly TypedColumn[] = [
  { name: CHANGE_TYPE, type: 'VARCHAR' },
  { name: '__commit_version', type: 'BIGINT' },
  { name: '__commit_timestamp', type: 'TIMESTAMPTZ' },
];

export function streamColumns(columns: readonly TypedColumn[]): TypedColumn[] {
  return [...CHANGE_COLUMNS, ...columns];
}

/** A query of `change`, `author` (the write whose commit the row carries) and the images. */
function netChanges(window: ChangeWindow): string | undefined {
  const { table } = window;
  const image = imageColumns(table);
  const [added, removed] = [rowsAdded(window, image), rowsRemoved(window, `${image}, ${DELETED_BY}`)];
  if (!removed) return added && `SELECT 'INSERT' AS change, ${WRITE} AS author, * FROM (${added})`;
  if (!added) return `SELECT 'DELETE' AS change, ${DELETED_BY} AS author, * FROM (${removed})`;
  const key = table.key.length > 0 ? table.key.map((id) => columnName({ id })) : IDENTITY;

  const values = table.columns.map((column) => ({ name: columnName(column), type: column.type }));
  const side = (mine: string, other: string, alone: string, paired: string, author: string): string =>
    `SELECT CASE WHEN other.${WRITE} IS NULL THEN '${alone}' ELSE '${paired}' END AS change,
      CASE WHEN other.${WRITE} IS NULL THEN mine.${author} ELSE mine.${WRITE} END AS author, mine.*
    FROM ${mine} AS mine LEFT JOIN ${other} AS other ON ${key.map((name) => `mine.${name} IS NOT DISTINCT FROM other.${name}`).join(' AND ')}
    WHERE other.${WRITE} IS NULL OR NOT (${sameRows(values, 'mine', 'other')})`;
  return `WITH added AS MATERIALIZED (${added}), removed AS MATERIALIZED (${removed})
    ${side('removed', 'added', 'DELETE', 'UPDATE_BEFORE', DELETED_BY)} UNION ALL BY NAME ${side('added', 'removed', 'INSERT', 'UPDATE_AFTER', WRITE)}`;
}

/** `horizon` is the commit to show for an old image whose own commit has left the log. Undefined means no rows. */
export function streamRows(
  stream: Stream,
  window: ChangeWindow,
  columnIds: readonly number[],
  horizon: { version: number; time: number },
): string | undefined {
  const inserted = stream.mode === 'APPEND_ONLY' ? rowsInserted(window, imageColumns(window.table)) : undefined;
  const changes =
    stream.mode === 'STANDARD'
      ? netChanges(window)
      : inserted && `SELECT 'INSERT' AS change, ${WRITE} AS author, * FROM (${inserted})`;
  if (!changes) return undefined;
  return `SELECT change, coalesce(version, ${horizon.version}), coalesce(time, ${quoteValue(new Date(horizon.time))}), ${columnNames(columnIds.map((id) => ({ id })))}
    FROM (${changes}) LEFT JOIN (${commitsOf(window.table)}) ON write_id = author`;
}
