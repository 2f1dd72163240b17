/**
 * The requests for metadata and offsets that a reader makes about its topics. Our offsets live in the database, so
 * nothing here joins a consumer group, where a crashed member would keep its partitions until it timed out.
 */
import { failedWith, type SqlError } from '../../../parser/error.ts';
import type { KafkaCluster } from './cluster.ts';
import { inContext, KafkaError } from './errors.ts';
import { markAt } from './marks.ts';
import { committedRecords } from './record-batch.ts';
import {
  type ByPartition,
  fetch,
  findCoordinator,
  type KafkaRequest,
  type Leader,
  type ListOffsetsQuery,
  listOffsets,
  offsetCommit,
  offsetFetch,
  offsetForLeaderEpoch,
  type TopicMetadata,
} from './requests.ts';
import { describePartition, type LogMarks, type Offsets, splitTopicPartition, type TopicPartition } from './topic.ts';

/** Asks one leader about its own partitions. */
type LeaderRequest<T> = (address: string, own: ReadonlyMap<TopicPartition, Leader>) => Promise<ByPartition<T>>;

/** Returns one partition's part of a response, or throws that partition's error. */
export function responseFor<T>(parts: ByPartition<T>, tp: TopicPartition): T {
  const part = parts.get(tp);
  if (!part || part.error) throw part?.error ?? new KafkaError('UNKNOWN_TOPIC_OR_PARTITION');
  return part;
}

/** Returns the reason if a topic has no partitions to read or write. */
export function topicError(topic: TopicMetadata | undefined): KafkaError | undefined {
  return topic?.error ?? (topic?.leaders.size ? undefined : new KafkaError('UNKNOWN_TOPIC_OR_PARTITION'));
}

function knownOffsets(offsets: ReadonlyMap<TopicPartition, { readonly offset: number }>): Offsets {
  return new Map([...offsets].flatMap(([tp, { offset }]) => (offset >= 0 ? [[tp, offset]] : [])));
}

export class Brokers {
  constructor(
    readonly cluster: KafkaCluster,
    readonly topics: readonly string[],
  ) {}

  /** The error to show a user, about one partition or topic if that is given. */
  failure(error: unknown, about?: string): SqlError {
    const names = (about === undefined ? this.topics : [about]).map((topic) => `"${topic}"`).join(', ');
    return this.cluster.failure(`read ${about?.includes(':') ? describePartition(about) : `topic ${names}`}`, error);
  }

  async metadata(): Promise<ReadonlyMap<string, TopicMetadata>> {
    try {
      return (await this.cluster.metadata(this.topics)).topics;
    } catch (error) {
      throw this.failure(error);
    }
  }

  /** The partitions that exist now, with or without a leader. */
  async topicPartitions(): Promise<TopicPartition[]> {
    const topics = await this.cluster.retrying(() => this.metadata());
    return this.topics.flatMap((name) => {
      const error = topicError(topics.get(name));
      if (error) throw this.failure(error, name);
      return [...(topics.get(name)?.leaders.keys() ?? [])];
    });
  }

  /** Asks each leader once, and adds the answers to `found`. It then throws if any partition gave none. */
  private async askOnce<T>(
    topicPartitions: readonly TopicPartition[],
    ask: LeaderRequest<T>,
    found: Map<TopicPartition, T>,
  ): Promise<void> {
    const topics = await this.metadata();
    const byAddress = new Map<string, Map<TopicPartition, Leader>>();
    const failures: SqlError[] = [];
    for (const tp of topicPartitions) {
      const topic = topics.get(splitTopicPartition(tp).topic);
      const leader = topic?.leaders.get(tp);
      if (leader) byAddress.set(leader.address, (byAddress.get(leader.address) ?? new Map()).set(tp, leader));
      else failures.push(this.failure(topicError(topic) ?? new KafkaError('LEADER_NOT_AVAILABLE'), tp));
    }
    await Promise.all(
      [...byAddress].flatMap(([address, own]) => {
        const answer = ask(address, own);
        return [...own.keys()].map((tp) =>
          answer
            .then((parts) => found.set(tp, responseFor(parts, tp)))
            .catch((error: unknown) => failures.push(this.failure(error, tp))),
        );
      }),
    );
    if (failures[0]) throw failures[0];
  }

