/** Chooses the data files that a compaction rewrites. */
import type { DataFile } from './ledger.ts';

const MB = 2 ** 20;
export const TARGET_FILE_MB = 512;
/** A file smaller or larger than these fractions of the target size is worth rewriting. The values are Dremio's. */
export const [SMALL_SHARE, LARGE_SHARE] = [0.24, 1.8];
const MERGE_AT = 8;
const MOST_DEAD = 0.25;
/** The engine keeps a hundred partitions' files open. Beyond that it would start a second file for some. */
const MOST_PARTITIONS = 64;

export interface CompactionSizes {
  readonly targetMb: number;
  readonly leastMb: number;
  readonly mostMb: number;
  readonly leastFiles: number;
}

export type CompactionPolicy = (
  partition: readonly DataFile[],
  deadRows: (file: DataFile) => number,
) => readonly DataFile[];

/** For OPTIMIZE: files of the wrong size if there are enough of them, and any that has deleted rows. */
export function optimizePolicy({ leastMb, mostMb, leastFiles }: CompactionSizes): CompactionPolicy {
  return (files, deadRows) => {
    const isUrgent = (file: DataFile): boolean => deadRows(file) > 0 || file.size > mostMb * MB;
    const chosen = files.filter((file) => isUrgent(file) || file.size < leastMb * MB);
    return chosen.length >= Math.max(2, leastFiles) || chosen.some(isUrgent) ? chosen : [];
  };
}

/**
 * For automatic compaction: files with many deleted rows, and the smallest files, up to one larger than their sum. A
 * row is then rewritten only when its file doubles, and a partition's file count is about logarithmic in its size.
 */
export const automaticPolicy: CompactionPolicy = (files, deadRows) => {
  const small: DataFile[] = [];
  let total = 0;
  for (const file of files
    .filter(({ size }) => size < SMALL_SHARE * TARGET_FILE_MB * MB)
    .sort((a, b) => a.size - b.size)) {
    if (small.length >= MERGE_AT && file.size > total) break;
    if (small.length > 0 && file.size > Math.max(2 * total, MB)) [small.length, total] = [0, 0];
    small.push(file);
    total += file.size;
  }
  return files.filter(
    (file) => deadRows(file) >= MOST_DEAD * file.records || (small.length >= MERGE_AT && small.includes(file)),
  );
};

/** The files of as many partitions as one pass can take. */
export function chooseFiles(
  files: readonly DataFile[],
  deadRows: (file: DataFile) => number,
  choose: CompactionPolicy,
): DataFile[] {
  const partitions = new Map<string, DataFile[]>();
  for (const file of files) {
    const key = JSON.stringify(file.partition);
    partitions.set(key, [...(partitions.get(key) ?? []), file]);
  }
  const chosen = [...partitions.values()].map((partition) => choose(partition, deadRows));
  return chosen
    .filter(({ length }) => length > 0)
    .slice(0, MOST_PARTITIONS)
    .flat();
}
