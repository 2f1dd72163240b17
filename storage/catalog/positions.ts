/** How far each consumer has come. These shapes are stored as JSON, so they are part of the data format. */
import type { Publication } from './iceberg.ts';
import type { WalPosition } from './mirrors.ts';
import type { Conventions } from './objects.ts';

/** A position in one table's change feed. */
export interface FeedPosition {
  readonly version: number;
  /** Writes that commit after `version` and are already accounted for: those of the transaction that set it. */
  readonly seen?: readonly number[];
}

/** What a pipe has done in its life. */
export interface PipeStats {
  readonly batches: number;
  readonly loaded: number;
  readonly rejected: number;
  readonly tombstones: number;
  readonly filesLoaded: number;
  readonly filesPartlyLoaded: number;
  readonly filesSkipped: number;
  /** How many records, or files, have been rejected since it last loaded a row, and why the latest was. */
  readonly streak: number;
  readonly lastReject?: string;
  /** Fields that no column takes, with the number of records that had each. */
  readonly unknownFields: readonly (readonly [string, number])[];
  /** When the pipe last committed a batch, in milliseconds since 1970. */
  readonly at?: number;
}

/** How often a pipe's rows have had the field for one column. */
export interface FieldArrivals {
  /** Of the rows up to the last batch that had it: how many there were, and how many had it. */
  readonly rows: number;
  readonly received: number;
  /** The rows since then. */
  readonly gap: number;
}

export type PipePosition = Extract<Position, { kind: 'pipe' }>;

/** What a dynamic table's refreshes have taken, in milliseconds. AUTO chooses by these. */
export interface RefreshCosts {
  /** A FULL refresh, and the number of source rows that it read. */
  readonly full: number;
  readonly sourceRows: number;
  /** Whether `full` is the time of the query alone. If not, it includes building the state. */
  readonly plain: boolean;
  /** The last two incremental refreshes: how many source rows had changed, and the time. */
  readonly recent?: readonly { readonly rows: number; readonly took: number }[];
  /** How many FULL refreshes have followed them. */
  readonly fullSince?: number;
  /** Set for good once small changes have been slow under the light plan. */
  readonly outgrewLight?: boolean;
}

/** Evidence that a Kafka partition is still the same log that was read. */
export type LogMark = readonly [
  /** The offset and time of the last record taken. If there is none, -1 and the time when the position was set. */
  offset: number,
  time: number,
  /** The leader epoch of the last batch read, or else of the leader that confirmed the position. */
  epoch?: number,
  /** The topic's id, and the last few leader epochs read, each with the first offset that was read in it. */
  log?: { readonly topicId?: string; readonly epochs?: readonly (readonly [epoch: number, start: number])[] },
];

/** How far a sink has come within its next batch. */
export interface SinkProgress {
  /** The number of partitions that the batch is spread over. A webhook has one. */
  readonly partitions: number;
  /** The shape of the messages' key. Under any other, rows go to other partitions, and `through` says nothing. */
  readonly keyShape?: string;
  /** By partition, the sort key of the last change that was acknowledged or rejected. */
  readonly through: Readonly<Record<number, string>>;
}

/** What a sink's table in PostgreSQL was last made equal to. If either side has changed since, all rows are compared. */
export interface SinkBaseline {
  /** Our columns, each with its type as PostgreSQL spells it, and the ids of those in the key. */
  readonly columns: readonly {
    readonly id: number;
    readonly name: string;
    readonly type: string;
    readonly retyped?: number;
  }[];
  readonly key: readonly number[];
  /** The fingerprint of the table there. Absent while nothing is known of its rows. */
  readonly target?: string;
}

export type RefreshPosition = Extract<Position, { kind: 'refresh' }>;
export type StreamPosition = Extract<Position, { kind: 'stream' }>;

/** How far a consumer has come. It commits with the consumer's output. */
export type Position =
  /** With `initial`, the table's rows at `feed` are yet to be delivered, and its changes wait for that. */
  | {
      readonly kind: 'stream';
      readonly feed: FeedPosition;
      readonly initial?: boolean;
      readonly sent?: SinkProgress;
      readonly baseline?: SinkBaseline;
    }
  | {
      readonly kind: 'task';
      /** When the task last began a run, in milliseconds since 1970. */
      readonly ranAt: number;
      /** How often it has succeeded, and how often its parent had when it last ran. */
      readonly successes: number;
      readonly followed: number;
    }
  | {
      readonly kind: 'pipe';
      readonly tally: PipeStats;
      /** The conventions that the loaded rows have settled. */
      readonly conventions?: Conventions;
      /** By column id. */
      readonly arrivals?: Readonly<Record<string, FieldArrivals>>;
      /** By `topic:partition`, the next offset to read. A partition that is absent is read from its start. */
      readonly offsets?: Readonly<Record<string, number>>;
      /** By `topic:partition`, the marks that detect a topic that was created again, or a log that was truncated. */
      readonly marks?: Readonly<Record<string, LogMark>>;
      /** The bootstrap servers of the last batch. Others may belong to a cluster with a copy of the topics. */
      readonly servers?: string;
      /** For a mirror. It is absent until the first copy has committed. */
      readonly wal?: WalPosition;
    }
  | {
      readonly kind: 'refresh';
      readonly sources: Readonly<Record<number, FeedPosition>>;
      /** When the sources were as the table shows them, in milliseconds since 1970. */
      readonly asOf: number;
      /** Names the plan that built the hidden state. Under any other plan the state is built again. */
      readonly state?: string;
      /** Set when the query's result can change while its sources do not, as it can with time or with a new release. */
      readonly volatile?: boolean;
      readonly costs?: RefreshCosts;
      /** The last refresh that overwrote rows. The changes since any earlier version cannot be read. */
      readonly overwritten?: { readonly version: number; readonly time: number };
    }
  | Publication
  /** For each table, the newest of its writes whose history is gone. */
  | { readonly kind: 'retention'; readonly horizons: Readonly<Record<number, { version: number; time: number }>> };
