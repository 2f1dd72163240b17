import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { startKafkaProxy } from '../support/kafka-proxy.mjs';
import { editBatches } from '../support/kafka-segments.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, launch, until } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';

let kafka;
let db;
let pipes;
const connect = (name, address) =>
  db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${address}']`);
beforeAll(async () => {
  kafka = await sharedKafka();
  db = await (await startPenstock()).connect();
  pipes = kafkaPipes(db);
  await connect('k', kafka.address);
  return () => kafka.disconnect();
});
afterAll(cleanUp);

/** Makes a connection that reaches the broker through a proxy, and gives the proxy. */
async function proxied(name, options) {
  const proxy = await startKafkaProxy(kafka.address, options);
  onTestFinished(proxy.stop);
  await connect(name, proxy.address);
  return proxy;
}

async function proxiedPipe(name) {
  const proxy = await proxied(name);
  await pipes.create(name, { from: `${pipes.scan(name, '', name)} USING JSON` });
  onTestFinished(() => db.query(`DROP PIPE IF EXISTS ${name}`));
  return proxy;
}

/** Opens a transaction that writes this id, and gives the function that ends it. */
const begin = (topic, producer, id) => kafka.begin(`${topic}-${producer}`, topic, [{ value: { id } }]);
const transact = async (topic, producer, id, outcome) => (await begin(topic, producer, id))(outcome);
const health = (name) => pipes.status(name, "concat_ws(' ', pipe_status, offset_lag, rows_rejected, error_message)");

