import { GetQueueAttributesCommand, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { QueueReader } from '../../storage/connectors/queues/queue.ts';
import { SqsQueue } from '../../storage/connectors/queues/sqs.ts';
import { startIsolated, startMoto, startProxy } from '../support/clouds.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startMns } from '../support/stand-ins.mjs';

describe.runIf(available('moto_server'))('pipes with a queue', () => {
  let db;
  let moto;
  beforeAll(async () => {
    [{ db }, moto] = await Promise.all([startIsolated(), startMoto()]);
  });
  afterAll(cleanUp);

  async function source(name, settings = '', type = 'S3', attributes = undefined) {
    const bucket = await moto.bucket(name, name, attributes);
    const endpoint = settings.startsWith('ENDPOINT') ? '' : `ENDPOINT = '${moto.endpoint}'`;
    await db.query(`CREATE STORAGE CONNECTION ${name} TYPE ${type} ${moto.keys} ${endpoint} ${settings};
      CREATE EXTERNAL VOLUME ${name} LOCATION '${type.toLowerCase()}://${name}/in/' USING CONNECTION ${name} RECURSIVE = true;
      CREATE TABLE ${name} (id int)`);
    return bucket;
  }
  const pipe = (name, settings) =>
    db.query(
      `CREATE PIPE ${name} INGEST_MODE = 'EVENT_NOTIFICATION' ${settings} AS COPY INTO ${name} FROM VOLUME ${name} USING CSV`,
    );
  const origins = (name) =>
    db.rows(
      `SELECT split_part(file_path, '/in/', 2), ingestion_source_type FROM sys.copy_file_history WHERE file_path LIKE '%://${name}/%' ORDER BY 1`,
    );
  function readerOf(queue, { endpoint }, leaseSeconds) {
    const settings = { endpoint, region: 'us-east-2', access_key_id: 'dummy', secret_access_key: 'dummy' };
    return new QueueReader(new SqsQueue(queue, { type: 'S3', settings }), () => {}, leaseSeconds);
  }
  const event = (name, key) => ({ Records: [{ s3: { bucket: { name }, object: { key } } }] });

  test('old files are listed, and new ones load from their events with keys decoded once', async () => {
    const bucket = await source('events');
    await bucket.put('in/old%41+.csv', '1\n');
    await bucket.announce();
    await pipe('events', "AWS_SQS_QUEUE = 'events'");
    await bucket.drained();
    const names = ['a b+c.csv', 'a%2Bb.csv', 'a1.csv', 'a[1].csv', 'd=1/é.csv'];
    for (const [i, name] of names.entries()) await bucket.put(`in/${name}`, `${i + 2}\n`);
    for (const name of ['in/_SUCCESS', 'in/x.part', 'inner/x.csv']) await bucket.put(name, '99\n');
    for (const name of ['in/', 'in/empty.csv']) await bucket.put(name, '');
    await bucket.drained();
    expect(await origins('events')).toEqual([...names.map((name) => [name, 'AWS']), ['old%41+.csv', 'LIST']]);
    await db.query('ALTER PIPE events REFRESH');
    expect(await db.ids('events')).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test('every kind of message is settled once', async () => {
    const bucket = await source('kinds');
    await bucket.send({ Service: 'Amazon S3', Event: 's3:TestEvent', Bucket: 'kinds' });
    await pipe('kinds', `AWS_SQS_QUEUE = '${bucket.url}'`);
    await bucket.drained();
    for (const [i, key] of ['in/a b+c.csv', 'in/sns.csv', 'in/bridge+1.csv', 'out/x.csv', 'in/untold.csv'].entries())
      await bucket.put(key, `${i + 1}\n`);
    const messages = [
      event('kinds', 'in/a+b%2Bc.csv'),
      event('kinds', 'in/a+b%2Bc.csv'),
      { Type: 'Notification', Message: JSON.stringify(event('kinds', 'in/sns.csv')) },
      { source: 'aws.s3', detail: { bucket: { name: 'kinds' }, object: { key: 'in/bridge+1.csv' } } },
      ...['in/deleted.csv', 'out/x.csv', 'in/%zz%ff', 'in/../out/x.csv'].map((key) => event('kinds', key)),
      event('another', 'in/untold.csv'),
      { Records: [null, 7, {}] },
      'not JSON',
      'null',
    ];
    for (const message of messages) await bucket.send(message);
    await bucket.drained();
    await bucket.send(messages[0]);
    await bucket.drained();
    expect(await db.ids('kinds')).toEqual([1, 2, 3]);
    expect((await db.history('kinds')).map(([, status]) => status)).toEqual(['LOADED', 'LOADED', 'LOADED']);
    expect(await db.rows("SELECT pipe_status FROM sys.pipes WHERE pipe_name = 'kinds'")).toEqual([['RUNNING']]);
  });

  test('the slow listing finds a file whose event was lost, and the late event loads nothing', async () => {
    const bucket = await source('lost');
    await bucket.put('in/1.csv', '1\n');
    await pipe('lost', `AWS_SQS_QUEUE = '${bucket.arn}' LISTING_INTERVAL_IN_SECONDS = 0.5`);
    await db.recorded('lost', 1);
    await bucket.put('in/2.csv', '2\n');
    await db.recorded('lost', 2);
    await bucket.send(event('lost', 'in/2.csv'));
    await bucket.drained();
    expect([await db.ids('lost'), (await origins('lost')).flat()]).toEqual([
      [1, 2],
      ['1.csv', 'LIST', '2.csv', 'LIST'],
    ]);
    const second = "CREATE PIPE second AWS_SQS_QUEUE = 'lost' AS COPY INTO lost FROM VOLUME lost USING CSV";
    expect((await db.failure(second)).message).toBe('pipe public.lost already reads the queue lost');
    await db.query('DROP PIPE lost');
  });

  test('outages of the queue, at its QUEUE_ENDPOINT, and of the bucket show and heal', async () => {
    const [store, queue] = [await startProxy(moto.endpoint), await startProxy(moto.endpoint)];
    const bucket = await source('outage', `ENDPOINT = '${store.endpoint}' QUEUE_ENDPOINT = '${queue.endpoint}'`);
    await bucket.announce();
    await pipe('outage', "AWS_SQS_QUEUE = 'outage'");
    await bucket.drained();
    for (const [i, [proxy, cause]] of [
      [store, /^could not (read|list) s3:\/\/outage\/in\//],
      [queue, /^could not read the queue outage/],
    ].entries()) {
      proxy.cut();
      await bucket.put(`in/${i}.csv`, `${i}\n`);
      expect(await db.becomes('outage', 'UNHEALTHY')).toMatch(cause);
      proxy.rule = undefined;
      await db.becomes('outage', 'RUNNING');
      await db.recorded('outage', i + 1);
    }
    expect(await db.ids('outage')).toEqual([0, 1]);
    const isSqs = ({ headers }) => 'x-amz-target' in headers;
    expect([store.requests.some(isSqs), queue.requests.every(isSqs)]).toEqual([false, true]);
  });

  test('a queue that does not exist is named, and is read once it does', async () => {
    await source('early');
    await pipe('early', "AWS_SQS_QUEUE = 'later'");
    expect(await db.becomes('early', 'UNHEALTHY')).toMatch(/the queue later: .*does not exist/);
    await moto.bucket('later');
    await db.becomes('early', 'RUNNING');
  });

  test('a file that cannot be purged does not keep the queue from being read', async () => {
    const store = await startProxy(moto.endpoint);
    const bucket = await source('kept', `ENDPOINT = '${store.endpoint}'`);
    store.rule = ({ method }) => method === 'DELETE' && [403, 'AccessDenied'];
    await bucket.put('in/1.csv', '1\n');
    await bucket.announce();
    await db.query("CREATE PIPE kept AWS_SQS_QUEUE = 'kept' AS COPY INTO kept FROM VOLUME kept USING CSV PURGE = true");
    expect(await db.becomes('kept', 'UNHEALTHY')).toContain('could not delete s3://kept/in/1.csv');
    await bucket.put('in/2.csv', '2\n');
    await bucket.drained();
    await db.recorded('kept', 2);
    expect(await db.ids('kept')).toEqual([1, 2]);
    await db.query('DROP PIPE kept');
  });

  test('an archived object is a reject, and does not hold back the others', async () => {
    const bucket = await source('frozen');
    await bucket.put('in/cold.csv', '1\n', { StorageClass: 'GLACIER' });
    await bucket.put('in/warm.csv', '2\n');
    await pipe('frozen', "AWS_SQS_QUEUE = 'frozen'");
    await db.query('ALTER PIPE frozen REFRESH');
    expect(await db.history('frozen')).toEqual([
      ['cold.csv', 'LOAD_FAILED'],
      ['warm.csv', 'LOADED'],
    ]);
    expect(await db.value("SELECT reason FROM sys.rejects WHERE table_name = 'public.frozen'")).toContain('archived');
  });

  describe('under a redrive policy that allows one receive', () => {
    let dead;
    beforeAll(async () => {
      dead = await moto.bucket('dead');
    });
    const strict = () => ({
      VisibilityTimeout: '0',
      RedrivePolicy: JSON.stringify({ deadLetterTargetArn: dead.arn, maxReceiveCount: 1 }),
    });
    /** How many messages are waiting, and how many are hidden. */
    async function counts({ url: QueueUrl }) {
      const { Attributes } = await moto.sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }));
      return `${Attributes.ApproximateNumberOfMessages} ${Attributes.ApproximateNumberOfMessagesNotVisible}`;
    }

    test('a failing pipe keeps its events, and loads them when it heals', async () => {
      const store = await startProxy(moto.endpoint);
      const bucket = await source(
        'ailing',
        `ENDPOINT = '${store.endpoint}' QUEUE_ENDPOINT = '${moto.endpoint}'`,
        'S3',
        strict(),
      );
      await pipe('ailing', "AWS_SQS_QUEUE = 'ailing'");
      store.rule = ({ method }) => method === 'HEAD' && [409, 'Busy'];
      await bucket.put('in/1.csv', '1\n');
      await bucket.send(event('ailing', 'in/1.csv'));
      await until(() => store.requests.filter(({ method }) => method === 'HEAD').length >= 3, 'three tries');
      expect(await counts(bucket)).toBe('0 1');
      store.rule = undefined;
      await bucket.drained();
      expect([await db.ids('ailing'), await counts(dead)]).toEqual([[1], '0 0']);
      await db.query('DROP PIPE ailing');
    });

    test('a message stays hidden beyond its lease, while it is held and then loaded', async () => {
      const [bucket, proxy] = [await moto.bucket('slow', 'slow', strict()), await startProxy(moto.endpoint)];
      await bucket.send('one');
      const reader = readerOf('slow', proxy, 6);
      const isRenewal = ({ headers }) => headers['x-amz-target'].endsWith('ChangeMessageVisibilityBatch');
      const renewed = (times) => until(() => proxy.requests.filter(isRenewal).length >= times, 'renewals');
      await renewed(2);
      await reader.deliver(async (messages) => {
        await renewed(4);
        expect([messages.map(({ body }) => body), await counts(bucket)]).toEqual([['one'], '0 1']);
      });
      await reader.close();
      expect([await counts(bucket), await counts(dead)]).toEqual(['0 0', '0 0']);
    });
  });

  test('a reader that closes hands back what it holds', async () => {
    const [bucket, proxy] = [await moto.bucket('closing'), await startProxy(moto.endpoint)];
    await bucket.send('one');
    // moto would give the message to a long poll whose client has gone.
    let receives = 0;
    proxy.rule = ({ headers }) => headers['x-amz-target'].endsWith('ReceiveMessage') && receives++ > 0 && 'hold';
    const reader = readerOf('closing', proxy);
    await until(() => reader.hasMessages);
    await reader.close();
    const { Messages } = await moto.sqs.send(new ReceiveMessageCommand({ QueueUrl: bucket.url }));
    expect(Messages).toMatchObject([{ Body: 'one' }]);
  });

  test('an MNS message is received once however long it waits, and is deleted by its newest receipt', async () => {
    const mns = await startMns({ 'dummy-id': { secret: 'dummy-secret' } });
    const store = await startProxy(moto.endpoint);
    const bucket = await source('patient', `ENDPOINT = '${store.endpoint}' QUEUE_ENDPOINT = '${mns.endpoint}'`, 'OSS');
    const queue = mns.queue('patient');
    await bucket.put('in/1.csv', '1\n');
    queue.announce('patient', 'in/1.csv');
    const [message] = queue.messages;
    store.rule = async ({ method }) => void (method === 'HEAD' && (await until(() => message.changes > 0)));
    await pipe('patient', "ALICLOUD_MNS_QUEUE = 'patient'");
    await until(() => queue.messages.size === 0);
    expect([message.receives, await db.ids('patient')]).toEqual([1, [1]]);
    await db.query('DROP PIPE patient');
  });

  test('an event for an object under a key that we lack is a reject, and the pipe goes on', async () => {
    const store = await startProxy(moto.endpoint);
    const bucket = await source('sealed', `ENDPOINT = '${store.endpoint}' QUEUE_ENDPOINT = '${moto.endpoint}'`);
    store.rule = ({ url }) => url.startsWith('/sealed/in/secret.csv') && [403, 'AccessDenied'];
    await bucket.announce();
    await pipe('sealed', "AWS_SQS_QUEUE = 'sealed'");
    await bucket.drained();
    await bucket.put('in/secret.csv', '1\n');
    await bucket.put('in/open.csv', '2\n');
    await bucket.drained();
    expect([await db.history('sealed'), (await origins('sealed')).map(([, origin]) => origin)]).toEqual([
      [
        ['open.csv', 'LOADED'],
        ['secret.csv', 'LOAD_FAILED'],
      ],
      ['AWS', 'AWS'],
    ]);
    await db.query('DROP PIPE sealed');
  });

  test('OSS announces its files through MNS', async () => {
    const accounts = { 'dummy-id': { secret: 'dummy-secret' } };
    const mns = await startMns(accounts);
    const bucket = await source('ali', `QUEUE_ENDPOINT = '${mns.endpoint}'`, 'OSS');
    await bucket.put('in/0.csv', '0\n');
    await pipe('ali', "ALICLOUD_MNS_QUEUE = 'arrivals'");
    expect(await db.becomes('ali', 'UNHEALTHY')).toContain('the queue arrivals: QueueNotExist');
    const queue = mns.queue('arrivals');
    await db.becomes('ali', 'RUNNING');
    await bucket.put('in/a b+c.csv', '1\n');
    for (let i = 0; i < 40; i++) queue.announce('ali', i % 2 ? 'in/a b+c.csv' : 'in/deleted.csv');
    queue.send('not JSON');
    await until(() => queue.messages.size === 0);
    expect(await origins('ali')).toEqual([
      ['0.csv', 'LIST'],
      ['a b+c.csv', 'ALICLOUD'],
    ]);

    accounts['dummy-id'].secret = 'rotated-secret';
    expect(await db.becomes('ali', 'STOPPED_ACCESS_DENIED')).toMatch(/SignatureDoesNotMatch.*ALTER CONNECTION/);
    await bucket.put('in/2.csv', '2\n');
    queue.announce('ali', 'in/2.csv');
    await db.query("ALTER CONNECTION ali SET SECRET_ACCESS_KEY = 'rotated-secret'");
    await until(() => queue.messages.size === 0);
    expect(await db.ids('ali')).toEqual([0, 1, 2]);
    await db.query('DROP PIPE ali');
  });

  describe("Dremio's statements", () => {
    let bucket;
    const put = async (name, rows) => {
      await bucket.put(`folder/${name}`, `Col_one,Col_two\n${rows}\n`);
      await bucket.drained();
    };
    const loaded = async () => (await db.rows('SELECT Col_one FROM Pipe_sink ORDER BY 1')).flat().map(Number);
    const described = async () => (await db.query('DESCRIBE PIPE Example_pipe')).rows[0];

    test('its example loads subfolders, and skips a whole file for one record', async () => {
      bucket = await moto.bucket('dremio', 'queue1');
      await bucket.announce();
      await db.query(`CREATE STORAGE CONNECTION dremio TYPE S3 ${moto.keys} ENDPOINT = '${moto.endpoint}';
        CREATE EXTERNAL VOLUME s3_source LOCATION 's3://dremio/' USING CONNECTION dremio`);
      await db.query('CREATE TABLE Pipe_sink\n(Col_one int, Col_two varchar)');
      await db.query(`CREATE PIPE Example_pipe
NOTIFICATION_PROVIDER AWS_SQS
NOTIFICATION_QUEUE_REFERENCE "arn:aws:sqs:us-east-2:444455556666:queue1"
AS COPY INTO Pipe_sink
FROM '@s3_source/folder'
FILE_FORMAT 'csv'`);
      await bucket.drained();
      await put('deep/good.csv', '1,a\n2,b');
      await put('deep/good.csv', '3,again');
      await put('bad.csv', '4,c\nfive,d');
      expect(await loaded()).toEqual([1, 2]);
      expect(await described()).toMatchObject({
        pipe_name: 'example_pipe',
        source_path: 's3://dremio/folder/',
        target_table: 'public.pipe_sink',
        dedup_lookback_period_days: 14,
        file_format: 'CSV',
        pipe_status: 'RUNNING',
        notification_provider: 'AWS_SQS',
        notification_queue_ref: bucket.arn,
      });
    });

    test('its views tell what became of each file', async () => {
      const state = 'parse_filename(file_path), file_state, records_loaded_count, records_rejected_count';
      expect(
        await db.rows(`SELECT ${state}, file_notification_timestamp <= event_timestamp FROM sys.copy_file_history
          JOIN sys.pipes USING (pipe_id) WHERE pipe_name = 'example_pipe' ORDER BY event_timestamp`),
      ).toEqual([
        ['good.csv', 'FULLY_LOADED', '2', '0', 't'],
        ['good.csv', 'SKIPPED', '0', '0', 't'],
        ['bad.csv', 'SKIPPED', '0', '1', 't'],
      ]);
      const errors = await db.rows(
        `SELECT job_id, ${state} FROM sys.copy_errors_history WHERE table_name = 'public.pipe_sink'`,
      );
      const [[job]] = errors;
      expect(errors).toEqual([[job, 'bad.csv', 'SKIPPED', '0', '1']]);
      for (const given of ["'Pipe_sink'", `'Pipe_sink', '${job}'`]) {
        expect(await db.rows(`SELECT * FROM TABLE(copy_errors(${given}))`)).toEqual([
          [job, 's3://dremio/folder/bad.csv', '3', '2', 'col_one', 'invalid input for type integer: "five"'],
        ]);
      }
      expect(
        await db.rows(`SELECT jobs_count, files_loaded_count, files_skipped_count, files_partially_loaded_count,
          pipe_status, total_records_count FROM sys.pipe_summary WHERE pipe_name = 'example_pipe'`),
      ).toEqual([['3', '1', '2', '0', 'RUNNING', '2']]);
    });

    test('ALTER PIPE pauses it, and replaces its COPY and its lookback', async () => {
      await db.query('ALTER PIPE Example_pipe SET PIPE_EXECUTION_RUNNING = FALSE');
      expect((await described()).pipe_status).toBe('PAUSED');
      await bucket.put('folder/deep/good.csv', 'Col_one,Col_two\n6,NA\n');
      const altered = (days) => `ALTER PIPE Example_pipe DEDUPE_LOOKBACK_PERIOD ${days}
        AS COPY INTO Pipe_sink FROM '@s3_source/folder' FILE_FORMAT 'csv' (NULL_IF ('NA'))`;
      expect((await db.failure(altered(91))).code).toBe('22023');
      await db.query(altered(0));
      expect([await described(), await loaded()]).toMatchObject([
        { pipe_status: 'PAUSED', dedup_lookback_period_days: 0, notification_queue_ref: bucket.arn },
        [1, 2],
      ]);
      await db.query('ALTER PIPE Example_pipe SET PIPE_EXECUTION_RUNNING = TRUE');
      await db.recorded('pipe_sink', 4);
      await bucket.put('folder/deep/good.csv', 'Col_one,Col_two\n7,NA\n');
      await db.query('TRIGGER PIPE Example_pipe');
      expect(await loaded()).toEqual([1, 2, 6, 7]);
      expect(await db.value('SELECT count(Col_two) FROM Pipe_sink')).toBe('2');
    });
  });

  test.for(['example_pipe', 'kinds'])(
    'SHOW CREATE PIPE %s gives a statement that makes the same pipe',
    async (name) => {
      const settings = `SELECT source_path, properties, format_options, copy_options FROM sys.pipes WHERE pipe_name = '${name}'`;
      const [before, statement] = [await db.rows(settings), await db.value(`SHOW CREATE PIPE ${name}`)];
      await db.query(`DROP PIPE ${name}`);
      await db.query(statement);
      expect([await db.rows(settings), await db.value(`SHOW CREATE PIPE ${name}`)]).toEqual([before, statement]);
    },
  );
});
