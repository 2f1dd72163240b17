/**
 * A `Topic` on kafkajs. Its public consumer reads only as a member of a group, where a crashed member keeps its
 * partitions until it times out. Our offsets live in the database, so this fetches from the partition leaders through
 * the cluster object beneath that consumer. That object is not exported, which is why kafkajs is pinned exactly.
 */
import { createRequire } from 'node:module';
import { decompress } from 'fzstd';
import kafkajs, { type Cluster } from 'kafkajs';
import { decompressFrame } from 'lz4-napi';
import { messageOf, present, SqlError } from '../../parser/error.ts';
import type { Fetched, KafkaRecord, Offsets, Topic } from './topic.ts';

const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = kafkajs;
CompressionCodecs[CompressionTypes.Snappy] = createRequire(import.meta.url)('kafkajs-snappy');
CompressionCodecs[CompressionTypes.LZ4] = () => ({ decompress: decompressFrame });
CompressionCodecs[CompressionTypes.ZSTD] = () => ({ decompress: (bytes: Buffer) => Buffer.from(decompress(bytes)) });

const READ_UNCOMMITTED = 0;
const READ_COMMITTED = 1;
const PARTITION_FETCH_BYTES = 2 ** 20;
const FETCH_BYTES = 8 * 2 ** 20;
const ABORT_MARKER = Buffer.from([0, 0, 0, 0]);

interface RawRecord {
  readonly offset: string;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly isControlRecord?: boolean;
  readonly batchContext?: {
    readonly producerId: string;
    readonly inTransaction: boolean;
    readonly firstOffset: string;
    readonly lastOffsetDelta: number;
  };
}

export interface RawPartition {
  readonly partition: number;
  readonly highWatermark: string;
  readonly lastStableOffset?: string;
  readonly abortedTransactions?: readonly { readonly producerId: string; readonly firstOffset: string }[];
  readonly messages: readonly RawRecord[];
}

/** Keeps the committed data records at or after `from`. A broker sends whole batches, aborted ones included. */
export function committedRecords(raw: RawPartition, from: bigint): Fetched {
  const { partition, messages } = raw;
  const pending = (raw.abortedTransactions ?? []).toSorted((a, b) =>
    Number(BigInt(a.firstOffset) - BigInt(b.firstOffset)),
  );
  const aborting = new Set<string | undefined>();
  const records: KafkaRecord[] = [];
  let reached = false;
  for (const { offset, key, value, isControlRecord, batchContext } of messages) {
    while (pending[0] && BigInt(pending[0].firstOffset) <= BigInt(offset)) aborting.add(pending.shift()?.producerId);
    reached ||= BigInt(offset) >= from;
    if (isControlRecord) {
      if (key?.equals(ABORT_MARKER)) aborting.delete(batchContext?.producerId);
    } else if (reached && !(batchContext?.inTransaction && aborting.has(batchContext.producerId)))
      records.push({ partition, offset, value });
  }
  const last = messages.at(-1);
  // Compaction may have removed a batch's last records. Its header still says where it ends.
  const lastOffset = last?.batchContext
    ? BigInt(last.batchContext.firstOffset) + BigInt(last.batchContext.lastOffsetDelta)
    : BigInt(last?.offset ?? -1);
  const stable = BigInt(raw.lastStableOffset ?? -1);
  return {
    partition,
    records,
    next: lastOffset >= from ? lastOffset + 1n : from,
    end: stable >= 0n ? stable : BigInt(raw.highWatermark),
  };
}

function createCluster(brokers: readonly string[]): Cluster {
  const kafka = new Kafka({
    brokers: [...brokers],
    clientId: 'penstock',
    logLevel: logLevel.NOTHING,
    connectionTimeout: 3000,
    retry: { retries: brokers.length, initialRetryTime: 100 },
  });
  const key = Object.getOwnPropertySymbols(kafka).find(
    (symbol) => symbol.description === 'private:Kafka:createCluster',
  );
  const create = Reflect.get(kafka, present(key, "kafkajs's cluster factory")) as (options: object) => Cluster;
  return create({ metadataMaxAge: 60_000, allowAutoTopicCreation: false, isolationLevel: READ_UNCOMMITTED });
}

export class KafkaTopic implements Topic {
  private readonly cluster: Cluster;
  private readonly requests = new Set<Promise<unknown>>();

  constructor(
    private readonly brokers: readonly string[],
    private readonly topic: string,
  ) {
    this.cluster = createCluster(brokers);
  }

  private async request<T>(work: () => Promise<T>): Promise<T> {
    const running = work();
    this.requests.add(running);
    try {
      return await running;
    } catch (error) {
      throw new SqlError(
        'connection_failure',
        `could not read topic "${this.topic}" at ${this.brokers.join(', ')}: ${messageOf(error)}`,
      );
    } finally {
      this.requests.delete(running);
    }
  }

  bounds(): ReturnType<Topic['bounds']> {
    const { cluster, topic } = this;
    return this.request(async () => {
      await cluster.connect();
      await cluster.addTargetTopic(topic);
      await cluster.refreshMetadata();
      const partitions = cluster
        .findTopicPartitionMetadata(topic)
        .map(({ partitionId }) => ({ partition: partitionId }));
      if (partitions.length === 0) throw new Error('it has no partitions');
      const edge = async (fromBeginning: boolean): Promise<Map<number, bigint>> => {
        const found = await cluster.fetchTopicsOffset([{ topic, partitions, fromBeginning }]);
        return new Map(
          found.flatMap((each) => each.partitions).map(({ partition, offset }) => [partition, BigInt(offset)]),
        );
      };
      const [starts, ends] = [await edge(true), await edge(false)];
      return new Map(
        [...starts].map(([partition, start]) => [partition, { start, end: present(ends.get(partition)) }]),
      );
    });
  }

  fetch(offsets: Offsets, waitMs: number): Promise<Fetched[]> {
    const { cluster, topic } = this;
    const fromLeader = async ([nodeId, ids]: [string, number[]]): Promise<Fetched[]> => {
      const broker = await cluster.findBroker({ nodeId });
      const partitions = ids.map((partition) => ({
        partition,
        fetchOffset: String(offsets.get(partition)),
        maxBytes: PARTITION_FETCH_BYTES,
      }));
      const answer = await broker.fetch({
        isolationLevel: READ_COMMITTED,
        maxWaitTime: waitMs,
        maxBytes: FETCH_BYTES,
        topics: [{ topic, partitions }],
      });
      const raw = (answer as { responses: { partitions: RawPartition[] }[] }).responses.flatMap(
        (response) => response.partitions,
      );
      return raw.map((part) => committedRecords(part, present(offsets.get(part.partition))));
    };
    return this.request(async () => {
      const leaders = Object.entries(cluster.findLeaderForPartitions(topic, [...offsets.keys()]));
      return (await Promise.all(leaders.map(fromLeader))).flat();
    });
  }

  /** A request under way may open a connection of its own, so those are closed again once it ends. */
  async close(): Promise<void> {
    const disconnect = (): Promise<unknown> => Promise.allSettled([this.cluster.disconnect()]);
    void Promise.allSettled([...this.requests]).then(disconnect);
    if (this.requests.size === 0) await disconnect();
  }
}
