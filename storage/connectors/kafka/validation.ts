/**
 * Checks that positions still lie in the logs that were read. A topic id shows a topic that was created again, and leader
 * epochs show where an unclean election cut a log (KIP-320). Where either is lacking, the last record taken is compared.
 */
import type { LogMark } from '../../catalog/positions.ts';
import { type Brokers, responseFor } from './brokers.ts';
import { KafkaError } from './errors.ts';
import { agreement, markAt } from './marks.ts';
import { committedRecords } from './record-batch.ts';
import {
  FETCH_BYTES,
  fetch,
  type Leader,
  type ListOffsetsQuery,
  listOffsets,
  metadata,
  PARTITION_FETCH_BYTES,
} from './requests.ts';
import { describePartition, OutOfRange, splitTopicPartition, type TopicPartition } from './topic.ts';

export interface PartitionPosition {
  readonly tp: TopicPartition;
  readonly leader: Leader;
  /** The next offset to read. */
  readonly offset: number;
  readonly mark?: LogMark;
}

const RECORDS_PER_FETCH = FETCH_BYTES / PARTITION_FETCH_BYTES;

function isSameTopic({ mark, leader }: PartitionPosition): boolean {
  return leader.topicId !== undefined && leader.topicId === mark?.[3]?.topicId;
}

export function checkTopicId(tp: TopicPartition, mark: LogMark | undefined, topicId: string | undefined): void {
  const read = mark?.[3]?.topicId;
  if (read !== undefined && topicId !== undefined && read !== topicId)
    throw new OutOfRange(
      `topic "${splitTopicPartition(tp).topic}" is not the one that was read: it was created again, or the connection names another cluster`,
      { earliestOf: splitTopicPartition(tp).topic },
    );
}

/** Restarts only this partition if the id shows the same topic. Otherwise the topic may be new, and all restart. */
function restartOf(position: PartitionPosition): OutOfRange['reset'] {
  return { earliestOf: isSameTopic(position) ? position.tp : splitTopicPartition(position.tp).topic };
}

function endsEarly(position: PartitionPosition, end: number): OutOfRange {
  const { tp, offset } = position;
  return new OutOfRange(
    `${describePartition(tp)} ends at offset ${end}, before the stored offset ${offset}: the topic was truncated or created again`,
    restartOf(position),
  );
}

/** One validation of some partitions of one leader. It throws OutOfRange for a position that is no longer in its log. */
export class PositionValidation {
  /** The mark to continue with, for each partition that passed. */
  readonly marks = new Map<TopicPartition, LogMark>();
  /** The error of each partition that could not be validated this time. */
  readonly errors = new Map<TopicPartition, KafkaError>();
  /** The partitions whose epochs the leader has confirmed. */
  private readonly confirmed = new Set<TopicPartition>();

  constructor(
    private readonly brokers: Brokers,
    private readonly address: string,
    private readonly positions: readonly PartitionPosition[],
  ) {}

  private get remaining(): PartitionPosition[] {
    return this.positions.filter(({ tp }) => !this.errors.has(tp));
  }

  async run(): Promise<this> {
    await this.checkTopics();
    await this.checkEpochs();
    await this.checkRecords();
    for (const { tp, leader, mark } of this.remaining) {
      const [offset = -1, time = 0, epoch = -1, log] = mark ?? [];
      const topicId = leader.topicId ?? log?.topicId;
      const isInLog = this.confirmed.has(tp);
      this.marks.set(tp, epoch >= 0 ? [offset, time, epoch, { ...log, topicId }] : markAt(leader, isInLog, mark));
    }
    return this;
  }

  /** The leader itself is asked, as another broker may not have heard yet that its topic is a new one. */
  private async checkTopics(): Promise<void> {
    const identified = this.positions.filter(({ leader }) => leader.topicId !== undefined);
    if (identified.length === 0) return;
    const { topics } = await this.brokers.cluster.send(this.address, metadata(this.brokers.topics, false));
    for (const position of identified) {
      const { tp, leader, mark } = position;
      const { id, error } = topics.get(splitTopicPartition(tp).topic) ?? {};
      // A leader whose epoch is older than one that was read has been replaced, and has yet to hear of it.
      const isDeposed = isSameTopic(position) && leader.epoch >= 0 && leader.epoch < (mark?.[2] ?? -1);
      if (id !== leader.topicId || isDeposed) this.errors.set(tp, error ?? new KafkaError('FENCED_LEADER_EPOCH'));
      else checkTopicId(tp, mark, id);
    }
  }

