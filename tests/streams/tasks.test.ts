import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

const eventually = (sql) => expect.poll(async () => (await db.rows(sql)).join(' '), { timeout: 30_000 });
const history = (name, columns = 'state') =>
  `SELECT ${columns} FROM sys.task_history WHERE name = '${name}' ORDER BY start_time`;
const runs = (name, count) => until(async () => (await db.rows(history(name))).length >= count);

test('a commit triggers a task, which finds names as its creator did, and its child follows', async () => {
  await db.query(`CREATE SCHEMA etl; SET search_path = etl; CREATE TABLE source (n int); CREATE TABLE target (n int CHECK (n > 0)); CREATE TABLE STREAM s ON TABLE source;
    CREATE DYNAMIC TABLE total AS SELECT sum(n) AS n FROM target;
    CREATE TASK mover WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO target SELECT n FROM s WHERE __change_type <> 'DELETE' AND __change_type <> 'UPDATE_BEFORE';
    CREATE TASK summer AFTER mover AS REFRESH DYNAMIC TABLE total; RESET search_path`);
  await db.query('INSERT INTO etl.source VALUES (1), (2)');
  await eventually('SELECT n FROM etl.total').toBe('3');
  await eventually(history('summer', 'result')).toBe('REFRESH DYNAMIC TABLE');
  expect(await db.rows(history('mover', 'state, result, run_trigger'))).toEqual([
    ['SUCCEEDED', 'INSERT 0 2', 'SYSTEM_SCHEDULED'],
  ]);
  expect((await db.failure('DROP TASK etl.mover')).message).toContain('task etl.summer');
});

test('a failed run leaves its stream, holds back its child, and is tried again', async () => {
  await db.query('INSERT INTO etl.source VALUES (-5)');
  await runs('mover', 3);
  expect((await db.rows(history('mover', 'state, error_code, error_message')))[1]).toEqual([
    'FAILED',
    '23514',
    expect.stringContaining('target_n_check'),
  ]);
  expect(await db.rows("SELECT state, (SELECT n FROM etl.s) FROM sys.tasks WHERE name = 'mover'")).toEqual([
    ['FAILING', '-5'],
  ]);
  expect(await db.rows(history('summer'))).toHaveLength(1);
  await db.query('UPDATE etl.source SET n = 5 WHERE n < 0');
  await eventually('SELECT n FROM etl.total').toBe('8');
});

test('a suspended task waits, across a crash too, and EXECUTE TASK runs it all the same', async () => {
  await db.query('ALTER TASK etl.mover SUSPEND; ALTER TASK etl.summer SUSPEND');
  await db.query('INSERT INTO etl.source VALUES (10)');
  await db.query('EXECUTE TASK etl.mover');
  await db.query('EXECUTE TASK etl.mover');
  expect(db.notices.slice(-2).map(({ message }) => message)).toEqual([
    'the task ran: INSERT 0 1',
    'the task was skipped, as its condition is not true',
  ]);
  await db.query('INSERT INTO etl.source VALUES (100)');
  server = await server.restart('SIGKILL');
  db = await server.connect();
  await db.query('ALTER TASK etl.summer RESUME');
  await eventually('SELECT n FROM etl.total').toBe('18');
  await db.query('ALTER TASK etl.mover RESUME');
  await eventually('SELECT n FROM etl.total').toBe('118');
});

test('intervals and cron fire, and a slow task never overlaps itself', async () => {
  await db.query(`CREATE TASK slow SCHEDULE = '1 SECOND' AS SELECT pg_sleep(1.3);
    CREATE TASK even SCHEDULE = 'USING CRON */2 * * * * * Asia/Tokyo' AS SELECT 1;
    CREATE TASK yearly SCHEDULE = 'USING CRON 30 9 1 1 * Asia/Tokyo' AS SELECT 1;
    CREATE TASK idle SCHEDULE = '1 second' WHEN SYSTEM$STREAM_HAS_DATA('etl.s') AS SELECT 1`);
  await Promise.all([runs('slow', 3)]);
  expect(
    await db.value(
      "SELECT bool_and(start_time >= before) FROM (SELECT start_time, lag(end_time) OVER (ORDER BY start_time) AS before FROM sys.task_history WHERE name = 'slow')",
    ),
  ).toBe('t');
  expect((await db.rows(history('even', 'result')))[0]).toEqual(['SELECT 1']);
  expect(await db.value("SELECT next_run FROM sys.tasks WHERE name = 'yearly'")).toMatch(/-01-01 00:30:00\+00$/);
  expect(await db.rows(history('idle'))).toEqual([['SKIPPED']]);
  const sql = await db.value('SHOW CREATE TASK idle');
  // By itself, the DROP is tried again if a run of one of the tasks commits first.
  await db.query('DROP TASK slow, even, idle');
  await db.query(sql);
  expect(await db.value('SHOW CREATE TASK idle')).toBe(sql);
});

