/** A snapshot of the source that stands at a known position in its WAL, and the copying of tables under it. */

import { randomBytes, randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import { diskFull } from '../../../parser/engine-error.ts';
import { present } from '../../../parser/error.ts';
import { quoteName } from '../../../parser/quote.ts';
import type { SourceTable } from '../../catalog/mirrors.ts';
import { CHUNK_BYTES, LF } from '../../formats/staging.ts';
import type { RowFile } from './change-batch.ts';
import type { PostgresClient } from './client.ts';
import { readLsn } from './pgoutput.ts';
import { ownRows, sourceName } from './source-tables.ts';

export interface TableCopy extends RowFile {
  readonly rows: number;
}

export class SourceSnapshot {
  private readonly paths: string[] = [];

  /** It shows exactly the transactions that commit before `lsn`. */
  private constructor(
    readonly client: PostgresClient,
    readonly lsn: bigint,
  ) {}

  /**
   * Creates a slot on a replication connection, which waits for the source's open writing transactions to end. Without a
   * name, the slot ends with the connection.
   */
  static async take(client: PostgresClient, slot: string | undefined, signal: AbortSignal): Promise<SourceSnapshot> {
    const what = 'create a replication slot';
    const name = slot ?? `penstock_copy_${randomBytes(8).toString('hex')} TEMPORARY`;
    await client.rows(what, 'BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ', signal);
    const [row] = await client.rows<{ consistent_point: string }>(
      what,
      `CREATE_REPLICATION_SLOT ${name} LOGICAL pgoutput USE_SNAPSHOT`,
      signal,
    );
    return new SourceSnapshot(client, readLsn(present(row).consistent_point));
  }

  /** Keeps the tables from being rewritten or truncated, which an older snapshot would see as having no rows. */
  async lock(tables: readonly SourceTable[], signal: AbortSignal): Promise<void> {
    await this.client.rows('lock the tables', `LOCK ${tables.map(ownRows)} IN ACCESS SHARE MODE`, signal);
  }

  /** Each line starts with a 1, as a row of no key does in a net change. That also keeps a line from being blank. */
  async copy(table: SourceTable, folder: string, progress: { rows: number }, signal: AbortSignal): Promise<TableCopy> {
    const { client } = this;
    const path = join(folder, `${randomUUID()}.copy`);
    this.paths.push(path);
    const columns = table.columns.map(({ name }) => quoteName(name));
    const sql = `COPY (SELECT 1, ${columns} FROM ${ownRows(table)} WHERE ${table.filter ?? 'true'}) TO STDOUT`;
    let [longest, partial] = [0, 0];
    async function* measured(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
      for await (const chunk of chunks) {
        let start = 0;
        for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, start)) {
          [longest, partial, start] = [Math.max(longest, partial + end - start), 0, end + 1];
          progress.rows++;
        }
        partial += chunk.length - start;
        yield chunk;
      }
    }
    await client.attempt(`copy ${sourceName(table)}`, signal, () =>
      pipeline(
        client.driver.query(copyStreams.to(sql)),
        measured,
        createWriteStream(path, { highWaterMark: CHUNK_BYTES }),
      ).catch((error: unknown) => Promise.reject(diskFull(error) ?? error)),
    );
    return { path, longest, rows: progress.rows };
  }

  async discard(): Promise<void> {
    await Promise.allSettled(this.paths.splice(0).map((path) => rm(path, { force: true })));
  }
}