describe.runIf(available('kafka'))('a log', () => {
  describe('of interleaved transactions', () => {
    beforeAll(async () => {
      await kafka.createTopic('mixed');
      const [first, second, third] = [
        await begin('mixed', 1, 1),
        await begin('mixed', 2, 2),
        await begin('mixed', 3, 3),
      ];
      await second('abort');
      await first('abort');
      await third('commit');
      await transact('mixed', 1, 4, 'commit');
      await transact('mixed', 1, 5, 'abort');
    });

    test.each([4, 5, 7, 11])('gives only committed records, under version %i of Fetch', async (fetchVersion) => {
      const name = `v${fetchVersion}`;
      const proxy = await proxied(name, { fetchVersion });
      const from = (start) => pipes.ids(`${pipes.scan('mixed', `START => '0:${start}'`, name)} (id int) USING JSON`);
      expect([await from(0), await from(1), await from(5), await from(8)]).toEqual([[3, 4], [3, 4], [4], []]);
      expect(proxy.lastFetch.version).toBe(fetchVersion);
      await until(() => proxy.connections() === 0, 'the queries to hang up', 5000);
    });
  });

  test('has no lag after an aborted transaction, and holds back an open one', async () => {
    await kafka.createTopic('deals');
    await transact('deals', 1, 1, 'commit');
    await transact('deals', 1, 2, 'abort');
    await pipes.create('deals');
    expect(await pipes.loaded('deals')).toEqual([1]);
    expect(await health('deals')).toBe('RUNNING 0 0');
    const finish = await begin('deals', 1, 3);
    await kafka.produce('deals', withIds(4));
    expect(await pipes.loaded('deals')).toEqual([1]);
    await finish('commit');
    expect(await pipes.loaded('deals')).toEqual([1, 3, 4]);
  });

  test('is read past the gaps that compaction leaves', async () => {
    const configs = {
      'cleanup.policy': 'compact',
      'segment.ms': 1,
      'min.cleanable.dirty.ratio': 0,
      'delete.retention.ms': 0,
    };
    await kafka.createTopic('compacted', { configs });
    const keyed = (ids, kept = ids) => ids.map((id) => ({ key: String(id), value: kept.includes(id) ? { id } : null }));
    // The cleaner drops a tombstone on its second pass, and makes a pass only if more was written. Aborted records serve.
    const compact = () =>
      until(async () => {
        await (await kafka.begin('compacted-filler', 'compacted', keyed([-1])))('abort');
        return (await kafka.read('compacted')).every(({ value }) => value !== null);
      }, 'the tombstones to go');
    await kafka.send('compacted', keyed([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], [0, 1, 7]));
    // A transactional producer's last batch stays in the log, though none of its records do.
    await (await kafka.begin('compacted-emptied', 'compacted', keyed([10, 11], [])))('commit');
    await compact();
    await pipes.create('compacted', { properties: 'BATCH_SIZE_PER_KAFKA_PARTITION = 2' });
    expect(await pipes.loaded('compacted')).toEqual([0, 1, 7]);
    expect(await health('compacted')).toBe('RUNNING 0 0');
    expect(await db.rows(`SELECT offset FROM ${pipes.scan('compacted', "START => '0:8'")}`)).toEqual([]);
    await db.query('ALTER PIPE compacted PAUSE');
    await kafka.send('compacted', keyed([12, 13, 14, 15, 16], []));
    await compact();
    await kafka.send('compacted', keyed([17]));
    await db.query('ALTER PIPE compacted RESUME');
    expect(await pipes.loaded('compacted')).toEqual([0, 1, 7, 17]);
    expect(await pipes.status('compacted', 'tombstones')).toBe('0');
  });

  test('is read whole when batches are cut short or larger than a fetch', async () => {
    await kafka.createTopic('wide', { partitions: 3, configs: { 'max.message.bytes': 2 ** 21 } });
    for (const i of [0, 1, 2])
      for (const n of [1, 2, 3]) await kafka.produce('wide', [{ id: i * 3 + n, pad: 'x'.repeat(n * 600_000) }], i);
    await pipes.create('wide');
    expect(await pipes.loaded('wide')).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
  });

  test('loses only the batch that is damaged', async () => {
    await kafka.createTopic('damaged');
    kafka.produceCompressed('damaged', [JSON.stringify({ id: 1, pad: 'x'.repeat(500) })], 'gzip');
    for (const ids of [[2, 3], [4], [5], [6]]) await kafka.produce('damaged', withIds(...ids));
    editBatches(kafka.logs, 'damaged', ([, cutShort, unknownCodec, flipped]) => {
      gzipSync(randomBytes(1000)).copy(cutShort.records);
      cutShort.seal(1);
      unknownCodec.seal(7);
      flipped.records.write('9', flipped.records.lastIndexOf('5'));
    });
    await pipes.create('damaged');
    expect(await pipes.loaded('damaged')).toEqual([1, 6]);
    expect((await pipes.rejects('damaged', 'reason')).flat()).toEqual([
      'the batch of offsets 1 to 2 cannot be read: unexpected end of file',
      'the batch of offsets 3 to 3 cannot be read: it is compressed with the unknown codec 7',
      'the batch of offsets 4 to 4 cannot be read: its checksum is wrong',
    ]);
  });

  test('has records that pass the limits on size and nesting rejected', async () => {
    const nested = (id, depth) => `{"id":${id},"j":${'['.repeat(depth)}${']'.repeat(depth)}}`;
    const padded = (id, size) => ({ id, j: 'x'.repeat(size) });
    await kafka.createTopic('limits', { configs: { 'max.message.bytes': 2 ** 25 } });
    await kafka.produce('limits', [padded(1, 2 ** 24), padded(2, 2 ** 23), nested(3, 200_000), nested(4, 50)]);
    await pipes.create('limits', { columns: 'id int, j json' });
    expect(await pipes.loaded('limits')).toEqual([2, 4]);
    expect((await pipes.rejects('limits', 'reason')).flat()).toEqual([
      'the record is longer than 16 MB, the limit',
      expect.stringMatching(/nest/),
    ]);
  });
});

