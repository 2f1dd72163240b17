/** The contract between a source of rows, such as Kafka, and the queries, loads and pipes that read it. */

import type { Scan } from '../../parser/tree/copy.ts';
import type { RunJob } from '../../parser/tree/ddl.ts';
import type { Query } from '../../parser/tree/query.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import type { Options } from '../../planner/catalog/options.ts';
import type { CopyRules } from '../../planner/loads/copy.ts';
import type { ObservedField } from '../../planner/loads/infer.ts';
import type { RecordError } from '../../planner/loads/validate.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type {
  AnyPipe,
  CatalogObject,
  Format,
  InputColumn,
  Load,
  Pipe,
  Privilege,
  QueueReference,
  SourceSettings,
} from '../../storage/catalog/objects.ts';
import type { PipePosition } from '../../storage/catalog/positions.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import type { WantedFields } from '../../storage/formats/field-names.ts';
import type { FileStatus } from '../../storage/records/loads.ts';
import type { Store } from '../../storage/transactions/store.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import type { StatementContext } from '../execution/context.ts';
import { runSteps } from '../execution/run-steps.ts';
import type { Job, WaitAside } from '../scheduler/scheduler.ts';
import type { LoadInput } from './loader/inputs.ts';
import type { Loader } from './loader/loader.ts';
import type { BatchStats, SourcePosition } from './loader/pipe-stats.ts';
import type { LoadCounts } from './loader/records.ts';
import type { RegularTarget } from './loader/regular-records.ts';
import type { UpsertTarget } from './loader/upsert-target.ts';

/** Converts staged input for one reader: a sample, a query or a load. */
export interface Converter<Result> {
  readonly transaction: Transaction;
  readonly wanted: WantedFields;
  /** Given by a load, for which regular JSON records may skip the strict conversions. */
  readonly regularTarget?: RegularTarget;
  /** Given by a load that upserts. Its records must then be converted in their order. */
  readonly upsertTarget?: UpsertTarget;
  convert(input: LoadInput): Promise<Result>;
}

interface ScannedBatch<Result> {
  readonly result: Result;
  /** Says where a bad record lies in the source, and what is wrong with it. */
  describe(error: RecordError, part: number): string;
}

/** A line of COPY INTO's report: one file, or all of the topics. */
export interface CopyOutcome extends LoadCounts {
  readonly name: string;
  readonly status: FileStatus;
}

/** One COPY INTO that is run by hand. It stores no position. */
export interface CopyRun {
  readonly loader: Loader;
  readonly purge?: boolean;
  readonly notice: StatementContext['notice'];
  /** Takes the table's lock and the snapshot. A source must call it before each write, and at least once. */
  begin(): Promise<void>;
  progress(text: string): void;
}

/** A scan whose names, options and privileges have been checked. */
export interface ScanPlan<Settings extends SourceSettings = SourceSettings> {
  readonly scan: Scan;
  readonly format: Format;
  /** The columns of a scan that can have no others. */
  readonly fixedColumns?: readonly InputColumn[];
  /** How many bad records a query may pass over. */
  readonly tolerated?: number;
  /** The columns about each record's origin, such as its file's name, that a load's query asks for. */
  metadataColumns?(query: Query, columns: readonly InputColumn[]): InputColumn[];
  /** The fields of the scan's first records, from which columns are inferred. */
  sample(transaction: Transaction): Promise<ObservedField[]>;
  /** Every record of the scan's range. */
  batches<Result>(converter: Converter<Result>): AsyncIterable<ScannedBatch<Result>>;
  /** Refuses a load that the source cannot serve. */
  checkLoad(load: Load, purge: boolean | undefined): void;
  copy(run: CopyRun): Promise<CopyOutcome[]>;
  /** What a pipe stores of the scan. `old` is given if the pipe's COPY is being replaced. */
  pipeSettings(pipeId: number, options: Options<string>, purge: boolean | undefined, old?: Settings): Settings;
  /** Finds where a new pipe starts, before any lock is taken. The function that it gives runs once the pipe exists. */
  start(options: Options<string>): Promise<(context: StatementContext, pipe: Pipe) => Promise<void>>;
  /** Carries a pipe's position over from its old COPY to this one. */
  carryOver?(transaction: Transaction, old: Pipe<Settings>): Promise<void>;
}

