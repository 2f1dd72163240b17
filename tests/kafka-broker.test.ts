import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBroker } from './support/broker.mjs';
import { kafkaPipes, withIds } from './support/kafka-pipes.mjs';
import { startPenstock } from './support/penstock.mjs';
import { cleanUp, freePort, until } from './support/processes.mjs';

let broker;
let db;
let pipes;
beforeAll(async () => {
  broker = await startBroker({ nodes: 2 });
  db = await (await startPenstock()).connect();
  pipes = kafkaPipes(db);
  await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${broker.address}']`);
  return () => broker.stop();
});
afterAll(cleanUp);

const health = (name) => pipes.status(name, "concat_ws(' ', pipe_status, offset_lag, rows_rejected, error_message)");

describe('a log', () => {
  test.each([4, 5, 7, 11])('gives only committed records, under version %i of Fetch', async (fetchVersion) => {
    const [own, name] = [await startBroker({ fetchVersion }), `v${fetchVersion}`];
    const [log] = own.create('mixed');
    for (const producer of [1, 2, 3]) log.write(withIds(producer), { producer });
    log.finish(2, 'abort').finish(1, 'abort').finish(3, 'commit');
    log.write(withIds(4), { producer: 1 }).finish(1, 'commit').write(withIds(5), { producer: 1 }).finish(1, 'abort');
    await db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${own.address}']`);
    const from = (start) => pipes.ids(`${pipes.scan('mixed', `START => '0:${start}'`, name)} (id int) USING JSON`);
    expect([await from(0), await from(1), await from(5), await from(8)]).toEqual([[3, 4], [3, 4], [4], []]);
    await until(() => own.connections() === 0, 'the queries to hang up', 5000);
    own.stop();
  });

  test('has no lag after an aborted transaction, and holds back an open one', async () => {
    const [log] = broker.create('deals');
    log.write(withIds(1), { producer: 1 }).finish(1, 'commit').write(withIds(2), { producer: 1 }).finish(1, 'abort');
    await pipes.create('deals');
    expect(await pipes.loaded('deals')).toEqual([1]);
    expect(await health('deals')).toBe('RUNNING 0 0');
    log.write(withIds(3), { producer: 1 }).write(withIds(4));
    expect(await pipes.loaded('deals')).toEqual([1]);
    log.finish(1, 'commit');
    expect(await pipes.loaded('deals')).toEqual([1, 3, 4]);
  });

  test('is read past the gaps that compaction leaves', async () => {
    const [log] = broker.create('compacted');
    log.write(withIds(0, 1, 2, 3, 4, 5, 6, 7, 8, 9), { keep: [0, 1, 7] }).write(withIds(10, 11), { keep: [] });
    await pipes.create('compacted', { properties: 'BATCH_SIZE_PER_KAFKA_PARTITION = 2' });
    expect(await pipes.loaded('compacted')).toEqual([0, 1, 7]);
    expect(await health('compacted')).toBe('RUNNING 0 0');
    expect(await db.rows(`SELECT offset FROM ${pipes.scan('compacted', "START => '0:8'")}`)).toEqual([]);
    log.end += 5;
    log.write(withIds(17));
    expect(await pipes.loaded('compacted')).toEqual([0, 1, 7, 17]);
  });

  test('is read whole when batches are cut short or larger than a fetch', async () => {
    for (const [i, log] of broker.create('wide', 3).entries())
      for (const n of [1, 2, 3]) log.write([{ id: i * 3 + n, pad: 'x'.repeat(n * 600_000) }]);
    await pipes.create('wide');
    expect(await pipes.loaded('wide')).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
  });

  test('loses only the batch that is damaged', async () => {
    const [log] = broker.create('damaged');
    log.write(withIds(1), { attributes: 1, compress: gzipSync });
    log.write(withIds(2, 3), { attributes: 1, compress: (body) => gzipSync(body).subarray(0, 20) });
    log.write(withIds(4), { attributes: 7 }).write(withIds(5)).write(withIds(6));
    const { data } = log.batches[3];
    data[data.lastIndexOf('5')] = '9'.charCodeAt(0);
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
    broker.create('limits')[0].write([padded(1, 2 ** 24), padded(2, 2 ** 23), nested(3, 200_000), nested(4, 50)]);
    await pipes.create('limits', { columns: 'id int, j json' });
    expect(await pipes.loaded('limits')).toEqual([2, 4]);
    expect((await pipes.rejects('limits', 'reason')).flat()).toEqual([
      'the record is longer than 16 MB, the limit',
      expect.stringMatching(/nest/),
    ]);
  });
});

