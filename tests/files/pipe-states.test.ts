import { connect } from 'node:net';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startIsolated, startProxy, versioned } from '../support/clouds.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

let server;
let db;
beforeAll(async () => {
  ({ server, db } = await startIsolated());
});
afterAll(cleanUp);

const pipe = (name, more = '', settings = 'BATCH_INTERVAL_IN_SECONDS = 0.1') =>
  db.query(`CREATE PIPE ${name} ${settings} AS COPY INTO ${name} FROM VOLUME ${name} USING CSV ${more}`);
const notice = async (statement) => (await db.query(statement)) && db.notices.at(-1).message;
const summary = async (name) =>
  (
    await db.rows(`SELECT files_loaded_count, files_partially_loaded_count, files_skipped_count, total_records_count
      FROM sys.pipe_summary WHERE pipe_name = '${name}'`)
  )[0].map(Number);
const rejected = async (name) =>
  (await db.rows(`SELECT raw_text FROM sys.rejects WHERE pipe_name = 'public.${name}' ORDER BY 1`)).flat();

async function folder(name) {
  const made = server.folder(name);
  await db.query(`CREATE TABLE ${name} (id int); CREATE EXTERNAL VOLUME ${name} LOCATION '${made.url}'`);
  return made;
}

describe('a pipe that has lost something', () => {
  async function running(name) {
    const made = await folder(name);
    made.put('1.csv', '1\n');
    await pipe(name);
    await db.recorded(name, 1);
    return made;
  }

  test.for([
    ['TABLE', 'STOPPED_MISSING_TABLE_OR_BRANCH', [2]],
    ['VOLUME', 'STOPPED_MISSING_DREMIO_SOURCE', [1, 2]],
  ])('stops without its %s, and its remedy works', async ([kind, status, ids]) => {
    const name = `no_${kind.toLowerCase()}`;
    const { put, url } = await running(name);
    expect((await db.failure(`DROP ${kind} ${name}`)).code).toBe('2BP01');
    await db.query(`DROP ${kind} ${name} FORCE`);
    const [remedy] = /ALTER PIPE \S+ RESUME/.exec(await db.becomes(name, status));
    put('2.csv', '2\n');
    expect((await db.failure(`ALTER PIPE ${name} REFRESH`)).code).toBe('55000');
    expect((await db.failure(remedy)).message).toContain('does not exist');
    await db.query(
      kind === 'TABLE' ? `CREATE TABLE ${name} (id int)` : `CREATE EXTERNAL VOLUME ${name} LOCATION '${url}'`,
    );
    await db.query(remedy);
    await db.query(`ALTER PIPE ${name} REFRESH`);
    expect([await db.becomes(name, 'RUNNING'), await db.ids(name)]).toEqual([null, ids]);
  });

  test('stops when its volume moves, until that is put back or accepted', async () => {
    const [old, other] = [await running('moved'), server.folder('elsewhere')];
    other.put('1.csv', '2\n');
    const move = ({ url }) => db.query(`CREATE OR REPLACE EXTERNAL VOLUME moved LOCATION '${url}'`);
    await move(other);
    expect(await db.becomes('moved', 'STOPPED_STORAGE_LOCATION_ALTERED')).toContain('ALTER PIPE public.moved RESUME');
    await move(old);
    await db.becomes('moved', 'RUNNING');
    expect(await notice('ALTER PIPE moved REFRESH')).toBe('0 more rows loaded, 0 rejected');
    await move(other);
    await db.query('ALTER PIPE moved RESUME');
    await db.recorded('moved', 2);
    expect(await db.ids('moved')).toEqual([1, 2]);
  });
});

test('REFRESH loads a paused pipe, and leaves it paused', async () => {
  const { put } = await folder('paused');
  await pipe('paused');
  await db.query('ALTER PIPE paused SET PIPE_EXECUTION_PAUSED = true');
  put('a.csv', '1\n2\n');
  put('b.csv', 'x\n');
  expect(await notice('ALTER PIPE paused REFRESH')).toBe('2 more rows loaded, 1 rejected');
  expect([await db.ids('paused'), await db.becomes('paused', 'PAUSED')]).toEqual([[1, 2], null]);
});

