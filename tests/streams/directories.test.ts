// Directory tables and the streams on them.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { DeleteObjectCommand } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startMoto } from '../support/clouds.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});
afterAll(cleanUp);

const changes = async (stream) =>
  (await db.rows(`SELECT relative_path, __change_type, size FROM ${stream} ORDER BY 1, 2 DESC`)).join(' ');
const eventually = (stream) => expect.poll(() => changes(stream), { timeout: 30_000 });
const consume = (stream) => db.query(`DROP TABLE IF EXISTS taken; CREATE TABLE taken AS FROM ${stream}`);

test('by hand: a new file, an overwrite and a removal', async () => {
  const folder = server.folder('manual');
  for (const name of ['a.txt', "sub/it's.txt", 'gone.txt', '.hidden']) folder.put(name, 'x');
  await db.query(`CREATE EXTERNAL VOLUME manual LOCATION '${folder.url}' DIRECTORY = (ENABLE = true) RECURSIVE = true;
    CREATE STREAM files ON VOLUME manual; CREATE DYNAMIC TABLE usage AS SELECT sum(size) AS bytes FROM DIRECTORY(VOLUME manual) d`);
  expect(await db.rows('SHOW VOLUME DIRECTORY manual')).toEqual([]);
  await db.query('ALTER VOLUME manual REFRESH');
  expect(await changes('files')).toBe("a.txt,INSERT,1 gone.txt,INSERT,1 sub/it's.txt,INSERT,1");
  const listed = await db.text('SELECT * FROM DIRECTORY(VOLUME public.manual) WHERE manual.size = 1 ORDER BY 1');
  expect([listed.fields.map(({ name }) => name), listed.rows[0][1]]).toEqual([
    ['relative_path', 'url', 'size', 'last_modified_time'],
    `${folder.url}/a.txt`,
  ]);
  await consume('files');
  folder.put('a.txt', 'longer');
  rmSync(join(folder.path, 'gone.txt'));
  await db.query('ALTER VOLUME manual REFRESH; ALTER VOLUME manual REFRESH; REFRESH DYNAMIC TABLE usage');
  expect([await changes('files'), await db.value('SELECT bytes FROM usage')]).toEqual([
    'a.txt,UPDATE_BEFORE,1 a.txt,UPDATE_AFTER,6 gone.txt,DELETE,1',
    '7',
  ]);
  expect(await db.rows('SELECT table_name FROM sys.tables ORDER BY 1')).toEqual([['taken'], ['usage']]);
});

test('a directory needs READ, goes with its volume, and is not there unless asked for', async () => {
  await db.query('CREATE USER outsider; CREATE VOLUME plain');
  expect(
    (await (await server.connect({ user: 'outsider' })).failure('SELECT * FROM DIRECTORY(VOLUME manual)')).code,
  ).toBe('42501');
  expect((await db.failure('CREATE STREAM s ON VOLUME plain')).hint).toContain('DIRECTORY = (ENABLE = true)');
  expect((await db.failure('DROP VOLUME manual')).message).toMatch(
    /because stream public.files, dynamic table public.usage depend/,
  );
  await db.query('DROP TABLE STREAM files; DROP DYNAMIC TABLE usage; DROP VOLUME manual');
  expect(await db.rows("SELECT 1 FROM sys.dropped_tables WHERE table_name <> 'taken'")).toEqual([]);
});

test.runIf(available('minio'))(
  'by listing: an overwrite of the same size shows, and a signed URL reads it',
  async () => {
    const s3 = await startS3();
    await s3.put('in/old', '1');
    await db.query(`CREATE STORAGE CONNECTION lake ${s3.connection};
    CREATE EXTERNAL VOLUME listed LOCATION 's3://lake/in/' USING CONNECTION lake DIRECTORY = (ENABLE = true, AUTO_REFRESH = true, REFRESH_INTERVAL_IN_SECONDS = 0.1);
    CREATE STREAM arrivals ON VOLUME listed WITH PROPERTIES ('TABLE_STREAM_MODE' = 'STANDARD')`);
    await s3.put('in/a b+é', 'one');
    await eventually('arrivals').toBe('a b+é,INSERT,3');
    await consume('arrivals');
    await s3.put('in/a b+é', 'two');
    await eventually('arrivals').toBe('a b+é,UPDATE_BEFORE,3 a b+é,UPDATE_AFTER,3');
    const url = await db.value('SELECT get_presigned_url(VOLUME listed, relative_path, 60) FROM arrivals LIMIT 1');
    expect([await (await fetch(url)).text(), new URL(url).searchParams.get('X-Amz-Expires')]).toEqual(['two', '60']);
    expect(url).not.toContain(s3.secret);
    await s3.stop();
    await expect
      .poll(() => db.value("SELECT last_error FROM sys.volumes WHERE name = 'listed'"), { timeout: 30_000 })
      .toContain('could not list');
    expect(await db.value('SELECT count(*) FROM DIRECTORY(VOLUME listed)')).toBe('2');
  },
);

test.runIf(available('moto_server'))('by events, which no pipe may share', async () => {
  const moto = await startMoto();
  const bucket = await moto.bucket('told');
  await bucket.announce();
  await db.query(`CREATE STORAGE CONNECTION aws TYPE S3 ${moto.keys} ENDPOINT = '${moto.endpoint}';
    CREATE EXTERNAL VOLUME told LOCATION 's3://told/' USING CONNECTION aws NOTIFICATION = (QUEUE_TYPE = 'AWS_SQS', QUEUE_NAME = 'told') RECURSIVE = true;
    CREATE STREAM events ON VOLUME told; CREATE TABLE t (n int)`);
  await bucket.drained();
  await bucket.put('d/a b.png', 'x');
  await eventually('events').toBe('d/a b.png,INSERT,1');
  await consume('events');
  await moto.s3.send(new DeleteObjectCommand({ Bucket: 'told', Key: 'd/a b.png' }));
  await eventually('events').toBe('d/a b.png,DELETE,1');
  await bucket.drained();
  expect(
    (await db.failure("CREATE PIPE p AWS_SQS_QUEUE = 'told' AS COPY INTO t FROM VOLUME told USING CSV")).message,
  ).toContain('volume public.told already reads');
});
