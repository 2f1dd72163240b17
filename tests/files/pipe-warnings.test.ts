// What a file pipe remembers from one file to the next, and how its trouble shows and ends.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parquet } from '../support/parquet.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock({ args: ['--maintenance-interval', '1'] });
  db = await server.connect();
});
afterAll(cleanUp);

const OK = ['ok', '0', null];
const warning = (count, cause) => ['warning', String(count), expect.stringContaining(cause)];

async function piped(name, columns, from = 'VOLUME % USING CSV', { url, put } = server.folder(name)) {
  await db.query(`CREATE TABLE ${name} (${columns}); CREATE EXTERNAL VOLUME ${name} LOCATION '${url}' ${url.startsWith('s3') ? 'USING CONNECTION lake' : ''} RECURSIVE = true;
    CREATE PIPE ${name} BATCH_INTERVAL_IN_SECONDS = 0.2 AS COPY INTO ${name} FROM ${from.replace('%', name)}`);
  const shown = async (items) =>
    (await db.rows(`SELECT ${items} FROM sys.pipeline WHERE kind = 'pipe' AND name = '${name}'`))[0];
  const pipe = {
    url,
    put,
    shown,
    health: () => shown('health, warnings, cause'),
    rows: async () => (await db.rows(`FROM ${name} ORDER BY ALL`)).map((row) => row.join(' ').trim()),
    alter: (action) => db.query(`ALTER PIPE ${name} ${action}`).then(pipe.health),
    /** Puts a file, and gives the pipe's health once it has dealt with it. */
    async take(file, contents) {
      await put(file, await contents);
      return pipe.alter('REFRESH');
    },
  };
  return pipe;
}

