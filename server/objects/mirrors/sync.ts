/**
 * Brings all of a mirror's tables to one new position of the source, in one commit. Those that need it are copied under a
 * snapshot at that position, and the others get their changes up to there. It serves for the first copy, an added table,
 * a changed definition and RESYNC alike.
 */

import { isDeepStrictEqual } from 'node:util';
import { present, SqlError } from '../../../parser/error.ts';
import { isBetween } from '../../../planner/mirrors/drift.ts';
import type { ChangeBatch } from '../../../storage/connectors/postgres/change-batch.ts';
import type { PostgresClient } from '../../../storage/connectors/postgres/client.ts';
import { areReplicated } from '../../../storage/connectors/postgres/new-partitions.ts';
import { printLsn } from '../../../storage/connectors/postgres/pgoutput.ts';
import { committedLsn, dropSlot, readIdleSlot, systemOf } from '../../../storage/connectors/postgres/slots.ts';
import { SourceSnapshot } from '../../../storage/connectors/postgres/source-snapshot.ts';
import type { WaitAside } from '../../scheduler/scheduler.ts';
import { withDeadline } from '../../when-aborted.ts';
import { commitMirror, DivergedError, type MirrorCommit, type MirrorTarget, type TableUpdate } from './commit.ts';
import type { TablePlan, Upstream } from './upstream.ts';

export interface CopyProgress {
  rows: number;
  readonly estimatedRows: number;
}

export interface SyncRequest {
  /** By table id, why each of some tables must be copied. */
  readonly copies?: ReadonlyMap<number, string>;
  /** If set, every table is copied and takes its source's definition, and a lost slot is replaced. */
  readonly isResync?: boolean;
}

const MAX_ATTEMPTS = 5;
const CLEAN_UP_MS = 2000;
export const DIVERGED = 'it lacked a row that the source changed';

/** By table id, why each table must be copied because its changes in a batch cannot be applied. */
export function unfitChanges(plans: readonly TablePlan[], batch: ChangeBatch): Map<number, string> {
  const isUnfit = ({ table, source }: TablePlan): boolean => {
    const { isIncomplete, slices = [], partitions = [] } = batch.tables.get(source.oid) ?? {};
    // A partition that has come and gone has taken its rows with it.
    if (source.isPartitioned && partitions.some(({ oid }) => !(oid in source.files))) return true;
    return isIncomplete || slices.some(({ relation }) => !isBetween(relation.columns, table.mirror.source, source));
  };
  return new Map(plans.filter(isUnfit).map(({ table }) => [table.id, 'some of its changes could not be applied']));
}

export class Sync {
  /** What it is doing, for the pipe's status. */
  activity = 'checks the source';
  /** By table id, for the tables that are copied. */
  progress = new Map<number, CopyProgress>();
  private readonly copies: Map<number, string>;
  private client?: PostgresClient;
  private snapshot?: SourceSnapshot;
  private batch?: ChangeBatch;
  /** Set while the slot is one that no commit has used. It would only hold WAL if the copy failed. */
  private hasUnusedSlot = false;

  constructor(
    private readonly target: MirrorTarget,
    private readonly upstream: Upstream,
    private readonly waitAside: WaitAside,
    private readonly request: SyncRequest,
    private readonly signal: AbortSignal,
  ) {
    this.copies = new Map(request.copies);
  }

