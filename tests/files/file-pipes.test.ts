import { appendFileSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startAmazonLikeS3 } from '../support/clouds.mjs';
import { parquet } from '../support/parquet.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

let server;
let db;
let s3;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
  if (!available('moto_server')) return;
  s3 = await startAmazonLikeS3();
  await db.query(`CREATE STORAGE CONNECTION lake ${s3.connection}`);
});
afterAll(cleanUp);

const ids = async (table) => (await db.rows(`SELECT id FROM ${table} ORDER BY id`)).flat().map(Number);
const history = (table) =>
  db.rows(`SELECT parse_filename(file_path), status FROM load_history('${table}') ORDER BY 1, 2`);
const recorded = (table, count) =>
  until(async () => (await history(table)).length >= count, `${count} files in ${table}`);
const pipe = (name, mode, format) =>
  db.query(
    `CREATE PIPE ${name} VIRTUAL_CLUSTER = 'default' INGEST_MODE = '${mode}' BATCH_INTERVAL_IN_SECONDS = '0.1' AS COPY INTO ${name} FROM VOLUME ${name} USING ${format}`,
  );

async function volume(where, name) {
  const folder = server.folder(name);
  const location = where === 'bucket' ? `'s3://lake/${name}' USING CONNECTION lake` : `'${folder.url}'`;
  await db.query(
    `CREATE TABLE ${name} (id int, v text); CREATE EXTERNAL VOLUME ${name} LOCATION ${location} RECURSIVE = true`,
  );
  if (where === 'folder') return { ...folder, files: async () => readdirSync(folder.path).sort() };
  return {
    put: (file, body) => s3.put(`${name}/${file}`, body),
    files: async () => (await s3.keys(`${name}/`)).map((key) => key.slice(name.length + 1)),
  };
}

const FORMATS = {
  CSV: async (id) => `id,v\n${id},x\n`,
  JSON: async (id) => `{"id":${id},"v":"x"}\n`,
  PARQUET: (id) => parquet(`SELECT 'x' AS v, ${id} AS id`),
};

test('a purge that a crash cut short loses no file, and leaves nothing behind', async () => {
  const { put, files } = await volume('folder', 'interrupted');
  put('.purging-before-the-crash/a.csv', '1,x\n');
  put('.purging-before-the-crash-too/b.csv', '2,overwritten\n');
  put('b.csv', '3,x\n');
  await pipe('interrupted', 'LIST_PURGE', 'CSV');
  await until(async () => (await files()).length === 0);
  expect(await ids('interrupted')).toEqual([1, 3]);
});

for (const where of ['folder', 'bucket']) {
  describe.runIf(where === 'folder' || available('moto_server'))(`in a ${where}`, () => {
    test.for(Object.keys(FORMATS))('a LIST pipe loads each %s file once, old and new', async (format) => {
      const name = `${where}_${format.toLowerCase()}`;
      const { put } = await volume(where, name);
      await put('b/old', await FORMATS[format](1));
      await pipe(name, 'LIST', format);
      await recorded(name, 1);
      for (const [i, file] of ['a/new', 'a[1]', 'a1', "dt=2020/it's a+b %41"].entries())
        await put(file, await FORMATS[format](i + 2));
      for (const file of ['_SUCCESS', '.hidden', 'x.part', '_temporary/0']) await put(file, 'not data');
      await put('empty', '');
      await recorded(name, 5);
      await put('last', await FORMATS[format](6));
      await recorded(name, 6);
      expect(await ids(name)).toEqual([1, 2, 3, 4, 5, 6]);
      expect((await history(name)).map(([, status]) => status)).toEqual(Array(6).fill('LOADED'));
    });

    test('LIST_PURGE deletes only what it loaded', async () => {
      const name = `${where}_purge`;
      const { put, files } = await volume(where, name);
      await put('bad.csv', '1,fine\nx,broken\n');
      await put('good.csv', '2,a\n');
      await pipe(name, 'LIST_PURGE', 'CSV');
      await until(async () => (await files()).length === 1);
      await put('good.csv', '3,the same name again\n');
      await recorded(name, 3);
      expect(await history(name)).toEqual([
        ['bad.csv', 'LOAD_FAILED'],
        ['good.csv', 'DUPLICATE'],
        ['good.csv', 'LOADED'],
      ]);
      expect(await files()).toEqual(['bad.csv', 'good.csv']);
      expect(
        await db.rows('SELECT record, column_name, reason, raw_text FROM sys.rejects WHERE pipe_name = $1', [
          `public.${name}`,
        ]),
      ).toEqual([['2', 'id', 'invalid input for type integer: "x"', 'x,broken']]);
      await put('bad.csv', '1,fine\n4,mended\n');
      await until(async () => (await files()).length === 1);
      expect([await ids(name), await files()]).toEqual([[1, 2, 4], ['good.csv']]);
      expect((await db.failure(`CREATE PIPE second AS COPY INTO ${name} FROM VOLUME ${name} USING CSV`)).code).toBe(
        '55006',
      );
    });

    test('COPY INTO loads by hand, never deduplicates, and purges only after its commit', async () => {
      const name = `${where}_copy`;
      const { put, files } = await volume(where, name);
      await put('one.csv', '1,a\n');
      await put('two.csv', '2,b\n');
      const copy = `COPY INTO ${name} FROM VOLUME ${name} USING CSV`;
      expect(await db.query(`${copy} FILES ('one.csv')`)).toMatchObject({
        rowCount: 1,
        rows: [{ status: 'SUCCESS', rows_loaded: '1' }],
      });
      await db.query(`${copy} REGEXP 'tw.[.]csv'`);
      await db.query(`BEGIN; ${copy} PURGE = TRUE; ROLLBACK`);
      expect(await files()).toHaveLength(2);
      await db.query(`${copy} PURGE = TRUE`);
      expect([await ids(name), await files(), (await history(name)).length]).toEqual([[1, 1, 2, 2], [], 4]);
      expect((await db.failure(`${copy} FILES ('gone.csv')`)).code).toBe('58P01');
    });
  });
}