describe('a warning', () => {
  test('for a skipped file lasts until that is corrected, replayed or dismissed', async () => {
    const pipe = await piped('skips', 'id int');
    expect(await pipe.take('a', 'x\n')).toEqual(warning(1, 'skips/a was skipped: record 1, column "id"'));
    await pipe.take('b', '5000000000\n');
    await pipe.take('c', 'y\n');
    expect(await pipe.take('good', '1\n')).toEqual(warning(3, 'skips/c was skipped'));
    expect(await pipe.take('c', '2\n')).toEqual(warning(2, 'skips/b was skipped'));
    await db.query('ALTER TABLE skips ALTER id TYPE bigint');
    expect(await pipe.alter('REPLAY REJECTS')).toEqual(warning(1, 'skips/a was skipped'));
    expect(await pipe.alter('DISMISS REJECTS')).toEqual(OK);
    expect(await db.rows("SELECT raw_text FROM sys.rejects WHERE pipe_name = 'public.skips'")).toEqual([['x']]);
    expect(await pipe.rows()).toEqual(['1', '2', '5000000000']);
  });

  test('for rejected records counts those since the last dismissal, and outlasts their expiry', async () => {
    const pipe = await piped('rejects', 'id int', 'VOLUME % USING CSV ON_ERROR = CONTINUE');
    expect(await pipe.take('a', '1\nx\n5000000000\n')).toEqual(
      warning(2, `record 3 of ${pipe.url}/a, column "id": invalid input`),
    );
    await db.query('ALTER TABLE rejects ALTER id TYPE bigint');
    expect(await pipe.alter('REPLAY REJECTS')).toEqual(warning(1, '"x"'));
    expect(await pipe.alter('DISMISS REJECTS')).toEqual(OK);
    expect(await pipe.take('b', '2\ny\n')).toEqual(warning(1, '"y"'));
    await db.query("ALTER TABLE rejects SET PROPERTIES ('reject_retention_days' = '0')");
    await until(
      async () => (await db.value("SELECT count(*) FROM sys.rejects WHERE pipe_name = 'public.rejects'")) === '0',
    );
    expect(await pipe.health()).toEqual(warning(1, 'has expired unloaded'));
    expect(await pipe.alter('DISMISS REJECTS')).toEqual(OK);
  });

  for (const where of ['folder', 'bucket'])
    test.runIf(where === 'folder' || available('minio'))(
      `for new contents under an old name in a ${where} ends when they are loaded`,
      async () => {
        const s3 = where === 'bucket' && (await startS3());
        if (s3) await db.query(`CREATE STORAGE CONNECTION lake ${s3.connection}`);
        const place = s3 ? { url: 's3://lake/in', put: (file, body) => s3.put(`in/${file}`, body) } : undefined;
        const pipe = await piped(`old_${where}`, 'id int', undefined, place);
        for (const [file, contents] of Object.entries({ a: '1\n', b: '2\n', same: '3\n' }))
          await pipe.take(file, contents);
        // A bucket's versions count in seconds.
        const second = Math.floor(Date.now() / 1000);
        await until(() => Math.floor(Date.now() / 1000) > second);
        expect(await pipe.take('same', '3\n')).toEqual(OK);
        await pipe.take('a', '4\n');
        expect(await pipe.take('b', '5\n')).toEqual(warning(2, `ALTER PIPE public.old_${where} LOAD DUPLICATES`));
        expect((await db.failure(`ALTER PIPE old_${where} LOAD DUPLICATES FILES ('none')`)).code).toBe('58P01');
        expect(await pipe.alter("LOAD DUPLICATES FILES ('b')")).toEqual(warning(1, '/a has new contents'));
        expect(await pipe.alter('LOAD DUPLICATES')).toEqual(OK);
        await pipe.alter('LOAD DUPLICATES');
        expect([await pipe.alter('REFRESH'), await pipe.rows()]).toEqual([OK, ['1', '2', '3', '4', '5']]);
      },
    );

  test.for([
    ['csv', 'VOLUME % USING CSV', 'id,kind\n1,a\n', 'id\n2\n'],
    ['json', 'VOLUME % USING JSON', '{"id":1,"kind":"a"}', '{"id":2,"sort":"b"}'],
    [
      'query',
      '(SELECT id, upper(kind) FROM VOLUME % (id int, kind text) USING JSON)',
      '{"id":1,"kind":"a"}',
      '{"id":2}',
    ],
  ])('for a column that %s no longer fills ends when it is filled again', async ([name, from, full, lacking]) => {
    const pipe = await piped(`lost_${name}`, `id int, kind text${name === 'query' ? '' : ', never text'}`, from);
    expect(await pipe.take('a', full)).toEqual(OK);
    expect(await pipe.take('b', lacking)).toEqual(warning(1, 'column "kind" is no longer filled'));
    expect(await pipe.take('c', full)).toEqual(OK);
  });

  test('is not raised by a field that is NULL, or that was always optional', async () => {
    const pipe = await piped('optional', 'id int, note text, rare text', 'VOLUME % USING JSON');
    await pipe.take('a', '{"id":1,"note":"a","rare":"b"}\n{"id":2,"note":"a"}');
    expect(await pipe.take('b', '{"id":3,"note":null}')).toEqual(OK);
    expect(await pipe.take('c', '{"id":4,"note":null}\n'.repeat(30))).toEqual(warning(1, 'column "rare"'));
    await pipe.alter('DISMISS REJECTS');
    expect(await pipe.take('d', '{"id":5,"note":"a"}')).toEqual(OK);
  });

  test('is given when a new pipe will load files that its table has', async () => {
    const pipe = await piped('twice', 'id int');
    await pipe.take('a', '1\n');
    const again = 'DROP PIPE twice; CREATE PIPE twice AS COPY INTO twice FROM VOLUME twice USING CSV';
    await db.query(again);
    expect(db.notices.at(-1)).toMatchObject({
      severity: 'WARNING',
      message: expect.stringContaining('loads them again'),
    });
    expect(await pipe.alter('REFRESH')).toEqual(warning(1, 'loads them again'));
    await db.query(`TRUNCATE twice; ${again}`);
    expect(await pipe.alter('REFRESH')).toEqual(OK);
  });

  test('shows in the metrics, as does the backlog of a paused pipe', async () => {
    const pipe = await piped('watched', 'id int');
    await pipe.take('bad', 'x\n');
    await pipe.alter('SUSPEND');
    for (const file of ['a', 'b']) pipe.put(file, '1\n');
    await until(async () => (await pipe.shown('backlog_files'))[0] === '2');
    expect(await pipe.shown("health, warnings, lag > interval '5 seconds'")).toEqual(['paused', '1', 't']);
    const metrics = await (await fetch(`${server.http}/metrics`)).text();
    for (const line of ['warnings{%} 1', 'backlog_files{%} 2'])
      expect(metrics).toContain(`penstock_${line.replace('%', 'kind="pipe",schema="public",name="watched"')}`);
    expect(await pipe.rows()).toEqual([]);
  });

  test('is dismissed only by its owner', async () => {
    await piped('owned', 'id int');
    await db.query("CREATE USER ann PASSWORD 'a long password'; GRANT SELECT ON owned TO ann");
    const ann = await server.connect({ user: 'ann', password: 'a long password' });
    for (const action of ['DISMISS REJECTS', 'LOAD DUPLICATES'])
      expect((await ann.failure(`ALTER PIPE owned ${action}`)).code).toBe('42501');
  });
});

