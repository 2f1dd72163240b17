// jsonb where it enters and leaves the server. Its operators and functions are in postgres/parity/json*.sql.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

const WRITTEN = '{"bb":[1,2],  "c":"x,y"}';
const PRINTED = '{"c": "x,y", "bb": [1, 2]}';

let server: Awaited<ReturnType<typeof startPenstock>>;
let client: Awaited<ReturnType<typeof server.connect>>;

beforeAll(async () => {
  server = await startPenstock();
  client = await server.connect();
});
afterAll(cleanUp);

test('a parameter is put in order, and the type outlasts a restart', async () => {
  await client.query('CREATE TABLE sent (body jsonb)');
  await client.query('INSERT INTO sent VALUES ($1)', [WRITTEN]);
  server = await server.restart();
  client = await server.connect();
  const { fields, rows } = await client.text('SELECT body FROM sent WHERE body @> $1 AND body = $2', [
    '{"bb":[2]}',
    WRITTEN,
  ]);
  expect([fields[0].dataTypeID, rows]).toEqual([3802, [[PRINTED]]]);
});

test('its binary form starts with a version', async () => {
  const { rows } = await client.text('SELECT $1::text::jsonb', [WRITTEN], { binary: true });
  expect(String(rows[0][0])).toBe(`\x01${PRINTED}`);
});

test('a load puts it in order, and rejects the record that is not JSON', async () => {
  const folder = server.folder('in');
  folder.put('a.csv', `body\n"${WRITTEN.replaceAll('"', '""')}"\n{broken\n`);
  await client.query(`CREATE EXTERNAL VOLUME inbox LOCATION '${folder.url}'`);
  const sources = [
    'VOLUME inbox USING CSV',
    '(SELECT body::jsonb FROM VOLUME inbox (body text) USING CSV OPTIONS (header = true))',
  ];
  for (const [i, source] of sources.entries()) {
    await client.query(`CREATE TABLE loaded${i} (body jsonb); COPY INTO loaded${i} FROM ${source} ON_ERROR = CONTINUE`);
    expect(await client.rows(`SELECT body FROM loaded${i}`), source).toEqual([[PRINTED]]);
  }
});

test.for(['CSV', 'JSON', 'PARQUET'])('it comes back from a %s file as it went in', async (format) => {
  await client.query(`CREATE VOLUME out_${format}; CREATE TABLE back_${format} (id int, body jsonb)`);
  await client.query(
    `COPY INTO VOLUME out_${format} FROM (SELECT 1 AS id, '${WRITTEN}'::jsonb AS body) FILE_FORMAT = (TYPE = ${format})`,
  );
  await client.query(`COPY INTO back_${format} FROM VOLUME out_${format} USING ${format}`);
  expect(await client.rows(`SELECT body FROM back_${format}`)).toEqual([[PRINTED]]);
});

test('parameters are compared by value, and a key in one is never a path', async () => {
  await client.query(`CREATE TABLE asked AS SELECT '{"$.a": 1.50, "a": [2.0]}'::jsonb AS body`);
  const { rows } = await client.text(
    `SELECT body ->> $1, body #>> $2, body -> 'a' ->> $3::int, jsonb_set(body, $2, $4) FROM asked
      WHERE body = $5 AND body -> 'a' IN ($6, $4) AND body > $4 AND body -> 'a' = ANY ($7)`,
    ['$.a', ['a', '0'], 0, '1e2', '{"a":[2],"$.a":1.5}', '[2.00]', ['[2]']],
  );
  expect(rows).toEqual([['1.50', '2.0', '2.0', '{"a": [100], "$.a": 1.50}']]);
});

test('a load keeps the digits of documents, and rejects what jsonb cannot hold', async () => {
  const folder = server.folder('digits');
  const document = '{"n":99999999999999.99,"z":1.50,"e":1e3,"z":2.50}';
  folder.put('a.json', `{"raw":${document},"body":${document}}\n{"body":[1e5000]}\n{"body":["\\u0000"]}\n`);
  await client.query(
    `CREATE EXTERNAL VOLUME digits LOCATION '${folder.url}'; CREATE TABLE digits (raw json, body jsonb)`,
  );
  await client.query('COPY INTO digits FROM VOLUME digits USING JSON ON_ERROR = CONTINUE');
  expect(await client.rows("SELECT raw ->> 'n', raw ->> 'z', raw ->> 'e', body FROM digits")).toEqual([
    ['99999999999999.99', '2.50', '1e3', '{"e": 1000, "n": 99999999999999.99, "z": 2.50}'],
  ]);
  expect(await client.value("SELECT count(*) FROM sys.rejects WHERE reason LIKE '%jsonb cannot hold%'")).toBe('2');
});

test("Singdata's forms, and values whose type cannot be asked for, keep their digits", async () => {
  const rows =
    await client.rows(`SELECT j['a'][0]::string, j['a'][1]::decimal(20,2), get_json_object(j::text, '$.a[0]'),
      list_transform([j], lambda e: e -> 'a' ->> 0), list_transform([j::jsonb], lambda e: e -> 'a' ->> 0)
    FROM (SELECT parse_json('{"a":[1.50,99999999999999.99]}') AS j)`);
  expect(rows).toEqual([['1.50', '99999999999999.99', '1.50', '{1.50}', '{1.50}']]);
});

