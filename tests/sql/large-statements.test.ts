// Statements that are large enough to take the paths for long lists and wide tables. Small ones say what is right.
import { buffer } from 'node:stream/consumers';
import { to } from 'pg-copy-streams';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { seeded } from '../support/random.mjs';

type Client = Awaited<ReturnType<Awaited<ReturnType<typeof startPenstock>>['connect']>>;

const NUMBERS = `0|-0|-0.0|7|-7|007|1.5|2.5|-2.5|1.005|0.1|32767|32768|2147483647|2147483648|-2147483648|9223372036854775807
  |9223372036854775808|-9223372036854775808|123456789012.123456|0.30000000000000004|123.45678901234567891|1e3|1.5e-7|1e300
  |1e-300|1e999|1_000|0x1F|.5|'12'|' 12 '|'1.50'|'1e2'|'NaN'|'-Infinity'|'x'|''|'3'::int|4::bigint|'1.25'::numeric
  |'1.1'::float8|1 + 1|true|0.1234567890123456789`;
const TEXTS = String.raw`''|'a'|'it''s'|'abc   '|'abcdef'|'é😀'|E'a\nb\\'|$$"$$|'NULL'|1.50|-3|1e3|true|'a '::char(3)|'abcdef'::varchar(2)
  |'x'::text|upper('a')|E'\0'|(SELECT 'q')|nothing|max('a')|row_number() OVER ()`;
const TIMES = `'2024-02-29'|'2023-02-29'|'2024-01-02 03:04:05.678901'|'1999-01-02 03:04:05.9999995'|'2024-01-02T03:04:05+05:30'
  |'Jan 8 1999'|'0044-03-15 BC'|'infinity'|'epoch'|'2024-06-01 12:00 America/New_York'|'24:00:00'|'4:05 pm'|'04:05:06+02'|'x'|5
  |DATE '2020-01-01'|DATE '2020-01-02'|'2020-01-01 10:00:00.5'::timestamp|CAST('2020-01-01 10:00+03' AS timestamptz)
  |'2020-01-01 10:00:00.55'::timestamptz(1)`;
const DOCUMENTS = String.raw`'{"b": 1, "a": [1.50, 1e2], "b": 2}'|'null'|'"\u00e9"'|' [ ] '|'{'|'"\u0000"'|'{"a":1}'::jsonb|'{"z":1, "a":2}'::json|1`;
const ARRAYS = String.raw`'{}'|'{1}'|'{1,NULL,3}'|'{NULL}'|'{ 1 , "2" }'|'{1.5}'|'{{1,2},{3,4}}'|'{a,"b\"c","NULL",""}'|'{1'|ARRAY[1,2]|ARRAY[1.25,NULL]|ARRAY['7']`;
const CELLS: readonly (readonly [types: string, cells: string])[] = [
  ['smallint DEFAULT 4 + 1|bigint|real|float8|numeric|numeric(6,2)|serial', NUMBERS],
  ["text DEFAULT 'd'|varchar(3)|char(4)|bpchar", TEXTS],
  ['date|timestamp|timestamptz|timestamp(0)|time|timetz', TIMES],
  ['interval', `'1 day'|'1.5 months'|'P1Y2M'|'-1 02:03:04'|'x'|INTERVAL '3' hour|'2 hours'::interval`],
  ['boolean', `true|false|'t'|' yes '|'of'|'maybe'|1|'on'::boolean`],
  ['uuid', `'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'|'A0EEBC999C0B4EF8BB6D6BB9BD380A11'|'x'|1`],
  ['bytea', String.raw`'\x00ff'|'\x'|'a\\b\001'|'é'|'\xf'|'\x41'::bytea`],
  ['bit(3)|varbit', `B'101'|'011'|'1'|'2'`],
  ['json|jsonb', DOCUMENTS],
  ['int[]|text[]|numeric(4,1)[]|int[][]|jsonb[]|varchar(1)[]', ARRAYS],
];

/** The header of a binary COPY, and the count and the length before its first cell. */
const BINARY_COPY_START = 25;

let client: Client;

function parts(list: string): string[] {
  return list.split('|').map((part) => part.trim());
}

function times<T>(count: number, item: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, i) => item(i));
}

/** The rows of a statement, or else its SQLSTATE. */
function outcome(sql: string, values?: unknown[]): Promise<string[][] | string> {
  return client.rows(sql, values).catch((error: { code: string }) => error.code);
}

