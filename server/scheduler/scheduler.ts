/**
 * Runs every background job under one policy. A job never overlaps itself, backs off when it fails, and is stopped
 * when its definition changes. Jobs are looked at after each commit and when one falls due; nothing polls.
 */
import { availableParallelism } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Logger } from 'pino';
import { explain, present, SqlError } from '../../parser/error.ts';
import type { RunJob } from '../../parser/tree/ddl.ts';
import { whenAborted } from '../when-aborted.ts';

export interface PendingFiles {
  readonly count: number;
  /** When the oldest of the files was last changed, in milliseconds since 1970. */
  readonly since?: number;
}

export interface ReplicationStatus {
  /** The WAL that the source keeps for the job. */
  readonly walBytes?: number;
  readonly isSlotLost?: boolean;
  /** Since when its tables may lack changes, in milliseconds since 1970. Absent if they have all that it knows of. */
  readonly behindSince?: number;
  /** Set while it copies tables, with the progress of each by its id. */
  readonly copy?: {
    readonly activity: string;
    readonly tables: ReadonlyMap<number, { readonly rows: number; readonly estimatedRows: number }>;
  };
}

/** What keeps a job from going on. */
export interface JobWait {
  /** A phrase that follows the job's name, such as "waits for a slot of vcluster default". */
  readonly reason: string;
  /** When the wait began, in milliseconds since 1970. */
  readonly since: number;
  /** The ids of the jobs that hold what it waits for. A view names those that its reader may see. */
  readonly holders?: readonly number[];
}

export interface Job {
  /** When the job next wants to run, in milliseconds since 1970. Undefined while it waits for something to happen. */
  nextRun(): number | undefined;
  run(signal: AbortSignal): Promise<void>;
  /** Called once the job has stopped for good. */
  close?(): Promise<void>;
  /** For a job that reads Kafka: by `topic:partition`, how far behind it is. */
  lags?(): ReadonlyMap<string, number>;
  /** A fault that holds up part of the job's work. It shows as a failure, but the job runs on without backoff. */
  outage?(): JobStatus['failure'];
  /** For a job that reads files, those that wait to be loaded. Undefined until it has listed them. */
  pendingFiles?(): PendingFiles | undefined;
  /** For a job that follows a database. */
  replication?(): ReplicationStatus;

  /** The ids of the other jobs whose work a run does first, and so may wait for. */
  prerequisites?(): readonly number[];
  /** Set if work that a user asks for does all that a run does, so that its success clears the job's failure. */
  readonly healsByRequest?: boolean;
  /** Does work that a user asks for, and returns a report of it. */
  perform?(action: RunJob['action'], signal: AbortSignal, files?: RunJob['files']): Promise<string>;
}

/**
 * Waits for an external service. If that takes long, the job gives up its slot in its cluster, and waits for one again
 * afterwards. The job must hold no lock. If `work` fails, the job may have no slot, and should end its run.
 */
export type WaitAside = <T>(work: Promise<T>) => Promise<T>;

export interface JobDefinition {
  readonly id: number;
  readonly name: string;
  /** The job is started afresh when any of these is no longer the same. */
  readonly versions: readonly unknown[];
  /** No more than `maxConcurrency` jobs of one cluster run at once. */
  readonly cluster: { readonly name?: string; readonly maxConcurrency: number };
  /** Set if a run can take any time. Such jobs together get only `openEndedSlots` of their cluster's. */
  readonly isOpenEnded?: boolean;
  /** Set if runs are many, brief and bound by the processor. Few start at once, which leaves room for clients and pipes. */
  readonly isDeferrable?: boolean;
  create(wake: () => void, waitAside: WaitAside): Job;
}

export interface JobStatus {
  /** Whether the job holds a slot in its cluster. */
  readonly running: boolean;
  readonly nextRun?: number;
  /** How long its last run took. */
  readonly tookMs?: number;
  /** Why its last run failed. */
  readonly error?: string;
  /** That error, and when the runs began to fail. */
  readonly failure?: { readonly error: unknown; readonly since: number };
  readonly lags?: ReadonlyMap<string, number>;
  readonly pendingFiles?: PendingFiles;
  readonly replication?: ReplicationStatus;
  readonly waiting?: JobWait;
}

