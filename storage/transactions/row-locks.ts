/**
 * Locks on rows and keys. DuckDB fails a second writer of a row at once, and does not say who was first. So a write
 * locks its rows by name before it removes them, and waits for their holders.
 *
 * A write of many rows locks only those that others hold, and declares itself a bulk writer of the table. So does a lone
 * statement while no row of its table is locked, which saves it a query. The engine still finds conflicts with those.
 *
 * Each function throws a serialization failure if the statement must start again under a newer snapshot.
 */

import { concurrentUpdate, failedWith, type SqlError } from '../../parser/error.ts';
import type { StoredTable } from '../catalog/objects.ts';
import { DELETED_BY, historyTable, listedLockNames, liveTable, META, rowLockName } from '../layout/layout.ts';
import type { LockId, LockMode } from './locks.ts';
import { REDO_LIMITS } from './redo-log.ts';
import { LockTimeout, type Transaction } from './transaction.ts';

/**
 * The most rows or keys that one statement locks by name, and the most locks that a transaction takes that way. A block
 * must name all rows that its redo log can hold, as only their locks guard them while it starts again.
 */
const MOST_NAMED = { inBlock: REDO_LIMITS.rows, alone: 1000, total: 50_000 };
/** How long NOWAIT and SKIP LOCKED wait for a bulk writer, which is usually a brief statement. */
const BULK_WAIT_MS = 1000;

let bulkWrites = 0;

/** Locks the writes of one statement to one table. */
export class WriteLocks {
  private isBulk = false;

  /** `isAlone` is set for a statement that is a transaction by itself. */
  constructor(
    private readonly transaction: Transaction,
    private readonly table: StoredTable,
    private readonly isAlone: boolean,
    private readonly canRestart: boolean,
  ) {}

  private get tableId(): number {
    return this.table.id;
  }

  private contested(group: 'row' | 'key'): string[] {
    const { store, locker } = this.transaction;
    return store.locks.contested(`${group} ${this.tableId}`, locker, 'exclusive');
  }

  /** The values of a query's column `name`, or undefined if they are too many to lock. */
  private async namesIn(query: string): Promise<string[] | undefined> {
    const room = MOST_NAMED.total - this.transaction.lockCount;
    const most = Math.max(0, Math.min(room, this.isAlone ? MOST_NAMED.alone : MOST_NAMED.inBlock));
    const rows = await this.transaction.rows(`SELECT name FROM (${query}) WHERE name IS NOT NULL LIMIT ${most + 1}`);
    return rows.length > most ? undefined : rows.map(({ name }) => String(name));
  }

  private async contestedIn(group: 'row' | 'key', query: string): Promise<string[]> {
    const held = this.contested(group);
    if (held.length === 0) return [];

    const rows = await this.transaction.rows(
      `SELECT DISTINCT name FROM (${query}) WHERE name IN (${listedLockNames(held)})`,
    );
    return rows.map(({ name }) => String(name));
  }

  /** Locks the rows that the query names, which are about to be removed. If `isCostly`, the query repeats the write's scan. */
  async rows(query: string, isCostly = false): Promise<void> {
    const { transaction, tableId } = this;
    const skips = isCostly && this.isAlone && transaction.restarts === 0 && this.contested('row').length === 0;
    const names = skips ? undefined : await this.namesIn(query);
    const ids = (names ?? (skips ? [] : await this.contestedIn('row', query))).map((name) => `row ${tableId}/${name}`);
    if (!transaction.isReadCommitted && !ids.every((id) => transaction.tryAcquire(id, 'exclusive')))
      throw concurrentUpdate();
    // If the statement cannot start again, the engine tells whether the last holder really changed a row.
    if ((await lockAll(transaction, ids, 'exclusive')) && this.canRestart) throw concurrentUpdate();
    this.isBulk = !names;
    if (this.isBulk) transaction.tryAcquire(`bulk ${tableId}/${++bulkWrites}`, 'exclusive');
  }

  /** Follows the write. A row that a bulk writer has removed may have been locked meanwhile. */
  async checkRemoved(writeId: number): Promise<void> {
    if (!this.isBulk) return;
    const removed = `SELECT ${rowLockName()} AS name FROM ${historyTable({ id: this.tableId })} WHERE ${DELETED_BY} = ${writeId}`;
    if ((await this.contestedIn('row', removed)).length > 0) throw concurrentUpdate();
  }

  /** Locks the keys that an upsert proposes. A key's index finds whatever was committed since the snapshot. */
  async upsertKeys(query: string): Promise<void> {
    const { transaction, tableId } = this;
    const ids = ((await this.namesIn(query)) ?? (await this.contestedIn('key', query))).map(
      (name) => `key ${tableId}/${name}`,
    );
    if (!transaction.isReadCommitted) for (const id of ids) transaction.tryAcquire(id, 'exclusive');
    else if ((await lockAll(transaction, ids, 'exclusive')) && this.canRestart) throw concurrentUpdate();
  }

  /** An upsert may leave a matching row as it is. That choice must not rest on a row that another writer has changed. */
  async matchedRows(query: string): Promise<void> {
    const { transaction, table } = this;
    const isQuiet =
      this.contested('row').length + bulkWriters(transaction, table.id).length === 0 &&
      !transaction.isBehindOn(table.id);
    if (isQuiet || !transaction.isReadCommitted || !this.canRestart) return;
    const names = (await this.namesIn(query)) ?? (await this.contestedIn('row', query));
    await lockReadRows(transaction, table, names, { mode: 'exclusive', wait: 'wait' });
  }

