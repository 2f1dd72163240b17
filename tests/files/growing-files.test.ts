// Local files that are read while they are written, and files that grow after they have loaded.
import {
  appendFileSync,
  closeSync,
  existsSync,
  ftruncateSync,
  linkSync,
  openSync,
  readFileSync,
  renameSync,
  utimesSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { DuckDBInstance } from '@duckdb/node-api';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

let writes = 0;
/** Dates a file as if its writer had long been silent. Each time differs, as that of a real write would. */
function age(path) {
  const past = new Date(Date.now() - 600_000 + ++writes * 1000);
  utimesSync(path, past, past);
}

async function piped(name, { settings = '', copy = 'CSV' } = {}, client = db) {
  const folder = server.folder(name);
  const path = join(folder.path, 'f');
  await client.query(`CREATE TABLE ${name} (id int, amount int); CREATE EXTERNAL VOLUME ${name} LOCATION '${folder.url}';
    CREATE PIPE ${name} BATCH_INTERVAL_IN_SECONDS = 0.1 ${settings} AS COPY INTO ${name} FROM VOLUME ${name} USING ${copy}`);
  const rows = async () => (await db.rows(`FROM ${name} ORDER BY ALL`)).map((row) => row.join(' '));
  return {
    ...folder,
    path,
    rows,
    append(bytes) {
      appendFileSync(path, bytes);
      age(path);
    },
    reaches: (count) => until(async () => (await rows()).length >= count, `${count} rows in ${name}`),
    refreshed: () => db.query(`ALTER PIPE ${name} REFRESH`).then(rows),
    health: async () =>
      (await db.rows(`SELECT health, cause FROM sys.pipeline WHERE kind = 'pipe' AND name = '${name}'`))[0],
  };
}

describe.runIf(process.platform === 'linux')('a file that a writer holds open', () => {
  test('gives only its whole lines, and is purged only once it is closed', async () => {
    const pipe = await piped('held', { settings: "INGEST_MODE = 'LIST_PURGE'" });
    const file = openSync(pipe.path, 'w');
    const write = (text) => [writeSync(file, text), age(pipe.path)];
    write('id,amount\n1,1000\n2,25');
    await pipe.reaches(1);
    expect((await db.failure('ALTER PIPE held REFRESH')).message).toContain('still being written');
    expect((await db.failure('COPY INTO held FROM VOLUME held USING CSV')).code).toBe('55006');
    expect(await pipe.rows()).toEqual(['1 1000']);
    write('000\n3,3000\n');
    expect([await pipe.refreshed(), existsSync(pipe.path)]).toEqual([['1 1000', '2 25000', '3 3000'], true]);
    write('4,4');
    closeSync(file);
    await until(() => !existsSync(pipe.path));
    expect([await pipe.rows(), await pipe.health()]).toEqual([
      ['1 1000', '2 25000', '3 3000', '4 4'],
      ['ok', null],
    ]);
  });

  test('warns when it is emptied and filled again, and then goes on from LOAD DUPLICATES', async () => {
    const pipe = await piped('emptied');
    const file = openSync(pipe.path, 'a');
    const write = (text) => [writeSync(file, text), age(pipe.path)];
    write('1,1\n');
    await pipe.reaches(1);
    ftruncateSync(file);
    write('7,7\n8,');
    await until(async () => (await pipe.health())[0] === 'warning');
    write('8\n9,');
    await db.query('ALTER PIPE emptied LOAD DUPLICATES');
    write('9\n');
    expect([await pipe.refreshed(), await pipe.health()]).toEqual([
      ['1 1', '7 7', '8 8', '9 9'],
      ['ok', null],
    ]);
    closeSync(file);
  });

  test('warns of a byte that does not decode', async () => {
    const pipe = await piped('garbled');
    const file = openSync(pipe.path, 'a');
    pipe.append('1,1\n');
    await pipe.reaches(1);
    pipe.append(Buffer.from('\xe9,2\n3,3\n', 'latin1'));
    await until(async () => (await pipe.health())[0] === 'warning');
    expect((await pipe.health())[1]).toContain('not valid UTF-8');
    closeSync(file);
  });

  test.for([
    ['array', 'JSON', '[\n{"id":1,"amount":1},\n', '{"id":2,"amount":2}\n]\n'],
    ['quote', 'CSV', '1,1\n2,"2\n', '"\n'],
    ['packed', 'CSV', gzipSync('1,1\n2,2\n').subarray(0, 15), gzipSync('1,1\n2,2\n').subarray(15)],
  ])('is no reject while its %s is unfinished', async ([name, copy, start, rest]) => {
    const pipe = await piped(`open_${name}`, { copy });
    const file = openSync(pipe.path, 'w');
    writeSync(file, start);
    age(pipe.path);
    expect((await db.failure(`ALTER PIPE open_${name} REFRESH`)).code).toBe('55006');
    expect([await pipe.rows(), await pipe.health()]).toEqual([[], ['ok', null]]);
    writeSync(file, rest);
    closeSync(file);
    age(pipe.path);
    expect(await pipe.refreshed()).toEqual(['1 1', '2 2']);
  });
});

describe.concurrent('over time', () => {
  test('a last line without its end waits for a writer that closes its file between writes', async () => {
    const pipe = await piped('resting', {}, await server.connect());
    appendFileSync(pipe.path, '1,1000\n2,25');
    // A later file that loads shows that this one had settled, and was passed by.
    appendFileSync(join(pipe.path, '../witness'), '9,9\n');
    await pipe.reaches(1);
    appendFileSync(pipe.path, '000\n3,3');
    await pipe.reaches(4);
    expect(await pipe.rows()).toEqual(['1 1000', '2 25000', '3 3', '9 9']);
  });

  test('a file that never rests is followed', async () => {
    const pipe = await piped('busy', {}, await server.connect());
    let written = 0;
    await until(
      async () => appendFileSync(pipe.path, `${written ? '7\n' : ''}${++written},7`) || (await pipe.rows()).length > 0,
    );
    appendFileSync(pipe.path, '7\n');
    await pipe.reaches(written);
    expect(await pipe.rows()).toEqual(Array.from({ length: written }, (_, i) => `${i + 1} 77`));
  });
});

test.for([
  ['csv', 'CSV', ['Report\namount;id\r\n10;1\r\n', '20;2', '\r\n30;3\r\n']],
  ['json', 'JSON', ['{"id":1,"amount":10}\n', '{"id":2,"amount":20}', '\n{"id":3,"amount":30}\n']],
  ['gzip', 'CSV', ['amount,id\n10,1\n', '20,2\n', '30,3\n'].map((part) => gzipSync(part))],
  [
    'utf16',
    "CSV OPTIONS (encoding = 'utf-16')",
    ['\ufeffamount,id\n10,1\n', '20,2\n', '30,3\n'].map((part) => Buffer.from(part, 'utf16le')),
  ],
])('rows appended to a %s file load once, whatever the lookback', async ([name, copy, parts]) => {
  const pipe = await piped(`more_${name}`, { copy, settings: 'DEDUPE_LOOKBACK_PERIOD = 0' });
  for (const [i, part] of parts.entries()) {
    pipe.append(part);
    expect(await pipe.refreshed()).toEqual(['1 10', '2 20', '3 30'].slice(0, i + 1));
  }
  expect(
    await db.rows(
      `SELECT files_loaded_count, total_records_count FROM sys.pipe_summary WHERE pipe_name = 'more_${name}'`,
    ),
  ).toEqual([['1', '3']]);
});

test('a longer copy that takes its place is an append, a touch is nothing, and other contents are a duplicate', async () => {
  const pipe = await piped('replaced');
  pipe.put('f', '1,1\n');
  await pipe.refreshed();
  age(pipe.path);
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([['1 1'], ['ok', null]]);
  pipe.put('f', '1,1\n2,2\n');
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 1', '2 2'],
    ['ok', null],
  ]);
  pipe.put('f', '1,9\n2,2\n3,3\n');
  expect([await pipe.refreshed(), (await pipe.health())[0]]).toEqual([['1 1', '2 2'], 'warning']);
});

