/** Which of a volume's files a statement means. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SqlError } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import type { FileScan } from '../../../parser/tree/copy.ts';
import { type FileEntry, type FileSource, holdsData } from '../../../storage/connectors/files/files.ts';
import { SETTLE_MS } from '../../../storage/connectors/files/folder.ts';
import { tempTableOf } from '../../../storage/records/loads.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';

/** `isWanted` applies to a listing. A file that is named is taken whatever its name. */
export async function chooseFiles(
  transaction: Transaction,
  files: FileSource,
  scan: FileScan,
  isWanted: (file: FileEntry) => boolean = holdsData,
): Promise<FileEntry[]> {
  const { signal } = transaction;
  const found = scan.files ? [] : (await files.list(signal)).filter(isWanted);
  for (const path of new Set(scan.files?.map((each) => each.replace(/^\/+/, '')))) {
    const file = await files.find(path, signal);
    if (!file) throw new SqlError('undefined_file', `there is no file ${files.url}${path}`);
    if (file.size > 0 || isWanted(file)) found.push(file);
  }
  if (scan.pattern === undefined) return found;
  // DuckDB's regular expressions take linear time, whatever the pattern. Dremio's form matches the relative path.
  const names = await tempTableOf(
    transaction,
    ['place', 'name'],
    found.map(({ path }, i) => [i, scan.dialect === 'dremio' ? path : files.url + path]),
  );
  const matches = await transaction.rows(
    `SELECT place FROM ${names} WHERE regexp_matches(name, ${quoteText(scan.pattern)})`,
  );
  const chosen = new Set(matches.map((row) => Number(row.place)));
  return found.filter((_, i) => chosen.has(i));
}

export function stillChanging({ path }: FileEntry): SqlError {
  return new SqlError('object_in_use', `the file ${path} is still being written`, {
    hint: 'Try again once it is complete.',
  });
}

/** Waits briefly for local files to stop changing, since one that has only just changed may be half written. */
export async function afterSettling(
  choose: () => Promise<FileEntry[]>,
  signal: AbortSignal | undefined,
): Promise<FileEntry[]> {
  const deadline = Date.now() + 2 * SETTLE_MS;
  let files = await choose();
  const paths = new Set(files.map((file) => file.path));
  while (files.some((file) => !file.settled) && Date.now() < deadline) {
    await sleep(SETTLE_MS / 10);
    signal?.throwIfAborted();
    files = (await choose()).filter((file) => paths.has(file.path));
  }
  return files;
}

/** Chooses files for a statement, which reads each whole. Fails if one keeps changing or is open for writing. */
export async function settledFiles(transaction: Transaction, files: FileSource, scan: FileScan): Promise<FileEntry[]> {
  const chosen = await afterSettling(async () => {
    const found = await chooseFiles(transaction, files, scan);
    const open = await files.beingWritten?.(found);
    return found.map((file) => (open?.has(file) ? { ...file, settled: false } : file));
  }, transaction.signal);
  const growing = chosen.find((file) => !file.settled);
  if (growing) throw stillChanging(growing);
  return chosen;
}