test.for([
  [
    'SKIP_FILE',
    [],
    [
      [0, 0, 2, 0],
      [1, 0, 1, 2],
    ],
    [1, 5_000_000_000],
  ],
  [
    'CONTINUE',
    [1, 2],
    [
      [0, 2, 0, 2],
      [0, 2, 0, 3],
    ],
    [1, 2, 5_000_000_000],
  ],
])('REPLAY REJECTS after ON_ERROR = %s loads each mended record once', async ([mode, before, totals, after]) => {
  const name = `replay_${mode.toLowerCase()}`;
  const { put } = await folder(name);
  put('big.csv', '1\n5000000000\n');
  put('word.csv', '2\nx\n');
  await pipe(name, `ON_ERROR = ${mode}`);
  await db.recorded(name, 2);
  if (mode === 'SKIP_FILE') expect(await db.becomes(name, 'UNHEALTHY')).toContain('REPLAY REJECTS');
  const replay = `ALTER PIPE ${name} REPLAY REJECTS`;
  expect(await notice(replay)).toBe('0 rows loaded, 2 rejected');
  expect([await db.ids(name), await rejected(name), await summary(name)]).toEqual([
    before,
    ['5000000000', 'x'],
    totals[0],
  ]);
  expect(await db.value(`SELECT rows_rejected FROM sys.pipes WHERE pipe_name = '${name}'`)).toBe('2');
  await db.query(`ALTER TABLE ${name} ALTER COLUMN id TYPE bigint`);
  const other = await server.connect();
  await Promise.all([db.query(replay), other.query(replay)]);
  expect(await notice(replay)).toBe('0 rows loaded, 1 rejected');
  expect([await db.ids(name), await rejected(name), await summary(name)]).toEqual([after, ['x'], totals[1]]);
  await db.becomes(name, 'RUNNING');
});

