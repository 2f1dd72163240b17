import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startKafka } from '../support/kafka.mjs';
import { storedBatches } from '../support/kafka-segments.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, freePort, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

describe.runIf(available('kafka'))('a Kafka pipe', () => {
  let kafka;
  let other;
  let db;
  beforeAll(async () => {
    kafka = await sharedKafka();
    for (const topic of ['bad', 'exact', 'keyed', 'paused', 'witness', 'outage', 'several', 'read_once'])
      await kafka.createTopic(topic, { partitions: 4 });
    db = await (await startPenstock()).connect();
    await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']`);
    return () => Promise.all([kafka.disconnect(), other?.stop()]);
  });

  const pipe = (name, columns, { properties = '', options = '', connection = 'k' } = {}) =>
    db.query(`CREATE TABLE ${name} (${columns});
      CREATE PIPE ${name} ${properties} AS COPY INTO ${name} FROM READ_KAFKA(CONNECTION => '${connection}', TOPIC => '${name}') USING JSON ${options}`);
  const status = (name, column) => db.value(`SELECT ${column} FROM sys.pipes WHERE pipe_name = $1`, [name]);
  const taken = (name, count) =>
    until(
      async () => Number(await status(name, 'rows_loaded + rows_rejected + tombstones')) >= count,
      `${count} records`,
    );
  const rejects = (name, columns) =>
    db.rows(`SELECT ${columns} FROM sys.rejects WHERE source = $1 ORDER BY kafka_offset`, [name]);

  test('keeps bad records with their bytes and reasons, and goes on', async () => {
    await kafka.produce(
      'bad',
      [
        '{"id":1}',
        '{oops',
        null,
        '',
        Buffer.from([0x7b, 0xff]),
        '[1]',
        '{"other":1}',
        '{"id":1.7}',
        Buffer.from([0, 0, 0, 0, 1, 2]),
        '{"id":3}',
      ],
      2,
    );
    await pipe('bad', 'id int');
    await taken('bad', 10);
    expect(await db.rows('SELECT id FROM bad ORDER BY id')).toEqual([['1'], ['3']]);
    expect(await rejects('bad', 'kafka_partition, kafka_offset, column_name, reason, raw')).toEqual([
      ['2', '1', null, 'the record is not valid JSON', '\\x7b6f6f7073'],
      ['2', '3', null, 'the record is empty', '\\x'],
      ['2', '4', null, 'the record is not valid UTF-8', '\\x7bff'],
      ['2', '5', null, 'the record is not a JSON object', '\\x5b315d'],
      ['2', '6', null, 'no field of the record matches a column', '\\x7b226f74686572223a317d'],
      ['2', '7', 'id', 'invalid input for type integer: "1.7"', '\\x7b226964223a312e377d'],
      ['2', '8', null, expect.stringContaining('schema registry'), '\\x000000000102'],
    ]);
    expect(await status('bad', "concat_ws(' ', pipe_status, tombstones, offset_lag)")).toBe('RUNNING 1 0');
  });

  test('converts values exactly', async () => {
    await pipe(
      'exact',
      `n int, id bigint, d decimal(38,2), ts timestamp, j json, tags text[], p struct<x: int>, m map<string, int>, ok boolean DEFAULT true`,
    );
    await kafka.produce(
      'exact',
      [
        '{"n":1,"ID":9007199254740993,"unused":1e999,"d":12345678901234567.89,"ts":1700000000123,"j":{"a":[0.12345678901234567890,"s"]}}',
        '\ufeff{\n  "n": 2,\n  "ts": "2024-01-01T10:00:00+02:00", "j": "text", "tags": ["a", null, 1], "p": {"X": 1}, "m": {"k": 2}, "ok": null\n}',
        '{"n":3,"id":"4","Id":5,"ts":"1700000000000","ok":"no"}',
        '{"n":4,"p":{"x":1.5}}',
        '{"n":5,"ts":"03/04/2026"}',
        '{"n":6,"tags":"a"}',
      ],
      0,
    );
    await taken('exact', 6);
    expect(await db.rows('SELECT * FROM exact ORDER BY n')).toEqual([
      [
        '1',
        '9007199254740993',
        '12345678901234567.89',
        '2023-11-14 22:13:20.123',
        '{"a":[0.12345678901234567890,"s"]}',
        null,
        null,
        null,
        't',
      ],
      ['2', null, null, '2024-01-01 08:00:00', '"text"', '{a,NULL,1}', '{"x":1}', '{"k":2}', null],
      ['3', '4', null, '2023-11-14 22:13:20', null, null, null, null, 'f'],
    ]);
    expect((await rejects('exact', 'column_name')).flat()).toEqual(['p', 'ts', 'tags']);
  });

  test('takes several records from one value, all of them or none', async () => {
    await pipe('several', 'id int, note text');
    const values = [
      '{"id":1}\n{"id":2,"note":"}\\"{"}\r\n',
      ' [{"id":3,"note":1.10},\n{"id":4}]',
      '[]',
      '{\n"id":5\n}',
      '{"id":6}\n{"id":"x"}',
      '{"id":7}\n{"id":',
      '[{"id":8},{"id":5000000000}]',
    ];
    await kafka.produce('several', values, 0);
    const loaded = async (action) => {
      await db.query(`ALTER PIPE several ${action}`);
      return (await db.rows('FROM several ORDER BY id')).map((row) => row.join(''));
    };
    expect(await loaded('REFRESH')).toEqual(['1', '2}"{', '31.10', '4', '5']);
    expect(await rejects('several', 'kafka_offset, raw_text')).toEqual([4, 5, 6].map((i) => [String(i), values[i]]));
    await db.query('ALTER TABLE several ALTER id TYPE bigint');
    expect((await loaded('REPLAY REJECTS')).slice(5)).toEqual(['8', '5000000000']);
  });

  test('keeps one reading from batch to batch, and warns until its rejects are dismissed', async () => {
    await pipe('read_once', 'at timestamp, day date');
    const health = async () =>
      (await db.rows("SELECT health, cause FROM sys.pipeline WHERE kind = 'pipe' AND name = 'read_once'"))[0];
    const take = async (record) => {
      await kafka.produce('read_once', [record], 0);
      await db.query('ALTER PIPE read_once REFRESH');
    };
    await take({ at: 1772442000000, day: '25/03/2026' });
    await take({ at: 1772442000000, day: '03/04/2026' });
    expect(await health()).toEqual(['ok', null]);
    await take({ at: 5097600000, day: '03/04/2026' });
    expect(await db.rows('SELECT day FROM read_once ORDER BY 1')).toEqual([['2026-03-25'], ['2026-04-03']]);
    expect(await health()).toEqual([
      'warning',
      expect.stringMatching(/^offset 2 of partition 0 of topic "read_once", column "at".*timestampUnit/),
    ]);
    await db.query('ALTER PIPE read_once DISMISS REJECTS');
    expect(await health()).toEqual(['ok', null]);
    expect((await db.failure('ALTER PIPE read_once LOAD DUPLICATES')).code).toBe('42809');
  });

  test.for([
    ['mirrored', 1000, 'RUNNING', ['1', '2']],
    ['stranger', 2000, 'STOPPED_OFFSET_OUT_OF_RANGE', ['1']],
  ])('moved to another cluster, goes on only in a copy of its topic: %s', async ([name, timestamp, state, ids]) => {
    other ??= await startKafka();
    const record = (id, timestamp) => ({ value: JSON.stringify({ id }), partition: 0, timestamp });
    for (const cluster of [kafka, other]) await cluster.createTopic(name, { partitions: 2 });
    await kafka.send(name, [record(1, 1000)]);
    await other.send(name, [record(1, timestamp), record(2, 3000)]);
    await db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']`);
    await pipe(name, 'id int', { connection: name });
    await taken(name, 1);
    await db.query(`ALTER CONNECTION ${name} SET BOOTSTRAP_SERVERS = ['${other.address}']`);
    await until(async () => (await status(name, "pipe_status || ' ' || rows_loaded")) === `${state} ${ids.length}`);
    expect((await db.rows(`SELECT id FROM ${name} ORDER BY 1`)).flat()).toEqual(ids);
  });

  test('rejects what breaks a key or NOT NULL', async () => {
    await pipe('keyed', 'id int PRIMARY KEY, v text NOT NULL', { properties: "BATCH_SIZE_PER_KAFKA_PARTITION = '3'" });
    await kafka.produce(
      'keyed',
      [{ id: 1 }, { id: 1, v: 'first' }, { id: 1, v: 'same batch' }, { id: 1, v: 'next batch' }, { id: 2, v: 'b' }],
      0,
    );
    await taken('keyed', 5);
    expect(await db.rows('SELECT * FROM keyed ORDER BY id')).toEqual([
      ['1', 'first'],
      ['2', 'b'],
    ]);
    expect((await rejects('keyed', 'reason')).flat()).toEqual([
      'null value violates not-null constraint',
      ...Array(2).fill('duplicate key (1) violates the primary key'),
    ]);
  });

  // Java frames snappy and lz4 otherwise than librdkafka does. A topic with a codec of its own has the broker compress.
  test.each(['librdkafka', 'java'])('reads all four codecs, as %s writes them', async (writer) => {
    await kafka.createTopic(writer);
    await pipe(writer, 'codec text, n int');
    const codecs = ['gzip', 'lz4', 'snappy', 'zstd'];
    for (const codec of codecs) {
      const lines = Array.from({ length: 200 }, (_, n) => JSON.stringify({ codec, n }));
      if (writer === 'java') {
        await kafka.configureTopic(writer, { 'compression.type': codec });
        await kafka.produce(writer, lines);
      } else kafka.produceCompressed(writer, lines, codec);
    }
    expect(storedBatches(kafka.logs, writer).map(({ codec }) => codec)).toEqual(expect.arrayContaining([1, 2, 3, 4]));
    await taken(writer, 800);
    expect(await db.rows(`SELECT codec, count(DISTINCT n) FROM ${writer} GROUP BY 1 ORDER BY 1`)).toEqual(
      codecs.map((codec) => [codec, '200']),
    );
  });

  test('loads nothing while paused, and catches up when resumed', async () => {
    await pipe('paused', 'id int');
    await pipe('witness', 'id int');
    await db.query('ALTER PIPE paused SET PIPE_EXECUTION_PAUSED = true');
    await kafka.produce('paused', [{ id: 1 }]);
    await kafka.produce('witness', [{ id: 1 }]);
    await taken('witness', 1);
    expect(await db.rows("SHOW PIPES LIKE 'paused'")).toEqual([
      ['paused', 'KAFKA', 'PAUSED', expect.stringContaining('COPY INTO paused')],
    ]);
    expect(await db.value('SELECT count(*) FROM paused')).toBe('0');
    await db.query('ALTER PIPE paused SET PIPE_EXECUTION_RUNNING = TRUE');
    await taken('paused', 1);
    expect(Object.fromEntries(await db.rows('DESC PIPE paused'))).toMatchObject({
      pipe_status: 'RUNNING',
      output_name: 'public.paused',
      rows_loaded: '1',
    });
    expect((await db.failure('DROP CONNECTION k')).message).toContain('pipe public.paused');
  });

  test('waits visibly for a broker, and recovers alone', async () => {
    const port = await freePort();
    await db.query(
      `CREATE STORAGE CONNECTION later TYPE KAFKA BOOTSTRAP_SERVERS = ['127.0.0.1:${port}'] VALIDATE = false`,
    );
    await kafka.produce('outage', [{ id: 1 }]);
    await pipe('outage', 'id int', { connection: 'later' });
    await until(async () => (await status('outage', 'pipe_status')) === 'UNHEALTHY');
    expect(await status('outage', 'error_message')).toContain(`could not read topic "outage" at 127.0.0.1:${port}`);
    const proxy = createServer((client) => {
      const broker = connect(Number(kafka.address.split(':')[1]), '127.0.0.1');
      for (const socket of [client, broker]) socket.on('error', () => {});
      client.pipe(broker).pipe(client);
    });
    await once(proxy.listen(port, '127.0.0.1'), 'listening');
    await taken('outage', 1);
    await until(async () => (await status('outage', 'pipe_status')) === 'RUNNING');
    proxy.close();
  });

  test('reports offsets that expired unread, and jumps only when told to', async () => {
    await kafka.createTopic('expired', { configs: { 'segment.bytes': 2 ** 20 } });
    await pipe('expired', 'id int');
    await kafka.produce('expired', [{ id: 0 }], 0);
    await taken('expired', 1);
    await db.query('ALTER PIPE expired PAUSE');
    for (let id = 1; id <= 14; id++) await kafka.produce('expired', [{ id, padding: 'x'.repeat(500_000) }], 0);
    await kafka.configureTopic('expired', { 'retention.bytes': 2 ** 21 });
    await until(async () => (await kafka.offset('expired', 0, 'start')) > 1, 'retention');
    await db.query('ALTER PIPE expired RESUME');
    const error = await until(() => status('expired', 'error_message'));
    expect(error).toMatch(
      /offsets 1 to \d+ of partition 0 of topic "expired" expired.*ALTER PIPE public.expired SET RESET_KAFKA_GROUP_OFFSETS = 'valid'/,
    );
    expect(await db.value('SELECT count(*) FROM expired')).toBe('1');
    await db.query("ALTER PIPE expired SET RESET_KAFKA_GROUP_OFFSETS = 'valid'");
    await until(async () => (await db.value('SELECT max(id) FROM expired')) === '14');
  });
});
