// Stores a data directory of today's format as <format>.tar.gz, with every kind of object and every position in
// mid-flight. Run it after a build: node tests/formats/make.mjs. An archive whose format is released is never made again.
//   data/      the data directory. All that would dial a stored address is paused
//   bucket/    the objects of the bucket `lake`
//   made.json  when it was made
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { FORMAT_VERSION } from '../../dist/storage/layout/layout.js';
import { API_KEY } from '../support/apis.mjs';
import { startKafka } from '../support/kafka.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, tempFolder, until } from '../support/processes.mjs';
import { startPostgres, startS3 } from '../support/services.mjs';
import { DYNAMIC_TABLES, LOADED_RECORDS, PASSWORD, produce, putFile, SHOP } from './contents.mjs';

process.env.AWS_EC2_METADATA_DISABLED = 'true';
const NOWHERE = '127.0.0.1:1';

async function fill(server, kafka, s3) {
  const db = await server.connect();
  const run = async (script) => {
    for (const sql of script.split(';'))
      await db.query(sql).catch((error) => Promise.reject(new Error(`${sql.trim()}: ${error.message}`)));
  };
  await run(`CREATE VCLUSTER etl MAX_CONCURRENCY = 3 COMMENT 'every job'; USE VCLUSTER etl;
    CREATE STORAGE CONNECTION broker TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}'];
    CREATE STORAGE CONNECTION s3 ${s3.connection};
    CREATE API CONNECTION api TYPE http BASE_URL = 'http://${NOWHERE}/v1' API_KEY = '${API_KEY}' VALIDATE = false;
    CREATE EXTERNAL FUNCTION echo(n int) RETURNS json CONNECTION api AS 'echo';
    CREATE EXTERNAL VOLUME lake LOCATION 's3://lake/tables/' USING CONNECTION s3;
    CREATE VOLUME inbox DIRECTORY = (ENABLE = true, AUTO_REFRESH = true);
    CREATE STREAM arrivals ON VOLUME inbox;

    CREATE TABLE events (id int, kind text, amount int);
    CREATE TABLE orders (id serial PRIMARY KEY, status text NOT NULL DEFAULT 'new' CHECK (status <> ''), gone int, code text UNIQUE);
    ALTER TABLE orders DROP COLUMN gone;
    CREATE INDEX ON events (kind, amount DESC); CREATE UNIQUE INDEX one_status ON orders (id, status);
    CREATE TABLE STREAM order_changes ON TABLE orders;
    CREATE TABLE STREAM for_task ON TABLE orders WITH PROPERTIES ('TABLE_STREAM_MODE' = 'APPEND_ONLY');
    CREATE SINK feed FROM orders INTO KAFKA (CONNECTION => 'broker', TOPIC => 'feed');
    CREATE TABLE copied (id int); CREATE TABLE counted (n bigint);
    CREATE TASK copier WHEN SYSTEM$STREAM_HAS_DATA('for_task') AS INSERT INTO copied SELECT id FROM for_task;
    CREATE TASK counter AFTER copier AS INSERT INTO counted SELECT count(*) FROM copied;
    CREATE TASK yearly SCHEDULE = 'USING CRON 0 0 1 1 * UTC' AS SELECT 1; ALTER TASK yearly SUSPEND;
    INSERT INTO orders (code) VALUES ('a'), ('b'), ('c');
    CREATE TABLE consumed AS SELECT id FROM order_changes;
    CREATE TABLE STREAM whole ON TABLE orders WITH PROPERTIES ('SHOW_INITIAL_ROWS' = 'TRUE');

    CREATE SCHEMA mart; CREATE VIEW mart.paid AS SELECT id FROM orders WHERE status = 'paid';
    CREATE ROLE readers; CREATE USER ann PASSWORD '${PASSWORD}' IN ROLE readers; GRANT SELECT ON SCHEMA mart TO readers;
    ALTER ROLE ann SET statement_timeout = '2min';
    CREATE TABLE typed AS SELECT 12345678901234567890.12::numeric(30,2) AS n, '{"a": [1]}'::jsonb AS doc, ARRAY['é', NULL] AS list,
      timestamptz '2020-02-29 12:00:00.000001+00' AS at, '\\x00ff'::bytea AS bytes, interval '1 day' AS span;
    CREATE TABLE dropped AS SELECT 7 AS n; DROP TABLE dropped;
    CREATE TABLE forgetful PROPERTIES ('data_retention_days' = '0') AS SELECT 1 AS n;
    CREATE TABLE STREAM expired ON TABLE forgetful; UPDATE forgetful SET n = 2`);
  await until(
    async () => (await db.value("SELECT is_stale FROM sys.streams WHERE name = 'expired'")) === 't',
    'a clean-up',
    10_000,
  );

  await db.query('COPY INTO VOLUME inbox FROM typed FILE_FORMAT = (TYPE = CSV)');
  await db.query("REMOVE VOLUME inbox REGEXP '.*'");
  const managed = join(server.dataDir, 'volumes', '.managed');
  const inbox = join(managed, readdirSync(managed)[0]);
  putFile(inbox, 'whole.csv', '11,file,1\n12,file,2\n');
  putFile(inbox, 'partly.csv', '13,file,3\n14,file,4000000000\n');
  await produce(kafka, LOADED_RECORDS);
  await run(`CREATE PIPE from_files AS COPY INTO events FROM VOLUME inbox USING CSV ON_ERROR = CONTINUE;
    CREATE PIPE from_kafka AS COPY INTO events FROM READ_KAFKA(CONNECTION => 'broker', TOPIC => 'events') USING JSON;
    ALTER PIPE from_files REFRESH; ALTER PIPE from_kafka REFRESH; ALTER VOLUME inbox REFRESH;

    CREATE TABLE trips (id int, fare int) USING ICEBERG PARTITIONED BY (bucket(2, id)) LOCATION '@lake/trips'
      PROPERTIES ('publish_interval' = '1 day');
    INSERT INTO trips SELECT range, range FROM range(100); ALTER TABLE trips PUBLISH;
    DELETE FROM trips WHERE id IN (1, 2, 3); ALTER TABLE trips PUBLISH;
    ALTER TABLE trips SET PROPERTIES ('publish_paused' = 'true')`);
  for (const [name, query] of Object.entries(DYNAMIC_TABLES))
    await run(`CREATE DYNAMIC TABLE ${name} TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL AS ${query}`);
  await until(async () => (await db.value('SELECT max(n) FROM counted')) === '3');
  await until(async () => (await db.value('SELECT state FROM sys.sinks')) === 'IDLE');

  // From here on, every change is one that its consumers have yet to see.
  await run(`ALTER VCLUSTER etl SUSPEND;
    UPDATE orders SET status = 'paid' WHERE id = 1; DELETE FROM orders WHERE id = 3; INSERT INTO orders (code) VALUES ('d');
    DELETE FROM events WHERE id = 2; UPDATE trips SET fare = -1 WHERE id = 4;
    CREATE TABLE prices (item text PRIMARY KEY, cents int); INSERT INTO prices VALUES ('pump', 900), ('valve', 40);
    CREATE BRANCH audit; UPDATE prices AT BRANCH audit SET cents = 950 WHERE item = 'pump';
    ALTER CONNECTION broker SET BOOTSTRAP_SERVERS = ['${NOWHERE}'] VALIDATE = false;
    ALTER CONNECTION s3 SET ENDPOINT = 'http://${NOWHERE}' VALIDATE = false`);
  putFile(inbox, 'waiting.csv', '15,file,5\n');
  await db.end();
}

