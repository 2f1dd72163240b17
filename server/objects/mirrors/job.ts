/**
 * Follows a source's logical replication. Each batch of whole transactions commits with its position, and only then may
 * the source give up that WAL. Before each commit the source's catalog is read, as replication does not report a change
 * of definition, nor the rows that one changes.
 */

import { failedWith, present } from '../../../parser/error.ts';
import type { RunJob } from '../../../parser/tree/ddl.ts';
import type { ChangeBatch } from '../../../storage/connectors/postgres/change-batch.ts';
import type { ChangeReader } from '../../../storage/connectors/postgres/change-reader.ts';
import { printLsn, readLsn } from '../../../storage/connectors/postgres/pgoutput.ts';
import { committedLsn } from '../../../storage/connectors/postgres/slots.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { firstRunOf } from '../../load/commit.ts';
import type { PipeRuntime } from '../../load/source.ts';
import type { Job, ReplicationStatus } from '../../scheduler/scheduler.ts';
import { commitMirror, DivergedError, type MirrorTarget } from './commit.ts';
import { explainEncoding } from './stops.ts';
import { DIVERGED, Sync, type SyncRequest, unfitChanges } from './sync.ts';
import { type TablePlan, Upstream } from './upstream.ts';
import { SourceWatch } from './watch.ts';

/** How often a quiet mirror reads the source's catalog and moves its position. */
const CHECK_MS = 5000;
/** A pipe that has caught up rests for as long as its batch took, which leaves the processor to the tables below it. */
const MOST_REST_MS = 100;
/** A pipe that is further behind than this lets its batch grow for as long, as a few large commits cost less. */
const BACKLOG_MS = 1000;
/** A copy that failed is tried again only after this many times its duration, as it is hard work for the source. */
const COPY_BACKOFF = { factor: 10, mostMs: 3_600_000 };

export class MirrorJob implements Job {
  readonly healsByRequest = true;
  private readonly upstream: Upstream;
  private readonly watch: SourceWatch;
  private reader?: ChangeReader;
  private sync?: Sync;
  /** The earliest time for the next run, and for one whose batch is not full. */
  private notBefore: number;
  private restsUntil = 0;
  private checkedAt = 0;
  /** While changes are being applied, or the source is not followed, the time since which the tables may lack some. */
  private behindSince?: number;

  constructor(
    private readonly target: MirrorTarget,
    private readonly runtime: PipeRuntime,
  ) {
    const { store, pipe } = target;
    this.upstream = new Upstream(store, runtime.connectors, pipe);
    this.watch = new SourceWatch(new Upstream(store, runtime.connectors, pipe));
    this.notBefore = firstRunOf(pipe);
    this.behindSince = positionOf(store.head, pipe.id, 'pipe')?.tally.at ?? pipe.createdAt;
  }

  nextRun(): number | undefined {
    const { reader, notBefore } = this;
    if (this.runtime.isSuspended) return undefined;
    if (reader?.failure) return 0;
    if (!reader || reader.hasBatch) return notBefore;
    return Math.max(notBefore, reader.hasChanges ? this.restsUntil : this.checkedAt + CHECK_MS);
  }

  replication(): ReplicationStatus {
    const { sync, reader, watch, upstream } = this;
    const state = watch.upstream.slotState;
    return {
      walBytes: state?.slot?.heldBytes,
      isSlotLost: state && upstream.position && (state.slot?.isInvalid ?? true),
      behindSince: this.behindSince ?? reader?.waitingSince,
      copy: sync && { activity: sync.activity, tables: sync.progress },
    };
  }

  /** After any failure, reading starts again from the stored position. */
  async run(signal: AbortSignal): Promise<void> {
    const startedAt = Date.now();
    try {
      await this.step(signal);
    } catch (error) {
      if (this.sync?.progress.size && !failedWith(error, 'connection_failure'))
        this.notBefore = Date.now() + Math.min((Date.now() - startedAt) * COPY_BACKOFF.factor, COPY_BACKOFF.mostMs);
      this.stopReading();
      throw explainEncoding(this.upstream.name, error);
    }
  }

  async perform(action: RunJob['action'], signal: AbortSignal): Promise<string> {
    try {
      const rows = await (action === 'resync' ? this.synchronize({ isResync: true }, signal) : this.catchUp(signal));
      const unit = rows === 1 ? 'row' : 'rows';
      if (action === 'resync') return `${rows} ${unit} compared with the source`;
      // A request waits for the run under way, which may be the whole first copy.
      const { store, pipe } = this.target;
      return `${rows} more ${unit} loaded, ${positionOf(store.head, pipe.id, 'pipe')?.tally.loaded ?? 0} in all`;
    } catch (error) {
      this.stopReading();
      throw explainEncoding(this.upstream.name, error);
    } finally {
      if (this.runtime.isSuspended) this.stopReading();
    }
  }

