import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

let server;
let a;
let b;
const clients = (count) => Promise.all(Array.from({ length: count }, () => server.connect()));
beforeAll(async () => {
  server = await startPenstock({ args: ['--maintenance-interval', '0.2'] });
  [a, b] = await clients(2);
});
afterAll(cleanUp);

test('fifty connections update one row, and none fails or is lost', async () => {
  await a.query('CREATE TABLE counter (id int PRIMARY KEY, n int); INSERT INTO counter VALUES (1, 0)');
  await Promise.all(
    (await clients(50)).map(async (client) => {
      for (let i = 0; i < 3; i++) await client.query('UPDATE counter SET n = n + 1');
      await client.end();
    }),
  );
  expect(await a.rows('SELECT n FROM counter')).toEqual([['150']]);
});

test('a writer that commits after a later one is not skipped by streams or dynamic tables', async () => {
  await a.query(
    'CREATE TABLE t (n int); CREATE TABLE sink (n int); CREATE TABLE STREAM s ON TABLE t; CREATE DYNAMIC TABLE d AS SELECT sum(n) AS total FROM t',
  );
  const catchUp =
    'INSERT INTO sink SELECT n FROM s; REFRESH DYNAMIC TABLE d; SELECT (SELECT sum(n) FROM sink), total FROM d';
  await a.query('BEGIN; INSERT INTO t VALUES (1)');
  await b.query('INSERT INTO t VALUES (10)');
  await b.query('CREATE TABLE STREAM racing ON TABLE t; CREATE DYNAMIC TABLE raced AS SELECT n FROM t');
  expect(await b.rows(catchUp)).toEqual([['10', '10']]);
  await a.query('COMMIT');
  expect(await b.rows(catchUp)).toEqual([['11', '11']]);
  expect(await b.rows('REFRESH DYNAMIC TABLE raced; SELECT (SELECT sum(n) FROM racing), sum(n) FROM raced')).toEqual([
    ['1', '11'],
  ]);
});

test('of two consumers of a stream, only one gets each change', async () => {
  await a.query('TRUNCATE sink; INSERT INTO t VALUES (100)');
  await a.query('BEGIN; SELECT * FROM s');
  await Promise.all((await clients(5)).map((client) => client.query('INSERT INTO sink SELECT n FROM s')));
  expect((await a.failure('INSERT INTO sink SELECT n FROM s')).code).toBe('40001');
  await a.query('ROLLBACK');
  expect(await a.rows('SELECT n FROM sink')).toEqual([['100']]);
});

test('a diamond never mixes two moments of its source', async () => {
  await a.query(`CREATE TABLE src (n int);
    CREATE DYNAMIC TABLE lhs TARGET_LAG = '100 milliseconds' AS SELECT count(*) AS l FROM src;
    CREATE DYNAMIC TABLE rhs TARGET_LAG = DOWNSTREAM AS SELECT count(n) AS r FROM src;
    CREATE DYNAMIC TABLE tip TARGET_LAG = '100 milliseconds' AS SELECT l, r, n FROM lhs, rhs, src WHERE n = l`);
  let written = 0;
  const writer = (async () => {
    while (written < 150) await a.query('INSERT INTO src VALUES ($1)', [++written]);
  })();
  const seen = new Set();
  await until(async () => {
    if (seen.size % 2) await b.query('REFRESH DYNAMIC TABLE tip');
    const rows = await b.rows('SELECT * FROM tip');
    if (seen.size > 0 || rows.length > 0) expect(rows).toEqual([Array(3).fill(rows[0]?.[0])]);
    return rows[0] && seen.add(rows[0][0]).has('150');
  });
  await writer;
  expect(seen.size).toBeGreaterThan(3);
});

test('a suspended dynamic table stands still, holds back those below it, and catches up when resumed', async () => {
  await a.query(
    "ALTER DYNAMIC TABLE lhs SUSPEND; CREATE DYNAMIC TABLE witness TARGET_LAG = '100 milliseconds' AS SELECT max(n) AS n FROM src",
  );
  await a.query('INSERT INTO src VALUES (151)');
  await until(async () => (await a.value('SELECT n FROM witness')) === '151');
  expect(await a.rows('SELECT lhs.l, tip.n FROM lhs, tip')).toEqual([['150', '150']]);
  await a.query('ALTER DYNAMIC TABLE lhs RESUME');
  await until(async () => (await a.value('SELECT n FROM tip')) === '151');
});

