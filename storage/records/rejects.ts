/** Stores rejected records with all that a replay needs, and reads them back. */

import { quoteText, quoteValue } from '../../parser/quote.ts';
import type { KafkaRecord } from '../connectors/kafka/record-batch.ts';
import type { Row } from '../engine/engine.ts';
import type { FileLayout } from '../formats/staged-file.ts';
import { META } from '../layout/layout.ts';
import type { Store } from '../transactions/store.ts';
import type { Transaction } from '../transactions/transaction.ts';
import { appendRows, jobColumns, type LoadJob, tempTableOf } from './loads.ts';

/** A rejected record of a file that was otherwise loaded. `layout` says how to read it again. */
export interface FileRecord {
  readonly source: string;
  readonly record: number;
  readonly layout: string;
  readonly value: Buffer;
  /** When its file was last changed, in milliseconds since 1970. */
  readonly fileTime?: number;
}

export type InputRecord = KafkaRecord | FileRecord;

const COLUMNS = 'time, job_id, user_name, table_id, pipe_id, source, record, column_name, reason, raw';
/** A file that was skipped is still there, whole, so a sample of its faults is enough. */
const KEPT_OF_SKIPPED = 100;
const REPLAYABLE = '(kafka_time IS NOT NULL OR file_layout IS NOT NULL)';

interface RejectedFile {
  readonly part: number;
  readonly url: string;
  readonly modifiedAt: number;
  /** Whether nothing of it was loaded. */
  readonly skipped: boolean;
}

/** Stores the rejects of some files. `rejects` names the temporary table that holds them. */
export async function recordFileRejects(
  transaction: Transaction,
  job: LoadJob,
  rejects: string,
  files: readonly RejectedFile[],
  layout: FileLayout,
): Promise<void> {
  const table = await tempTableOf(
    transaction,
    ['part', 'url', 'skipped', 'file_time'],
    files.map(({ part, url, skipped, modifiedAt }) => [part, url, skipped, modifiedAt]),
  );
  await transaction.run(`INSERT INTO ${META.rejects} (${COLUMNS}, file_skipped, file_header, file_layout, file_time)
    SELECT ${jobColumns(job)}, url, record, column_name, reason, encode(raw), skipped, ${layout.type === 'csv' ? layout.skip : 0},
      CASE WHEN is_record AND NOT skipped THEN ${quoteText(JSON.stringify(layout))} END, file_time
    FROM ${rejects} JOIN (SELECT CAST(part AS INTEGER) AS part, url, CAST(skipped AS BOOLEAN) AS skipped, file_time FROM ${table}) USING (part)
    QUALIFY NOT skipped OR row_number() OVER (PARTITION BY part ORDER BY record) <= ${KEPT_OF_SKIPPED}`);
}

export async function recordUnreadable(
  transaction: Transaction,
  job: LoadJob,
  files: readonly { url: string; reason: string }[],
): Promise<void> {
  const table = await tempTableOf(
    transaction,
    ['url', 'reason'],
    files.map(({ url, reason }) => [url, reason]),
  );
  await transaction.run(
    `INSERT INTO ${META.rejects} (${COLUMNS}, file_skipped) SELECT ${jobColumns(job)}, url, NULL, NULL, reason, NULL, true FROM ${table}`,
  );
}

/** Stores the rejects of messages, with each message's own bytes. `record` counts the messages from 1. */
export async function recordMessageRejects(
  transaction: Transaction,
  job: LoadJob,
  rejects: string,
  messages: readonly InputRecord[],
): Promise<void> {
  const rejected = await transaction.rows(`SELECT record FROM ${rejects}`);
  const origins = transaction.tempName();
  const more =
    'file_layout, file_time, kafka_partition, kafka_offset, kafka_time, kafka_append_time, kafka_key, kafka_headers';
  await transaction.run(`CREATE TEMP TABLE ${origins} (place VARCHAR, source VARCHAR, number VARCHAR, bytes BLOB, file_layout VARCHAR, file_time VARCHAR,
    kafka_partition VARCHAR, kafka_offset VARCHAR, kafka_time VARCHAR, kafka_append_time VARCHAR, kafka_key BLOB, kafka_headers BLOB)`);
  const rows = rejected.map((row) => {
    const place = Number(row.record);
    const message = messages[place - 1];
    if (!message) throw new Error('internal error: a reject matches no message');
    if ('layout' in message) {
      const { source, record, value, layout, fileTime } = message;
      return [place, source, record, value, layout, fileTime, ...Array(6).fill(null)];
    }
    const { topic, value, partition, offset, time, appendTime, key, headers, fault } = message;
    // A batch that could not be read has no time, and is not replayed as if it were a record.
    return [place, topic, null, value, null, null, partition, offset, fault ? null : time, appendTime, key, headers];
  });
  await appendRows(transaction, origins, rows);
  await transaction.run(`INSERT INTO ${META.rejects} (${COLUMNS}, ${more})
    SELECT ${jobColumns(job)}, source, number, column_name, reason, bytes, ${more} FROM ${rejects} JOIN ${origins} ON record = CAST(place AS BIGINT) ORDER BY record`);
}