test.for([
  ['CSV', (name, id) => `id,${name}\n${id},x\n`],
  ['JSON', (name, id) => `{"id":${id},"${name}":"x"}`],
])('a renamed column is filled from %s under either name', async ([format, file]) => {
  const pipe = await piped(`renamed_${format.toLowerCase()}`, 'id int, type text', `VOLUME % USING ${format}`);
  await pipe.take('a', file('type', 1));
  await db.query(`ALTER TABLE renamed_${format.toLowerCase()} RENAME COLUMN type TO event_type`);
  await pipe.take('b', file('type', 2));
  expect([await pipe.take('c', file('event_type', 3)), await pipe.rows()]).toEqual([OK, ['1 x', '2 x', '3 x']]);
});

test("a renamed column's present name wins over its old one", async () => {
  const pipe = await piped('both_names', 'id int, type text', 'VOLUME % USING JSON');
  await db.query('ALTER TABLE both_names RENAME COLUMN type TO event_type');
  await pipe.take('a', '{"id":1,"type":"c","event_type":"d"}\n{"id":2,"type":"c"}\n');
  expect(await pipe.rows()).toEqual(['1 d', '2 c']);
});

describe('folders and paths', () => {
  test.for([
    ['header', 'CSV', 'id\n1\n'],
    ['bare', 'CSV', '1\n'],
    ['json', 'JSON', '{"id":1}'],
    ['parquet', 'PARQUET', parquet('SELECT 1 AS id')],
  ])('fill the columns that a %s file lacks', async ([name, format, contents]) => {
    const pipe = await piped(`hive_${name}`, 'city text, id int, dt date', `VOLUME % USING ${format}`);
    pipe.put('dt=2026-03-02/City=__HIVE_DEFAULT_PARTITION__/f', await contents);
    expect(await pipe.take("dt=2026-03-01/City=l'%C3%8Ele%2F2/other=1/f", contents)).toEqual(OK);
    expect(await pipe.rows()).toEqual(["l'Île/2 1 2026-03-01", '1 2026-03-02']);
    expect(await pipe.take('dt=soon/city=a/f', contents)).toEqual(
      warning(1, 'column "dt": invalid input for type date: "soon"'),
    );
  });

  test("yield to a file's own field, and are inferred like one", async () => {
    const pipe = await piped('own', 'id int, dt date', 'VOLUME % USING JSON');
    await pipe.take('dt=2026-03-01/month=03/f', '{"id":1,"dt":"2020-01-01"}\n{"id":2}');
    expect(await pipe.rows()).toEqual(['1 2020-01-01', '2 2026-03-01']);
    expect((await db.query('SELECT id::int, dt::text, month FROM VOLUME own USING JSON')).rows.at(-1)).toEqual({
      id: 2,
      dt: '2026-03-01',
      month: '03',
    });
  });

  test("are not read in Dremio's form, which warns", async () => {
    const pipe = await piped('dremio', 'id int, dt date', "'@%' FILE_FORMAT 'csv'");
    expect([await pipe.take('dt=2026-03-01/f', 'id\n1\n'), await pipe.rows()]).toEqual([
      warning(1, 'column "dt" was not filled from the folder'),
      ['1'],
    ]);
    await db.query("COPY INTO dremio FROM '@dremio' FILE_FORMAT 'csv'");
    expect(db.notices.at(-1)).toMatchObject({
      severity: 'WARNING',
      message: expect.stringContaining('reads no folder names'),
    });
  });

  test('are there for a transform, also when its rejects are replayed', async () => {
    const query = `(SELECT *, parse_filename(METADATA$FILENAME), metadata$file_last_modified BETWEEN now() - interval '5 minutes' AND now()
      FROM VOLUME % (id text, dt date) USING CSV) ON_ERROR = CONTINUE`;
    const pipe = await piped('named', 'id int, dt date, file text, is_recent boolean', query);
    pipe.put('dt=2026-03-01/a', '1\n5000000001\n');
    await pipe.take('dt=2026-03-02/b', '2\n5000000002\n');
    await db.query('ALTER TABLE named ALTER id TYPE bigint');
    expect([await pipe.alter('REPLAY REJECTS'), await pipe.rows()]).toEqual([
      OK,
      ['1 2026-03-01 a t', '2 2026-03-02 b t', '5000000001 2026-03-01 a t', '5000000002 2026-03-02 b t'],
    ]);
  });
});

