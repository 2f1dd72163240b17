/**
 * Writes keyed messages to one topic. A message counts as sent only when its own partition has acknowledged it. Each
 * partition has a queue with one batch in flight, so a key's messages keep their order through retries. A batch is sent
 * again with the same messages and sequence numbers, so a broker that already has it does not store it twice.
 */
import kafkajs, { type PartitionMetadata } from 'kafkajs';
import { failedWith, present } from '../../../parser/error.ts';
import { responseFor, topicError } from './brokers.ts';
import type { KafkaCluster } from './cluster.ts';
import { isTransient, KafkaError } from './errors.ts';
import { BATCH_OVERHEAD, RECORD_OVERHEAD, writeBatch } from './record-batch.ts';
import {
  type ByPartition,
  describeConfig,
  INIT_PRODUCER_ID,
  type Leader,
  type ProducerId,
  produce,
} from './requests.ts';
import { describePartition, type TopicPartition, topicPartitionOf } from './topic.ts';

export interface KeyedMessage {
  readonly key: Buffer;
  readonly value: Buffer;
}

/** Why a message can never be sent. */
export interface SendRejection {
  readonly reason: string;
  readonly isTooLarge: boolean;
}

interface DeliveryCallbacks<Message> {
  /** A partition has acknowledged all its messages up to this one. */
  acknowledged(partition: number, last: Message): void;
  /** Returning skips the message. Throwing leaves it at the head of its queue. */
  refused(partition: number, message: Message, refusal: SendRejection): void;
}

/** The messages at the head of a queue that are being sent together. */
interface ProducerBatch {
  readonly count: number;
  /** The batch is encoded again for each try, since a topic may refuse a timestamp that is too old. */
  readonly bytes: Buffer;
  /** Set once a try has failed, after which the broker may have the messages. */
  isInDoubt?: boolean;
  /** Whether the last try was refused for its timestamp. */
  wasMistimed?: boolean;
}

interface PartitionQueue<Message> {
  readonly partition: number;
  readonly tp: TopicPartition;
  readonly messages: Message[];
  batch?: ProducerBatch;
  /** A limit on the next batch, while an invalid record is being searched for. */
  mostMessages: number;
  producerId?: ProducerId;
  sequence: number;
}

const METADATA_AGE_MS = 5000;
const MAX_BATCH_BYTES = 1_000_000;
/** By default a broker closes the connection on a larger request, and sends no error. */
const MAX_REQUEST_BYTES = 99 * 2 ** 20;
/** A queue takes a new producer id before its sequence numbers would wrap around. */
const MAX_SEQUENCE = 2 ** 30;
const NOT_IDEMPOTENT: ProducerId = { id: -1n, epoch: -1 };

export class Producer<Message extends KeyedMessage> {
  private readonly partitioner = kafkajs.Partitioners.DefaultPartitioner();
  private queues: PartitionQueue<Message>[] = [];
  private leaders: ReadonlyMap<TopicPartition, Leader | undefined> = new Map();
  private leadersAt = 0;
  private batchBytes?: number;
  /** The latest id, which a new queue starts with. A broker remembers every id for a day, so few are taken. */
  private producerId?: ProducerId;

  constructor(
    private readonly cluster: KafkaCluster,
    private readonly topic: string,
    private readonly callbacks: DeliveryCallbacks<Message>,
  ) {}

