/** The settings that another engine needs to reach a table's bucket. The engine brings its own keys. */
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import { DEFAULT_REGION, isPathStyle, storeEndpoint } from '../../../storage/connectors/addresses.ts';

interface BucketAccess {
  /** Undefined for Amazon's own S3. */
  readonly endpoint?: string;
  readonly region?: string;
  readonly isPathStyle: boolean;
}

/** Undefined for a table in a folder. */
export function bucketAccess(catalog: Catalog, { iceberg }: StoredTable): BucketAccess | undefined {
  const volume = iceberg?.home && catalog.find(iceberg.home.volumeId);
  if (volume?.kind !== 'volume' || volume.connectionId === undefined) return undefined;
  const connection = catalog.find(volume.connectionId);
  if (connection?.kind !== 'connection') return undefined;
  const store = connection.endpoint;
  return { endpoint: storeEndpoint(store), region: store.settings.region, isPathStyle: isPathStyle(store) };
}

/**
 * The REST catalog's `defaults`, which a reader's own settings override. The endpoint belongs here, as a reader on
 * another network knows the store by another address. There is none if the tables are in several stores.
 */
export function catalogDefaults(catalog: Catalog, tables: readonly StoredTable[]): Record<string, string> {
  const buckets = tables.flatMap((table) => bucketAccess(catalog, table) ?? []);
  const [endpoint, ...others] = new Set(buckets.map((bucket) => bucket.endpoint));
  // A reader with no region would ask Amazon for it, or fail.
  return endpoint && others.length === 0 ? { 's3.endpoint': endpoint, 'client.region': DEFAULT_REGION } : {};
}

/** A table's `config`, which overrides a reader's own settings. It has only what holds from every network. */
export function tableConfig(catalog: Catalog, table: StoredTable): Record<string, string> {
  const { endpoint, region, isPathStyle } = bucketAccess(catalog, table) ?? {};
  return {
    ...(region && { 'client.region': region }),
    // Java's reader takes the first of these, and pyiceberg the second.
    ...(endpoint && {
      's3.path-style-access': String(isPathStyle),
      's3.force-virtual-addressing': String(!isPathStyle),
    }),
  };
}
