/** The DuckDB database and its connections: settings, cancellation, and the closing of all that the binding opens. */

import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type DuckDBAppender,
  type DuckDBConnection,
  type DuckDBDataChunk,
  DuckDBInstance,
  type DuckDBResult,
  type DuckDBScalarFunction,
  type DuckDBType,
  type JS,
} from '@duckdb/node-api';
import { engineError } from '../../parser/engine-error.ts';
import { failedWith, messageOf, SqlError } from '../../parser/error.ts';
import { quoteText, SIZE_CHECK } from '../../parser/quote.ts';
import { type Catalog, DATABASE } from '../catalog/catalog.ts';
import { appendsToIndex } from '../layout/layout.ts';
import { DiskLimit, type DiskLimits } from './disk-limits.ts';
import { boundsUnder, type MemoryBounds, MemoryWatch } from './memory-watch.ts';
import { TemporarySpace, temporaryTarget } from './temporary-space.ts';

/** How long an interrupted query gets to finish the rows that it is working on. */
const LAST_CALLS_MS = 500;

export type Row = Readonly<Record<string, JS>>;

export interface EngineOptions {
  readonly dataDir: string;
  readonly memoryLimit?: string;
  readonly diskLimits?: DiskLimits;
  /** Makes the function that the planner's SQL calls before it builds a large value. */
  readonly sizeCheck?: (bounds: MemoryBounds) => DuckDBScalarFunction;
}

export interface ResultStream {
  readonly columns: readonly { readonly name: string; readonly type: DuckDBType }[];
  /** The next chunk, or undefined at the end. */
  next(): Promise<DuckDBDataChunk | undefined>;
  close(): void;
}

export interface HeldResult extends ResultStream {
  readonly rowCount: number;
}

/**
 * The first three give wrong rows after deletes or during a checkpoint. The last assumes that an outer join to a
 * provably empty side has no rows, and so concludes that every sum over it is zero.
 */
const UNSAFE_OPTIMIZERS = 'row_group_pruner,late_materialization,top_n_window_elimination,statistics_propagation';
export const UTC = 'UTC';
// The search for common subplans is safe, but takes a sixth of a small refresh's time.
export const DISABLED_OPTIMIZERS = `${UNSAFE_OPTIMIZERS},common_subplan`;
const INTERRUPT_EVERY_MS = 10;
const MOST_LOG_BYTES = 256_000_000;
const MAX_IDLE_CONNECTIONS = 16;
/** DuckDB reports a full spill folder as a lack of memory, in these words. */
const SPILL_FULL = /failed to offload data block/;

export function databasePath(dataDir: string): string {
  return join(dataDir, `${DATABASE}.duckdb`);
}

/** The only folder whose files the engine may read. */
export function stagingPath(dataDir: string): string {
  return join(dataDir, 'staging');
}

function columnsOf(result: DuckDBResult): ResultStream['columns'] {
  return result.columnTypes().map((type, i) => ({ name: result.columnName(i), type }));
}

function reopening(): SqlError {
  return new SqlError('crash_shutdown', 'the database was closed after a storage failure', { hint: 'Try again.' });
}

/** The entries that such a COMMIT has made stay in the index, and point at the next rows to be appended. */
function indexLeftBroken(): SqlError {
  return new SqlError('crash_shutdown', 'the database was closed, as a commit ran out of memory for an index', {
    hint: 'Drop an index, or raise --memory-limit.',
  });
}

export class EngineConnection {
  /** Aborting it stops the statement that is running, and refuses further ones. */
  signal?: AbortSignal;
  /** The catalog of the transaction that has the connection, which tells the temporary tables from the others. */
  catalog?: Catalog;
  private running?: Promise<unknown>;
  private open?: DuckDBResult;
  /** Set if the query of the open result may wait for this thread. */
  private callsBack = false;
  private closingStream?: Promise<void>;
  private closed = false;
  private zone = UTC;
  /** Set once its transaction has rows that COMMIT will add to an index. */
  growsIndex = false;
  /** Set once it has been profiled. It is then never pooled, as a failed transaction cannot turn profiling off. */
  wasProfiled = false;

  constructor(
    private readonly connection: DuckDBConnection,
    private readonly onFatal: (error: SqlError) => void,
    private readonly spill: DiskLimit,
    private readonly temporary: TemporarySpace,
    private readonly memory: MemoryWatch,
  ) {}

  /** One interrupt is lost if it arrives before the query starts, so it is repeated until the query stops. */
  private interruptUntilDone(): void {
    const timer = setInterval(() => this.connection.interrupt(), INTERRUPT_EVERY_MS);
    this.connection.interrupt();
    void Promise.allSettled([this.running]).then(() => clearInterval(timer));
  }

