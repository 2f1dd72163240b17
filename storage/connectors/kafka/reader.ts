/**
 * Reads topics from given positions. Each leader has a long-polling loop of its own, so a partition that is out of reach
 * holds up no other. A partition that fails is handed back to the metadata loop, which finds its leader again with
 * backoff. Its position is validated before any more of it is accepted.
 */
import { present, SqlError } from '../../../parser/error.ts';
import type { LogMark } from '../../catalog/positions.ts';
import { type Brokers, responseFor, topicError } from './brokers.ts';
import { isTransient, KafkaError } from './errors.ts';
import { withEpoch, withRecord } from './marks.ts';
import { committedRecords, type KafkaRecord } from './record-batch.ts';
import { fetch, type Leader, listOffsets, type TopicMetadata } from './requests.ts';
import {
  backoffMs,
  describePartition,
  ELECTION_MS,
  type LogMarks,
  type Offsets,
  OutOfRange,
  splitTopicPartition,
  type TopicPartition,
} from './topic.ts';
import { checkTopicId, type PartitionPosition, PositionValidation } from './validation.ts';

/** A broker answers a long poll as soon as it has a record. Some imitations wait it out, so the wait starts short. */
const WAIT_MS = { first: 100, longest: 1000 };
const METADATA_EVERY_MS = 5000;
/** After a leader has been idle this long, its next records are validated, in case the topic was created again. */
const QUIET_MS = 1000;
const MAX_BUFFERED_BYTES = 48 * 2 ** 20;
/** What a record costs in memory beyond its bytes. */
const RECORD_OVERHEAD = 200;

export interface Outage {
  readonly error: SqlError;
  readonly since: number;
}

interface PartitionState {
  readonly tp: TopicPartition;
  /** Where fetching has got to. It is unknown at first for a partition that is read from its start. */
  fetched: { readonly offset?: number; readonly mark?: LogMark };
  /** Where `take` has got to. */
  taken: PartitionState['fetched'];
  end?: number;
  /** A new object at each assignment, so that a response from an earlier assignment can be recognised and dropped. */
  leader?: Leader;
  validatedWith?: Leader;
  outage?: Outage;
}

/** A partition's position when a request about it was made. */
type PartitionAssignment = PartitionPosition & { readonly state: PartitionState };

/** Committed data records of one leader epoch. `next` may lie past the last: markers and aborted records take offsets. */
interface FetchedRecords {
  readonly state: PartitionState;
  readonly records: readonly KafkaRecord[];
  readonly next: number;
  readonly mark: LogMark;
  /** The memory that is held until the last of them is taken. */
  readonly bytes: number;
}

/** Fetches ahead, within a bound on memory, so that fetching overlaps loading. */
export class TopicReader {
  /** Why the reader has stopped. Records that it fetched before can still be taken. */
  failure?: unknown;
  /** Whether every partition has been tried once, and no position was found wrong. */
  connected = false;
  private readonly partitions = new Map<TopicPartition, PartitionState>();
  private readonly missingTopics = new Map<string, Outage>();
  /** The addresses of the leaders whose loops are running. */
  private readonly followed = new Set<string>();
  private buffered: FetchedRecords[] = [];
  private bytes = 0;
  private readonly waiting = new Set<() => void>();
  private closed = false;
  /** Whether the metadata loop is to skip its next wait. */
  private isHurried = false;

  /** `onChange` is called when records or a failure await. */
  constructor(
    readonly brokers: Brokers,
    from: Offsets,
    marks: LogMarks = new Map(),
    private readonly onChange: () => void = () => {},
  ) {
    for (const [tp, offset] of from) {
      const position = { offset, mark: marks.get(tp) };
      this.partitions.set(tp, { tp, fetched: position, taken: position });
    }
    this.start(this.followMetadata());
  }

  get hasBatch(): boolean {
    return this.buffered.length > 0;
  }

  get partitionCount(): number {
    return this.partitions.size;
  }

  /** How many offsets of each partition are still to be taken. A partition appears once its leader has answered. */
  get lags(): Map<TopicPartition, number> {
    return new Map(
      [...this.partitions.values()].flatMap(({ tp, end, taken: { offset = 0 } }) =>
        end === undefined ? [] : [[tp, Math.max(0, end - offset)]],
      ),
    );
  }

  /** Reports a missing topic, or else a partition that has been unreachable for longer than an election takes. */
  outage(topicPartitions: Iterable<TopicPartition> = this.partitions.keys()): Outage | undefined {
    const lasting = [...topicPartitions]
      .flatMap((tp) => this.partitions.get(tp)?.outage ?? [])
      .filter(({ since }) => Date.now() - since > ELECTION_MS);
    const [first, ...others] = this.missingTopics.size > 0 ? this.missingTopics.values() : lasting;
    if (!first || others.length === 0) return first;
    const { condition, message, fields } = first.error;
    return { ...first, error: new SqlError(condition, `${message} (and ${others.length} more)`, fields) };
  }

