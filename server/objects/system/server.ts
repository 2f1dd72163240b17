/** The `sys` view of the server itself. */
import { diskUse } from '../../../storage/engine/data-directory.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { VERSION } from '../../version.ts';
import { listView, type ServerFacts, timeOf } from '../system-view.ts';

export function serverFacts(store: Store, sessions: number): ServerFacts {
  const now = Date.now();
  return {
    sessions,
    oldestTransactionMs: now - Math.min(now, ...store.transactions.values()),
    disk: diskUse(store.options.dataDir),
  };
}

export const server = listView((observed) => [observed.server()], {
  release: ['VARCHAR', () => VERSION],
  started_at: ['TIMESTAMPTZ', () => timeOf(Math.round(performance.timeOrigin))],
  version: ['BIGINT', (_, { snapshot }) => snapshot.version],
  sessions: ['INTEGER', ({ sessions }) => sessions],
  oldest_transaction: ['INTERVAL', ({ oldestTransactionMs }) => `${oldestTransactionMs} milliseconds`],
  memory_bytes: ['BIGINT', () => process.memoryUsage.rss()],
  database_bytes: ['BIGINT', ({ disk }) => disk.database],
  disk_free_bytes: ['BIGINT', ({ disk }) => disk.free],
  disk_total_bytes: ['BIGINT', ({ disk }) => disk.total],
});