test('concurrent DDL never leaves two objects of one name, or one whose source is gone', async () => {
  const outcomes = await Promise.allSettled(
    (await clients(6)).map((client) => client.query('CREATE TABLE once (n int)')),
  );
  expect(outcomes.map((outcome) => outcome.reason?.code).sort()).toEqual([...Array(5).fill('42P07'), undefined]);
  await a.query('BEGIN; CREATE VIEW orphan AS SELECT * FROM once');
  expect((await b.failure('SELECT * FROM orphan')).code).toBe('42P01');
  await b.query('DROP TABLE once');
  expect((await a.failure('COMMIT')).code).toBe('40001');
});

test('expired history makes a stream an error and costs a dynamic table one FULL refresh', async () => {
  await a.query(
    `CREATE TABLE brief (n int) PROPERTIES ('data_retention_days' = '0'); INSERT INTO brief VALUES (1), (2)`,
  );
  await a.query(
    'CREATE TABLE STREAM unread ON TABLE brief; CREATE DYNAMIC TABLE total AS SELECT sum(n) AS n FROM brief',
  );
  await a.query('DELETE FROM brief WHERE n = 1');
  await until(async () => (await a.value("SELECT is_stale FROM sys.streams WHERE name = 'unread'")) === 't');
  expect(await a.failure('SELECT * FROM unread')).toMatchObject({
    code: '72000',
    hint: expect.stringContaining('CREATE OR REPLACE'),
  });
  expect(await a.rows('REFRESH DYNAMIC TABLE total; SELECT n FROM total')).toEqual([['2']]);
  expect((await a.query('SHOW DYNAMIC TABLE REFRESH HISTORY FOR total LIMIT 1')).rows).toMatchObject([
    { refresh_mode: 'FULL', refresh_mode_reason: 'the history of public.brief has expired' },
  ]);
  expect(await a.rows('BEGIN; CREATE OR REPLACE TABLE STREAM unread ON TABLE brief; SELECT * FROM unread')).toEqual([]);
  await a.query('COMMIT');
});

test('clean-up keeps what the slowest consumer of a dynamic table needs', async () => {
  await a.query('CREATE TABLE STREAM slow ON TABLE total');
  for (const n of [10, 100]) await a.query(`INSERT INTO brief VALUES (${n}); REFRESH DYNAMIC TABLE total`);
  await until(async () => (await a.value("SELECT is_stale FROM sys.streams WHERE name = 'unread'")) === 't');
  await a.query('CREATE OR REPLACE TABLE STREAM unread ON TABLE brief');
  await a.query('INSERT INTO brief VALUES (0)');
  await until(async () => (await a.value("SELECT is_stale FROM sys.streams WHERE name = 'unread'")) === 't');
  expect(await a.rows('SELECT __change_type, n FROM slow ORDER BY 1')).toEqual([
    ['DELETE', '2'],
    ['INSERT', '112'],
  ]);
});

test('a consumer created beside a write to its table has nothing waiting, and does not go stale', async () => {
  await a.query(`CREATE TABLE born (n int) PROPERTIES ('data_retention_days' = '0'); CREATE TABLE STREAM early ON TABLE born; INSERT INTO born VALUES (1);
    CREATE TABLE STREAM beside ON TABLE born; CREATE DYNAMIC TABLE quiet TARGET_LAG = '100 milliseconds' AS SELECT n FROM born`);
  await until(async () => (await a.value("SELECT is_stale FROM sys.streams WHERE name = 'early'")) === 't');
  expect(await a.rows('SELECT * FROM beside')).toEqual([]);
  const modes = () => a.rows("SELECT refresh_mode FROM sys.refresh_history WHERE name = 'quiet' ORDER BY start_time");
  await until(async () => (await modes()).length > 1);
  expect(await modes()).toEqual([['FULL'], ['NO_DATA']]);
});
