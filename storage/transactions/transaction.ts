import { setTimeout as sleep } from 'node:timers/promises';
import type { DuckDBAppender } from '@duckdb/node-api';
import { concurrentUpdate, failedWith, SqlError } from '../../parser/error.ts';
import { type Catalog, isFork } from '../catalog/catalog.ts';
import type { CatalogObject } from '../catalog/objects.ts';
import type { Position, StreamPosition } from '../catalog/positions.ts';
import {
  type Engine,
  type EngineConnection,
  type HeldResult,
  type ResultStream,
  type Row,
  UTC,
} from '../engine/engine.ts';
import { undoWrites } from '../layout/layout.ts';
import type { RunEntry } from '../layout/log-entries.ts';
import { HeldLocks } from './held-locks.ts';
import type { Locker, LockId, LockMode } from './locks.ts';
import { ALL_HISTORY } from './overwrites.ts';
import type { Snapshot, Write } from './snapshot.ts';
import { GATE, type Store } from './store.ts';

export interface LockRequest {
  readonly id: number;
  readonly mode: LockMode;
  /** Set when the object is to be altered, replaced or dropped. Background work on it then gives way. */
  readonly redefines?: boolean;
}

export interface UndoPoint {
  readonly writes: number;
  readonly positions: ReadonlyMap<number, Position | undefined>;
  readonly locks: number;
}

/** A wait that the user has limited, with `lock_timeout` or NOWAIT. It is never retried. */
export class LockTimeout extends SqlError {}

export function lockTimeout(): LockTimeout {
  return new LockTimeout('lock_not_available', 'canceling statement due to lock timeout');
}

export function redefining({ id }: { readonly id: number }): LockRequest {
  return { id, mode: 'exclusive', redefines: true };
}

/** How long a transaction that cannot move its snapshot waits for a table. It would fail anyway if the holder commits. */
const LATE_LOCK_WAIT_MS = 5000;
const MAX_ATTEMPTS = 20;
let tempTables = 0;

export interface TransactionOptions {
  /** Aborting it stops the running statement or the wait for a lock. */
  readonly signal?: AbortSignal;
  /** The zone that statements are computed in, as DuckDB names it. The default is UTC. */
  readonly timeZone?: string;
  /** The role that writes are recorded under, if not the tables' owners. */
  readonly user?: string;
  /** Makes the snapshot a publish barrier. It has no effect once the transaction has begun. */
  readonly isPublishBarrier?: boolean;
  /** The version at which its streams end, if not the snapshot's. */
  readonly streamsEnd?: number;
  /** If storage fails during COMMIT, wait to learn the outcome. A job that took its commit for lost would repeat it. */
  readonly awaitsOutcome?: boolean;
  /** Makes every lock exclusive, so that work which keeps meeting conflicts has its tables to itself. */
  readonly locksExclusively?: boolean;
  /** The session or the job that it works for. */
  readonly locker?: Locker;
  /** The longest wait for a lock. */
  readonly lockTimeoutMs?: number;
  /** Set if it waits for rows that others hold, and may move to a newer snapshot. Otherwise such a conflict fails at once. */
  readonly isReadCommitted?: boolean;
}

/** One snapshot, and the writes, catalog changes and positions that commit together. It begins at first need. */
export class Transaction {
  /** By id, where the streams that it has created or replaced start. */
  readonly newStreams = new Map<number, StreamPosition>();
  readonly writes: Write[] = [];
  readonly runs: RunEntry[] = [];
  private readonly objects = new Map<number, CatalogObject | undefined>();
  private readonly positions = new Map<number, Position | undefined>();
  private readonly locks: HeldLocks;
  /** The objects that were found changed since the snapshot when they were locked. */
  private readonly stale = new Set<number>();
  private readonly deferred: string[] = [];
  private readonly followUps: (() => Promise<void>)[] = [];
  private readonly cleanUps: (() => Promise<void>)[] = [];
  private temps: string[] = [];
  private borrowed?: { readonly engine: Engine; readonly connection: EngineConnection };
  private taken?: Snapshot;
  private ownCatalog?: Catalog;
  private unpin?: () => void;
  private isOpen = false;
  private failure?: unknown;
  private readonly ownLocker: Locker = {};
  /** How often the running statement has started again. */
  restarts = 0;

