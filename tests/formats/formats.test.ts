// Today's server opens a stored data directory of each format, and carries on from its positions. See formats/make.mjs.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../storage/layout/layout.ts';
import { Store } from '../../storage/transactions/store.ts';
import { API_KEY, startApi } from '../support/apis.mjs';
import { startPyiceberg } from '../support/iceberg.mjs';
import { startKafka } from '../support/kafka.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startPostgres, startS3 } from '../support/services.mjs';
import { DYNAMIC_TABLES, LOADED_RECORDS, NUMBER_QUERIES, PASSWORD, produce, putFile, SHOP } from './contents.mjs';

const FORMATS = Array.from({ length: FORMAT_VERSION }, (_, i) => i + 1);

afterAll(cleanUp);

function unpack(format) {
  const root = tempFolder();
  execFileSync('tar', ['-xzf', join(import.meta.dirname, `${format}.tar.gz`), '-C', root]);
  return root;
}

/** The server finds itself a minute after the archive was made, so nothing has expired however old that is. */
function clockOf(root) {
  const { time } = JSON.parse(readFileSync(join(root, 'made.json'), 'utf8'));
  return {
    CLOCK_SHIFT_MS: Date.parse(time) + 60_000 - Date.now(),
    NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, 'clock.cjs'))}`,
  };
}

test('what pipes of format 1 had guessed and passed over is carried over', async () => {
  const root = unpack('1-guesses');
  const server = await startPenstock({ dataDir: join(root, 'data'), env: clockOf(root) });
  // The second start shows that the migration has committed, and is not run again.
  const db = await (await server.restart('SIGKILL')).connect();
  const lines = async (query) => (await db.rows(query)).map((row) => row.join(' ').trim());
  expect(await lines('SELECT pipe_name, warnings FROM sys.pipes ORDER BY 1')).toEqual([
    'codes 2',
    'named 0',
    'prices 1',
  ]);
  await db.query('ALTER TABLE prices ALTER id TYPE int');
  await db.query('ALTER PIPE prices REPLAY REJECTS');
  expect(await lines('FROM prices ORDER BY id')).toEqual(['1 1204.500 2026-03-25', '70000 1234.000 2026-04-03']);
  const managed = join(root, 'data', 'volumes', '.managed');
  const inbox = join(managed, readdirSync(managed)[0]);
  putFile(inbox, 'codes/later', 'id,zip\n3,02134\n');
  putFile(inbox, 'named/later', '{"x":1,"b":2}');
  for (const action of ['codes LOAD DUPLICATES', 'codes REFRESH', 'named REFRESH'])
    await db.query(`ALTER PIPE ${action}`);
  expect([await lines('FROM codes ORDER BY id'), await lines('FROM named')]).toEqual([['1 10001', '22 10002'], ['1']]);
  expect(await db.value("SELECT last_warning FROM sys.pipes WHERE pipe_name = 'codes'")).toContain('only inferred');
});

test('history that a retype of format 1 overwrote is refused, and a time zone is kept', async () => {
  const root = unpack('1-retyped');
  const db = await (await startPenstock({ dataDir: join(root, 'data'), env: clockOf(root) })).connect();
  for (const sql of [
    'SELECT price FROM t AT BRANCH before',
    'SELECT code FROM t AT BRANCH before',
    'DELETE FROM t AT BRANCH before',
  ])
    expect((await db.failure(sql)).message).toContain('overwrote its history');
  expect(await db.rows('SELECT id FROM t AT BRANCH before')).toEqual([['1']]);
  expect(await db.rows('FROM t AT BRANCH after')).toEqual([['1', '3', '7']]);
  expect((await db.failure('FROM behind')).code).toBe('72000');
  expect(await db.rows('SELECT price FROM level ORDER BY 1')).toEqual([['3'], ['4']]);
  expect(await db.rows('DESC EXTENDED days')).toContainEqual(expect.arrayContaining(['time_zone', '<+05:30>-05:30']));
  await db.query('CREATE OR REPLACE DYNAMIC TABLE days AS SELECT ts::date AS day, 1 AS n FROM moments');
  expect(await db.rows('SELECT day, time_zone FROM days, sys.dynamic_tables')).toEqual([
    ['2026-03-02', '<+05:30>-05:30'],
  ]);
});

test('jsonb that format 1 stored is read and compared by its value', async () => {
  const root = unpack('1-documents');
  const db = await (await startPenstock({ dataDir: join(root, 'data'), env: clockOf(root) })).connect();
  const lines = async (query) => (await db.rows(query)).map((row) => row.join(' ').trim());
  expect(await lines('SELECT id, body, list[1] = body FROM documents ORDER BY body, id')).toEqual([
    '8 null t',
    String.raw`5 "\u001f" t`,
    '3 {"a": 0.0} t',
    '4 {"a": 0} t',
    '1 {"a": 1.50} t',
    '2 {"a": 1.5} t',
    '7',
  ]);
  expect(await lines('SELECT id, body FROM changes')).toEqual(['6 [1000]']);
  await db.query('DELETE FROM documents WHERE id IN (2, 5, 7, 8)');
  for (const table of ['counted', 'taken']) await db.query(`REFRESH DYNAMIC TABLE ${table}`);
  expect(await lines('FROM counted ORDER BY body')).toEqual(['{"a": 0.0} 2', '{"a": 1.50} 1']);
  expect(await lines('FROM taken ORDER BY id')).toEqual(['1 1.50', '3 0.0', '4 0']);
});

test('what format 1 stored keeps its types of numbers, and goes on refreshing', async () => {
  const root = unpack('1-numbers');
  const db = await (await startPenstock({ dataDir: join(root, 'data'), env: clockOf(root) })).connect();
  const types = async (name) => (await db.rows(`DESCRIBE ${name}`)).map(([, type]) => type);
  expect(await types('shops')).toEqual(['integer', 'double precision', 'numeric(38,2)', 'double precision']);
  expect(await types('means')).toEqual(['integer', 'numeric']);
  // Format 1 stored 28, and no source has changed.
  await until(async () => (await db.value('SELECT cents FROM steps WHERE id = 1')) === '29');
  for (const change of ['INSERT INTO lines VALUES (4, 2, 0.07, 2, 0.5)', 'DELETE FROM lines WHERE id = 2']) {
    await db.query(change);
    for (const [name, query] of Object.entries(NUMBER_QUERIES)) {
      await db.query(`REFRESH DYNAMIC TABLE ${name}`);
      const values = (await db.rows(`DESCRIBE ${name}`)).map(([column, type]) => `${column}::${type}`);
      expect(await db.rows(`FROM ${name} ORDER BY 1`)).toEqual(
        await db.rows(`SELECT ${values} FROM (${query}) ORDER BY 1`),
      );
    }
  }
  const modes =
    "SELECT arg_max(refresh_mode, start_time) FROM sys.refresh_history WHERE refresh_mode <> 'NO_DATA' AND name = 'shops'";
  expect(await db.value(modes)).toBe('INCREMENTAL');

  expect(await db.value('UPDATE lines SET rate = rate / 3 WHERE id = 1 RETURNING rate')).toBe('0.003333333');
  expect(await db.rows('SELECT rate, rate::text FROM lines WHERE id = 4')).toEqual([['0.5', '0.5']]);
  const small = 'INSERT INTO lines (rate) VALUES (0.000000000123)';
  expect((await db.failure(small)).message).toContain('column "rate" of type numeric(38,9) cannot keep');
  await db.query(`CREATE OR REPLACE DYNAMIC TABLE halves TARGET_LAG = '1 second' AS ${NUMBER_QUERIES.halves}`);
  expect(await types('halves')).toEqual(['numeric', 'bigint']);
  await db.query(`DROP DYNAMIC TABLE steps; ALTER TABLE lines ALTER rate TYPE numeric; ${small}`);
  expect(await db.value('SELECT min(rate) FROM lines')).toBe('0.000000000123');
});

test('SQL that format 1 stored is respelled where it would have changed its meaning', async () => {
  const root = unpack('1-spellings');
  const server = await startPenstock({ dataDir: join(root, 'data'), env: clockOf(root) });
  const db = await (await server.restart('SIGKILL')).connect();
  expect(await db.rows('FROM parts')).toEqual([['1', 'x', '2', '3', '1', 't', String.raw`$.\b pump`]]);
  const managed = join(root, 'data', 'volumes', '.managed');
  putFile(join(managed, readdirSync(managed)[0]), 'second.json', '{"id": 11, "j": {"a": {"b": "z"}}}');
  for (const sql of [
    `INSERT INTO docs VALUES (2, '', '{"a": {"b": "x"}}')`,
    'REFRESH DYNAMIC TABLE counts',
    'EXECUTE TASK copier',
    'ALTER PIPE loader REFRESH',
  ])
    await db.query(sql);
  await db.query(`INSERT INTO amounts VALUES ('{"n": null}'), ('{"n": "7"}')`);
  await db.query('REFRESH DYNAMIC TABLE total');
  expect(await db.rows('FROM total')).toEqual([['9', '8.5', '3']]);
  expect(await db.rows('FROM counts')).toEqual([['x', '2']]);
  expect((await db.rows('SELECT b FROM copies ORDER BY id')).flat()).toEqual(['x', 'x', 'y', 'z']);
  expect((await db.failure(`INSERT INTO docs (j) VALUES ('{"a": {"b": "banned"}}')`)).code).toBe('23514');
  await db.query('ALTER TABLE docs RENAME TO papers');
  expect(await db.value('SHOW CREATE DYNAMIC TABLE counts')).toMatch(
    /j #>> '\{a,b\}' AS b, count\(\*\) AS n FROM \S*papers/,
  );
});

test('the newest archive has every kind of object and of position', async () => {
  const kindsIn = (pattern, ...files) =>
    new Set(
      files.flatMap((file) =>
        [...readFileSync(join(import.meta.dirname, '../../storage/catalog', file), 'utf8').matchAll(pattern)].map(
          ([, kind]) => kind,
        ),
      ),
    );
  const store = await Store.open({ dataDir: join(unpack(FORMAT_VERSION), 'data') });
  const objects = await store.rows("SELECT definition ->> 'kind' AS kind FROM meta.objects");
  const positions = [...store.head.positions.values()];
  await store.close();
  expect(new Set(objects.map(({ kind }) => kind))).toEqual(
    kindsIn(/^export interface \w+(?:<.*>)? extends [^}]*?readonly kind: '(.*?)'/gm, 'objects.ts'),
  );
  expect(new Set(positions.map(({ kind }) => kind))).toEqual(
    kindsIn(/readonly kind: '(.*?)'/g, 'positions.ts', 'iceberg.ts'),
  );
});

describe.runIf(available('kafka', 'minio')).each(FORMATS)('a data directory of format %i', (format) => {
  let [server, db, kafka, s3, api] = [];
  const column = async (query) => (await db.rows(query)).flat();
  const lines = async (query) => (await db.rows(query)).map((row) => row.join(' '));

  beforeAll(async () => {
    const root = unpack(format);
    const env = clockOf(root);
    [server, kafka, s3, api] = await Promise.all([
      startPenstock({ dataDir: join(root, 'data'), env, args: ['--maintenance-interval', '0.5'] }),
      startKafka(),
      startS3(),
      startApi(),
    ]);
    for (const key of readdirSync(join(root, 'bucket'), { recursive: true }))
      if (statSync(join(root, 'bucket', key)).isFile()) await s3.put(key, readFileSync(join(root, 'bucket', key)));
    await produce(kafka, [...LOADED_RECORDS, '{"id": 5, "kind": "view", "amount": 10}']);
    db = await server.connect();
    // The bucket's keys are those that were sealed. An API must be given its key again with a new address.
    await db.query(`ALTER CONNECTION broker SET BOOTSTRAP_SERVERS = ['${kafka.address}'];
      ALTER CONNECTION s3 SET ENDPOINT = '${s3.endpoint}';
      ALTER CONNECTION api SET BASE_URL = '${api.url}/v1' API_KEY = '${API_KEY}' VALIDATE = false`);
    return () => kafka.stop();
  });

  test('has its rows, constraints and history', async () => {
    expect(await lines('FROM orders ORDER BY id')).toEqual(['1 paid a', '2 new b', '4 new d']);
    expect(await db.rows('FROM typed')).toEqual([
      ['12345678901234567890.12', '{"a": [1]}', '{é,NULL}', '2020-02-29 12:00:00.000001+00', '\\x00ff', '1 day'],
    ]);
    for (const [row, code] of [
      ["1, 'new', 'z'", '23505'],
      ["9, 'new', 'a'", '23505'],
      ["9, '', 'z'", '23514'],
      ["9, NULL, 'z'", '23502'],
    ])
      expect((await db.failure(`INSERT INTO orders VALUES (${row})`)).code).toBe(code);
    // AS OF asks SQL's clock how far back it may go. The old rows are read through streams, below.
    const history = await column("SELECT operation FROM table_history('orders') ORDER BY version");
    expect(history.slice(-4)).toEqual(['INSERT_INTO', 'UPDATE', 'DELETE', 'INSERT_INTO']);
    expect(await db.value('UNDROP TABLE dropped; FROM dropped')).toBe('7');
  });

  test('has its roles, passwords, grants and secrets', async () => {
    await expect(server.connect({ user: 'ann', password: 'wrong' })).rejects.toMatchObject({ code: '28P01' });
    const ann = await server.connect({ user: 'ann', password: PASSWORD });
    expect([await ann.value('FROM mart.paid'), await ann.value('SHOW statement_timeout')]).toEqual(['1', '2min']);
    expect((await ann.failure('FROM orders')).code).toBe('42501');
    await db.query('CREATE TABLE mart.later AS SELECT 1 AS n');
    expect(await ann.value('FROM mart.later')).toBe('1');
    expect(await db.value('SELECT echo(5)')).toBe('[5]');
  });

  test('has its branch, which merges', async () => {
    const prices = 'SELECT cents FROM prices ORDER BY item';
    expect(await column(prices)).toEqual(['900', '40']);
    await db.query('MERGE BRANCH audit');
    expect(await column(prices)).toEqual(['950', '40']);
  });

  test('streams give their backlog', async () => {
    expect((await db.failure('FROM expired')).code).toBe('72000');
    expect(await lines('SELECT id, __change_type FROM order_changes ORDER BY 1, 2')).toEqual([
      '1 UPDATE_AFTER',
      '1 UPDATE_BEFORE',
      '3 DELETE',
      '4 INSERT',
    ]);
    expect(await column('SELECT id FROM whole ORDER BY 1')).toEqual(['1', '2', '3']);
    expect(await column('SELECT relative_path FROM arrivals ORDER BY 1')).toEqual(['partly.csv', 'whole.csv']);
  });

  test('pipes and the directory take only what is new', async () => {
    await db.query('ALTER VCLUSTER etl RESUME');
    await until(async () => (await db.value('SELECT count(*) FROM events WHERE id IN (5, 15)')) >= 2);
    for (const sql of ['PIPE from_files', 'PIPE from_kafka', 'VOLUME inbox']) await db.query(`ALTER ${sql} REFRESH`);
    expect(await column('SELECT id FROM events ORDER BY 1')).toEqual(['1', '4', '5', '11', '12', '13', '15']);
    expect(
      await lines("SELECT pipe_name, rows_loaded, rows_rejected FROM sys.pipes WHERE pipe_name <> 'ods' ORDER BY 1"),
    ).toEqual(['from_files 4 1', 'from_kafka 4 1']);
    expect(await column("SELECT status FROM load_history('events') WHERE status = 'DUPLICATE'")).toEqual([]);
    expect(await column('SELECT relative_path FROM arrivals ORDER BY 1')).toEqual([
      'partly.csv',
      'waiting.csv',
      'whole.csv',
    ]);
  });

  test('dynamic tables go on from their state', async () => {
    await db.query("DELETE FROM events WHERE id = 1; INSERT INTO orders (code) VALUES ('e')");
    expect(await db.value("SELECT id FROM orders WHERE code = 'e'")).toBe('5');
    for (const [name, query] of Object.entries(DYNAMIC_TABLES)) {
      await db.query(`REFRESH DYNAMIC TABLE ${name}`);
      expect(await db.rows(`FROM ${name} ORDER BY 1`)).toEqual(await db.rows(`${query} ORDER BY 1`));
      const [first, ...later] = await column(
        `SELECT refresh_mode FROM sys.refresh_history WHERE name = '${name}' AND refresh_mode <> 'NO_DATA' ORDER BY start_time`,
      );
      // Format 1 averaged in doubles, so that table is computed afresh, once.
      const rebuilt = format === 1 && name === 'by_kind' ? later.splice(0, 1) : ['FULL'];
      expect([name, first, ...rebuilt, ...new Set(later)]).toEqual([name, 'FULL', 'FULL', 'INCREMENTAL']);
    }
  });

  test('the task tree and the sink pass on each change once', async () => {
    await until(async () => (await db.value('SELECT max(n) FROM counted')) >= 5);
    expect(await column('SELECT id FROM copied ORDER BY 1')).toEqual(['1', '2', '3', '4', '5']);
    await until(async () => (await db.value("SELECT state FROM sys.sinks WHERE name = 'feed'")) === 'IDLE');
    const sent = (await kafka.read('feed')).map(({ value }) => JSON.parse(value));
    expect(sent.map((change) => `${change.id} ${change.__change_type}`).sort()).toEqual([
      '1 UPDATE_AFTER',
      '3 DELETE',
      '4 INSERT',
      '5 INSERT',
    ]);
  });

  test('old rejects replay', async () => {
    await db.query('DROP DYNAMIC TABLE by_kind CASCADE; ALTER TABLE events ALTER COLUMN amount TYPE bigint');
    for (const pipe of ['from_files', 'from_kafka']) await db.query(`ALTER PIPE ${pipe} REPLAY REJECTS`);
    expect(await lines('SELECT id, amount FROM events WHERE amount > 100 ORDER BY 1')).toEqual([
      '3 3000000000',
      '14 4000000000',
    ]);
  });

  test('the Iceberg table continues its snapshots', async () => {
    const snapshots = () => db.rows("SELECT snapshot_id, parent_id FROM table_snapshot('trips') ORDER BY committed_at");
    const files = () => column("SELECT file_path FROM table_files('trips') WHERE content = 'DATA'");
    const [before, filesBefore] = [await snapshots(), await files()];
    await db.query("ALTER TABLE trips SET PROPERTIES ('publish_paused' = 'false')");
    await db.query('ALTER TABLE trips PUBLISH');
    expect(await snapshots()).toEqual([...before, [expect.any(String), before.at(-1)[0]]]);
    expect(await files()).toEqual(expect.arrayContaining(filesBefore));
    if (!available('pyiceberg')) return;
    const reader = startPyiceberg({
      's3.access-key-id': s3.keyId,
      's3.secret-access-key': s3.secret,
      's3.region': 'us-east-1',
    });
    expect((await reader.agrees(server, db, 'trips')).deletes).toBeGreaterThan(0);
    await reader.agrees(server, db, 'trips', {
      snapshot: before.at(-1)[0],
      query: 'SELECT range, range FROM range(100) WHERE range NOT IN (1, 2, 3)',
    });
  });

  test.runIf(format > 1 && available('initdb'))('the mirror and its sink go on with another PostgreSQL', async () => {
    expect(await lines('SELECT __change_type, id FROM ods.changes')).toEqual(['DELETE 2']);
    expect((await db.failure('DELETE FROM ods.items')).code).toBe('42809');
    const postgres = await startPostgres('wal_level=logical');
    const source = await postgres.connect();
    await source.query(
      `${SHOP}; CREATE TABLE returned (LIKE items INCLUDING ALL); INSERT INTO returned TABLE items; UPDATE items SET id = 3 WHERE id = 2`,
    );
    await db.query(`ALTER CONNECTION shop SET PORT = ${postgres.port}`);
    expect((await db.failure('ALTER PIPE ods REFRESH')).hint).toContain('RESYNC');
    await db.query('ALTER PIPE ods RESYNC');
    await db.query('ALTER SINK ods.back RESUME');
    await expect
      .poll(() => source.rows('SELECT id FROM returned ORDER BY 1'), { timeout: 30_000 })
      .toEqual([['1'], ['3']]);
    expect(await lines('SELECT __change_type, id FROM ods.changes ORDER BY 2')).toEqual(['DELETE 2', 'INSERT 3']);
  });

  test('no job has failed, but for the removal of a slot from a server that is gone', () => {
    const failures = server.child.output.match(/^.*"level":[456]0.*/gm) ?? [];
    expect(failures.map((line) => JSON.parse(line).job)).toEqual(
      format > 1 ? [expect.stringMatching(/^removal of replication slot/)] : [],
    );
  });
});