describe('a pipe', () => {
  test('reads a new partition from its start, though it began at the latest offset', async () => {
    const [first] = broker.create('grown');
    first.write(withIds(1));
    await pipes.create('grown', { from: `${pipes.scan('grown', "START => 'latest'")} USING JSON` });
    first.write(withIds(2));
    await pipes.reaches('grown', 1);
    Object.assign(broker.grow('grown'), { start: 3, end: 3, leader: 1 }).write(withIds(3, 4));
    await pipes.reaches('grown', 3);
    expect(await pipes.ids('grown')).toEqual([2, 3, 4]);
  });

  test('follows a partition to its new leader', async () => {
    const [log] = broker.create('moved');
    log.write(withIds(1));
    await pipes.create('moved');
    await pipes.reaches('moved', 1);
    Object.assign(log, { leader: 1 }).write(withIds(2));
    expect(await pipes.loaded('moved')).toEqual([1, 2]);
  });

  test.each([
    ['shorter', [7], 2],
    ['narrower', [7, 8], 1],
  ])('stops when its topic is made again and is %s, until it is reset', async (name, ids, partitions) => {
    broker.create(name, 2)[0].write(withIds(1, 2).map((value) => ({ value, time: 1000 })));
    await pipes.create(name);
    await pipes.reaches(name, 2);
    broker.create(name, partitions)[0].write(withIds(...ids));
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
      const own = await startBroker();
      own.create(name)[0].write([{ value: { id: 1 }, time: 1000 }]);
      await db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${own.address}']`);
      await pipes.create(name, { from: `${pipes.scan(name, '', name)} USING JSON` });
      await pipes.reaches(name, 1);
      if (name === 'seen') {
        own.remove(name);
        await pipes.becomes(name, 'UNHEALTHY');
      } else await until(() => own.fetches > 15, 'the pipe to idle');
      own.create(name)[0].write(withIds(7, 8));
      expect(await pipes.becomes(name, 'STOPPED_OFFSET_OUT_OF_RANGE')).toContain('created again');
      await db.query(`ALTER PIPE ${name} SET RESET_KAFKA_GROUP_OFFSETS = 'earliest'`);
      expect(await pipes.loaded(name)).toEqual([1, 7, 8]);
      own.stop();
    },
  );

  test('skips only what has expired when reset to valid offsets', async () => {
    const [short, long] = broker.create('expiring', 2);
    short.write(withIds(1));
    long.write(withIds(2));
    await pipes.create('expiring');
    await pipes.refresh('expiring');
    Object.assign(short, { start: 5, end: 5 }).write(withIds(3));
    expect(await pipes.becomes('expiring', 'STOPPED_OFFSET_OUT_OF_RANGE')).toContain('offsets 1 to 4 of partition 0');
    expect((await db.failure('ALTER PIPE expiring REFRESH')).hint).toContain("RESET_KAFKA_GROUP_OFFSETS = 'valid'");
    await db.query("ALTER PIPE expiring SET RESET_KAFKA_GROUP_OFFSETS = 'valid'");
    expect(await pipes.loaded('expiring')).toEqual([1, 2, 3]);
  });

  test('waits visibly for its topic, and for a broker that went away', async () => {
    const own = await startBroker();
    await db.query(
      `CREATE STORAGE CONNECTION own TYPE KAFKA BOOTSTRAP_SERVERS = ['127.0.0.1:${await freePort()}', '${own.address}']`,
    );
    await pipes.create('awaited', { from: `${pipes.scan('awaited', '', 'own')} USING JSON` });
    expect(await pipes.becomes('awaited', 'UNHEALTHY')).toMatch(/topic "awaited".*does not exist/);
    const log = own.create('awaited')[0].write(withIds(1));
    await pipes.reaches('awaited', 1);
    await pipes.becomes('awaited', 'RUNNING');
    own.stop();
    expect(await pipes.becomes('awaited', 'UNHEALTHY')).toContain(own.address);
    log.write(withIds(2));
    await own.start();
    await pipes.reaches('awaited', 2);
    expect([await pipes.becomes('awaited', 'RUNNING'), await pipes.ids('awaited')]).toEqual([null, [1, 2]]);
    await db.query('DROP PIPE awaited');
    await until(() => own.connections() === 0, 'the pipe to hang up', 5000);
    own.stop();
  });

  test('shows the lag of each partition', async () => {
    const logs = broker.create('behind', 3);
    logs[0].write(withIds(1, 2, 3));
    logs[1].write(withIds(4, 5));
    await pipes.create('behind', { properties: 'BATCH_SIZE_PER_KAFKA_PARTITION = 1 BATCH_INTERVAL_IN_SECONDS = 600' });
    await pipes.reaches('behind', 2);
    const latency = async () => JSON.parse(Object.fromEntries(await db.rows('DESC PIPE behind')).pipe_latency).kafka;
    expect(await latency()).toMatchObject({ lags: { 0: 2, 1: 1, 2: 0 }, offsetLag: 3 });
    expect(await pipes.loaded('behind')).toEqual([1, 2, 3, 4, 5]);
    expect(await latency()).toMatchObject({ lags: { 0: 0, 1: 0, 2: 0 }, offsetLag: 0 });
  });
});