beforeAll(async () => {
  client = await (await startPenstock()).connect();
  await client.query("SET TimeZone = 'Asia/Kolkata'");
});
afterAll(cleanUp);

describe('a large INSERT stores and refuses what small ones do', () => {
  const cases = CELLS.flatMap(([types, cells]) => parts(types).map((type) => [type, parts(cells)] as const));
  test.each(cases)('%s', async (type, written) => {
    const [random, shown] = [seeded(16), type === 'bpchar' ? 'v::text' : 'v'];
    await client.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v ${type})`);
    const insert = (cells: readonly string[], values?: unknown[]): ReturnType<typeof outcome> =>
      outcome(`INSERT INTO t VALUES ${cells.map((cell, i) => `(${i}, ${cell})`)} RETURNING ${shown}`, values);
    const good = new Map<string, string[] | undefined>();
    const bad = new Map<string, string>();
    for (const cell of [...written, 'NULL', ...(type === 'serial' ? [] : ['DEFAULT'])]) {
      const small = await insert([cell]);
      if (typeof small === 'string') bad.set(cell, small);
      else good.set(cell, small[0]);
    }
    expect(good.size).toBeGreaterThan(2);
    const cells = [...good.keys(), ...times(150, (): string => random.pick([...good.keys()]))];
    const expected = cells.map((cell) => good.get(cell));
    expect(await insert(cells)).toEqual(expected);
    const values: string[] = [];
    const asParameter = (cell: string): string =>
      /^'[^']*'$/.test(cell) ? `$${values.push(cell.slice(1, -1))}` : cell;
    expect(await insert(cells.map(asParameter), values)).toEqual(expected);
    for (const [cell, code] of bad) {
      const others = times(150, () => cells[0] ?? '');
      expect([cell, await insert(others.with(random.between(0, 149), cell))]).toEqual([cell, code]);
    }
  });
});

test('a large INSERT keeps its order, numbers its rows, and evaluates each call for its own row', async () => {
  await client.query(
    'CREATE TABLE o (id serial, k int PRIMARY KEY, s text, u uuid DEFAULT gen_random_uuid(), r float8)',
  );
  const rows = times(
    3000,
    (i) =>
      `(${i % 2500}, ${i % 20 ? `'s${i}'` : `lower('S${i}')`}, ${i % 100 ? 'random()' : '(SELECT random() FROM w)'})`,
  );
  const sql = `WITH w AS (SELECT 1) INSERT INTO o (k, s, r) VALUES ${rows} ON CONFLICT`;
  expect(await client.rows(`${sql} DO NOTHING RETURNING id, s`)).toEqual(times(2500, (i) => [`${i + 1}`, `s${i}`]));
  expect(await client.rows('SELECT count(DISTINCT u), count(DISTINCT r) FROM o')).toEqual([['2500', '2500']]);
  expect(await outcome(`${sql} (k) DO UPDATE SET s = excluded.s`)).toBe('21000');
  expect(
    await outcome(`INSERT INTO o (k, s) VALUES ${times(300, (i) => (i === 200 ? '(1), (2, 3, 4)' : "(1, 'a')"))}`),
  ).toBe('42601');
  await client.query('CREATE TABLE g (id int GENERATED ALWAYS AS IDENTITY, v int)');
  expect(await outcome(`INSERT INTO g VALUES ${times(300, (i) => `(${i === 200 ? 5 : 'DEFAULT'}, 1)`)}`)).toBe('428C9');
});

test('parameters of declared types are converted as in a small INSERT', async () => {
  const given = { 23: '-7', 20: '70000', 1700: '2.505', 701: '2.5', 700: '0.1', 25: '12', 16: 't' };
  await client.query('CREATE TABLE typed (i int, n numeric(8,2), d float8, r real, s text)');
  for (const [oid, value] of Object.entries(given)) {
    const insert = (count: number): Promise<unknown> =>
      client
        .text(`INSERT INTO typed VALUES ${times(count, () => '($1, $1, $1, $1, $1)')} RETURNING *`, [value], {
          // node-postgres takes the declared types and the parsers of results from one option.
          types: Object.assign([Number(oid)], { getTypeParser: () => String }),
        })
        .then(
          ({ rows }: { rows: unknown[] }) => rows.at(-1),
          ({ code }: { code: string }) => code,
        );
    expect([oid, await insert(60)]).toEqual([oid, await insert(1)]);
  }
});

test('a prepared INSERT of many rows is described, and runs twice', async () => {
  await client.query('CREATE TABLE p (id int, data bytea, s text)');
  const text = `INSERT INTO p VALUES ${times(500, (i) => `($${3 * i + 1}, $${3 * i + 2}, $${3 * i + 3}::text)`)} RETURNING data`;
  for (const start of [0, 500]) {
    // A binary value is read by the type that is inferred for it.
    const values = times(500, (i) => [start + i, Buffer.from('\\x41'), Buffer.from('\\')]).flat();
    expect((await client.query({ name: 'many', text, values })).rowCount).toBe(500);
  }
  expect(await client.rows('SELECT count(DISTINCT id), data, s FROM p GROUP BY 2, 3')).toEqual([
    ['1000', '\\x5c783431', '\\'],
  ]);
});

test('an INSERT takes many long arrays', async () => {
  const vector = (row) => `ARRAY[${times(1536, (i) => (i - row) / 4)}]${row % 2 ? '::real[]' : ''}`;
  await client.query('CREATE TABLE embeddings (id int, v real[])');
  await client.query(`INSERT INTO embeddings VALUES ${times(80, (row) => `(${row}, ${vector(row)})`)}`);
  expect(
    await client.value('SELECT count(*) FROM embeddings WHERE v[1] = -id / 4.0 AND v[1536] = (1535 - id) / 4.0'),
  ).toBe('80');
});

test('a long list may stand in a TRY', async () => {
  expect(await client.value(`SELECT try(i IN (${times(6000, (i) => i)})) FROM (VALUES (7)) v (i)`)).toBe('t');
});

test('array parameters of 120,000 items are searched and unnested', async () => {
  const ids = times(120_000, (i) => 2 * i);
  await client.query('CREATE TABLE a (id int, s text)');
  await client.query('INSERT INTO a SELECT * FROM unnest($1::int[], $2::text[])', [
    ids,
    ids.map((id) => (id ? `"${id}\\` : null)),
  ]);
  expect(await client.rows('SELECT count(*), count(s), max(s) FROM a WHERE id = ANY($1)', [ids.slice(0, -1)])).toEqual([
    ['119999', '119998', '"99998\\'],
  ]);
});

