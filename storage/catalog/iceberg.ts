/** What is stored about a table's Iceberg form. These shapes are JSON, so they are part of the data format. */

export interface Partitioning {
  readonly columnId: number;
  /** As Iceberg spells it: `identity`, `day`, `bucket[16]`. */
  readonly transform: string;
}

/** The settings that are in the catalog. A new location or partitioning makes a new Iceberg table, with another id. */
export interface IcebergSettings {
  /** Identifies the publisher's position, job and files. No catalog object has this id. */
  readonly id: number;
  readonly uuid: string;
  /** Absent for a folder in the data directory. */
  readonly home?: { readonly volumeId: number; readonly folder: string };
  readonly partitions: readonly Partitioning[];
  readonly intervalMs?: number;
  readonly snapshotsKept?: number;
  readonly snapshotDays?: number;
  readonly paused?: boolean;
}

/** These three are written into Iceberg's metadata as they are. */
export type FieldType =
  | string
  | {
      readonly type: 'list';
      readonly 'element-id': number;
      readonly element: FieldType;
      readonly 'element-required': false;
    }
  | {
      readonly type: 'map';
      readonly 'key-id': number;
      readonly key: FieldType;
      readonly 'value-id': number;
      readonly value: FieldType;
      readonly 'value-required': false;
    }
  | { readonly type: 'struct'; readonly fields: readonly IcebergField[] };

export interface IcebergField {
  readonly id: number;
  readonly name: string;
  readonly required: boolean;
  readonly type: FieldType;
  readonly doc?: string;
}

export interface PartitionField {
  readonly 'source-id': number;
  readonly 'field-id': number;
  readonly name: string;
  readonly transform: string;
}

export interface IcebergSchema {
  readonly type: 'struct';
  readonly 'schema-id': number;
  readonly fields: readonly IcebergField[];
}

/** How a table's rows become Parquet. Each `sql` reads the physical columns. */
export interface IcebergLayout {
  readonly columns: readonly { readonly field: IcebergField; readonly sql: string }[];
  /** `sql` gives a value as text: a number of days, microseconds or units of scale, hex for bytes, or the string itself. */
  readonly partitions: readonly { readonly field: PartitionField; readonly type: string; readonly sql: string }[];
}

/** The lineage of main or of one branch: a sequence of snapshots with files of its own. */
export interface BranchLineage {
  readonly id: number;
  /** 0 for main. */
  readonly branchId: number;
  /** The table or fork that the lineage shows, and at which version. */
  readonly tableId: number;
  readonly version: number;
  readonly snapshotId: number;
  readonly schemaId: number;
}

export interface IcebergSnapshot extends Pick<BranchLineage, 'tableId' | 'version' | 'schemaId' | 'branchId'> {
  readonly id: number;
  readonly parentId?: number;
  readonly lineId: number;
  readonly sequence: number;
  readonly time: number;
  /** The path of its manifest list. */
  readonly list: string;
  readonly summary: Readonly<Record<string, string>>;
}

/** The publisher's position. It holds all that Iceberg's metadata file says. */
export interface Publication {
  readonly kind: 'iceberg';
  readonly settings: Pick<IcebergSettings, 'uuid' | 'home'>;
  /** The URL that its paths are relative to, ending in a slash. */
  readonly location: string;
  readonly sequence: number;
  readonly time: number;
  /** By column, the first of its field ids; and the highest id used. */
  readonly fieldIds: Readonly<Record<string, number>>;
  readonly lastFieldId: number;
  /** The last schema is the current one. */
  readonly schemas: readonly IcebergSchema[];
  readonly spec: readonly PartitionField[];
  readonly lines: readonly BranchLineage[];
  /** Each branch's snapshot. One that has changed nothing shares a snapshot of main's. */
  readonly refs: readonly { readonly branchId: number; readonly name: string; readonly snapshotId: number }[];
  readonly snapshots: readonly IcebergSnapshot[];
  /** The metadata files that are kept, the current one last. */
  readonly metadata: readonly { readonly path: string; readonly time: number }[];
  /** When the publisher last looked for files that a crash left behind. */
  readonly sweptAt: number;
}
