// The mirror behind pg_catalog: what it follows, what it refuses, and the life of its process.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

const SLOW = 'SELECT count(*) FROM range(100000000000) WHERE hash(range) = 0';
const OWN = "table_schema NOT IN ('pg_catalog', 'information_schema')";
let server;
let db;

beforeAll(async () => {
  server = await startPenstock({ args: ['--catalog-idle', '3'] });
  db = await server.connect();
  await db.query(`CREATE TABLE t AS SELECT range AS id, hash(range)::text AS v FROM range(300000);
    CREATE DYNAMIC TABLE d AS SELECT id % 10 AS g, count(DISTINCT v) AS n FROM t GROUP BY 1; CREATE TABLE STREAM s ON TABLE t`);
});
afterAll(cleanUp);

function childrenOf({
  child: {
    process: { pid },
  },
}) {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).map(Number);
}

test('dynamic tables and streams are listed, and nothing internal is', async () => {
  expect(await db.rows(`SELECT table_name, table_type FROM information_schema.tables WHERE ${OWN} ORDER BY 1`)).toEqual(
    [
      ['d', 'BASE TABLE'],
      ['s', 'VIEW'],
      ['t', 'BASE TABLE'],
    ],
  );
  expect(
    await db.value(
      `SELECT string_agg(column_name, ' ' ORDER BY table_name, ordinal_position) FROM information_schema.columns WHERE ${OWN}`,
    ),
  ).toBe('g n __change_type __commit_version __commit_timestamp id v id v');
});

test('row counts and sizes are real', async () => {
  await db.query('DELETE FROM t WHERE id < 1000');
  const [[rows, live, size, total]] = await db.rows(
    "SELECT reltuples::int, n_live_tup, pg_table_size(oid), pg_total_relation_size(oid) FROM pg_class JOIN pg_stat_user_tables ON relid = oid WHERE oid = 't'::regclass",
  );
  expect([rows, live]).toEqual(['299000', '299000']);
  expect(Number(size)).toBeGreaterThan(2_000_000);
  expect(Number(total)).toBeGreaterThan(Number(size));
});

test("a query that would read the mirror's empty tables is refused", async () => {
  for (const sql of [
    'SELECT count(*) FROM t, pg_class',
    'SELECT (SELECT count(*) FROM d), pg_backend_pid()',
    "SELECT query_to_xml('SELECT * FROM t', true, true, ''), 1::oid",
  ])
    expect((await db.failure(sql)).code).toBe('0A000');
  expect((await db.failure('WITH gone AS (DELETE FROM pg_class RETURNING 1) SELECT * FROM gone, pg_type')).code).toBe(
    '25006',
  );
  expect(
    await db.value("SELECT pg_class FROM (SELECT 'pg_type' AS pg_class, id FROM t) x, d WHERE id = 5000 LIMIT 1"),
  ).toBe('pg_type');
});

test('an error points into the text that was sent', async () => {
  const text = 'SELECT 1; SELECT nope FROM pg_class';
  expect(await db.failure(text)).toMatchObject({ code: '42703', position: String(text.indexOf('nope') + 1) });
});

test('a transaction sees its own changes, and others do not', async () => {
  const other = await server.connect();
  const found = (client) => client.value("SELECT to_regclass('draft') IS NOT NULL");
  await db.query('BEGIN; CREATE TABLE draft (a int)');
  expect([await found(db), await found(other), await found(db)]).toEqual(['t', 'f', 't']);
  await db.query('ROLLBACK');
  expect(await found(db)).toBe('f');
});

test('names and definitions stay text, whatever they hold', async () => {
  const odd = `"a'b""c; --"`;
  await db.query(`CREATE ROLE ${odd}; CREATE SCHEMA ${odd} AUTHORIZATION ${odd};
    CREATE TABLE ${odd}.${odd} (${odd} serial PRIMARY KEY, l int[] DEFAULT [1, 2] CHECK (list_sum(l) > 0), m map(text, int), h hugeint);
    CREATE TABLE ${odd}."a'b""c; --_pkey" (a int); CREATE VIEW ${odd}.v AS FROM ${odd}.${odd} QUALIFY row_number() OVER () = 1`);
  expect(
    await db.rows(
      'SELECT data_type, column_default FROM information_schema.columns WHERE table_name = table_schema AND ordinal_position > 1 ORDER BY ordinal_position',
    ),
  ).toEqual([
    ['ARRAY', '[1, 2]'],
    ['json', null],
    ['numeric', null],
  ]);
  expect(await db.value("SELECT definition FROM pg_views WHERE viewname = 'v'")).toContain('QUALIFY row_number()');
  await db.query(`DROP SCHEMA ${odd} CASCADE; DROP ROLE ${odd}`);
  expect(await db.value(`SELECT count(*) FROM information_schema.tables WHERE ${OWN}`)).toBe('3');
  expect(server.child.output).not.toContain('could not mirror');
});

test('pg_stat_activity shows statements, which can then be cancelled or ended', async () => {
  const other = await server.connect({ application_name: 'slowpoke' });
  const failure = other.failure(SLOW);
  const mine = "FROM pg_stat_activity WHERE application_name = 'slowpoke'";
  await expect
    .poll(() => db.rows(`SELECT pid, state, query ${mine}`), { timeout: 20_000 })
    .toEqual([[String(other.processID), 'active', SLOW]]);
  expect(await db.value(`SELECT pg_cancel_backend(pid) ${mine}`)).toBe('t');
  expect((await failure).code).toBe('57014');
  await other.query('BEGIN');
  expect(await db.value(`SELECT state ${mine}`)).toBe('idle in transaction');
  await db.query(`SELECT pg_terminate_backend(pid) ${mine}`);
  expect((await until(() => other.lastError)).code).toBe('57P01');
  expect(await db.value('SELECT pg_cancel_backend(999999)')).toBe('f');
});

test('a catalog query that runs away is stopped, and the next one answers', async () => {
  await db.query("SET statement_timeout = '500ms'");
  expect((await db.failure('SELECT count(*) FROM pg_attribute a, pg_attribute b, pg_attribute c')).code).toBe('57014');
  expect(await db.value("RESET statement_timeout; SELECT 't'::regclass")).toBe('t');
});

test.runIf(process.platform === 'linux')('the process stops when idle', async () => {
  await db.query('SELECT 1::oid');
  expect(childrenOf(server)).toHaveLength(1);
  await until(() => childrenOf(server).length === 0);
});

test('OIDs outlast a rename, a restart and the damaged cache of an earlier release', async () => {
  const oids = (table) => db.rows(`SELECT oid, relnamespace, reltype FROM pg_class WHERE relname = '${table}'`);
  const before = await oids('t');
  await db.query('ALTER TABLE t RENAME TO renamed');
  const cache = join(server.dataDir, 'cache');
  mkdirSync(cache);
  writeFileSync(join(cache, 'pg-catalog.tgz'), 'damaged');
  server = await server.restart();
  db = await server.connect();
  expect(await oids('renamed')).toEqual(before);
  expect(before).toHaveLength(1);
});
