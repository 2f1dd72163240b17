// Where the outside programs that tests and benchmarks use are found.
import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

export const TOOLS = process.env.PENSTOCK_TEST_TOOLS ?? join(homedir(), '.cache', 'penstock', 'services');

/**
 * They are installed in this order. One that is `alone` needs an environment of its own, and is found at that path in
 * it. One that `needs` others is of no use without them.
 */
export const PROGRAMS = {
  kcat: { apt: 'kcat', use: 'Kafka' },
  minio: { conda: 'minio-server', use: 'S3' },
  moto_server: { conda: 'moto=5.1.22 flask flask-cors', use: 'SQS' },
  openssl: { apt: 'openssl', use: 'TLS' },
  psql: { apt: 'postgresql-client', conda: 'postgresql', use: 'psql' },
  initdb: { apt: 'postgresql', conda: 'postgresql', use: 'PostgreSQL' },
  pgbench: { apt: 'postgresql', conda: 'postgresql', use: 'pgbench' },
  prlimit: { apt: 'util-linux', use: 'full-disk' },
  javac: { apt: 'default-jdk-headless', use: 'JDBC' },
  java: { apt: 'default-jdk-headless', use: 'Kafka' },
  mvn: { apt: 'maven', use: 'Kafka' },
  kafka: { maven: 'kafka-pom.xml', alone: 'kafka_2.13-4.4.0.jar', needs: ['java', 'kcat'], use: 'Kafka' },
  debezium: {
    maven: 'debezium-pom.xml',
    alone: 'debezium-embedded-3.7.1.Final.jar',
    needs: ['java', 'javac', 'initdb'],
    use: 'Debezium',
  },
  'postgresql.jar': { apt: 'libpostgresql-jdbc-java', use: 'JDBC' },
  isql: { apt: 'unixodbc', use: 'ODBC' },
  'psqlodbcw.so': { apt: 'odbc-postgresql', use: 'ODBC' },
  psycopg2: { apt: 'python3-psycopg2', use: 'psycopg2' },
  psycopg: { apt: 'python3-psycopg', use: 'psycopg' },
  asyncpg: { apt: 'python3-asyncpg', use: 'asyncpg' },
  sqlalchemy: { apt: 'python3-sqlalchemy', use: 'SQLAlchemy' },
  chromium: { apt: 'chromium', use: 'console' },
  pyiceberg: { conda: 'python=3.13 pyiceberg=0.11.1 pyarrow', alone: 'bin/python', use: 'Iceberg' },
  trino: { conda: 'trino-server=434', alone: 'opt/trino-server', use: 'Trino' },
};

/** Debian's own, which is the one that sees the packages above. */
export const PYTHON = '/usr/bin/python3';

const inEach = (parent, name) =>
  existsSync(parent) ? readdirSync(parent).map((each) => join(parent, each, name)) : [];

/** Where Debian keeps drivers, and PostgreSQL's server programs. */
const offPath = () => [
  ...inEach('/usr/lib/postgresql', 'bin'),
  ...inEach('/usr/lib', 'odbc'),
  '/usr/share/java',
  '/usr/lib/python3/dist-packages',
];

export const environmentOf = (name) => (PROGRAMS[name]?.alone ? `${TOOLS}-${name}` : TOOLS);

export function findProgram(name) {
  if (PROGRAMS[name]?.alone) return [join(environmentOf(name), PROGRAMS[name].alone)].find(existsSync);
  const folders = [...(process.env.PATH ?? '').split(delimiter), join(TOOLS, 'bin'), ...offPath()];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/** Whether tests that need a program can run. Under CI none may be skipped. */
export function available(...names) {
  const missing = names
    .flatMap((name) => [name, ...(PROGRAMS[name]?.needs ?? [])])
    .filter((name) => !findProgram(name));
  if (missing.length > 0 && process.env.CI === 'true') throw new Error(`missing under CI: ${missing.join(', ')}`);
  return missing.length === 0;
}