test.for([
  ['blank', '\n', 'amount,id\n10,1\n'],
  ['hint', 'sep=;\n', 'amount;id\n10;1\n'],
])('a header that follows a first part of no records (%s) is a header', async ([name, start, rest]) => {
  const pipe = await piped(`late_${name}`);
  pipe.append(start);
  await pipe.refreshed();
  pipe.append(rest);
  await pipe.refreshed();
  pipe.append(`${rest.split('\n')[1].replaceAll('1', '2')}\n`);
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 10', '2 20'],
    ['ok', null],
  ]);
});

test.for([0, 14])('logs that are rotated by renaming load once, with a lookback of %i', async (days) => {
  const pipe = await piped(`rotated_${days}`, { settings: `DEDUPE_LOOKBACK_PERIOD = ${days}` });
  pipe.append('amount,id\n10,1\n');
  await pipe.refreshed();
  age(pipe.path);
  expect(await pipe.refreshed()).toEqual(['1 10']);
  await db.query(`ALTER PIPE rotated_${days} SET PIPE_EXECUTION_PAUSED = true`);
  for (const id of [2, 4]) {
    pipe.append(`${id}0,${id}\n`);
    if (id > 2) renameSync(`${pipe.path}.1`, `${pipe.path}.2`);
    renameSync(pipe.path, `${pipe.path}.1`);
    pipe.append(`amount,id\n${id + 1}0,${id + 1}\n`);
    await pipe.refreshed();
  }
  await db.query(`ALTER PIPE rotated_${days} SET PIPE_EXECUTION_PAUSED = false`);
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 10', '2 20', '3 30', '4 40', '5 50'],
    ['ok', null],
  ]);
  linkSync(pipe.path, `${pipe.path}.link`);
  expect((await pipe.refreshed()).slice(-2)).toEqual(['5 50', '5 50']);
});

