/** Gives the relations of a bound statement their rows, as one transaction sees them. */

import { present, SqlError } from '../parser/error.ts';
import { emptyRows, printQuery } from '../parser/printer.ts';
import type { Query, Relation } from '../parser/query.ts';
import { functionTraits } from '../parser/scratch-database.ts';
import { mapInTurn } from '../parser/walk.ts';
import type { Binder, Source } from '../planner/binder.ts';
import { streamRows } from '../planner/streams.ts';
import { topRows } from '../planner/top-rows.ts';
import { isExpired, readWindow } from '../storage/commit-log.ts';
import { UTC } from '../storage/engine.ts';
import { columnNames, END_ROWS, endOfTable, liveTable, storedRows } from '../storage/layout.ts';
import { horizonOf, positionOf } from '../storage/moment.ts';
import type { Stream } from '../storage/objects.ts';
import type { LockRequest, Transaction } from '../storage/transaction.ts';

/** A stream that this transaction created or replaced starts after all that the snapshot holds. */
function isNew(transaction: Transaction, stream: Stream): boolean {
  return transaction.moment.catalog.find(stream.id)?.createdAt !== stream.createdAt;
}

/** A stream is read from where the snapshot had it, so that every read in a transaction gives the same rows. */
async function readStream(
  transaction: Transaction,
  { stream, table, columnIds }: Extract<Source, { kind: 'stream' }>,
): Promise<string | undefined> {
  const { moment, catalog } = transaction;
  const from = positionOf(moment, stream.id, 'stream')?.feed;
  if (!from || isNew(transaction, stream)) return undefined;
  if (isExpired(transaction, table, from)) {
    throw new SqlError('snapshot_too_old', `stream ${catalog.fullName(stream)} is stale`, {
      detail: `Changes that it had not consumed have passed the retention of ${catalog.fullName(table)}.`,
      hint: 'Create it again with CREATE OR REPLACE TABLE STREAM, and reload its target from the table.',
    });
  }
  const window = await readWindow(transaction, { table, from, to: { version: moment.version } });
  return streamRows(stream, window, columnIds, horizonOf(moment, table.id));
}

/** A printer for the statement's queries. The transaction must have begun. */
export async function printerFor(
  transaction: Transaction,
  sources: readonly Source[],
): Promise<(query: Query) => string> {
  const fetched = await mapInTurn(sources, async (source) =>
    source.kind === 'stream'
      ? readStream(transaction, source)
      : source.kind === 'outside'
        ? transaction.inZone(UTC, source.read)
        : undefined,
  );
  const scan = ({ slot, columns }: Relation): string => {
    const source = present(sources[slot]);
    if (source.kind === 'table')
      return `SELECT ${columnNames(source.columnIds.map((id) => ({ id })))} FROM ${liveTable(source.table)}`;
    return source.kind === 'supplied' ? source.sql() : (fetched[slot] ?? emptyRows(columns));
  };
  return (query) => printQuery(query, { scan, positions: true });
}

function streamsIn(sources: readonly Source[]): Stream[] {
  return sources.flatMap((source) => (source.kind === 'stream' ? [source.stream] : []));
}

/** Only one writer at a time may consume a stream, and only one that has the right to, even through a view. */
export function streamLocks({ sources, context }: Binder): LockRequest[] {
  return streamsIn(sources).map((stream) => ({ id: context.rights.require(stream, 'CONSUME').id, mode: 'exclusive' }));
}

/** Moves each stream that a writing statement read, in the transaction that holds what it wrote. */
export function consumeStreams(transaction: Transaction, sources: readonly Source[]): void {
  const { moment } = transaction;
  for (const stream of streamsIn(sources)) {
    if (!isNew(transaction, stream))
      transaction.setPosition(stream.id, { kind: 'stream', feed: { version: moment.version } });
  }
}

/** A query that reads less than the one given, if it asks for the top rows of a large table, and gives the same rows. */
export async function narrowed(transaction: Transaction, query: Query, sources: readonly Source[]): Promise<Query> {
  const top = query.limit && topRows(query, await functionTraits());
  const source = top && sources[top.relation.slot];
  if (!top || source?.kind !== 'table') return query;
  const [size] = await transaction.rows(storedRows(source.table));
  if (!(Number(size?.n) > 4 * END_ROWS)) return query;
  const sample = endOfTable(source.table, Number(size?.n), top.descending);
  const scan = (): string => `SELECT ${columnNames(source.columnIds.map((id) => ({ id })))} FROM ${sample}`;
  const [row] = await transaction.rows(printQuery(top.probe, { scan, positions: true }));
  return row ? top.within(String(Object.values(row)[0])) : query;
}
