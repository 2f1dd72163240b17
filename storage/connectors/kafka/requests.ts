/** The requests that Penstock sends to brokers, each over the range of versions that it can write and read. */
import { errorOf, type KafkaError } from './errors.ts';
import type { FetchedPartition } from './record-batch.ts';
import { splitTopicPartition, type TopicPartition, topicPartitionOf } from './topic.ts';
import { array, int8, int16, int32, int64, string, unsignedVarint, type WireFields, type WireReader } from './wire.ts';

export interface KafkaRequest<T> {
  readonly name: string;
  readonly key: number;
  readonly versions: readonly [oldest: number, newest: number];
  readonly flexibleFrom?: number;
  /** Set if the request or its response carries records, and so may take long. */
  readonly isBulky?: boolean;
  write(version: number): WireFields;
  read(answer: WireReader, version: number): T;
}

/** A response, split by topic partition. If a partition has an error, its other fields are meaningless. */
export type ByPartition<T> = Map<TopicPartition, T & { readonly error?: KafkaError }>;

export interface Leader {
  readonly address: string;
  /** A request that names the epoch is refused once another election has been held. It is -1 if unknown. */
  readonly epoch: number;
  /** A topic that is created again gets a new id. Brokers have them since Kafka 2.8. */
  readonly topicId?: string;
}

export interface TopicMetadata {
  readonly error?: KafkaError;
  readonly id?: string;
  /** Every partition has an entry, which is undefined if it has no leader. */
  readonly leaders: ReadonlyMap<TopicPartition, Leader | undefined>;
}

export interface ClusterMetadata {
  readonly brokers: readonly string[];
  readonly topics: ReadonlyMap<string, TopicMetadata>;
}

export interface ProducerId {
  readonly id: bigint;
  readonly epoch: number;
}

const CONSUMER = int32(-1);
const [READ_UNCOMMITTED, READ_COMMITTED] = [int8(0), int8(1)];
const NO_TAGGED_FIELDS = int8(0);
const TIMES = { earliest: -2, latest: -1, committed: -1 };
export const PARTITION_FETCH_BYTES = 2 ** 20;
export const FETCH_BYTES = 8 * 2 ** 20;
const ALL_REPLICAS = int16(-1);
const REPLICATION_TIMEOUT_MS = 20_000;
const TOPIC_RESOURCE = int8(2);

function writePartitions<T>(
  items: Iterable<readonly [tp: TopicPartition, item: T]>,
  write: (item: T) => WireFields,
): WireFields {
  const topics = new Map<string, WireFields[]>();
  for (const [tp, item] of items) {
    const { topic, partition } = splitTopicPartition(tp);
    const partitions = topics.get(topic) ?? [];
    partitions.push([int32(partition), write(item)]);
    topics.set(topic, partitions);
  }
  return array([...topics], ([topic, partitions]) => [string(topic), int32(partitions.length), partitions]);
}

function readPartitions<T extends { readonly partition: number }>(
  answer: WireReader,
  read: (topic: string) => T,
): Map<TopicPartition, T> {
  const topics = answer.array(() => {
    const topic = answer.string();
    return answer
      .array(() => read(topic))
      .map((part) => [topicPartitionOf({ topic, partition: part.partition }), part] as const);
  });
  return new Map(topics.flat());
}

function throwIfError(code: number): void {
  const error = errorOf(code);
  if (error) throw error;
}

/** The range of versions that a broker accepts, by API key. */
export type ApiVersions = Readonly<Record<number, { readonly minVersion: number; readonly maxVersion: number }>>;

export const API_VERSIONS: KafkaRequest<ApiVersions> = {
  name: 'ApiVersions',
  key: 18,
  versions: [0, 0],
  write: () => [],
  read(answer) {
    throwIfError(answer.int16());
    return Object.fromEntries(
      answer.array(() => [answer.int16(), { minVersion: answer.int16(), maxVersion: answer.int16() }]),
    );
  },
};

function readTopic(answer: WireReader, version: number, brokers: ReadonlyMap<number, string>): [string, TopicMetadata] {
  const [error, topic] = [errorOf(answer.int16()), answer.string()];
  const uuid = answer.take(version >= 10 ? 16 : 0);
  const id = uuid.some(Boolean) ? uuid.toString('base64url') : undefined;
  answer.take(1);
  const leaders = answer.array(() => {
    const [, partition, address] = [answer.int16(), answer.int32(), brokers.get(answer.int32())];
    const epoch = version >= 7 ? answer.int32() : -1;
    for (let replicaLists = version >= 5 ? 3 : 2; replicaLists > 0; replicaLists--) answer.array(() => answer.int32());
    answer.skipTaggedFields();
    // Brokers before Kafka 2.4 can give a stale epoch for as long as a reassignment lasts.
    const leader = address === undefined ? undefined : { address, epoch: version >= 9 ? epoch : -1, topicId: id };
    return { partition, leader };
  });
  answer.take(version >= 8 ? 4 : 0);
  answer.skipTaggedFields();
  leaders.sort((a, b) => a.partition - b.partition);
  const byPartition = leaders.map(({ partition, leader }) => [topicPartitionOf({ topic, partition }), leader] as const);
  return [topic, { error, id, leaders: new Map(byPartition) }];
}

