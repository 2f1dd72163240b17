import { statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

const SECOND = `PROPERTIES ('data_retention_days' = '${1 / 86_400}')`;
let server;
let db;
beforeAll(async () => {
  server = await startPenstock({ args: ['--maintenance-interval', '0.1'] });
  db = await server.connect();
});
afterAll(cleanUp);

const expired = (table) =>
  until(async () => (await db.value(`SELECT count(*) FROM table_history('${table}')`)) === '1');

test('a time before creation, or beyond retention, names the earliest one there is', async () => {
  await db.query('CREATE TABLE t (n int); CREATE TABLE STREAM s ON TABLE t');
  const early = await db.failure("SELECT * FROM t TIMESTAMP AS OF now() - interval '1' hour");
  const [, earliest] = /the earliest available is (.*), version/.exec(early.message);
  expect([early.code, await db.rows('SELECT * FROM t TIMESTAMP AS OF $1', [earliest])]).toEqual(['72000', []]);
  await db.query('INSERT INTO t VALUES (1)');
  const [[version, time]] = await db.rows('DESC HISTORY t');
  await db.query(`UPDATE t SET n = 2; ALTER TABLE t SET ${SECOND}`);
  await expired('t');
  for (const point of [`VERSION AS OF ${version}`, `TIMESTAMP AS OF '${time}'`])
    for (const sql of [
      `FROM t ${point}`,
      `RESTORE TABLE t TO ${point}`,
      `CREATE TABLE STREAM late ON TABLE t ${point}`,
    ])
      expect((await db.failure(sql)).message).toContain('the earliest available is');
  expect(await db.rows('FROM t TIMESTAMP AS OF now()')).toEqual([['2']]);
});

test('a stale stream says so, and its remedy works', async () => {
  expect(await db.value("SELECT is_stale FROM sys.streams WHERE name = 's'")).toBe('t');
  expect(await db.failure('FROM s')).toMatchObject({
    code: '72000',
    hint: expect.stringContaining('SHOW_INITIAL_ROWS'),
  });
  expect(
    await db.rows(
      "CREATE OR REPLACE TABLE STREAM s ON TABLE t WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE'); SELECT n FROM s",
    ),
  ).toEqual([['2']]);
});

test('the space of expired history and of dropped tables is used again', async () => {
  const size = () => statSync(join(server.dataDir, 'penstock.duckdb')).size;
  const sizes = [];
  await db.query(`CREATE TABLE churn ${SECOND} AS SELECT md5(range::text) AS v FROM range(300000)`);
  // A checkpoint that one of these queries overlaps frees nothing, so the file may swell for a few rounds. If space were
  // not used again, each round would add to it for good.
  while (sizes.length < 6 || (sizes.at(-1) >= 1.6 * sizes[1] && sizes.length < 20)) {
    await db.query(`UPDATE churn SET v = md5(v); CREATE TABLE spare ${SECOND} AS FROM churn`);
    await db.query('DROP TABLE spare');
    await expired('churn');
    await until(async () => (await db.rows('FROM sys.dropped_tables')).length === 0);
    sizes.push(size());
  }
  expect(sizes.at(-1)).toBeLessThan(1.6 * sizes[1]);
  expect((await db.failure('UNDROP TABLE spare')).code).toBe('42P01');
});

test('clean-up goes on past a table that is being altered', async () => {
  const altering = await server.connect();
  await db.query(`CREATE TABLE altered ${SECOND} AS SELECT 1 AS n; CREATE TABLE beside ${SECOND} AS SELECT 1 AS n`);
  // The branch keeps the history until the ALTER is open.
  await db.query('CREATE BRANCH keeper');
  await db.query('UPDATE altered SET n = 2; UPDATE beside SET n = 2');
  await altering.query('BEGIN; ALTER TABLE altered ADD m int');
  await db.query('DROP BRANCH keeper');
  await expired('beside');
  await altering.query('COMMIT');
  await expired('altered');
  expect(server.child.output).not.toContain('job failed');
});

test('clean-up goes on past a table that is being undropped, and spares it', async () => {
  const undropping = await server.connect();
  // On a busy machine the table may expire before the UNDROP.
  await until(async () => {
    await db.query(`CREATE TABLE back ${SECOND} AS SELECT 7 AS n`);
    await db.query('DROP TABLE back; UPDATE beside SET n = n + 1');
    return undropping.query('ROLLBACK; BEGIN; UNDROP TABLE back').catch(() => false);
  });
  await expired('beside');
  expect(await undropping.value('COMMIT; FROM back')).toBe('7');
});
