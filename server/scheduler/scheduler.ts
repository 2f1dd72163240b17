/**
 * Runs every background job under one policy. A job never overlaps itself, backs off when it fails, and is stopped
 * when its definition changes. Jobs are looked at after each commit and when one falls due; nothing polls.
 */
import type { Logger } from 'pino';
import { explain, SqlError } from '../../parser/error.ts';

export interface Job {
  /** When it next wants to run, in milliseconds since 1970. Undefined while it waits for something to happen. */
  nextRun(): number | undefined;
  run(signal: AbortSignal): Promise<void>;
  /** Called once it has stopped for good. */
  close?(): Promise<void>;
  /** For a job that reads Kafka: by partition, how far behind it is. */
  lags?(): ReadonlyMap<number, bigint>;
}

export interface JobDefinition {
  readonly id: number;
  readonly name: string;
  /** The job is started afresh when any of these is no longer the same object. */
  readonly versions: readonly object[];
  /** No more than `maxConcurrency` jobs of one cluster run at once. */
  readonly cluster: { readonly maxConcurrency: number };
  create(wake: () => void): Job;
}

export interface JobStatus {
  readonly running: boolean;
  readonly nextRun?: number;
  /** Why its last run failed. */
  readonly error?: string;
  readonly lags?: ReadonlyMap<number, bigint>;
}

interface Entry {
  readonly definition: JobDefinition;
  readonly job: Job;
  readonly stop: AbortController;
  running?: Promise<void>;
  failures: number;
  notBefore: number;
  error?: string;
}

const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 15_000;
const MAX_TIMER_MS = 3_600_000;

export class Scheduler {
  private readonly entries = new Map<number, Entry>();
  private timer?: NodeJS.Timeout;
  private awake = false;
  private stopped = false;

  /** `definitions` gives the jobs that should exist now. */
  constructor(
    private readonly definitions: () => readonly JobDefinition[],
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

  status(id: number): JobStatus | undefined {
    const entry = this.entries.get(id);
    return (
      entry && {
        running: entry.running !== undefined,
        nextRun: this.dueAt(entry),
        error: entry.error,
        lags: entry.job.lags?.(),
      }
    );
  }

  private dueAt(entry: Entry): number | undefined {
    const wanted = entry.running || entry.stop.signal.aborted ? undefined : entry.job.nextRun();
    return wanted === undefined ? undefined : Math.max(wanted, entry.notBefore);
  }

  private tick(): void {
    const wanted = new Map(this.definitions().map((definition) => [definition.id, definition]));
    for (const [id, entry] of this.entries)
      if (!wanted.get(id)?.versions.every((version, i) => version === entry.definition.versions[i]))
        void this.retire(entry);
    for (const [id, definition] of wanted) {
      if (!this.entries.has(id))
        this.entries.set(id, {
          definition,
          job: definition.create(this.wake),
          stop: new AbortController(),
          failures: 0,
          notBefore: 0,
        });
    }
    const entries = [...this.entries.values()];
    const waiting = entries.map((entry) => ({ entry, at: this.dueAt(entry) ?? Infinity })).sort((a, b) => a.at - b.at);

    clearTimeout(this.timer);
    for (const { entry, at } of waiting) {
      if (at > Date.now()) {
        this.timer = setTimeout(this.wake, Math.min(at - Date.now(), MAX_TIMER_MS));
        break;
      }
      const { cluster } = entry.definition;
      if (
        entries.filter((other) => other.running && other.definition.cluster === cluster).length >=
        cluster.maxConcurrency
      )
        continue;
      entry.running = this.run(entry).finally(() => {
        entry.running = undefined;
        // Going to the back of the line lets others in when every place is taken.
        entry.notBefore = Math.max(entry.notBefore, Date.now());
        this.wake();
      });
    }
  }

  private async run(entry: Entry): Promise<void> {
    const job = entry.definition.name;
    try {
      await entry.job.run(entry.stop.signal);
      if (entry.error) this.log.info({ job }, 'job recovered');
      entry.failures = 0;
      entry.error = undefined;
    } catch (error) {
      if (entry.stop.signal.aborted) return;
      if (entry.error !== explain(error))
        this.log.warn(
          { job, ...(error instanceof SqlError ? { reason: explain(error) } : { err: error }) },
          'job failed',
        );
      entry.error = explain(error);
      entry.notBefore = Date.now() + Math.min(FIRST_BACKOFF_MS * 2 ** entry.failures++, MAX_BACKOFF_MS);
    }
  }

  /** The entry stays until its run has ended, so that its successor cannot overlap it. */
  private async retire(entry: Entry): Promise<void> {
    if (entry.stop.signal.aborted) return entry.running;
    entry.stop.abort(new SqlError('query_canceled', 'the job was stopped'));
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