describe('a long list answers as a short one does', () => {
  const lists: readonly (readonly [type: string, items: string, probes: string])[] = [
    ['int', '1|-2|3000000000|NULL::int', '1|2|NULL'],
    ['int', "1.5|2|'4'", '1|2|4'],
    ['numeric', '1.5|2|0.000000000000000001|NULL', '1.50|1.49|0'],
    ['real', '0.1|0.5', '0.1|0.5'],
    ['text', `'a'|'"\\'|''|'NULL'`, `'a'|'A'|''|'"\\'|NULL`],
    ['char(3)', "'a'|'b  '", "'a'|'b'|'c'"],
    ['date', "'2020-01-01'|'Jan 2 2020'|NULL", "'2020-01-02'|'2020-01-03'"],
    ['uuid', "'A0EEBC999C0B4EF8BB6D6BB9BD380A11'", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    ['bytea', String.raw`'\x00'|'a'`, String.raw`'\x61'|'b'`],
  ];
  test.each(lists)('%s in %s', async (type, items, probes) => {
    const rows = parts(probes).map((probe, i) => `(${i}, ${probe})`);
    await client.query(`DROP TABLE IF EXISTS l; CREATE TABLE l (id int, v ${type}); INSERT INTO l VALUES ${rows}`);
    const answers = async (repeats: number): Promise<unknown[]> => {
      const list = times(repeats, () => parts(items)).flat();
      const array = list.map((item) => (item.startsWith('NULL') ? null : item.replace(/^'|'$/g, '')));
      return [
        await outcome(`SELECT v IN (${list}), v NOT IN (${list}) FROM l ORDER BY id`),
        await outcome('SELECT v = ANY($1), v <> ALL($1) FROM l ORDER BY id', [array]),
        await outcome(`SELECT ($1::${type}[])[1:${parts(items).length}]`, [array]),
        await outcome(`SELECT (ARRAY[${list}]::${type}[])[1:${parts(items).length}]`),
        await outcome(
          `SELECT * FROM (VALUES ${list.map((item, i) => `(${i}, ${item})`)}) v LIMIT ${parts(items).length}`,
        ),
      ];
    };
    expect(await answers(Math.ceil(5000 / parts(items).length))).toEqual(await answers(3));
  });
});

test('a table of 600 columns is copied, updated and read through a subquery', async () => {
  const columns = times(600, (i) => `c${i} ${['int', 'text', 'numeric(6,2)'][i % 3]}`);
  await client.query(`CREATE TABLE wide (${columns}); CREATE TABLE copied (${columns});
    INSERT INTO wide VALUES (${times(600, (i) => i)}); INSERT INTO copied SELECT * FROM wide; UPDATE copied SET c3 = c3 / 2`);
  const sql =
    'SELECT c3, c598, c599, c9 / 2, round(c5 / 2, 1), (SELECT c6 / n FROM (SELECT 4 AS n) i), coalesce(z, 7) / 2';
  expect(await client.rows(`${sql} FROM (SELECT *, NULL AS z FROM copied) s`)).toEqual([
    ['1', '598', '599.00', '4', '2.5', '1', '3'],
  ]);
});

test('a long document is read as a short one is', async () => {
  const document = (count: number): string => `[${times(count, () => '{"bb": 1.50, "a": 1e2, "a": "\\u00e9"}')}]`;
  await client.query('CREATE TABLE d (j jsonb)');
  await client.query('INSERT INTO d VALUES ($1)', [document(15_000)]);
  const short = await client.value('SELECT $1::jsonb -> 0', [document(1)]);
  expect(await client.value('SELECT j FROM d')).toBe(`[${times(15_000, () => short).join(', ')}]`);
  expect(await client.value(`SELECT '{}'::jsonb <> $1`, [`"${'a'.repeat(600_000)}"`])).toBe('t');
  expect(await outcome('SELECT $1::jsonb', [`${document(15_000)},`])).toBe('22P02');
});

test('a long array is sent in text and in binary', async () => {
  const items = times(5000, (i) => (i === 7 ? null : `${i % 2 ? 'a ' : ''}${i}`));
  expect((await client.query('SELECT $1::text[] AS list', [items])).rows).toEqual([{ list: items }]);
  const list = 'SELECT array_agg(nullif(i, 7)::int ORDER BY i) FROM generate_series(0, 4999) i';
  const bytes = await buffer(client.query(to(`COPY (${list}) TO STDOUT (FORMAT binary)`)));
  const cell = bytes.subarray(BINARY_COPY_START, -2);
  expect(times(cell.length / 4, (i) => cell.readInt32BE(4 * i))).toEqual(
    [[1, 1, 23, 5000, 1], ...times(5000, (i) => (i === 7 ? [-1] : [4, i]))].flat(),
  );
});

test('statement_timeout stops a large INSERT, which leaves no row', async () => {
  await client.query('CREATE TABLE stopped (j jsonb); SET statement_timeout = 20');
  const code = await outcome(`INSERT INTO stopped VALUES ${times(50_000, (i) => `('{"a": ${i}}')`)}`);
  await client.query('RESET statement_timeout');
  expect([code, await client.value('SELECT count(*) FROM stopped')]).toEqual(['57014', '0']);
});

test('what is too large is refused, and the connection goes on', async () => {
  const megabytes = (count: number): string => 'x'.repeat(count * 2 ** 20);
  expect(await outcome('SELECT length($1)', [megabytes(65)])).toBe('54000');
  expect(await outcome(`SELECT ${times(70, () => '$1')}`, [megabytes(1)])).toBe('54000');
  expect(await outcome(`SELECT '${megabytes(33)}'`)).toBe('54000');
  expect(await outcome('SELECT $1::jsonb', [`"${megabytes(17)}"`])).toBe('54000');
  expect(await outcome('SELECT $1::int[]', [`{${'1,'.repeat(250_000)}1}`])).toBe('54000');
  expect(await outcome(`SELECT ${'1,'.repeat(100_000)}1`)).toBe('54001');
  expect(await outcome(`SELECT 1 IN (${'1,'.repeat(250_000)}1)`)).toBe('54000');
  expect(await outcome(`SELECT 1 IN (${'abs(1),'.repeat(70_001)}1)`)).toBe('54001');
  expect(await outcome(`SELECT ${'true OR '.repeat(10_000)}true`)).toBe('54001');
});