describe.runIf(available('kafka'))('a pipe', () => {
  test.each([
    ['shorter', [7], 2],
    ['narrower', [7, 8], 1],
  ])('stops when its topic is made again and is %s, until it is reset', async (name, ids, partitions) => {
    await kafka.createTopic(name, { partitions: 2 });
    await kafka.send(
      name,
      withIds(1, 2).map((value) => ({ value, partition: 0, timestamp: 1000 })),
    );
    const proxy = await proxiedPipe(name);
    await pipes.reaches(name, 2);
    await proxy.atOnce(async () => {
      await kafka.deleteTopic(name);
      await kafka.createTopic(name, { partitions });
      await kafka.produce(name, withIds(...ids), 0);
    });
    const message = await pipes.becomes(name, 'STOPPED_OFFSET_OUT_OF_RANGE');
    const reset = `ALTER PIPE public.${name} SET RESET_KAFKA_GROUP_OFFSETS = 'earliest'`;
    expect(message).toContain('created again');
    expect(message).toContain(reset);
    expect(await pipes.ids(name)).toEqual([1, 2]);
    await db.query(reset);
    expect(await pipes.loaded(name)).toEqual([1, 2, ...ids]);
    await pipes.becomes(name, 'RUNNING');
  });

  test.each(['seen', 'unseen'])(
    'stops when its topic comes back longer, after a deletion that was %s',
    async (name) => {
      await kafka.createTopic(name);
      await kafka.send(name, [{ value: { id: 1 }, timestamp: 1000 }]);
      const proxy = await proxiedPipe(name);
      await pipes.reaches(name, 1);
      const loadedAt = Date.now();
      if (name === 'seen') {
        await kafka.deleteTopic(name);
        await pipes.becomes(name, 'UNHEALTHY');
      } else await until(() => proxy.lastFetch.time > loadedAt + 1500, 'the pipe to idle');
      await proxy.atOnce(async () => {
        if (name === 'unseen') await kafka.deleteTopic(name);
        await kafka.fill(name, withIds(7, 8));
      });
      expect(await pipes.becomes(name, 'STOPPED_OFFSET_OUT_OF_RANGE')).toContain('created again');
      await db.query(`ALTER PIPE ${name} SET RESET_KAFKA_GROUP_OFFSETS = 'earliest'`);
      expect(await pipes.loaded(name)).toEqual([1, 7, 8]);
    },
  );

  test('is told to reset only the topic that was made again', async () => {
    await kafka.fill('sound', withIds(1, 2));
    await kafka.fill('reborn', withIds(3), withIds(4));
    await pipes.create('twofold', { from: `${pipes.scan('sound,reborn')} USING JSON` });
    await pipes.refresh('twofold');
    await db.query('ALTER PIPE twofold SUSPEND');
    await kafka.deleteTopic('reborn');
    await kafka.fill('reborn', withIds(5, 6));
    await db.query('ALTER PIPE twofold RESUME');
    const reset = (place) => `ALTER PIPE public.twofold SET RESET_KAFKA_GROUP_OFFSETS = '${place}'`;
    expect(await pipes.becomes('twofold', 'STOPPED_OFFSET_OUT_OF_RANGE')).toContain(reset('reborn:earliest'));
    await db.query(reset('reborn:earliest'));
    expect(await pipes.loaded('twofold')).toEqual([1, 2, 3, 4, 5, 6]);
    await db.query(reset('sound:0:earliest'));
    expect(await pipes.loaded('twofold')).toEqual([1, 1, 2, 2, 3, 4, 5, 6]);
    expect((await db.failure(reset('sound:1:earliest'))).message).toContain('there is no partition sound:1');
    expect((await db.failure(reset('other:earliest'))).message).toContain('does not read');
  });

  test('skips only what has expired when reset to valid offsets', async () => {
    await kafka.fill('expiring', withIds(1), withIds(2));
    const proxy = await proxiedPipe('expiring');
    await pipes.refresh('expiring');
    await proxy.atOnce(async () => {
      await kafka.produce('expiring', withIds(-1, -2, -3, -4, 3), 0);
      await kafka.deleteRecords('expiring', 0, 5);
    });
    expect(await pipes.becomes('expiring', 'STOPPED_OFFSET_OUT_OF_RANGE')).toContain('offsets 1 to 4 of partition 0');
    expect((await db.failure('ALTER PIPE expiring REFRESH')).hint).toContain("RESET_KAFKA_GROUP_OFFSETS = 'valid'");
    await db.query("ALTER PIPE expiring SET RESET_KAFKA_GROUP_OFFSETS = 'valid'");
    expect(await pipes.loaded('expiring')).toEqual([1, 2, 3]);
  });

  test('waits visibly for its topic, which it does not create, and hangs up when it is dropped', async () => {
    const proxy = await proxiedPipe('awaited');
    expect(await pipes.becomes('awaited', 'UNHEALTHY')).toMatch(/topic "awaited".*does not exist/);
    await kafka.fill('awaited', withIds(1));
    await pipes.reaches('awaited', 1);
    await pipes.becomes('awaited', 'RUNNING');
    await db.query('DROP PIPE awaited');
    await until(() => proxy.connections() === 0, 'the pipe to hang up', 5000);
  });

  test('shows the lag of each partition', async () => {
    await kafka.fill('behind', withIds(1, 2, 3), withIds(4, 5), []);
    await pipes.create('behind', { properties: 'BATCH_SIZE_PER_KAFKA_PARTITION = 1 BATCH_INTERVAL_IN_SECONDS = 600' });
    await pipes.reaches('behind', 2);
    const latency = async () => JSON.parse(Object.fromEntries(await db.rows('DESC PIPE behind')).pipe_latency).kafka;
    expect(await latency()).toMatchObject({ lags: { 0: 2, 1: 1, 2: 0 }, offsetLag: 3 });
    expect(await pipes.loaded('behind')).toEqual([1, 2, 3, 4, 5]);
    expect(await latency()).toMatchObject({ lags: { 0: 0, 1: 0, 2: 0 }, offsetLag: 0 });
  });
});

