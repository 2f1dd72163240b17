// The quicker ways to run a query give the rows that the plain way gives.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

test('the top rows of a large table, wherever they lie', async () => {
  await db.query(`CREATE TABLE e AS SELECT range AS id, timestamp '2026-01-01' + to_seconds(range // 3) AS ts, -range AS back FROM range(400000);
    UPDATE e SET ts = NULL WHERE id IN (5, 200000); DELETE FROM e WHERE id > 399990 OR id < 2;
    INSERT INTO e VALUES (-1, '2020-01-01', 0); UPDATE e SET ts = '2030-01-01' WHERE id = 70000; INSERT INTO e SELECT id + 500000, ts, back FROM e WHERE id BETWEEN 9 AND 30000`);
  for (const rest of [
    '* FROM e ORDER BY ts DESC, id LIMIT 7',
    '* FROM e ORDER BY ts DESC NULLS LAST, id DESC LIMIT 5 OFFSET 3',
    'id FROM e ORDER BY e.ts, id LIMIT 4',
    'id FROM e ORDER BY ts NULLS FIRST, id LIMIT 4',
    'id FROM e WHERE id % 100000 = 7 ORDER BY back LIMIT 3',
    'back AS id FROM e ORDER BY id DESC LIMIT 3',
    '-id AS k FROM e WHERE k < -5 ORDER BY id LIMIT 3',
    'id, count(*) OVER () FROM e ORDER BY id DESC LIMIT 1',
    'id FROM e ORDER BY id DESC LIMIT 1',
  ])
    expect(await db.rows(`SELECT ${rest}`), rest).toEqual(await db.rows(`WITH plain AS (SELECT 1) SELECT ${rest}`));
});

test('a query that has been small gives all its rows once it is not, and follows a change of its table', async () => {
  await db.query('CREATE TABLE grows AS SELECT 1 AS a');
  const read = () => db.rows('SELECT *, a FROM grows');
  for (let i = 0; i < 5; i++) expect(await read()).toEqual([['1', '1']]);
  await db.query("ALTER TABLE grows ADD COLUMN b text DEFAULT 'x'");
  expect(await read()).toEqual([['1', 'x', '1']]);
  await db.query('INSERT INTO grows (a) SELECT range FROM range(5000)');
  expect(await read()).toHaveLength(5001);
});

test('a small query sees one table or the other while they are swapped', async () => {
  const other = await server.connect();
  await db.query('CREATE TABLE swapped AS SELECT 0 AS n');
  let isSwapping = true;
  const swaps = (async () => {
    for (let n = 1; n <= 40; n++) await other.query(`DROP TABLE swapped; CREATE TABLE swapped AS SELECT ${n} AS n`);
    isSwapping = false;
  })();
  const seen = [];
  while (isSwapping) seen.push(Number(await db.value('SELECT n FROM swapped')));
  await swaps;
  expect(seen).toEqual(seen.filter(Number.isInteger).toSorted((a, b) => a - b));
});

test('a copy of a whole table gives each row an identity, and only the columns asked for', async () => {
  const db = await (await startPenstock()).connect();
  await db.query(`CREATE TABLE source AS SELECT i AS id, {'a': i} AS s FROM range(400000) r(i); DELETE FROM source WHERE id % 7 = 0;
    CREATE VIEW whole AS SELECT * FROM source; CREATE TABLE target (id bigint CHECK (id > 0), n serial)`);
  for (const [query, names] of [
    ['SELECT *, 1 AS one FROM whole', 'id,s,one'],
    ['SELECT x.* FROM source x(renamed)', 'renamed,s'],
    ['SELECT s.*, #1 AS id FROM source', 'a,id'],
    ['SELECT * EXCLUDE (s) FROM source', 'id'],
  ]) {
    await db.query(`DROP TABLE IF EXISTS copy PURGE; CREATE TABLE copy AS ${query}`);
    expect((await db.query('FROM copy LIMIT 1')).fields.map(({ name }) => name).join()).toBe(names);
  }
  await db.query(
    'CREATE TABLE packed AS SELECT struct_pack(*COLUMNS(*)) AS all FROM copy; CREATE TABLE rows AS SELECT copy FROM copy',
  );
  expect(await db.rows('SELECT (SELECT min("all") FROM packed), (SELECT min(copy) FROM rows)')).toEqual([
    ['{"id":1}', '{"id":1}'],
  ]);
  await db.query('BEGIN; INSERT INTO source VALUES (400001); INSERT INTO target SELECT id FROM source; COMMIT');
  const merged = await db.query(
    'MERGE INTO target t USING source s ON t.id = s.id WHEN MATCHED AND s.id % 2 = 0 THEN DELETE',
  );
  expect([merged.rowCount, await db.value('SELECT count(*) FROM target')]).toEqual([171428, '171430']);
});
