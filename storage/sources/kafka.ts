/**
 * `Brokers` on kafkajs. Its public consumer reads only as a member of a group, where a crashed member keeps its
 * partitions until it times out. Our offsets live in the database, so this fetches from the partition leaders through
 * the cluster object beneath that consumer. That object is not exported, which is why kafkajs is pinned exactly.
 */

import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs, { type Broker, type Cluster, type SASLOptions } from 'kafkajs';
import { messageOf, present, SqlError } from '../../parser/error.ts';
import type { Settings } from '../objects.ts';
import { committedRecords, type RawPartition } from './record-batch.ts';
import type { Producer } from './topic.ts';
import { type Brokers, type Fetched, type Offsets, placeOf, splitPlace } from './topic.ts';

const internal = (path: string): unknown => createRequire(import.meta.url)(`kafkajs/src/protocol/${path}`);
const FETCH = { key: 1, protocol: internal('requests/fetch') };
const { createErrorFromCode } = internal('error') as { createErrorFromCode(code: number): Error };

interface RawBroker {
  lookupRequest(key: number, protocol: unknown): (request: object) => { request: { apiVersion: number } };
  connectionPool: { send(exchange: object): Promise<Buffer> };
}

const [READ_UNCOMMITTED, READ_COMMITTED] = [0, 1];
const TIMES = { earliest: -2, latest: -1, committed: -1 };
const PARTITION_FETCH_BYTES = 2 ** 20;
const FETCH_BYTES = 8 * 2 ** 20;
/** Leaders move whenever a broker restarts. These are the pauses before asking the new one. */
const LEADER_WAITS_MS = [0, 100, 500];
const LEADER_MOVED = ['NOT_LEADER_FOR_PARTITION', 'LEADER_NOT_AVAILABLE'];

/** kafkajs words a connection that drops during a login as a failed login, so this is told apart first. */
const UNREACHED = /Closed connection|Connection (error|timeout)|timed out/;
const DENIED = /SASL|authenticat|authoriz/i;
const HINTS: readonly (readonly [RegExp, string])[] = [
  [/altnames/, 'Name the brokers in BOOTSTRAP_SERVERS as their certificates do.'],
  [
    /alert (certificate|bad certificate|unknown ca)|key values mismatch|DECODER|PEM routines/,
    'Give a client certificate that the brokers trust as SSL_CERTIFICATE, and its key as SSL_KEY.',
  ],
  [/certificate/i, "Give the brokers' certificate authority as SSL_CA."],
  [/Closed connection|ECONNRESET|SSL|TLS/, 'Check that SECURITY_PROTOCOL is the one that the brokers expect.'],
];

/** The protocol's name for an error, if a broker sent it. */
function codeOf(error: unknown): string {
  return (error as { type?: string }).type ?? '';
}

/** A Fetch response of versions 4 to 11, with its batches left as bytes. */
function readFetch(bytes: Buffer, version: number): (RawPartition & { end: number })[] {
  let at = 0;
  const take = (length: number): Buffer => {
    at += Math.max(0, length);
    return bytes.subarray(at - Math.max(0, length), at);
  };
  const [short, int, long] = [() => take(2).readInt16BE(), () => take(4).readInt32BE(), () => take(8).readBigInt64BE()];
  const list = <T>(item: () => T): T[] => Array.from({ length: Math.max(0, int()) }, item);
  const check = (code: number): void => {
    if (code !== 0) throw createErrorFromCode(code);
  };
  int();
  if (version >= 7) check(take(6).readInt16BE());
  return list(() => {
    const topic = take(short()).toString();
    return list(() => {
      const partition = int();
      check(short());
      const [highWatermark, stable] = [Number(long()), Number(long())];
      if (version >= 5) long();
      const aborted = list(() => ({ producerId: long(), firstOffset: Number(long()) }));
      if (version >= 11) int();
      return { topic, partition, end: stable >= 0 ? stable : highWatermark, aborted, batches: take(int()) };
    });
  }).flat();
}

function clientFor(settings: Settings, retries?: number): kafkajs.Kafka {
  const brokers = present(settings.bootstrap_servers).split(',');
  const protocol = settings.security_protocol ?? '';
  const sasl = {
    mechanism: settings.sasl_mechanism?.toLowerCase() ?? 'plain',
    username: settings.sasl_username,
    password: settings.sasl_password,
  };
  return new kafkajs.Kafka({
    brokers,
    clientId: 'penstock',
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 3000,
    retry: { retries: retries ?? brokers.length, initialRetryTime: 100 },
    ssl: protocol.endsWith('SSL') && { ca: settings.ssl_ca, cert: settings.ssl_certificate, key: settings.ssl_key },
    sasl: protocol.startsWith('SASL') ? (sasl as SASLOptions) : undefined,
  });
}