test('a reading holds for the whole pipe, through a restart, until an option says otherwise', async () => {
  const dates = await piped('dates', 'id int, day date', 'VOLUME % USING CSV ON_ERROR = CONTINUE');
  const numbers = await piped('numbers', 'id int, n numeric(10,3)', 'VOLUME % USING CSV ON_ERROR = CONTINUE');
  const counts = await piped('counts', 'id int, at timestamp', 'VOLUME % USING JSON');
  expect(await dates.take('0', '0,05/06/2026\n')).toEqual(warning(1, 'dateFormat'));
  await dates.take('a', '1,03/04/2026\n2,25/03/2026\n');
  await numbers.take('a', '1;1\n');
  await numbers.take('b', '2;1.5\n');
  await counts.take('a', '{"id":1,"at":1772442000000}');
  server = await server.restart('SIGKILL');
  db = await server.connect();
  await dates.take('b', '3,03/04/2026\n');
  expect(await dates.alter('REPLAY REJECTS')).toEqual(OK);
  expect(await dates.take('c', '4,03/04/2026\n5,03/25/2026\n')).toEqual(warning(1, 'do not keep to one order'));
  expect(await dates.rows()).toEqual(['0 2026-06-05', '1 2026-04-03', '2 2026-03-25', '3 2026-04-03']);
  await db.query("ALTER PIPE dates AS COPY INTO dates FROM VOLUME dates USING CSV OPTIONS (dateFormat = 'MM/DD/YYYY')");
  expect([await dates.alter('REPLAY REJECTS'), (await dates.rows()).slice(4)]).toEqual([
    OK,
    ['4 2026-03-04', '5 2026-03-25'],
  ]);
  await numbers.take('c', '3;1.234\n');
  expect(await numbers.take('d', '4;1.234\n5;1.204,5\n')).toEqual(warning(1, 'decimalSeparator'));
  expect(await numbers.rows()).toEqual(['1 1.000', '2 1.500', '3 1.234']);
  expect(await counts.take('b', '{"id":2,"at":5097600000}')).toEqual(warning(1, 'timestampUnit'));
});
