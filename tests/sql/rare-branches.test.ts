// A statement is first tried without the branches that few rows take. A row that takes one still gets its answer, once.
// The server remembers a taken branch by its SQL, so each test reads keys of its own.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

let server: Awaited<ReturnType<typeof startPenstock>>;
let client: Awaited<ReturnType<typeof server.connect>>;

beforeAll(async () => {
  server = await startPenstock();
  client = await server.connect();
});
afterAll(cleanUp);

/** A table whose last row alone needs the rare branch of `body ->> key`. */
async function create(table: string, key: string, count: number): Promise<void> {
  await client.query(`CREATE TABLE ${table} AS SELECT id, ('{"${key}":' || CASE WHEN id = ${count} THEN '1.50' ELSE '2' END || '}')::json AS body
    FROM generate_series(1, ${count}) AS series(id)`);
}

test.for([3, 5000, 20_000])('a query gives each of %i rows once', async (count) => {
  await create(`read${count}`, `k${count}`, count);
  const rows = await client.rows(`SELECT body ->> 'k${count}' FROM read${count}`);
  expect(rows.flat()).toEqual([...Array(count - 1).fill('2'), '1.50']);
});

test('a join of small tables gives all of its many rows', async () => {
  await create('paired', 'pair', 101);
  const rows = await client.rows("SELECT a.body ->> 'pair' FROM paired a, paired b WHERE a.id <= 100");
  expect(rows.flat()).toEqual(Array(10_100).fill('2'));
});

test('a repeated query meets a row that it has not met before', async () => {
  await create('repeated', 'again', 2);
  const read = () => client.value("SELECT body ->> 'again' FROM repeated WHERE id = 1");
  expect([await read(), await read()]).toEqual(['2', '2']);
  await client.query(`UPDATE repeated SET body = '{"again": 1, "again": [3, 4]}'`);
  expect(await read()).toBe('[3, 4]');
});

test('TRY, a transaction block and text that looks like a mark change no answer', async () => {
  await create('guarded', 'guard', 1);
  expect(await client.value("SELECT TRY(body ->> 'guard') FROM guarded")).toBe('1.50');
  await client.query('BEGIN');
  expect(await client.value("SELECT body ->> 'guard' FROM guarded")).toBe('1.50');
  await client.query('COMMIT');
  expect(await client.rows(`SELECT '''/*rare*/x/*end*/' AS "/*rare*/", body ->> 'absent' FROM guarded`)).toEqual([
    ["'/*rare*/x/*end*/", null],
  ]);
});

test('a block keeps its snapshot and its clock, and sees its own writes', async () => {
  await create('blocked', 'block', 2);
  const read = (also = 'id') => client.rows(`SELECT body ->> 'block', ${also} FROM blocked WHERE id = 1`);
  await client.query('BEGIN');
  const began = await client.value('SELECT now()');
  expect([await read(), await read('now()')]).toEqual([[['2', '1']], [['2', began]]]);
  await (await server.connect()).query(`UPDATE blocked SET body = '{"block":3}'`);
  expect(await read()).toEqual([['2', '1']]);
  await client.query(`COMMIT; BEGIN; UPDATE blocked SET body = '{"block":4}'`);
  expect(await read()).toEqual([['4', '1']]);
  await client.query('ROLLBACK');
});

test('a write happens once, and leaves no gap in a numbered column', async () => {
  await client.query('CREATE TABLE copied (value text); CREATE TABLE numbered (id serial, value text)');
  for (const table of ['copied', 'numbered']) {
    await create(`to_${table}`, table, 2);
    await client.query(`INSERT INTO ${table} (value) SELECT body ->> '${table}' FROM to_${table}`);
    expect(await client.rows(`SELECT value FROM ${table} ORDER BY 1`)).toEqual([['1.50'], ['2']]);
  }
  expect(await client.value('SELECT max(id) FROM numbered')).toBe('2');
});

test('a refresh stays incremental, and records no failure', async () => {
  await client.query('CREATE TABLE events (body json, day text, amount numeric)');
  await client.query(`CREATE DYNAMIC TABLE fields TARGET_LAG = '1 hour' REFRESH_MODE = INCREMENTAL AS
    SELECT body ->> 'price' AS price, day::date AS day, sum(amount) / sum(amount / amount) AS mean FROM events GROUP BY 1, 2`);
  await client.query(
    `INSERT INTO events VALUES ('{"price":1.50}', 'March 5, 2024', 70000000), ('{"price":2}', '2024-03-06', 3)`,
  );
  await client.query('REFRESH DYNAMIC TABLE fields');
  expect(await client.rows('SELECT price, day, mean::bigint FROM fields ORDER BY 1')).toEqual([
    ['1.50', '2024-03-05', '70000000'],
    ['2', '2024-03-06', '3'],
  ]);
  expect(
    await client.rows(
      "SELECT refresh_mode FROM sys.refresh_history WHERE state = 'FAILED' OR refresh_mode <> 'NO_DATA' ORDER BY start_time",
    ),
  ).toEqual([['FULL'], ['INCREMENTAL']]);
});