function createCluster(settings: Settings): Cluster {
  const kafka = clientFor(settings);
  const key = Object.getOwnPropertySymbols(kafka).find(
    (symbol) => symbol.description === 'private:Kafka:createCluster',
  );
  const create = Reflect.get(kafka, present(key, "kafkajs's cluster factory")) as (options: object) => Cluster;
  return create({ metadataMaxAge: 60_000, allowAutoTopicCreation: false });
}

function kafkaFailure(settings: Settings, what: string, message: string): SqlError {
  const denied = DENIED.test(message) && !UNREACHED.test(message);
  const hint = denied
    ? "Restore the user's rights, or correct the SASL settings with ALTER CONNECTION ... SET."
    : HINTS.find(([pattern]) => pattern.test(message))?.[1];
  return new SqlError(
    denied ? 'insufficient_privilege' : 'connection_failure',
    `could not ${what} at ${settings.bootstrap_servers}: ${message}`,
    { hint },
  );
}

export class KafkaProducer implements Producer {
  private readonly producer: kafkajs.Producer;

  constructor(private readonly settings: Settings) {
    // Keys go to the partitions that Java's client would choose. The retries outlast a change of leader.
    this.producer = clientFor(settings, 4).producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      maxInFlightRequests: 1,
    });
  }

  async send(topic: string, messages: Parameters<Producer['send']>[1]): Promise<void> {
    try {
      await this.producer.connect();
      await this.producer.send({ topic, acks: -1, messages: [...messages] });
    } catch (error) {
      throw kafkaFailure(this.settings, `write to topic "${topic}"`, messageOf(error).trim());
    }
  }

  close(): Promise<void> {
    return this.producer.disconnect();
  }
}

/** Places, as the protocol lists them. */
function byTopic<T>(
  places: readonly string[],
  more: (place: string) => T,
): { topic: string; partitions: ({ partition: number } & T)[] }[] {
  const topics = new Set(places.map((place) => splitPlace(place).topic));
  return [...topics].map((topic) => ({
    topic,
    partitions: places
      .filter((place) => splitPlace(place).topic === topic)
      .map((place) => ({ partition: splitPlace(place).partition, ...more(place) })),
  }));
}

function offsetsIn(
  responses: readonly { topic: string; partitions: readonly { partition: number; offset: string }[] }[],
): [string, number][] {
  return responses.flatMap(({ topic, partitions }) =>
    partitions.map(({ partition, offset }): [string, number] => [placeOf({ topic, partition }), Number(offset)]),
  );
}

export class KafkaBrokers implements Brokers {
  private readonly cluster: Cluster;
  private readonly requests = new Set<Promise<unknown>>();
  private fetches = 0;

  constructor(
    private readonly settings: Settings,
    private readonly topics: readonly string[],
  ) {
    this.cluster = createCluster(settings);
  }

  private failure(error: unknown): SqlError {
    const message =
      codeOf(error) === 'UNKNOWN_TOPIC_OR_PARTITION'
        ? `${this.topics.length > 1 ? 'one of them' : 'it'} does not exist`
        : messageOf(error).trim();
    const what =
      this.topics.length > 0 ? `read topic ${this.topics.map((topic) => `"${topic}"`).join(', ')}` : 'connect to Kafka';
    return kafkaFailure(this.settings, what, message);
  }

  private async request<T>(work: () => Promise<T>): Promise<T> {
    const running = work();
    this.requests.add(running);
    try {
      return await running;
    } catch (error) {
      throw this.failure(error);
    } finally {
      this.requests.delete(running);
    }
  }