  /** Gives an answer for every partition, or fails and names one that stayed out of reach. */
  private async askLeaders<T>(
    topicPartitions: readonly TopicPartition[],
    ask: LeaderRequest<T>,
  ): Promise<Map<TopicPartition, T>> {
    const found = new Map<TopicPartition, T>();
    const unanswered = (): TopicPartition[] => topicPartitions.filter((tp) => !found.has(tp));
    if (topicPartitions.length > 0) await this.cluster.retrying(() => this.askOnce(unanswered(), ask, found));
    return found;
  }

  private listing(when: ListOffsetsQuery): LeaderRequest<{ offset: number }> {
    return (address, own) => this.cluster.send(address, listOffsets([...own.keys()], when));
  }

  /** For a time, a partition with no record from then on is left out. */
  async offsetsAt(topicPartitions: readonly TopicPartition[], when: ListOffsetsQuery): Promise<Offsets> {
    return knownOffsets(await this.askLeaders(topicPartitions, this.listing(when)));
  }

  /** Like `offsetsAt` for all partitions, but it tries once and leaves out those that do not answer. */
  async offsetsInReach(when: ListOffsetsQuery): Promise<Offsets> {
    const topicPartitions = [...(await this.metadata()).values()].flatMap(({ leaders }) => [...leaders.keys()]);
    const found = new Map<TopicPartition, { offset: number }>();
    await Promise.allSettled([this.askOnce(topicPartitions, this.listing(when), found)]);
    return knownOffsets(found);
  }

  /** Makes marks for offsets that were set and not reached by reading, so that a later truncation is still detected. */
  async marksAt(offsets: Offsets): Promise<LogMarks> {
    const found = await this.askLeaders([...offsets.keys()], async (address, own) => {
      const asked = new Map([...own].map(([tp, leader]) => [tp, { leader, epoch: leader.epoch }]));
      const ends = await this.epochEnds(address, asked);
      return new Map([...own].map(([tp, leader]) => [tp, { leader, end: -1, ...ends.get(tp) }]));
    });
    return new Map([...found].map(([tp, { leader, end }]) => [tp, markAt(leader, end >= (offsets.get(tp) ?? 0))]));
  }

  /** The time of the record at each offset, where there is one. */
  timesAt(offsets: Offsets): Promise<ReadonlyMap<TopicPartition, { readonly time?: number }>> {
    return this.askLeaders([...offsets.keys()], async (address, own) => {
      const times = new Map<TopicPartition, { time?: number; error?: KafkaError }>();
      for (const [tp, leader] of own) {
        const offset = offsets.get(tp) ?? 0;
        const part = (await this.cluster.send(address, fetch(new Map([[tp, { leader, offset }]]), 0))).get(tp);
        const [record] = part && !part.error ? (await committedRecords(part, offset)).records : [];
        const error = KafkaError.is(part?.error, 'OFFSET_OUT_OF_RANGE') ? undefined : part?.error;
        times.set(tp, { time: record?.offset === offset ? record.time : undefined, error });
      }
      return times;
    });
  }

  /** Asks a leader where each epoch ends. A negative epoch is skipped, and brokers before Kafka 2.1 give no answers. */
  async epochEnds(
    address: string,
    asked: Parameters<typeof offsetForLeaderEpoch>[0],
  ): Promise<ByPartition<{ epoch: number; end: number }>> {
    const valid = new Map([...asked].filter(([, { epoch }]) => epoch >= 0));
    try {
      return valid.size > 0 ? await this.cluster.send(address, offsetForLeaderEpoch(valid)) : new Map();
    } catch (error) {
      if (failedWith(error, 'feature_not_supported')) return new Map();
      throw error;
    }
  }

  /** A new cluster elects its coordinators only once it is first asked for one. */
  private async askCoordinator<T>(groupId: string, request: KafkaRequest<ByPartition<T>>): Promise<ByPartition<T>> {
    const { cluster } = this;
    try {
      return await cluster.retrying(async () => {
        const parts = await cluster.send(await cluster.sendToAny(findCoordinator(groupId)), request);
        for (const tp of parts.keys()) responseFor(parts, tp);
        return parts;
      });
    } catch (error) {
      throw this.failure(inContext(`group "${groupId}"`, error));
    }
  }

  async groupOffsets(groupId: string, topicPartitions: readonly TopicPartition[]): Promise<Offsets> {
    return knownOffsets(await this.askCoordinator(groupId, offsetFetch(groupId, topicPartitions)));
  }

  /** Commits offsets to a consumer group, without joining it. */
  async mirror(groupId: string, offsets: Offsets): Promise<void> {
    await this.askCoordinator(groupId, offsetCommit(groupId, offsets));
  }

  close(): void {
    this.cluster.close();
  }
}
