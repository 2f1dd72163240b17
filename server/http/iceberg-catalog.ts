/** The reading half of Iceberg's REST catalog API, under /iceberg. A schema is a namespace. */

import { explain, SqlError } from '../../parser/error.ts';
import { AccessControl } from '../../planner/catalog/access-control.ts';
import { SYSTEM_SCHEMA } from '../../planner/catalog/names.ts';
import { type Catalog, DATABASE } from '../../storage/catalog/catalog.ts';
import type { Publication } from '../../storage/catalog/iceberg.ts';
import type { Schema, StoredTable } from '../../storage/catalog/objects.ts';
import { metadataOf } from '../../storage/iceberg/metadata.ts';
import { positionOf } from '../../storage/transactions/snapshot.ts';
import type { Store } from '../../storage/transactions/store.ts';
import type { SnapshotLeases } from '../objects/clusters/snapshot-leases.ts';
import { grantedSnapshots } from '../objects/iceberg/granted-snapshots.ts';
import { publishNow } from '../objects/iceberg/maintenance.ts';
import { catalogDefaults, tableConfig } from '../objects/iceberg/reader-settings.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { bodyOf, type HttpRequest, type HttpResponse, json, type Route, statusOf } from './exchange.ts';
import { type Logins, TOKEN_SECONDS } from './logins.ts';

const ENDPOINTS = [
  'GET namespaces',
  'GET namespaces/{namespace}',
  'HEAD namespaces/{namespace}',
  'GET namespaces/{namespace}/tables',
  'GET namespaces/{namespace}/tables/{table}',
  'HEAD namespaces/{namespace}/tables/{table}',
];
const EXCEPTIONS: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'NotAuthorized',
  403: 'Forbidden',
  404: 'NoSuchTable',
  503: 'ServiceUnavailable',
};

/** OAuth's client credentials are a role and its password. A client renews a token by exchanging it. */
async function issueToken(request: HttpRequest, logins: Logins): Promise<HttpResponse> {
  const form = new URLSearchParams(await bodyOf(request));
  const [id, subject] = [form.get('client_id'), form.get('subject_token')];
  try {
    const login = subject
      ? logins.byToken(subject)
      : id
        ? await logins.byPassword(request.message, id, form.get('client_secret') ?? '')
        : await logins.of(request.message);
    const type = 'urn:ietf:params:oauth:token-type:access_token';
    return json({
      access_token: logins.tokenFor(login),
      token_type: 'bearer',
      expires_in: TOKEN_SECONDS,
      issued_token_type: type,
    });
  } catch (error) {
    if (!(error instanceof SqlError)) throw error;
    return json({ error: 'invalid_client', error_description: error.message }, 401);
  }
}

function loaded(publication: Publication, config = {}): HttpResponse {
  return json({ 'metadata-location': publication.metadata.at(-1)?.path, metadata: metadataOf(publication), config });
}

export function icebergCatalog(store: Store, scheduler: Scheduler, leases: SnapshotLeases, logins: Logins): Route {
  const load = async (table: StoredTable, since: number, { signal }: HttpRequest): Promise<HttpResponse> => {
    const published = (): Publication | undefined => {
      const whole = positionOf(store.head, table.iceberg?.id, 'iceberg');
      return whole && grantedSnapshots(store.head, whole, since);
    };
    if (!published()) await publishNow(scheduler, table, signal);
    const publication = published();
    if (!publication) throw new SqlError('undefined_table', `table "${table.name}" was dropped`);
    return loaded(publication, tableConfig(store.head.catalog, table));
  };

  const read = async (
    request: HttpRequest,
    access: AccessControl,
    catalog: Catalog,
  ): Promise<HttpResponse | undefined> => {
    const [, , resource, namespace, kind, name, more] = request.path;
    const exists = (reply: () => HttpResponse | Promise<HttpResponse>): HttpResponse | Promise<HttpResponse> =>
      request.method === 'HEAD' ? { status: 204 } : reply();
    if (resource === 'config') {
      if (![DATABASE, ''].includes(request.query.get('warehouse') ?? ''))
        throw new SqlError('invalid_catalog_name', `the only warehouse is ${DATABASE}`);
      const readable = catalog.all('table', 'dynamic table').filter((each) => access.holds(each, 'SELECT'));
      return json({
        defaults: catalogDefaults(catalog, readable),
        overrides: {},
        endpoints: ENDPOINTS.map((each) => each.replace(' ', ' /v1/{prefix}/')),
      });
    }
    if (resource !== 'namespaces' || (kind ?? 'tables') !== 'tables' || more !== undefined) return undefined;
    const lease = namespace === SYSTEM_SCHEMA ? leases.find(name ?? '') : undefined;
    if (lease) return exists(() => loaded(lease));
    const schemas = catalog.all('schema').filter((each) => access.holds(each, 'USAGE') && !catalog.temporaryHome(each));
    const schemaNamed = (wanted: string): Schema => {
      const schema = schemas.find((each) => each.name === wanted);
      if (!schema) throw new SqlError('invalid_schema_name', `namespace "${wanted}" does not exist`);
      return schema;
    };
    const parent = request.query.get('parent');
    if (namespace === undefined)
      return json({ namespaces: parent && schemaNamed(parent) ? [] : schemas.map((each) => [each.name]) });
    if (kind === undefined) {
      const { comment } = schemaNamed(namespace);
      return exists(() => json({ namespace: [namespace], properties: comment ? { comment } : {} }));
    }
    // A table in no namespace is a missing table. Spark relies on that to find metadata tables, such as t.snapshots.
    const schema = name === undefined ? schemaNamed(namespace) : schemas.find((each) => each.name === namespace);
    const tables = catalog
      .all('table', 'dynamic table')
      .filter((each) => each.iceberg && each.schemaId === schema?.id && access.sees(each));
    if (name === undefined)
      return json({ identifiers: tables.map((each) => ({ namespace: [namespace], name: each.name })) });
    const table = tables.find((each) => each.name === name);
    if (!table) throw new SqlError('undefined_table', `Iceberg table "${namespace}.${name}" does not exist`);
    access.require(table, 'SELECT');
    return exists(() => load(table, access.readsSince(table), request));
  };

  return async (request) => {
    const { method, path } = request;
    if (path[0] !== 'iceberg' || path[1] !== 'v1') return undefined;
    if (method === 'POST' && path.slice(2).join('/') === 'oauth/tokens') return issueToken(request, logins);
    try {
      const { user } = await logins.of(request.message);
      // Readers post reports on their scans, and log an error unless those are accepted.
      if (method === 'POST' && path.length === 7 && path[6] === 'metrics') return { status: 204 };
      if (method !== 'GET' && method !== 'HEAD')
        throw new SqlError('insufficient_privilege', 'this catalog is read-only', { hint: 'Write through SQL.' });
      const { catalog } = store.head;
      return await read(request, new AccessControl(catalog, user), catalog);
    } catch (error) {
      if (!(error instanceof SqlError)) throw error;
      const code = statusOf(error);
      const type = `${error.condition === 'invalid_schema_name' ? 'NoSuchNamespace' : EXCEPTIONS[code]}Exception`;
      return json({ error: { message: explain(error), type, code } }, code);
    }
  };
}