export interface BatchResult {
  readonly stats: BatchStats;
  readonly position?: SourcePosition;
}

/**
 * One commit of a pipe. A batch first converts its input, with no lock held, and opens a loader for each table that it
 * changes. It then gives the function that writes, or undefined if it has nothing to write. That function runs with all
 * of those tables locked, and the position that it returns commits with its changes. A conflict runs the batch again.
 */
export type PipeBatch<Result extends BatchResult = BatchResult> = (
  openLoader: (load: Load) => Promise<Loader>,
) => Promise<(() => Promise<Result>) | undefined>;

export interface PipeRuntime {
  readonly store: Store;
  readonly connectors: Connectors;
  /** A suspended pipe loads only when a statement asks it to, but still measures its backlog. */
  readonly isSuspended: boolean;
  readonly wake: () => void;
  readonly waitAside: WaitAside;
}

/** What `sys.pipes` shows of a pipe's source. */
export interface SourceSummary {
  readonly path: string;
  readonly properties: Readonly<Record<string, unknown>>;
  readonly lookbackDays?: number;
  readonly queue?: QueueReference;
  readonly purge?: boolean;
}

/** What the statements and views of pipes ask of a pipe's source. */
export interface PipeSource<P extends AnyPipe = AnyPipe, Settings = P['source']> {
  /** The words that users see: the `pipe_kind`, the kind of object that is read through, and the unit of rejects. */
  readonly terms: { readonly pipeKind: string; readonly object: string; readonly unit: string };
  /** A pipe that has loaded rows before is unhealthy after this many rejects in a row. */
  readonly rejectStreak: number;
  /** The source's own pipe options: those that CREATE and ALTER take, and those that only CREATE takes. */
  readonly options: { readonly alterable: readonly string[]; readonly atCreation: readonly string[] };
  withOptions(pipe: P, options: Options<string>): P;
  /** If the options of an ALTER PIPE move the pipe's position, gives the function that moves it. */
  repositioning?(
    pipe: P,
    options: Options<string>,
  ): ((transaction: Transaction, connectors: Connectors) => Promise<void>) | undefined;
  /** Refuses an ALTER PIPE action that the source lacks. */
  checkRequest?(statement: RunJob): void;

  /** The id of the volume or the connection that the source is reached through, if there is one. */
  objectId(settings: Settings): number | undefined;
  /** The privileges that the pipe's owner needs, given that object. */
  privileges(settings: Settings, object: CatalogObject, catalog: Catalog): [CatalogObject | undefined, Privilege][];
  /** Whether the volume or connection now points at another location than the pipe's position refers to. */
  hasMoved?(settings: Settings, object: CatalogObject): boolean;
  summary(settings: Settings, catalog: Catalog): SourceSummary;
  /** The JSON of `pipe_latency`. */
  latency?(pipe: P, position: PipePosition | undefined, lags: ReadonlyMap<string, number>): object;
}

/** A source of records, which a query can scan and a load converts into one table. */
export interface Source<Syntax extends Scan = Scan, Settings extends SourceSettings = SourceSettings>
  extends PipeSource<Pipe<Settings>> {
  plan(scan: Syntax, names: NameScope, connectors: Connectors, notice: (message: string) => void): ScanPlan<Settings>;
  /** The job that follows the source from the pipe's stored position. It commits each batch with `commitBatch`. */
  follow(pipe: Pipe<Settings>, runtime: PipeRuntime): Job & Required<Pick<Job, 'perform'>>;
  readonly copyRules: CopyRules;
  /** A pipe's ON_ERROR if its COPY names none. */
  readonly onError: Load['onError'];
}

/** A converter that converts nothing, and only reports which fields the input has. */
export function sampler(transaction: Transaction): Converter<ObservedField[]> {
  const wanted = { names: [], expected: 0, lenient: true };
  return { transaction, wanted, convert: (input) => runSteps(transaction, input.sample()) };
}