  /** Tries again at once whatever is out of reach, so that `outage` does not report one that ended during a backoff. */
  async retry(signal: AbortSignal): Promise<void> {
    const outages = (): Outage[] => [
      ...this.missingTopics.values(),
      ...[...this.partitions.values()].flatMap(({ outage }) => outage ?? []),
    ];
    // Each attempt clears an outage or replaces it.
    const before = new Set(outages());
    this.isHurried = true;
    this.wakeWaiters();
    await this.until(() => !outages().some((outage) => before.has(outage)), signal, ELECTION_MS);
  }

  private get isRunning(): boolean {
    return !this.closed && !this.failure;
  }

  private start(loop: Promise<void>): void {
    loop.catch((error: unknown) => {
      this.failure ??= error instanceof SqlError ? error : this.brokers.failure(error);
      this.announce();
    });
  }

  private wakeWaiters(): void {
    for (const wake of this.waiting) wake();
  }

  private announce(): void {
    this.wakeWaiters();
    if (!this.closed) this.onChange();
  }

  /** Waits until `isDone`, or for `timeoutMs` at most. It throws the reader's failure, unless `isDone` holds already. */
  async until(isDone: () => boolean, signal?: AbortSignal, timeoutMs?: number): Promise<void> {
    let [resume, isLate] = [(): void => {}, false];
    const wake = (): void => resume();
    const expire = (): void => {
      isLate = true;
      resume();
    };
    const timer = timeoutMs === undefined ? undefined : setTimeout(expire, timeoutMs);
    this.waiting.add(wake);
    signal?.addEventListener('abort', wake);
    try {
      while (!isDone() && !isLate) {
        signal?.throwIfAborted();
        if (this.failure) throw this.failure;
        if (this.closed) throw new SqlError('query_canceled', 'the reader was closed');
        await new Promise<void>((resolve) => {
          resume = resolve;
        });
      }
    } finally {
      clearTimeout(timer);
      this.waiting.delete(wake);
      signal?.removeEventListener('abort', wake);
    }
  }

  /** Waits for a batch. Returns false once all is taken up to `ends`, and throws if they cannot be reached. */
  async awaitBatch(ends: Offsets, signal?: AbortSignal): Promise<boolean> {
    const behind = (): string[] =>
      [...ends].flatMap(([tp, end]) => ((this.partitions.get(tp)?.taken.offset ?? -1) < end ? [tp] : []));
    const hasNews = (): boolean => this.hasBatch || behind().length === 0 || this.outage(behind()) !== undefined;
    for (;;) {
      await this.until(hasNews, signal, ELECTION_MS);
      if (behind().length === 0) return false;
      const outage = this.outage(behind());
      if (outage) throw outage.error;
      if (this.hasBatch) return true;
      for (const [tp, end] of await this.brokers.offsetsAt(behind(), 'committed'))
        if (end < (ends.get(tp) ?? 0))
          throw new SqlError('connection_failure', `${describePartition(tp)} was truncated while it was being read`, {
            hint: 'Run the statement again.',
          });
    }
  }

  /** Hands a partition back to the metadata loop, or throws if its error is not transient. */
  private suspend(state: PartitionState, cause: unknown, since = Date.now()): void {
    if (cause instanceof OutOfRange) throw cause;
    const error = this.brokers.failure(cause, state.tp);
    if (!isTransient(error)) throw error;
    state.leader = undefined;
    state.outage = { error, since: state.outage?.since ?? since };
    this.wakeWaiters();
  }

  private noteConnected(): void {
    const tried = ({ end, outage }: PartitionState): boolean => end !== undefined || outage !== undefined;
    if (this.connected || !this.isRunning || ![...this.partitions.values()].every(tried)) return;
    this.connected = true;
    this.announce();
  }

  private async followMetadata(): Promise<void> {
    const states = (): PartitionState[] => [...this.partitions.values()];
    const needsLeader = (): boolean => states().some(({ leader }) => !leader);
    this.assign(await this.brokers.metadata());
    for (let failures = 0; this.isRunning; failures = states().some(({ outage }) => outage) ? failures + 1 : 0) {
      await this.until(() => needsLeader() || this.isHurried, undefined, METADATA_EVERY_MS);
      if (needsLeader()) await this.until(() => this.isHurried, undefined, backoffMs(failures));
      this.isHurried = false;
      const topics = await this.brokers.metadata().catch((error: unknown) => {
        if (!isTransient(error)) throw error;
      });
      // Without metadata, the leaders that still answer go on being read.
      if (topics) this.assign(topics);
      this.wakeWaiters();
    }
  }

