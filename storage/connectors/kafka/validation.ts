/**
 * Checks that positions still lie in the logs that were read. A topic id shows a topic that was created again, and leader
 * epochs show where an unclean election cut a log (KIP-320). Where either is lacking, the last record taken is compared.
 */
import type { Mark } from '../../catalog/positions.ts';
import { type Brokers, partOf } from './brokers.ts';
import { KafkaError } from './errors.ts';
import { agreement, markAt } from './marks.ts';
import { committedRecords } from './record-batch.ts';
import {
  FETCH_BYTES,
  fetch,
  type Leader,
  listOffsets,
  metadata,
  type OffsetSpec,
  PARTITION_FETCH_BYTES,
} from './requests.ts';
import { describePlace, OutOfRange, splitPlace } from './topic.ts';

export interface PartitionPosition {
  readonly place: string;
  readonly leader: Leader;
  /** The next offset to read. */
  readonly offset: number;
  readonly mark?: Mark;
}

const RECORDS_PER_FETCH = FETCH_BYTES / PARTITION_FETCH_BYTES;

function isSameTopic({ mark, leader }: PartitionPosition): boolean {
  return leader.topicId !== undefined && leader.topicId === mark?.[3]?.topicId;
}

export function checkTopicId(place: string, mark: Mark | undefined, topicId: string | undefined): void {
  const read = mark?.[3]?.topicId;
  if (read !== undefined && topicId !== undefined && read !== topicId)
    throw new OutOfRange(
      `topic "${splitPlace(place).topic}" is not the one that was read: it was created again, or the connection names another cluster`,
      { earliestOf: splitPlace(place).topic },
    );
}

/** Unless its id shows the topic to be the same, it may be a new one, and then all its partitions are at fault. */
function restartOf(position: PartitionPosition): OutOfRange['reset'] {
  return { earliestOf: isSameTopic(position) ? position.place : splitPlace(position.place).topic };
}

function endsEarly(position: PartitionPosition, end: number): OutOfRange {
  const { place, offset } = position;
  return new OutOfRange(
    `${describePlace(place)} ends at offset ${end}, before the stored offset ${offset}: the topic was truncated or created again`,
    restartOf(position),
  );
}

/** One validation of some partitions of one leader. It throws OutOfRange for a position that is no longer in its log. */
export class Validation {
  /** By place, the mark to go on with. */
  readonly marks = new Map<string, Mark>();
  /** By place, why a partition could not be validated this time. */
  readonly errors = new Map<string, KafkaError>();
  /** The places whose epochs the leader has confirmed. */
  private readonly confirmed = new Set<string>();

  constructor(
    private readonly brokers: Brokers,
    private readonly address: string,
    private readonly positions: readonly PartitionPosition[],
  ) {}

  private get remaining(): PartitionPosition[] {
    return this.positions.filter(({ place }) => !this.errors.has(place));
  }

  async run(): Promise<this> {
    await this.checkTopics();
    await this.checkEpochs();
    await this.checkRecords();
    for (const { place, leader, mark } of this.remaining) {
      const [offset = -1, time = 0, epoch = -1, log] = mark ?? [];
      const topicId = leader.topicId ?? log?.topicId;
      const isInLog = this.confirmed.has(place);
      this.marks.set(place, epoch >= 0 ? [offset, time, epoch, { ...log, topicId }] : markAt(leader, isInLog, mark));
    }
    return this;
  }

  /** The leader itself is asked, as another broker may not have heard yet that its topic is a new one. */
  private async checkTopics(): Promise<void> {
    const identified = this.positions.filter(({ leader }) => leader.topicId !== undefined);
    if (identified.length === 0) return;
    const { topics } = await this.brokers.cluster.send(this.address, metadata(this.brokers.topics, false));
    for (const position of identified) {
      const { place, leader, mark } = position;
      const { id, error } = topics.get(splitPlace(place).topic) ?? {};
      // A leader whose epoch is older than one that was read has been replaced, and has yet to hear of it.
      const isDeposed = isSameTopic(position) && leader.epoch >= 0 && leader.epoch < (mark?.[2] ?? -1);
      if (id !== leader.topicId || isDeposed) this.errors.set(place, error ?? new KafkaError('FENCED_LEADER_EPOCH'));
      else checkTopicId(place, mark, id);
    }
  }

