/** Fetches files, and reads those of one layout in one scan. A file that makes a scan fail is found by bisection. */

import { randomUUID } from 'node:crypto';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { explain, failedWith, present, type SqlError } from '../../../parser/error.ts';
import type { Format, Load } from '../../../storage/catalog/objects.ts';
import type { FileEntry, FileSource } from '../../../storage/connectors/files/files.ts';
import { siftCsv } from '../../../storage/formats/csv-sifting.ts';
import { jsonScan, typedJsonScan } from '../../../storage/formats/json.ts';
import { MAX_RECORD_BYTES, sizeText } from '../../../storage/formats/limits.ts';
import { METADATA_NAMES } from '../../../storage/formats/path-fields.ts';
import { type FileLayout, type FileToStage, prepareFile } from '../../../storage/formats/staged-file.ts';
import { badFile, readHead } from '../../../storage/formats/staging.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import {
  csvInput,
  type FileOrigins,
  isInputFault,
  jsonInput,
  type LoadInput,
  type RegularScan,
  withFolderFields,
} from '../loader/inputs.ts';
import { RegularRecords } from '../loader/regular-records.ts';
import type { Converter } from '../source.ts';
import { eventsInput } from './events-input.ts';
import { inPathOrder } from './order.ts';
import { parquetInput, parquetSchemas } from './parquet-input.ts';
import { areRegular } from './regular-files.ts';

export const AT_ONCE = 16;
const BATCH_FILES = 1000;
const BATCH_BYTES = 128 * 2 ** 20;
/** Removing a file of this size takes milliseconds, for which the load does not wait. */
const SLOW_REMOVAL_BYTES = 16 * 2 ** 20;
/** With many files that are smaller than this, opening each once more costs more than the typed reader saves. */
const WORTH_CHECKING_BYTES = 128 * 2 ** 10;

interface StagedFile {
  readonly file: FileEntry;
  readonly path: string;
  readonly layout: FileLayout;
}

export interface FilesRead<T> {
  /** A file's index in its group is its part number in the group's result. */
  readonly groups: readonly { readonly files: readonly FileEntry[]; readonly layout: FileLayout; readonly result: T }[];
  readonly unreadable: readonly { readonly file: FileEntry; readonly reason: string }[];
  /** The files that were replaced or removed since they were listed, and those that `narrow` skipped. */
  readonly gone: readonly FileEntry[];
}

export type FilePart = Pick<FileToStage, 'size' | 'continues'>;

export interface ReadOptions {
  readonly format: Format;

  readonly stagingDir: string;
  /**
   * Lets Parquet files stay staged until the transaction ends, to be read straight into the table. Set it only if a
   * damaged file fails the whole load.
   */
  readonly mayLinger?: boolean;
  /** Cuts a fetched copy down to the part to read, or gives undefined to have none of it read. */
  readonly narrow?: (file: FileEntry, path: string) => Promise<FilePart | undefined>;
}

/** Splits files into batches that are staged, and that a pipe commits, together. An upsert takes them in order of path. */
export function inBatches(files: readonly FileEntry[], load?: Load): FileEntry[][] {
  const batches: FileEntry[][] = [];
  let bytes = Infinity;
  for (const file of load?.writeMode ? inPathOrder(files) : files) {
    bytes += file.size;
    if (bytes > BATCH_BYTES || batches.at(-1)?.length === BATCH_FILES) {
      batches.push([]);
      bytes = file.size;
    }
    batches.at(-1)?.push(file);
  }
  return batches;
}

