/** Virtual clusters. */

import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { withSuspended } from '../ddl/background.ts';
import type { ObjectType } from '../object-type.ts';
import { NAME, objectView, type SystemView } from '../system-view.ts';
import { createCluster, planClusterDrop, tenantsOf, withClusterOptions } from './commands.ts';
import type { TrinoClient } from './trino-client.ts';

const clustersView = (trinoClient: TrinoClient): SystemView =>
  objectView('vcluster', {
    name: NAME,
    state: ['VARCHAR', (cluster) => (cluster.suspended ? 'SUSPENDED' : 'RUNNING')],
    max_concurrency: ['INTEGER', (cluster) => cluster.maxConcurrency],
    running_jobs: [
      'INTEGER',
      (cluster, { catalog, job }) => tenantsOf(catalog, cluster).filter(({ id }) => job(id)?.running).length,
    ],
    type: ['VARCHAR', ({ trino }) => (trino ? 'TRINO' : 'LOCAL')],
    url: ['VARCHAR', ({ trino }) => trino?.url],
    catalog: ['VARCHAR', ({ trino }) => trino?.catalog],
    user_name: ['VARCHAR', ({ trino }) => trino?.user],
    catalog_file: [
      'VARCHAR',
      ({ trino }, { access, catalog }) =>
        trino && access.isSuperuser ? trinoClient.catalogFile(catalog, trino.catalog) : null,
    ],
  });

export function clusterType(trinoClient: TrinoClient, connectors: Connectors): ObjectType<'vcluster'> {
  return {
    create: (context, statement) => createCluster(context, statement, trinoClient, connectors),
    setOptions: (context, cluster, options) => withClusterOptions(context, cluster, options, trinoClient, connectors),
    suspend: withSuspended,
    planDrop: planClusterDrop,
    definition: undefined,
    listing: {
      from: 'sys.vclusters',
      show: 'name, state, max_concurrency, running_jobs, comment, type',
      facts: 'state, max_concurrency, running_jobs, type, url, catalog, user_name, catalog_file',
      order: 'name',
    },
    views: { vclusters: clustersView(trinoClient) },
    nodes: undefined,
    uses: undefined,
    background: undefined,
  };
}
