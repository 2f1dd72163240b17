/**
 * Refreshes chains of dynamic tables. A run pins one version and queues a step on every table involved, all at once.
 * Each table takes its steps in that order, and reads each upstream table as of the commit that brought it to the same
 * version. So both sides of a diamond see one snapshot, and no table ever waits for a downstream one.
 */

import { explain, failedWith, SqlError } from '../../../parser/error.ts';
import { type Pruning, prunedFirst, unpruned } from '../../../parser/printing/rare-branches.ts';
import { DivergedError } from '../../../planner/incremental/apply.ts';
import { planRefresh, type RefreshPlan } from '../../../planner/incremental/refresh.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { DynamicTable, StoredTable } from '../../../storage/catalog/objects.ts';
import type { FeedPosition } from '../../../storage/catalog/positions.ts';
import { type JobRun, recordRun, type Trigger } from '../../../storage/records/runs.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import { binderFor } from '../../execution/binding.ts';
import { whenAborted } from '../../when-aborted.ts';
import type { TrinoClient } from '../clusters/trino-client.ts';
import { isSuspended } from '../ddl/background.ts';
import { refreshTable } from './refresh-table.ts';
import { isBehind, upstreamOf } from './staleness.ts';

/** One snapshot of the base tables, and the version at which each refreshed dynamic table matches it. */
interface ConsistentCut {
  readonly time: number;
  target(source: StoredTable): FeedPosition;
}

interface RefreshActivity {
  readonly running: boolean;
  readonly error?: string;
  /** How long its last refresh took, or the one under way if that has taken longer. */
  readonly takesMs: number;
}

export class Refresher {
  private readonly plans = new WeakMap<DynamicTable, { readonly plan: RefreshPlan; readonly catalog: Catalog }>();
  /** By table, the end of its queue of steps. */
  private readonly queues = new Map<number, Promise<unknown>>();
  /** By table, the step under way. A scheduled step has a controller, by which DDL on the table cancels it. */
  private readonly running = new Map<number, AbortController | undefined>();
  /** By table, when its latest refresh began, and how long the last one to succeed took. */
  private readonly times = new Map<number, { readonly startedAt: number; readonly tookMs: number }>();
  /** By table, why its last refresh failed, whoever asked for it. */
  private readonly errors = new Map<number, string>();

  constructor(
    private readonly store: Store,
    readonly trinoClient: TrinoClient,
  ) {
    store.on('redefining', (id) =>
      this.running.get(id)?.abort(new SqlError('query_canceled', 'it gave way to a change of its definition')),
    );
  }

  activity(id: number): RefreshActivity {
    const [running, { startedAt = 0, tookMs = 0 } = {}] = [this.running.has(id), this.times.get(id)];
    return { running, error: this.errors.get(id), takesMs: Math.max(tookMs, running ? Date.now() - startedAt : 0) };
  }

  /** A plan is cached across catalog changes, but the query is bound again to check its owner's privileges. */
  async plan(catalog: Catalog, table: DynamicTable): Promise<RefreshPlan> {
    const known = this.plans.get(table);
    if (known?.catalog === catalog) return known.plan;
    const binder = binderFor(catalog, table.owner);
    const query = await binder.stored(table);
    const plan = known?.plan ?? (await planRefresh(binder, query, table.id, table.columns));
    this.plans.set(table, { plan, catalog });
    return plan;
  }

  /** Refreshes a table to the latest snapshot. With `pull`, its upstream tables are refreshed first. */
  async refresh(table: DynamicTable, trigger: Trigger, pull: boolean, signal?: AbortSignal): Promise<void> {
    const tables = [...(pull ? upstreamOf(this.store.head, table) : []), table];
    await this.atOneSnapshot(tables, { trigger, signal, wanted: table }, async () => {});
  }