  /** A position with no epoch is only checked to lie in the leader's log. It takes the leader's epoch from then on. */
  private async checkEpochs(): Promise<void> {
    const cuts = new Map<PartitionPosition, number>();
    let asked = this.remaining.map((position) => {
      const [, , epoch = -1] = position.mark ?? [];
      return { position, leader: position.leader, epoch: epoch >= 0 ? epoch : position.leader.epoch };
    });
    while (asked.length > 0) {
      const ends = await this.brokers.epochEnds(this.address, new Map(asked.map((each) => [each.position.tp, each])));
      asked = asked.flatMap(({ position, leader, epoch }) => {
        const { tp, offset, mark = markAt(leader, false) } = position;
        const found = ends.get(tp);
        if (found?.error) {
          this.errors.set(tp, found.error);
          cuts.delete(position);
        }
        if (!found || found.error || found.end < 0) return [];
        const named = found.epoch < 0 ? epoch : Math.min(found.epoch, epoch);
        const { upTo, askAgain } = agreement(mark, offset, { epoch: named, end: found.end });
        if (upTo >= offset) {
          this.confirmed.add(tp);
          return [];
        }
        const [, , read = -1] = mark;
        if (read < 0 || !(isSameTopic(position) || leader.epoch > read)) throw endsEarly(position, found.end);
        cuts.set(position, Math.min(upTo, cuts.get(position) ?? upTo));
        return askAgain === undefined ? [] : [{ position, leader, epoch: askAgain }];
      });
    }
    if (cuts.size > 0) throw await this.truncation(cuts);
  }

  private async truncation(cuts: ReadonlyMap<PartitionPosition, number>): Promise<OutOfRange> {
    const topicPartitions = [...cuts.keys()].map(({ tp }) => tp);
    const starts = await this.brokers.cluster.send(this.address, listOffsets(topicPartitions, 'earliest'));
    const accounts = [...cuts].map(
      ([{ tp, offset }, cut]) =>
        `${describePartition(tp)} was truncated at offset ${cut}: offsets ${cut} to ${offset - 1}, which were loaded, are no longer in its log`,
    );
    const resets = [...cuts].map(([{ tp }, cut]) => [tp, Math.max(cut, responseFor(starts, tp).offset)] as const);
    return new OutOfRange(accounts.join('; '), new Map(resets));
  }

  /** A log that was replaced may already be longer than the old one. Its records then have other times. */
  private async checkRecords(): Promise<void> {
    const doubtful = this.remaining.flatMap((position) => {
      const { tp, leader, mark: [offset = -1, time, epoch = -1] = [] } = position;
      const isProven = epoch >= 0 && this.confirmed.has(tp) && isSameTopic(position);
      return offset < 0 || isProven ? [] : [[tp, { position, leader, offset, time }] as const];
    });
    for (let first = 0; first < doubtful.length; first += RECORDS_PER_FETCH) {
      const some = new Map(doubtful.slice(first, first + RECORDS_PER_FETCH));
      const parts = await this.brokers.cluster.send(this.address, fetch(some, 0));
      for (const [tp, { position, offset, time }] of some) {
        const part = parts.get(tp);
        if (part?.error && !KafkaError.is(part.error, 'OFFSET_OUT_OF_RANGE')) this.errors.set(tp, part.error);
        const [record] = part && !part.error ? (await committedRecords(part, offset)).records : [];
        if (record?.offset === offset && record.time !== time)
          throw new OutOfRange(
            `offset ${offset} of ${describePartition(tp)} is not the record that was loaded: the topic was truncated or created again`,
            restartOf(position),
          );
      }
    }
  }

  /**
   * Says why the leader has refused the offsets as out of range. Only such a refusal lets the high watermark be taken
   * for the end of the log: a new leader's may lag behind what its predecessor served.
   */
  async explainRefusal(): Promise<void> {
    await this.run();
    const topicPartitions = this.remaining.map(({ tp }) => tp);
    if (topicPartitions.length === 0) return;
    const list = (when: ListOffsetsQuery) =>
      this.brokers.cluster.send(this.address, listOffsets(topicPartitions, when));
    const [starts, ends] = [await list('earliest'), await list('latest')];
    for (const position of this.remaining) {
      const { tp, offset } = position;
      const [start, end] = [starts.get(tp), ends.get(tp)];
      if (start && !start.error && offset < start.offset)
        throw new OutOfRange(
          `offsets ${offset} to ${start.offset - 1} of ${describePartition(tp)} expired before they were loaded`,
          'valid',
        );
      if (end && !end.error && offset > end.offset && !this.confirmed.has(tp)) throw endsEarly(position, end.offset);
    }
  }
}
