// COPY INTO in both vendors' forms, transforms, and volumes in queries.

import { connect } from 'node:net';
import { serialize } from 'pg-protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parquet } from '../support/parquet.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

/** A volume of these files, and a table of the same name. */
async function setUp(name, columns, files) {
  const folder = server.folder(name);
  for (const [file, contents] of Object.entries(files)) folder.put(file, await contents);
  await db.query(`CREATE EXTERNAL VOLUME ${name} LOCATION '${folder.url}'`);
  if (columns) await db.query(`CREATE TABLE ${name} ${columns}`);
  return folder;
}

const all = (table) => db.rows(`SELECT * FROM ${table} ORDER BY ALL`);
const types = async (table) => (await db.rows(`DESC ${table}`)).map(([name, type]) => `${name} ${type}`);
const rejects = (table) =>
  db.rows(`SELECT record, reason FROM sys.rejects WHERE table_name = 'public.${table}' ORDER BY source, record`);
const statuses = async (sql) =>
  (await db.query(sql)).rows.map((row) => `${row.file.split('/').at(-1)} ${row.status} ${row.rows_loaded}`);

test("Dremio's form takes its options, subfolders, and the format from each name", async () => {
  await setUp('dremio', '(a int, day date, at_time time, ts timestamp, note text)', {
    'in/deep/1.csv':
      "junk\r\nA|DAY|at_time|ts|note|extra\r\n1|03.04.2026|1:05 PM|2026-04-03T10:00:00.5| 'x|''y' |z\r\n2|NA||2026-04-03T10:00:00|''|z\r\n",
    'mixed/1.json': '{"a":3,"note":""}',
    'mixed/2.parquet': parquet('SELECT 4 AS a, 0 AS other'),
    'mixed/3.csv': 'a,note\n5,ok\nx,bad\n',
  });
  const stated =
    await db.query(`COPY INTO dremio FROM '@dremio/in' REGEX '^deep/.*' FILE_FORMAT 'csv' (SKIP_LINES 1, FIELD_DELIMITER '|',
    RECORD_DELIMITER '\\r\\n', QUOTE_CHAR '''', ESCAPE_CHAR '''', DATE_FORMAT 'DD.MM.YYYY', TIME_FORMAT 'HH:MI AMPM', TRIM_SPACE 'true',
    TIMESTAMP_FORMAT 'YYYY-MM-DD"T"HH24:MI:SS.FFF', NULL_IF ('NA', 'none'), EXTRACT_HEADER true)`);
  expect(stated.rows).toEqual([{ 'Rows Inserted': '2' }]);
  const tolerant = await db.query({
    text: "COPY INTO dremio FROM '@dremio/mixed' (ON_ERROR 'continue')",
    queryMode: 'extended',
  });
  expect(tolerant.rows).toEqual([{ 'Rows Inserted': '3', 'Rows Rejected': '1' }]);
  await db.query("COPY INTO dremio FROM '@dremio/mixed' FILES ('1.json') (EMPTY_AS_NULL false)");
  expect(await all('dremio')).toEqual([
    ['1', '2026-04-03', '13:05:00', '2026-04-03 10:00:00.5', "x|'y"],
    ['2', null, null, '2026-04-03 10:00:00', null],
    ['3', null, null, null, ''],
    ['3', null, null, null, null],
    ['4', null, null, null, null],
    ['5', null, null, null, 'ok'],
  ]);
  expect((await db.failure("COPY INTO dremio FROM '@dremio' (FIELD_DELIMETER ';')")).hint).toBe(
    'Did you mean FIELD_DELIMITER?',
  );
});

test('OVERWRITE empties the table only if the load succeeds, and PARTITION fixes a column', async () => {
  await setUp('daily', '(id int, day date)', { 'good.csv': '1\n2\n', 'bad.csv': 'x\n' });
  const copy = (verb, file) => `COPY ${verb} FROM VOLUME daily USING CSV FILES ('${file}')`;
  await db.query(copy("INTO daily PARTITION (day = '2026-01-01')", 'good.csv'));
  await db.failure(copy('OVERWRITE daily (id)', 'bad.csv'));
  expect(await all('daily')).toEqual([
    ['1', '2026-01-01'],
    ['2', '2026-01-01'],
  ]);
  await db.query(copy('OVERWRITE daily (id)', 'good.csv'));
  expect(await all('daily')).toEqual([
    ['1', null],
    ['2', null],
  ]);
});

