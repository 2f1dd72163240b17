/** Reading Kafka partitions from given offsets. A partition is named by its place, `topic:partition`. */
import { SqlError } from '../../parser/error.ts';
import type { KafkaRecord } from './record-batch.ts';

/** By place, an offset. */
export type Offsets = ReadonlyMap<string, number>;
/** By place, the offset and time of a record that was there. */
export type Marks = ReadonlyMap<string, readonly [offset: number, time: number, epoch?: number]>;

export function placeOf({ topic, partition }: { readonly topic: string; readonly partition: number }): string {
  return `${topic}:${partition}`;
}

export function splitPlace(place: string): { topic: string; partition: number } {
  const [topic = '', partition] = place.split(':');
  return { topic, partition: Number(partition) };
}

export interface Fetched {
  readonly place: string;
  /** Committed data records only, from the offset asked for. */
  readonly records: readonly KafkaRecord[];
  /** Where to go on. It may lie past the last record: markers and aborted records take offsets too. */
  readonly next: number;
  readonly end: number;
}

/** All that Penstock needs of a Kafka client, for some topics. `places` connects, and comes first. */
export interface Brokers {
  /** The partitions that exist now. */
  places(): Promise<string[]>;
  /** 'committed' is the end of what can be read. For a time, a partition with no record from then on is left out. */
  offsetsAt(places: readonly string[], when: 'earliest' | 'latest' | 'committed' | number): Promise<Offsets>;
  fetch(offsets: Offsets, waitMs: number): Promise<Fetched[]>;
  groupOffsets(groupId: string, places: readonly string[]): Promise<Offsets>;
  /** Commits offsets to a consumer group, without joining it. */
  mirror(groupId: string, offsets: Offsets): Promise<void>;
  close(): Promise<void>;
}

export interface Producer {
  /** Returns once every in-sync replica has the messages. Those of one key keep their order. */
  send(topic: string, messages: readonly { readonly key: string; readonly value: string }[]): Promise<void>;
  close(): Promise<void>;
}

const WAIT_MS = 100;
const BOUNDS_EVERY_MS = 5000;
/** A reader that has fetched no record for so long may have missed its topic being created again. */
const QUIET_MS = 1000;
const MAX_BUFFERED_BYTES = 48 * 2 ** 20;
/** What a record costs in memory beyond its bytes. */
const RECORD_OVERHEAD = 200;

/** Offsets that are no longer in the topic. `reset` names the value of RESET_KAFKA_GROUP_OFFSETS that gets past it. */
export class OutOfRange extends SqlError {
  constructor(
    message: string,
    readonly reset: 'valid' | 'earliest',
  ) {
    super('snapshot_too_old', message);
  }
}

function named(place: string): string {
  const { topic, partition } = splitPlace(place);
  return `partition ${partition} of topic "${topic}"`;
}

/** Fetches ahead from stored offsets, within a bound on memory, so that fetching overlaps loading. */
export class TopicReader {
  /** Why it has stopped. What it fetched before can still be taken. */
  failure?: unknown;
  /** Whether a fetch has succeeded. */
  connected = false;
  private buffered: Fetched[] = [];
  private bytes = 0;
  private readonly next: Map<string, number>;
  private readonly taken: Map<string, number>;
  private readonly ends = new Map<string, number>();
  private readonly marks: Map<string, readonly [offset: number, time: number, epoch?: number]>;
  private readonly waiting: (() => void)[] = [];
  private closed = false;

  /** `onChange` is called when records or a failure await. */
  constructor(
    readonly brokers: Brokers,
    from: Offsets,
    marks: Marks = new Map(),
    private readonly onChange: () => void = () => {},
  ) {
    this.next = new Map(from);
    this.taken = new Map(from);
    this.marks = new Map(marks);
    this.follow().catch((error: unknown) => {
      this.failure = error;
      this.announce();
    });
  }

  get hasBatch(): boolean {
    return this.buffered.length > 0;
  }

  /** By place, how many offsets are still to be taken. Empty until the broker has answered. */
  get lags(): Map<string, number> {
    return new Map([...this.ends].map(([place, end]) => [place, Math.max(0, end - (this.taken.get(place) ?? 0))]));
  }

  hasTaken(ends: Offsets): boolean {
    return [...ends].every(([place, end]) => (this.taken.get(place) ?? -1) >= end);
  }

  private announce(): void {
    for (const wake of this.waiting.splice(0)) wake();
    if (!this.closed) this.onChange();
  }