test('a log that one listing misses in the middle of a rotation is not loaded again', async () => {
  const pipe = await piped('missed');
  await db.query('ALTER PIPE missed SET PIPE_EXECUTION_PAUSED = true');
  pipe.put('f.1', '1,1\n');
  pipe.put('f', '2,2\n');
  await pipe.refreshed();
  renameSync(`${pipe.path}.1`, `${pipe.path}.tmp`);
  renameSync(pipe.path, `${pipe.path}.1`);
  await pipe.refreshed();
  renameSync(`${pipe.path}.tmp`, `${pipe.path}.2`);
  expect(await pipe.refreshed()).toEqual(['1 1', '2 2']);
});

test('a duplicate that fails to load is replayed, and the return of the loaded contents ends a warning', async () => {
  const pipe = await piped('retaken');
  for (const [text, health] of [
    ['1,1\n', 'ok'],
    ['5,5\n', 'warning'],
    ['1,1\n', 'ok'],
    ['2,3000000000\n', 'warning'],
  ]) {
    pipe.put('f', text);
    expect([await pipe.refreshed(), (await pipe.health())[0]]).toEqual([['1 1'], health]);
  }
  await db.query('ALTER PIPE retaken LOAD DUPLICATES');
  await db.query('ALTER TABLE retaken ALTER COLUMN amount TYPE bigint');
  await db.query('ALTER PIPE retaken REPLAY REJECTS');
  expect([await pipe.rows(), await pipe.health()]).toEqual([
    ['1 1', '2 3000000000'],
    ['ok', null],
  ]);
});

test('a date order outlasts a new transform, and a file that contradicted it stays in doubt as it grows', async () => {
  const pipe = await piped('doubted', { copy: 'CSV ON_ERROR = CONTINUE' });
  await db.query('ALTER TABLE doubted ALTER COLUMN amount TYPE date USING NULL');
  const dates = async () =>
    [await pipe.refreshed(), (await db.rows('SELECT amount::text FROM doubted ORDER BY id')).flat()][1];
  pipe.put('first', '1,25/04/2026\n');
  await pipe.refreshed();
  pipe.append('2,04/25/2026\n3,01/01/2026\n');
  await pipe.refreshed();
  pipe.append('4,05/01/2026\n');
  expect(await dates()).toEqual(['2026-04-25', '2026-01-01']);
  await db.query(`ALTER PIPE doubted AS COPY INTO doubted
    FROM (SELECT id, amount FROM VOLUME doubted (id int, amount date) USING CSV) ON_ERROR = CONTINUE`);
  pipe.put('later', '5,04/25/2026\n6,03/04/2026\n');
  await pipe.refreshed();
  pipe.put('last', '7,03/04/2026\n');
  expect(await dates()).toEqual(['2026-04-25', '2026-01-01', '2026-04-03']);
});

test('a new file under a purged name is not taken for more of the old one', async () => {
  const pipe = await piped('again', { settings: "INGEST_MODE = 'LIST_PURGE' DEDUPE_LOOKBACK_PERIOD = 0" });
  pipe.put('f', '1,1\n');
  await pipe.refreshed();
  pipe.put('f', '1,1\n2,2\n');
  expect(await pipe.refreshed()).toEqual(['1 1', '1 1', '2 2']);
});

test('an appended part that is skipped names its line, and loads once it is corrected', async () => {
  const pipe = await piped('mended');
  pipe.append('id,amount\n1,1\n');
  await pipe.refreshed();
  pipe.append('2,2\n3,x\n');
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 1'],
    ['warning', expect.stringContaining('record 4, column "amount"')],
  ]);
  pipe.put('f', readFileSync(pipe.path, 'utf8').replace('x', '3'));
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 1', '2 2', '3 3'],
    ['ok', null],
  ]);
});

test('the rest of a line that had loaded is a reject, and no row', async () => {
  const pipe = await piped('cut', { copy: 'CSV ON_ERROR = CONTINUE' });
  pipe.append('1,1\n2,2');
  await pipe.refreshed();
  pipe.append('5,000\n3,3\n');
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 1', '2 2', '3 3'],
    ['warning', expect.stringContaining('that row has a cut value')],
  ]);
});

test('a pipe goes on in a file after a crash', async () => {
  const pipe = await piped('crashed');
  pipe.append('amount,id\n10,1\n');
  await pipe.refreshed();
  server = await server.restart('SIGKILL');
  db = await server.connect();
  pipe.append('20,2\n');
  expect(await pipe.refreshed()).toEqual(['1 10', '2 20']);
});

test('a file that was loaded long ago with no checksum, as in format 1, warns when it grows and repeats no row', async () => {
  const pipe = await piped('unchecked');
  pipe.append('1,1\n');
  await pipe.refreshed();
  await server.child.stop('SIGTERM');
  const stored = await DuckDBInstance.create(join(server.dataDir, 'penstock.duckdb'));
  const connection = await stored.connect();
  await connection.run(`UPDATE meta.seen_files SET extent = NULL, time = '2020-01-01' WHERE path LIKE '%/unchecked/f'`);
  connection.closeSync();
  stored.closeSync();
  pipe.append('2,2\n');
  server = await startPenstock({ dataDir: server.dataDir });
  db = await server.connect();
  expect([await pipe.refreshed(), await pipe.health()]).toEqual([
    ['1 1'],
    ['warning', expect.stringContaining('was written again')],
  ]);
});