test('files that share a scan keep their own types, faults and record numbers', async () => {
  await setUp('many', '(id bigint, dt text)', {
    'p/dt=2020/1': parquet("SELECT 1::tinyint AS id, 'own' AS dt"),
    'p/dt=2020/2': parquet("SELECT 'own' AS dt, 9007199254740993 AS id"),
    'p/dt=2020/3': parquet('SELECT 3 AS id').then((bytes) => bytes.subarray(0, -9)),
    'p/dt=2020/4': parquet("SELECT 4.5 AS id, 'own' AS dt"),
    'c/1': '5,a\n6\n7\nx,b\n',
    'c/2': '8,a\n',
    'c/3': '9\ny,b\n',
  });
  expect(
    await statuses("COPY INTO many FROM VOLUME many USING PARQUET SUBDIRECTORY 'p/dt=2020' ON_ERROR = SKIP_FILE"),
  ).toEqual(['1 SUCCESS 1', '2 SUCCESS 1', '3 LOADED_FAILED 0', '4 LOADED_FAILED 0']);
  expect(await statuses("COPY INTO many FROM VOLUME many USING CSV SUBDIRECTORY 'c' ON_ERROR = CONTINUE")).toEqual([
    '1 PARTIALLY_LOADED 1',
    '2 SUCCESS 1',
    '3 LOADED_FAILED 0',
  ]);
  expect(await all('many')).toEqual([
    ['1', 'own'],
    ['5', 'a'],
    ['8', 'a'],
    ['9007199254740993', 'own'],
  ]);
  expect((await rejects('many')).slice(0, 5).map(([record, reason]) => `${record} ${reason.slice(0, 7)}`)).toEqual([
    '2 malform',
    '3 malform',
    '4 invalid',
    '1 malform',
    '2 invalid',
  ]);
});

test('a key that only a skipped file had is no duplicate', async () => {
  await setUp('keyed', '(id int PRIMARY KEY)', { a: '1\n', b: '2\n1\n', c: '2\n3\n', d: '3\n' });
  expect(await statuses('COPY INTO keyed FROM VOLUME keyed USING CSV ON_ERROR = SKIP_FILE')).toEqual([
    'a SUCCESS 1',
    'b LOADED_FAILED 0',
    'c SUCCESS 2',
    'd LOADED_FAILED 0',
  ]);
  expect((await all('keyed')).flat()).toEqual(['1', '2', '3']);
});

test.for(['', 'BEGIN; SELECT 1;'])(
  'a transform filters and looks up, and a failure costs one record (%s)',
  async (before) => {
    const name = before ? 'begun' : 'alone';
    const lines = Array.from({ length: 40 }, (_, i) => `${i},${i % 2 ? 'x' : i % 10}`);
    await setUp(name, '(id int, share int, label text)', { f: `${lines.join('\n')}\n` });
    await db.query(`CREATE TABLE ${name}_labels AS SELECT 2 AS id, 'two' AS label`);
    await db.query(`${before} COPY INTO ${name} FROM (WITH input AS (SELECT *, n::int AS number FROM VOLUME ${name} (id int, n text) USING CSV)
    SELECT i.id, 8 / number, label FROM input i LEFT JOIN ${name}_labels l ON l.id = i.id WHERE number < 4) ON_ERROR = CONTINUE; COMMIT`);
    expect(await all(name)).toEqual([
      ['2', '4', 'two'],
      ['12', '4', null],
      ['22', '4', null],
      ['32', '4', null],
    ]);
    expect((await rejects(name)).map(([record]) => record - 1)).toEqual(
      [...lines.keys()].filter((i) => i % 2 || i % 10 === 0),
    );
  },
);

test('a record that gives several rows loads all or none, and one that no probe finds is still found', async () => {
  await setUp('fan', '(id int, n tinyint)', {
    f: '{"id":1,"ns":[1,2]}\n{"id":2,"ns":[3,999]}\n{"id":3,"ns":[4]}\n{"id":4,"ns":[5]}\n',
  });
  await db.query(`COPY INTO fan FROM (SELECT CASE WHEN id = 3 THEN error('not three') ELSE id END, unnest(ns)
    FROM VOLUME fan (id int, ns int[]) USING JSON) ON_ERROR = CONTINUE`);
  expect(await all('fan')).toEqual([
    ['1', '1'],
    ['1', '2'],
    ['4', '5'],
  ]);
  expect(await rejects('fan')).toEqual([
    ['2', 'invalid input for type tinyint: "999"'],
    ['3', 'not three'],
  ]);
});

