// What pipes and sinks do when leaders move, are missing, or come back with a shorter log.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startKafka } from '../support/kafka.mjs';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
const STOPPED = 'STOPPED_OFFSET_OUT_OF_RANGE';

describe.runIf(available('kafka'))('on three brokers', () => {
  let kafka;
  let server;
  let db;
  let pipes;
  const connect = (name) =>
    db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.servers.join("', '")}']`);
  beforeAll(async () => {
    [kafka, server] = await Promise.all([startKafka({ brokers: 3 }), startPenstock()]);
    db = await server.connect();
    pipes = kafkaPipes(db);
    await connect('k');
    return () => kafka.stop();
  });

  function createPipe(name, topic = name, more = '', properties = '') {
    onTestFinished(() => db.query(`DROP PIPE ${name}`));
    return pipes.create(name, { from: `${pipes.scan(topic, more)} USING JSON`, properties });
  }
  const sink = (name, column) => db.value(`SELECT ${column} FROM sys.sinks WHERE name = $1`, [name]);
  async function delivered(name) {
    await until(async () => (await sink(name, 'state')) === 'IDLE');
    return (await kafka.read(name)).map(({ value }) => JSON.parse(value));
  }

  test("a pipe waits for a new cluster's first coordinator", async () => {
    await kafka.fill('first', withIds(1));
    await pipes.create('first', {
      from: `(SELECT parse_json(value::string)['id']::int FROM
        read_kafka('${kafka.address}', 'first', '', 'early', '', '', '', '', 'raw', 'raw', 0, map()))`,
    });
    await kafka.produce('first', withIds(2));
    expect(await pipes.loaded('first')).toEqual([2]);
    await until(async () => (await kafka.groupOffsets('early', 'first'))[0] === 2);
    await db.query('DROP PIPE first');
  });

  test('a missing topic holds up no other topic of its pipe', async () => {
    await kafka.fill('present', withIds(1));
    await createPipe('partly', 'present, absent');
    await pipes.reaches('partly', 1);
    expect(await pipes.becomes('partly', 'UNHEALTHY')).toMatch(/topic "absent".*does not exist/);
    expect((await db.failure('ALTER PIPE partly REFRESH')).message).toContain('"absent"');
    await kafka.fill('absent', withIds(2));
    await pipes.reaches('partly', 2);
    await pipes.becomes('partly', 'RUNNING');
  });

  test('a sink delivers each change once, in order, while its leaders move', async () => {
    await kafka.createTopic('moving', { partitions: 3 });
    await db.query(`CREATE TABLE moving (id int PRIMARY KEY, n int);
      CREATE SINK moving FROM moving INTO KAFKA (CONNECTION => 'k', TOPIC => 'moving');
      INSERT INTO moving SELECT range, 0 FROM range(50)`);
    for (let round = 1; round <= 5; round++) {
      const { leader } = (await kafka.partitions('moving'))[round % 3];
      await kafka.moveLeader('moving', round % 3, (leader + 1) % 3);
      await db.query(`UPDATE moving SET n = ${round}`);
    }
    const sent = await delivered('moving');
    for (const id of range(0, 50)) expect(sent.filter((row) => row.id === id).map(({ n }) => n)).toEqual(range(0, 6));
  });

  test('a partition without a leader holds up nothing else, and is named', async () => {
    for (const topic of ['split', 'halved']) await kafka.createTopic(topic, { replicas: [[0], [2]] });
    await kafka.produce('split', withIds(1), 1);
    for (const name of ['split', 'resting']) {
      await createPipe(name, 'split');
      await pipes.reaches(name, 1);
    }
    await db.query(`ALTER PIPE resting PAUSE; CREATE TABLE halved (id int PRIMARY KEY);
      CREATE SINK halved FROM halved INTO KAFKA (CONNECTION => 'k', TOPIC => 'halved')`);
    await kafka.produce('split', withIds(2), 1);
    await pipes.reaches('split', 2);
    await until(async () => (await pipes.status('resting', 'offset_lag')) === '1');
    await kafka.nodes[2].stop();
    try {
      const query = (await server.connect()).failure(`FROM ${pipes.scan('split')}`);
      await db.query('INSERT INTO halved FROM range(100)');
      await connect('unconcerned');
      await createPipe('late', 'split');
      await kafka.produce('split', withIds(3), 0);
      await pipes.reaches('split', 3);
      await pipes.reaches('late', 1);
      const named = expect.stringMatching(/partition 1 of topic "split".*no leader/);
      expect(await pipes.becomes('split', 'UNHEALTHY')).toEqual(named);
      for (const error of [await query, await db.failure('ALTER PIPE split REFRESH')])
        expect(error).toMatchObject({ code: '08006', message: named });
      await kafka.produce('split', withIds(4), 0);
      await pipes.reaches('split', 4);
      expect(await pipes.status('split', 'pipe_status')).toBe('UNHEALTHY');
      await until(async () => (await pipes.status('resting', 'offset_lag')) === '3');
      expect([await pipes.status('resting', 'pipe_status'), await pipes.ids('resting')]).toEqual(['PAUSED', [1]]);
      expect(await until(() => sink('halved', 'last_error'))).toMatch(/partition 1 of topic "halved".*no leader/);
      // The sink's new job has only the stored position to tell it what the first partition has had.
      await db.query('ALTER SINK halved SUSPEND; ALTER SINK halved RESUME');
    } finally {
      await kafka.nodes[2].start();
    }
    await pipes.becomes('split', 'RUNNING');
    expect(await pipes.loaded('late')).toEqual([1, 2, 3, 4]);
    expect((await delivered('halved')).map(({ id }) => id).sort((a, b) => a - b)).toEqual(range(0, 100));
  });

  test('an unclean election stops each pipe at the point of divergence, from which a reset goes on', async () => {
    const [first, second] = kafka.nodes;
    const topics = ['cut', 'markers', 'pair'];
    const write = (from, to) => kafka.produce('cut', withIds(...range(from, to)));
    /** Runs the statement that the pipe's error gives. */
    async function reset(name, account, offsets) {
      const statement = `ALTER PIPE public.${name} SET RESET_KAFKA_GROUP_OFFSETS = '${offsets}'`;
      const message = await pipes.becomes(name, STOPPED);
      expect([message, message]).toEqual([expect.stringContaining(account), expect.stringContaining(statement)]);
      await db.query(statement);
      return pipes.loaded(name);
    }
    /** The server is frozen meanwhile, so that a running pipe never sees the log while it is short. */
    async function elect(from, to, grow) {
      server.child.process.kill('SIGSTOP');
      try {
        await from.stop();
        await to.start();
        for (const topic of topics) await kafka.electUnclean(topic, 0);
        await kafka.disconnect();
        await grow();
      } finally {
        server.child.process.kill('SIGCONT');
      }
    }

    for (const topic of topics)
      await kafka.createTopic(topic, { replicas: [[0, 1]], configs: { 'min.insync.replicas': 1 } });
    await write(0, 5);
    await kafka.produce('pair', withIds(100));
    await createPipe('short', 'cut');
    await pipes.refresh('short');
    await db.query('ALTER PIPE short PAUSE');
    await (await kafka.begin('undone', 'markers', [{ value: { id: 1 } }]))('abort');
    await second.stop();
    await kafka.disconnect();
    await write(5, 10);
    await kafka.produce('pair', withIds(101));
    await (await kafka.begin('undone', 'markers', [{ value: { id: 2 } }]))('abort');
    await createPipe('unread', 'cut', "START => 'latest'", 'INITIAL_DELAY_IN_SECONDS = 3600');
    for (const [name, topic] of [['busy', 'cut'], ['paused', 'cut'], ['markers'], ['pair', 'cut, pair']]) {
      await createPipe(name, topic);
      await pipes.refresh(name);
    }
    await db.query('ALTER PIPE paused PAUSE');
    await elect(first, second, async () => {
      await write(20, 28);
      await kafka.produce('markers', withIds(3, 4, 5));
      await kafka.produce('pair', withIds(102, 103));
    });

    const cut =
      'partition 0 of topic "cut" was truncated at offset 5: offsets 5 to 9, which were loaded, are no longer';
    const all = [...range(0, 10), ...range(20, 28)];
    await db.query('ALTER PIPE paused RESUME; ALTER PIPE unread SET INITIAL_DELAY_IN_SECONDS = 0');
    expect(await reset('busy', cut, '0:5')).toEqual(all);
    expect(await reset('paused', cut, '0:5')).toEqual(all);
    expect(await reset('unread', 'truncated at offset 5', '0:5')).toEqual(range(20, 28));
    expect(await reset('markers', 'truncated at offset 2', '0:2')).toEqual([3, 4, 5]);
    expect(await pipes.loaded('short')).toEqual([...range(0, 5), ...range(20, 28)]);
    // Resetting one partition leaves the other's truncation in view.
    await pipes.becomes('pair', STOPPED);
    await db.query("ALTER PIPE pair SET RESET_KAFKA_GROUP_OFFSETS = 'cut:0:5'");
    expect(await reset('pair', 'topic "pair" was truncated at offset 1', 'pair:0:1')).toEqual([
      ...all,
      ...range(100, 104),
    ]);

    // The first log returns. Its epoch ends at 10, but it parted from the second at 5.
    await elect(second, first, () => write(30, 35));
    await db.query('ALTER PIPE short RESUME');
    expect(await reset('short', 'truncated at offset 5: offsets 5 to 12', '0:5')).toEqual([...all, ...range(30, 35)]);
  });
});