  constructor(
    readonly store: Store,
    private options: TransactionOptions = {},
  ) {
    this.locks = new HeldLocks(store, this);
  }

  /** Replaces some options, as each statement of a client's transaction does. */
  configure(options: TransactionOptions): this {
    this.options = { ...this.options, ...options };
    return this;
  }

  /** A separate transaction with the same signal and zone. An error in it does not abort this one. */
  beside(options?: TransactionOptions): Transaction {
    return new Transaction(this.store, { signal: this.signal, timeZone: this.timeZone, ...options });
  }

  get signal(): AbortSignal | undefined {
    return this.options.signal;
  }

  get timeZone(): string {
    return this.options.timeZone ?? UTC;
  }

  get streamsEnd(): number {
    return this.options.streamsEnd ?? this.snapshot.version;
  }

  get locker(): Locker {
    return this.options.locker ?? this.ownLocker;
  }

  get isReadCommitted(): boolean {
    return this.options.isReadCommitted === true;
  }

  /** Whether all that it would commit is rows, and not definitions, positions or other work. */
  get hasOnlyRows(): boolean {
    return (
      this.objects.size + this.positions.size === 0 && [this.runs, this.deferred, this.followUps].flat().length === 0
    );
  }

  get lockCount(): number {
    return this.locks.count;
  }

  get started(): boolean {
    return this.taken !== undefined;
  }

  /** Whether an error has aborted the transaction. */
  get failed(): boolean {
    return this.failure !== undefined;
  }

  /** The database as this transaction found it, or as it is now if the transaction has yet to begin. */
  get snapshot(): Snapshot {
    return this.taken ?? this.store.head;
  }

  get catalog(): Catalog {
    return this.ownCatalog ?? this.snapshot.catalog;
  }

  private async connection(): Promise<EngineConnection> {
    if (!this.borrowed) {
      const engine = await this.store.engine();
      this.borrowed = { engine, connection: await engine.borrow() };
    }
    this.borrowed.connection.signal = this.signal;
    this.borrowed.connection.catalog = this.catalog;
    return this.borrowed.connection;
  }

  async start(): Promise<void> {
    if (this.taken) return;
    const connection = await this.connection();
    this.signal?.throwIfAborted();
    // A cancel must not leave it unknown whether the engine has begun.
    connection.signal = undefined;
    this.unpin = this.store.pin(this.store.head.version, this.options.isPublishBarrier);
    this.isOpen = true;
    this.store.transactions.set(this, this.store.transactions.get(this) ?? Date.now());
    this.taken = await this.store.begin(connection);
    if (!this.options.isPublishBarrier) return;
    this.unpin();
    this.unpin = this.store.pin(this.taken.version, true);
  }

  /**
   * Plans a write, takes the locks that the plan needs, and then the snapshot. If the catalog changed meanwhile, it
   * plans again. Every write goes through here.
   */
  async prepare<Plan extends { readonly locks: readonly LockRequest[] }>(
    plan: (catalog: Catalog) => Plan | Promise<Plan>,
  ): Promise<Plan> {
    for (;;) {
      const catalog = this.catalog;
      const planned = await plan(catalog);
      for (const { id, mode, redefines } of planned.locks.toSorted((a, b) => a.id - b.id)) {
        const granted = this.lock(id, this.options.locksExclusively ? 'exclusive' : mode);
        if (redefines) this.store.emit('redefining', id);
        await granted;
      }
      if (planned.locks.some(({ redefines }) => redefines)) await this.acquire(ALL_HISTORY, 'shared');
      // GATE is taken last, so that a writer that waits for a table does not hold up a checkpoint.
      await this.locks.acquire(GATE, 'shared', { signal: this.signal, locker: this.locker });
      await this.start();
      if (this.catalog === catalog) return planned;
    }
  }