export function metadata(topics: readonly string[], mayCreate: boolean): KafkaRequest<ClusterMetadata> {
  return {
    name: 'Metadata',
    key: 3,
    versions: [1, 10],
    flexibleFrom: 9,
    write(version) {
      const compact = (topic: string): WireFields => [
        version >= 10 && Buffer.alloc(16),
        [unsignedVarint(Buffer.byteLength(topic) + 1), Buffer.from(topic), NO_TAGGED_FIELDS],
      ];
      return [
        version >= 9 ? [unsignedVarint(topics.length + 1), topics.map(compact)] : array(topics, string),
        version >= 4 && int8(Number(mayCreate)),
        version >= 8 && [int8(0), int8(0)],
        version >= 9 && NO_TAGGED_FIELDS,
      ];
    },
    read(answer, version) {
      answer.take(version >= 3 ? 4 : 0);
      const brokers = new Map(
        answer.array(() => {
          const [id, host, port] = [answer.int32(), answer.string(), answer.int32(), answer.string()];
          answer.skipTaggedFields();
          return [id, `${host}:${port}`];
        }),
      );
      if (version >= 2) answer.string();
      answer.int32();
      return {
        brokers: [...brokers.values()],
        topics: new Map(answer.array(() => readTopic(answer, version, brokers))),
      };
    },
  };
}

/** 'committed' is the end of what can be read. A time is in milliseconds since 1970. */
export type ListOffsetsQuery = keyof typeof TIMES | number;

/** The offset is -1 for a time after the partition's last record. */
export function listOffsets(
  topicPartitions: readonly TopicPartition[],
  when: ListOffsetsQuery,
): KafkaRequest<ByPartition<{ offset: number }>> {
  return {
    name: 'ListOffsets',
    key: 2,
    versions: [2, 3],
    write: () => [
      [CONSUMER, when === 'committed' ? READ_COMMITTED : READ_UNCOMMITTED],
      writePartitions(
        topicPartitions.map((tp) => [tp, typeof when === 'number' ? when : TIMES[when]]),
        int64,
      ),
    ],
    read(answer) {
      answer.int32();
      return readPartitions(answer, () => {
        const [partition, error, , offset] = [answer.int32(), errorOf(answer.int16()), answer.int64(), answer.int64()];
        return { partition, error, offset };
      });
    },
  };
}

/** Batches stay as bytes. `end` is the end of what can be read. */
export function fetch(
  from: ReadonlyMap<TopicPartition, { readonly offset: number; readonly leader: Leader }>,
  waitMs: number,
): KafkaRequest<ByPartition<FetchedPartition & { end: number }>> {
  return {
    name: 'Fetch',
    key: 1,
    versions: [4, 11],
    isBulky: true,
    write: (version) => [
      [CONSUMER, int32(waitMs), int32(1), int32(FETCH_BYTES), READ_COMMITTED],
      // These two fields ask for no fetch session, so the list of forgotten topics below is empty.
      version >= 7 && [int32(0), int32(-1)],
      writePartitions(from, ({ offset, leader }) => [
        [version >= 9 && int32(leader.epoch), int64(offset)],
        [version >= 5 && int64(-1), int32(PARTITION_FETCH_BYTES)],
      ]),
      [version >= 7 && int32(0), version >= 11 && string('')],
    ],
    read(answer, version) {
      answer.int32();
      if (version >= 7) throwIfError(answer.take(6).readInt16BE());
      return readPartitions(answer, (topic) => {
        const [partition, error] = [answer.int32(), errorOf(answer.int16())];
        const [highWatermark, stable] = [answer.int64(), answer.int64()];
        answer.take(version >= 5 ? 8 : 0);
        const aborted = answer.array(() => ({ producerId: answer.bigint(), firstOffset: answer.int64() }));
        answer.take(version >= 11 ? 4 : 0);
        const batches = answer.take(answer.int32());
        return { topic, partition, error, end: stable >= 0 ? stable : highWatermark, aborted, batches };
      });
    },
  };
}

/**
 * For each epoch asked about, the newest one in the leader's log that is no newer, and the offset at which it ends. For
 * the leader's own epoch that is the end of its log, even past the high watermark. Both are -1 if the leader cannot say.
 */