  private async guarded<T>(sql: string, work: () => Promise<T>): Promise<T> {
    const { signal } = this;
    if (this.closed) throw reopening();
    signal?.throwIfAborted();
    const interrupt = (): void => this.interruptUntilDone();
    signal?.addEventListener('abort', interrupt);
    let swollen: SqlError | undefined;
    const unwatch =
      signal &&
      this.memory.watch((reason) => {
        swollen = reason;
        interrupt();
      });
    const running = this.closingStream ? this.closingStream.then(work) : work();
    this.running = running;
    try {
      return await running;
    } catch (error) {
      let failure = engineError(error, sql);
      if (this.growsIndex && failure.condition === 'out_of_memory' && /Failed to commit/.test(messageOf(error)))
        failure = indexLeftBroken();
      if (failure.condition === 'crash_shutdown') this.onFatal(failure);
      if (failure.condition === 'out_of_memory' && SPILL_FULL.test(failure.message)) throw this.spill.exceeded();
      if (failure.condition === 'query_canceled')
        throw this.closed ? reopening() : (signal?.reason ?? swollen ?? failure);
      throw failure;
    } finally {
      unwatch?.();
      signal?.removeEventListener('abort', interrupt);
    }
  }

  /** Runs statements and gives the rows of the first query among them, or else the result of the last statement. */
  rows(sql: string): Promise<Row[]> {
    if (this.catalog) this.growsIndex ||= appendsToIndex(this.catalog, sql);
    const table = this.catalog && temporaryTarget(this.catalog, sql);
    if (!table) return this.run(sql);
    return this.temporary.watch(
      this,
      table,
      () => this.run(sql),
      () => this.interruptUntilDone(),
    );
  }

  private run(sql: string): Promise<Row[]> {
    return this.guarded(sql, async () => {
      await this.closeStream();
      const result = await this.connection.run(sql);
      try {
        return result.rowCount === 0 ? [] : await result.getRowObjectsJS();
      } finally {
        result.closeSync();
      }
    });
  }

  async useZone(zone: string): Promise<void> {
    if (zone !== this.zone) await this.rows(`SET TimeZone = ${quoteText(zone)}`);
    this.zone = zone;
  }

  /** Has each later statement write its profile to a `.json` file in the staging folder. Undefined ends that. */
  async profileInto(file: string | undefined): Promise<void> {
    this.wasProfiled = true;
    await this.rows(
      file === undefined
        ? 'RESET enable_profiling'
        : `SET enable_profiling = 'json'; SET profiling_output = ${quoteText(file)}`,
    );
  }

  /** A query's whole result, which outlives the transaction and the connection. */
  hold(sql: string): Promise<HeldResult> {
    return this.guarded(sql, async () => {
      await this.closeStream();
      const result = await this.connection.run(sql);
      let index = 0;
      return {
        columns: columnsOf(result),
        rowCount: result.rowCount,
        next: async () => (index < result.chunkCount ? result.getChunk(index++) : undefined),
        close: () => result.closeSync(),
      };
    });
  }

  async stream(sql: string): Promise<ResultStream> {
    const result = await this.guarded(sql, async () => {
      await this.closeStream();
      this.callsBack = sql.includes(SIZE_CHECK);
      this.open = await this.connection.stream(sql);
      return this.open;
    });

    return {
      columns: columnsOf(result),
      next: () =>
        this.guarded(sql, async () => {
          if (this.open !== result) throw new Error('internal error: a result was read after its connection moved on');
          const chunk = await result.fetchChunk();
          if (chunk?.rowCount) return chunk;
          this.callsBack = false;
          return undefined;
        }),
      close: () => {
        if (this.open === result && !this.closed) void this.closeStream();
      },
    };
  }

  /** Fills a temporary table from JavaScript. */
  append(table: string, fill: (appender: DuckDBAppender) => void): Promise<void> {
    return this.guarded('', async () => {
      const appender = await this.connection.createAppender(table, 'main', 'temp');
      try {
        fill(appender);
      } finally {
        appender.closeSync();
      }
    });
  }

  /**
   * Closing a result blocks this thread until its query stops, so the query is interrupted first. One that may be
   * waiting for this thread would never stop, so its last calls are given time to be answered. DuckDB starts no other
   * query meanwhile, and a fetch that met the interrupt would abort the transaction.
   */
  private closeStream(): Promise<void> | undefined {
    const { open } = this;
    if (!open) return this.closingStream;
    this.open = undefined;
    this.connection.interrupt();
    if (!this.callsBack) return void open.closeSync();
    this.closingStream = sleep(LAST_CALLS_MS).then(() => {
      this.closingStream = undefined;
      open.closeSync();
    });
    return this.closingStream;
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.interruptUntilDone();
    await Promise.allSettled([this.running]);
    await this.closeStream();
    this.connection.closeSync();
  }
}

async function openInstance({ dataDir, memoryLimit }: EngineOptions, readOnly: boolean): Promise<DuckDBInstance> {
  try {
    return await DuckDBInstance.create(databasePath(dataDir), {
      access_mode: readOnly ? 'read_only' : 'read_write',
      autoinstall_known_extensions: 'false',
      autoload_known_extensions: 'false',
      disabled_optimizers: DISABLED_OPTIMIZERS,
      default_null_order: 'postgres',
      errors_as_json: 'true',
      // BEGIN itself takes the snapshot, and not the first access to a table.
      immediate_transaction_mode: 'true',
      // Staged files are read once.
      enable_external_file_cache: 'false',
      ...(memoryLimit ? { memory_limit: memoryLimit } : {}),
    });
  } catch (error) {
    if (!/Could not set lock|being used by another process/.test(messageOf(error))) throw engineError(error, '');
    const hint = 'Stop that server, or give this one another --data-dir.';
    throw new SqlError('object_in_use', `another server is using the data directory ${dataDir}`, { hint });
  }
}