test("a task that does not consume runs once for each change, and a MERGE's warning is kept", async () => {
  await db.query(`CREATE TABLE a (n int); INSERT INTO a VALUES (1); CREATE TABLE b (n int); CREATE TABLE STREAM seen ON TABLE a; CREATE TABLE STREAM merged ON TABLE a;
    CREATE TASK watcher WHEN SYSTEM$STREAM_HAS_DATA('seen') AS SELECT * FROM seen;
    CREATE TASK merger WHEN SYSTEM$STREAM_HAS_DATA('merged') AS MERGE INTO b USING merged s ON b.n = s.n WHEN MATCHED THEN DELETE`);
  for (const count of [1, 2]) {
    await db.query('UPDATE a SET n = n + 1');
    await runs('watcher', count);
    await runs('merger', count);
  }
  expect(await db.rows(history('watcher'))).toHaveLength(2);
  expect(await db.value(history('merger', 'warnings'))).toContain('consumed 1 stream row');
});

test("a task loads files, and runs with its owner's rights", async () => {
  const folder = server.folder('drop');
  folder.put('a.csv', '7\n');
  await db.query(
    `CREATE USER eng; CREATE SCHEMA eng AUTHORIZATION eng; CREATE EXTERNAL VOLUME drop LOCATION '${folder.url}'; GRANT READ ON VOLUME drop TO eng`,
  );
  const eng = await server.connect({ user: 'eng' });
  await eng.query('CREATE TABLE loaded (n int); CREATE TASK loader AS COPY INTO loaded FROM VOLUME drop USING CSV');
  await eng.query('EXECUTE TASK loader');
  expect(await eng.value('SELECT n FROM loaded')).toBe('7');
  await db.query('REVOKE READ ON VOLUME drop FROM eng');
  expect((await db.failure('EXECUTE TASK eng.loader')).code).toBe('42501');
  for (const sql of [
    'EXECUTE TASK watcher',
    'CREATE TASK thief AFTER watcher AS SELECT 1',
    'CREATE TASK thief AS DELETE FROM a',
  ])
    expect((await eng.failure(sql)).code).toBe('42501');
  expect(await eng.rows('SELECT DISTINCT name FROM sys.task_history')).toEqual([['loader']]);
});

test('options may follow the condition', async () => {
  await db.query(
    `CREATE TASK noted WHEN SYSTEM$STREAM_HAS_DATA('merged') VCLUSTER = 'default' COMMENT 'why' SCHEDULE = '1 DAY' AS SELECT 1`,
  );
  const sql = await db.value('SHOW CREATE TASK noted');
  await db.query(`DROP TASK noted; ${sql}`);
  expect(await db.rows("SELECT condition, comment, schedule FROM sys.tasks WHERE name = 'noted'")).toEqual([
    ["SYSTEM$STREAM_HAS_DATA('merged')", 'why', '1 DAY'],
  ]);
});

test.for([
  ["SCHEDULE = '500 milliseconds' AS SELECT 1", '22023'],
  ["SCHEDULE = 'USING CRON 61 * * * * UTC' AS SELECT 1", '22023'],
  ["SCHEDULE = 'USING CRON * * * * * Mars/Base' AS SELECT 1", '22023'],
  ["SCHEDULE = 'USING CRON 0 0 30 2 * UTC' AS SELECT 1", '22023'],
  ["SCHEDULE = '1 MINUTE' AFTER watcher AS SELECT 1", '22023'],
  ['WHEN true AS SELECT 1', '42P17'],
  ["WHEN SYSTEM$STREAM_HAS_DATA('a') AS SELECT 1", '42809'],
  ['AS INSERT INTO missing VALUES (1)', '42P01'],
  ['AS BEGIN', '0A000'],
])('CREATE TASK t %s is refused', async ([rest, code]) => {
  expect((await db.failure(`CREATE TASK t ${rest}`)).code).toBe(code);
});

test('a run by hand that succeeds ends a failure', async () => {
  await db.query(
    `CREATE TABLE divisor AS SELECT 0 AS n; CREATE TASK head AS SELECT 1; CREATE TASK divider AFTER head AS SELECT 1 / n FROM divisor`,
  );
  await db.query('EXECUTE TASK head');
  const state = () => db.value("SELECT state FROM sys.tasks WHERE name = 'divider'");
  await expect.poll(state).toBe('FAILING');
  await db.query('UPDATE divisor SET n = 1');
  await db.query('EXECUTE TASK divider');
  expect(await state()).not.toBe('FAILING');
});