describe.runIf(available('minio'))('in a bucket', () => {
  let s3;
  beforeAll(async () => {
    s3 = await versioned(await startS3());
  });

  async function bucket(name) {
    const proxy = await startProxy(s3.endpoint);
    await db.query(`CREATE STORAGE CONNECTION ${name} ${s3.connection.replace(s3.endpoint, proxy.endpoint)};
      CREATE EXTERNAL VOLUME ${name} LOCATION 's3://lake/${name}' USING CONNECTION ${name} RECURSIVE = true;
      CREATE TABLE ${name} (id int)`);
    return proxy;
  }
  const isRead = ({ method, url }) => method === 'GET' && url.includes('.csv');

  test('a good file loads behind a thousand bad ones, and they share commits', async () => {
    await bucket('many');
    for (let i = 0; i < 1000; i += 20)
      await Promise.all(Array.from({ length: 20 }, (_, j) => s3.put(`many/bad${i + j}.csv`, '1\nx\n')));
    await s3.put('many/last.csv', '7\n');
    await pipe('many', 'PURGE = true', '');
    await db.query('ALTER PIPE many REFRESH');
    expect([await db.ids('many'), await summary('many')]).toEqual([[7], [1, 0, 1000, 1]]);
    expect(await db.value("SELECT jobs_count FROM sys.pipe_summary WHERE pipe_name = 'many'")).toBe('2');
    await db.query('DROP PIPE many');
  });

  test('bad files do not hold back the others of their commit', async () => {
    await bucket('mixed');
    const good = Array.from({ length: 30 }, (_, i) => i);
    await Promise.all(good.map((i) => s3.put(`mixed/${i}.csv`, `${i}\n`)));
    await s3.put('mixed/10a.csv', '99\nword\n');
    await s3.put('mixed/20a.csv', Buffer.from([0x1f, 0x8b, 8, 0, 1]));
    await pipe('mixed', '', '');
    await db.recorded('mixed', 32);
    expect([await db.ids('mixed'), await summary('mixed')]).toEqual([good, [30, 0, 2, 30]]);
    expect(
      await db.value("SELECT count(DISTINCT job_id) FROM sys.copy_file_history WHERE file_path LIKE '%/mixed/%'"),
    ).toBe('1');
  });

  test('a file overwritten between its load and its purge survives', async () => {
    const proxy = await bucket('raced');
    await s3.put('raced/a.csv', '1\n');
    proxy.rule = async ({ method }) => void (method === 'HEAD' && (await s3.put('raced/a.csv', '2\n')));
    await pipe('raced', 'PURGE = true');
    await db.recorded('raced', 2);
    await db.query('ALTER PIPE raced REFRESH; DROP PIPE raced');
    expect([await db.ids('raced'), await s3.keys('raced/')]).toEqual([[1], ['raced/a.csv']]);
  });

  test('a denied purge shows, loads nothing twice past the lookback, and is made up for', async () => {
    const proxy = await bucket('denied');
    proxy.rule = ({ method }) => method === 'DELETE' && [403, 'AccessDenied'];
    await s3.put('denied/1.csv', '1\n');
    await pipe('denied', 'PURGE = true', 'BATCH_INTERVAL_IN_SECONDS = 0.1 DEDUPE_LOOKBACK_PERIOD = 0');
    expect(await db.becomes('denied', 'UNHEALTHY')).toContain('could not delete s3://lake/denied/1.csv: AccessDenied');
    await s3.put('denied/2.csv', '2\n');
    await db.recorded('denied', 2);
    proxy.rule = undefined;
    await db.becomes('denied', 'RUNNING');
    expect([await db.ids('denied'), await s3.keys('denied/')]).toEqual([[1, 2], []]);
    await db.query('DROP PIPE denied');
  });

  test('purging pipes may not overlap, whichever is the wider', async () => {
    await bucket('wide');
    const create = (name, where) =>
      `CREATE PIPE ${name} INGEST_MODE = 'LIST_PURGE' AS COPY INTO wide FROM '@wide/${where}' FILE_FORMAT 'csv'`;
    await db.query(`${create('narrow', 'a')}; ${create('beside', 'ab')}`);
    for (const where of ['', 'a/b']) expect((await db.failure(create('second', where))).code).toBe('55006');
  });

  test('an outage rejects nothing, shows, and heals', async () => {
    const proxy = await bucket('down');
    await s3.put('down/1.csv', '1\n');
    proxy.rule = (request) => isRead(request) && [503, 'SlowDown'];
    await pipe('down');
    expect(await db.becomes('down', 'UNHEALTHY')).toBe('could not read s3://lake/down/1.csv: SlowDown');
    proxy.cut();
    expect((await db.failure('ALTER PIPE down REFRESH')).message).toContain('could not list s3://lake/down/');
    proxy.rule = undefined;
    await db.becomes('down', 'RUNNING');
    expect([await db.history('down'), await rejected('down')]).toEqual([[['1.csv', 'LOADED']], []]);
    await db.query('DROP PIPE down');
  });

  test('a REFRESH that waits for the bucket can be cancelled', async () => {
    const proxy = await bucket('stuck');
    await pipe('stuck');
    await db.query('ALTER PIPE stuck SUSPEND');
    await s3.put('stuck/1.csv', '1\n');
    proxy.rule = (request) => isRead(request) && 'hold';
    const other = await server.connect();
    const refresh = other.failure('ALTER PIPE stuck REFRESH');
    await until(() => proxy.requests.some(isRead));
    const cancelRequest = Buffer.alloc(16);
    for (const [i, word] of [16, 80877102, other.processID, other.secretKey].entries())
      cancelRequest.writeInt32BE(word, i * 4);
    connect(server.port, '127.0.0.1').end(cancelRequest);
    expect([(await refresh).code, await db.ids('stuck')]).toEqual(['57014', []]);
    proxy.rule = undefined;
    expect(await notice('ALTER PIPE stuck REFRESH')).toBe('1 more row loaded, 0 rejected');
  });

  test('a pipe keeps its place when its volume is made again on another connection', async () => {
    await bucket('cut_off');
    await s3.put('cut_off/1.csv', '1\n');
    await pipe('cut_off');
    await db.recorded('cut_off', 1);
    expect((await db.failure('DROP CONNECTION cut_off FORCE')).code).toBe('2BP01');
    await db.query('DROP VOLUME cut_off FORCE; DROP CONNECTION cut_off');
    await db.becomes('cut_off', 'STOPPED_MISSING_DREMIO_SOURCE');
    await s3.put('cut_off/2.csv', '2\n');
    await db.query(`CREATE STORAGE CONNECTION anew ${s3.connection};
      CREATE EXTERNAL VOLUME cut_off LOCATION 's3://lake/cut_off' USING CONNECTION anew; ALTER PIPE cut_off RESUME`);
    await db.recorded('cut_off', 2);
    expect(await db.ids('cut_off')).toEqual([1, 2]);
  });

  test('COPY INTO VOLUME, LIST and REMOVE', async () => {
    await bucket('out');
    await s3.put('outer/keep.csv', '1\n');
    await s3.put('out/a b+c.csv', '1\n');
    const paths = async (statement) => (await db.rows(statement)).map(([path]) => path);
    for (const type of ['CSV', 'JSON', 'PARQUET']) {
      const [[url, count, size]] = await db.rows(
        `COPY INTO VOLUME out SUBDIRECTORY '${type}' FROM (SELECT 1 AS id UNION ALL SELECT 2) FILE_FORMAT = (TYPE = ${type} COMPRESSION = 'gzip')`,
      );
      expect((await db.rows(`LIST VOLUME out SUBDIRECTORY '${type}'`)).map((row) => row.slice(1, 3))).toEqual([
        [url, size],
      ]);
      expect([count, await db.value(`SELECT sum(id) FROM VOLUME out USING ${type} SUBDIRECTORY '${type}'`)]).toEqual([
        '2',
        '3',
      ]);
    }
    expect(await paths("REMOVE VOLUME out FILE 'a b+c.csv'")).toEqual(['a b+c.csv']);
    await db.query("REMOVE VOLUME out SUBDIRECTORY 'CSV'; REMOVE VOLUME out REGEXP '.*json.gz'");
    expect(await s3.keys('out')).toEqual([expect.stringMatching(/^out\/PARQUET\/part-/), 'outer/keep.csv']);
  });
});