  /** Runs a request about the whole topic. */
  private async aboutTopic<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      throw this.cluster.failure(`write to topic "${this.topic}"`, error);
    }
  }

  /** The brokers create a missing topic, if they are set to. */
  private async findLeaders(): Promise<void> {
    if (Date.now() - this.leadersAt < METADATA_AGE_MS) return;
    const topic = (await this.cluster.metadata([this.topic], true)).topics.get(this.topic);
    const error = topicError(topic);
    if (error) throw error;
    [this.leaders, this.leadersAt] = [present(topic).leaders, Date.now()];
  }

  async partitionCount(): Promise<number> {
    await this.aboutTopic(() => this.cluster.retrying(() => this.findLeaders()));
    return this.leaders.size;
  }

  /** Gives each key the partition that Java's client would choose among so many. */
  partitioning(count: number): (key: Buffer) => number {
    const [{ topic }, partitionMetadata] = [this, Array.from({ length: count }, () => ({}) as PartitionMetadata)];
    return (key) => this.partitioner({ topic, partitionMetadata, message: { key, value: null } });
  }

  enqueue(partition: number, message: Message): void {
    const { queues, topic, producerId } = this;
    for (let next = queues.length; next <= partition; next++) {
      const tp = topicPartitionOf({ topic, partition: next });
      queues.push({ partition: next, tp, messages: [], mostMessages: Infinity, producerId, sequence: 0 });
    }
    queues[partition]?.messages.push(message);
  }

  /** Drops the queues and the producer id. Under the old id, a broker would take new batches for duplicates. */
  discard(): void {
    [this.queues, this.producerId] = [[], undefined];
  }

  /** Returns once every queue is empty. After a failure the queues keep what was not acknowledged, for the next call. */
  async flush(): Promise<void> {
    const waiting = (): PartitionQueue<Message>[] => this.queues.filter(({ messages }) => messages.length > 0);
    while (waiting().length > 0) await this.cluster.retrying(() => this.sendRound(waiting()));
  }

  /** The topic's max.message.bytes, if this user may see it. */
  private async topicLimit(): Promise<number | undefined> {
    const request = describeConfig(this.topic, 'max.message.bytes');
    return Number(await this.cluster.sendToAny(request).catch(() => undefined)) || undefined;
  }

  /** Brokers that lack idempotence, or do not grant it to this user, are written to without it. */
  private async newProducerId(): Promise<ProducerId> {
    try {
      return await this.cluster.sendToAny(INIT_PRODUCER_ID);
    } catch (error) {
      const isWithheld = KafkaError.is(error, 'CLUSTER_AUTHORIZATION_FAILED');
      if (isWithheld || failedWith(error, 'feature_not_supported')) return NOT_IDEMPOTENT;
      throw error;
    }
  }

  private async prepare(): Promise<void> {
    await this.findLeaders();
    this.batchBytes ??= Math.min((await this.topicLimit()) ?? Infinity, MAX_BATCH_BYTES);
    const unnumbered = this.queues.filter(({ producerId }) => !producerId);
    if (unnumbered.length > 0) this.producerId = await this.newProducerId();
    for (const queue of unnumbered) [queue.producerId, queue.sequence] = [this.producerId, 0];
  }

  /** A message that is over the limit goes in a batch by itself, for the broker to judge. */
  private nextCount({ messages, mostMessages }: PartitionQueue<Message>): number {
    let [count, size] = [0, BATCH_OVERHEAD];
    for (const { key, value } of messages) {
      size += RECORD_OVERHEAD + key.length + value.length;
      if (count > 0 && (size > present(this.batchBytes) || count >= mostMessages)) break;
      count++;
    }
    return count;
  }

  private nextTry(queue: PartitionQueue<Message>): ProducerBatch {
    const { batch, messages, producerId, sequence } = queue;
    const count = batch?.count ?? this.nextCount(queue);
    const { id, epoch } = present(producerId);
    return { ...batch, count, bytes: writeBatch(messages.slice(0, count), id, epoch, id < 0 ? -1 : sequence) };
  }

  /** Sends one batch of each queue. It throws only if all fail, so one failing partition does not block the rest. */
  private async sendRound(queues: readonly PartitionQueue<Message>[]): Promise<void> {
    await this.aboutTopic(() => this.prepare());
    const byAddress = new Map<string, Map<TopicPartition, Buffer>>();
    for (const queue of queues) {
      queue.batch = this.nextTry(queue);
      const { address } = this.leaders.get(queue.tp) ?? {};
      if (address && queue.batch.bytes.length <= MAX_REQUEST_BYTES)
        byAddress.set(address, (byAddress.get(address) ?? new Map()).set(queue.tp, queue.batch.bytes));
    }
    const answers = new Map<TopicPartition, Promise<ByPartition<object>>>();
    for (const [address, batches] of byAddress) {
      const answer = this.cluster.send(address, produce(batches));
      for (const tp of batches.keys()) answers.set(tp, answer);
    }
    const outcomes = await Promise.allSettled(queues.map((queue) => this.settle(queue, answers.get(queue.tp))));
    const failures = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
    if (failures.length > 0) this.leadersAt = 0;
    if (failures.length === queues.length) throw failures.find((error) => !isTransient(error)) ?? failures[0];
  }

  private async settle(
    queue: PartitionQueue<Message>,
    answer: Promise<ByPartition<object>> | undefined,
  ): Promise<void> {
    const batch = present(queue.batch);
    try {
      if (!answer)
        throw new KafkaError(batch.bytes.length > MAX_REQUEST_BYTES ? 'MESSAGE_TOO_LARGE' : 'LEADER_NOT_AVAILABLE');
      responseFor(await answer, queue.tp);
    } catch (error) {
      if (KafkaError.is(error, 'MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE', 'INVALID_RECORD'))
        return this.split(queue, error);
      // One timestamp can grow old while a broker stalls, so the clock is blamed only after two refusals in a row.
      const { wasMistimed } = batch;
      batch.wasMistimed = KafkaError.is(error, 'INVALID_TIMESTAMP');
      if (batch.wasMistimed && !wasMistimed) return;
      batch.isInDoubt = true;
      if (
        KafkaError.is(
          error,
          'OUT_OF_ORDER_SEQUENCE_NUMBER',
          'DUPLICATE_SEQUENCE_NUMBER',
          'INVALID_PRODUCER_EPOCH',
          'UNKNOWN_PRODUCER_ID',
        )
      )
        [queue.batch, queue.producerId] = [undefined, undefined];
      throw this.cluster.failure(`write to ${describePartition(queue.tp)}`, error);
    }
    queue.batch = undefined;
    queue.mostMessages *= 2;
    queue.sequence += batch.count;
    if (queue.sequence > MAX_SEQUENCE) queue.producerId = undefined;
    this.callbacks.acknowledged(queue.partition, present(queue.messages.splice(0, batch.count).at(-1)));
  }

  /** Halves a batch that the broker will never take, until the message at fault stands alone. */
  private async split(queue: PartitionQueue<Message>, error: KafkaError): Promise<void> {
    const { count, bytes, isInDoubt } = present(queue.batch);
    queue.batch = undefined;
    // If an earlier try was stored, other messages under its sequence numbers would be acknowledged and dropped.
    if (isInDoubt) queue.producerId = undefined;
    const isTooLarge = !KafkaError.is(error, 'INVALID_RECORD');
    if (count > 1) {
      if (isTooLarge) this.batchBytes = Math.min(present(this.batchBytes), bytes.length / 2);
      else queue.mostMessages = Math.ceil(count / 2);
      return;
    }
    const limit = KafkaError.is(error, 'MESSAGE_TOO_LARGE') ? await this.topicLimit() : undefined;
    const reason =
      limit && limit < bytes.length
        ? `its message takes ${bytes.length} bytes, and the topic's max.message.bytes is ${limit}`
        : `its message takes ${bytes.length} bytes, and ${error.message}`;
    this.callbacks.refused(queue.partition, present(queue.messages[0]), { reason, isTooLarge });
    queue.messages.shift();
  }

  close(): void {
    this.cluster.close();
  }
}
