/** Starts the rounds that refresh dynamic tables, and remembers their plans, times and errors. */

import { planRefresh, type RefreshPlan } from '../../../planner/incremental/refresh.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { horizonOf, positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { binderFor } from '../../execution/binding.ts';
import { whenAborted } from '../../when-aborted.ts';
import type { TrinoClient } from '../clusters/trino-client.ts';
import { isSuspended } from '../ddl/background.ts';
import { companionsOf } from './companions.ts';
import { followersOf, lagMsOf, unchained } from './followers.ts';
import { RefreshGroup, targetIn } from './refresh-group.ts';
import { RefreshTimes } from './refresh-times.ts';
import { type ConsistentCut, OutdatedRound, type Round, Step, StepQueues } from './rounds.ts';
import { SortedCopies } from './sorted-copies.ts';
import { isBehind, parentsOf, upstreamOf, withUpstream } from './staleness.ts';

/** A table waits for the rest of its group for half its lag, but for this long even on a shorter one. */
const LEAST_PATIENCE_MS = 500;
/** It waits no longer than this while a client waits for it. */
const CLIENT_PATIENCE_MS = 1000;
/** A group that overruns is split after this multiple of its expected time, plus this share of the patience. */
const OVERRUN = { times: 3, share: 0.2 };

type RoundRequest = Omit<Round, 'cut' | 'catalog' | 'dueAt'> & {
  readonly dueAt?: number;
  readonly usesTrino?: boolean;
  /** An earlier round's snapshot, which the tables upstream already match. */
  readonly cut?: ConsistentCut;
};

interface RefreshActivity {
  readonly running: boolean;
  readonly error?: string;
  readonly takesMs: number;
}

/** The same tables as a catalog has them, if it does. */
function presentIn(catalog: Catalog, tables: readonly { readonly id: number }[]): DynamicTable[] {
  return tables.flatMap(({ id }) => catalog.find(id) ?? []).filter((each) => each.kind === 'dynamic table');
}

export class Refresher {
  /** By table, why its last refresh failed, whoever asked for it. */
  readonly errors = new Map<number, string>();
  readonly copies: SortedCopies;
  private readonly plans = new WeakMap<DynamicTable, { readonly plan: RefreshPlan; readonly catalog: Catalog }>();
  private readonly times = new Map<number, RefreshTimes>();
  /** The snapshot that each table was last brought to. */
  private readonly cuts = new WeakMap<DynamicTable, ConsistentCut>();
  private readonly groups = new Set<RefreshGroup>();
  private readonly queues = new StepQueues(
    { takesMs: (step) => this.expectedMs(step), patienceMs: (step) => this.patienceMs(step) },
    (steps) => this.runGroup(steps),
  );

  constructor(
    readonly store: Store,
    readonly trinoClient: TrinoClient,
  ) {
    this.copies = new SortedCopies(store);
    store.on('redefining', (id) => {
      for (const group of this.groups) group.giveWay(id);
    });
    let { catalog } = store.head;
    store.on('commit', () => {
      if (catalog === store.head.catalog) return;
      const before = catalog;
      catalog = store.head.catalog;
      // What is known of a table's refreshes goes with its query.
      for (const id of this.times.keys()) {
        const [was, is] = [before, catalog].map((each) => presentIn(each, [{ id }])[0]?.query);
        if (was !== is) for (const known of [this.times, this.errors]) known.delete(id);
      }
    });
  }

  timesOf(tableId: number): RefreshTimes {
    const times = this.times.get(tableId) ?? new RefreshTimes();
    this.times.set(tableId, times);
    return times;
  }

  activity(id: number): RefreshActivity {
    const running = this.queues.of(id)[0]?.state === 'running';
    return { running, error: this.errors.get(id), takesMs: this.timesOf(id).takesMs };
  }

