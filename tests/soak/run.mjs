// Runs a whole pipeline under kills and outages, audits it, and then watches it for growth: npm run soak -- --help
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InvalidArgumentError, program } from 'commander';
import { startProxy, versioned } from '../support/clouds.mjs';
import { startKafka } from '../support/kafka.mjs';
import { exactWriter } from '../support/kafka-writer.mjs';
import { cleanUp } from '../support/processes.mjs';
import { findProgram } from '../support/programs.mjs';
import { seeded } from '../support/random.mjs';
import { startS3 } from '../support/services.mjs';
import { auditIceberg, auditRejects, auditTables } from './audit.mjs';
import { Feeds, PARTITIONS } from './feeds.mjs';
import { Ledger } from './ledger.mjs';
import { Bank } from './mirror.mjs';
import { createPipeline } from './pipeline.mjs';
import { steadily, underFaults } from './stretches.mjs';
import { Target } from './target.mjs';

const BROKERS = 2;

function number(text) {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError('Expected a number.');
  return Number(text);
}

async function setUp(target) {
  const [kafka, s3] = await Promise.all([startKafka({ brokers: BROKERS }), startS3().then(versioned), target.start()]);
  await kafka.createTopic('events', { partitions: PARTITIONS });
  const append = await exactWriter(kafka.servers, 'events');
  const [proxy, folder, db] = [await startProxy(s3.endpoint), target.server.folder('inbox'), await target.connect()];
  await createPipeline(db, {
    brokerAddresses: kafka.servers,
    bucketConnection: s3.connection.replace(s3.endpoint, proxy.endpoint),
    folderUrl: folder.url,
  });
  const bank = await Bank.start();
  await bank.mirrorInto(db);
  await db.end();
  return { kafka, s3, proxy, bank, feeds: new Feeds({ append, folder, s3 }), ledger: new Ledger() };
}

async function audit(rig, { rejects }) {
  const db = await rig.target.connect();
  await auditTables(db, rig);
  if (rejects) await auditRejects(db, rig.feeds);
  await auditIceberg(db, rig.target.server, rig.s3);
  const [[rows, rejected]] = await db.rows('SELECT count(*), (SELECT count(*) FROM sys.rejects) FROM events');
  console.log(
    `Audit passed: ${rows} rows${rejects ? ` and ${rejected} rejects` : ''}, each once; ` +
      'the dynamic tables, the replica, the mirror, its sinks and pyiceberg agree.',
  );
  await db.end();
}

async function soak(target, failed, { minutes, steadyMinutes, seed }) {
  const tally = {
    kills: 0,
    killsInStart: 0,
    killsInRecovery: 0,
    checks: 0,
    outages: { broker: 0, bucket: 0, postgres: 0 },
  };
  const rig = { ...(await setUp(target)), target, failed, tally, random: seeded(seed) };
  const summarise = () => {
    const { topic, folder, bucket } = rig.feeds.sent;
    console.log(`Kills: ${tally.kills}, ${tally.killsInStart} in start-up and ${tally.killsInRecovery} within a second of it.
Outages: ${tally.outages.broker} of the broker and ${tally.outages.bucket} of the bucket. Crashes of PostgreSQL: ${tally.outages.postgres}.
Records: ${topic} by Kafka, ${folder} by the folder and ${bucket} by the bucket.
Transactions: ${rig.ledger.turn} here and ${rig.bank.transactions} in PostgreSQL. Readers' checks: ${tally.checks}.`);
  };
  failed.addEventListener('abort', summarise);
  await underFaults(rig, minutes);
  failed.removeEventListener('abort', summarise);
  summarise();
  await audit(rig, { rejects: true });
  if (steadyMinutes === 0) return;
  console.log('Steady stretch, the last quarter over the second:');
  const growing = await steadily(rig, steadyMinutes);
  // Rejects have the short retention too.
  await audit(rig, { rejects: false });
  assert(growing.length === 0, `not flat: ${growing.join('; ')}`);
}

const options = program
  .name('npm run soak --')
  .option('--minutes <n>', 'time under kills and outages', number, 30)
  .option('--steady-minutes <n>', 'time without them; 0 leaves this stretch out', number, 10)
  .option('--seed <n>', 'seed of the input and of the faults', number, 1)
  .parse()
  .opts();
const missing = ['java', 'kafka', 'minio', 'pyiceberg', 'initdb'].filter((name) => !findProgram(name));
if (missing.length > 0) program.error(`The soak needs ${missing.join(', ')}.`);

process.env.AWS_EC2_METADATA_DISABLED = 'true';
const folder = realpathSync(mkdtempSync(join(tmpdir(), 'penstock-soak-')));
const failure = new AbortController();
const target = new Target(folder, (error) => failure.abort(error));
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => target.fail(new Error(`stopped by ${signal}`)));
console.log(`Seed ${options.seed}: ${options.minutes} min under faults, then ${options.steadyMinutes} min steady.`);

// The first failure ends the run, whatever it is waiting for.
await Promise.race([once(failure.signal, 'abort'), soak(target, failure.signal, options).catch(target.fail)]);
await target.kill();
await cleanUp();
if (failure.signal.aborted) {
  console.error('FAILED:', failure.signal.reason, `\nThe data directory and server.log are kept in ${folder}`);
} else {
  rmSync(folder, { recursive: true });
  console.log('Passed.');
}
process.exit(failure.signal.aborted ? 1 : 0);
