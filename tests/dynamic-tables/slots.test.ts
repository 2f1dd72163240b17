// How jobs share the slots of a vcluster, and what a late job says of its wait.
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { startApi } from '../support/apis.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

const FAST = "TARGET_LAG = '100 milliseconds'";
let server;
let db;
let api;
let release;

beforeAll(async () => {
  [server, api] = await Promise.all([startPenstock(), startApi()]);
  db = await server.connect();
  await db.query(`CREATE API CONNECTION llm ${api.connection} PROVIDER = 'openai' MAX_CONCURRENCY = 32`);
});
afterEach(() => release?.());
afterAll(cleanUp);

const shows = (query, value) => until(async () => (await db.value(query)) === value, `${query} to give ${value}`);
const node = async (name, client = db) =>
  (await client.query('SELECT health, cause FROM sys.pipeline WHERE name = $1', [name])).rows[0];
const says = (name, health, cause, client = db) =>
  expect.poll(() => node(name, client), { timeout: 30_000 }).toEqual({ health, cause });

/** Creates tasks that run until `release` is called, as the API that they call does not answer before. */
async function slowTasks(names, cluster, schedule = '1 second') {
  const held = new Promise((resolve) => (release = resolve));
  api.intercept = () => held;
  for (const name of names)
    await db.query(
      `CREATE TASK ${name} SCHEDULE = '${schedule}' VCLUSTER = '${cluster}' AS SELECT ai_complete('llm:m', '${name}')`,
    );
}

async function flow(name, cluster) {
  const folder = server.folder(name);
  await db.query(`CREATE TABLE ${name} (n int); CREATE EXTERNAL VOLUME ${name}_files LOCATION '${folder.url}';
    CREATE DYNAMIC TABLE ${name}_sum ${FAST} VCLUSTER = '${cluster}' AS SELECT sum(n) AS n FROM ${name}`);
  folder.put('first.json', '{"n":1}\n');
  await db.query(
    `CREATE PIPE ${name}_in VIRTUAL_CLUSTER = '${cluster}' AS COPY INTO ${name} FROM VOLUME ${name}_files USING JSON`,
  );
}

test('slow tasks leave slots for pipes and refreshes, and those left over say whom they wait for', async () => {
  const names = Array.from({ length: 8 }, (_, i) => `slow${i}`);
  await slowTasks(names, 'default');
  await shows("SELECT count(*) FROM sys.pipeline WHERE kind = 'task' AND health = 'late'", '2');
  await flow('passing', 'default');
  await shows('SELECT n FROM passing_sum', '1');
  const running = (await db.rows("SELECT name FROM sys.tasks WHERE state = 'RUNNING' ORDER BY name")).flat();
  expect(running).toHaveLength(6);
  expect(await node(names.find((name) => !running.includes(name)))).toEqual({
    health: 'late',
    cause: `waits for a slot of vcluster default, held by ${running.map((name) => `task public.${name}`).join(', ')}`,
  });
  for (const name of names) await db.query(`DROP TASK ${name}`);
});

test('tasks that users execute leave those slots too', async () => {
  await db.query('CREATE VCLUSTER pair MAX_CONCURRENCY = 2');
  await slowTasks(['asked0', 'asked1'], 'pair', '1 hour');
  const runs = [0, 1].map(async (i) => (await server.connect()).query(`EXECUTE TASK asked${i}`));
  await shows("SELECT running_jobs FROM sys.vclusters WHERE name = 'pair'", '2');
  await flow('beside', 'pair');
  await shows('SELECT n FROM beside_sum', '1');
  release();
  await Promise.all(runs);
});

test('on a vcluster of one slot, a pipe and a table are late and name the holder to those who may see it', async () => {
  await db.query('CREATE VCLUSTER single MAX_CONCURRENCY = 1');
  await slowTasks(['hog'], 'single');
  await shows("SELECT state FROM sys.tasks WHERE name = 'hog'", 'RUNNING');
  await flow('queued', 'single');
  await db.query('INSERT INTO queued VALUES (2); CREATE ROLE viewer LOGIN; GRANT SELECT ON queued_sum TO viewer');
  const cause = 'waits for a slot of vcluster single, held by';
  for (const name of ['queued_in', 'queued_sum']) await says(name, 'late', `${cause} task public.hog`);
  await says('queued_sum', 'late', `${cause} 1 other job`, await server.connect({ user: 'viewer' }));
  expect(
    await db.rows("SELECT state, held_back_by, late_cause FROM sys.dynamic_tables WHERE name = 'queued_sum'"),
  ).toEqual([['PENDING', null, `${cause} task public.hog`]]);
  await db.query('DROP TASK hog');
  await shows('SELECT n FROM queued_sum', '3');
  for (const name of ['queued_in', 'queued_sum']) await says(name, 'ok', null);
});

test('a table says that its own refresh is too slow, and one below it names it', async () => {
  await db.query(`CREATE TABLE sizes (n bigint);
    CREATE DYNAMIC TABLE heavy ${FAST} AS SELECT count(*) AS n FROM sizes a, sizes b, sizes c WHERE hash(a.n + b.n + c.n) = 0;
    CREATE DYNAMIC TABLE below ${FAST} AS SELECT n FROM heavy; INSERT INTO sizes SELECT range FROM range(10000)`);
  const own = /^its refresh takes [\d.]+ s, longer than its target lag of 100 milliseconds$/;
  const above = /^dynamic table public.heavy above it is late: it takes [\d.]+ s to refresh$/;
  await says('heavy', 'late', expect.stringMatching(own));
  await says('below', 'late', expect.stringMatching(above));
  await db.query('DROP DYNAMIC TABLE below; DROP DYNAMIC TABLE heavy');
});

test('jobs that wait for a lock, or for a table that does, leave their slots to others', async () => {
  await db.query('CREATE VCLUSTER locked MAX_CONCURRENCY = 2');
  await flow('stuck', 'locked');
  for (const name of ['stuck_a', 'stuck_b'])
    await db.query(`CREATE DYNAMIC TABLE ${name} ${FAST} VCLUSTER = 'locked' AS SELECT n FROM stuck_sum`);
  await shows('SELECT n FROM stuck_b', '1');
  const holder = await server.connect();
  await holder.query("BEGIN; ALTER DYNAMIC TABLE stuck_sum SET TARGET_LAG = '1 second'");
  await db.query('INSERT INTO stuck VALUES (2)');
  await says('stuck_sum', 'late', `waits for a lock on public.stuck_sum, held by session ${holder.processID}`);
  await flow('free', 'locked');
  await shows('SELECT n FROM free_sum', '1');
  await holder.query('ROLLBACK');
  await shows('SELECT n FROM stuck_b', '3');
});