  /** Takes a lock, and keeps it to the end. `lock_timeout` overrules `patienceMs`. */
  async acquire(id: LockId, mode: LockMode, patienceMs?: number): Promise<void> {
    const { signal, lockTimeoutMs } = this.options;
    const wait = { signal, locker: this.locker, timeoutMs: lockTimeoutMs ?? patienceMs };
    await this.locks.acquire(id, mode, lockTimeoutMs === undefined ? wait : { ...wait, onTimeout: lockTimeout });
  }

  /** Waits until the holder of any of these locks has released it, and takes none of them. */
  async awaitRelease(ids: readonly LockId[]): Promise<void> {
    const [done, { signal, lockTimeoutMs }] = [new AbortController(), this.options];
    const waiter = this.beside({
      locker: this.locker,
      lockTimeoutMs,
      signal: AbortSignal.any(signal ? [signal, done.signal] : [done.signal]),
    });
    const waits = ids.map((id) => waiter.acquire(id, 'shared'));
    try {
      await Promise.any(waits).catch((failures: AggregateError) => Promise.reject(failures.errors[0]));
    } finally {
      done.abort();
      await Promise.allSettled(waits);
      await waiter.end();
    }
  }

  tryAcquire(id: LockId, mode: LockMode): boolean {
    return this.locks.tryAcquire(id, mode, this.locker);
  }

  release(id: LockId): void {
    this.locks.release(id);
  }

  private async lock(id: number, mode: LockMode): Promise<void> {
    const { store, taken } = this;
    if (this.stale.has(id)) throw concurrentUpdate();
    if (this.locks.covers(id, mode)) return;
    await this.acquire(id, mode, taken && !this.isReadCommitted ? LATE_LOCK_WAIT_MS : undefined);
    if (!taken) return;
    // A lock taken after the snapshot does not cover what committed between the two.
    const redefined = store.head.version > taken.version && store.head.catalog.find(id) !== taken.catalog.find(id);
    if (redefined || (mode === 'exclusive' && (store.lastExclusive.get(id) ?? 0) > taken.version)) {
      this.stale.add(id);
      throw concurrentUpdate();
    }
  }

  /** After any error DuckDB has aborted the transaction, yet would report its COMMIT as a success. */
  private async tracked<T>(work: (connection: EngineConnection) => Promise<T>, startsStatement = true): Promise<T> {
    try {
      const connection = await this.connection();
      if (startsStatement) await connection.useZone(this.timeZone);
      return await work(connection);
    } catch (error) {
      if (this.isOpen) this.failure ??= error;
      throw error;
    }
  }

  /** Before the transaction begins, this is for temporary tables only. An error then leaves it usable. */
  rows(sql: string): Promise<Row[]> {
    return this.tracked((connection) => connection.rows(sql));
  }

  /** Runs statements and gives the number of rows that the last one wrote. */
  async run(sql: string): Promise<number> {
    const [row] = await this.rows(sql);
    return Number(row?.Count ?? 0);
  }

  async stream(sql: string): Promise<ResultStream> {
    const stream = await this.tracked((connection) => connection.stream(sql));
    return { ...stream, next: () => this.tracked(() => stream.next(), false) };
  }

  /** Before the transaction begins, the query takes a snapshot of its own. */
  hold(sql: string): Promise<HeldResult> {
    return this.tracked((connection) => connection.hold(sql));
  }

  profileInto(file: string | undefined): Promise<void> {
    return this.tracked((connection) => connection.profileInto(file));
  }

  /** Works under other options for a while. */
  async using<T>(options: TransactionOptions, work: () => Promise<T>): Promise<T> {
    const before = Object.fromEntries(
      Object.keys(options).map((key) => [key, this.options[key as keyof TransactionOptions]]),
    );
    this.configure(options);
    return work().finally(() => this.configure(before));
  }

  /** Computes in another zone for a while. */
  inZone<T>(timeZone: string, work: () => Promise<T>): Promise<T> {
    return this.using({ timeZone }, work);
  }

