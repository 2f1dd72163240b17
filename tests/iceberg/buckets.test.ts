import { CreateBucketCommand } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { clientOf, startIsolated, startMoto, startProxy } from '../support/clouds.mjs';
import { startPyiceberg } from '../support/iceberg.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startS3 } from '../support/services.mjs';

afterAll(cleanUp);
const keys = (id, secret) => ({ 's3.access-key-id': id, 's3.secret-access-key': secret, 's3.region': 'us-east-1' });
const isUpload = ({ method }) => method === 'PUT';

describe.runIf(available('pyiceberg', 'minio'))('an Iceberg table on S3', () => {
  let [server, db, s3, proxy, reader] = [];
  beforeAll(async () => {
    [{ server, db }, s3] = await Promise.all([startIsolated({ PENSTOCK_MAINTENANCE_INTERVAL: '0.5' }), startS3()]);
    [proxy, reader] = [await startProxy(s3.endpoint), startPyiceberg(keys(s3.keyId, s3.secret))];
    await db.query(`CREATE STORAGE CONNECTION lake ${s3.connection.replace(s3.endpoint, proxy.endpoint)};
      CREATE EXTERNAL VOLUME lake LOCATION 's3://lake/tables/' USING CONNECTION lake`);
  });
  const create = (name) =>
    db.query(`CREATE TABLE ${name} (id int PRIMARY KEY, v text) USING ICEBERG PARTITIONED BY (bucket(2, id)) LOCATION '@lake/${name}'
      PROPERTIES ('publish_interval' = '100 milliseconds')`);
  const status = async (name) =>
    (await db.query('SELECT * FROM sys.iceberg_tables WHERE table_name = $1', [name])).rows[0];
  async function agreesNow(name, request) {
    await db.query(`ALTER TABLE ${name} PUBLISH`);
    return reader.agrees(server, db, name, request);
  }

  test('is read after each kind of change, and its files go when it is purged', async () => {
    await create('orders');
    for (const sql of [
      'INSERT INTO orders SELECT i, i::text FROM range(3000) r(i)',
      "UPDATE orders SET v = 'new' WHERE id % 90 = 0",
      'DELETE FROM orders WHERE id < 10',
      'ALTER TABLE orders ADD COLUMN n int; ALTER TABLE orders RENAME COLUMN v TO w',
      'OPTIMIZE TABLE orders',
      "VACUUM TABLE orders EXPIRE SNAPSHOTS older_than = '2999-01-01'",
      'CREATE BRANCH b; DELETE FROM orders AT BRANCH b WHERE id = 77',
    ]) {
      await db.query(sql);
      await agreesNow('orders');
    }
    await agreesNow('orders', { branch: 'b', query: 'FROM orders AT BRANCH b' });
    expect(await agreesNow('orders', { where: 'id = 77', query: 'FROM orders WHERE id = 77' })).toMatchObject({
      files: 1,
    });
    const { metadata_location: location } = await status('orders');
    expect(await s3.keys('tables/orders/metadata/')).toContain(location.replace('s3://lake/', ''));
    await s3.put('tables/orders/data/theirs.parquet', 'x');
    await db.query('DROP BRANCH b FORCE; DROP TABLE orders PURGE');
    await until(async () => (await s3.keys('tables/orders/')).join() === 'tables/orders/data/theirs.parquet');
  });

  test("the catalog tells a reader where the store is, and leaves the reader's own address alone", async () => {
    await create('routed');
    await db.query("INSERT INTO routed VALUES (1, 'a')");
    const get = async (path) => (await fetch(`${server.http}/iceberg/v1/${path}`)).json();
    expect([(await get('config')).defaults, (await get('namespaces/public/tables/routed')).config]).toEqual([
      { 's3.endpoint': proxy.endpoint, 'client.region': 'us-east-1' },
      { 's3.path-style-access': 'true', 's3.force-virtual-addressing': 'false' },
    ]);
    const own = await startProxy(s3.endpoint);
    await agreesNow('routed', { catalog: { 's3.endpoint': own.endpoint } });
    expect(own.requests.some(({ url }) => url.includes('.parquet'))).toBe(true);
  });

  test.for(['COS', 'OSS'])('a table on %s has paths that pyiceberg takes', async (type) => {
    const name = type.toLowerCase();
    const [suffix, appId] = type === 'COS' ? ['-125', "APP_ID = '125'"] : ['', ''];
    await clientOf(s3).send(new CreateBucketCommand({ Bucket: name + suffix }));
    await db.query(`CREATE STORAGE CONNECTION ${name} TYPE ${type} ENDPOINT = '${proxy.endpoint}' REGION = 'far-1' ${appId}
        ACCESS_KEY_ID = '${s3.keyId}' SECRET_ACCESS_KEY = '${s3.secret}';
      CREATE EXTERNAL VOLUME ${name} LOCATION '${name}://${name}/tables/' USING CONNECTION ${name};
      CREATE TABLE ${name} USING ICEBERG LOCATION '@${name}/t' AS SELECT 1 AS id`);
    await agreesNow(name);
    expect((await status(name)).metadata_location).toContain(`s3://${name}${suffix}/tables/t/metadata/`);
    const { config } = await (await fetch(`${server.http}/iceberg/v1/namespaces/public/tables/${name}`)).json();
    expect(config['client.region']).toBe('far-1');
    await db.query(`DROP TABLE ${name} PURGE`);
  });

  test('an outage stops no write, shows its cause, and leaves the old snapshot whole', async () => {
    await create('outage');
    await db.query("INSERT INTO outage VALUES (1, 'a'), (2, 'b')");
    const { rows } = await agreesNow('outage');
    proxy.rule = (request) => isUpload(request) && request.url.includes('/metadata/') && [503, 'SlowDown'];
    await db.query("UPDATE outage SET v = 'c' WHERE id = 1; INSERT INTO outage VALUES (3, 'd')");
    await until(async () => (await status('outage')).state === 'FAILING');
    expect((await status('outage')).last_error).toMatch(/s3:\/\/lake\/tables\/outage/);
    expect((await db.failure('ALTER TABLE outage PUBLISH')).code).toBe('08006');
    await db.query('DELETE FROM outage WHERE id = 2');
    expect((await reader.read(server, db, 'outage')).rows).toEqual(rows);
    proxy.rule = undefined;
    await until(async () => (await status('outage')).state === 'CURRENT');
    await reader.agrees(server, db, 'outage');
    expect(Number(await db.value("VACUUM TABLE outage REMOVE ORPHAN FILES older_than = '2999-01-01'"))).toBeGreaterThan(
      0,
    );
    await agreesNow('outage');
  });

  test('SIGKILL at any upload exposes only committed versions', async () => {
    await create('killed');
    await db.query("INSERT INTO killed SELECT i, '' FROM range(100) r(i)");
    for (let round = 0; round < 8; round++) {
      await agreesNow('killed');
      const { child } = server;
      await db.query("ALTER TABLE killed SET PROPERTIES ('publish_paused' = 'true')");
      await db.query(`INSERT INTO killed SELECT i, '' FROM range(${100 + round * 10}, ${110 + round * 10}) r(i);
        UPDATE killed SET v = v || 'x' WHERE id % 9 = ${round}`);
      let uploads = 0;
      proxy.rule = (request) => void (isUpload(request) && uploads++ === round && child.stop('SIGKILL'));
      await Promise.allSettled([
        db.query("ALTER TABLE killed SET PROPERTIES ('publish_paused' = 'false')"),
        child.exited,
      ]);
      proxy.rule = undefined;
      server = await server.restart('SIGKILL');
      db = await server.connect();
      for (const [snapshot, version] of (
        await db.rows("SELECT snapshot_id, version FROM TABLE(table_snapshot('killed'))")
      ).slice(-2))
        await reader.agrees(server, db, 'killed', { snapshot, query: `FROM killed VERSION AS OF ${version}` });
    }
    expect((await agreesNow('killed')).rows).toHaveLength(180);
  });
});