  /** Applies all that the source has committed by now. */
  private async catchUp(signal: AbortSignal): Promise<number> {
    const { upstream, runtime } = this;
    const end = await runtime.waitAside(upstream.client(signal).then((client) => committedLsn(client, signal)));
    let rows = 0;
    do rows += await this.step(signal, end);
    while (readLsn(present(upstream.position).lsn) < end);
    return rows;
  }

  private async plan(signal: AbortSignal): Promise<TablePlan[]> {
    const { upstream } = this;
    return upstream.plan(await upstream.client(signal), await upstream.findPublished(signal), {}, signal);
  }

  /** Takes a batch that is full or reaches `end`. Otherwise a new reader must show that it works, and any batch will do. */
  private async nextBatch(end: bigint | undefined, signal: AbortSignal): Promise<ChangeBatch> {
    const { upstream } = this;
    const isNew = !this.reader;
    this.reader ??= await upstream.read(upstream.tables, undefined, this.runtime.wake, signal);
    const reader = this.reader;
    const wanted = end ?? (isNew ? present(upstream.slotState).flushed : 0n);
    if (end !== undefined) reader.askForPosition();
    const isEnough = (): boolean =>
      (end === undefined ? reader.hasChanges : reader.hasBatch) || reader.received >= wanted;
    await reader.until(() => reader.isStreaming && isEnough(), signal);
    return reader.take(signal);
  }

  /** Makes one commit, if there is anything to commit, and gives the number of its rows. */
  private async step(signal: AbortSignal, end?: bigint): Promise<number> {
    const { upstream } = this;
    const { waitAside } = this.runtime;
    const needsSync = (plans: readonly TablePlan[]): boolean =>
      plans.some(({ copyReason, initial }) => copyReason ?? initial);
    // The changes of a table that is to be copied may be such as cannot be read at all.
    if (!this.reader && (!upstream.position || needsSync(await waitAside(this.plan(signal)))))
      return this.synchronize({}, signal);
    const batch = await waitAside(this.nextBatch(end, signal));
    this.checkedAt = Date.now();
    let copies: Map<number, string>;
    try {
      if (batch.changes > 0) this.behindSince = batch.since;
      const plans = await waitAside(this.plan(signal));
      copies = needsSync(plans) ? new Map() : unfitChanges(plans, batch);
      if (!needsSync(plans) && copies.size === 0) {
        await this.apply(plans, batch, signal);
        if (batch.changes > 0) this.rest(this.checkedAt);
        return batch.changes;
      }
    } catch (error) {
      if (!(error instanceof DivergedError)) throw error;
      copies = new Map([[error.tableId, DIVERGED]]);
    } finally {
      await batch.discard();
    }
    return this.synchronize({ copies }, signal);
  }

  private rest(startedAt: number): void {
    const [now, isBehind] = [Date.now(), (this.reader?.ageMs ?? 0) > BACKLOG_MS];
    this.notBefore = startedAt + (this.target.pipe.intervalSeconds ?? 0) * 1000;
    this.restsUntil = Math.max(
      this.notBefore,
      isBehind ? startedAt + BACKLOG_MS : now + Math.min(now - startedAt, MOST_REST_MS),
    );
  }

  private async apply(plans: readonly TablePlan[], batch: ChangeBatch, signal: AbortSignal): Promise<void> {
    const old = present(this.upstream.position);
    if (batch.end > readLsn(old.lsn)) {
      const tables = plans.map(({ table, source }) => ({
        id: table.id,
        source,
        changes: batch.tables.get(source.oid),
      }));
      await commitMirror(
        this.target,
        { tables, position: { ...old, lsn: printLsn(batch.end) }, rows: batch.changes },
        signal,
      );
    }
    this.reader?.confirm(batch.end);
    this.behindSince = undefined;
  }

  private async synchronize(request: SyncRequest, signal: AbortSignal): Promise<number> {
    this.stopReading();
    const startedAt = Date.now();
    this.sync = new Sync(this.target, this.upstream, this.runtime.waitAside, request, signal);
    const rows = await this.sync.run();
    this.sync = undefined;
    this.behindSince = startedAt;
    this.notBefore = 0;
    return rows;
  }

  private stopReading(): void {
    this.behindSince ??= this.reader?.waitingSince ?? Date.now();
    this.reader?.close();
    this.reader = this.sync = undefined;
  }

  async close(): Promise<void> {
    this.stopReading();
    this.upstream.close();
    this.watch.close();
  }
}
