/** Loads files into a table, for COPY INTO and for pipes alike. */
import { explain, failedWith, SqlError } from '../../parser/error.ts';
import { type Converted, judge, type LoadTarget, type Verdict } from '../../planner/loads/load.ts';
import { type FileOutcome, recordFileRejects, recordLoad, recordUnreadable } from '../../storage/load-records.ts';
import type { FileEntry, FileSource } from '../../storage/sources/files.ts';
import type { Transaction } from '../../storage/transaction.ts';
import { runSteps } from '../run-steps.ts';
import { readFile } from './read-input.ts';

/** A file's converted rows, or why it has none. */
export type ReadFile = { readonly file: FileEntry } & (
  | { readonly converted: Converted }
  | { readonly unreadable: string }
);

export function describeFault({ record, column, reason }: NonNullable<Verdict['first']>): string {
  return `record ${record}${column === undefined ? '' : `, column "${column}"`}: ${reason}`;
}

function aborted(url: string, reason: string): SqlError {
  const hint = 'ON_ERROR = SKIP_FILE or CONTINUE loads the rest, and keeps what is faulty in sys.rejects.';
  return new SqlError('bad_copy_file_format', `could not load ${url}: ${reason}`, { hint });
}

/** Best done before the transaction begins: it then holds no snapshot, and an unreadable file cannot abort it. */
export async function readFiles(
  transaction: Transaction,
  target: LoadTarget,
  source: FileSource,
  files: readonly FileEntry[],
  stagingDir: string,
): Promise<ReadFile[]> {
  const read: ReadFile[] = [];
  for (const file of files) {
    try {
      const converted = await readFile(transaction, target, source, file, stagingDir);
      if (converted) read.push({ file, converted });
    } catch (error) {
      if (!failedWith(error, 'bad_copy_file_format')) throw error;
      if (target.load.onError === 'abort') throw aborted(source.url + file.path, explain(error));
      if (transaction.started)
        throw new SqlError(error.condition, `could not load ${source.url}${file.path}: ${error.message}`, {
          hint: 'An unreadable file can be skipped only by the first statement of a transaction.',
        });
      read.push({ file, unreadable: explain(error) });
    }
  }
  return read;
}

/** Appends the files' rows, and records each file's outcome and rejects, all in the transaction. */
export async function writeFiles(
  transaction: Transaction,
  { table, load }: LoadTarget,
  url: string,
  files: readonly ReadFile[],
  pipeId?: number,
): Promise<(FileOutcome & { file: FileEntry })[]> {
  const write = await transaction.newWrite(table.id, 'COPY');
  const outcomes: (FileOutcome & { file: FileEntry })[] = [];
  for (const read of files) {
    const { file } = read;
    const origin = { tableId: table.id, pipeId, source: url + file.path };
    let outcome: FileOutcome;
    if ('unreadable' in read) {
      recordUnreadable(transaction, origin, read.unreadable);
      outcome = { size: file.size, status: 'LOAD_FAILED', loaded: 0, rejected: 1, error: read.unreadable };
    } else {
      const verdict = await runSteps(transaction, judge(table, read.converted, transaction.tempName));
      const error = verdict.first && describeFault(verdict.first);
      if (error && load.onError === 'abort') throw aborted(origin.source, error);
      if (error) await recordFileRejects(transaction, origin, verdict.rejects);
      const loaded =
        verdict.good > 0 && (!error || load.onError === 'continue')
          ? await transaction.run(verdict.insert(write.id, write.inserted))
          : 0;
      write.inserted += loaded;
      outcome = {
        size: file.size,
        status: !error ? 'LOADED' : loaded > 0 ? 'PARTIALLY_LOADED' : 'LOAD_FAILED',
        loaded,
        rejected: verdict.rejected,
        error,
      };
    }
    recordLoad(transaction, origin, outcome);
    outcomes.push({ ...outcome, file });
  }
  return outcomes;
}
