/** The records that a load commits with its rows: the history of its files, and the versions that a pipe has seen. */
import { quoteValue } from '../../parser/quote.ts';
import type { FileEntry } from '../connectors/files/files.ts';
import type { FileLayout } from '../formats/staged-file.ts';
import { META } from '../layout/layout.ts';
import type { Store } from '../transactions/store.ts';
import type { Transaction } from '../transactions/transaction.ts';

export type FileStatus = 'LOADED' | 'PARTIALLY_LOADED' | 'LOAD_FAILED' | 'DUPLICATE';

/** One COPY INTO, or one batch of a pipe. */
export interface LoadJob {
  readonly id: string;
  readonly user: string;
  readonly tableId: number;
  readonly pipeId?: number;
}

export interface FileOutcome {
  readonly file: FileEntry;
  readonly status: FileStatus;
  readonly loaded: number;
  readonly rejected: number;
  readonly error?: string;
}

/** The bytes of a file that a pipe has read. It is stored as JSON. */
export interface LoadedExtent {
  /** A digest of the bytes that were read. */
  readonly digest: string;
  /** This and the fields below are set for a local file, which may grow. `bytes` counts from the file's start. */
  readonly bytes?: number;
  readonly identity?: string;
  /** Set if the bytes that were read end in the middle of a line. */
  readonly endsMidLine?: boolean;
  readonly layout?: FileLayout;
}

export interface SeenFile {
  /** The path includes the volume's location, so it names the same file if the pipe is pointed elsewhere. */
  readonly path: string;
  readonly version: string;
  readonly status: FileStatus;
  readonly time: number;
  readonly extent?: LoadedExtent;
}

/** The first columns of a record of a load or a reject. */
export function jobColumns({ id, user, tableId, pipeId }: LoadJob): string {
  return [new Date(), id, user, tableId, pipeId].map(quoteValue).join(', ');
}

type Cell = string | number | boolean | Buffer | null | undefined;

/** Appends rows to a temporary table: a Buffer as a BLOB, and any other value as text. */
export function appendRows(transaction: Transaction, table: string, rows: readonly Cell[][]): Promise<void> {
  return transaction.append(table, (appender) => {
    for (const row of rows) {
      for (const value of row) {
        if (value === undefined || value === null) appender.appendNull();
        else if (Buffer.isBuffer(value)) appender.appendBlob(value);
        else appender.appendVarchar(String(value));
      }
      appender.endRow();
    }
  });
}

/** Fills a temporary table of text columns. A long VALUES list would take far longer to plan. */
export async function tempTableOf(
  transaction: Transaction,
  columns: readonly string[],
  rows: readonly Cell[][],
): Promise<string> {
  const name = transaction.tempName();
  await transaction.run(`CREATE TEMP TABLE ${name} (${columns.map((column) => `${column} VARCHAR`).join(', ')})`);
  await appendRows(transaction, name, rows);
  return name;
}

export async function recordLoads(
  transaction: Transaction,
  job: LoadJob,
  location: string,
  outcomes: readonly FileOutcome[],
): Promise<void> {
  const rows = outcomes.map(({ file, status, loaded, rejected, error }) => [
    file.path,
    file.size,
    status,
    loaded,
    rejected,
    error,
    file.notifiedAt && new Date(file.notifiedAt).toISOString(),
  ]);
  const table = await tempTableOf(
    transaction,
    ['path', 'size', 'status', 'loaded', 'rejected', 'error', 'notified'],
    rows,
  );
  await transaction.run(
    `INSERT INTO ${META.loads} SELECT ${jobColumns(job)}, ${quoteValue(location)}, * FROM ${table}`,
  );
}

/** The URL of each file that has given rows to a table, as far back as loads are remembered. */
export async function readLoadedFiles(transaction: Transaction, tableId: number): Promise<Set<string>> {
  const rows = await transaction.rows(
    `SELECT DISTINCT location || path AS url FROM ${META.loads} WHERE table_id = ${tableId} AND loaded > 0`,
  );
  return new Set(rows.map(({ url }) => String(url)));
}

export async function readSeenFiles(store: Store, pipeId: number): Promise<SeenFile[]> {
  const rows = await store.rows(
    `SELECT path, version, status, epoch_ms(time) AS time, extent FROM ${META.seenFiles} WHERE pipe_id = ${pipeId}`,
  );
  return rows.map((row) => ({
    path: String(row.path),
    version: String(row.version),
    status: row.status as FileStatus,
    time: Number(row.time),
    extent: row.extent === null ? undefined : JSON.parse(String(row.extent)),
  }));
}

export async function recordSeen(transaction: Transaction, pipeId: number, files: readonly SeenFile[]): Promise<void> {
  const table = await tempTableOf(
    transaction,
    ['path', 'version', 'status', 'time', 'extent'],
    files.map((file) => [
      file.path,
      file.version,
      file.status,
      new Date(file.time).toISOString(),
      JSON.stringify(file.extent),
    ]),
  );
  await transaction.run(`INSERT INTO ${META.seenFiles} SELECT ${pipeId}, * FROM ${table}`);
}

export async function forgetSeen(transaction: Transaction, pipeId: number, files: readonly SeenFile[]): Promise<void> {
  if (files.length === 0) return;
  const table = await tempTableOf(
    transaction,
    ['path', 'version', 'status'],
    files.map((file) => [file.path, file.version, file.status]),
  );
  await transaction.run(
    `DELETE FROM ${META.seenFiles} AS seen USING ${table} AS gone WHERE pipe_id = ${pipeId} AND seen.path = gone.path AND seen.version = gone.version AND seen.status = gone.status`,
  );
}