  /** A position that has no epoch is only checked to lie in the leader's log, and takes the leader's epoch from then on. */
  private async checkEpochs(): Promise<void> {
    const cuts = new Map<PartitionPosition, number>();
    let asked = this.remaining.map((position) => {
      const [, , epoch = -1] = position.mark ?? [];
      return { position, leader: position.leader, epoch: epoch >= 0 ? epoch : position.leader.epoch };
    });
    while (asked.length > 0) {
      const ends = await this.brokers.epochEnds(
        this.address,
        new Map(asked.map((each) => [each.position.place, each])),
      );
      asked = asked.flatMap(({ position, leader, epoch }) => {
        const { place, offset, mark = markAt(leader, false) } = position;
        const found = ends.get(place);
        if (found?.error) {
          this.errors.set(place, found.error);
          cuts.delete(position);
        }
        if (!found || found.error || found.end < 0) return [];
        const named = found.epoch < 0 ? epoch : Math.min(found.epoch, epoch);
        const { upTo, askAgain } = agreement(mark, offset, { epoch: named, end: found.end });
        if (upTo >= offset) {
          this.confirmed.add(place);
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
    const places = [...cuts.keys()].map(({ place }) => place);
    const starts = await this.brokers.cluster.send(this.address, listOffsets(places, 'earliest'));
    const accounts = [...cuts].map(
      ([{ place, offset }, cut]) =>
        `${describePlace(place)} was truncated at offset ${cut}: offsets ${cut} to ${offset - 1}, which were loaded, are no longer in its log`,
    );
    const resets = [...cuts].map(([{ place }, cut]) => [place, Math.max(cut, partOf(starts, place).offset)] as const);
    return new OutOfRange(accounts.join('; '), new Map(resets));
  }

  /** A log that was replaced may already be longer than the old one. Its records then have other times. */
  private async checkRecords(): Promise<void> {
    const doubtful = this.remaining.flatMap((position) => {
      const { place, leader, mark: [offset = -1, time, epoch = -1] = [] } = position;
      const isProven = epoch >= 0 && this.confirmed.has(place) && isSameTopic(position);
      return offset < 0 || isProven ? [] : [[place, { position, leader, offset, time }] as const];
    });
    for (let first = 0; first < doubtful.length; first += RECORDS_PER_FETCH) {
      const some = new Map(doubtful.slice(first, first + RECORDS_PER_FETCH));
      const parts = await this.brokers.cluster.send(this.address, fetch(some, 0));
      for (const [place, { position, offset, time }] of some) {
        const part = parts.get(place);
        if (part?.error && !KafkaError.is(part.error, 'OFFSET_OUT_OF_RANGE')) this.errors.set(place, part.error);
        const [record] = part && !part.error ? (await committedRecords(part, offset)).records : [];
        if (record?.offset === offset && record.time !== time)
          throw new OutOfRange(
            `offset ${offset} of ${describePlace(place)} is not the record that was loaded: the topic was truncated or created again`,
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
    const places = this.remaining.map(({ place }) => place);
    if (places.length === 0) return;
    const list = (when: OffsetSpec) => this.brokers.cluster.send(this.address, listOffsets(places, when));
    const [starts, ends] = [await list('earliest'), await list('latest')];
    for (const position of this.remaining) {
      const { place, offset } = position;
      const [start, end] = [starts.get(place), ends.get(place)];
      if (start && !start.error && offset < start.offset)
        throw new OutOfRange(
          `offsets ${offset} to ${start.offset - 1} of ${describePlace(place)} expired before they were loaded`,
          'valid',
        );
      if (end && !end.error && offset > end.offset && !this.confirmed.has(place)) throw endsEarly(position, end.offset);
    }
  }
}
