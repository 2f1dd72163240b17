/** What the catalog holds. These shapes are stored as JSON, so they are part of the data format. */
import type { IcebergSettings } from './iceberg.ts';
import type { Mirroring, MirrorSettings } from './mirrors.ts';

/** The version and the time of a commit. */
export interface CommitStamp {
  readonly version: number;
  /** Milliseconds since 1970. */
  readonly time: number;
}

/** A type that a column had. History keeps under it the old values that the present type cannot hold. */
export interface FormerType {
  /** How often the column had been retyped when it had this type. */
  readonly generation: number;
  readonly type: string;
  /** The type as a client writes it. */
  readonly declared: string;
  /** The commit that retyped the column. Absent inside that commit's transaction. */
  readonly until?: CommitStamp;
}

export interface Column {
  readonly id: number;
  readonly name: string;
  readonly type: string;
  readonly notNull?: boolean;
  /** Set for good where NOT NULL binds only the live rows, and the table's history may hold NULLs. */
  readonly hasPastNulls?: boolean;
  /** The user's text of the expression. */
  readonly default?: string;
  readonly comment?: string;
  readonly numbering?: Numbering;
  /** Set for a column that no query can name, though a change of it is a change of the row. */
  readonly hidden?: boolean;
  /** How often the column has been retyped. */
  readonly retyped?: number;
  readonly formerTypes?: readonly FormerType[];
  /** Set if the column was added with a non-constant default, which old row images lack. `until` is that commit. */
  readonly absent?: { readonly until?: CommitStamp };
  /** Format 1 overwrote a retyped column's history. The history is accurate from this commit on. */
  readonly rewrittenUntil?: CommitStamp;
  /** Set if the type was inferred from input and not declared. A load then rounds nothing and drops no leading zero. */
  readonly inferred?: boolean;
  /** Which numbers with too many decimals the column rounds, unless its type implies that. It refuses the others. */
  readonly rounds?: 'all' | 'computed' | 'none';
}

/** A serial or identity column. Its nth value is `start + n * step`, and the counter holds n. */
export interface Numbering {
  readonly form: 'serial' | 'always' | 'by default';
  readonly counter: number;
  readonly start: number;
  readonly step: number;
  /** What `start` was before any RESTART WITH. */
  readonly origin: number;
}

export interface UniqueKey {
  readonly name: string;
  readonly columnIds: readonly number[];
}

/** What CREATE INDEX made. A unique one is a key like any other, but not a constraint that ALTER TABLE can name. */
export interface Index extends UniqueKey {
  readonly unique?: boolean;
  /** The method and each column's order are kept only to be shown, as an index serves equality alone. */
  readonly method?: 'hash';
  readonly orders?: readonly string[];
}

export interface Check extends UniqueKey {
  /** The user's text of the condition, and its SQL over the physical columns. */
  readonly text: string;
  readonly sql: string;
  /** Whether the condition can stand inside TRY, which takes nothing volatile. */
  readonly canTry: boolean;
}

export type Privilege =
  | 'SELECT'
  | 'INSERT'
  | 'UPDATE'
  | 'DELETE'
  | 'TRUNCATE'
  | 'CONSUME'
  | 'READ'
  | 'WRITE'
  | 'USAGE'
  | 'CREATE'
  | 'CONNECT'
  | 'TEMPORARY'
  | 'EXECUTE';

export interface Grant {
  readonly role: string;
  readonly privilege: Privilege;
  /** For SELECT, the version that granted it. Absent until that commits. */
  readonly since?: number;
}

/** A grant that each new table, view or stream gets. With a `creator`, only if that role makes it. */
export interface FutureGrant extends Grant {
  readonly creator?: string;
}

export interface Identity {
  /** Set by a migration, until the server has brought its SQL up to date. */
  readonly outdated?: boolean;
  readonly id: number;
  /** Absent for schemas, connections, clusters and roles, which belong to the database. */
  readonly schemaId?: number;
  readonly name: string;
  readonly owner: string;
  /** Milliseconds since 1970. */
  readonly createdAt: number;
  readonly modifiedAt: number;
  readonly comment?: string;
  readonly grants?: readonly Grant[];
  /**
   * The earliest version that the owner may read: of a table's own past, or of what a view or a task reads. It is
   * absent unless the object was defined or handed over by someone who could not read all of that past.
   */
  readonly pastSince?: number;
  /** The objects that cannot be dropped while this one stands, its schema aside. */
  readonly dependsOn: readonly number[];
}

/** What a table name meant when a query was stored, so that later changes of name or columns do not alter it. */
export interface Binding {
  readonly path: readonly string[];
  /** Where the name stands in the query's text, and whether an alias follows it. */
  readonly at: number;
  readonly aliased: boolean;
  readonly id: number;
  readonly columns: readonly Pick<Column, 'id' | 'name'>[];
}

