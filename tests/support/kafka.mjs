// Apache Kafka on loopback: one broker, or a cluster of them.
import { randomBytes } from 'node:crypto';
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { kafkaClient } from './kafka-client.mjs';
import { brokerSettings, controllerSettings, propertiesFile } from './kafka-settings.mjs';
import { freePort, launch, tempFolder } from './processes.mjs';
import { environmentOf, findProgram } from './programs.mjs';

const JARS = environmentOf('kafka');
const CLASS_ARCHIVE = join(JARS, 'classes.jsa');
const CONTROLLER_ID = 100;
const LOG = '-Dorg.slf4j.simpleLogger';
const JAVA = [
  ['-cp', join(JARS, '*'), '-XX:+UseSerialGC', '-XX:-UsePerfData', '-Xlog:disable', '-Djava.net.preferIPv4Stack=true'],
  [`${LOG}.defaultLogLevel=warn`, `${LOG}.log.kafka.server.KafkaRaftServer=info`],
].flat();
/** A test's broker lives too briefly to repay the optimizing compiler. */
const QUICK_START = ['-Xms96m', '-Xmx384m', '-XX:TieredStopAtLevel=1', `-XX:SharedArchiveFile=${CLASS_ARCHIVE}`];

/** For measurements, in which a slow broker would flatter whoever is compared with its other clients. */
export const FULL_SPEED = ['-Xms512m', '-Xmx512m', `-XX:SharedArchiveFile=${CLASS_ARCHIVE}`];

/** Formats a node's storage, and gives the means to start and stop its process. */
async function prepareNode(clusterId, settings, jvm) {
  const folder = tempFolder();
  const [file, logs] = [join(folder, 'server.properties'), join(folder, 'logs')];
  writeFileSync(file, propertiesFile({ ...settings, 'log.dirs': logs }));
  // The codecs unpack native libraries into the temporary folder, and a killed broker would leave them there.
  const java = (flags, ...args) =>
    launch(findProgram('java'), [...JAVA, `-Djava.io.tmpdir=${folder}`, ...flags, ...args]);
  const format = java(QUICK_START, 'kafka.tools.StorageTool', 'format', '-t', clusterId, '-c', file);
  if ((await format.exited) !== 0) throw new Error(`Kafka could not format its storage:\n${format.output}`);
  const node = {
    id: settings['node.id'],
    logs,
    async start() {
      node.child = java(jvm, 'kafka.Kafka', file);
      await node.child.prints(/Kafka Server started/);
    },
    /** On SIGTERM a broker first hands its partitions over. On SIGKILL the cluster misses it after four seconds. */
    stop: (signal = 'SIGTERM') => node.child.stop(signal),
  };
  return node;
}

async function distinctPorts(count) {
  const ports = new Set();
  while (ports.size < count) ports.add(await freePort());
  return [...ports];
}

/**
 * Starts brokers with the ids 0, 1 and so on, and gives all that `kafkaClient` does, and `nodes`. A lone broker is its
 * own controller. A cluster's controller is a process apart, so any of the brokers may be down. A topic that is made
 * on first use has four partitions, and up to three replicas.
 *
 * - `listeners` adds listeners by name, as `kafka-settings.mjs` describes. `addresses` has them under those names.
 *   `address` is always a listener in plain text, with no login and every right.
 * - `users` has passwords by name, for PLAIN and SCRAM.
 * - With `acls`, a user may do only what `allow` has granted.
 * - `settings` overrides the brokers' properties, `jvm` adds flags, and `tuning` replaces those for a quick start.
 */
export async function startKafka(options = {}) {
  const { brokers = 1, listeners = {}, users = {}, acls = false, settings, jvm = [], tuning = QUICK_START } = options;
  const names = ['PLAINTEXT', ...Object.keys(listeners)];
  const [controllerPort, ...ports] = await distinctPorts(1 + brokers * names.length);
  const addresses = Array.from({ length: brokers }, () =>
    Object.fromEntries(names.map((name) => [name, `127.0.0.1:${ports.pop()}`])),
  );
  const controller = { id: brokers === 1 ? 0 : CONTROLLER_ID, address: `127.0.0.1:${controllerPort}` };
  const cluster = { brokers, controller, listeners, users, acls };
  const all = addresses.map((own, id) => brokerSettings(cluster, id, own));
  if (brokers > 1) all.push(controllerSettings(cluster));
  const clusterId = `A${randomBytes(16).toString('base64url').slice(1)}`;
  const processes = await Promise.all(
    all.map((each) => prepareNode(clusterId, { ...each, ...settings }, [...tuning, ...jvm])),
  );
  await Promise.all(processes.map((node) => node.start()));
  const nodes = addresses.map((own, id) => Object.assign(processes[id], { address: own.PLAINTEXT, addresses: own }));
  const client = kafkaClient(nodes.map((node) => node.address));
  await client.hasBrokers(brokers);
  for (const [user, password] of Object.entries(users)) await client.setPassword(user, password);
  return {
    ...client,
    nodes,
    addresses: addresses[0],
    async stop(signal = 'SIGKILL') {
      await client.disconnect();
      await Promise.all(processes.map((node) => node.stop(signal)));
    },
  };
}

/** Runs a broker once, and has Java keep the classes that it loaded, which later brokers then need not parse. */
export async function archiveKafkaClasses() {
  if (existsSync(CLASS_ARCHIVE)) return;
  const draft = `${CLASS_ARCHIVE}.${process.pid}`;
  const kafka = await startKafka({
    tuning: ['-Xmx384m', '-XX:TieredStopAtLevel=1', `-XX:ArchiveClassesAtExit=${draft}`],
  });
  await kafka.createTopic('first');
  await kafka.produce('first', ['record']);
  await kafka.stop('SIGTERM');
  if (existsSync(draft)) renameSync(draft, CLASS_ARCHIVE);
}