test.for([
  'count(*), 1 FROM %',
  'DISTINCT id, 1 FROM %',
  'id, row_number() OVER () FROM %',
  'id, 1 FROM % LIMIT 1',
  'id, 1 FROM fan f FULL JOIN % USING (id)',
])('a transform whose result would depend on the batch is refused: %s', async (query) => {
  const sql = `COPY INTO fan FROM (SELECT ${query.replace('%', 'VOLUME fan (id int) USING JSON')})`;
  expect((await db.failure(sql)).code).toBe('0A000');
});

test('CREATE TABLE AS infers columns that keep every value', async () => {
  await setUp('guess', undefined, {
    'c/1.csv': 'Id,Zip Code,ratio,ok,day,seen,note\n1,01234,1,true,2026-01-01,2026-01-01 10:00+02,\n',
    'c/2.csv': 'Id,Zip Code,ratio,ok,day,seen,note\n9007199254740993,99999,0.5,FALSE,2026-01-02,2026-01-01,\n',
    'j/1.json': '{"id":1,"code":"7","tags":[1]}\n{"ID":2.5,"code":8,"late":{"a":1}}\n',
    'h/1.csv': '1,a\n2,b\n',
  });
  const create = (name, scan) => db.query(`CREATE TABLE ${name} AS SELECT * FROM ${scan}`);
  await create('from_csv', "VOLUME guess USING CSV SUBDIRECTORY 'c'");
  expect(await types('from_csv')).toEqual([
    'id bigint',
    'zip_code text',
    'ratio double precision',
    'ok boolean',
    'day date',
    'seen timestamp with time zone',
    'note text',
  ]);
  expect((await all('from_csv')).map((row) => row.slice(0, 2))).toEqual([
    ['1', '01234'],
    ['9007199254740993', '99999'],
  ]);
  await create('from_json', "'@guess/j'");
  expect((await types('from_json')).sort()).toEqual(['code text', 'id double precision', 'late json', 'tags json']);
  expect(
    await db.rows(
      "SELECT f1, code FROM VOLUME guess USING CSV SUBDIRECTORY 'h' AS h JOIN from_json ON f0 = id WHERE f0 = $1",
      [1],
    ),
  ).toEqual([['a', '7']]);
  await db.query("COPY INTO from_json (code) FROM (SELECT upper($2) FROM '@guess/h') (EXTRACT_HEADER false)");
  expect(await db.value("SELECT string_agg(code, '' ORDER BY code) FROM from_json")).toBe('78AB');
  expect((await db.failure("SELECT * FROM VOLUME guess (a int, b int) USING CSV SUBDIRECTORY 'h'")).message).toContain(
    '1.csv: record 1, column "b"',
  );
  expect((await db.failure("CREATE VIEW live AS SELECT * FROM '@guess/j'")).code).toBe('0A000');
  expect((await db.failure("SELECT * FROM '@guess/../..'")).code).toBe('22023');
});

test('a new field is counted, or with schema evolution becomes a column', async () => {
  await setUp('grows', '(id int)', {
    'a.json': '{"id":1,"New Field":2,"never":null}\n{oops\n',
    'b.csv': 'id,day\n2,2026-01-01\n',
  });
  const copy = (format, more = '') =>
    db.query(`COPY INTO grows FROM VOLUME grows USING ${format} REGEXP '${format}$' ${more}`);
  await copy('csv');
  expect(db.notices.at(-1).message).toBe('no column takes these fields of the input: "day" (1)');
  await db.query(
    "ALTER TABLE grows SET PROPERTIES ('schema_evolution' = 'true'); CREATE TABLE STREAM growth ON TABLE grows",
  );
  await copy('json', 'ON_ERROR = SKIP_FILE');
  expect(await types('grows')).toEqual(['id integer']);
  await copy('json', 'ON_ERROR = CONTINUE');
  await copy('csv');
  expect(await types('grows')).toEqual(['id integer', 'new_field bigint', 'day date']);
  expect(await db.rows('SELECT id, new_field, day FROM growth ORDER BY id')).toEqual([
    ['1', '2', null],
    ['2', null, '2026-01-01'],
  ]);
});