describe.runIf(available('kafka'))('places', () => {
  const NINE = Date.parse('2026-03-02T09:00Z');
  beforeAll(async () => {
    await kafka.createTopic('timed', { partitions: 2 });
    await kafka.send(
      'timed',
      [1, 2, 3].map((id) => ({ value: { id }, partition: 0, timestamp: NINE + (id - 2) * 60_000 })),
    );
    await kafka.send('timed', [{ value: { id: 4 }, partition: 1, timestamp: NINE - 1 }]);
  });
  const PLACES = [
    ['earliest', [1, 2, 3, 4], []],
    ['LATEST', [], [1, 2, 3, 4]],
    ['2026-03-02 09:00', [2, 3], [1, 4]],
    ['2026-03-02T11:00:01+02', [3], [1, 2, 4]],
    [String(NINE - 1), [2, 3, 4], [1]],
    ['0:2, 1:1', [3], [1, 2, 4]],
  ];

  test.each(PLACES)('%s starts and ends a query, and starts and resets a pipe', async (place, after, before) => {
    const name = `place${PLACES.findIndex(([each]) => each === place)}`;
    const from = (edge) => `${pipes.scan('timed', `${edge} => '${place}'`)} (id int) USING JSON`;
    expect([await pipes.ids(from('START')), await pipes.ids(from('END'))]).toEqual([after, before]);
    await pipes.create(name, { from: from('START') });
    expect(await pipes.loaded(name)).toEqual(after);
    await db.query(`ALTER PIPE ${name} SUSPEND; DELETE FROM ${name}`);
    await db.query(`ALTER PIPE ${name} SET RESET_KAFKA_GROUP_OFFSETS = '${place}'`);
    expect(await pipes.loaded(name)).toEqual(after);
  });

  test.each([
    ['0:9', 'offset 9 is outside partition timed:0, which runs from 0 to 3'],
    ['5:0', 'there is no partition timed:5'],
    ['yesterday', 'must be earliest, latest, a time'],
    ['2026-02-30', 'must be earliest, latest, a time'],
  ])('%s is refused', async (place, message) => {
    expect((await db.failure(`SELECT * FROM ${pipes.scan('timed', `START => '${place}'`)}`)).message).toContain(
      message,
    );
  });

  test('the first day of 1970 is a time', async () => {
    expect(await pipes.ids(`${pipes.scan('timed', "START => '1970-01-01'")} USING JSON`)).toEqual([1, 2, 3, 4]);
  });
});

// librdkafka's mock cluster offers the protocol versions of a much older broker.
test.runIf(available('kafka'))('an old broker feeds a pipe and takes what a sink sends', async () => {
  const kcat = findProgram('kcat');
  const mock = launch(kcat, ['-b', '127.0.0.1:1', '-X', 'test.mock.num.brokers=1', '-C', '-t', 'echo', '-u']);
  const [, address] = await mock.prints(/replaced with (127\.0\.0\.1:\d+)/);
  execFileSync(kcat, ['-b', address, '-P', '-t', 'old'], { input: '{"id":1}\n{"id":2}' });
  await connect('old', address);
  await pipes.create('old', { columns: 'id int PRIMARY KEY', from: `${pipes.scan('old', '', 'old')} USING JSON` });
  expect(await pipes.loaded('old')).toEqual([1, 2]);
  await db.query(
    "CREATE SINK echo FROM old INTO KAFKA (CONNECTION => 'old', TOPIC => 'echo', SHOW_INITIAL_ROWS => true)",
  );
  for (const id of [1, 2]) await mock.prints(new RegExp(`"INSERT".*"id":${id}`));
});
