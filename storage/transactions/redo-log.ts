/**
 * A copy of the rows that an open transaction has written, kept outside the engine. DuckDB can neither move a snapshot
 * nor survive an error. With this copy a transaction rolls back, begins again, and writes the same images once more.
 * No statement runs twice, so all that the client has been told stays true.
 */

import type { DuckDBDataChunk } from '@duckdb/node-api';
import { concurrentUpdate, failedWith, present } from '../../parser/error.ts';
import type { StoredTable } from '../catalog/objects.ts';
import type { HeldResult } from '../engine/engine.ts';
import { imagesOfWrites, redoWrites } from '../layout/layout.ts';
import type { Transaction, UndoPoint } from './transaction.ts';

/** A transaction that has written more than this cannot start again. */
export const REDO_LIMITS = { rows: 20_000, bytes: 32 * 2 ** 20 };

interface Entry {
  readonly table: StoredTable;
  readonly writeIds: readonly number[];
  /** The number of the transaction's writes that the log covered once it had this entry. */
  readonly through: number;
  readonly size: typeof REDO_LIMITS;
  readonly chunks: readonly DuckDBDataChunk[];
  close(): void;
}

export class RedoLog {
  private entries: Entry[] = [];
  private covered = 0;
  /** Set while the writes past `covered` are known to be too large. */
  private hasOverflowed = false;
  private isAbandoned = false;

  constructor(private readonly transaction: Transaction) {
    transaction.atEnd(async () => this.truncate(0));
  }

  /** Whether the transaction could start again from where it stands. */
  get isComplete(): boolean {
    return !this.isAbandoned && this.transaction.hasOnlyRows && this.covered === this.transaction.writes.length;
  }

  private used(part: keyof typeof REDO_LIMITS): number {
    return this.entries.reduce((sum, { size }) => sum + size[part], 0);
  }

  /** Copies the writes that have been made since the last call, if they fit. */
  async catchUp(): Promise<void> {
    const { transaction, covered } = this;
    if (this.isComplete || this.isAbandoned || this.hasOverflowed || !transaction.hasOnlyRows) return;
    const through = transaction.writes.length;
    const writes = transaction.writes.slice(covered).filter(({ inserted, deleted }) => inserted + deleted > 0);
    const rows = writes.reduce((sum, { inserted, deleted }) => sum + inserted + deleted, 0);
    this.hasOverflowed = this.used('rows') + rows > REDO_LIMITS.rows;
    for (const tableId of new Set(writes.map((write) => write.tableId))) {
      const writeIds = writes.flatMap((write) => (write.tableId === tableId ? write.id : []));
      this.hasOverflowed ||= !(await this.copy(transaction.catalog.stored(tableId), writeIds, through));
    }
    if (this.hasOverflowed) this.dropAfter(covered);
    else this.covered = through;
  }

  private async copy(table: StoredTable, writeIds: readonly number[], through: number): Promise<boolean> {
    const room = REDO_LIMITS.bytes - this.used('bytes');
    // Rows that would not fit are left in the engine, and one row of NULLs comes in their place.
    const result = await this.transaction.hold(`WITH images AS MATERIALIZED (${imagesOfWrites(table, writeIds)})
      SELECT images.*, bytes FROM (SELECT CAST(coalesce(sum(strlen(CAST(images AS VARCHAR))), 0) AS DOUBLE) AS bytes FROM images)
      LEFT JOIN images ON bytes <= ${room}`);
    const chunks = await allChunks(result);
    const bytes = Number(chunks[0]?.getColumnVector(result.columns.length - 1).getItem(0));
    this.entries.push({
      table,
      writeIds,
      through,
      size: { rows: result.rowCount, bytes },
      chunks,
      close: result.close,
    });
    return bytes <= room;
  }

  private dropAfter(writes: number): void {
    for (const entry of this.entries) if (entry.through > writes) entry.close();
    this.entries = this.entries.filter(({ through }) => through <= writes);
  }

  /** Stops the log from catching up, as writes have been undone without it. */
  abandon(): void {
    this.isAbandoned = true;
  }

  /** Forgets all but the first writes. The log must have caught up at that point, or not have passed it. */
  truncate(writes: number): void {
    if (writes > this.covered) return;
    this.dropAfter(writes);
    [this.covered, this.hasOverflowed] = [writes, false];
  }

  /** Goes back to a point at which the log was complete, under a new snapshot. The transaction keeps its locks. */
  async restart({ writes }: UndoPoint): Promise<void> {
    const { transaction } = this;
    this.truncate(writes);
    this.isAbandoned = false;
    try {
      await transaction.rollBackKeepingLocks(writes);
      if (this.entries.length > 0) await transaction.start();
      for (const id of new Set(this.entries.map(({ table }) => table.id)))
        await this.redo(this.entries.filter(({ table }) => table.id === id));
    } catch (error) {
      transaction.abort(error);
      // Another transaction has meanwhile committed a key that an earlier statement inserted.
      throw failedWith(error, 'unique_violation') ? concurrentUpdate() : error;
    }
  }

  private async redo(entries: readonly Entry[]): Promise<void> {
    const { transaction } = this;
    const [{ table }, writeIds] = [present(entries[0]), entries.flatMap((entry) => entry.writeIds)];
    const copy = transaction.tempName();
    await transaction.run(
      `CREATE TEMP TABLE ${copy} AS SELECT *, CAST(0 AS DOUBLE) AS bytes FROM (${imagesOfWrites(table, writeIds)}) LIMIT 0`,
    );
    await transaction.append(copy, (appender) => {
      for (const chunk of entries.flatMap(({ chunks }) => chunks)) appender.appendDataChunk(chunk);
    });
    await transaction.run(redoWrites(table, writeIds, copy));
  }
}

export async function allChunks(result: HeldResult): Promise<DuckDBDataChunk[]> {
  const chunks: DuckDBDataChunk[] = [];
  for (let chunk = await result.next(); chunk; chunk = await result.next()) chunks.push(chunk);
  return chunks;
}