test.for(['CSV', 'CSV COMPRESSION = zstd', 'JSON COMPRESSION = gzip', 'PARQUET'])(
  'what COPY INTO VOLUME writes as %s loads back unchanged',
  async (format) => {
    await db.query(`CREATE TABLE IF NOT EXISTS odd AS SELECT '\\x00ff'::bytea AS b, ARRAY['a,"b', NULL] AS l, {'x': 1} AS s, '' AS e, NULL::text AS n,
      12345678901234567.89::numeric(38,2) AS d, 'nan'::float8 AS f, now() AS t, '{"a":[1]}'::json AS j, interval '1 day' AS i, E'x"y\\nz' AS w;
    DROP TABLE IF EXISTS back; CREATE TABLE back AS SELECT * FROM odd WHERE false; CREATE VOLUME own`);
    const { rows } = await db.query(
      `COPY INTO VOLUME own SUBDIRECTORY 'out' FROM odd FILE_FORMAT = (TYPE = ${format})`,
    );
    await db.query(`COPY INTO back FROM VOLUME own USING ${format.split(' ')[0]} SUBDIRECTORY 'out'`);
    expect(await all('back')).toEqual(await all('odd'));
    expect((await db.query("REMOVE VOLUME own SUBDIRECTORY 'out'")).rows).toMatchObject([
      { url: rows[0].file, size: rows[0].size },
    ]);
    expect(await db.rows("LIST VOLUME own SUBDIRECTORY 'out'")).toEqual([]);
    await db.query('DROP VOLUME own');
  },
);

test('a long COPY reports progress, and can be cancelled', async () => {
  await setUp('slow', '(n bigint)', { f: '1\n' });
  const client = await server.connect();
  const copying = client.failure(
    'COPY INTO slow FROM (SELECT (SELECT sum(hash(range) % 2) FROM range(100000000000)) + n FROM VOLUME slow (n bigint) USING CSV)',
  );
  await until(() => client.notices.length > 0);
  expect(client.notices[0].message).toMatch(/^after \d+ s, COPY has read 0 of 1 file/);
  connect(server.port, '127.0.0.1').end(serialize.cancel(client.processID, client.secretKey));
  expect((await copying).code).toBe('57014');
  expect(await client.value('SELECT count(*) FROM slow')).toBe('0');
});

test('Parquet of the same types loads whatever its columns are called, and damage in it loads nothing', async () => {
  const bytes = await parquet(
    'SELECT range AS file_index, -range AS file_row_number, md5(range::text) AS part FROM range(5000)',
  );
  const damaged = Buffer.from(bytes).fill(0xff, 2000, 60_000);
  await setUp('exact', '(file_index bigint, file_row_number bigint, part text)', {
    'a/1': bytes,
    'a/2': bytes,
    'b/1': damaged,
  });
  const copy = (more) => `COPY INTO exact FROM VOLUME exact USING PARQUET SUBDIRECTORY ${more}`;
  expect(await statuses(copy("'a'"))).toEqual(['1 SUCCESS 5000', '2 SUCCESS 5000']);
  expect(await db.failure(copy("'b'"))).toMatchObject({ code: '22P04', message: expect.stringContaining('exact/b/1') });
  expect(await statuses(copy("'b' ON_ERROR = SKIP_FILE"))).toEqual(['1 LOADED_FAILED 0']);
  await db.query('CREATE TABLE STREAM removed ON TABLE exact; DELETE FROM exact WHERE file_index = 7');
  expect(
    await db.rows('SELECT count(*), sum(file_index + file_row_number), (SELECT count(*) FROM removed) FROM exact'),
  ).toEqual([['9998', '0', '2']]);
});

test('a field that a transform only passes on is not given a type by guess', async () => {
  const folder = await setUp('codes', '(zip text, price text, twice int)', { a: 'zip,price,n\n10001,1.50,1\n' });
  await db.query(
    'CREATE PIPE codes AS COPY INTO codes FROM (SELECT zip, price AS cost, n * 2 FROM (SELECT * FROM VOLUME codes USING CSV))',
  );
  folder.put('b', 'zip,price,n\n02134,3.10,2\nSW1,,3\n');
  await db.query('ALTER PIPE codes REFRESH');
  expect(await all('codes')).toEqual([
    ['02134', '3.10', '4'],
    ['10001', '1.50', '2'],
    ['SW1', null, '6'],
  ]);
});
