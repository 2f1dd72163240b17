/** Whole transactions of the source, netted table by table and spooled to files as they grow. */

import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type NetChanges, type NetLines, netChanges } from './net-changes.ts';
import type { Relation, RowChange } from './pgoutput.ts';

/** A staged file of lines in COPY's text format. */
export interface RowFile {
  readonly path: string;
  /** The bytes of its longest line. */
  readonly longest: number;
}

/** A net change of one table. A table's slices must be applied in order. */
export interface Slice extends RowFile, Omit<NetLines, 'lines'> {
  readonly relation: Relation;
}

/** A partition's first change since reading began, or since its definition changed. */
export interface PartitionWrite {
  readonly oid: number;
  readonly xid: number;
  /** How many rows that transaction inserted into any partition, from this change up to the next such one. */
  inserts: number;
}

export interface TableChanges {
  /** Set if the table is to be emptied before its slices are applied. */
  isTruncated: boolean;
  /** Set if some change cannot be applied, so that the table must be copied again. */
  isIncomplete: boolean;
  readonly slices: Slice[];
  readonly partitions: PartitionWrite[];
}

/** No more than this is netted in memory, however large a transaction is. */
const IN_MEMORY = { changes: 100_000, bytes: 32 * 2 ** 20 };

export class ChangeBatch {
  /** By the source table's oid. */
  readonly tables = new Map<number, TableChanges>();
  changes = 0;
  bytes = 0;
  /** When its first transaction committed, in milliseconds since 1970. */
  since?: number;
  /** The id of the transaction that is being added. */
  xid = 0;
  private readonly open = new Map<number, NetChanges>();
  private readonly paths: string[] = [];
  private spooled = { changes: 0, bytes: 0 };

  /** `end` is the position after the batch. It moves as the batch grows. */
  constructor(
    private readonly folder: string,
    public end: bigint,
  ) {}

  private table(oid: number): TableChanges {
    const known = this.tables.get(oid);
    if (known) return known;
    const table = { isTruncated: false, isIncomplete: false, slices: [], partitions: [] };
    this.tables.set(oid, table);
    return table;
  }

  add(change: RowChange, relation: Relation, key: readonly string[], bytes: number): void {
    let net = this.open.get(change.oid);
    if (net?.relation !== relation) {
      if (net) this.spoolTable(net);
      net = netChanges(relation, key);
      if (net) this.open.set(change.oid, net);
    }
    if (!net?.add(change)) this.table(change.oid).isIncomplete = true;
    const write = this.tables.get(change.oid)?.partitions.at(-1);
    if (change.kind === 'insert' && write?.xid === this.xid) write.inserts++;
    this.changes++;
    this.bytes += bytes;
    if (this.changes - this.spooled.changes >= IN_MEMORY.changes || this.bytes - this.spooled.bytes >= IN_MEMORY.bytes)
      this.spool();
  }

  notePartition(oid: number, partition: number): void {
    this.table(oid).partitions.push({ oid: partition, xid: this.xid, inserts: 0 });
  }

  truncate(oid: number): void {
    this.open.delete(oid);
    this.tables.set(oid, { ...this.table(oid), isTruncated: true, isIncomplete: false, slices: [] });
    this.changes++;
  }

  /** The write is synchronous, which holds back the source for as long as the disk needs. */
  private spoolTable(net: NetChanges): void {
    const [{ relation }, { lines, ...counts }] = [net, net.result()];
    this.open.delete(relation.oid);
    if (lines.length === 0) return;
    const path = join(this.folder, `${randomUUID()}.changes`);
    this.paths.push(path);
    writeFileSync(path, `${lines.join('\n')}\n`, 'latin1');
    const longest = lines.reduce((most, { length }) => Math.max(most, length), 0);
    this.table(relation.oid).slices.push({ path, longest, relation, ...counts });
  }

  /** Writes out what is still in memory. `tables` is complete afterwards. */
  spool(): void {
    for (const net of this.open.values()) this.spoolTable(net);
    this.spooled = { changes: this.changes, bytes: this.bytes };
  }

  async discard(): Promise<void> {
    await Promise.allSettled(this.paths.splice(0).map((path) => rm(path, { force: true })));
  }
}
