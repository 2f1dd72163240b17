/**
 * A role reads a table's past only from the version at which it was granted the table, `since`. An earlier version is
 * open to it as long as that shows nothing which the table did not have at the grant.
 */
import { SqlError } from '../../../parser/error.ts';
import type { RelationSource } from '../../../planner/relations/sources.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import type { FeedPosition } from '../../../storage/catalog/positions.ts';
import type { WriteSet } from '../../../storage/layout/feed.ts';
import { currentPosition, isExpired, readWindow } from '../../../storage/transactions/commit-log.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';

interface PastRead {
  readonly table: StoredTable;
  readonly from: FeedPosition;
  readonly since: number;
}

async function writesUntilGrant(
  transaction: Transaction,
  { table, from, since }: PastRead,
): Promise<WriteSet | undefined> {
  // A grant that is yet to commit comes after this transaction's own writes.
  const to = since > transaction.snapshot.version ? currentPosition(transaction, table) : { version: since };
  return (await readWindow(transaction, { table, from, to })).changed;
}

export function pastDenied(message: string, since: number, hint: string): SqlError {
  const date = Number.isFinite(since) ? `, which was at version ${since}` : '';
  return new SqlError('insufficient_privilege', `permission denied: ${message}`, {
    detail: `A role reads a table's past only from when it was granted SELECT${date}.`,
    hint,
  });
}

/** Whether the table differed at all from what it was at the grant. Its history must reach back to `from`. */
export async function predatesGrant(transaction: Transaction, read: PastRead): Promise<boolean> {
  return read.from.version < read.since && (await writesUntilGrant(transaction, read)) !== undefined;
}

/**
 * Checks a stream, sink, branch or snapshot, whose version the role did not choose. It fails if rows were removed
 * between that version and the grant, but not if rows were only added.
 */
export async function requireGranted(
  transaction: Transaction,
  read: PastRead,
  reader: string,
  hint: string,
): Promise<void> {
  const { table, from, since } = read;
  if (from.version >= since) return;
  if (!isExpired(transaction, table, from) && !(await writesUntilGrant(transaction, read))?.deleted) return;
  const name = transaction.catalog.fullName(table);
  throw pastDenied(`${reader} may show rows that ${name} had lost before it was granted`, since, hint);
}

/** A fork starts as a copy of main's rows at its branch's base. Any other table passes. */
export async function requireForkGranted(transaction: Transaction, table: StoredTable, since: number): Promise<void> {
  if (table.kind !== 'table' || !table.fork) return;
  const { catalog } = transaction;
  const { name, base } = catalog.get(table.fork.branchId, 'branch');
  const read = { table: catalog.stored(table.fork.tableId), from: { version: base }, since };
  await requireGranted(transaction, read, `branch ${name}`, 'Start a new branch.');
}

export async function requireForksGranted(transaction: Transaction, sources: readonly RelationSource[]): Promise<void> {
  for (const source of sources)
    if (source.kind === 'table' && source.since) await requireForkGranted(transaction, source.table, source.since);
}
