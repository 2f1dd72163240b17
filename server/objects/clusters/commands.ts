/** A cluster is a named limit on how many background jobs run at once, and may name a Trino to compute on. */

import { unsupported } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { type Catalog, DEFAULT_CLUSTER } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, Cluster, TrinoSettings } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { StatementContext } from '../../execution/context.ts';
import { checkNoDependents } from '../ddl/dependents.ts';
import type { TrinoClient } from './trino-client.ts';

const TRINO = ['url', 'catalog', 'user', 'password', 'validate'] as const;
const RULES = {
  known: ['max_concurrency', 'comment', 'type', ...TRINO],
  missing: ['query_runtime_limit_in_second'],
  hints:
    'vcluster_type vcluster_size min_vcluster_size max_vcluster_size auto_suspend_in_second auto_resume query_resource_limit_ratio min_replicas max_replicas preload_tables'.split(
      ' ',
    ),
} as const;

type ClusterOptions = Options<(typeof RULES.known)[number]>;

function trinoOf(options: ClusterOptions, old: TrinoSettings | undefined, connectors: Connectors): TrinoSettings {
  const [url, password] = [old ? (options.text('url') ?? old.url) : options.required('url'), options.text('password')];
  const address = URL.canParse(url) ? new URL(url) : undefined;
  if (!address || !/^https?:$/.test(address.protocol) || address.username || address.password || address.search)
    throw options.invalid('url', "is written 'http://host:port', with no user or password");
  const [catalog, user] = [
    old ? (options.text('catalog') ?? old.catalog) : options.required('catalog'),
    options.text('user') ?? old?.user ?? 'penstock',
  ];
  if (!/^[\w-]+$/.test(catalog))
    throw options.invalid('catalog', 'may hold only letters, digits, dashes and underscores');
  if (!/^[!-~]+$/.test(user)) throw options.invalid('user', 'must be printable ASCII, with no space');
  // The stored password must not be sent to another host.
  if (old?.sealed && url !== old.url && password === undefined)
    throw options.invalid('password', 'must be given again with a new URL');
  return {
    url,
    catalog,
    user,
    sealed: password === undefined ? old?.sealed : password ? connectors.sealPassword(password) : undefined,
  };
}

export async function withClusterOptions(
  context: StatementContext,
  cluster: Cluster,
  given: readonly Option[],
  trinoClient: TrinoClient,
  connectors: Connectors,
): Promise<Cluster> {
  const { catalog, signal } = context.transaction;
  const options: ClusterOptions = new Options(given, RULES, context.notice);
  const isTrino = (options.choice('type', ['LOCAL', 'TRINO']) ?? (cluster.trino ? 'TRINO' : 'LOCAL')) === 'TRINO';
  const changed = TRINO.find((name) => options.text(name) !== undefined);
  if (changed && !isTrino) throw options.invalid(changed, 'applies only to a vcluster of TYPE = TRINO');
  if (isTrino && cluster.name === DEFAULT_CLUSTER.name)
    throw options.invalid('type', 'of the default vcluster is always LOCAL');
  if (changed) context.names(catalog).access.requireSuperuser('say where a vcluster runs');
  const trino = isTrino ? trinoOf(options, cluster.trino, connectors) : undefined;
  if (trino && changed && options.boolean('validate') !== false)
    await trinoClient.check(cluster.name, trino, catalog, signal);
  return {
    ...cluster,
    trino,
    maxConcurrency: Math.floor(options.number('max_concurrency', 1, 64) ?? cluster.maxConcurrency),
    comment: options.text('comment') ?? cluster.comment,
  };
}

/** The objects that are assigned to a cluster. */
export function objectsOn(catalog: Catalog, { name }: Cluster): CatalogObject[] {
  return catalog.objects.filter((object) => 'cluster' in object && object.cluster === name);
}

/** With FORCE, a dropped cluster's objects move to the default cluster. Without it, the cluster must have none. */
export function planClusterDrop(cluster: Cluster, catalog: Catalog, { force }: { force: boolean }): CatalogObject[] {
  if (cluster.name === DEFAULT_CLUSTER.name) throw unsupported('dropping the default vcluster');
  const assigned = objectsOn(catalog, cluster);
  const hint = 'With FORCE they move to the default vcluster.';
  if (!force) checkNoDependents(catalog, `drop vcluster ${cluster.name}`, assigned, hint);
  return assigned.map((each) => ({ ...each, cluster: DEFAULT_CLUSTER.name }));
}