  /** Refreshes tables, given upstream first, to the latest snapshot, which stays readable while `then` runs. */
  async atOneSnapshot<T>(
    tables: readonly DynamicTable[],
    how: { trigger: Trigger; signal?: AbortSignal; wanted?: DynamicTable; usesTrino?: boolean },
    then: (cut: ConsistentCut) => Promise<T>,
  ): Promise<T> {
    const { head } = this.store;
    const isPublishBarrier = how.usesTrino || tables.some((table) => head.catalog.clusterOf(table).trino);
    const unpins = [this.store.pin(head.version, isPublishBarrier)];
    const versions = new Map<number, number>();
    const cut: ConsistentCut = {
      time: Date.now(),
      target: (source) => ({ version: versions.get(source.id) ?? head.version }),
    };
    const steps = new Map<number, Promise<void>>();
    for (const table of tables) {
      const above = upstreamOf(head, table).map(({ id }) => steps.get(id));
      const step = Promise.all([this.queues.get(table.id), ...above]).then(async () => {
        versions.set(
          table.id,
          await this.step(table, cut, how.trigger, table === how.wanted, how.signal).catch((error: unknown) => {
            if (table === how.wanted || !(error instanceof SqlError) || how.signal?.aborted) throw error;
            throw new SqlError(
              error.condition,
              `upstream dynamic table ${head.catalog.fullName(table)} failed to refresh: ${error.message}`,
              { ...error.fields, at: undefined },
            );
          }),
        );
        if (isPublishBarrier) unpins.push(this.store.pin(cut.target(table).version, true));
      });
      steps.set(table.id, step);
      const end: Promise<unknown> = Promise.allSettled([this.queues.get(table.id), step]).then(
        () => this.queues.get(table.id) === end && this.queues.delete(table.id),
      );
      this.queues.set(table.id, end);
    }
    const settled = Promise.allSettled(steps.values());
    try {
      await whenAborted(how.signal, Promise.all(steps.values()));
      return await then(cut);
    } finally {
      void settled.then(() => unpins.map((unpin) => unpin()));
    }
  }

  /** Refreshes one table, and returns a version at which it matches the cut. */
  private async step(
    pinned: DynamicTable,
    cut: ConsistentCut,
    trigger: Trigger,
    recordIdle: boolean,
    cancel?: AbortSignal,
  ): Promise<number> {
    const { store } = this;
    const preemption = trigger === 'MANUAL' ? undefined : new AbortController();
    const stop = (): void => preemption?.abort(cancel?.reason);
    const signal = preemption?.signal ?? cancel;
    const objectId = pinned.id;
    const run = { startedAt: Date.now(), trigger, remoteIds: [], cluster: pinned.cluster };
    const attempt = (prune: Pruning, force?: string) =>
      transact(store, { signal, locker: { objectId } }, async (transaction) => {
        await transaction.prepare(() => ({ locks: [{ id: objectId, mode: 'exclusive' }] }));
        const table = transaction.catalog.find(objectId);
        if (table?.kind !== 'dynamic table')
          throw new SqlError('undefined_table', `dynamic table "${pinned.name}" was dropped`);
        if (isSuspended(transaction.catalog, table) && trigger !== 'MANUAL')
          throw new SqlError('object_not_in_prerequisite_state', 'it is suspended');
        const plan = await this.plan(transaction.catalog, table);
        const mode = await refreshTable(transaction, {
          table,
          plan,
          target: cut.target,
          asOf: cut.time,
          run,
          force,
          prune,
          trinoClient: this.trinoClient,
        });
        if (mode === 'NO_DATA' && recordIdle)
          recordRun(transaction, { objectId, ...run, mode, reason: 'no source changed' });
      });
    try {
      if (!recordIdle && !isBehind(store.head, pinned)) return store.head.version;
      cancel?.throwIfAborted();
      cancel?.addEventListener('abort', stop);
      this.running.set(objectId, preemption);
      const { startedAt } = run;
      this.times.set(objectId, { startedAt, tookMs: this.times.get(objectId)?.tookMs ?? 0 });
      const { version } = await prunedFirst(attempt).catch((error: unknown) => {
        if (!(error instanceof DivergedError)) throw error;
        return attempt(unpruned, 'the table no longer matched its sources');
      });
      this.errors.delete(objectId);
      this.times.set(objectId, { startedAt, tookMs: Date.now() - startedAt });
      return version;
    } catch (error) {
      if (
        !cancel?.aborted &&
        !signal?.aborted &&
        !failedWith(error, 'undefined_table', 'object_not_in_prerequisite_state')
      )
        await this.recordFailure({ objectId, ...run, error: explain(error) });
      throw error;
    } finally {
      cancel?.removeEventListener('abort', stop);
      this.running.delete(objectId);
    }
  }

  private async recordFailure(run: JobRun & { error: string }): Promise<void> {
    this.errors.set(run.objectId, run.error);
    // If even this cannot be stored, the refresh's own error is the one to report.
    await Promise.allSettled([
      transact(this.store, {}, async (transaction) => {
        await transaction.prepare(() => ({ locks: [] }));
        recordRun(transaction, run);
      }),
    ]);
  }
}