interface ScheduledJob {
  readonly definition: JobDefinition;
  readonly job: Job;
  readonly stop: AbortController;
  running?: Promise<void>;
  hasSlot: boolean;
  /** Set while the job is ready to go on, and finds no slot. */
  queued?: JobWait;
  /** Set while a run that gave up its slot waits for another. */
  resume?: () => void;
  /**
   * Set if a stop or a user's request waits for the run, which then resumes without a free slot. The user may be a task
   * that holds the only one.
   */
  isAwaited: boolean;
  startedAt: number;
  tookMs?: number;
  failures: number;
  notBefore: number;
  failure?: JobStatus['failure'];
}

const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 15_000;
/** A job keeps its slot during a shorter wait, so that a healthy job does not queue again after each request. */
const BRIEF_WAIT_MS = 100;
const RECHECK_MS = 250;
const MAX_TIMER_MS = 3_600_000;
/** A running statement holds one of the 128 threads of Node's pool, which all clusters and clients share. */
const MAX_OPEN_ENDED = 64;
/** One more than the cores, as some wait for the disk. A run that has lasted RECHECK_MS no longer counts. */
const MAX_DEFERRABLE = availableParallelism() + 1;

/** A quarter of a cluster's slots are kept from open-ended jobs. A cluster of one slot runs all its jobs in turn. */
function openEndedSlots(maxConcurrency: number): number {
  return Math.max(1, maxConcurrency - Math.ceil(maxConcurrency / 4));
}

/** Why a job cannot have a slot beside the `running` ones. Undefined if it can. */
function slotWait(job: JobDefinition, running: readonly JobDefinition[]): Omit<JobWait, 'since'> | undefined {
  const { name, maxConcurrency } = job.cluster;
  const share = openEndedSlots(maxConcurrency);
  const beside = running.filter(({ cluster }) => cluster === job.cluster);
  const openEnded = beside.filter(({ isOpenEnded }) => isOpenEnded);
  const wait = (what: string, holders: readonly JobDefinition[]) => ({
    reason: `waits for ${what}`,
    holders: holders.map(({ id }) => id),
  });
  const slot = name === undefined ? 'a slot' : `a slot of vcluster ${name}`;
  // Runs that users ask for start without a slot, so there can be more than the share. Those take nothing from the rest.
  if (beside.length - Math.max(0, openEnded.length - share) >= maxConcurrency) return wait(slot, beside);
  if (!job.isOpenEnded) return undefined;
  if (openEnded.length >= share) return wait(slot, openEnded);
  const everywhere = running.filter(({ isOpenEnded }) => isOpenEnded);
  return everywhere.length >= MAX_OPEN_ENDED
    ? wait(`one of the server's ${MAX_OPEN_ENDED} slots`, everywhere)
    : undefined;
}

export class Scheduler {
  private readonly entries = new Map<number, ScheduledJob>();
  private timer?: NodeJS.Timeout;
  private awake = false;
  private stopped = false;

  /** `definitions` gives the jobs that should exist now, and `lockWaits` since when each has waited for a lock. */
  constructor(
    private readonly definitions: () => readonly JobDefinition[],
    private readonly lockWaits: () => ReadonlyMap<number | undefined, number>,
    private readonly log: Logger,
  ) {}

  readonly wake = (): void => {
    if (this.awake) return;
    this.awake = true;
    setImmediate(() => {
      this.awake = false;
      if (!this.stopped) this.tick();
    });
  };

  /** Whether a job with this id should exist now. */
  has(id: number): boolean {
    return !this.stopped && this.definitions().some((definition) => definition.id === id);
  }

  get hasFailures(): boolean {
    return [...this.entries.values()].some(({ failure, job }) => failure ?? job.outage?.());
  }