  append(tempTable: string, fill: (appender: DuckDBAppender) => void): Promise<void> {
    return this.tracked((connection) => connection.append(tempTable, fill));
  }

  /** A name for a temporary table, which is dropped with the statement or the transaction. */
  readonly tempName = (): string => {
    const name = `__temp${++tempTables}`;
    this.temps.push(name);
    return name;
  };

  private takeTempDrops(): string[] {
    const drops = this.temps.map((name) => `DROP TABLE IF EXISTS temp.${name}`);
    this.temps = [];
    return drops;
  }

  async dropTemps(): Promise<void> {
    if (this.temps.length > 0) await this.run(this.takeTempDrops().join('; '));
  }

  async newWrite(tableId: number, operation: string): Promise<Write> {
    const write = { id: await this.store.writeIds.take(), tableId, operation, inserted: 0, deleted: 0 };
    this.writes.push(write);
    return write;
  }

  /** Numbers are never taken back, not even by a rollback. */
  takeSerials(counter: number, count: number): Promise<number> {
    return this.store.serial(counter).take(count);
  }

  /** Whether a table has changed since the snapshot. */
  isBehindOn(tableId: number): boolean {
    return (this.store.head.lastChange.get(tableId) ?? 0) > this.snapshot.version;
  }

  /** Fails if the table has changed since the snapshot. Work on all of its rows, such as TRUNCATE, would miss that. */
  requireCurrent(tableId: number): void {
    if (this.isBehindOn(tableId)) throw concurrentUpdate({ hint: 'Make this the first statement of its transaction.' });
  }

  newObjectId(): Promise<number> {
    return this.store.objectIds.take();
  }

  /** The ids of this transaction's writes to a table. */
  ownWrites(tableId: number): number[] {
    return this.writes
      .filter((write) => write.tableId === tableId && write.inserted + write.deleted > 0)
      .map((write) => write.id);
  }

  /** Creates, replaces or, with undefined, drops an object. */
  define(id: number, object: CatalogObject | undefined): void {
    this.objects.set(id, object);
    this.ownCatalog = this.catalog.with(new Map([[id, object]]));
    if (!object && this.position(id)) this.positions.set(id, undefined);
  }

  /** A consumer's position as this transaction would commit it. */
  position(id: number): Position | undefined {
    return this.positions.has(id) ? this.positions.get(id) : this.snapshot.positions.get(id);
  }

  setPosition(id: number, position: Position): void {
    this.positions.set(id, position);
  }

  /** Drops a position that belongs to no object. `define` drops the others with their objects. */
  dropPosition(id: number): void {
    this.positions.set(id, undefined);
  }

  /** The transaction's writes and positions so far, for `undoTo`. */
  mark(): UndoPoint {
    return { writes: this.writes.length, positions: new Map(this.positions), locks: this.locks.count };
  }

  /** Takes back the rows written and the positions moved since a mark. Nothing else may have been changed since. */
  async undoTo({ writes, positions }: UndoPoint): Promise<void> {
    const undone = this.writes.splice(writes);
    for (const tableId of new Set(undone.map((write) => write.tableId)))
      await this.run(
        undoWrites(
          this.catalog.stored(tableId),
          undone.flatMap((write) => (write.tableId === tableId ? write.id : [])),
        ),
      );
    // A fork that a write made on its way stays, as it shows the same rows as the branch did without it.
    for (const id of this.positions.keys()) if (!isFork(this.objects.get(id))) this.positions.delete(id);
    for (const [id, position] of positions) this.positions.set(id, position);
  }

  /** Releases the locks that were taken since a mark. Whatever was written under them must have been rolled back. */
  releaseSince({ locks }: UndoPoint, isChosen?: (id: LockId) => boolean): void {
    this.locks.releaseAfter(locks, isChosen);
  }

