/** The open database: its newest version, the order of commits, checkpoints, and recovery from a storage failure. */

import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { failedWith, present } from '../parser/error.ts';
import type { Catalog } from './catalog.ts';
import { Counter } from './counter.ts';
import { openDataDirectory } from './data-directory.ts';
import { Engine, type EngineConnection, type EngineOptions, type Row } from './engine.ts';
import { META } from './layout.ts';
import { Locks } from './locks.ts';
import { advance, type Changes, loadMoment, logCommit, type Moment, storeChanges } from './moment.ts';

/** Lock ids below those of objects. Every writer shares the gate, and a checkpoint takes it alone. */
export const GATE = -1;
const COMMIT_ORDER = -2;
export const BACKUP = -3;
const GATE_WAIT_MS = 1000;
const REOPEN_RETRY_MS = 500;

/** A commit is linked in before COMMIT is sent, because a snapshot can see it before COMMIT returns. */
interface Link {
  readonly moment: Moment;
  next?: Link;
}

interface StoreEvents {
  commit: [];
  redefining: [id: number];
  failure: [error: unknown];
}

export class Store extends EventEmitter<StoreEvents> {
  readonly locks = new Locks();
  readonly writeIds = new Counter('write', 1_000_000, (sql) => this.rows(sql));
  readonly objectIds = new Counter('object', 100, (sql) => this.rows(sql));
  /** By object, the last version committed under an exclusive lock on it. */
  readonly lastExclusive = new Map<number, number>();
  private readonly serials = new Map<number, Counter>();
  private readonly pins = new Set<{ readonly version: number; readonly isStop: boolean }>();
  private link?: Link;
  private opened: Promise<Engine>;
  /** Why the database is being opened again, while it is. */
  fault?: unknown;
  /** When each open transaction began. */
  readonly transactions = new Map<object, number>();
  private closing = false;

  private constructor(readonly options: EngineOptions) {
    super();
    // Each subscription listens for commits.
    this.setMaxListeners(0);
    this.opened = openDataDirectory(options, (error) => this.recover(error)).then((engine) => this.adopt(engine));
  }

  static async open(options: EngineOptions): Promise<Store> {
    const store = new Store(options);
    await store.opened;
    return store;
  }

  private async adopt(engine: Engine): Promise<Engine> {
    try {
      this.link = { moment: await loadMoment((sql) => engine.rows(sql)) };
      return engine;
    } catch (error) {
      await engine.close();
      throw error;
    }
  }

  /** DuckDB refuses everything once a checkpoint has failed. Opening it again replays the log. */
  private recover(cause: unknown): void {
    if (this.fault || this.closing) return;
    this.fault = cause;
    this.emit('failure', cause);
    this.opened = this.opened.then(async (broken) => {
      await broken.close();
      for (;;) {
        try {
          const engine = await this.adopt(await Engine.open(this.options, false, (error) => this.recover(error)));
          this.fault = undefined;
          setImmediate(() => this.emit('commit'));
          return engine;
        } catch (error) {
          if (this.closing) throw error;
          this.fault = error;
          this.emit('failure', error);
          await sleep(REOPEN_RETRY_MS);
        }
      }
    });
  }

  get head(): Moment {
    return present(this.link).moment;
  }

  /** The counter behind a serial or identity column. */
  serial(id: number): Counter {
    const counter = this.serials.get(id) ?? new Counter(`serial ${id}`, 1000, (sql) => this.rows(sql));
    this.serials.set(id, counter);
    return counter;
  }

  /** Whether no snapshot taken so far can hold a later catalog than this one. */
  isLatest(catalog: Catalog): boolean {
    const { moment, next } = present(this.link);
    return moment.catalog === catalog && (next?.moment.catalog ?? catalog) === catalog;
  }

  engine(): Promise<Engine> {
    return this.opened;
  }

  /** Runs statements outside any transaction of ours. */
  async rows(sql: string): Promise<Row[]> {
    return (await this.opened).rows(sql);
  }

  /** A write that no reader takes for a commit, and that wakes nobody. */
  async writeAside(sql: string, signal?: AbortSignal): Promise<Row[]> {
    const owner = {};
    await this.locks.acquire(owner, GATE, 'shared', { signal });
    return this.rows(sql).finally(() => this.locks.release(owner, GATE));
  }

  /**
   * Keeps the history since `version` from being cleaned up, until the returned function is called. With `isStop`, an
   * Iceberg table that is published past that version first gets a snapshot of it.
   */
  pin(version: number, isStop = false): () => void {
    const pin = { version, isStop };
    this.pins.add(pin);
    return () => this.pins.delete(pin);
  }

  get stops(): number[] {
    return [...this.pins].filter(({ isStop }) => isStop).map(({ version }) => version);
  }

  get oldestPinned(): number {
    return Math.min(this.head.version, ...[...this.pins].map((pin) => pin.version));
  }

  /** Begins a transaction. If a commit was under way meanwhile, only the snapshot can tell whether it holds it. */
  async begin(connection: EngineConnection): Promise<Moment> {
    let link = present(this.link);
    await connection.rows('BEGIN');
    if (!link.next) return link.moment;
    const [row] = await connection.rows(
      `SELECT max(version) AS version FROM ${META.commits} WHERE version >= ${link.moment.version}`,
    );
    while (link.moment.version < Number(row?.version)) link = present(link.next, 'a committed version');
    return link.moment;
  }

  /** Commits a transaction that began at `base`. The lock is held from choosing the version until COMMIT returns. */
  async commit(
    connection: EngineConnection,
    base: Moment,
    changes: Changes,
    statements: readonly string[],
  ): Promise<Moment> {
    await this.locks.acquire(connection, COMMIT_ORDER, 'exclusive');
    const link = present(this.link);
    try {
      const moment = advance(link.moment, base, changes);
      link.next = { moment };
      try {
        await connection.rows(
          [...statements, ...storeChanges(base, moment, changes), logCommit(base, moment, changes), 'COMMIT'].join(
            ';\n',
          ),
        );
        if (this.link === link) this.link = link.next;
      } catch (error) {
        // A COMMIT that fails in its checkpoint is durable all the same. Only the reopened commit log can tell.
        if (!failedWith(error, 'crash_shutdown')) throw error;
        await this.opened;
        if (this.head.version !== moment.version || this.head.time !== moment.time) throw error;
      }
      return moment;
    } finally {
      this.locks.release(connection, COMMIT_ORDER);
    }
  }

  /**
   * DuckDB reclaims dead rows only in a checkpoint that no writer overlaps. New writers are held back while those
   * under way finish. Returns false if they take more than a second.
   */
  async checkpoint(): Promise<boolean> {
    const owner = {};
    try {
      await this.locks.acquire(owner, GATE, 'exclusive', { timeoutMs: GATE_WAIT_MS });
      await this.rows('CHECKPOINT');
      return true;
    } catch (error) {
      if (failedWith(error, 'lock_not_available', 'serialization_failure')) return false;
      throw error;
    } finally {
      this.locks.release(owner, GATE);
    }
  }

  async close(): Promise<void> {
    this.closing = true;
    await Promise.allSettled([...this.serials.values()].map((counter) => counter.release()));
    const [engine] = await Promise.allSettled([this.opened]);
    if (engine.status === 'fulfilled') await engine.value.close();
  }
}