test('a document that nests too deeply to be searched as text is refused, and never misread', async () => {
  const nested = (levels: number): string => '['.repeat(levels) + ']'.repeat(levels);
  const document = (levels: number): string => `'{"a":${nested(levels)},"b":1.50,"c":"x"}'::json`;
  expect(await client.rows(`SELECT ${document(32)} ->> 'b', ${document(32)} -> 'a', ${document(33)} ->> 'c'`)).toEqual([
    ['1.50', nested(32), 'x'],
  ]);
  for (const query of [`${document(33)} ->> 'b'`, `${document(33)} -> lower('B')`, `* FROM json_each(${document(33)})`])
    await expect(client.query(`SELECT ${query}`), query).rejects.toMatchObject({ code: '54000' });
});

test('jsonb refuses a document so deep that DuckDB would run out of stack', async () => {
  const query = (levels: number): string =>
    `SELECT body @> body FROM (SELECT (repeat('[', ${levels}) || '{"a":1,"a":2}' || repeat(']', ${levels}))::jsonb AS body)`;
  await expect(client.query(query(200_000))).rejects.toMatchObject({ code: '54000' });
  expect(await client.value(query(2000))).toBe('t');
});

test('a dynamic table that groups, joins and ranks jsonb refreshes incrementally', async () => {
  const queries = [
    "SELECT body -> 'a' AS a, count(*) AS n FROM fed GROUP BY 1",
    'SELECT DISTINCT body FROM fed',
    'SELECT count(DISTINCT body) AS n FROM fed',
    'SELECT body FROM fed WHERE id < 3 UNION SELECT body FROM fed WHERE id > 3',
    'SELECT body FROM fed WHERE id < 3 EXCEPT SELECT body FROM fed WHERE id > 3',
    'SELECT a.id, b.id AS other FROM fed AS a JOIN fed AS b ON a.body = b.body',
    'SELECT id, rank() OVER (PARTITION BY id % 2 ORDER BY body) AS place FROM fed',
    'SELECT DISTINCT ON (body) id FROM fed ORDER BY body, id',
    'SELECT id FROM fed ORDER BY body DESC, id LIMIT 2',
  ];
  await client.query(`CREATE TABLE fed (id int, body jsonb); INSERT INTO fed VALUES (1, '{"a":1.0}'), (2, '{"a":9}')`);
  for (const [i, query] of queries.entries())
    await client.query(`CREATE DYNAMIC TABLE fed${i} REFRESH_MODE = INCREMENTAL AS ${query}`);
  for (const change of [`INSERT INTO fed VALUES (3, '{"a":10}'), (4, '{"a":1.00}')`, 'DELETE FROM fed WHERE id = 1']) {
    await client.query(change);
    for (const [i, query] of queries.entries()) {
      await client.query(`REFRESH DYNAMIC TABLE fed${i}`);
      expect((await client.rows(`FROM fed${i}`)).sort(), query).toEqual((await client.rows(query)).sort());
    }
  }
  expect(await client.rows('FROM fed0 ORDER BY a')).toEqual([
    ['1.00', '1'],
    ['9', '1'],
    ['10', '1'],
  ]);
});

test('a long route is followed to a part that keeps its digits', async () => {
  for (const type of ['json', 'jsonb'])
    for (const levels of [4, 15]) {
      const document = `'${'{"a": [0, '.repeat(levels)}1.50${']}'.repeat(levels)}'::${type}`;
      const path = (index: string): string => `'{${Array(levels).fill(`a,${index}`)}}'`;
      const parts = [" -> 'a' -> -1".repeat(levels), `#>> ${path('1')}`, `#>> ${path('-1')}`, `#>> ${path('2')}`];
      expect(await client.rows(`SELECT ${parts.map((part) => `${document} ${part}`)}`)).toEqual([
        ['1.50', '1.50', '1.50', null],
      ]);
    }
});

test('a variant refuses json so deep that DuckDB would run out of stack', async () => {
  await client.query("CREATE TABLE abyss AS SELECT (repeat('[', 200000) || repeat(']', 200000))::json AS body");
  await client.query('CREATE TABLE varied (value variant)');
  for (const [query, code] of [
    ['SELECT body::variant IS NULL FROM abyss', '54000'],
    ['SELECT TRY_CAST(body AS variant) IS NULL FROM abyss', '54000'],
    ['INSERT INTO varied SELECT body FROM abyss', '54000'],
    ['SELECT cast_to_type(body, NULL::variant) IS NULL FROM abyss', '54000'],
    [`SELECT from_json(body, '"VARIANT"') IS NULL FROM abyss`, '54000'],
    ['SELECT ARRAY[body]::variant IS NULL FROM abyss', '0A000'],
  ])
    await expect(client.query(query), query).rejects.toMatchObject({ code });
  expect(await client.value(`SELECT variant_typeof('[[1]]'::json::variant)`)).toBe('ARRAY(1)');
});