/** With `keepsOrder`, only neighbours share a group. */
function groupedBy<T>(items: readonly T[], keyOf: (item: T) => unknown, keepsOrder: boolean): T[][] {
  const groups = new Map<unknown, T[]>();
  let [run, last]: [number, unknown] = [0, undefined];
  for (const item of items) {
    const own = keyOf(item);
    if (own !== last) [run, last] = [run + 1, own];
    const key = keepsOrder ? run : own;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return [...groups.values()];
}

/** Splits Parquet files by schema, because one scan would cast every file to the first one's types. */
async function bySchema(
  transaction: Transaction,
  group: readonly StagedFile[],
  keepsOrder: boolean,
): Promise<(readonly StagedFile[])[]> {
  if (group.length === 1 || group[0]?.layout.type !== 'parquet') return [group];
  const schemas = await parquetSchemas(
    transaction,
    group.map(({ path }) => path),
  );
  return groupedBy(group, ({ path }) => schemas.get(path), keepsOrder);
}

/** A date with its year last, a count since 1970, or a quoted number with a comma. */
const LOCAL_VALUE = /(?:\d[./-]|[a-z]{3}[ -]|\d, )\d{4}\b|(?<![\d.])\d{10}|"[-\d. ]+,\d/i;

/** Guesses from a file's start that no value needs a convention. A wrong guess costs only a second conversion. */
async function looksStandard({ path, layout }: StagedFile): Promise<boolean> {
  if (layout.type === 'parquet' || (layout.type === 'csv' && layout.separator !== ',')) return false;
  return !LOCAL_VALUE.test((await readHead(path, 16_384)).bytes.toString('latin1'));
}

/** The typed reader gives no record's text, so it cannot serve a load that may reject a row after converting it. */
async function regularScan(
  { transaction, regularTarget: target }: Converter<unknown>,
  group: readonly StagedFile[],
): Promise<RegularScan | undefined> {
  const [{ layout }, staged] = [present(group[0]), group.map(({ path }) => path)];
  const bytes = group.reduce((sum, { file }) => sum + file.size, 0);
  if (group.length > AT_ONCE && bytes < group.length * WORTH_CHECKING_BYTES) return undefined;
  if (layout.type !== 'json' || layout.shape !== 'lines' || !target || target.shape.keepsRaw) return undefined;
  const records = RegularRecords.of(target, [...(layout.folders ?? []), ...METADATA_NAMES]);
  if (!records || !(await areRegular(staged, records, transaction.signal))) return undefined;
  return { records, alone: typedJsonScan(staged, records.columns) };
}

async function inputOf(
  { transaction, upsertTarget }: Converter<unknown>,
  url: string,
  group: readonly StagedFile[],
  format: Format,
  lingers: boolean,
  regular?: RegularScan,
): Promise<LoadInput> {
  const [{ layout, file }, staged] = [present(group[0]), group.map(({ path }) => path)];
  const paths: FileOrigins = {
    origins: group.map(({ file }) => ({ url: url + file.path, modifiedAt: file.modifiedAt })),
    folders: layout.folders,
    file: 'part',
    linesBefore: layout.linesBefore,
    looksStandard: await looksStandard(present(group[0])),
  };
  if (upsertTarget?.load.envelope && layout.type === 'json')
    return eventsInput(transaction, jsonScan(staged, layout.shape, layout.hasMarks), upsertTarget, paths);
  const input =
    layout.type === 'csv'
      ? csvInput(staged, layout, format, paths)
      : layout.type === 'parquet'
        ? await parquetInput(transaction, staged, format, lingers, paths)
        : jsonInput(
            `SELECT *, CAST(NULL AS VARCHAR) AS flaw FROM (${jsonScan(staged, layout.shape, layout.hasMarks)})`,
            { ...format, type: 'json' },
            { keepsText: true, paths, regular },
          );
  return withFolderFields({ ...input, doubts: layout.doubts }, paths, file.path);
}

function inFileTerms(error: SqlError, group: readonly StagedFile[]): string {
  if (error.message.includes('maximum_object_size'))
    return `the file has a record longer than ${sizeText(MAX_RECORD_BYTES)}, the limit`;
  const text = error.condition === 'bad_copy_file_format' ? explain(error) : error.message;
  return group.reduce((all, { path, file }) => all.replaceAll(path, file.path), text);
}

/**
 * Converts each group of files while they are staged. Call it before the transaction begins if you can: it then
 * holds no snapshot, and an unreadable file cannot abort it.
 */
export async function readFiles<T>(
  converter: Converter<T>,
  source: Pick<FileSource, 'url' | 'fetch'>,
  files: readonly FileEntry[],
  { format, stagingDir, mayLinger, narrow }: ReadOptions,
): Promise<FilesRead<T>> {
  const { transaction, wanted } = converter;
  const [{ signal }, keepsOrder] = [transaction, converter.upsertTarget !== undefined];
  const folder = join(stagingDir, randomUUID());
  const lingers = mayLinger === true && format.type === 'parquet';
  const read = {
    groups: [] as FilesRead<T>['groups'][number][],
    unreadable: [] as FilesRead<T>['unreadable'][number][],
    gone: [] as FileEntry[],
  };
  const failures: unknown[] = [];
  const stage = async (file: FileEntry, index: number): Promise<StagedFile[]> => {
    // The copy gets a generated name, as DuckDB would take brackets or stars in the file's own for a pattern.
    const path = join(folder, `${index}.staged`);
    try {
      if (failures.length > 0) return [];
      signal?.throwIfAborted();
      if (file.fault) throw badFile(`the file cannot be read: ${file.fault}`);
      const part: FilePart | false | undefined =
        (await source.fetch(file, path, signal)) && (narrow ? await narrow(file, path) : { size: file.size });
      const reading = { url: source.url + file.path, format, wanted, sifts: transaction.started };
      if (part) {
        const layout = await prepareFile(path, { ...reading, ...part }, signal);
        return [{ file, path, layout: { ...layout, doubts: part.continues?.doubts } }];
      }
      read.gone.push(file);
    } catch (error) {
      if (failedWith(error, 'bad_copy_file_format')) read.unreadable.push({ file, reason: explain(error) });
      else failures.push(error);
    }
    return [];
  };
  const convert = async (group: readonly StagedFile[]): Promise<T> => {
    const input = (regular?: RegularScan) => inputOf(converter, source.url, group, format, lingers, regular);
    const regular = await regularScan(converter, group);
    try {
      if (regular) return await converter.convert(await input(regular));
    } catch (error) {
      // The typed reader takes 32 MB for each thread, however small the files are.
      if (!failedWith(error, 'out_of_memory') || transaction.failed) throw error;
    }
    return converter.convert(await input());
  };
  // CSV without quotes is sifted only once a scan of it has failed.
  const scan = async (group: readonly StagedFile[], isAlike: boolean, isSifted = false): Promise<void> => {
    try {
      const kinds = isAlike ? [group] : await bySchema(transaction, group, keepsOrder);
      if (kinds.length === 1)
        return void read.groups.push({
          files: group.map(({ file }) => file),
          layout: present(group[0]).layout,
          result: await convert(group),
        });
      for (const kind of kinds) await scan(kind, true);
    } catch (error) {
      if (!isInputFault(error)) throw error;
      const [first, second] = group;
      if (transaction.failed) {
        if (error.message.startsWith('could not load')) throw error;
        const culprit = group.find(({ path }) => error.message.includes(path)) ?? (second ? undefined : first);
        throw badFile(`could not load ${source.url}${culprit?.file.path ?? ''}: ${inFileTerms(error, group)}`);
      }
      if (!isSifted && first?.layout.type === 'csv' && error.condition !== 'bad_copy_file_format') {
        const { layout } = first;
        await pLimit(AT_ONCE).map(group, ({ path }) => siftCsv(path, layout, undefined, signal));
        return scan(group, true, true);
      }
      if (!second) return void read.unreadable.push({ file: present(first).file, reason: inFileTerms(error, group) });
      await scan(group.slice(0, group.length >> 1), isAlike, true);
      await scan(group.slice(group.length >> 1), isAlike, true);
    }
  };
  await mkdir(folder);
  try {
    const staged = (await pLimit(AT_ONCE).map(files, stage)).flat();
    if (failures.length > 0) throw failures[0];
    for (const group of groupedBy(staged, ({ layout }) => JSON.stringify(layout), keepsOrder)) await scan(group, false);
    return read;
  } finally {
    const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
    if (lingers) transaction.atEnd(remove);
    else if (files.some(({ size }) => size > SLOW_REMOVAL_BYTES)) remove().catch(() => {});
    else await remove();
  }
}
