// Serial columns, keys, checks and zones where they meet loads, streams, other writers and restarts.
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

const clients = (count) => Promise.all(Array.from({ length: count }, () => server.connect()));

test('fifty clients insert and upsert single rows, and all succeed', async () => {
  await db.query('CREATE TABLE log (id serial PRIMARY KEY, who int); CREATE TABLE hits (page int PRIMARY KEY, n int)');
  const ids = await Promise.all(
    (await clients(50)).map(async (client, who) => {
      const own = [];
      for (let i = 0; i < 4; i++) {
        own.push(Number(await client.value('INSERT INTO log (who) VALUES ($1) RETURNING id', [who])));
        await client.query('INSERT INTO hits VALUES ($1, 1) ON CONFLICT (page) DO UPDATE SET n = hits.n + 1', [i]);
      }
      await client.end();
      return own;
    }),
  );
  expect(ids.flat().sort((a, b) => a - b)).toEqual(Array.from({ length: 200 }, (_, i) => i + 1));
  expect(await db.rows('SELECT DISTINCT n FROM hits')).toEqual([['50']]);
});

test('an upsert in a repeatable read that lost a race says to try again', async () => {
  const [other] = await clients(1);
  await other.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM hits');
  await db.query('INSERT INTO hits VALUES (9, 1)');
  expect((await other.failure('INSERT INTO hits VALUES (9, 1) ON CONFLICT DO NOTHING; COMMIT')).code).toBe('40001');
  await other.end();
});

test('of two repeatable reads that upsert one new key, the second to commit is told to try again', async () => {
  const both = await clients(2);
  for (const each of both)
    await each.query('BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO hits VALUES (77, 1) ON CONFLICT DO NOTHING');
  await both[0].query('COMMIT');
  expect((await both[1].failure('COMMIT')).code).toBe('40001');
});

test.for([
  'ALTER TABLE late ADD UNIQUE (n)',
  'ALTER TABLE late ALTER n TYPE bigint',
  'ALTER TABLE late ADD CHECK (n > 0)',
  'ALTER TABLE late ALTER n SET NOT NULL',
  'TRUNCATE late',
])('an old snapshot cannot %s', async (sql) => {
  const [other] = await clients(1);
  await db.query('DROP TABLE IF EXISTS late; CREATE TABLE late (n int)');
  await other.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM hits');
  await db.query('INSERT INTO late VALUES (-1)');
  expect((await other.failure(`${sql}; COMMIT`)).code).toBe('40001');
  await other.end();
  expect(await db.rows('SELECT n FROM late')).toEqual([['-1']]);
});

test('nor retype a column that has gained a reader', async () => {
  const [other] = await clients(1);
  await other.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM hits');
  await db.query('CREATE DYNAMIC TABLE reader AS SELECT sum(n) FROM late');
  expect((await other.failure('ALTER TABLE late ALTER n TYPE text; COMMIT')).code).toBe('40001');
});

test('a load numbers its rows, and keeps those that break a key or a check as rejects', async () => {
  const folder = server.folder('people');
  folder.put('a.csv', 'mail,code,age\nheld,1,30\nann,1,30\nann,2,30\nbob,3,-1\nbob,4,\n,5,1\n,6,1\n');
  await db.query(`CREATE TABLE people (id serial PRIMARY KEY, mail text UNIQUE, code int UNIQUE, age int CHECK (age >= 0));
    INSERT INTO people (mail) VALUES ('held'); CREATE EXTERNAL VOLUME people LOCATION '${folder.url}'`);
  await db.query('COPY INTO people (mail, code, age) FROM VOLUME people USING CSV ON_ERROR = CONTINUE');
  expect(await db.rows('SELECT id, code FROM people WHERE id > 1 ORDER BY id')).toEqual([
    ['2', '1'],
    ['3', '4'],
    ['4', '5'],
    ['5', '6'],
  ]);
  expect(await db.rows('SELECT raw_text, reason FROM sys.rejects ORDER BY record')).toEqual([
    ['held,1,30', 'duplicate key (held) violates unique constraint "people_mail_key"'],
    ['ann,2,30', 'duplicate key (ann) violates unique constraint "people_mail_key"'],
    ['bob,3,-1', 'new row for relation "people" violates check constraint "people_age_check"'],
  ]);
});

