// One broker for all the test files that only need topics of their own. It starts when the first of them asks for it.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { json } from 'node:stream/consumers';
import { startKafka } from './kafka.mjs';
import { kafkaClient } from './kafka-client.mjs';
import { cleanUp } from './processes.mjs';

/** Vitest's global setup. It answers each connection with where the broker is. */
export async function setup(project) {
  let started;
  const server = createServer(async (socket) => {
    socket.on('error', () => {});
    // A busy machine must not make the lone broker seem dead to its controller.
    started ??= startKafka({ settings: { 'broker.heartbeat.interval.ms': 500, 'broker.session.timeout.ms': 60_000 } });
    const answer = await started.then(
      ({ address, nodes }) => ({ address, logs: nodes[0].logs }),
      (error) => ({ failure: error.message }),
    );
    socket.end(JSON.stringify(answer));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  process.env.SHARED_KAFKA_PORT = String(server.address().port);
  async function discard() {
    await started?.then(
      (kafka) => kafka.stop(),
      () => {},
    );
    started = undefined;
    await cleanUp();
  }
  project.onTestsRerun(discard);
  return () => {
    server.close();
    return discard();
  };
}

/**
 * Gives all that `kafkaClient` does, and `logs`, the folder of the broker's partitions. No two files may use the same
 * name for a topic or a group. `createTopic` fails if they do.
 */
export async function sharedKafka() {
  const { address, logs, failure } = await json(connect(Number(process.env.SHARED_KAFKA_PORT), '127.0.0.1'));
  if (failure) throw new Error(failure);
  return { ...kafkaClient([address]), logs };
}
