// Arrays, rows and char(n) where they enter and leave the server. Their functions are in postgres/parity/.
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { from, to } from 'pg-copy-streams';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { startPostgres } from '../support/services.mjs';

type Client = Awaited<ReturnType<Awaited<ReturnType<typeof startPenstock>>['connect']>>;

const COLUMNS = '(id int, grid int[][], words text[][], flat text[], documents jsonb[], code char(3))';
const ROWS = String.raw`(1, '{{1,2},{3,NULL}}', '{{a,"b c"},{"\"\\","NULL"}}', '{"",NULL,"{x}"}', '{"{\"a\": 1}",2}', 'a'),
  (2, '{}', '{{é}}', '{}', '{}', 'abc'), (3, NULL, NULL, NULL, NULL, NULL)`;

let penstock: Client;
let postgres: Client;

function copied(client: Client, query: string, format: string): Promise<Buffer> {
  return buffer(client.query(to(`COPY (${query}) TO STDOUT (FORMAT ${format})`)));
}

beforeAll(async () => {
  [penstock, postgres] = await Promise.all([
    startPenstock().then((server) => server.connect()),
    startPostgres().then((server) => server.connect()),
  ]);
  for (const client of [penstock, postgres])
    await client.query(`CREATE TABLE t ${COLUMNS}; INSERT INTO t VALUES ${ROWS}`);
});
afterAll(cleanUp);

test('node-postgres sends and gets nested arrays', async () => {
  const grid = [
    [1, 2],
    [3, null],
  ];
  const { rows, fields } = await penstock.query('SELECT grid, $1::text[] AS words FROM t WHERE grid = $2', [
    [['a,b'], ['}']],
    grid,
  ]);
  expect(rows).toEqual([{ grid, words: [['a,b'], ['}']] }]);
  expect(fields.map((field: { dataTypeID: number }) => field.dataTypeID)).toEqual([1007, 1009]);
});

test.for(['text', 'csv', 'binary'])('COPY in %s format writes what Postgres writes, and reads it', async (format) => {
  const query = 'SELECT *, ROW(id, grid, flat) FROM t ORDER BY id';
  expect((await copied(penstock, query, format)).toString('latin1')).toBe(
    (await copied(postgres, query, format)).toString('latin1'),
  );
  await penstock.query(`CREATE TABLE in_${format} ${COLUMNS}`);
  const data = await copied(postgres, 'SELECT * FROM t', format);
  await pipeline(Readable.from([data]), penstock.query(from(`COPY in_${format} FROM STDIN (FORMAT ${format})`)));
  expect(await penstock.rows(`SELECT *, code = 'a' FROM in_${format} ORDER BY id`)).toEqual(
    await postgres.rows("SELECT *, code = 'a' FROM t ORDER BY id"),
  );
});

test('lists of different lengths have a text format and no binary one', async () => {
  const query = 'SELECT [[1], [2, 3]] AS ragged';
  expect((await penstock.query(query)).rows).toEqual([{ ragged: [[1], [2, 3]] }]);
  await expect(copied(penstock, query, 'binary')).rejects.toMatchObject({ code: '2202E' });
});

test('a column takes only arrays of its own dimensions', async () => {
  for (const sql of ["(flat) VALUES ('{{a},{b}}')", '(flat) SELECT words FROM t', "(words) VALUES (ARRAY['a'])"])
    expect((await penstock.failure(`INSERT INTO t ${sql}`)).code, sql).toBe('42804');
});

test('a parameter with trailing blanks finds its char(n), and a dynamic table keeps the type', async () => {
  await penstock.query(
    "CREATE DYNAMIC TABLE codes TARGET_LAG = '1 minute' AS SELECT code, count(*) AS n FROM t GROUP BY code",
  );
  expect(await penstock.rows('SELECT * FROM codes WHERE code = $1', ['a    '])).toEqual([['a  ', '1']]);
  expect(await penstock.rows('SELECT id FROM t WHERE code = ANY($1)', [['a ', 'b']])).toEqual([['1']]);
});
