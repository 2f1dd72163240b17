/** The database itself. It has the view `sys.server`, and the job that cleans up after every table. */

import { DATABASE_ID } from '../../../storage/catalog/catalog.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { diskUse } from '../../../storage/engine/data-directory.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { JobDefinition } from '../../scheduler/scheduler.ts';
import { VERSION } from '../../version.ts';
import { withComment } from '../ddl/options.ts';
import type { ObjectType } from '../object-type.ts';
import { listView, type SystemView, timeOf } from '../system-view.ts';
import { MaintenanceJob } from './maintenance.ts';

function serverView(store: Store, sessions: { readonly size: number }): SystemView {
  const oldestMs = (now: number): number => now - Math.min(now, ...store.transactions.values());
  return listView(() => [diskUse(store.options.dataDir)], {
    release: ['VARCHAR', () => VERSION],
    started_at: ['TIMESTAMPTZ', () => timeOf(Math.round(performance.timeOrigin))],
    version: ['BIGINT', (_, { snapshot }) => snapshot.version],
    sessions: ['INTEGER', () => sessions.size],
    oldest_transaction: ['INTERVAL', () => `${oldestMs(Date.now())} milliseconds`],
    memory_bytes: ['BIGINT', () => process.memoryUsage.rss()],
    database_bytes: ['BIGINT', (disk) => disk.database],
    disk_free_bytes: ['BIGINT', (disk) => disk.free],
    disk_total_bytes: ['BIGINT', (disk) => disk.total],
  });
}

export function databaseType(
  store: Store,
  connectors: Connectors,
  sessions: { readonly size: number },
  maintenanceMs: number,
): ObjectType<'database'> {
  const maintenance: JobDefinition = {
    id: DATABASE_ID,
    name: 'maintenance',
    versions: [],
    cluster: { maxConcurrency: 1 },
    create: () => new MaintenanceJob(store, connectors, maintenanceMs),
  };
  return {
    create: undefined,
    setOptions: withComment,
    suspend: undefined,
    definition: undefined,
    listing: undefined,
    views: { server: serverView(store, sessions) },
    nodes: undefined,
    uses: undefined,
    background: { jobs: () => [maintenance], quiesce: (object) => ({ object }) },
  };
}