test('a local file is not loaded while it is still growing', async () => {
  const { path } = await volume('folder', 'growing');
  await pipe('growing', 'LIST', 'CSV');
  let written = 0;
  const start = Date.now();
  await until(() => appendFileSync(join(path, 'log.csv'), `${++written},x\n`) || Date.now() - start > 2500);
  await recorded('growing', 1);
  expect(await ids('growing')).toHaveLength(written);
});

test('COPY INTO waits for a file that has just changed, so that it never purges half of one', async () => {
  const { path } = await volume('folder', 'half');
  const other = await server.connect();
  appendFileSync(join(path, 'x.csv'), '1,alpha\n2,be');
  const copying = db.query('COPY INTO half FROM VOLUME half USING CSV PURGE = TRUE');
  await other.query('SELECT pg_sleep(0.2)');
  appendFileSync(join(path, 'x.csv'), 'ta\n');
  await copying;
  expect(await db.rows('SELECT v FROM half ORDER BY id')).toEqual([['alpha'], ['beta']]);
});

test('an entry that cannot be read is a reject, and does not stall the pipe', async () => {
  const { path, put } = await volume('folder', 'looped');
  symlinkSync('loop', join(path, 'loop'));
  put('ok.csv', '1,a\n');
  await pipe('looped', 'LIST', 'CSV');
  await recorded('looped', 2);
  expect(await history('looped')).toEqual([
    ['loop', 'LOAD_FAILED'],
    ['ok.csv', 'LOADED'],
  ]);
});

test('a volume cannot reach outside its roots', async () => {
  const { path, put } = await volume('folder', 'linked');
  symlinkSync(join(server.dataDir, 'secret.key'), join(path, 'key.csv'));
  symlinkSync(server.dataDir, join(path, 'up'));
  put('own.csv', '1,a\n');
  expect((await db.query('COPY INTO linked FROM VOLUME linked USING CSV')).rows).toHaveLength(1);
  for (const outside of [tempFolder(), server.dataDir, `${path}/../..`, `${path}/up`]) {
    expect((await db.failure(`CREATE EXTERNAL VOLUME out LOCATION 'file://${outside}'`)).code).toBe('42501');
  }
});

test.runIf(available('minio'))(
  'keys are never shown or stored in the clear, and wrong ones show in the status',
  async () => {
    // moto checks no signature.
    const s3 = await startS3();
    await db.query(`CREATE STORAGE CONNECTION checked ${s3.connection}`);
    await db.query(`CREATE STORAGE CONNECTION wrong ${s3.connection.replace(s3.secret, 'mistaken-secret')} VALIDATE = false;
    CREATE TABLE denied (id int); CREATE EXTERNAL VOLUME denied LOCATION 's3://lake/denied/' USING CONNECTION wrong`);
    await pipe('denied', 'LIST', 'CSV');
    const error = await until(() => db.value("SELECT error_message FROM sys.pipes WHERE pipe_name = 'denied'"));
    expect(error).toContain('could not list s3://lake/denied/');
    const typo = await db.failure(`CREATE STORAGE CONNECTION c TYPE S3 SECRET_ACCESS_KEY '${s3.secret}'`);
    const shown = [
      error,
      typo.message,
      await db.rows('DESC CONNECTION checked'),
      await db.rows('SHOW CONNECTIONS'),
      await db.rows('SHOW VOLUMES'),
      await db.rows('DESCRIBE PIPE denied'),
    ];
    await server.child.stop();
    for (const text of [
      shown.join(),
      server.child.output,
      readFileSync(join(server.dataDir, 'penstock.duckdb'), 'latin1'),
    ]) {
      expect(text.includes(s3.secret) || text.includes('mistaken-secret')).toBe(false);
    }
  },
);
