import { DEFAULT_CLUSTER } from '../../../storage/catalog/catalog.ts';
import type { Cluster } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { withSuspended } from '../ddl/background.ts';
import { create } from '../ddl/create.ts';
import type { ObjectType } from '../object-type.ts';
import { NAME, objectView, type SystemView } from '../system-view.ts';
import { objectsOn, planClusterDrop, withClusterOptions } from './commands.ts';
import type { TrinoClient } from './trino-client.ts';

const clustersView = (trinoClient: TrinoClient): SystemView =>
  objectView('vcluster', {
    name: NAME,
    state: ['VARCHAR', (cluster) => (cluster.suspended ? 'SUSPENDED' : 'RUNNING')],
    max_concurrency: ['INTEGER', (cluster) => cluster.maxConcurrency],
    running_jobs: [
      'INTEGER',
      (cluster, { catalog, job }) => objectsOn(catalog, cluster).filter(({ id }) => job(id)?.running).length,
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
    async create(context, statement) {
      await create(context, statement, 'vcluster', async (_, identity) => {
        const { maxConcurrency } = DEFAULT_CLUSTER;
        const plain: Cluster = { kind: 'vcluster', ...identity, maxConcurrency, suspended: false, dependsOn: [] };
        return { object: await withClusterOptions(context, plain, statement.options, trinoClient, connectors) };
      });
      return { tag: 'CREATE VCLUSTER' };
    },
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
    runsAsOwner: false,
    background: undefined,
  };
}