  /** The end of the refreshes that are under way or queued for a table and those upstream. Undefined if there are none. */
  underWay(table: DynamicTable): Promise<unknown> | undefined {
    const steps = [table, ...upstreamOf(this.store.head, table)]
      .flatMap(({ id }) => this.queues.of(id))
      .filter(({ leader, state }) => !leader || state === 'running');
    return steps.length > 0 ? Promise.all(steps.map(({ ended }) => ended)) : undefined;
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

  /** Refreshes a table, and first all those upstream, to the latest snapshot. */
  async refresh(table: DynamicTable, signal: AbortSignal, profile?: Round['profile']): Promise<void> {
    const tables = [...upstreamOf(this.store.head, table), table];
    await this.atOneSnapshot(tables, { trigger: 'MANUAL', signal, wanted: table.id, profile }, async () => {});
  }

  /** A table on a lag refreshes those upstream first, unless they have just been refreshed without it. */
  async refreshWhenDue(table: DynamicTable, dueAt: number, signal: AbortSignal): Promise<void> {
    const upstream = table.schedule.kind === 'lag' ? upstreamOf(this.store.head, table) : [];
    const cut = this.recentCut(table, upstream);
    const request = { trigger: 'SYSTEM_SCHEDULED', signal, wanted: table.id, dueAt, cut } as const;
    await this.atOneSnapshot(cut ? [table] : [...upstream, table], request, async () => {});
  }

  /** The time of the latest snapshot that a table was brought to, even if that changed nothing. */
  private reachedAt(table: DynamicTable): number {
    return Math.max(positionOf(this.store.head, table.id, 'refresh')?.asOf ?? 0, this.cuts.get(table)?.time ?? 0);
  }

  private recentCut(table: DynamicTable, upstream: readonly DynamicTable[]): ConsistentCut | undefined {
    const { head } = this.store;
    const cut = upstream[0] && this.cuts.get(upstream[0]);
    if (!cut || head.catalog.clusterOf(table).trino || this.queues.of(table.id).length > 0) return undefined;
    const isUsable =
      cut.time > Math.max(this.reachedAt(table), Date.now() - lagMsOf(head, table.id) / 2) &&
      upstream.every((above) => this.cuts.get(above) === cut) &&
      head.catalog
        .sources(table)
        .every((source) => horizonOf(head, source.id).version <= targetIn(cut, source).version);
    return isUsable ? cut : undefined;
  }

  /** Refreshes tables, given upstream first, to one snapshot, which stays readable while `then` runs. */
  async atOneSnapshot<T>(
    tables: readonly DynamicTable[],
    { usesTrino, ...request }: RoundRequest,
    then: (cut: ConsistentCut) => Promise<T>,
  ): Promise<T> {
    const { store } = this;
    const { head } = store;
    const cut = request.cut ?? { time: Date.now(), version: head.version, versions: new Map() };
    const isPublishBarrier = usesTrino || tables.some((table) => head.catalog.clusterOf(table).trino);
    const unpins = [store.pin(cut.version, isPublishBarrier)];
    const steps = this.stepsFor(
      tables,
      { ...request, cut, catalog: head.catalog, dueAt: request.dueAt ?? Date.now() },
      !request.cut,
    );
    const ends = steps.map(async (step) => {
      await step.ended;
      if (step.state === 'failed' && !step.leader) throw step.error;
      if (step.state === 'done' && isPublishBarrier) unpins.push(store.pin(targetIn(cut, step.table).version, true));
    });
    this.queues.add(steps);
    try {
      await whenAborted(request.signal, Promise.all(ends));
      return await then(cut);
    } catch (error) {
      if (!(error instanceof OutdatedRound)) throw error;
      // A table on a schedule is still due, and so needs no second round from here.
      const again = withUpstream(store.head, presentIn(store.head.catalog, tables));
      return await this.atOneSnapshot(
        request.trigger === 'MANUAL' ? again : [],
        { ...request, usesTrino, cut: undefined },
        then,
      );
    } finally {
      this.queues.advance();
      void Promise.allSettled(ends).then(() => unpins.map((unpin) => unpin()));
    }
  }

  /** At an earlier snapshot, a follower joins only if all else that it reads is at that snapshot too. */
  private stepsFor(tables: readonly DynamicTable[], round: Round, isLatest: boolean): Step[] {
    const { head } = this.store;
    const steps = new Map<number, Step>();
    const add = (table: DynamicTable, leader?: Step): void => {
      const parents = parentsOf(head, table.id).flatMap(({ id }) => steps.get(id) ?? []);
      steps.set(table.id, new Step(table, round, parents, leader));
    };
    for (const table of tables) add(table);
    const current = presentIn(head.catalog, tables);
    const matching = isLatest
      ? []
      : head.catalog.all('dynamic table').filter((each) => this.cuts.get(each) === round.cut);
    const taken = new Set([...current, ...matching]);
    const isBeforeCut = (table: DynamicTable): boolean =>
      this.queues.of(table.id).length === 0 && this.reachedAt(table) < round.cut.time;
    const canFollow = (table: DynamicTable): boolean =>
      !this.errors.has(table.id) && !isSuspended(head.catalog, table) && (isLatest || isBeforeCut(table));
    for (const table of current)
      for (const follower of followersOf(head, table, taken, canFollow)) add(follower, steps.get(table.id));
    const [first] = steps.values();
    const known = {
      queues: this.queues,
      timesOf: (id: number) => this.timesOf(id),
      expectedMs: (step: Step) => this.expectedMs(step),
    };
    const mayShare = first && round.trigger !== 'MANUAL' && unchained(head).includes(first.table);
    return [...steps.values(), ...(mayShare ? companionsOf(head, first, known) : [])];
  }

  /** Trino reads only what is committed, and a failing table would cost its group a second attempt. */
  private expectedMs({ table, isAlone }: Step): number {
    const isApart = isAlone || this.errors.has(table.id) || this.store.head.catalog.clusterOf(table).trino;
    return isApart ? Infinity : this.timesOf(table.id).ranMs;
  }

  private patienceMs({ table, round: own }: Step): number {
    const isAwaited =
      this.queues
        .of(table.id)
        .some(
          ({ round, leader }) => round.trigger === 'MANUAL' && !leader && (round !== own || round.wanted === table.id),
        ) || this.store.locks.waits.some(({ id }) => id === table.id);
    const usual = Math.max(LEAST_PATIENCE_MS, lagMsOf(this.store.head, table.id) / 2);
    return isAwaited ? Math.min(usual, CLIENT_PATIENCE_MS) : usual;
  }

  limitMs(step: Step, expectedMs: number): number {
    const patience = this.patienceMs(step);
    return Math.max(LEAST_PATIENCE_MS, Math.min(patience, OVERRUN.times * expectedMs + OVERRUN.share * patience));
  }

  private async runGroup(steps: readonly Step[]): Promise<void> {
    const { head } = this.store;
    if (
      steps.some(
        (step) => step.table.id === step.round.wanted || isBehind(head, step.table) || step.isOutdatedIn(head.catalog),
      )
    ) {
      const group = new RefreshGroup(this, steps);
      this.groups.add(group);
      await group.run().finally(() => this.groups.delete(group));
    } else {
      for (const step of steps) {
        step.round.cut.versions.set(step.table.id, head.version);
        step.end('done');
      }
    }
    for (const { table, round, state } of steps) {
      if (state !== 'done') continue;
      this.cuts.set(table, round.cut);
      this.timesOf(table.id).noteSpan(Date.now() - round.cut.time);
    }
  }
}
