import { SqlError } from '../../parser/error.ts';

export interface KafkaRecord {
  readonly partition: number;
  readonly offset: string;
  /** Null for a tombstone. */
  readonly value: Buffer | null;
}

/** By partition, an offset. */
export type Offsets = ReadonlyMap<number, bigint>;

export interface Fetched {
  readonly partition: number;
  /** Committed data records only, from the offset asked for. */
  readonly records: readonly KafkaRecord[];
  /** Where to go on. It may lie past the last record: markers and aborted records take offsets too. */
  readonly next: bigint;
  readonly end: bigint;
}

/** All that Penstock needs of a Kafka client. */
export interface Topic {
  /** The first offset still held and the offset after the last, for every partition that exists now. */
  bounds(): Promise<ReadonlyMap<number, { readonly start: bigint; readonly end: bigint }>>;
  fetch(offsets: Offsets, waitMs: number): Promise<Fetched[]>;
  close(): Promise<void>;
}

const WAIT_MS = 100;
const BOUNDS_EVERY_MS = 5000;
const MAX_BUFFERED_BYTES = 32 * 2 ** 20;
/** What a record costs in memory beyond its value. */
const RECORD_OVERHEAD = 100;

function outOfRange(message: string, pipe: string, reset: string): SqlError {
  const hint = `To accept this and go on, run ALTER PIPE ${pipe} SET RESET_KAFKA_GROUP_OFFSETS = '${reset}'.`;
  return new SqlError('object_not_in_prerequisite_state', message, { hint });
}

/** Fetches ahead from stored offsets, within a bound on memory, so that fetching overlaps loading. */
export class TopicReader {
  /** Why it has stopped. What it fetched before can still be taken. */
  failure?: unknown;
  private buffered: Fetched[] = [];
  private bytes = 0;
  private readonly next: Map<number, bigint>;
  private readonly taken: Map<number, bigint>;
  private readonly ends = new Map<number, bigint>();
  private wake?: () => void;
  private closed = false;

  /** `onChange` is called when records or a failure await. `pipe` is its name, for hints. */
  constructor(
    private readonly topic: Topic,
    from: Offsets,
    private readonly pipe: string,
    private readonly onChange: () => void,
  ) {
    this.next = new Map(from);
    this.taken = new Map(from);
    this.follow().catch((error: unknown) => {
      this.failure = error;
      if (!this.closed) onChange();
    });
  }

  get hasBatch(): boolean {
    return this.buffered.length > 0;
  }

  /** By partition, how many offsets are still to be taken. Empty until the broker has answered. */
  get lags(): Map<number, bigint> {
    return new Map([...this.ends].map(([partition, end]) => [partition, end - (this.taken.get(partition) ?? 0n)]));
  }

  /** Finds new partitions, and refuses to jump over offsets that are gone. */
  private async checkBounds(): Promise<void> {
    const bounds = await this.topic.bounds();
    for (const [partition, { start, end }] of bounds) {
      const next = this.next.get(partition) ?? start;
      if (next < start) {
        throw outOfRange(
          `offsets ${next} to ${start - 1n} of partition ${partition} expired before they were loaded`,
          this.pipe,
          'valid',
        );
      }
      if (next > end) {
        throw outOfRange(
          `partition ${partition} ends at offset ${end}, before the stored offset ${next}: the topic was truncated or created again`,
          this.pipe,
          'earliest',
        );
      }
      this.next.set(partition, next);
      if (!this.taken.has(partition)) this.taken.set(partition, next);
      this.ends.set(partition, end);
    }
    const missing = [...this.next.keys()].find((partition) => !bounds.has(partition));
    if (missing !== undefined)
      throw outOfRange(`partition ${missing} is gone: the topic was created again`, this.pipe, 'earliest');
  }

  private async follow(): Promise<void> {
    let checkedAt = 0;
    let waitMs = 0;
    while (!this.closed) {
      if (this.bytes >= MAX_BUFFERED_BYTES) {
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
        continue;
      }
      if (Date.now() - checkedAt > BOUNDS_EVERY_MS) {
        await this.checkBounds();
        checkedAt = Date.now();
        this.onChange();
      }
      const fetched = await this.topic.fetch(this.next, waitMs).catch(async (error: unknown) => {
        await this.checkBounds();
        throw error;
      });
      waitMs = this.buffer(fetched) ? 0 : WAIT_MS;
    }
  }

  private buffer(fetched: readonly Fetched[]): boolean {
    for (const part of fetched) this.ends.set(part.partition, part.end);
    const moved = fetched.filter((part) => part.next !== this.next.get(part.partition));
    for (const part of moved) {
      this.next.set(part.partition, part.next);
      this.buffered.push(part);
      this.bytes += sizeOf(part.records);
    }
    if (moved.length > 0 && !this.closed) this.onChange();
    return moved.length > 0;
  }

  /** Takes what is fetched, up to `limit` records a partition, with the offsets to store beside them. */
  take(limit: number): { records: KafkaRecord[]; offsets: Offsets } {
    const records: KafkaRecord[] = [];
    const room = new Map<number, number>();
    const left: Fetched[] = [];
    for (const part of this.buffered) {
      const free = room.get(part.partition) ?? limit;
      const now = part.records.slice(0, free);
      const rest = part.records.slice(now.length);
      room.set(part.partition, free - now.length);
      for (const record of now) records.push(record);
      if (free > 0) this.taken.set(part.partition, rest[0] ? BigInt(rest[0].offset) : part.next);
      if (free === 0 || rest.length > 0) left.push({ ...part, records: rest });
    }
    this.buffered = left;
    this.bytes -= sizeOf(records);
    this.wake?.();
    return { records, offsets: new Map(this.taken) };
  }

  async close(): Promise<void> {
    this.closed = true;
    this.wake?.();
    await this.topic.close();
  }
}

function sizeOf(records: readonly KafkaRecord[]): number {
  return records.reduce((sum, record) => sum + RECORD_OVERHEAD + (record.value?.length ?? 0), 0);
}