export interface StoredQuery {
  readonly text: string;
  readonly bindings: readonly Binding[];
}

export interface Schema extends Identity {
  readonly kind: 'schema';
  /** Whether its new tables are Iceberg tables unless they say otherwise. */
  readonly prefersIceberg?: boolean;
  readonly futureGrants?: readonly FutureGrant[];
}

/** The only database. It carries the privileges that belong to no schema. */
export interface Database extends Identity {
  readonly kind: 'database';
  readonly futureGrants?: readonly FutureGrant[];
}

export interface Role extends Identity {
  readonly kind: 'role';
  readonly login: boolean;
  readonly superuser: boolean;
  /** The verifier of the role's password, in Postgres's SCRAM-SHA-256 notation. */
  readonly verifier?: string;
  readonly memberOf: readonly string[];
  /** The version at which each committed membership began. */
  readonly joined?: readonly { readonly role: string; readonly since: number }[];
  /** The settings that the role's sessions start with. */
  readonly settings?: Readonly<Record<string, string>>;
}

interface StoredRows extends Identity {
  readonly columns: readonly Column[];
  /** The highest column id ever used, once the columns have changed. A dropped column's id is never used again. */
  readonly lastColumnId?: number;
  /** The names of its dropped columns, each with the commit that dropped it. A new column of that name lacks its past. */
  readonly droppedColumns?: readonly { readonly name: string; readonly until?: CommitStamp }[];
  readonly indexes?: readonly Index[];
  readonly retentionDays?: number;
  readonly iceberg?: IcebergSettings;
}

export interface Table extends StoredRows {
  readonly kind: 'table';
  /** Column ids of the primary key. */
  readonly key: readonly number[];
  readonly keyName?: string;
  /** Set for a volume's directory, which belongs to no schema and is read by the volume's name. */
  readonly volumeId?: number;
  /** Set for the copy of a table that takes a branch's writes. Its position is how far it has been merged. */
  readonly fork?: { readonly branchId: number; readonly tableId: number };
  readonly mirror?: Mirroring;
  readonly uniques?: readonly UniqueKey[];
  readonly checks?: readonly Check[];
  /** For a temporary table: whether it ends with the transaction that made it. */
  readonly dropsOnCommit?: boolean;
  /** Whether a load adds a column for a field that has none. */
  readonly evolves?: boolean;
  readonly rejectRetentionDays?: number;
}

export interface View extends Identity {
  readonly kind: 'view';
  readonly columns: readonly Column[];
  readonly query: StoredQuery;
}

export type Schedule =
  | { readonly kind: 'manual' }
  | { readonly kind: 'downstream' }
  | { readonly kind: 'lag'; readonly milliseconds: number; readonly text: string }
  | { readonly kind: 'interval'; readonly milliseconds: number; readonly text: string; readonly startAt?: number }
  | { readonly kind: 'once'; readonly startAt: number };

export interface DynamicTable extends StoredRows {
  readonly kind: 'dynamic table';
  /** Column ids that the query makes unique, such as its group key. They may hold NULL. */
  readonly key: readonly number[];
  readonly query: StoredQuery;
  readonly schedule: Schedule;
  readonly refreshMode: 'AUTO' | 'INCREMENTAL' | 'FULL';
  /** The zone that its query is computed in, if not UTC. */
  readonly timeZone?: string;
  /** Whether it was made as a materialized view, and is listed as one. */
  readonly materialized?: boolean;
  readonly cluster: string;
  readonly suspended: boolean;
}

export interface Stream extends Identity {
  readonly kind: 'stream';
  readonly tableId: number;
  readonly mode: 'STANDARD' | 'APPEND_ONLY';
  /** The column ids by which it pairs rows, if not the table's key. */
  readonly key?: readonly number[];
}

export type ConnectionSettings = Readonly<Record<string, string | undefined>>;

/** How to reach an external service. Its secret settings are kept apart, encrypted. */
export interface Endpoint {
  readonly type: 'KAFKA' | 'POSTGRES' | 'S3' | 'OSS' | 'COS' | 'API';
  readonly settings: ConnectionSettings;
  readonly sealed: string;
}

export interface Connection extends Identity {
  readonly kind: 'connection';
  readonly endpoint: Endpoint;
}