export function offsetForLeaderEpoch(
  asked: ReadonlyMap<TopicPartition, { readonly epoch: number; readonly leader: Leader }>,
): KafkaRequest<ByPartition<{ epoch: number; end: number }>> {
  return {
    name: 'OffsetForLeaderEpoch',
    key: 23,
    versions: [2, 3],
    write: (version) => [
      version >= 3 && CONSUMER,
      writePartitions(asked, ({ epoch, leader }) => [int32(leader.epoch), int32(epoch)]),
    ],
    read(answer) {
      answer.int32();
      return readPartitions(answer, () => ({
        error: errorOf(answer.int16()),
        partition: answer.int32(),
        epoch: answer.int32(),
        end: answer.int64(),
      }));
    },
  };
}

/** Gives the address of the broker that keeps a group's offsets. */
export function findCoordinator(groupId: string): KafkaRequest<string> {
  return {
    name: 'FindCoordinator',
    key: 10,
    versions: [1, 2],
    write: () => [string(groupId), int8(0)],
    read(answer) {
      answer.int32();
      throwIfError(answer.int16());
      const [, , host, port] = [answer.string(), answer.int32(), answer.string(), answer.int32()];
      return `${host}:${port}`;
    },
  };
}

/** The offset is -1 where the group has none. */
export function offsetFetch(
  groupId: string,
  topicPartitions: readonly TopicPartition[],
): KafkaRequest<ByPartition<{ offset: number }>> {
  return {
    name: 'OffsetFetch',
    key: 9,
    versions: [3, 4],
    write: () => [
      string(groupId),
      writePartitions(
        topicPartitions.map((tp) => [tp, []]),
        () => [],
      ),
    ],
    read(answer) {
      answer.int32();
      const parts = readPartitions(answer, () => {
        const [partition, offset, , code] = [answer.int32(), answer.int64(), answer.string(), answer.int16()];
        return { partition, offset, error: errorOf(code) };
      });
      throwIfError(answer.int16());
      return parts;
    },
  };
}

/** Commits without being a member of the group, which a broker allows while the group is empty. */
export function offsetCommit(
  groupId: string,
  offsets: ReadonlyMap<TopicPartition, number>,
): KafkaRequest<ByPartition<object>> {
  return {
    name: 'OffsetCommit',
    key: 8,
    versions: [3, 5],
    write: (version) => [
      [string(groupId), int32(-1), string(''), version < 5 && int64(-1)],
      writePartitions(offsets, (offset) => [int64(offset), string('')]),
    ],
    read(answer) {
      answer.int32();
      return readPartitions(answer, () => ({ partition: answer.int32(), error: errorOf(answer.int16()) }));
    },
  };
}

/** A new id for an idempotent producer that has no transactions. */
export const INIT_PRODUCER_ID: KafkaRequest<ProducerId> = {
  name: 'InitProducerId',
  key: 22,
  versions: [0, 1],
  write: () => [string(null), int32(0)],
  read(answer) {
    answer.int32();
    throwIfError(answer.int16());
    return { id: answer.bigint(), epoch: answer.int16() };
  },
};

/** Sends one record batch to each topic partition, to be acknowledged once every in-sync replica has it. */
export function produce(batches: ReadonlyMap<TopicPartition, Buffer>): KafkaRequest<ByPartition<object>> {
  return {
    name: 'Produce',
    key: 0,
    versions: [3, 8],
    isBulky: true,
    write: () => [
      [string(null), ALL_REPLICAS, int32(REPLICATION_TIMEOUT_MS)],
      writePartitions(batches, (batch) => [int32(batch.length), batch]),
    ],
    read: (answer, version) =>
      readPartitions(answer, () => {
        const [partition, code] = [answer.int32(), answer.int16()];
        answer.take(version >= 5 ? 24 : 16);
        if (version < 8) return { partition, error: errorOf(code) };
        const [ofRecords, ofBatch] = [answer.array(() => answer.take(4) && answer.string()), answer.string()];
        return { partition, error: errorOf(code, ofRecords[0] || ofBatch) };
      }),
  };
}

/** One setting of a topic. It is undefined if the broker does not tell this user. */
export function describeConfig(topic: string, name: string): KafkaRequest<string | undefined> {
  return {
    name: 'DescribeConfigs',
    key: 32,
    versions: [1, 2],
    write: () => [int32(1), TOPIC_RESOURCE, string(topic), array([name], string), int8(0)],
    read(answer) {
      const [, , code] = [answer.int32(), answer.int32(), answer.int16()];
      const [, , , count] = [answer.string(), answer.take(1), answer.string(), answer.int32()];
      return code === 0 && count > 0 && answer.string() === name ? answer.string() : undefined;
    },
  };
}