/** Some rejects, few enough to hold in memory. Slices may overlap, as a reject is gone once it has been replayed. */
interface RejectSlice {
  readonly condition: string;
}

const SLICE_BYTES = 64 * 2 ** 20;
const ROW_BYTES = 1000;

/** A pipe's rejects that can be replayed, the oldest first. Those that a replay rejects again are in none of the slices. */
export async function rejectSlices(store: Store, pipeId: number): Promise<RejectSlice[]> {
  const rows =
    await store.rows(`SELECT list(DISTINCT job_id) AS jobs, min(number) AS low, max(number) AS high, part FROM (
      SELECT *, sum(size) OVER (ORDER BY time, job_id, number ROWS UNBOUNDED PRECEDING) // ${SLICE_BYTES} AS part FROM (
        SELECT time, job_id, coalesce(record, kafka_offset) AS number, sum(coalesce(octet_length(raw), 0) + ${ROW_BYTES}) AS size
        FROM ${META.rejects} WHERE pipe_id = ${pipeId} AND ${REPLAYABLE} GROUP BY ALL))
    GROUP BY part ORDER BY part`);
  return rows.map(({ jobs, low, high }) => {
    const ids = (Array.isArray(jobs) ? jobs : []).map((id) => quoteValue(String(id))).join(', ');
    return {
      condition: `pipe_id = ${pipeId} AND ${REPLAYABLE} AND job_id IN (${ids}) AND coalesce(record, kafka_offset) BETWEEN ${low} AND ${high}`,
    };
  });
}

/** For each partition, the pipe's first reject that has not been dismissed, as `topic:partition:offset`. */
export async function firstRejectedOffsets(store: Store, pipeId: number): Promise<string[]> {
  const dismissed = `SELECT max(time) FROM ${META.warnings} WHERE object_id = ${pipeId} AND kind = 'dismissed'`;
  const rows =
    await store.rows(`SELECT concat_ws(':', source, kafka_partition, min(kafka_offset)) AS position FROM ${META.rejects}
    WHERE pipe_id = ${pipeId} AND kafka_offset IS NOT NULL AND time > coalesce((${dismissed}), '-infinity')
    GROUP BY source, kafka_partition ORDER BY source, kafka_partition`);
  return rows.map(({ position }) => String(position));
}

function bytesOf(value: Row[string] | undefined): Buffer | null {
  return value instanceof Uint8Array ? Buffer.from(value) : null;
}

export async function readRejects(transaction: Transaction, { condition }: RejectSlice): Promise<InputRecord[]> {
  const rows = await transaction.rows(
    `FROM ${META.rejects} WHERE ${condition} ORDER BY time, source, kafka_partition, kafka_offset, record`,
  );
  return rows.map((row): InputRecord => {
    const value = bytesOf(row.raw);
    if (row.file_layout !== null)
      return {
        source: String(row.source),
        record: Number(row.record),
        layout: String(row.file_layout),
        value: value ?? Buffer.alloc(0),
        fileTime: row.file_time === null ? undefined : Number(row.file_time),
      };
    return {
      topic: String(row.source),
      partition: Number(row.kafka_partition),
      offset: Number(row.kafka_offset),
      time: Number(row.kafka_time),
      appendTime: row.kafka_append_time === true,
      key: bytesOf(row.kafka_key),
      value,
      isTombstone: value === null,
      headers: bytesOf(row.kafka_headers),
    };
  });
}

/** Returns how many rejects were removed. */
export function removeRejects(transaction: Transaction, { condition }: RejectSlice): Promise<number> {
  return transaction.run(`DELETE FROM ${META.rejects} WHERE ${condition}`);
}

/** Removes the rejects of skipped files that are being tried again. */
export async function removeFileRejects(
  transaction: Transaction,
  pipeId: number,
  urls: readonly string[],
): Promise<void> {
  const table = await tempTableOf(
    transaction,
    ['url'],
    urls.map((url) => [url]),
  );
  await transaction.run(
    `DELETE FROM ${META.rejects} WHERE pipe_id = ${pipeId} AND file_skipped AND source IN (FROM ${table})`,
  );
}