export interface Volume extends Identity {
  readonly kind: 'volume';
  /** Such as `s3://bucket/prefix/` or `file:///folder/`, ending in a slash. A managed volume has none. */
  readonly url?: string;
  readonly connectionId?: number;
  readonly recursive: boolean;
  /** Whether the directory has stopped following the volume's files. */
  readonly suspended?: boolean;
  readonly directory?: {
    readonly tableId: number;
    /** The time between listings. Absent if it is refreshed only by hand. */
    readonly listingSeconds?: number;
    readonly queue?: QueueReference;
    readonly cluster: string;
  };
}

export type EpochUnit = 's' | 'ms' | 'us' | 'ns';

/** How to read the input. What is absent is detected. */
export interface Format {
  /** For files, absent if each one's extension decides. */
  readonly type?: 'csv' | 'json' | 'parquet' | 'avro' | 'raw';
  /** For raw Kafka records: how to read `value` into JSON, if it is not to stay bytes. */
  readonly valueType?: 'json' | 'avro';
  /** The dialect whose defaults apply, if it is not Singdata's. */
  readonly dialect?: 'dremio';
  /** Never stored: set for Postgres's own COPY, where nothing is detected and every line is a row. */
  readonly postgres?: boolean;
  readonly header?: boolean;
  readonly skipLines?: number;
  readonly separator?: string;
  readonly lineEnd?: string;
  readonly quote?: string;
  readonly escape?: string;
  readonly nullTexts?: readonly string[];
  readonly emptyIsNull?: boolean;
  readonly trim?: boolean;
  readonly explodeArray?: boolean;
  readonly encoding?: string;
  readonly compression?: 'gzip' | 'zstd' | 'zlib' | 'none';
  readonly decimalMark?: '.' | ',';
  readonly epochUnit?: EpochUnit;
  readonly timeZone?: string;
  /** Patterns for strptime, of which any may match. */
  readonly dateFormat?: readonly string[];
  readonly timeFormat?: readonly string[];
  readonly timestampFormat?: readonly string[];
}

/** How one column of the input writes its values, as far as those values have shown it. A stated option overrules it. */
export interface Convention {
  readonly decimalMark?: '.' | ',';
  /** Set once the other mark is known to group digits. */
  readonly groupsDigits?: boolean;
  /** Patterns for strptime of the dates that do not start with the year. */
  readonly datePatterns?: readonly string[];
  readonly epochUnit?: EpochUnit;
}

/** By a column's key, followed for a part of a list, a map or a struct by its path. */
export type Conventions = Readonly<Record<string, Convention>>;

export type InputColumn = Pick<Column, 'name' | 'type' | 'inferred'>;

export interface Load {
  readonly tableId: number;
  /** The columns that the input fills, in order, each with the input's name for it. The others take their defaults. */
  readonly fills: readonly { readonly id: number; readonly field: string }[];
  /** Set if the statement gives those names. Otherwise they are the columns' own, and a column's new name fills it too. */
  readonly declaresFields?: boolean;
  /** Set when the statement lists no columns. A column with a higher id was added since, and is filled by name. */
  readonly openAfter?: number;
  /** By column id, the text of a value that every row takes. */
  readonly fixed?: Readonly<Record<number, string>>;
  readonly format: Format;
  /** A query of the input, which then has these columns. Its result fills by position. */
  readonly transform?: { readonly query: StoredQuery; readonly columns: readonly InputColumn[] };
  readonly onError: 'abort' | 'skip_file' | 'continue';
  /** Absent if the load appends. An envelope comes only with an upsert. */
  readonly writeMode?: 'upsert';
  readonly envelope?: 'debezium';
  /** How events that have no schema encode their decimals. */
  readonly decimalHandling?: 'precise' | 'string';
  /** What events have in place of an unchanged value, if it is not Debezium's default. */
  readonly placeholder?: string;
}

export interface KafkaInput {
  readonly kind: 'kafka';
  /** A connection's id, or what the positional form spelled out. */
  readonly via: number | Endpoint;
  readonly topics: readonly string[];
  /** The group to which offsets are mirrored. */
  readonly groupId?: string;
}

export interface FileInput {
  readonly kind: 'files';
  readonly volumeId: number;
  /** The volume's location when this was planned. */
  readonly volumeUrl?: string;
  /** Within the volume: empty, or ending in a slash. */
  readonly folder: string;
  readonly recursive: boolean;
}

export interface QueueReference {
  readonly provider: 'AWS_SQS' | 'ALICLOUD_MNS';
  readonly name: string;
}

export type KafkaSourceSettings = KafkaInput & { readonly batchSize: number };
export type FileSourceSettings = FileInput & {
  readonly purge: boolean;
  readonly lookbackDays: number;
  readonly queue?: QueueReference;
  /** With a queue: the time between the listings that find what it missed. */
  readonly listingSeconds?: number;
};

export type SourceSettings = KafkaSourceSettings | FileSourceSettings;

