// EXPLAIN ANALYZE of a refresh, as far as tests/sql/scripts/explain.sql cannot record it.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { PHYSICAL } from '../support/physical-names.mjs';
import { cleanUp } from '../support/processes.mjs';
import { COLUMNS, scenario, TABLES } from '../support/queries.mjs';

type Server = Awaited<ReturnType<typeof startPenstock>>;

let server: Server;
let db: Awaited<ReturnType<Server['connect']>>;

async function analyzed(table: string, options = '', client = db): Promise<string> {
  return (await client.rows(`EXPLAIN (ANALYZE${options}) REFRESH DYNAMIC TABLE ${table}`)).join('\n');
}

async function expectNoProfiling(): Promise<void> {
  await db.query('SELECT sum(amount) FROM sales');
  expect(readdirSync(join(server.dataDir, 'staging'))).toEqual([]);
}

beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
  await db.query(`CREATE TABLE sales (region int, amount int); INSERT INTO sales VALUES (1, 10), (2, 20)`);
  await db.query(`CREATE DYNAMIC TABLE totals REFRESH_MODE = INCREMENTAL AS
    SELECT region, sum(amount) AS total FROM sales GROUP BY region`);
});
afterAll(cleanUp);

test('it refreshes upstream first, and shows what the history has of its own table', async () => {
  await db.query('CREATE DYNAMIC TABLE best REFRESH_MODE = INCREMENTAL AS SELECT max(total) FROM totals');
  await db.query('INSERT INTO sales VALUES (1, 30)');
  const text = await analyzed('best');
  expect(await db.value('SELECT * FROM best')).toBe('40');
  expect(text).toMatch(
    /^Mode: INCREMENTAL\nReason: 2 source rows changed\nSource public.totals: 1 inserted, 1 deleted\n/,
  );
  expect(text).toMatch(/^Statement \d: aggregate, and write public.best {2}\(time=[\d.]+ ms\)$/m);
  expect(text).toMatch(/Seq Scan on public.totals .*\(actual rows=1 time=[\d.]+ ms\)/);
  expect(text).not.toMatch(/sales|SQL/);
  const times = ['waiting', 'running', 'committing'].map((name) => `round(extract(epoch FROM ${name}) * 1000)::int`);
  const [[trigger, waiting, running, committing]] = await db.rows(
    `SELECT refresh_trigger, ${times} FROM sys.refresh_history WHERE name = 'best' ORDER BY start_time DESC`,
  );
  expect([trigger, ...text.split('\n').slice(-5)]).toEqual([
    'MANUAL',
    'Rows Inserted: 1',
    'Rows Deleted: 1',
    `Waiting Time: ${waiting}.000 ms`,
    `Running Time: ${running}.000 ms`,
    `Committing Time: ${committing}.000 ms`,
  ]);
  await expectNoProfiling();
});

test('the extended protocol runs it once, and describing it runs nothing', async () => {
  const text = 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) REFRESH DYNAMIC TABLE totals';
  await db.query('INSERT INTO sales VALUES (3, 5)');
  const described = await new Promise((resolve, reject) => {
    let columns: unknown;
    db.query({
      submit(connection) {
        connection.parse({ text });
        connection.describe({ type: 'S' });
        connection.bind({});
        connection.describe({ type: 'P' });
        connection.sync();
      },
      handleRowDescription: ({ fields }: { fields: unknown }) => (columns = fields),
      handleError: reject,
      handleReadyForQuery: () => resolve(columns),
    });
  });
  expect(described).toMatchObject([{ name: 'QUERY PLAN', dataTypeID: 114 }]);
  expect(await db.value('SELECT count(*) FROM totals')).toBe('2');

  const { command, rows } = await db.query({ name: 'analyzed', text });
  const [report] = rows[0]['QUERY PLAN'];
  expect(command).toBe('EXPLAIN');
  expect(report).toMatchObject({
    Mode: 'INCREMENTAL',
    Sources: [{ 'Relation Name': 'public.sales', 'Rows Inserted': 1, 'Rows Deleted': 0 }],
    'Rows Inserted': 1,
    'Committing Time': expect.any(Number),
  });
  expect(report.Statements.at(-1)).toMatchObject({
    SQL: expect.stringMatching(/INTO data\.t\d+/),
    Plan: { 'Actual Rows': 1 },
  });
});

test('it is refused where a refresh is, and in a task', async () => {
  const statement = 'EXPLAIN ANALYZE REFRESH DYNAMIC TABLE totals';
  expect(await db.failure(`BEGIN; ${statement}`)).toMatchObject({
    code: '25001',
    message: 'REFRESH DYNAMIC TABLE cannot run inside a transaction block',
  });
  await db.query('ROLLBACK');
  expect((await db.failure(`CREATE TASK measure AS ${statement}`)).message).toContain('this statement in a task');
});

test('a failure or a timeout leaves no connection profiled', async () => {
  await db.query(`CREATE TABLE numbers (n bigint); CREATE TABLE texts (t text)`);
  await db.query('CREATE DYNAMIC TABLE parsed AS SELECT t::int FROM texts');
  await db.query('CREATE DYNAMIC TABLE endless AS SELECT sum(a.n * b.n % 7) FROM numbers a, numbers b');
  await db.query(`INSERT INTO texts VALUES ('x'); INSERT INTO numbers SELECT * FROM range(600000)`);
  expect((await db.failure('EXPLAIN ANALYZE REFRESH DYNAMIC TABLE parsed')).code).toBe('22P02');
  await expectNoProfiling();
  const client = await server.connect();
  await client.query("SET statement_timeout = '500ms'");
  expect((await client.failure('EXPLAIN ANALYZE REFRESH DYNAMIC TABLE endless')).code).toBe('57014');
  await db.query('DROP DYNAMIC TABLE endless');
  await expectNoProfiling();
});

