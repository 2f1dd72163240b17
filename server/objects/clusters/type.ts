/** Virtual clusters. */

import { listView, NAME, PROVENANCE, visible } from '../system-view.ts';

export const vclusters = listView((observed) => visible(observed, 'vcluster'), {
  name: NAME,
  state: ['VARCHAR', (cluster) => (cluster.suspended ? 'SUSPENDED' : 'RUNNING')],
  max_concurrency: ['INTEGER', (cluster) => cluster.maxConcurrency],
  running_jobs: [
    'INTEGER',
    ({ name }, { catalog, job }) =>
      catalog
        .all('pipe', 'dynamic table', 'task', 'sink')
        .filter((each) => each.cluster === name && job(each.id)?.running).length,
  ],
  type: ['VARCHAR', ({ trino }) => (trino ? 'TRINO' : 'LOCAL')],
  url: ['VARCHAR', ({ trino }) => trino?.url],
  catalog: ['VARCHAR', ({ trino }) => trino?.catalog],
  user_name: ['VARCHAR', ({ trino }) => trino?.user],
  catalog_file: [
    'VARCHAR',
    ({ trino }, { access, catalog, catalogFile }) =>
      trino && access.isSuperuser ? catalogFile(catalog, trino.catalog) : null,
  ],
  ...PROVENANCE,
});