  /**
   * Rolls back in the engine, and keeps the locks. The next statement takes a new snapshot. The first `kept` writes stay
   * listed, and the caller must make them again.
   */
  async rollBackKeepingLocks(kept: number): Promise<void> {
    if (this.isOpen) {
      // A cancel must not stop the rollback halfway.
      const connection = await this.connection();
      connection.signal = undefined;
      await connection.rows('ROLLBACK');
    }
    this.unpin?.();
    [this.isOpen, this.taken, this.ownCatalog, this.failure] = [false, undefined, undefined, undefined];
    for (const changes of [this.objects, this.positions, this.newStreams, this.stale]) changes.clear();
    [this.writes.length, this.runs.length, this.deferred.length, this.followUps.length] = [kept, 0, 0, 0];
  }

  /** Marks the transaction as aborted, so that it cannot commit. */
  abort(reason: unknown): void {
    this.failure ??= reason;
  }

  /** Runs a small statement in the same call as COMMIT. */
  defer(sql: string): void {
    this.deferred.push(sql);
  }

  /** Work outside the database that may happen only once this transaction is durable. It must not throw. */
  afterCommit(work: () => Promise<void>): void {
    this.followUps.push(work);
  }

  /** Work that is started when this transaction ends, however it does. Its failure is of no consequence. */
  atEnd(work: () => Promise<void>): void {
    this.cleanUps.push(work);
  }

  /** Commits, and returns the first version that holds this transaction's changes. */
  async commit(): Promise<number> {
    let committed: Snapshot | undefined;
    try {
      if (this.failure) throw this.failure;
      if (!this.locks.has(GATE) || !this.taken) return this.snapshot.version;
      const base = this.taken;
      const writes = this.writes.filter((write) => write.inserted + write.deleted > 0);
      const { objects, positions, runs } = this;
      const changes = { user: this.options.user, writes, objects, positions, runs };
      const connection = await this.configure({ signal: undefined }).connection();
      committed = await this.store.commit(connection, base, changes, this.deferred, this.options.awaitsOutcome);
      this.isOpen = false;
      this.locks.recordExclusive(committed.version);
    } finally {
      this.locks.recordNamed();
      await this.end();
    }
    this.store.emit('commit');
    for (const followUp of this.followUps) await followUp();
    return committed.version;
  }

  /** Rolls back whatever is not committed, and gives up the connection and the locks. */
  async end(): Promise<void> {
    const { borrowed } = this;
    this.borrowed = undefined;
    const wroteInVain = this.isOpen && this.locks.count > 0;
    const cleanUp = [...(this.isOpen ? ['ROLLBACK'] : []), ...this.takeTempDrops()];
    this.isOpen = false;
    const returned = borrowed?.engine.giveBack(borrowed.connection, cleanUp.join('; '));
    // The next holder of these locks would conflict with deletes that are not yet rolled back.
    if (wroteInVain) await returned;
    this.locks.releaseAfter(0);
    this.unpin?.();
    this.store.transactions.delete(this);
    void Promise.allSettled(this.cleanUps.splice(0).map((work) => work()));
  }
}

/** Runs `work` as a transaction of its own and commits it. DuckDB never waits on a conflict, so this retries. */
export async function transact<T>(
  store: Store,
  options: TransactionOptions,
  work: (transaction: Transaction) => Promise<T>,
): Promise<{ result: T; version: number }> {
  for (let attempt = 0; ; attempt++) {
    const transaction = new Transaction(store, { locksExclusively: attempt > 2, ...options });
    let committing = false;
    try {
      const result = await work(transaction);
      committing = true;
      return { result, version: await transaction.commit() };
    } catch (error) {
      await transaction.end();
      // A key that clashes only at COMMIT was committed meanwhile. The retry sees it, and reports the duplicate.
      const conflict =
        failedWith(error, 'serialization_failure', 'lock_not_available', 'deadlock_detected') ||
        (committing && failedWith(error, 'unique_violation'));
      if (!conflict || error instanceof LockTimeout || attempt >= MAX_ATTEMPTS) throw error;
      if (attempt > 0) await sleep(Math.random() * 5 * attempt);
    }
  }
}
