// The limits on temporary tables, spilled data and spools. Each refusal leaves the session and the server usable.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { from as copyFrom } from 'pg-copy-streams';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { launchPenstock, startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';

const ENDLESS = 100_000_000_000;
/** Rows of 160 bytes that do not compress. */
const wide = (rows) =>
  `SELECT ${Array.from({ length: 10 }, (_, i) => `gen_random_uuid() AS u${i}`)} FROM range(${rows})`;
const long = (rows) => `SELECT repeat(md5(range::text), 300) AS body FROM range(${rows})`;
const narrow = (rows) => `SELECT range AS id, random() AS a, random() AS b FROM range(${rows})`;
const refusal = (flag) => ({ code: '53400', hint: expect.stringContaining(flag) });
const TABLES = refusal('--temp-table-limit');
let server;
let db;

beforeAll(async () => {
  const args = [
    '--memory-limit',
    '120MB',
    '--temp-table-limit',
    '40MB',
    '--spill-limit',
    '50MB',
    '--spool-limit',
    '4MB',
  ];
  server = await startPenstock({ args });
  db = await server.connect();
  await db.query('CREATE ROLE reader LOGIN');
});
afterAll(cleanUp);

test('temporary tables that are made and dropped in turn use the same room again', async () => {
  for (let i = 0; i < 5; i++)
    for (const statement of [`CREATE TEMP TABLE brief AS ${narrow(850_000)}`, 'DROP TABLE brief'])
      await db.query(statement);
  expect(statSync(join(server.dataDir, 'penstock.duckdb')).size).toBeLessThan(45e6);
});

test('a temporary table is refused while it is being filled', async () => {
  const reader = await server.connect({ user: 'reader' });
  for (const rows of [narrow(ENDLESS), long(ENDLESS)])
    expect(await reader.failure(`CREATE TEMP TABLE hoard AS ${rows}`)).toMatchObject({
      ...TABLES,
      message: 'the limit of 40 MB on temporary tables is reached',
    });
  await reader.query(`CREATE TEMP TABLE hoard AS ${narrow(1000)}`);
  expect(await reader.failure(`INSERT INTO hoard ${narrow(ENDLESS)}`)).toMatchObject(TABLES);
  expect(await reader.value('SELECT count(*) FROM hoard')).toBe('1000');
  await reader.end();
});

test('updates and new columns count too', async () => {
  await db.query("CREATE TEMP TABLE notes AS SELECT range AS id, '' AS note FROM range(6000)");
  const text = 'repeat(md5(random()::text), 250)';
  for (const growth of [`UPDATE notes SET note = ${text}`, `ALTER TABLE notes ADD more text DEFAULT ${text}`])
    expect(await db.failure(growth), growth).toMatchObject(TABLES);
  expect(await db.value('SELECT sum(length(note)) FROM notes')).toBe('0');
  await db.query('DROP TABLE notes');
});

test.each([
  ['committed', 'SELECT 1', 'DROP TABLE pile'],
  ['uncommitted', 'BEGIN', 'ROLLBACK; DROP TABLE pile'],
])('small %s writes add up, and their room comes back', async (_, begin, end) => {
  const [hoarder, other] = [await server.connect(), await server.connect()];
  await hoarder.query(`CREATE TEMP TABLE pile AS ${wide(0)}`);
  await hoarder.query(begin);
  let [writes, error] = [0, undefined];
  while (!error && writes < 40)
    error = await hoarder.query(`INSERT INTO pile ${wide(30_000)}`).then(
      () => void writes++,
      (e) => e,
    );
  expect(error).toMatchObject(TABLES);
  expect(writes).toBeGreaterThan(2);
  expect(writes).toBeLessThan(11);
  await other.query('CREATE TEMP TABLE little AS SELECT 1 AS n');
  await hoarder.query(end);
  await other.query(`CREATE TEMP TABLE large AS ${wide(100_000)}; DISCARD TEMP`);
});

test('a lasting table is not limited, even in a transaction with a temporary one', async () => {
  await db.query(`BEGIN; CREATE TEMP TABLE seed AS SELECT 1 AS n; CREATE TABLE kept AS ${narrow(3_500_000)};
    INSERT INTO seed VALUES (2); COMMIT; INSERT INTO seed VALUES (3)`);
  expect(statSync(join(server.dataDir, 'penstock.duckdb')).size).toBeGreaterThan(40e6);
  await db.query('DROP TABLE kept, seed');
});

test('a query that spills too much is refused', async () => {
  const sorted = `SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY a, b) AS n FROM (${narrow(ENDLESS)}) r) s`;
  expect(await db.failure(sorted)).toMatchObject({
    ...refusal('--spill-limit'),
    message: 'the limit of 50 MB on data that statements have spilled to disk is reached',
  });
  expect(await db.value(`SELECT count(DISTINCT id) FROM (${narrow(100_000)}) r`)).toBe('100000');
});

const SPOOLS = refusal('--spool-limit');
const hold = (name, rows) => `DECLARE ${name} CURSOR WITH HOLD FOR SELECT repeat('x', 100) FROM range(${rows})`;

test('unread results share one limit, and give their room back', async () => {
  const other = await server.connect();
  expect(await db.failure(hold('endless', ENDLESS))).toMatchObject(SPOOLS);
  await other.query(hold('first', 20_000));
  expect(await db.failure(hold('second', 20_000))).toMatchObject(SPOOLS);
  expect((await other.query('FETCH ALL FROM first')).rowCount).toBe(20_000);
  await other.end();
  await until(() => db.query(hold('second', 20_000)).catch(() => false));
  await db.query('CLOSE second');
});

test('a cursor whose rows could not be kept gives none of them', async () => {
  await db.query(`BEGIN; DECLARE lost CURSOR FOR SELECT range FROM range(1000000); SAVEPOINT declared`);
  expect(await db.failure('SELECT 1')).toMatchObject(SPOOLS);
  await db.query('ROLLBACK TO declared');
  expect(await db.failure('FETCH 1 FROM lost')).toMatchObject({ code: '34000' });
  await db.query('ROLLBACK');
});

test('COPY FROM STDIN is refused beyond the limit, and loads nothing', async () => {
  const copy = (megabytes) =>
    pipeline(
      Readable.from(Array.from({ length: megabytes * 10 }, () => `${'x'.repeat(99)}\n`.repeat(1000))),
      db.query(copyFrom('COPY lines FROM STDIN')),
    );
  await db.query('CREATE TABLE lines (line text)');
  await expect(copy(8)).rejects.toMatchObject(SPOOLS);
  for (const _ of [1, 2]) await copy(3);
  expect(await db.value('SELECT count(*) FROM lines')).toBe('60000');
  expect(readdirSync(join(server.dataDir, 'staging'))).toEqual([]);
});

test('a limit must be a size', async () => {
  await launchPenstock({ dataDir: tempFolder(), args: ['--spill-limit', '0GB'] }).prints(/Give a size from 1MB/);
});