  status(id: number | undefined): JobStatus | undefined {
    const entry = id === undefined ? undefined : this.entries.get(id);
    const failure = entry?.failure ?? entry?.job.outage?.();
    return (
      entry && {
        running: entry.hasSlot,
        nextRun: this.dueAt(entry),
        tookMs: entry.tookMs,
        error: failure && explain(failure.error),
        failure,
        lags: entry.job.lags?.(),
        pendingFiles: entry.job.pendingFiles?.(),
        replication: entry.job.replication?.(),
        waiting: entry.hasSlot ? undefined : entry.queued,
      }
    );
  }

  private dueAt(entry: ScheduledJob): number | undefined {
    const wanted = entry.running || entry.stop.signal.aborted ? undefined : entry.job.nextRun();
    return wanted === undefined ? undefined : Math.max(wanted, entry.notBefore);
  }

  /** Runs `work` in place of a job's next run, as soon as the one under way has ended. */
  async takeTurn<T>(id: number, signal: AbortSignal, work: (job: Job, signal: AbortSignal) => Promise<T>): Promise<T> {
    for (;;) {
      if (!this.stopped) this.reconcile();
      const entry = this.entries.get(id);
      if (!entry) throw new SqlError('query_canceled', 'the job was stopped');
      if (entry.running || entry.stop.signal.aborted) {
        this.hurry(entry);
        await whenAborted(signal, entry.running ?? nextTurn());
        continue;
      }
      const either = new AbortController();
      const abort = (): void => either.abort(signal.reason ?? entry.stop.signal.reason);
      for (const each of [signal, entry.stop.signal]) each.addEventListener('abort', abort);
      const result = work(entry.job, either.signal).finally(() => {
        for (const each of [signal, entry.stop.signal]) each.removeEventListener('abort', abort);
      });
      // A failure goes to the user, and is not recorded. The job's own next run shows whether it lasts.
      this.occupy(entry, Promise.allSettled([result.then(() => entry.job.healsByRequest && this.recovered(entry))]));
      this.hurry(entry);
      entry.notBefore = 0;
      return result;
    }
  }

  private hurry(entry: ScheduledJob): void {
    entry.isAwaited = entry.running !== undefined;
    entry.resume?.();
  }

  private async waitAside<T>(id: number, work: Promise<T>): Promise<T> {
    const entry = present(this.entries.get(id));
    const timer = setTimeout(() => {
      entry.hasSlot = false;
      this.wake();
    }, BRIEF_WAIT_MS);
    const result = await work.finally(() => clearTimeout(timer));
    if (entry.hasSlot) return result;
    await new Promise<void>((resolve) => {
      entry.resume = () => {
        [entry.hasSlot, entry.resume, entry.queued] = [true, undefined, undefined];
        resolve();
      };
      if (entry.isAwaited) entry.resume();
      else this.wake();
    });
    return result;
  }

  private occupy(entry: ScheduledJob, work: Promise<unknown>): void {
    entry.startedAt = performance.now();
    entry.hasSlot = true;
    entry.queued = undefined;
    entry.running = work.then(() => {
      entry.tookMs = performance.now() - entry.startedAt;
      entry.running = undefined;
      entry.hasSlot = entry.isAwaited = false;
      // The job goes to the back of the queue, so that others get a turn when every slot is taken.
      entry.notBefore = Math.max(entry.notBefore, Date.now());
      this.wake();
    });
  }

  private reconcile(): void {
    const wanted = new Map(this.definitions().map((definition) => [definition.id, definition]));
    for (const [id, entry] of this.entries)
      if (!wanted.get(id)?.versions.every((version, i) => version === entry.definition.versions[i]))
        void this.retire(entry);
    for (const [id, definition] of wanted) {
      if (!this.entries.has(id))
        this.entries.set(id, {
          definition,
          job: definition.create(this.wake, (work) => this.waitAside(id, work)),
          stop: new AbortController(),
          hasSlot: false,
          isAwaited: false,
          startedAt: 0,
          failures: 0,
          notBefore: 0,
        });
    }
  }