  private async askLeaders<T>(
    places: readonly string[],
    ask: (broker: Broker, own: string[]) => Promise<T[]>,
    [waitMs, ...laterWaits] = LEADER_WAITS_MS,
  ): Promise<T[]> {
    const leaders = new Map<string, string[]>();
    for (const place of places) {
      const { topic, partition } = splitPlace(place);
      const nodeId = String(
        this.cluster.findTopicPartitionMetadata(topic).find(({ partitionId }) => partitionId === partition)?.leader,
      );
      leaders.set(nodeId, [...(leaders.get(nodeId) ?? []), place]);
    }
    const answers = [...leaders].map(async ([nodeId, own]) => ask(await this.cluster.findBroker({ nodeId }), own));
    try {
      return (await Promise.all(answers)).flat();
    } catch (error) {
      if (waitMs === undefined || !LEADER_MOVED.includes(codeOf(error))) throw error;
      await sleep(waitMs);
      await this.cluster.refreshMetadata();
      return this.askLeaders(places, ask, laterWaits);
    }
  }

  places(): Promise<string[]> {
    const { cluster, topics } = this;
    return this.request(async () => {
      await cluster.connect();
      if (topics.length === 0) return cluster.metadata().then(() => []);
      await cluster.addMultipleTargetTopics([...topics]);
      await cluster.refreshMetadata();
      return topics.flatMap((topic) => {
        const partitions = cluster.findTopicPartitionMetadata(topic);
        if (partitions.length === 0) throw new Error(`${topic} has no partitions`);
        return partitions.map(({ partitionId }) => placeOf({ topic, partition: partitionId }));
      });
    });
  }

  offsetsAt(places: readonly string[], when: Parameters<Brokers['offsetsAt']>[1]): Promise<Offsets> {
    const timestamp = typeof when === 'number' ? when : TIMES[when];
    const ask = async (broker: Broker, own: string[]): Promise<[string, number][]> => {
      const request = {
        isolationLevel: when === 'committed' ? READ_COMMITTED : READ_UNCOMMITTED,
        topics: byTopic(own, () => ({ timestamp })),
      };
      const answer = await Reflect.get(broker, 'listOffsets').call(broker, request);
      return offsetsIn(answer.responses).filter(([, offset]) => offset >= 0);
    };
    return this.request(async () => new Map(await this.askLeaders(places, ask)));
  }

  fetch(offsets: Offsets, waitMs: number): Promise<Fetched[]> {
    const ask = async (broker: Broker, own: string[]): Promise<Fetched[]> => {
      const raw = broker as unknown as RawBroker;
      const topics = byTopic(own, (place) => ({ fetchOffset: offsets.get(place), maxBytes: PARTITION_FETCH_BYTES }));
      const exchange = raw.lookupRequest(
        FETCH.key,
        FETCH.protocol,
      )({
        isolationLevel: READ_COMMITTED,
        maxWaitTime: waitMs,
        minBytes: 1,
        maxBytes: FETCH_BYTES,
        rackId: '',
        topics,
      });
      const bytes = await raw.connectionPool.send({
        ...exchange,
        response: { decode: (same: Buffer) => same, parse: (same: Buffer) => same },
      });
      const fetched: Fetched[] = [];
      for (const part of readFetch(bytes, exchange.request.apiVersion)) {
        const place = placeOf(part);
        fetched.push({ place, end: part.end, ...(await committedRecords(part, present(offsets.get(place)))) });
      }
      return fetched;
    };
    // A broker fills its answer in the order asked, so the partitions take turns at the front.
    const places = [...offsets.keys()];
    const first = this.fetches++ % places.length;
    return this.request(() => this.askLeaders([...places.slice(first), ...places.slice(0, first)], ask));
  }

  groupOffsets(groupId: string, places: readonly string[]): Promise<Offsets> {
    return this.request(async () => {
      const coordinator = await this.cluster.findGroupCoordinator({ groupId });
      const { responses } = (await coordinator.offsetFetch({
        groupId,
        topics: byTopic(places, () => ({ offset: '' })),
      })) as { responses: Parameters<typeof offsetsIn>[0] };
      return new Map(offsetsIn(responses).filter(([, offset]) => offset >= 0));
    });
  }

  mirror(groupId: string, offsets: Offsets): Promise<void> {
    const topics = byTopic([...offsets.keys()], (place) => ({ offset: String(offsets.get(place)) }));
    return this.request(async () => {
      const coordinator = await this.cluster.findGroupCoordinator({ groupId });
      await coordinator.offsetCommit({ groupId, groupGenerationId: -1, memberId: '', topics });
    });
  }

  /** A request under way may open a connection of its own, so those are closed again once it ends. */
  async close(): Promise<void> {
    const disconnect = (): Promise<unknown> => Promise.allSettled([this.cluster.disconnect()]);
    void Promise.allSettled([...this.requests]).then(disconnect);
    if (this.requests.size === 0) await disconnect();
  }
}
