/** The file by which Trino reads this server's Iceberg tables. It names the secrets, and holds none. */
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import { DEFAULT_REGION } from '../../../storage/connectors/addresses.ts';
import { bucketAccess } from '../iceberg/reader-settings.ts';

export interface HttpEndpoint {
  /** Absent if the server has no HTTP port. */
  readonly url?: string;
  readonly hasPassword: boolean;
}

const variable = (name: string): string => `\${ENV:${name}}`;

export function catalogFile(catalog: Catalog, name: string, { url, hasPassword }: HttpEndpoint): string {
  const bucket = catalog
    .all('table', 'dynamic table')
    .map((table) => bucketAccess(catalog, table))
    .find(Boolean);
  const settings = {
    'connector.name': 'iceberg',
    'iceberg.catalog.type': 'rest',
    'iceberg.rest-catalog.uri': `${url}/iceberg`,
    ...(hasPassword && {
      'iceberg.rest-catalog.security': 'OAUTH2',
      'iceberg.rest-catalog.oauth2.credential': `trino:${variable('PENSTOCK_TRINO_PASSWORD')}`,
    }),
    // Tables in a folder need this. Trino 434 has it on by default, and current releases have it off.
    'fs.hadoop.enabled': 'true',
    ...(bucket && {
      'fs.native-s3.enabled': 'true',
      's3.region': bucket.region ?? process.env.AWS_REGION ?? DEFAULT_REGION,
      ...(bucket.endpoint && { 's3.endpoint': bucket.endpoint, 's3.path-style-access': String(bucket.isPathStyle) }),
      's3.aws-access-key': variable('AWS_ACCESS_KEY_ID'),
      's3.aws-secret-key': variable('AWS_SECRET_ACCESS_KEY'),
    }),
  };
  return [`# etc/catalog/${name}.properties`, ...Object.entries(settings).map((pair) => pair.join('='))].join('\n');
}