  /** Gives the number of rows copied and changes read. */
  async run(): Promise<number> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      try {
        const commit = await this.waitAside(this.fetch());
        if (!commit) continue;
        this.activity = 'writes the rows';
        await commitMirror(this.target, commit, this.signal);
        this.hasUnusedSlot = false;
        return commit.rows;
      } catch (error) {
        if (!(error instanceof DivergedError)) throw error;
        this.copies.set(error.tableId, DIVERGED);
      } finally {
        await this.cleanUp();
      }
    }
    throw new SqlError('object_in_use', "the source's tables kept being altered while they were copied", {
      hint: 'The pipe will try again.',
    });
  }

  /** Marks for copying each table that has a reason. True if any of them was not marked already. */
  private markForCopy(reasons: Iterable<readonly [number, string | undefined]>): boolean {
    const { size } = this.copies;
    for (const [id, reason] of reasons) if (reason && !this.copies.has(id)) this.copies.set(id, reason);
    return this.copies.size > size;
  }

  private async plan(client: PostgresClient, found: Awaited<ReturnType<Upstream['find']>>): Promise<TablePlan[]> {
    const plans = await this.upstream.plan(
      client,
      found,
      { copies: this.copies, takesAll: this.request.isResync },
      this.signal,
    );
    this.markForCopy(plans.map(({ table, copyReason }) => [table.id, copyReason]));
    return plans;
  }

  /** Stages all that the commit needs. Undefined if the source has changed meanwhile, so that it must start again. */
  private async fetch(): Promise<MirrorCommit | undefined> {
    const { upstream, signal, request } = this;
    const client = await upstream.replicationClient(signal);
    this.client = client;
    const system = await systemOf(client, signal);
    const lost = await upstream.slotFault(system, signal);
    if (lost && !request.isResync) throw lost;
    const needsSlot = lost !== undefined || !upstream.position;
    const forAll = request.isResync ? 'RESYNC' : needsSlot ? 'first copy' : undefined;
    this.markForCopy(upstream.tables.map(({ id }) => [id, forAll]));

    const found = await upstream.findPublished(signal);
    let plans = await this.plan(await upstream.client(signal), found);
    if (this.copies.size > 0) {
      const underSnapshot = await this.takeSnapshot(client, needsSlot);
      if (!underSnapshot) return undefined;
      plans = underSnapshot;
    }
    const lsn = this.snapshot?.lsn ?? (await committedLsn(client, signal));
    const copied = await this.copy(plans.filter(({ copyReason }) => copyReason));
    client.close();

    const followed = plans.filter(({ copyReason }) => !copyReason);
    if (followed.length > 0) {
      this.activity = 'reads the changes up to the same moment';
      const reader = await upstream.read(
        followed.map(({ table }) => table),
        lsn,
        () => {},
        signal,
      );
      this.batch = await reader
        .until(() => reader.hasBatch, signal)
        .then(() => reader.take(signal))
        .finally(() => reader.close());
      const unfit = [...(await this.unfitPartitions(followed, this.batch)), ...unfitChanges(followed, this.batch)];
      if (this.markForCopy(unfit)) return undefined;
    }
    const changed = followed.map(({ table, source, initial }) => ({
      id: table.id,
      source,
      initial,
      changes: this.batch?.tables.get(source.oid),
    }));
    const rows = copied.reduce((sum, { copy }) => sum + (copy?.rows ?? 0), this.batch?.changes ?? 0);
    return { tables: [...copied, ...changed], position: { lsn: printLsn(lsn), system }, rows };
  }

  /** By table id, why each table must be copied because of its new partitions. */
  private async unfitPartitions(plans: readonly TablePlan[], batch: ChangeBatch): Promise<Map<number, string>> {
    const { upstream, signal } = this;
    const reasons = new Map<number, string>();
    for (const { table, source, partitions = [] } of plans) {
      const writes = batch.tables.get(source.oid)?.partitions ?? [];
      if (
        partitions.length > 0 &&
        !(await areReplicated(await upstream.client(signal), source, partitions, writes, signal))
      )
        reasons.set(table.id, 'a new partition may have gained or lost rows unreported');
    }
    return reasons;
  }

  /** Gives the plans as of the snapshot, or undefined if the snapshot will not do for them. */
  private async takeSnapshot(client: PostgresClient, needsSlot: boolean): Promise<TablePlan[] | undefined> {
    const { upstream, signal } = this;
    const { slot } = this.target.pipe.source;
    this.activity = "waits for the source's open transactions to end";
    if (needsSlot) await dropSlot(client, slot, signal);
    this.hasUnusedSlot = needsSlot;
    this.snapshot = await SourceSnapshot.take(client, needsSlot ? slot : undefined, signal);
    const plans = await this.plan(client, await upstream.find(client, signal));
    await this.snapshot.lock(
      plans.flatMap(({ source, copyReason }) => (copyReason ? source : [])),
      signal,
    );
    // COPY reads a table as it is now defined and stored, so that must be as the snapshot has it.
    const now = await upstream.find(await upstream.client(signal), signal);
    const isSteady = plans.every(
      ({ source, copyReason }, i) => !copyReason || isDeepStrictEqual(source, now[i]?.table),
    );
    return isSteady ? plans : undefined;
  }

  private async copy(plans: readonly TablePlan[]): Promise<TableUpdate[]> {
    this.activity = 'copies the tables';
    this.progress = new Map(plans.map(({ table, estimatedRows }) => [table.id, { rows: 0, estimatedRows }]));
    const updates: TableUpdate[] = [];
    for (const {
      table: { id },
      source,
      copyReason,
    } of plans) {
      const file = await present(this.snapshot).copy(
        source,
        this.upstream.folder,
        present(this.progress.get(id)),
        this.signal,
      );
      updates.push({ id, source, copy: { ...file, reason: present(copyReason) } });
    }
    return updates;
  }

  private async cleanUp(): Promise<void> {
    this.client?.close();
    const dropUnused = async (late: AbortSignal): Promise<void> => {
      const [client, { slot }] = [await this.upstream.client(late), this.target.pipe.source];
      await readIdleSlot(client, slot, CLEAN_UP_MS, late);
      await dropSlot(client, slot, late);
    };
    await Promise.allSettled([
      this.snapshot?.discard(),
      this.batch?.discard(),
      this.hasUnusedSlot && withDeadline(CLEAN_UP_MS, dropUnused),
    ]);
    [this.snapshot, this.batch, this.hasUnusedSlot] = [undefined, undefined, false];
  }
}
