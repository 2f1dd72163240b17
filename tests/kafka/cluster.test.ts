// Pipes and sinks against three brokers, which come and go.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { PATTERN_1 } from '../support/guide-statements.mjs';
import { startKafka } from '../support/kafka.mjs';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { exactWriter } from '../support/kafka-writer.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, freePort, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

describe.runIf(available('kafka'))('on a cluster', () => {
  let kafka;
  let server;
  let db;
  let pipes;
  const connect = (name, servers) =>
    db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${servers.join("', '")}']`);
  beforeAll(async () => {
    [kafka, server] = await Promise.all([startKafka({ brokers: 3 }), startPenstock()]);
    db = await server.connect();
    pipes = kafkaPipes(db);
    await connect('k', kafka.servers);
    return () => kafka.stop();
  });

  function createPipe(name, options) {
    onTestFinished(() => db.query(`DROP PIPE ${name}`));
    return pipes.create(name, options);
  }

  test('a pipe reads a new partition from its start, though it began at the latest offset', async () => {
    await kafka.createTopic('grown', { replicas: [[0]] });
    await kafka.produce('grown', withIds(1));
    await createPipe('grown', { from: `${pipes.scan('grown', "START => 'latest'")} USING JSON` });
    await kafka.produce('grown', withIds(2));
    await pipes.reaches('grown', 1);
    await kafka.growTopic('grown', 2, [[1]]);
    await kafka.produce('grown', withIds(3, 4), 1);
    await pipes.reaches('grown', 3);
    // This partition no longer starts at 0 when the pipe first sees it.
    await db.query('ALTER PIPE grown PAUSE');
    await kafka.growTopic('grown', 3, [[2]]);
    await kafka.produce('grown', withIds(-1, -2, -3, 5), 2);
    await kafka.deleteRecords('grown', 2, 3);
    await db.query('ALTER PIPE grown RESUME');
    await pipes.reaches('grown', 4);
    expect(await pipes.ids('grown')).toEqual([2, 3, 4, 5]);
  });

  test('a pipe follows a partition to its new leader', async () => {
    await kafka.createTopic('moved', { replicas: [[0]] });
    await kafka.produce('moved', withIds(1));
    await createPipe('moved');
    await pipes.reaches('moved', 1);
    await kafka.moveLeader('moved', 0, 1);
    await kafka.produce('moved', withIds(2));
    expect(await pipes.loaded('moved')).toEqual([1, 2]);
  });

  test('a pipe waits visibly for a broker that went away', async () => {
    const [node] = kafka.nodes;
    await kafka.createTopic('away', { replicas: [[node.id]] });
    await kafka.produce('away', withIds(1));
    await connect('one', [`127.0.0.1:${await freePort()}`, node.address]);
    await createPipe('away', { from: `${pipes.scan('away', '', 'one')} USING JSON` });
    await pipes.reaches('away', 1);
    await node.stop();
    const message = await pipes.becomes('away', 'UNHEALTHY').finally(() => node.start());
    expect(message).toContain(node.address);
    await kafka.produce('away', withIds(2));
    await pipes.reaches('away', 2);
    expect([await pipes.becomes('away', 'RUNNING'), await pipes.ids('away')]).toEqual([null, [1, 2]]);
  });

  test("the guide's Pattern 1 and its sinks lose nothing while brokers restart in turn and one is killed", {
    timeout: 400_000,
  }, async () => {
    const TOPICS = ['app_events', 'event_feed', 'stats_feed'];
    const [PARTITIONS, BATCH] = [3, 25];
    const STATS = `SELECT date_trunc('minute', ts) AS minute, event_type, count(*), count(DISTINCT user_id) FROM ods.app_events GROUP BY 1, 2`;
    const replicas = [0, 1, 2].map((first) => [first, (first + 1) % 3, (first + 2) % 3]);
    for (const topic of TOPICS) await kafka.createTopic(topic, { replicas, configs: { 'min.insync.replicas': 2 } });
    await connect('kafka_conn', kafka.servers);
    await db.query('CREATE SCHEMA ods; CREATE SCHEMA dwd');
    await db.query(PATTERN_1);
    await db.query(`ALTER DYNAMIC TABLE dwd.event_stats SET TARGET_LAG = '1 second';
      ALTER TABLE dwd.event_stats SET PROPERTIES ('data_retention_days' = '1');
      CREATE SINK event_feed FROM ods.app_events INTO KAFKA (CONNECTION => 'kafka_conn', TOPIC => 'event_feed', KEY => 'event_id');
      CREATE SINK stats_feed FROM dwd.event_stats INTO KAFKA (CONNECTION => 'kafka_conn', TOPIC => 'stats_feed', KEY => 'minute, event_type')`);
    const since = await db.value('SELECT version FROM sys.server');

    const append = await exactWriter(kafka.servers, 'app_events');
    const event = (n) =>
      JSON.stringify({
        event_id: `e${n}`,
        user_id: n % 97,
        event_type: `t${n % 3}`,
        page: '/',
        ts: new Date(Date.UTC(2026, 0, 1) + n * 200),
      });
    let [sent, flowing] = [0, true];
    const writing = (async () => {
      for (let turn = 0; flowing; turn++) {
        await append(
          turn % PARTITIONS,
          Array.from({ length: BATCH }, () => event(sent++)),
        );
        // This only paces the input, which would otherwise take the processor from a broker that is starting.
        await sleep(50);
      }
    })();
    onTestFinished(() => {
      flowing = false;
    });

    const fed = async () => {
      const ends = await Promise.all(
        Array.from({ length: PARTITIONS }, (_, i) => kafka.offset('event_feed', i, 'end')),
      );
      return ends.reduce((a, b) => a + b);
    };
    /** Waits for more to come out of the sink, so that no fault finds the pipeline idle. */
    async function flows(when) {
      const goal = (await fed()) + BATCH * PARTITIONS;
      await until(async () => (await fed()) > goal, `records to flow ${when}`);
    }
    await flows('at first');
    for (const node of kafka.nodes) {
      await node.stop('SIGTERM');
      await flows(`without broker ${node.id}`);
      await node.start();
      for (const topic of TOPICS) await kafka.inSync(topic);
      // The broker takes back its partitions, as a cluster's own rebalancing would have it do in time.
      await Promise.all(TOPICS.map((topic) => kafka.moveLeader(topic, node.id, node.id)));
    }
    await flows('after the restarts');
    // A client turns to the first address before any other.
    await kafka.nodes[0].stop('SIGKILL');
    await kafka.hasBrokers(2);
    await flows('after the kill');
    flowing = false;
    await writing;

    const count = async (from) => Number(await db.value(`SELECT count(*) FROM ${from}`));
    await until(async () => (await count('ods.app_events')) >= sent, 'the pipe to catch up');
    await db.query('ALTER PIPE ods.kafka_events_pipe REFRESH');
    await db.query('REFRESH DYNAMIC TABLE dwd.event_stats');
    await until(
      async () => (await count("sys.sinks WHERE state <> 'IDLE' OR backlog_rows > 0")) === 0,
      'the sinks to catch up',
    );

    const ids = Array.from({ length: sent }, (_, n) => `e${n}`).sort();
    expect((await pipes.column('SELECT event_id FROM ods.app_events')).sort()).toEqual(ids);
    expect(await pipes.status('kafka_events_pipe', "concat_ws(' ', pipe_status, rows_rejected, offset_lag)")).toBe(
      'RUNNING 0 0',
    );
    expect(await db.rows('FROM dwd.event_stats ORDER BY 1, 2')).toEqual(await db.rows(`${STATS} ORDER BY 1, 2`));
    // A sink may repeat a message, but must leave none out.
    async function delivered(topic, ...fields) {
      const messages = (await kafka.read(topic)).map(({ value }) => JSON.parse(value));
      return [...new Set(messages.map((message) => fields.map((field) => message[field]).join()))].sort();
    }
    expect(await delivered('event_feed', 'event_id')).toEqual(ids);
    const changes = [];
    const versions = await pipes.column(
      `SELECT version FROM table_history('dwd.event_stats') WHERE version > ${since}`,
    );
    for (const version of versions) {
      const query = `SELECT ${version}, __change_type, event_type, event_cnt, uv, strftime(minute, '%Y-%m-%dT%H:%M:%S')
        FROM table_changes('dwd.event_stats', ${version - 1}, ${version}) WHERE __change_type <> 'UPDATE_BEFORE'`;
      changes.push(...(await db.rows(query)));
    }
    expect(changes).not.toEqual([]);
    expect(
      await delivered('stats_feed', '__commit_version', '__change_type', 'event_type', 'event_cnt', 'uv', 'minute'),
    ).toEqual(changes.map(String).sort());
  });
});