export class Engine {
  private readonly all = new Set<EngineConnection>();
  private readonly idle: EngineConnection[] = [];
  private readonly spill: DiskLimit;
  readonly temporary: TemporarySpace;
  private readonly memory = new MemoryWatch();
  private closed = false;
  private isBroken = false;

  private constructor(
    private readonly instance: DuckDBInstance,
    { dataDir, diskLimits }: EngineOptions,
    private readonly onFatal: (error: SqlError) => void,
  ) {
    this.spill = new DiskLimit('spill', dataDir, diskLimits);
    this.temporary = new TemporarySpace(new DiskLimit('temporaryTables', dataDir, diskLimits), (sql) => this.rows(sql));
  }

  /** `onFatal` is called when DuckDB has invalidated the database, which must then be closed and opened again. */
  static async open(options: EngineOptions, readOnly: boolean, onFatal: (error: SqlError) => void): Promise<Engine> {
    const engine = new Engine(await openInstance(options, readOnly), options, onFatal);
    // DuckDB accepts this limit among the options of an instance too, but then does not apply it.
    await engine.rows(`SET max_temp_directory_size = '${engine.spill.bytes} bytes'`);
    // At DuckDB's 16 MB, busy tables are rewritten several times a second. What the log holds is in memory too.
    await engine.rows(
      `SET checkpoint_threshold = least(parse_formatted_bytes(current_setting('memory_limit')) // 8, ${MOST_LOG_BYTES}) || ' bytes'`,
    );
    // `close` decides whether to checkpoint. A backup is still made whole when it is detached.
    await engine.rows(`PRAGMA disable_checkpoint_on_shutdown; SET checkpoint_on_detach = 'ENABLED'`);
    // The planner's allow-lists are the first guard, and this sandbox is the second.
    await engine.rows(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';
      SET allowed_directories = [${quoteText(stagingPath(options.dataDir))}];
      SET allowed_configs = ['TimeZone', 'enable_profiling', 'profiling_output'];
      SET enable_external_access = false; SET lock_configuration = true`);
    await engine.boundMemory(options);
    return engine;
  }

  private async boundMemory({ sizeCheck }: EngineOptions): Promise<void> {
    const [row] = await this.rows(`SELECT current_setting('memory_limit') AS size`);
    const bounds = boundsUnder(String(row?.size));
    this.memory.ceiling = bounds.process;
    if (!sizeCheck) return;
    const connection = await this.instance.connect();
    connection.registerScalarFunction(sizeCheck(bounds));
    connection.closeSync();
  }

  async borrow(): Promise<EngineConnection> {
    if (this.closed) throw reopening();
    const pooled = this.idle.pop();
    if (pooled) return pooled;
    const { spill, temporary, memory } = this;
    const onFatal = (error: SqlError): void => {
      this.isBroken = true;
      this.onFatal(error);
    };
    const connection = new EngineConnection(await this.instance.connect(), onFatal, spill, temporary, memory);
    this.all.add(connection);
    if (this.closed) await connection.close();
    return connection;
  }

  /** Takes a connection back once `cleanUp` has run on it. One that cannot be cleaned is closed. */
  async giveBack(connection: EngineConnection, cleanUp = ''): Promise<void> {
    connection.signal = connection.catalog = undefined;
    connection.growsIndex = false;
    this.temporary.settle(connection);
    try {
      if (cleanUp) await connection.rows(cleanUp);
      if (!connection.wasProfiled && this.idle.length < MAX_IDLE_CONNECTIONS) return void this.idle.push(connection);
    } catch (error) {
      if (failedWith(error, 'crash_shutdown')) return;
    }
    await connection.close();
    this.all.delete(connection);
  }

  /** Runs statements on a borrowed connection. If they fail, any transaction that they opened is rolled back. */
  async rows(sql: string): Promise<Row[]> {
    const connection = await this.borrow();
    try {
      const rows = await connection.rows(sql);
      await this.giveBack(connection);
      return rows;
    } catch (error) {
      await this.giveBack(connection, 'ROLLBACK');
      throw error;
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.all].map((connection) => connection.close()));
    // After a failure, what is in memory must not reach the file.
    if (!this.isBroken) await this.lastCheckpoint();
    this.instance.closeSync();
  }

  /** A failure does no harm, as the log is then replayed at the next start. */
  private async lastCheckpoint(): Promise<void> {
    const connection = await this.instance.connect().catch(() => undefined);
    const result = await connection?.run('CHECKPOINT').catch(() => undefined);
    result?.closeSync();
    connection?.closeSync();
  }
}
