/**
 * The ledger lists every file of every Iceberg table, and the file and position of each row image. It commits with the
 * publisher's position, so no Iceberg file is ever read back.
 */
import { quoteRow } from '../../parser/quote.ts';
import type { Row } from '../engine/engine.ts';
import { BORN, META, ROW, WRITE } from '../layout/layout.ts';

/** The statistics of a file's columns, by field id. Bounds are in hex. */
export type ColumnStatistics = Readonly<
  Record<
    number,
    {
      readonly size: number;
      readonly values: number;
      readonly nulls: number;
      readonly nans?: number;
      readonly lower?: string;
      readonly upper?: string;
    }
  >
>;

interface LedgerFile {
  readonly id: number;
  readonly path: string;
  readonly size: number;
  readonly records: number;
  /** The sequence number of the snapshot that added it. */
  readonly added: number;
}

interface ManifestEntry extends LedgerFile {
  readonly snapshotId: number;
  readonly partition: readonly (string | null)[];
  readonly statistics: ColumnStatistics;
}

export interface DataFile extends ManifestEntry {
  readonly content: 'data';
  /** The least and the greatest write id among its rows. */
  readonly writes: readonly [number, number];
  readonly shownPartition: string;
}

/** A data file has at most one delete file, which lists all of its deleted rows. */
export interface DeleteFile extends ManifestEntry {
  readonly content: 'deletes';
  readonly dataId: number;
}

export type ContentFile = DataFile | DeleteFile;

export interface Manifest extends LedgerFile {
  readonly content: 'manifest';
  readonly of: ContentFile['content'];
  readonly snapshotId: number;
  readonly fileIds: readonly number[];
  readonly oldest: number;
  /** The numbers of files and rows with each status: existing, added and deleted. */
  readonly counts: readonly (readonly [files: number, rows: number])[];
}

export type LedgerEntry = ContentFile | Manifest | (LedgerFile & { readonly content: 'list' | 'metadata' });

/** A file that left its lineage's newest snapshot. Snapshots from sequence `added` to before `removed` need it. */
export interface RetiredFile extends Pick<LedgerEntry, 'id' | 'content' | 'path' | 'added'> {
  readonly lineageId: number;
  readonly removed: number;
}

type RunSql = (sql: string) => Promise<Row[]>;

export function among(column: string, files: readonly { readonly id: number }[]): string {
  const ids = files.map(({ id }) => id).sort((a, b) => a - b);
  return ids.length > 0 ? `(${column} BETWEEN ${ids[0]} AND ${ids.at(-1)} AND ${column} IN (${ids}))` : 'false';
}

export async function liveEntries(rows: RunSql, publication: number, lineageId: number): Promise<LedgerEntry[]> {
  const found = await rows(
    `SELECT details FROM ${META.icebergFiles} WHERE publication = ${publication} AND line = ${lineageId} AND removed IS NULL ORDER BY file`,
  );
  return found.map(({ details }) => JSON.parse(String(details)) as LedgerEntry);
}

/** With `all`, the live files are included, with `removed` set to Infinity. */
export async function retiredEntries(rows: RunSql, publication: number, all = false): Promise<RetiredFile[]> {
  const found = await rows(`SELECT file, content, path, line, added, removed FROM ${META.icebergFiles}
    WHERE publication = ${publication}${all ? '' : ' AND removed IS NOT NULL'}`);
  return found.map((row) => ({
    id: Number(row.file),
    content: row.content as LedgerEntry['content'],
    path: String(row.path),
    lineageId: Number(row.line),
    added: Number(row.added),
    removed: Number(row.removed ?? Infinity),
  }));
}

export function addEntries(publication: number, lineageId: number, entries: readonly LedgerEntry[]): string[] {
  const rows = entries.map((entry) =>
    quoteRow([
      publication,
      lineageId,
      entry.id,
      entry.content,
      entry.path,
      entry.size,
      entry.records,
      entry.added,
      null,
      JSON.stringify(entry),
    ]),
  );
  return rows.length > 0 ? [`INSERT INTO ${META.icebergFiles} VALUES ${rows.join(', ')}`] : [];
}

function forgetRows(files: readonly Pick<LedgerEntry, 'id' | 'content'>[]): string[] {
  const data = files.filter(({ content }) => content === 'data');
  return data.length > 0
    ? [META.icebergRows, META.icebergDead].map((table) => `DELETE FROM ${table} WHERE ${among('file', data)}`)
    : [];
}

export function retireEntries(entries: readonly LedgerEntry[], sequence: number): string[] {
  if (entries.length === 0) return [];
  return [
    `WITH gone AS MATERIALIZED (DELETE FROM ${META.icebergFiles} WHERE ${among('file', entries)} RETURNING *)
      INSERT INTO ${META.icebergFiles} SELECT * REPLACE (${sequence} AS removed, NULL AS details) FROM gone`,
    ...forgetRows(entries),
  ];
}

export function forgetEntries(entries: readonly RetiredFile[]): string[] {
  return [
    `DELETE FROM ${META.icebergFiles} WHERE ${among('file', entries)}`,
    ...forgetRows(entries.filter(({ removed }) => removed === Infinity)),
  ];
}

/** A run of rows never crosses a multiple of this power of two, so that a join finds it by equality. */
const BLOCK_BITS = 10;

/** Returns a query of `images`, which has the hidden columns, with each row's `file` and `pos` among `files`. */
export function withFilePositions(images: string, files: readonly DataFile[]): string {
  return `SELECT image.*, run.file, image.${ROW} - run.shift AS pos FROM (${images}) image
    JOIN (FROM ${META.icebergRows} WHERE ${among('file', files)}) run ON image.${WRITE} = run.write_id AND image.${BORN} = run.born
      AND image.${ROW} >> ${BLOCK_BITS} = run.low >> ${BLOCK_BITS} AND image.${ROW} BETWEEN run.low AND run.high`;
}

/**
 * Returns a query of row positions in their stored form, runs of consecutive ordinals. `rows` gives `file`, `write_id`,
 * `born`, `ordinal` and `pos`. A run with a gap would cover rows that lie elsewhere, so its rows are stored singly.
 */
export async function runsOf(run: (sql: string) => Promise<number>, rows: string, runs: string): Promise<string> {
  const keyed = `(SELECT *, ordinal >> ${BLOCK_BITS} AS block, ordinal - pos AS shift FROM (${rows}))`;
  await run(`CREATE TEMP TABLE ${runs} AS SELECT file, write_id, born, block, shift, min(ordinal) AS low, max(ordinal) AS high,
    count(*) = max(ordinal) - min(ordinal) + 1 AS is_whole FROM ${keyed} GROUP BY ALL`);
  const whole = `SELECT file, write_id, born, low, high, shift FROM ${runs}`;
  if ((await run(`DELETE FROM ${runs} WHERE NOT is_whole`)) === 0) return whole;
  return `${whole} UNION ALL SELECT file, write_id, born, ordinal, ordinal, shift
    FROM ${keyed} ANTI JOIN ${runs} USING (file, write_id, born, block, shift)`;
}
