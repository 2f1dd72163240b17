// A pipe follows a folder of many files by the kernel's events, and must notice all that a whole listing would.
import {
  appendFileSync,
  closeSync,
  linkSync,
  openSync,
  readdirSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

const FILES = 120;

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

let writes = 0;
/** Writes to a file, and dates it as if its writer had long been silent. */
function write(how, path, text) {
  how(path, text);
  const past = new Date(Date.now() - 600_000 + ++writes * 1000);
  utimesSync(path, past, past);
}

async function largePipe(name, settings = '') {
  const folder = server.folder(name);
  for (let i = 0; i < FILES; i++) folder.put(`${i % 2 ? 'sub/' : ''}${i}.csv`, '0\n');
  await db.query(`CREATE TABLE ${name} (id int); CREATE EXTERNAL VOLUME ${name} LOCATION '${folder.url}' RECURSIVE = true;
    CREATE PIPE ${name} BATCH_INTERVAL_IN_SECONDS = 0.1 ${settings} AS COPY INTO ${name} FROM VOLUME ${name} USING CSV`);
  const refresh = () => db.query(`ALTER PIPE ${name} REFRESH`);
  // The first listing finds the folder large, and the second starts to follow it.
  for (let i = 0; i < 2; i++) await refresh();
  const ids = async () => (await db.rows(`SELECT id FROM ${name} WHERE id > 0 ORDER BY 1`)).join();
  return {
    ...folder,
    at: (file) => join(folder.path, file),
    refresh,
    /** Waits for the pipe to load these by itself, and checks that it loads no more. */
    async loads(expected) {
      await until(async () => (await ids()) === expected, `${expected} in ${name}`);
      await refresh();
      expect([await ids(), await db.value(`SELECT count(*) FROM ${name} WHERE id = 0`)]).toEqual([
        expected,
        `${FILES}`,
      ]);
    },
  };
}

test('files that are new, grow or are renamed load once', async () => {
  const { put, at, loads } = await largePipe('changes');
  put('new.csv', '1\n');
  put('deep/er/new.csv', '2\n');
  write(appendFileSync, at('sub/1.csv'), '3\n');
  await loads('1,2,3');
  write(appendFileSync, at('deep/er/new.csv'), '4\n');
  renameSync(at('new.csv'), at('sub/rotated.csv'));
  put('new.csv', '5\n');
  await loads('1,2,3,4,5');
  renameSync(at('sub'), at('moved'));
  write(appendFileSync, at('moved/rotated.csv'), '6\n');
  await loads('1,2,3,4,5,6');
  appendFileSync(at('moved/3.csv'), '7\n');
  await loads('1,2,3,4,5,6,7');
});

test('a file that is rewritten in place is reported', async () => {
  const { at } = await largePipe('rewritten');
  write(writeFileSync, at('0.csv'), '9\n');
  await until(() => db.value("SELECT 1 FROM sys.load_history WHERE status = 'DUPLICATE'"));
});

test('a linked file loads as it grows by its other name', async () => {
  const [{ at, loads }, outside] = [await largePipe('linked'), server.folder('outside')];
  const [hard, soft] = [join(outside.path, 'hard'), join(outside.path, 'soft')];
  write(writeFileSync, hard, '1\n');
  linkSync(hard, at('hard.csv'));
  symlinkSync(soft, at('soft.csv'));
  await loads('1');
  write(appendFileSync, hard, '2\n');
  write(writeFileSync, soft, '3\n');
  await loads('1,2,3');
});

test('REFRESH finds a write that gave no event', async () => {
  const [{ at, refresh }, outside] = [await largePipe('unseen'), join(server.folder('drafts').path, 'draft')];
  const file = openSync(outside, 'a');
  write((_, text) => writeSync(file, text), outside, '1\n');
  linkSync(outside, at('late.csv'));
  unlinkSync(outside);
  await refresh();
  writeSync(file, '2\n');
  closeSync(file);
  await refresh();
  expect(await db.value('SELECT sum(id) FROM unseen')).toBe('3');
});

test('a folder that is replaced is listed again', async () => {
  const { path, put, loads } = await largePipe('replaced');
  renameSync(path, `${path}-old`);
  put('new.csv', '1\n');
  await loads('1');
});

test('a file is noticed among more events than the kernel queues', async () => {
  const { at, put, loads } = await largePipe('flooded');
  server.child.process.kill('SIGSTOP');
  try {
    for (let i = 0; i < 17_000; i++) appendFileSync(at(`.noise${i % 2}`), '.');
    put('new.csv', '1\n');
  } finally {
    server.child.process.kill('SIGCONT');
  }
  await loads('1');
});

test('files are purged beside many that stay', async () => {
  const { path, put, loads } = await largePipe('purged', "INGEST_MODE = 'LIST_PURGE'");
  for (let i = 0; i < FILES; i++) put(`.hidden${i}`, '0\n');
  for (const [id, expected] of [
    [1, '1'],
    [2, '1,2'],
    [3, '1,2,3'],
  ]) {
    put(`new${id}.csv`, `${id}\n`);
    await loads(expected);
  }
  expect(readdirSync(path).filter((name) => name.endsWith('.csv'))).toEqual([]);
});
