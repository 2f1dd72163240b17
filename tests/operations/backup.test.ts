import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { LAUNCHER, startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

afterAll(cleanUp);

async function restore(from, dataDir) {
  const child = launch(process.execPath, [LAUNCHER, 'restore', '--from', from, '--data-dir', dataDir]);
  return { code: await child.exited, output: child.output };
}

test('a backup taken among writers holds one moment', async () => {
  const server = await startPenstock({ args: ['--maintenance-interval', '0.2'] });
  const [db, writer, idler] = [await server.connect(), await server.connect(), await server.connect()];
  const safe = server.folder('safe');
  await db.query(`CREATE EXTERNAL VOLUME safe LOCATION '${safe.url}'; CREATE TABLE debits (id serial PRIMARY KEY, n hugeint); CREATE TABLE credits (n bigint);
    INSERT INTO debits (n) FROM range(200000); INSERT INTO credits FROM range(200000); CREATE TABLE STREAM changes ON TABLE credits`);
  const QUERY = 'SELECT n % 3 AS k, count(DISTINCT n) AS c, median(n) AS m FROM credits GROUP BY 1';
  await db.query(`CREATE DYNAMIC TABLE groups TARGET_LAG = '200 milliseconds' REFRESH_MODE = INCREMENTAL AS ${QUERY}`);
  let isDone = false;
  const writing = (async () => {
    for (let i = 1; !isDone; i++) {
      await writer.query(`INSERT INTO debits (n) VALUES (${-i}); INSERT INTO credits VALUES (${-i})`);
      await idler.query('COMMIT; BEGIN; SELECT count(*) FROM debits');
    }
  })();
  const versions = [];
  for (const name of ['a', 'b', 'c']) versions.push((await db.query(`BACKUP TO '@safe/${name}'`)).rows[0].version);
  isDone = true;
  await writing;
  await idler.end();
  expect(await db.rows('SELECT DISTINCT state FROM sys.refresh_history')).toEqual([['SUCCEED']]);

  const dataDir = tempFolder();
  expect(await restore(join(safe.path, 'b'), dataDir)).toEqual({
    code: 0,
    output: expect.stringContaining(`version ${versions[1]},`),
  });
  const copy = await (await startPenstock({ dataDir })).connect();
  const totals = (at = '') =>
    `SELECT count(*), sum(n) FROM debits ${at} UNION ALL SELECT count(*), sum(n) FROM credits ${at}`;
  expect(await copy.rows(totals())).toEqual(await db.rows(totals(`VERSION AS OF ${versions[1]}`)));
  expect(await copy.value('SELECT count(*) + 200000 FROM changes')).toBe(
    await copy.value('SELECT count(*) FROM credits'),
  );
  expect((await copy.failure('INSERT INTO debits VALUES (1, 1)')).code).toBe('23505');
  await copy.query('INSERT INTO debits (n) VALUES (0); INSERT INTO credits VALUES (999999)');
  await copy.query('REFRESH DYNAMIC TABLE groups');
  expect(await copy.rows('FROM groups ORDER BY 1')).toEqual(await copy.rows(`${QUERY} ORDER BY 1`));

  expect((await db.failure("BACKUP TO '@safe/a'")).code).toBe('58P02');
  expect((await db.failure("BACKUP TO '/tmp'")).code).toBe('22023');
  await db.query('CREATE ROLE ann; GRANT READ, WRITE ON VOLUME safe TO ann');
  expect((await db.failure("BACKUP TO '@safe/d'")).message).toMatch(/^role ann can read/);
  await db.query('SET ROLE ann');
  expect((await db.failure("BACKUP TO '@safe/d'")).message).toMatch(/^only a superuser/);

  const empty = tempFolder();
  appendFileSync(join(safe.path, 'c', 'penstock.duckdb'), 'x');
  for (const [from, into, why] of [
    [join(safe.path, 'a'), dataDir, 'is not empty'],
    [join(safe.path, 'c'), empty, 'penstock.duckdb has changed'],
    [safe.path, empty, 'does not hold a whole backup'],
  ])
    expect(await restore(from, into)).toEqual({ code: 1, output: expect.stringContaining(why) });
  expect(readdirSync(empty)).toEqual([]);
});

test('a cancelled backup leaves none, and a whole one is neither served as it is nor restored by an older release', async () => {
  const server = await startPenstock();
  const [db, safe] = [await server.connect(), server.folder('safe')];
  await db.query(`CREATE EXTERNAL VOLUME safe LOCATION '${safe.url}';
    CREATE TABLE wide AS SELECT md5(range::text) AS text FROM range(100000)`);
  // The limit grows until it is enough, so the cancel falls in one stage after another.
  for (let limit = 1; ; limit *= 2) {
    await db.query(`SET statement_timeout = ${limit}`);
    const { code } = await db.query("BACKUP TO '@safe'").catch((error) => error);
    expect(readdirSync(join(server.dataDir, 'staging'))).toEqual([]);
    expect(readdirSync(safe.path).includes('backup.json')).toBe(code === undefined);
    if (code === undefined) break;
    expect(code).toBe('57014');
  }
  const dataDir = tempFolder();
  expect((await restore(safe.path, dataDir)).code).toBe(0);
  expect(await (await (await startPenstock({ dataDir })).connect()).value('SELECT count(*) FROM wide')).toBe('100000');

  await expect(startPenstock({ dataDir: safe.path })).rejects.toThrow(/holds a backup.*penstock restore/);
  const [list, empty] = [join(safe.path, 'backup.json'), tempFolder()];
  writeFileSync(list, JSON.stringify({ ...JSON.parse(readFileSync(list, 'utf8')), format: 999 }));
  expect(await restore(safe.path, empty)).toEqual({
    code: 1,
    output: expect.stringContaining('the backup has format 999'),
  });
  expect(readdirSync(empty)).toEqual([]);
});

test.runIf(available('kafka', 'minio'))(
  'a restored copy touches nothing outside until it is resumed, and then goes on from its positions',
  async () => {
    const args = ['--maintenance-interval', '0.2'];
    const [server, kafka, s3] = await Promise.all([startPenstock({ args }), sharedKafka(), startS3()]);
    const [db, safe] = [await server.connect(), server.folder('safe')];
    await kafka.fill('numbers', [{ n: 1 }]);
    await kafka.createTopic('out');
    await s3.put('in/1.csv', '2\n');
    await db.query(`CREATE STORAGE CONNECTION s3 ${s3.connection}; CREATE STORAGE CONNECTION broker TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}'];
    CREATE EXTERNAL VOLUME safe LOCATION '${safe.url}'; CREATE EXTERNAL VOLUME lake LOCATION 's3://lake/out/' USING CONNECTION s3;
    CREATE EXTERNAL VOLUME inbox LOCATION 's3://lake/in/' USING CONNECTION s3 DIRECTORY = (ENABLE = true, AUTO_REFRESH = true);
    CREATE TABLE t (n int) USING ICEBERG LOCATION '@lake/t'; CREATE TABLE replica (n int); CREATE TABLE STREAM s ON TABLE t;
    CREATE TASK copier WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO replica SELECT n FROM s; CREATE TASK asleep AS SELECT 1; ALTER TASK asleep SUSPEND;
    CREATE SINK out FROM t INTO KAFKA (CONNECTION => 'broker', TOPIC => 'out')`);
    await db.query(
      "CREATE PIPE files INGEST_MODE = 'LIST_PURGE' AS COPY INTO t FROM VOLUME inbox USING CSV PURGE = true",
    );
    await db.query(
      "CREATE PIPE topic AS COPY INTO t FROM READ_KAFKA(CONNECTION => 'broker', TOPIC => 'numbers') USING JSON",
    );
    const numbers = (client) => client.value("SELECT string_agg(n::text, ',' ORDER BY n) FROM replica");
    await until(async () => (await numbers(db)) === '1,2');
    await db.query('ALTER TABLE t PUBLISH');
    await db.query("BACKUP TO '@safe'");
    await db.query("BACKUP TO '@lake/backup'");
    expect(await s3.keys('out/backup/')).toEqual(
      expect.arrayContaining(['out/backup/backup.json', 'out/backup/penstock.duckdb']),
    );
    await server.child.stop();
    await kafka.produce('numbers', [{ n: 3 }]);
    await s3.put('in/2.csv', '4\n');
    const keys = await s3.keys('');

    const dataDir = tempFolder();
    const { output } = await restore(safe.path, dataDir);
    const copy = await (await startPenstock({ dataDir, args })).connect();
    expect((await copy.rows("SELECT name FROM sys.pipeline WHERE health = 'paused' ORDER BY 1")).flat()).toEqual([
      'asleep',
      'copier',
      'files',
      'inbox',
      'out',
      't',
      'topic',
    ]);
    const version = await copy.value('SELECT version FROM sys.server');
    await until(async () => (await copy.value('SELECT version FROM sys.server')) !== version, 'a clean-up');
    expect([await numbers(copy), await s3.keys('')]).toEqual(['1,2', keys]);

    expect(output).not.toContain('asleep');
    await copy.query(output);
    await until(async () => (await numbers(copy)) === '1,2,3,4');
    await copy.query('ALTER TABLE t PUBLISH');
    await copy.query("VACUUM TABLE t REMOVE ORPHAN FILES older_than = '2999-01-01'");
    expect(await s3.keys('out/t/')).toEqual(expect.arrayContaining(keys.filter((key) => key.startsWith('out/t/'))));
  },
);
