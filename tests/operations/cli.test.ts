import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { afterAll, expect, test } from 'vitest';
import { connect, LAUNCHER, startPenstock } from '../support/penstock.mjs';
import { cleanUp, freePort, launch, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

async function penstock(...args) {
  const child = launch(process.execPath, [LAUNCHER, ...args]);
  return { code: await child.exited, output: child.output };
}

test('--help, --version and a bad flag', async () => {
  const { version } = JSON.parse(readFileSync(join(import.meta.dirname, '../../package.json'), 'utf8'));
  expect(await penstock('--version')).toEqual({ code: 0, output: `${version}\n` });
  expect((await penstock('serve', '--help')).output).toMatch(
    /--data-dir.*--host.*--port.*--volume-root.*--memory-limit.*--demo/s,
  );
  expect(await penstock('serve', '--memory-limit', 'lots')).toMatchObject({
    code: 1,
    output: expect.stringContaining('512MB'),
  });
});

test('each flag is also a variable', async () => {
  const [port, root, dataDir] = [await freePort(), tempFolder(), tempFolder()];
  const env = {
    PENSTOCK_PORT: port,
    PENSTOCK_DATA_DIR: dataDir,
    PENSTOCK_VOLUME_ROOT: root,
    PENSTOCK_MEMORY_LIMIT: '100MB',
    PENSTOCK_DEMO: 'false',
  };
  await launch(process.execPath, [LAUNCHER, 'serve'], { env }).prints(/psql/);
  const db = await connect(port);
  await db.query(`CREATE EXTERNAL VOLUME v LOCATION 'file://${root}/in'`);
  expect((await db.failure('SELECT len(list(range)) FROM range(100000000)')).code).toBe('53200');
  expect([await db.rows('SHOW SCHEMAS'), readdirSync(dataDir)]).toEqual([
    [['public']],
    expect.arrayContaining(['penstock.duckdb']),
  ]);
});

test('a second server on the same data directory is refused', async () => {
  const first = await startPenstock();
  const second = await penstock('serve', '--data-dir', first.dataDir, '--port', '0');
  expect(second).toMatchObject({
    code: 1,
    output: expect.stringContaining('another server is using the data directory'),
  });
  expect(await (await first.connect()).value('SELECT 1')).toBe('1');
});

test('SIGTERM ends statements and transactions, and everything else is there after a restart', async () => {
  const server = await startPenstock();
  const [a, b] = [await server.connect(), await server.connect()];
  await a.query(
    'CREATE TABLE t (n int); CREATE TABLE STREAM s ON TABLE t; CREATE DYNAMIC TABLE d AS SELECT sum(n) AS n FROM t',
  );
  await a.query('INSERT INTO t VALUES (1)');
  const running = b.failure('SELECT count(*) FROM range(100000000000) WHERE hash(range) = 0');
  await a.query('BEGIN; INSERT INTO t VALUES (2)');
  expect(await server.child.stop('SIGTERM')).toBe(0);
  expect((await running).code).toBe('57P01');
  expect(
    server.child.output
      .split('\n')
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line).msg),
  ).toEqual(['ready', 'stopping', 'stopped']);
  const db = await (await server.restart()).connect();
  expect(await db.rows('REFRESH DYNAMIC TABLE d; SELECT d.n, s.n FROM d, s')).toEqual([['1', '1']]);
  expect((await db.query('SHOW DYNAMIC TABLE REFRESH HISTORY')).rows.map((row) => row.refresh_mode)).toEqual([
    'INCREMENTAL',
    'FULL',
  ]);
});

test('a data directory of a newer format is refused untouched', async () => {
  const server = await startPenstock();
  await server.child.stop();
  const path = join(server.dataDir, 'penstock.duckdb');
  const instance = await DuckDBInstance.create(path);
  const connection = await instance.connect();
  await connection.run("UPDATE meta.counters SET value = 999 WHERE name = 'format'; CHECKPOINT");
  connection.closeSync();
  instance.closeSync();
  const before = readFileSync(path);
  expect(await penstock('serve', '--data-dir', server.dataDir)).toMatchObject({
    code: 1,
    output: expect.stringContaining('format 999'),
  });
  expect(readFileSync(path).equals(before)).toBe(true);
});

test.runIf(available('psql'))('a password is checked once set, and is needed beyond loopback', async () => {
  expect(await penstock('serve', '--data-dir', tempFolder(), '--host', '0.0.0.0')).toMatchObject({
    code: 1,
    output: expect.stringContaining('PENSTOCK_PASSWORD'),
  });
  const server = await startPenstock({ env: { PENSTOCK_PASSWORD: 'sesame öffne' } });
  await expect(server.connect({ password: 'wrong' })).rejects.toMatchObject({ code: '28P01' });
  expect(await (await server.connect({ password: 'sesame öffne' })).value('SELECT 1')).toBe('1');
  expect(await server.psql('SELECT 1', { PGPASSWORD: 'sesame öffne' })).toBe('1');
});

test('--demo keeps its pipeline moving, across a restart too', async () => {
  let server = await startPenstock({ args: ['--demo'] });
  let events = 0;
  for (let round = 0; round < 2; round++) {
    const db = await server.connect();
    const before = events;
    const total = async () => Number(await db.value('SELECT sum(events) FROM demo.totals'));
    await until(async () => (await total()) > before + 100);
    events = await total();
    for (const [query] of server.child.output.matchAll(/(SELECT|SHOW) .*;/g))
      expect(await db.rows(query)).not.toEqual([]);
    server = await server.restart();
  }
});