describe('places', () => {
  const NINE = Date.parse('2026-03-02T09:00Z');
  const fill = (name) => {
    const logs = broker.create(name, 2);
    logs[0].write([1, 2, 3].map((id) => ({ value: { id }, time: NINE + (id - 2) * 60_000 })));
    logs[1].write([{ value: { id: 4 }, time: NINE - 1 }]);
    return logs;
  };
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
    fill(name);
    const from = (edge) => `${pipes.scan(name, `${edge} => '${place}'`)} (id int) USING JSON`;
    expect([await pipes.ids(from('START')), await pipes.ids(from('END'))]).toEqual([after, before]);
    await pipes.create(name, { from: from('START') });
    expect(await pipes.loaded(name)).toEqual(after);
    await db.query(`ALTER PIPE ${name} SUSPEND; DELETE FROM ${name}`);
    await db.query(`ALTER PIPE ${name} SET RESET_KAFKA_GROUP_OFFSETS = '${place}'`);
    expect(await pipes.loaded(name)).toEqual(after);
  });

  test.each([
    ['0:9', 'offset 9 is outside partition wrong:0, which runs from 0 to 3'],
    ['5:0', 'there is no partition wrong:5'],
    ['yesterday', 'must be earliest, latest, a time'],
    ['2026-02-30', 'must be earliest, latest, a time'],
  ])('%s is refused', async (place, message) => {
    fill('wrong');
    expect((await db.failure(`SELECT * FROM ${pipes.scan('wrong', `START => '${place}'`)}`)).message).toContain(
      message,
    );
  });

  test('the first day of 1970 is a time', async () => {
    fill('epoch');
    expect(await pipes.ids(`${pipes.scan('epoch', "START => '1970-01-01'")} USING JSON`)).toEqual([1, 2, 3, 4]);
  });
});