test('streams and dynamic tables follow upserts and savepoints, and not a change of keys', async () => {
  await db.query(`CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 1), (2, 2)`);
  await db.query(`CREATE TABLE STREAM moves ON TABLE stock; CREATE TABLE taken (id int);
    CREATE DYNAMIC TABLE total REFRESH_MODE = INCREMENTAL AS SELECT sum(n) AS n FROM stock`);
  await db.query('INSERT INTO stock VALUES (1, 10), (3, 3) ON CONFLICT (id) DO UPDATE SET n = excluded.n');
  await db.query(
    'BEGIN; SAVEPOINT a; INSERT INTO taken SELECT id FROM moves; DELETE FROM stock; ROLLBACK TO a; COMMIT',
  );
  await db.query('ALTER TABLE stock ADD UNIQUE (n)');
  expect(await db.rows('SELECT __change_type, n FROM moves ORDER BY n')).toEqual([
    ['UPDATE_BEFORE', '1'],
    ['INSERT', '3'],
    ['UPDATE_AFTER', '10'],
  ]);
  expect(await db.value('REFRESH DYNAMIC TABLE total; SELECT n FROM total')).toBe('15');
  expect((await db.failure('ALTER TABLE stock DROP CONSTRAINT stock_pkey')).code).toBe('2BP01');
});

test('a dynamic table keeps the zone that it was made in, and a load its own', async () => {
  const [tokyo] = await clients(1);
  const folder = server.folder('times');
  folder.put('a.csv', 'at\n2024-01-01 20:00:00\n');
  await tokyo.query(`SET TIME ZONE 'Asia/Tokyo'; CREATE TABLE seen (at timestamptz); CREATE EXTERNAL VOLUME times LOCATION '${folder.url}';
    CREATE DYNAMIC TABLE daily REFRESH_MODE = INCREMENTAL AS SELECT at::date AS day, count(*) AS n FROM seen GROUP BY 1`);
  await tokyo.query('COPY INTO seen FROM VOLUME times USING CSV');
  await server.psql('COPY seen FROM STDIN;\n2024-01-02 20:00:00\n\\.\n', { PGTZ: 'Asia/Tokyo' });
  expect(await db.rows('SELECT at FROM seen ORDER BY at')).toEqual([
    ['2024-01-01 20:00:00+00'],
    ['2024-01-02 11:00:00+00'],
  ]);
  expect(await db.rows('REFRESH DYNAMIC TABLE daily; SELECT * FROM daily')).toEqual([['2024-01-02', '2']]);
});

test('a temporary table ends with its session, and nothing lasting can need it', async () => {
  const [other] = await clients(1);
  await db.query('CREATE USER visitor');
  await other.query('SET ROLE visitor; CREATE TEMP TABLE mine (a int); RESET ROLE');
  expect((await other.failure('CREATE VIEW lasting AS SELECT * FROM mine')).code).toBe('42P16');
  expect((await db.failure('DROP ROLE visitor')).code).toBe('2BP01');
  await other.end();
  await expect.poll(() => db.query('DROP ROLE visitor').then(({ command }) => command, String)).toBe('DROP');
});

test('serial numbers go on without a gap after a restart, and never repeat after a crash', async () => {
  const next = async () => Number(await db.value('INSERT INTO log DEFAULT VALUES RETURNING id'));
  const last = await next();
  server = await server.restart();
  db = await server.connect();
  expect(await next()).toBe(last + 1);
  server = await server.restart('SIGKILL');
  db = await server.connect();
  expect(await next()).toBeGreaterThan(last + 1);
});