  /** Waits until `isDone`. It throws the reader's failure, unless that is so already. */
  async until(isDone: () => boolean, signal?: AbortSignal): Promise<void> {
    const abort = (): void => this.announce();
    signal?.addEventListener('abort', abort);
    try {
      while (!isDone() && !this.closed) {
        signal?.throwIfAborted();
        if (this.failure) throw this.failure;
        await new Promise<void>((resolve) => this.waiting.push(resolve));
      }
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  /** Finds new partitions, and refuses to jump over offsets that are gone. */
  private async checkBounds(): Promise<Offsets> {
    const { brokers } = this;
    const places = await brokers.places();
    const [starts, ends] = [await brokers.offsetsAt(places, 'earliest'), await brokers.offsetsAt(places, 'latest')];
    for (const [place, start] of starts) {
      const [next, end] = [this.next.get(place) ?? start, ends.get(place) ?? start];
      if (next < start)
        throw new OutOfRange(
          `offsets ${next} to ${start - 1} of ${named(place)} expired before they were loaded`,
          'valid',
        );
      if (next > end)
        throw new OutOfRange(
          `${named(place)} ends at offset ${end}, before the stored offset ${next}: the topic was truncated or created again`,
          'earliest',
        );
      this.next.set(place, next);
      if (!this.taken.has(place)) this.taken.set(place, next);
      this.ends.set(place, end);
    }
    const missing = [...this.next.keys()].find((place) => !places.includes(place));
    if (missing !== undefined)
      throw new OutOfRange(`${named(missing)} is gone: the topic was created again`, 'earliest');
    return starts;
  }

  /** A topic that was created again may already be longer than the old one. Its records then have other times. */
  private async checkMarks(starts: Offsets): Promise<void> {
    const held = [...this.marks].filter(([place, [offset]]) => offset >= (starts.get(place) ?? Infinity));
    const fetched =
      held.length > 0 ? await this.brokers.fetch(new Map(held.map(([place, [offset]]) => [place, offset])), 0) : [];
    for (const { place, records } of fetched) {
      const [offset, time] = this.marks.get(place) ?? [];
      if (records[0] && records[0].offset === offset && records[0].time !== time)
        throw new OutOfRange(
          `offset ${offset} of ${named(place)} is not the record that was loaded: the topic was created again`,
          'earliest',
        );
    }
  }

  private async follow(): Promise<void> {
    await this.checkMarks(await this.checkBounds());
    let [checkedAt, movedAt, waitMs] = [Date.now(), Date.now(), 0];
    while (!this.closed) {
      if (Date.now() - checkedAt > BOUNDS_EVERY_MS) {
        await this.checkBounds();
        checkedAt = Date.now();
        this.announce();
      }
      const fetched = await this.brokers.fetch(this.next, waitMs).catch(async (error: unknown) => {
        await this.checkBounds();
        throw error;
      });
      const moved = fetched.filter((part) => part.next !== this.next.get(part.place));
      if (moved.length > 0) {
        if (Date.now() - movedAt > QUIET_MS)
          await this.checkMarks(
            await this.brokers.offsetsAt(
              moved.map(({ place }) => place),
              'earliest',
            ),
          );
        movedAt = Date.now();
      }
      for (const part of fetched) this.ends.set(part.place, part.end);
      this.buffer(moved);
      waitMs = moved.length > 0 ? 0 : WAIT_MS;
      await this.until(() => this.bytes < MAX_BUFFERED_BYTES);
    }
  }

  private buffer(moved: readonly Fetched[]): void {
    for (const part of moved) {
      this.next.set(part.place, part.next);
      const last = part.records.at(-1);
      if (last && !last.fault) this.marks.set(part.place, [last.offset, last.time]);
      this.buffered.push(part);
      this.bytes += sizeOf(part.records);
    }
    const isNews = moved.length > 0 || !this.connected;
    this.connected = true;
    if (isNews) this.announce();
  }

  /** Takes what is fetched, up to `limit` records a partition, with the offsets and marks to store beside them. */
  take(limit = Infinity): { records: KafkaRecord[]; offsets: Offsets; marks: Marks } {
    const records: KafkaRecord[] = [];
    const room = new Map<string, number>();
    const marks = new Map<string, [number, number]>();
    const left: Fetched[] = [];
    for (const part of this.buffered) {
      const free = room.get(part.place) ?? limit;
      const now = part.records.slice(0, free);
      const [rest, last] = [part.records.slice(now.length), now.at(-1)];
      room.set(part.place, free - now.length);
      for (const record of now) records.push(record);
      if (last && !last.fault) marks.set(part.place, [last.offset, last.time]);
      if (free > 0) this.taken.set(part.place, rest[0]?.offset ?? part.next);
      if (free === 0 || rest.length > 0) left.push({ ...part, records: rest });
    }
    this.buffered = left;
    this.bytes -= sizeOf(records);
    this.announce();
    return { records, offsets: new Map(this.taken), marks };
  }

  async close(): Promise<void> {
    this.closed = true;
    this.announce();
    await this.brokers.close();
  }
}

function sizeOf(records: readonly KafkaRecord[]): number {
  return records.reduce(
    (sum, { key, value, headers }) =>
      sum + RECORD_OVERHEAD + (key?.length ?? 0) + (value?.length ?? 0) + (headers?.length ?? 0),
    0,
  );
}
