/** A query's rows on their way to the client. */

import { type FileHandle, open, rm } from 'node:fs/promises';
import { diskFull } from '../../parser/engine-error.ts';
import { messageOf, SqlError } from '../../parser/error.ts';
import type { ResultStream } from '../../storage/engine/engine.ts';
import { postgresType } from '../execution/postgres-types.ts';
import type { Zone } from '../execution/time-zone.ts';
import type { ResultColumn, RowBatch } from '../protocol.ts';
import { whenAborted } from '../when-aborted.ts';
import { encodeRows, type Formats } from './rows.ts';
import type { Spool, Spools } from './spools.ts';

/** A client that reads nothing for this long no longer gets to hold a snapshot open. */
const STALL_MS = 5000;

export interface EncodedRows {
  readonly columns: readonly ResultColumn[];
  /** Undefined at the end. */
  next(): Promise<RowBatch | undefined>;
  close(): void;
}

export function resultColumn({ name, type }: ResultStream['columns'][number]): ResultColumn {
  return { name, ...postgresType(type) };
}

export function encoded(stream: ResultStream, formats: Formats, zone: Zone): EncodedRows {
  const types = stream.columns.map(({ type }) => type);
  return {
    columns: stream.columns.map(resultColumn),
    async next() {
      const chunk = await stream.next();
      return chunk && { bytes: await encodeRows(chunk, types, formats, zone), rows: chunk.rowCount };
    },
    close: stream.close,
  };
}

export interface RowSink {
  raw(bytes: Buffer): void;
  flush(): void;
  backlog(): Promise<void> | undefined;
}

export class ResultSender {
  readonly columns: EncodedRows['columns'];
  private live?: EncodedRows;
  private left?: RowBatch;
  /** Why the remaining rows could not be spooled. Some are lost by then, so none is given. */
  private failure?: unknown;
  private spooled?: {
    readonly spool: Spool;
    readonly file: FileHandle;
    readonly batches: { position: number; length: number; rows: number }[];
  };

  constructor(
    stream: EncodedRows,
    private readonly spools: Spools,
    readonly formats: Formats,
    /** Turns DataRow messages into others, one for each. */
    private readonly recode: (rows: Buffer) => Buffer = (rows) => rows,
  ) {
    this.live = stream;
    this.columns = stream.columns;
  }

  private async fetch(): Promise<RowBatch | undefined> {
    const batch = await this.live?.next();
    if (batch) return { ...batch, bytes: this.recode(batch.bytes) };
    this.live?.close();
    this.live = undefined;
    return undefined;
  }

  private async next(): Promise<RowBatch | undefined> {
    const { left, spooled, failure } = this;
    if (failure) throw failure;
    this.left = undefined;
    if (left || !spooled) return left ?? this.fetch();
    const batch = spooled.batches.pop();
    if (!batch) return undefined;
    const { buffer } = await spooled.file.read(Buffer.allocUnsafe(batch.length), 0, batch.length, batch.position);
    return { bytes: buffer, rows: batch.rows };
  }

  /** Moves the remaining rows to disk, which frees the engine's connection and the snapshot. */
  async spool(): Promise<void> {
    try {
      await this.writeRest();
    } catch (error) {
      this.failure = error;
      await this.close();
      throw error;
    }
  }

  private async writeRest(): Promise<void> {
    let batch = await this.fetch();
    if (!batch) return;
    const spool = this.spools.open();
    const spooled: ResultSender['spooled'] = { spool, file: await open(spool.path, 'w+'), batches: [] };
    this.spooled = spooled;
    await rm(spool.path);
    for (let position = 0; batch; position += batch.bytes.length, batch = await this.fetch()) {
      // A result that was closed meanwhile would never give the room back.
      if (this.spooled !== spooled) return;
      spool.reserve(batch.bytes.length);
      await spooled.file.writeFile(batch.bytes).catch((error: unknown) => {
        throw (
          diskFull(error) ?? new SqlError('io_error', `could not keep the unread rows of a result: ${messageOf(error)}`)
        );
      });
      spooled.batches.push({ position, length: batch.bytes.length, rows: batch.rows });
    }
    spooled.batches.reverse();
  }

  /** Spools, and says whether any rows are left. */
  async keepRest(): Promise<boolean> {
    await this.spool();
    return this.left !== undefined || Boolean(this.spooled?.batches.length);
  }

  /** Sends up to `limit` rows, no faster than the client reads them, and gives their number. */
  async send(outbox: RowSink, limit: number, signal: AbortSignal): Promise<number> {
    let sent = 0;
    while (sent < limit) {
      const batch = await this.next();
      if (!batch) break;
      // A late cancel must not turn the short report of finished work into an error.
      if (sent > 0) signal.throwIfAborted();
      const rows = Math.min(batch.rows, limit - sent);
      let end = rows === batch.rows ? batch.bytes.length : 0;
      for (let i = 0; rows < batch.rows && i < rows; i++) end += 1 + batch.bytes.readInt32BE(end + 1);
      if (rows < batch.rows) this.left = { bytes: batch.bytes.subarray(end), rows: batch.rows - rows };
      outbox.raw(batch.bytes.subarray(0, end));
      sent += rows;
      const backlog = outbox.backlog();
      const drained = backlog && whenAborted(signal, backlog);
      if (drained && this.live && (await stalls(drained))) await this.spool();
      await drained;
    }
    return sent;
  }

  async close(): Promise<void> {
    const { live, spooled } = this;
    this.live = undefined;
    this.spooled = undefined;
    this.left = undefined;
    live?.close();
    spooled?.spool.release();
    await spooled?.file.close();
  }
}

function stalls(backlog: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, STALL_MS, true);
    void Promise.allSettled([backlog]).then(() => {
      clearTimeout(timer);
      resolve(false);
    });
  });
}