test.runIf(available('pyiceberg', 'moto_server'))(
  "Dremio's example goes from an upload, by its event, to pyiceberg",
  async () => {
    const [{ server, db }, moto] = await Promise.all([startIsolated(), startMoto()]);
    const bucket = await moto.bucket('dremio', 'queue1');
    await bucket.announce();
    await db.query(`CREATE SCHEMA lake WITH PROPERTIES ('table_format' = 'iceberg'); SET search_path = lake;
    CREATE STORAGE CONNECTION dremio TYPE S3 ${moto.keys} ENDPOINT = '${moto.endpoint}';
    CREATE EXTERNAL VOLUME s3_source LOCATION 's3://dremio/' USING CONNECTION dremio`);
    await db.query('CREATE TABLE Pipe_sink\n(Col_one int, Col_two varchar)');
    await db.query(`CREATE PIPE Example_pipe NOTIFICATION_PROVIDER AWS_SQS NOTIFICATION_QUEUE_REFERENCE "${bucket.arn}"
    AS COPY INTO Pipe_sink FROM '@s3_source/folder' FILE_FORMAT 'csv'`);
    await bucket.drained();
    await bucket.put('folder/a.csv', 'Col_one,Col_two\n1,a\n2,b\n');
    await bucket.drained();
    await db.query('OPTIMIZE TABLE Pipe_sink');
    expect((await startPyiceberg().read(server, db, 'lake.pipe_sink')).rows).toEqual([
      ['1', 'a'],
      ['2', 'b'],
    ]);
  },
);