test('only the attempt that committed shows', async () => {
  await db.query('CREATE TABLE bodies (body text)');
  await db.query(`CREATE DYNAMIC TABLE prices REFRESH_MODE = INCREMENTAL AS
    SELECT body::json ->> 'price' FROM (SELECT DISTINCT body FROM bodies) seen UNION ALL SELECT 'none'`);
  const purposes = (text: string) => text.match(/^Statement .*/gm);
  await db.query(`INSERT INTO bodies VALUES ('{"price": 2}')`);
  const first = await analyzed('prices', ', VERBOSE, TIMING OFF');
  // A fraction needs a branch of the last statement that the first attempt leaves out.
  await db.query(`INSERT INTO bodies VALUES ('{"price": 1.50}')`);
  const second = await analyzed('prices', ', VERBOSE, TIMING OFF');
  expect(purposes(first)).toContain('Statement 1: distinct');
  expect([first, second].map((text) => /program_limit_exceeded:[\da-f]{40}/.test(text))).toEqual([true, false]);
  expect(purposes(second)).toEqual(purposes(first));
});

test('an owner sees no work on rows that are hidden from it', async () => {
  await db.query(`CREATE VIEW large AS SELECT region FROM sales WHERE amount > 15;
    CREATE ROLE analyst; GRANT SELECT ON large TO analyst; GRANT CREATE ON SCHEMA public TO analyst`);
  const analyst = await server.connect();
  await analyst.query('SET ROLE analyst');
  await analyst.query('CREATE DYNAMIC TABLE whole REFRESH_MODE = FULL AS SELECT * FROM large');
  await analyst.query('CREATE DYNAMIC TABLE changes REFRESH_MODE = INCREMENTAL AS SELECT * FROM large');
  await db.query('INSERT INTO sales VALUES (4, 1), (4, 99)');
  expect((await analyzed('whole', ', VERBOSE, SUMMARY OFF', analyst)).split('\n')).toEqual([
    'Mode: FULL',
    'Reason: REFRESH_MODE is FULL',
    'Plan Hidden: the query reads rows that this role may see only in part',
    'Rows Inserted: 1',
    'Rows Deleted: 0',
  ]);
  expect(await analyzed('changes', ', VERBOSE, FORMAT JSON', analyst)).not.toMatch(/sales|SQL|Statements/);

  // A grant opens the table's present rows, but not its history.
  await db.query('GRANT SELECT ON sales TO analyst; INSERT INTO sales VALUES (5, 99)');
  expect(await analyzed('whole', '', analyst)).toContain('Seq Scan on public.sales');
  expect(await analyzed('changes', '', analyst)).toContain('Plan Hidden');
});

test('no physical name shows, whatever the query and the mode', { timeout: 300_000 }, async () => {
  const scenarios = fc.sample(scenario, { seed: 1, numRuns: 20 });
  const insert = (from: number) =>
    TABLES.map(
      (table, i) => `INSERT INTO ${table} VALUES ${scenarios.slice(from, from + 2).map(({ rows }) => rows[i])}`,
    );
  await db.query([...TABLES.map((table) => `CREATE TABLE ${table} ${COLUMNS}`), ...insert(0)].join(';'));
  const tables = scenarios.flatMap(({ queries: [query] }, i) =>
    ['INCREMENTAL', 'FULL'].map((mode) => ({ name: `shape_${i}_${mode}`, mode, query })),
  );
  for (const { name, mode, query } of tables)
    await db.query(`CREATE DYNAMIC TABLE ${name} REFRESH_MODE = ${mode} AS ${query}`);
  await db.query([...TABLES.map((table) => `DELETE FROM ${table}`), ...insert(1)].join(';'));
  for (const { name, mode, query } of tables) {
    const text = await analyzed(name);
    expect(text, query).toMatch(new RegExp(`^Mode: ${mode}\n.*Seq Scan on`, 's'));
    expect(text, query).not.toMatch(PHYSICAL);
  }
});

test("its keys and conditions have their own columns' names, whatever the places of those columns", async () => {
  await db.query(`CREATE TABLE shops (code int, city text); INSERT INTO shops VALUES (1, 'a'), (2, 'b');
    CREATE DYNAMIC TABLE by_city REFRESH_MODE = INCREMENTAL PROPERTIES ('data_retention_days' = '1') AS
    SELECT amount % 2 AS parity, city, sum(amount) AS total FROM sales JOIN shops ON code = region GROUP BY 1, 2`);
  await db.query('UPDATE sales SET amount = amount + 1 WHERE region = 2');
  const lines = (await analyzed('by_city')).match(/(?<=Condition: |Group Key: ).*/g);
  expect(lines).toContain('parity, city');
  expect(lines.filter((line) => line.includes('code'))).toEqual([
    expect.stringMatching(/^(code = region|region = code)$/),
  ]);
});
