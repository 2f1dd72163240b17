/** The file by which Trino reads this server's Iceberg tables. It names the secrets, and holds none. */
import type { Catalog } from '../../storage/catalog.ts';
import { storageSettings } from '../iceberg/home.ts';

export interface Door {
  /** Absent if the server has no HTTP port. */
  readonly url?: string;
  readonly hasPassword: boolean;
}

const variable = (name: string): string => `\${ENV:${name}}`;

export function catalogFile(catalog: Catalog, name: string, { url, hasPassword }: Door): string {
  const bucket = catalog
    .all('table', 'dynamic table')
    .map((table) => storageSettings(catalog, table))
    .find(Boolean);
  const settings = {
    'connector.name': 'iceberg',
    'iceberg.catalog.type': 'rest',
    'iceberg.rest-catalog.uri': `${url}/iceberg`,
    ...(hasPassword && {
      'iceberg.rest-catalog.security': 'OAUTH2',
      'iceberg.rest-catalog.oauth2.credential': `trino:${variable('PENSTOCK_TRINO_PASSWORD')}`,
    }),
    ...(bucket && {
      'fs.native-s3.enabled': 'true',
      's3.region': 'us-east-1',
      ...bucket,
      ...(bucket['s3.endpoint'] && { 's3.path-style-access': 'true' }),
      's3.aws-access-key': variable('AWS_ACCESS_KEY_ID'),
      's3.aws-secret-key': variable('AWS_SECRET_ACCESS_KEY'),
    }),
  };
  return [`# etc/catalog/${name}.properties`, ...Object.entries(settings).map((pair) => pair.join('='))].join('\n');
}
