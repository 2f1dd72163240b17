/** Reading a table's changes from a position: for streams, sinks and subscriptions alike. */
import { present, SqlError } from '../../../parser/error.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import type { RelationSource } from '../../../planner/relations/sources.ts';
import { changeRows, type StreamMode } from '../../../planner/relations/streams.ts';
import type { Sink, StoredTable, Stream } from '../../../storage/catalog/objects.ts';
import type { FeedPosition, StreamPosition } from '../../../storage/catalog/positions.ts';
import { isExpired, readWindow, stopAfter } from '../../../storage/transactions/commit-log.ts';
import { horizonOf, positionOf, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import type { LockRequest, Transaction } from '../../../storage/transactions/transaction.ts';
import { requireGranted } from './granted-past.ts';

/** About how many changes a sink or a subscription takes at a time. */
const BATCH_ROWS = 100_000;

interface ChangeCursor {
  readonly table: StoredTable;
  readonly position: StreamPosition;
  readonly mode: StreamMode;
  /** The columns that follow the change columns, as SQL over a stored row image. */
  readonly columns: readonly string[];
  /** The version from which the reader may know the table's past. */
  readonly since: number;
  /** What to call the reader if it has gone stale, and how it recovers. */
  readonly reader: { readonly name: string; readonly remedy: string };
}

/** Whether changes may be waiting. True can be wrong, as changes can cancel out, but false never is. */
export function isWaiting(snapshot: Snapshot, tableId: number, position: StreamPosition | undefined): boolean {
  return (
    position !== undefined &&
    (position.initial === true || (snapshot.lastChange.get(tableId) ?? 0) > position.feed.version)
  );
}

export function hasData(snapshot: Snapshot, { id, tableId }: Stream | Sink): boolean {
  return isWaiting(snapshot, tableId, positionOf(snapshot, id, 'stream'));
}

function positionAfter({ feed, initial }: StreamPosition, end: number): StreamPosition {
  return { kind: 'stream', feed: initial || end <= feed.version ? feed : { version: end } };
}

async function hasOverwrittenImages(
  transaction: Transaction,
  table: StoredTable,
  from: FeedPosition,
): Promise<boolean> {
  const version = Math.max(0, ...table.columns.map(({ rewrittenUntil }) => rewrittenUntil?.version ?? 0));
  if (version <= from.version) return false;
  return Boolean((await readWindow(transaction, { table, from, to: { version } })).changed?.deleted);
}

/** Fails unless the changes since the position are still kept, and the reader may know them. */
export async function requireReadable(
  transaction: Transaction,
  { table, position, since, reader }: Omit<ChangeCursor, 'mode' | 'columns'>,
): Promise<void> {
  const { feed, initial } = position;
  if (isExpired(transaction, table, feed))
    throw new SqlError('snapshot_too_old', `${reader.name} is stale`, {
      detail: `Changes that it had not consumed have passed the retention of ${transaction.catalog.fullName(table)}.`,
      hint: reader.remedy,
    });
  if (!initial && (await hasOverwrittenImages(transaction, table, feed)))
    throw new SqlError('snapshot_too_old', `${reader.name} is stale`, {
      detail: `An earlier release of Penstock overwrote old rows that it had not consumed, when it retyped a column of ${transaction.catalog.fullName(table)}.`,
      hint: reader.remedy,
    });
  await requireGranted(transaction, { table, from: feed, since }, reader.name, reader.remedy);
}

/** A query of the changes up to a version. Undefined means no rows. */
async function changesUpTo(transaction: Transaction, cursor: ChangeCursor, end: number): Promise<string | undefined> {
  const { table, position, mode, columns } = cursor;
  const { feed, initial } = position;
  await requireReadable(transaction, cursor);
  const window = await readWindow(
    transaction,
    initial ? { table, to: feed } : { table, from: feed, to: { version: Math.max(end, feed.version) } },
  );
  return changeRows(initial ? { mode: 'INITIAL' } : mode, window, columns, horizonOf(transaction.snapshot, table.id));
}

/** The next batch for a reader that follows every commit, and the reader's position after it. */
export async function nextBatch(
  transaction: Transaction,
  cursor: ChangeCursor,
): Promise<{ sql?: string; position: StreamPosition }> {
  const end = await stopAfter(transaction, cursor.table, cursor.position.feed, BATCH_ROWS);
  return { sql: await changesUpTo(transaction, cursor, end), position: positionAfter(cursor.position, end) };
}

/** A stream is read from where the transaction first had it, so that every read gives the same rows. */
function startOf({ newStreams, snapshot }: Transaction, { id }: Stream): StreamPosition {
  return present(newStreams.get(id) ?? positionOf(snapshot, id, 'stream'), "a stream's offset");
}

/** The version that a stream stands at, for a transaction that may be yet to begin. */
export function streamVersion(snapshot: Snapshot, transaction: Transaction | undefined, { id }: Stream): number {
  return (transaction?.newStreams.get(id) ?? positionOf(snapshot, id, 'stream'))?.feed.version ?? Infinity;
}

export function readStream(
  transaction: Transaction,
  { stream, table, values, since = 0 }: Extract<RelationSource, { kind: 'stream' }>,
): Promise<string | undefined> {
  const reader = {
    name: `stream ${transaction.catalog.fullName(stream)}`,
    remedy:
      "Create it again with CREATE OR REPLACE TABLE STREAM and 'SHOW_INITIAL_ROWS' = 'TRUE', and empty its target, which it will then fill afresh.",
  };
  return changesUpTo(
    transaction,
    { table, position: startOf(transaction, stream), mode: stream, columns: values, since, reader },
    transaction.streamsEnd,
  );
}

function streamsIn(sources: readonly RelationSource[]): Stream[] {
  return sources.flatMap((source) => (source.kind === 'stream' ? [source.stream] : []));
}

/** Locks each stream that a write consumes, and requires CONSUME on it, even if it is read through a view. */
export function streamLocks({ sources, context }: Binder): LockRequest[] {
  return streamsIn(sources).map((stream) => ({ id: context.access.require(stream, 'CONSUME').id, mode: 'exclusive' }));
}

/** Moves each stream that a writing statement read, in the transaction that holds what it wrote. */
export function consumeStreams(transaction: Transaction, sources: readonly RelationSource[]): void {
  for (const stream of streamsIn(sources))
    transaction.setPosition(stream.id, positionAfter(startOf(transaction, stream), transaction.streamsEnd));
}