/** A pipe's table, volume or connection may have been dropped with FORCE. `dependsOn` has only those that stand. */
export interface Pipe<Settings extends SourceSettings = SourceSettings> extends Identity {
  readonly kind: 'pipe';
  readonly source: Settings;
  readonly load: Load;
  /** The user's text of the COPY INTO. */
  readonly statement: string;
  readonly intervalSeconds?: number;
  readonly delaySeconds?: number;
  readonly cluster: string;
  readonly paused: boolean;
}

/** A pipe that mirrors tables of PostgreSQL. */
export interface MirrorPipe extends Omit<Pipe, 'source' | 'load'> {
  readonly source: MirrorSettings;
  readonly load?: undefined;
}

export type AnyPipe = Pipe | MirrorPipe;

/** What a dropped mirror has yet to remove from its source. It has its own endpoint, as the connection may be gone too. */
export interface DroppedMirror extends Identity {
  readonly kind: 'dropped mirror';
  readonly endpoint: Endpoint;
  readonly source: Pick<MirrorSettings, 'slot' | 'publication'>;
  readonly suspended?: boolean;
}

export interface TrinoSettings {
  readonly url: string;
  /** Trino's name for this server's catalog. */
  readonly catalog: string;
  readonly user: string;
  /** Its password, encrypted. */
  readonly sealed?: string;
}

export interface Cluster extends Identity {
  readonly kind: 'vcluster';
  readonly maxConcurrency: number;
  /** Set if its queries and FULL refreshes run on Trino. */
  readonly trino?: TrinoSettings;
  readonly suspended: boolean;
}

export type TaskSchedule = { readonly text: string } & (
  | { readonly milliseconds: number }
  | { readonly cron: string; readonly zone: string }
);

/** Its statement's names are looked up at each run. `dependsOn` has its parent, and the streams that its condition asks about. */
export interface Task extends Identity {
  readonly kind: 'task';
  readonly statement: string;
  readonly condition?: string;
  readonly schedule?: TaskSchedule;
  readonly parentId?: number;
  /** The objects that the statement named at creation, to show the task in the pipeline's graph. */
  readonly reads: readonly number[];
  readonly writes: readonly number[];
  /** The settings of the session that created it, which decide what its statement means. */
  readonly settings: Readonly<Record<string, string>>;
  readonly cluster: string;
  readonly suspended: boolean;
}

/** A sink stores its position in the same form as a stream. */
export interface SinkFields extends Identity {
  readonly kind: 'sink';
  readonly tableId: number;
  readonly connectionId: number;
  readonly key?: readonly number[];
  /** What becomes of a change that can never be sent. By default the sink stops at it. */
  readonly onError?: 'abort' | 'continue';
  readonly cluster: string;
  readonly suspended: boolean;
}

export interface KafkaSink extends SinkFields {
  /** Format 1 had no other destination, and so no name for this one. */
  readonly into?: undefined;
  readonly topic: string;
}

export interface PostgresSink extends SinkFields {
  readonly into: 'postgres';
  readonly target: { readonly schema: string; readonly name: string };
  /** Set under SHOW_INITIAL_ROWS => false. The sink then touches only the rows that change, and never copies the table. */
  readonly changesOnly?: boolean;
}

export interface WebhookSink extends SinkFields {
  readonly into: 'webhook';
  /** The id of the column that is posted for each new row. Without it, every change is posted. */
  readonly body?: number;
}

export type Sink = KafkaSink | PostgresSink | WebhookSink;

export interface ExternalFunction extends Identity {
  readonly kind: 'function';
  /** Absent if it takes any arguments. */
  readonly parameters?: readonly string[];
  readonly returns: string;
  readonly connectionId: number;
  /** Below the connection's URL. */
  readonly path: string;
  readonly batchSize: number;
}

/** A branch shows every table as it was at `base`, until it writes to one and so gets a fork of it. */
export interface Branch extends Identity {
  readonly kind: 'branch';
  readonly base: number;
}

/** A table that can still be undropped. Its rows stay where they were, under its own id. */
export interface DroppedTable extends Identity {
  readonly kind: 'dropped table';
  readonly table: Table;
  readonly schemaName: string;
}

/** An object whose rows are stored, and so has a change feed. */
export type StoredTable = Table | DynamicTable;
export type CatalogObject =
  | Schema
  | Table
  | View
  | DynamicTable
  | Stream
  | Connection
  | Volume
  | AnyPipe
  | Cluster
  | Role
  | Database
  | Task
  | Sink
  | ExternalFunction
  | Branch
  | DroppedTable
  | DroppedMirror;
export type Kind = CatalogObject['kind'];
export type ObjectOf<K extends Kind> = Extract<CatalogObject, { kind: K }>;
