// Kafka to table, against a bare kafkajs consumer that drains the same topics and does nothing with the records.
import { setTimeout as sleep } from 'node:timers/promises';
import { startPenstock } from '../tests/support/penstock.mjs';
import { available } from '../tests/support/programs.mjs';
import { startKafka } from '../tests/support/services.mjs';
import { median, report, timed } from './measure.mjs';

// The mock cluster keeps 5 MiB of each of a topic's four partitions, so a million records need several topics.
const TOPICS = Array.from({ length: 8 }, (_, i) => `events${i}`);
const PER_PARTITION = 31_250;
const TOTAL = TOPICS.length * 4 * PER_PARTITION;
const ROUNDS = 3;

function event(i) {
  return {
    event_id: `e${i}`,
    user_id: (i * 7919) % 200_000,
    event_type: 'click',
    page: `/page/${i % 100}`,
    ts: new Date(1767225600000 + i * 10),
  };
}

/** The clock starts once the group is joined, which alone takes the mock cluster three seconds. */
async function drain(kafka, groupId) {
  const consumer = kafka.client.consumer({ groupId, maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topics: TOPICS, fromBeginning: true });
  let [start, count] = [0, 0];
  consumer.on(consumer.events.GROUP_JOIN, () => (start = performance.now()));
  const elapsed = await new Promise((resolve) => {
    const eachBatch = async ({ batch }) => {
      count += batch.messages.length;
      if (count === TOTAL) resolve(performance.now() - start);
    };
    consumer.run({ autoCommit: false, eachBatch });
  });
  await consumer.disconnect();
  return elapsed;
}

async function load(db) {
  await db.query('CREATE TABLE events (event_id STRING, user_id BIGINT, event_type STRING, page STRING, ts TIMESTAMP)');
  return timed(async () => {
    await db.query(
      TOPICS.map(
        (topic) =>
          `CREATE PIPE ${topic} AS COPY INTO events FROM READ_KAFKA(CONNECTION => 'k', TOPIC => '${topic}') USING JSON`,
      ).join(';'),
    );
    while (Number(await db.value('SELECT count(*) FROM events')) < TOTAL) await sleep(50);
  });
}

export async function kafka() {
  if (!available('kcat')) return console.log('kafka: skipped, as kcat is missing');
  const cluster = await startKafka();
  let sent = 0;
  for (const topic of TOPICS) {
    for (let batch = 0; batch < (4 * PER_PARTITION) / 1250; batch++)
      await cluster.produce(
        topic,
        Array.from({ length: 1250 }, () => event(sent++)),
        batch % 4,
      );
  }
  const db = await (await startPenstock()).connect();
  await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${cluster.address}']`);
  const [ours, theirs] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await db.query('DROP TABLE IF EXISTS events CASCADE');
    theirs.push(await drain(cluster, `bare${round}`));
    ours.push(await load(db));
  }
  const rate = (times) => `${Math.round(TOTAL / median(times))}k records/s`;
  report("kafka: 1M JSON records, share of a bare consumer's rate", {
    ratio: median(theirs) / median(ours),
    atLeast: 0.5,
    detail: `${rate(ours)} against ${rate(theirs)}`,
  });
  await cluster.stop();
}