  private tick(): void {
    this.reconcile();
    const entries = [...this.entries.values()];
    const waiting = entries.map((entry) => ({ entry, at: this.dueAt(entry) ?? Infinity })).sort((a, b) => a.at - b.at);
    const lockWaits = this.lockWaits();
    // A job that is held up by a lock lends its slot to others. It holds locks itself, so it goes on without one.
    const isHeldUp = ({ definition, job }: ScheduledJob): boolean =>
      lockWaits.size > 0 &&
      !definition.isOpenEnded &&
      [definition.id, ...(job.prerequisites?.() ?? [])].some(
        (id) => (lockWaits.get(id) ?? Infinity) < Date.now() - BRIEF_WAIT_MS,
      );
    const running = entries.filter((entry) => entry.hasSlot && !isHeldUp(entry)).map(({ definition }) => definition);
    const queuedSince = new Map(entries.map((entry) => [entry, entry.queued?.since]));
    for (const entry of entries) entry.queued = undefined;
    let deferrable = entries.filter(
      ({ hasSlot, definition, startedAt }) =>
        hasSlot && definition.isDeferrable && performance.now() - startedAt < RECHECK_MS,
    ).length;
    const takesSlot = (entry: ScheduledJob): boolean => {
      const { definition } = entry;
      const wait =
        slotWait(definition, running) ??
        (definition.isDeferrable && deferrable++ >= MAX_DEFERRABLE ? { reason: 'waits for a free core' } : undefined);
      if (wait) entry.queued = { ...wait, since: queuedSince.get(entry) ?? Date.now() };
      else running.push(definition);
      return !wait;
    };

    // A run that is under way may hold a snapshot, so it goes before any that has yet to start.
    for (const entry of entries) if (entry.resume && takesSlot(entry)) entry.resume();
    const now = Date.now();
    for (const { entry, at } of waiting) if (at <= now && takesSlot(entry)) this.occupy(entry, this.run(entry));
    const next = waiting.find(({ at }) => at > now);
    // Nothing announces that a holder of a slot has begun to wait for a lock.
    const longest = entries.some(({ queued }) => queued) ? RECHECK_MS : MAX_TIMER_MS;
    clearTimeout(this.timer);
    if (next || longest === RECHECK_MS)
      this.timer = setTimeout(this.wake, Math.min((next?.at ?? Infinity) - Date.now(), longest));
  }

  private recovered(entry: ScheduledJob): void {
    if (entry.failure) this.log.info({ job: entry.definition.name }, 'job recovered');
    entry.failures = 0;
    entry.failure = undefined;
  }

  private async run(entry: ScheduledJob): Promise<void> {
    const job = entry.definition.name;
    try {
      await entry.job.run(entry.stop.signal);
      this.recovered(entry);
    } catch (error) {
      if (entry.stop.signal.aborted) return;
      if (!entry.failure || explain(entry.failure.error) !== explain(error))
        this.log.warn({ job, err: error }, 'job failed');
      entry.failure = { error, since: entry.failure?.since ?? Date.now() };
      entry.notBefore = Date.now() + Math.min(FIRST_BACKOFF_MS * 2 ** entry.failures++, MAX_BACKOFF_MS);
    }
  }

  /** The entry stays until its run has ended, so that its successor cannot overlap it. */
  private async retire(entry: ScheduledJob): Promise<void> {
    if (entry.stop.signal.aborted) return entry.running;
    entry.stop.abort(new SqlError('query_canceled', 'the job was stopped'));
    this.hurry(entry);
    await entry.running;
    this.entries.delete(entry.definition.id);
    this.wake();
    await entry.job
      .close?.()
      .catch((error: unknown) =>
        this.log.warn({ job: entry.definition.name, err: error }, 'job did not close cleanly'),
      );
  }

  async stop(): Promise<void> {
    this.stopped = true;
    clearTimeout(this.timer);
    await Promise.all([...this.entries.values()].map((entry) => this.retire(entry)));
  }
}
