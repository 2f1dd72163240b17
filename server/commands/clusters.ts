/** A cluster is a named limit on how many background jobs run at once. */

import { unsupported } from '../../parser/error.ts';
import type { CreateCluster, Option } from '../../parser/statement.ts';
import { type Names, resolveSpelled } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import { type Catalog, DEFAULT_CLUSTER } from '../../storage/catalog.ts';
import type { Cluster, ObjectOf } from '../../storage/objects.ts';
import type { Call, Completion } from './call.ts';
import { create, stillNeeded } from './create.ts';

const RULES = {
  known: ['max_concurrency', 'comment'],
  missing: ['type', 'url', 'query_runtime_limit_in_second'],
  hints:
    'vcluster_type vcluster_size min_vcluster_size max_vcluster_size auto_suspend_in_second auto_resume query_resource_limit_ratio min_replicas max_replicas preload_tables'.split(
      ' ',
    ),
} as const;

/** The cluster that an option names, or `otherwise`. */
export function clusterName(names: Names, written: string | undefined, otherwise: string): string {
  return resolveSpelled(names, written ?? otherwise, 'vcluster').name;
}

export function withClusterOptions(cluster: Cluster, given: readonly Option[], { notice }: Call): Cluster {
  const options = new Options(given, RULES, notice);
  return {
    ...cluster,
    maxConcurrency: Math.floor(options.number('max_concurrency', 1, 64) ?? cluster.maxConcurrency),
    comment: options.text('comment') ?? cluster.comment,
  };
}

export async function createCluster(call: Call, statement: CreateCluster): Promise<Completion> {
  await create(call, statement, 'vcluster', (_, place) => ({
    object: withClusterOptions(
      { kind: 'vcluster', ...place, maxConcurrency: DEFAULT_CLUSTER.maxConcurrency, suspended: false, dependsOn: [] },
      statement.options,
      call,
    ),
  }));
  return { tag: 'CREATE VCLUSTER' };
}

/** What must move to the default cluster if this one is dropped. Without FORCE, nothing may. */
export function tenantsOf(
  catalog: Catalog,
  cluster: Cluster,
  force: boolean,
): ObjectOf<'pipe' | 'dynamic table' | 'task' | 'sink'>[] {
  if (cluster.name === DEFAULT_CLUSTER.name) throw unsupported('dropping the default vcluster');
  const tenants = catalog
    .all('pipe', 'dynamic table', 'task', 'sink')
    .filter((object) => object.cluster === cluster.name);
  if (tenants.length === 0 || force) return tenants;
  throw stillNeeded(catalog, `drop vcluster ${cluster.name}`, tenants, 'With FORCE they move to the default vcluster.');
}
