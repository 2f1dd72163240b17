// Pipes and sinks against three brokers, which come and go.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startKafka } from './support/kafka.mjs';
import { kafkaPipes, withIds } from './support/kafka-pipes.mjs';
import { startPenstock } from './support/penstock.mjs';
import { cleanUp, freePort } from './support/processes.mjs';
import { available } from './support/programs.mjs';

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
});