  /**
   * Two MERGEs that each found a row missing would both insert it. Those that match by the same columns, `shape`, lock
   * the values that they look for. Any other takes turns with every MERGE of the table.
   */
  async mergeKeys(keys: { readonly shape: string; readonly query: string } | undefined): Promise<void> {
    const { transaction, tableId } = this;
    const names = keys && transaction.isReadCommitted ? await this.namesIn(keys.query) : undefined;
    const isStale = [
      await lockAll(transaction, [`merge ${tableId}/`], names ? `shared ${keys?.shape}` : 'exclusive'),
      await lockAll(transaction, names?.map((name) => `merge ${tableId}/${name}`) ?? [], 'exclusive'),
    ];
    if (isStale.includes(true) && transaction.isBehindOn(tableId)) throw concurrentUpdate();
  }
}

/** Takes named locks in a fixed order. It gives whether an earlier holder may have committed since the snapshot. */
export async function lockAll(transaction: Transaction, ids: readonly string[], mode: LockMode): Promise<boolean> {
  for (const id of ids.toSorted()) if (!transaction.tryAcquire(id, mode)) await transaction.acquire(id, mode);
  const { store, snapshot } = transaction;
  return store.head.version > snapshot.version && ids.some((id) => store.releases.isAfter(id, mode, snapshot.version));
}

/** The locks that stand for a table's other bulk writers. */
export function bulkWriters({ store, locker }: Transaction, tableId: number): string[] {
  return store.locks.contested(`bulk ${tableId}`, locker, 'shared').map((name) => `bulk ${tableId}/${name}`);
}

/** Whether another open transaction has removed any of these rows. Only an attempt to remove them can tell. */
async function areTaken(transaction: Transaction, table: StoredTable, names: readonly string[]): Promise<boolean> {
  const probe = transaction.beside();
  try {
    await probe.start();
    await probe.run(`DELETE FROM ${liveTable(table)} WHERE ${rowLockName()} IN (${listedLockNames(names)})`);
    return false;
  } catch (error) {
    if (failedWith(error, 'serialization_failure')) return true;
    throw error;
  } finally {
    await probe.rollBackKeepingLocks(0).finally(() => probe.end());
  }
}

/** Waits for any bulk writer that has removed some of these locked rows. A later one finds their locks. */
async function awaitBulkHolders(transaction: Transaction, table: StoredTable, names: readonly string[]): Promise<void> {
  const earlier = bulkWriters(transaction, table.id);
  const suspects = (): string[] => bulkWriters(transaction, table.id).filter((id) => earlier.includes(id));
  while (suspects().length > 0 && (await areTaken(transaction, table, names)))
    if (suspects().length > 0) await transaction.awaitRelease(suspects());
}

interface RowLocking {
  readonly mode: 'exclusive' | 'shared';
  readonly wait: 'wait' | 'nowait' | 'skip locked';
}

/** The names of the rows that SKIP LOCKED must leave out. */
export function lockedRows({ store, locker }: Transaction, tableId: number, mode: LockMode): string[] {
  return store.locks.contested(`row ${tableId}`, locker, mode);
}

/** Whether a commit since the snapshot has changed or removed any of these rows. */
async function haveChanged(transaction: Transaction, tableId: number, names: readonly string[]): Promise<boolean> {
  if (!transaction.isBehindOn(tableId)) return false;
  const writes = `SELECT write_id FROM ${META.commits} WHERE version > ${transaction.snapshot.version} AND table_id = ${tableId}`;
  const changed =
    await transaction.store.rows(`SELECT 1 FROM ${historyTable({ id: tableId })} WHERE ${DELETED_BY} IN (${writes})
    AND ${rowLockName()} IN (${listedLockNames(names)}) LIMIT 1`);
  return changed.length > 0;
}

/** Locks the rows that a SELECT ... FOR UPDATE has read, and makes sure that they are still as it read them. */
export async function lockReadRows(
  transaction: Transaction,
  table: StoredTable,
  names: readonly string[],
  { mode, wait }: RowLocking,
): Promise<void> {
  if (names.length === 0) return;
  const ids = names.map((name) => `row ${table.id}/${name}`);
  const refusal = (): SqlError =>
    new LockTimeout('lock_not_available', `could not obtain lock on row in relation "${table.name}"`);
  if (wait !== 'wait' && !ids.every((id) => transaction.tryAcquire(id, mode)))
    throw wait === 'nowait' ? refusal() : concurrentUpdate();
  const isStale = await lockAll(transaction, ids, mode);
  const awaiting = () => awaitBulkHolders(transaction, table, names);
  await (wait === 'wait'
    ? awaiting()
    : transaction.using({ lockTimeoutMs: BULK_WAIT_MS }, awaiting).catch((error: unknown) => {
        throw error instanceof LockTimeout ? refusal() : error;
      }));
  if ((isStale && transaction.isReadCommitted) || (await haveChanged(transaction, table.id, names)))
    throw concurrentUpdate();
}

export function isBulkLock(id: LockId): boolean {
  return String(id).startsWith('bulk ');
}
