import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { JobDefinition, Scheduler } from '../../scheduler/scheduler.ts';
import { kindsIn, type ObjectTypes, typeOf } from '../registry.ts';
import { pipelineView } from './pipeline.ts';
import { SamplerJob } from './sampler.ts';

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