/** A mirror, what a dropped one has left to do, and a sink of each other kind with a change that it has yet to send. */
async function addPostgres(server, postgres) {
  const [db, source] = [await server.connect(), await postgres.connect()];
  await source.query(SHOP);
  await db.query(`CREATE STORAGE CONNECTION shop ${postgres.connection()}`);
  for (const name of ['ods', 'gone']) {
    await db.query(
      `CREATE PIPE ${name} AS COPY INTO SCHEMA ${name} FROM READ_POSTGRES(CONNECTION => 'shop', TABLES => 'items')`,
    );
    await db.query(`ALTER PIPE ${name} REFRESH`);
  }
  await db.query(`CREATE SINK ods.back FROM ods.items INTO POSTGRES (CONNECTION => 'shop', TABLE => 'returned');
    CREATE SINK ods.hook FROM ods.items INTO WEBHOOK (CONNECTION => 'api') VCLUSTER = 'etl'`);
  await until(async () => (await db.value("SELECT state FROM sys.sinks WHERE name = 'back'")) === 'IDLE');
  await db.query(
    'ALTER SINK ods.back SUSPEND; ALTER SINK ods.hook SUSPEND; CREATE TABLE STREAM ods.changes ON TABLE ods.items',
  );
  await source.query('DELETE FROM items WHERE id = 2');
  await db.query('ALTER PIPE ods REFRESH');
  await db.query('ALTER PIPE ods SUSPEND; ALTER CONNECTION shop SET PORT = 1 VALIDATE = false; DROP PIPE gone');
  await Promise.all([db.end(), source.end()]);
}

async function download({ endpoint, keyId, secret, keys }, folder) {
  const credentials = { accessKeyId: keyId, secretAccessKey: secret };
  const client = new S3Client({ endpoint, region: 'us-east-1', forcePathStyle: true, credentials });
  for (const Key of await keys('')) {
    const { Body } = await client.send(new GetObjectCommand({ Bucket: 'lake', Key }));
    mkdirSync(dirname(join(folder, Key)), { recursive: true });
    writeFileSync(join(folder, Key), await Body.transformToByteArray());
  }
}

try {
  const root = tempFolder();
  const [server, kafka, s3] = await Promise.all([
    startPenstock({ dataDir: join(root, 'data'), args: ['--maintenance-interval', '0.2'] }),
    startKafka(),
    startS3(),
  ]);
  await fill(server, kafka, s3).finally(() => kafka.stop());
  await addPostgres(server, await startPostgres('wal_level=logical'));
  await server.child.stop();
  await download(s3, join(root, 'bucket'));
  for (const name of ['cache', 'staging']) rmSync(join(root, 'data', name), { recursive: true, force: true });
  writeFileSync(join(root, 'made.json'), `${JSON.stringify({ time: new Date() })}\n`);
  const archive = fileURLToPath(new URL(`${FORMAT_VERSION}.tar.gz`, import.meta.url));
  const nameless = ['--owner=0', '--group=0', '--numeric-owner'];
  execFileSync('tar', ['-czf', archive, '--sort=name', ...nameless, '-C', root, 'made.json', 'bucket', 'data']);
} finally {
  await cleanUp();
}
