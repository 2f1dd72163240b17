/** COPY INTO, run by hand. */
import { setTimeout as sleep } from 'node:timers/promises';
import { explain, SqlError, unsupported } from '../../parser/error.ts';
import { emptyRows } from '../../parser/printer.ts';
import { quoteRow, quoteText } from '../../parser/quote.ts';
import type { CopyInto, CopySource } from '../../parser/statement.ts';
import { loadTarget, planCopy } from '../../planner/loads/copy.ts';
import { resolve } from '../../planner/names.ts';
import { type FileEntry, type FileSource, holdsData } from '../../storage/sources/files.ts';
import { SETTLE_MS } from '../../storage/sources/folder.ts';
import type { OpenVolume } from '../../storage/sources/volume.ts';
import type { Transaction } from '../../storage/transaction.ts';
import { readFiles, writeFiles } from '../ingest/load-files.ts';
import type { Call, Completion } from './call.ts';

export const COPY_RESULT = emptyRows([
  { name: 'file', type: 'VARCHAR' },
  { name: 'status', type: 'VARCHAR' },
  { name: 'rows_loaded', type: 'BIGINT' },
  { name: 'first_error', type: 'VARCHAR' },
]);
const STATUS = {
  LOADED: 'SUCCESS',
  PARTIALLY_LOADED: 'PARTIALLY_LOADED',
  LOAD_FAILED: 'LOADED_FAILED',
  DUPLICATE: 'DUPLICATE',
} as const;

async function chooseFiles(
  transaction: Transaction,
  files: FileSource,
  recursive: boolean,
  source: Extract<CopySource, { kind: 'volume' }>,
): Promise<FileEntry[]> {
  const listing = await files.list(transaction.signal);
  if (source.files) {
    return [...new Set(source.files)].flatMap((path) => {
      const file = listing.find((each) => each.path === path);
      if (!file) throw new SqlError('undefined_file', `there is no file ${files.url}${path}`);
      return file.size > 0 ? [file] : [];
    });
  }
  const folder = source.subdirectory?.replace(/^\/|\/$/g, '').replace(/(.)$/, '$1/') ?? '';
  const found = listing.filter(
    (file) => holdsData(file) && file.path.startsWith(folder) && (recursive || !file.path.includes('/', folder.length)),
  );
  if (source.pattern === undefined || found.length === 0) return found;
  // DuckDB's regular expressions take linear time, whatever the user wrote.
  const urls = found.map((file, i) => quoteRow([i, files.url + file.path])).join(', ');
  const matches = await transaction.rows(
    `SELECT i FROM (VALUES ${urls}) AS files(i, url) WHERE regexp_matches(url, ${quoteText(source.pattern)})`,
  );
  const chosen = new Set(matches.map((row) => Number(row.i)));
  return found.filter((_, i) => chosen.has(i));
}

/** A local file that changed a moment ago may be half written, so it is given time to show that it is not. */
async function onceSettled(choose: () => Promise<FileEntry[]>, signal: AbortSignal | undefined): Promise<FileEntry[]> {
  const first = await choose();
  const deadline = Date.now() + 2 * SETTLE_MS;
  const paths = new Set(first.map((file) => file.path));
  for (let files = first; ; files = (await choose()).filter((file) => paths.has(file.path))) {
    const growing = files.find((file) => !file.settled);
    if (!growing) return files;
    if (Date.now() > deadline) throw stillChanging(growing.path);
    await sleep(SETTLE_MS / 10);
    signal?.throwIfAborted();
  }
}

function stillChanging(path: string): SqlError {
  return new SqlError('object_in_use', `the file ${path} is still being written`, {
    hint: 'Run the COPY again once it is complete.',
  });
}

export async function copyInto(
  call: Call,
  statement: CopyInto,
  openVolume: OpenVolume,
  stagingDir: string,
): Promise<Completion> {
  const { transaction } = call;
  const { source } = statement;
  if (source.kind === 'kafka')
    throw unsupported('COPY INTO from Kafka outside a pipe', { hint: 'Write CREATE PIPE name AS COPY INTO ...' });
  const { catalog } = transaction;
  const { load, purge } = planCopy(call.names(catalog), statement, 'abort', call.notice);
  const target = await loadTarget(call.binder(catalog), load);
  const volume = resolve(call.names(catalog), source.volume, 'volume');
  const reachesDown = source.subdirectory !== undefined || source.files?.some((path) => path.includes('/'));
  const open = (): Promise<FileSource> =>
    openVolume({ ...volume, recursive: volume.recursive || reachesDown === true }, catalog);
  const files = await open();
  try {
    const chosen = await onceSettled(
      () => chooseFiles(transaction, files, volume.recursive, source),
      transaction.signal,
    );
    if (chosen.length === 0) call.notice(`there are no files to load in ${files.url}`);
    const read = await readFiles(transaction, target, files, chosen, stagingDir);
    const changed = chosen.find((file, i) => read[i]?.file !== file);
    if (changed) throw stillChanging(changed.path);
    await transaction.prepare(() => ({ locks: [{ id: load.tableId, mode: 'shared' }] }));
    if (transaction.catalog.find(load.tableId) !== target.table)
      throw new SqlError('serialization_failure', 'the table was changed while its files were being read');
    const outcomes = await writeFiles(transaction, target, files.url, read);
    if (purge)
      transaction.afterCommit(() =>
        purgeAll(
          open,
          outcomes.filter(({ status }) => status === 'LOADED').map(({ file }) => file),
          call,
        ),
      );
    const rows = outcomes.map(({ file, status, loaded, error }) =>
      quoteRow([files.url + file.path, STATUS[status], loaded, error]),
    );
    return {
      tag: `COPY ${outcomes.reduce((sum, { loaded }) => sum + loaded, 0)}`,
      rows: rows.length > 0 ? `${COPY_RESULT} UNION ALL VALUES ${rows.join(', ')}` : COPY_RESULT,
    };
  } finally {
    files.close();
  }
}

async function purgeAll(
  open: () => Promise<FileSource>,
  loaded: readonly FileEntry[],
  { notice }: Call,
): Promise<void> {
  let files: FileSource | undefined;
  try {
    files = await open();
    for (const file of loaded) await files.purge(file);
  } catch (error) {
    notice({ severity: 'WARNING', message: `the files were loaded, but not all were purged: ${explain(error)}` });
  } finally {
    files?.close();
  }
}
