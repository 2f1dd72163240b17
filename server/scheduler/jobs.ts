/** Which jobs a catalog calls for. */
import type { Catalog } from '../../storage/catalog.ts';
import type { OpenVolume } from '../../storage/sources/volume.ts';
import type { Store } from '../../storage/store.ts';
import { FilePipeJob } from '../ingest/file-pipe.ts';
import { KafkaPipeJob } from '../ingest/kafka-pipe.ts';
import { RefreshJob } from '../refresh/job.ts';
import type { Refresher } from '../refresh/refresher.ts';
import { MaintenanceJob } from './maintenance.ts';
import type { JobDefinition } from './scheduler.ts';

export function jobDefinitions(
  store: Store,
  refresher: Refresher,
  openVolume: OpenVolume,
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
      if (cluster.suspended) return [];
      if (object.kind === 'dynamic table')
        return object.suspended ? [] : [{ ...identity, create: () => new RefreshJob(store, refresher, object) }];
      const { source } = object;
      if (object.paused) return [];
      return [
        {
          ...identity,
          create: (wake) =>
            source.kind === 'kafka'
              ? new KafkaPipeJob(store, object, source, wake)
              : new FilePipeJob(store, object, source, openVolume),
        },
      ];
    });
  let last: { catalog: Catalog; jobs: JobDefinition[] } | undefined;
  return () => {
    const { catalog } = store.head;
    if (last?.catalog !== catalog) last = { catalog, jobs: [maintenance, ...define(catalog)] };
    return last.jobs;
  };
}
