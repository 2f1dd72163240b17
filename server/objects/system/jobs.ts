import { AccessControl } from '../../../planner/catalog/access-control.ts';
import { ADMINISTRATOR, type Catalog } from '../../../storage/catalog/catalog.ts';
import { META } from '../../../storage/layout/layout.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Job, JobDefinition, Scheduler } from '../../scheduler/scheduler.ts';
import { RATE_WINDOW_MS } from '../node-figures.ts';
import { kindsIn, type ObjectTypes, typeOf } from '../registry.ts';
import type { SystemView } from '../system-view.ts';
import { pipelineView } from './pipeline.ts';

const EVERY_MS = 10_000;

/** Keeps samples of `sys.pipeline`, for the charts. A healthy, idle object leaves no sample. */
class SamplerJob implements Job {
  private ranAt = Date.now();
  private wroteSamples = true;

  constructor(
    private readonly store: Store,
    private readonly scheduler: Scheduler,
    private readonly pipeline: SystemView,
  ) {}

  /** Sampling pauses while the last sample was empty, and there are no recent commits and no failures. */
  nextRun(): number | undefined {
    const { store, scheduler } = this;
    return this.wroteSamples || store.head.time > this.ranAt - RATE_WINDOW_MS || scheduler.hasFailures
      ? this.ranAt + EVERY_MS
      : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    this.ranAt = Date.now();
    const { head: snapshot } = this.store;
    const { catalog } = snapshot;
    const access = new AccessControl(catalog, ADMINISTRATOR);
    const { sql } = this.pipeline(() => ({
      catalog,
      access,
      snapshot,
      writes: [],
      lockWaits: this.store.locks.waits,
      job: (id) => this.scheduler.status(id),
    }));
    const [row] = await this.store.writeAside(
      `INSERT INTO ${META.samples} SELECT now(), id, health, rows_per_second, lag, last_duration FROM (${sql()})
        WHERE health <> 'ok' OR rows_per_second > 0 OR lag > INTERVAL 0 SECOND`,
      signal,
    );
    this.wroteSamples = Number(row?.Count) > 0;
  }
}

/** The id of the sampler's job. No object has it. */
const SAMPLING = -2;

/** Gives the jobs that the newest catalog calls for. */
export function jobDefinitions(store: Store, scheduler: Scheduler, types: ObjectTypes): () => readonly JobDefinition[] {
  const create = (): SamplerJob => new SamplerJob(store, scheduler, pipelineView(types));
  const sampler = { id: SAMPLING, name: 'sampling', versions: [], cluster: { maxConcurrency: 1 }, create };
  let last: { catalog: Catalog; jobs: JobDefinition[] } | undefined;
  return () => {
    const { catalog } = store.head;
    if (last?.catalog !== catalog) {
      const jobs = catalog
        .all(...kindsIn(types))
        .flatMap((object) => typeOf(types, object).background?.jobs(object, catalog) ?? []);
      last = { catalog, jobs: [sampler, ...jobs] };
    }
    return last.jobs;
  };
}
