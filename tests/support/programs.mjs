// Where the outside programs that tests and benchmarks use are found.
import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

export const TOOLS = process.env.PENSTOCK_TEST_TOOLS ?? join(homedir(), '.cache', 'penstock', 'services');

export const PROGRAMS = {
  kcat: { apt: 'kcat', use: 'Kafka' },
  minio: { conda: 'minio-server', use: 'S3' },
  moto_server: { conda: 'moto=5.1.22 flask flask-cors', use: 'SQS' },
  openssl: { apt: 'openssl', use: 'TLS' },
  psql: { apt: 'postgresql-client', conda: 'postgresql', use: 'psql' },
  initdb: { apt: 'postgresql', conda: 'postgresql', use: 'PostgreSQL' },
  prlimit: { apt: 'util-linux', use: 'full-disk' },
};

/** Debian keeps PostgreSQL's server programs off the PATH. */
const DEBIAN_POSTGRES = '/usr/lib/postgresql';

export function findProgram(name) {
  const postgres = existsSync(DEBIAN_POSTGRES)
    ? readdirSync(DEBIAN_POSTGRES).map((version) => join(DEBIAN_POSTGRES, version, 'bin'))
    : [];
  const folders = [...(process.env.PATH ?? '').split(delimiter), join(TOOLS, 'bin'), ...postgres];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/** Whether tests that need a program can run. Under CI none may be skipped. */
export function available(...names) {
  const missing = names.filter((name) => !findProgram(name));
  if (missing.length > 0 && process.env.CI === 'true') throw new Error(`missing under CI: ${missing.join(', ')}`);
  return missing.length === 0;
}