  /** Finds new partitions, and gives each partition to the loop of its leader. */
  private assign(topics: ReadonlyMap<string, TopicMetadata>): void {
    for (const name of this.brokers.topics) {
      const cause = topicError(topics.get(name));
      const since = this.missingTopics.get(name)?.since ?? Date.now();
      if (cause) this.missingTopics.set(name, { error: this.brokers.failure(cause, name), since });
      else this.missingTopics.delete(name);
      for (const tp of topics.get(name)?.leaders.keys() ?? [])
        if (!this.partitions.has(tp)) this.partitions.set(tp, { tp, fetched: {}, taken: {} });
    }
    for (const { error } of this.missingTopics.values())
      if (!isTransient(error) || this.missingTopics.size === this.brokers.topics.length) throw error;
    for (const state of this.partitions.values())
      this.assignLeader(state, topics.get(splitTopicPartition(state.tp).topic));
    for (const { leader } of this.partitions.values())
      if (leader && !this.followed.has(leader.address)) this.start(this.followLeader(leader.address));
    this.noteConnected();
  }

  private assignLeader(state: PartitionState, topic: TopicMetadata | undefined): void {
    const { tp, leader: old, fetched } = state;
    const [error, leader] = [topicError(topic), topic?.leaders.get(tp)];
    checkTopicId(tp, fetched.mark, topic?.id);
    // Under the same topic id, a partition can be missing only from the view of a broker that is behind.
    if (!error && !topic?.leaders.has(tp) && !(topic?.id && fetched.mark?.[3]?.topicId))
      throw new OutOfRange(`${describePartition(tp)} is gone: the topic was created again`, {
        earliestOf: splitTopicPartition(tp).topic,
      });
    if (!leader) this.suspend(state, error ?? new KafkaError('LEADER_NOT_AVAILABLE'));
    else if (!old || leader.epoch > old.epoch || (leader.epoch === old.epoch && leader.address !== old.address))
      state.leader = leader;
  }

  private assignedTo(address: string): PartitionState[] {
    return [...this.partitions.values()].filter(({ leader }) => leader?.address === address);
  }

  private async followLeader(address: string): Promise<void> {
    this.followed.add(address);
    let [waitMs, movedAt] = [0, Date.now()];
    for (let round = 0; this.isRunning; round++) {
      // A newly assigned partition is served even when the buffer is full, or it would be reported as unreachable.
      const hasRoom = (): boolean => this.bytes < MAX_BUFFERED_BYTES;
      await this.until(() => hasRoom() || this.assignedTo(address).some(isUnvalidated));
      const own = this.assignedTo(address).filter((state) => hasRoom() || isUnvalidated(state));
      if (this.assignedTo(address).length === 0) break;
      // A broker fills its answer in the order asked, so the partitions take turns at the front.
      own.push(...own.splice(0, round % Math.max(1, own.length)));
      const [leaders, startedAt] = [own.map(({ leader }) => leader), Date.now()];
      try {
        const fresh = own.filter(isUnvalidated);
        if (fresh.length > 0) await this.takeOver(address, fresh);
        const hasMoved = await this.fetchOnce(address, own, fresh.length > 0 ? 0 : waitMs, movedAt);
        waitMs = hasMoved ? WAIT_MS.first : Math.min(2 * waitMs || WAIT_MS.first, WAIT_MS.longest);
        if (hasMoved) movedAt = Date.now();
      } catch (error) {
        if (error instanceof OutOfRange) throw error;
        for (const [i, state] of own.entries()) if (state.leader === leaders[i]) this.suspend(state, error, startedAt);
      }
      this.noteConnected();
      this.wakeWaiters();
    }
    this.followed.delete(address);
  }

  private assignments(address: string, states: readonly PartitionState[]): PartitionAssignment[] {
    return states.flatMap((state) => {
      const { tp, leader, fetched } = state;
      const { offset, mark } = fetched;
      return leader?.address === address && offset !== undefined ? [{ state, tp, leader, offset, mark }] : [];
    });
  }

