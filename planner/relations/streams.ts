/**
 * A stream's rows. STANDARD is the difference between the offset and now: removed and added images are paired by
 * key, or by row identity where there is none, and a pair that is equal is dropped.
 */

import { quoteValue } from '../../parser/quote.ts';
import type { TypedColumn } from '../../parser/tree/query.ts';
import { columnById } from '../../storage/catalog/catalog.ts';
import type { StoredTable, Stream } from '../../storage/catalog/objects.ts';
import {
  type ChangeWindow,
  commitsOf,
  IDENTITY,
  rowsAdded,
  rowsByCommit,
  rowsInserted,
  rowsNow,
  rowsRemoved,
} from '../../storage/layout/feed.ts';
import { DELETED_BY, WRITE } from '../../storage/layout/layout.ts';
import { storedForms } from '../../storage/layout/past-values.ts';
import { sameRows } from '../expressions/equality.ts';

export const HAS_DATA = 'system$stream_has_data';
export const CHANGE_TYPE = '__change_type';

export const CHANGE_COLUMNS: readonly TypedColumn[] = [
  { name: CHANGE_TYPE, type: 'VARCHAR' },
  { name: '__commit_version', type: 'BIGINT' },
  { name: '__commit_timestamp', type: 'TIMESTAMPTZ' },
];

export function streamColumns(columns: readonly TypedColumn[]): TypedColumn[] {
  return [...CHANGE_COLUMNS, ...columns];
}

/** Which changes a stream reports, and how it pairs old rows with new ones. */
export interface StreamMode {
  /** `STEPS` is the difference that each commit made, and `ORIGINAL` also has the updates that changed nothing. */
  readonly mode: Stream['mode'] | 'STEPS' | 'ORIGINAL' | 'INITIAL';
  /** The columns by which rows are paired, if not the table's key. They need not be unique. */
  readonly key?: readonly number[];
}

/** The physical columns that tell one row from another. */
function keyColumns(table: StoredTable, key = table.key): readonly string[] {
  return key.length > 0 ? key.flatMap((id) => storedForms(columnById(table, id)).map(({ name }) => name)) : IDENTITY;
}

function storedValues(table: StoredTable): TypedColumn[] {
  return table.columns.flatMap((column) => storedForms(column));
}

function storedImage(table: StoredTable): string {
  return [...storedValues(table).map(({ name }) => name), WRITE, ...IDENTITY].join(', ');
}

function asInserts(rows: string | undefined): string | undefined {
  return rows && `SELECT 'INSERT' AS change, ${WRITE} AS author, * FROM (${rows})`;
}

/** A query of `change`, `author` (the write whose commit the row carries) and the images. */
function pairedChanges(window: ChangeWindow, { mode, key: ownKey }: StreamMode): string | undefined {
  const { table } = window;
  const image = storedImage(table);
  const [added, removed] =
    mode === 'STANDARD'
      ? [rowsAdded(window, image), rowsRemoved(window, `${image}, ${DELETED_BY}`)]
      : [rowsByCommit(window, image, false), window.changed?.deleted ? rowsByCommit(window, image, true) : undefined];
  if (!removed) return asInserts(added);
  if (!added) return `SELECT 'DELETE' AS change, ${DELETED_BY} AS author, * FROM (${removed})`;
  const shared = [...keyColumns(table, ownKey), ...(mode === 'STANDARD' ? [] : ['step'])];
  // Rows that share a key are paired off in the order of their identities.
  const ranked = (rows: string): string =>
    ownKey ? `SELECT *, row_number() OVER (PARTITION BY ${shared} ORDER BY ${IDENTITY}) AS nth FROM (${rows})` : rows;
  const key = ownKey ? [...shared, 'nth'] : shared;
  const values = storedValues(table);
  const side = (mine: string, other: string, alone: string, paired: string, author: string): string =>
    `SELECT CASE WHEN other.${WRITE} IS NULL THEN '${alone}' ELSE '${paired}' END AS change,
       CASE WHEN other.${WRITE} IS NULL THEN mine.${author} ELSE mine.${WRITE} END AS author, mine.*
     FROM ${mine} AS mine LEFT JOIN ${other} AS other ON ${key.map((name) => `mine.${name} IS NOT DISTINCT FROM other.${name}`).join(' AND ')}
     ${mode === 'ORIGINAL' ? '' : `WHERE other.${WRITE} IS NULL OR NOT (${sameRows(values, 'mine', 'other')})`}`;
  return `WITH added AS MATERIALIZED (${ranked(added)}), removed AS MATERIALIZED (${ranked(removed)})
    ${side('removed', 'added', 'DELETE', 'UPDATE_BEFORE', DELETED_BY)} UNION ALL BY NAME ${side('added', 'removed', 'INSERT', 'UPDATE_AFTER', WRITE)}`;
}

/**
 * A query of the change columns followed by `columns`, which are SQL over the `storedForms` of an image. `horizon` is
 * the commit to show for an old image whose own commit has left the log. STEPS and ORIGINAL come in commit order, with
 * a key's old row before its new one. Undefined means no rows.
 */
export function changeRows(
  streamMode: StreamMode,
  writes: ChangeWindow,
  columns: readonly string[],
  horizon: { version: number; time: number },
): string | undefined {
  const { mode } = streamMode;
  const window = { ...writes, asStored: true };
  const { table } = window;
  const changes =
    mode === 'INITIAL'
      ? asInserts(rowsNow(window, storedImage(table)))
      : mode === 'APPEND_ONLY'
        ? asInserts(rowsInserted(window, storedImage(table)))
        : pairedChanges(window, streamMode);
  if (!changes) return undefined;
  const order =
    mode === 'STEPS' || mode === 'ORIGINAL'
      ? ` ORDER BY step, ${keyColumns(table, streamMode.key)}, change IN ('INSERT', 'UPDATE_AFTER')`
      : '';
  return `SELECT change, coalesce(version, ${horizon.version}), coalesce(time, ${quoteValue(new Date(horizon.time))}), ${columns.join(', ')}
    FROM (${changes}) LEFT JOIN (${commitsOf(table)}) ON write_id = author${order}`;
}
