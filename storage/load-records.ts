/** What a load leaves behind in the same commit as its rows: the files seen, their history, and the rejects. */
import { quoteRow, quoteText, quoteValue } from '../parser/quote.ts';
import { META } from './layout.ts';
import type { KafkaRecord } from './sources/topic.ts';
import type { Store } from './store.ts';
import type { Transaction } from './transaction.ts';

export type FileStatus = 'LOADED' | 'PARTIALLY_LOADED' | 'LOAD_FAILED' | 'DUPLICATE';

export interface Origin {
  readonly tableId: number;
  readonly pipeId?: number;
  /** A file's URL or a topic's name. */
  readonly source: string;
}

export interface FileOutcome {
  readonly size: number;
  readonly status: FileStatus;
  readonly loaded: number;
  readonly rejected: number;
  readonly error?: string;
}

export interface SeenFile {
  readonly path: string;
  readonly version: string;
  readonly status: FileStatus;
  readonly time: number;
}

function prefix({ tableId, pipeId, source }: Origin): string {
  return [new Date(), tableId, pipeId, source].map(quoteValue).join(', ');
}

export function recordLoad(
  transaction: Transaction,
  origin: Origin,
  { size, status, loaded, rejected, error }: FileOutcome,
): void {
  transaction.defer(
    `INSERT INTO ${META.loads} SELECT ${prefix(origin)}, ${[size, status, loaded, rejected, error].map(quoteValue).join(', ')}`,
  );
}

/** `rejects` is a query of `record`, `column_name`, `reason` and `raw`. */
export async function recordFileRejects(transaction: Transaction, origin: Origin, rejects: string): Promise<void> {
  await transaction.run(
    `INSERT INTO ${META.rejects} SELECT ${prefix(origin)}, NULL, NULL, record, column_name, reason, encode(raw) FROM (${rejects})`,
  );
}

export function recordUnreadable(transaction: Transaction, origin: Origin, reason: string): void {
  transaction.defer(
    `INSERT INTO ${META.rejects} SELECT ${prefix(origin)}, NULL, NULL, NULL, NULL, ${quoteText(reason)}, NULL`,
  );
}

/** The same for a Kafka batch, whose `record` counts from 1 in `records`. The bytes kept are the message's own. */
export async function recordKafkaRejects(
  transaction: Transaction,
  origin: Origin,
  rejects: string,
  records: readonly KafkaRecord[],
): Promise<void> {
  const rejected = await transaction.rows(`SELECT record FROM (${rejects})`);
  const messages = transaction.tempName();
  await transaction.run(`CREATE TEMP TABLE ${messages} (record BIGINT, part INTEGER, place BIGINT, bytes BLOB)`);
  await transaction.append(messages, (appender) => {
    for (const row of rejected) {
      const message = records[Number(row.record) - 1];
      if (!message?.value) throw new Error('internal error: a reject matches no message');
      appender.appendBigInt(BigInt(Number(row.record)));
      appender.appendInteger(message.partition);
      appender.appendBigInt(BigInt(message.offset));
      appender.appendBlob(message.value);
      appender.endRow();
    }
  });
  await transaction.run(`INSERT INTO ${META.rejects} SELECT ${prefix(origin)}, part, place, NULL, column_name, reason, bytes
    FROM (${rejects}) JOIN ${messages} USING (record)`);
}

export async function readSeenFiles(store: Store, pipeId: number): Promise<SeenFile[]> {
  const rows = await store.rows(
    `SELECT path, version, status, epoch_ms(time) AS time FROM ${META.seenFiles} WHERE pipe_id = ${pipeId}`,
  );
  return rows.map((row) => ({
    path: String(row.path),
    version: String(row.version),
    status: row.status as FileStatus,
    time: Number(row.time),
  }));
}

export function recordSeen(transaction: Transaction, pipeId: number, files: readonly SeenFile[]): void {
  const rows = files.map((file) => quoteRow([pipeId, file.path, file.version, file.status, new Date(file.time)]));
  if (rows.length > 0) transaction.defer(`INSERT INTO ${META.seenFiles} VALUES ${rows.join(', ')}`);
}

export function forgetSeen(transaction: Transaction, pipeId: number, files: readonly SeenFile[]): void {
  const rows = files.map((file) => quoteRow([file.path, file.version])).join(', ');
  transaction.defer(`DELETE FROM ${META.seenFiles} AS seen USING (VALUES ${rows}) AS gone(path, version)
    WHERE pipe_id = ${pipeId} AND seen.path = gone.path AND seen.version = gone.version`);
}