  /** Validates the partitions that are new to this leader. A partition with no position starts at the earliest. */
  private async takeOver(address: string, states: readonly PartitionState[]): Promise<void> {
    const topicPartitions = states.flatMap(({ tp, fetched }) => (fetched.offset === undefined ? [tp] : []));
    const starts =
      topicPartitions.length > 0 &&
      (await this.brokers.cluster.send(address, listOffsets(topicPartitions, 'earliest')));
    for (const state of states) {
      if (!starts || state.leader?.address !== address || state.fetched.offset !== undefined) continue;
      try {
        state.fetched = state.taken = { offset: responseFor(starts, state.tp).offset };
      } catch (error) {
        this.suspend(state, error);
      }
    }
    await this.validate(address, this.assignments(address, states));
  }

  private async validate(address: string, assignments: readonly PartitionAssignment[]): Promise<void> {
    const { marks, errors } = await new PositionValidation(this.brokers, address, assignments).run();
    for (const { state, tp, leader, offset } of assignments.filter(isCurrent)) {
      const mark = marks.get(tp);
      if (!mark) {
        this.suspend(state, errors.get(tp));
        continue;
      }
      state.fetched = { offset, mark };
      if (state.taken.offset === offset) state.taken = state.fetched;
      state.validatedWith = leader;
    }
  }

  /** Returns whether any partition advanced. `movedAt` is when a partition of this leader last advanced. */
  private async fetchOnce(
    address: string,
    states: readonly PartitionState[],
    waitMs: number,
    movedAt: number,
  ): Promise<boolean> {
    const asked = this.assignments(address, states).filter(({ state }) => !isUnvalidated(state));
    if (asked.length === 0) return false;
    const parts = await this.brokers.cluster.send(
      address,
      fetch(new Map(asked.map((each) => [each.tp, each])), waitMs),
    );
    const refused = asked.filter(({ tp }) => KafkaError.is(parts.get(tp)?.error, 'OFFSET_OUT_OF_RANGE'));
    if (refused.length > 0) await new PositionValidation(this.brokers, address, refused).explainRefusal();
    const moved: (PartitionAssignment & Awaited<ReturnType<typeof committedRecords>>)[] = [];
    for (const each of asked) {
      try {
        const part = responseFor(parts, each.tp);
        const read = await committedRecords(part, each.offset);
        if (isCurrent(each)) [each.state.end, each.state.outage] = [part.end, undefined];
        if (read.next > each.offset) moved.push({ ...each, ...read });
      } catch (error) {
        if (isCurrent(each)) this.suspend(each.state, error);
      }
    }
    const wasQuiet = Date.now() - movedAt > QUIET_MS;
    const doubtful = moved.filter(({ epoch, mark }) => wasQuiet || epoch > (mark?.[2] ?? -1));
    if (doubtful.length > 0) await this.validate(address, doubtful);
    for (const { state, offset, records, next, epoch, size } of moved.filter(isCurrent)) {
      const mark = withRecord(withEpoch(present(state.fetched.mark), epoch, offset), records.at(-1));
      state.fetched = { offset: next, mark };
      const bytes = size + RECORD_OVERHEAD * records.length;
      this.buffered.push({ state, records, next, mark, bytes });
      this.bytes += bytes;
    }
    if (moved.length > 0) this.announce();
    return moved.length > 0;
  }

  /** Takes what is fetched, up to `limit` records a partition, with the offsets and marks to store beside them. */
  take(limit = Infinity): { records: KafkaRecord[]; offsets: Offsets; marks: LogMarks } {
    const records: KafkaRecord[] = [];
    const room = new Map<PartitionState, number>();
    const left: FetchedRecords[] = [];
    for (const part of this.buffered) {
      const { state, next, mark } = part;
      const free = room.get(state) ?? limit;
      const now = part.records.slice(0, free);
      const rest = part.records.slice(now.length);
      room.set(state, free - now.length);
      for (const record of now) records.push(record);
      if (free > 0) state.taken = { offset: rest[0]?.offset ?? next, mark: withRecord(mark, now.at(-1)) };
      if (free === 0 || rest.length > 0) left.push({ ...part, records: rest });
      else this.bytes -= part.bytes;
    }
    this.buffered = left;
    this.announce();
    const [offsets, marks] = [new Map<TopicPartition, number>(), new Map<TopicPartition, LogMark>()];
    for (const { tp, taken } of this.partitions.values()) {
      if (taken.offset !== undefined) offsets.set(tp, taken.offset);
      if (taken.mark) marks.set(tp, taken.mark);
    }
    return { records, offsets, marks };
  }

  close(): void {
    this.closed = true;
    this.wakeWaiters();
    this.brokers.close();
  }
}

function isUnvalidated({ leader, validatedWith }: PartitionState): boolean {
  return leader !== validatedWith;
}

/** Whether the partition still has the leader and the offset with which a request was made. */
function isCurrent({ state, leader, offset }: PartitionAssignment): boolean {
  return state.leader === leader && state.fetched.offset === offset;
}
