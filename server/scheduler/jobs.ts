/** Which jobs a catalog calls for. */
import type { Catalog } from '../../storage/catalog.ts';
import type { Outside } from '../../storage/sources/outside.ts';
import type { Store } from '../../storage/store.ts';
import { FilePipeJob } from '../ingest/file-pipe.ts';
import { KafkaPipeJob } from '../ingest/kafka-pipe.ts';
import { isHeld, sourceIdOf, stoppage } from '../ingest/pipe-state.ts';
import { RefreshJob } from '../refresh/job.ts';
import type { Refresher } from '../refresh/refresher.ts';
import { MaintenanceJob } from './maintenance.ts';
import type { Job, JobDefinition } from './scheduler.ts';

export function jobDefinitions(
  store: Store,
  refresher: Refresher,
  outside: Outside,
  maintenanceMs: number,
): () => readonly JobDefinition[] {
  const maintenance: JobDefinition = {
    id: 0,
    name: 'maintenance',
    versions: [],
    cluster: { maxConcurrency: 1 },
    create: () => new MaintenanceJob(store, maintenanceMs),
  };
  const define = (catalog: Catalog): JobDefinition[] =>
    catalog.all('pipe', 'dynamic table').flatMap((object): JobDefinition[] => {
      const cluster = catalog.clusterOf(object);
      const identity = {
        id: object.id,
        name: `${object.kind} ${catalog.fullName(object)}`,
        versions: [object, cluster],
        cluster,
      };
      if (object.kind === 'dynamic table')
        return object.suspended || cluster.suspended
          ? []
          : [{ ...identity, create: () => new RefreshJob(store, refresher, object) }];
      if (stoppage(catalog, object)) return [];
      // A pipe starts afresh with new settings of its volume or its connection.
      const read = catalog.find(sourceIdOf(object) ?? -1);
      const versions = [...identity.versions, read, catalog.find(read?.dependsOn[0] ?? -1)];
      const [{ source }, held] = [object, isHeld(catalog, object)];
      const create = (wake: () => void): Job =>
        source.kind === 'kafka'
          ? new KafkaPipeJob(store, outside, object, source, held, wake)
          : new FilePipeJob(store, outside, object, source, held, wake);
      return [{ ...identity, versions, create }];
    });
  let last: { catalog: Catalog; jobs: JobDefinition[] } | undefined;
  return () => {
    const { catalog } = store.head;
    if (last?.catalog !== catalog) last = { catalog, jobs: [maintenance, ...define(catalog)] };
    return last.jobs;
  };
}
