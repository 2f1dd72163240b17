/** Loads files, and records what became of each. */

import { failedWith, present, SqlError } from '../../../parser/error.ts';
import { describeFault, type PartResult } from '../../../planner/loads/validate.ts';
import type { FileEntry, FileSource } from '../../../storage/connectors/files/files.ts';
import { nameFinder } from '../../../storage/formats/field-names.ts';
import { folderValues } from '../../../storage/formats/path-fields.ts';
import { type FileOutcome, recordLoads } from '../../../storage/records/loads.ts';
import { recordFileRejects, recordUnreadable } from '../../../storage/records/rejects.ts';
import { isInputFault } from '../loader/inputs.ts';
import type { ConvertedRows, Loader } from '../loader/loader.ts';
import { type FilesRead, type ReadOptions, readFiles } from './inputs.ts';

function aborted({ load }: Loader, url: string, reason: string): SqlError {
  const option = load.format.dialect ? "(ON_ERROR 'skip_file') or 'continue'" : 'ON_ERROR = SKIP_FILE or CONTINUE';
  return new SqlError('bad_copy_file_format', `could not load ${url}: ${reason}`, {
    hint: `${option} loads the rest, and keeps what is faulty in sys.rejects.`,
  });
}

export async function convertFiles(
  loader: Loader,
  source: FileSource,
  files: readonly FileEntry[],
  stagingDir: string,
  narrow?: ReadOptions['narrow'],
): Promise<FilesRead<ConvertedRows>> {
  const { load } = loader;
  const read = await readFiles(loader, source, files, {
    format: load.format,
    stagingDir,
    narrow,
    mayLinger: load.onError === 'abort' && !load.transform,
  });
  const [bad] = read.unreadable;
  if (bad && load.onError === 'abort') throw aborted(loader, source.url + bad.file.path, bad.reason);
  return read;
}

function outcomeOf(file: FileEntry, { loaded, rejected, first }: PartResult = { loaded: 0, rejected: 0 }): FileOutcome {
  return {
    file,
    loaded,
    rejected,
    status: !first ? 'LOADED' : loaded > 0 ? 'PARTIALLY_LOADED' : 'LOAD_FAILED',
    error: first && describeFault(first),
  };
}

/** Notes a warning for each empty column that is named like a folder, since Dremio's form reads no folder names. */
function noteUnreadFolders(
  loader: Loader,
  url: string,
  files: readonly FileEntry[],
  { converted, shape }: ConvertedRows,
): void {
  const find = nameFinder(shape);
  for (const [part, { good, received }] of converted.counts) {
    const path = url + files[part]?.path;
    for (const folder of folderValues(path).keys()) {
      const index = find(folder) ?? -1;
      const name = shape.filled[index]?.name;
      if (name !== undefined && good > 0 && received[index] === 0)
        loader.unreadFolders.set(
          name,
          `column "${name}" was not filled from the folder of ${path}: '@volume' reads no folder names, and VOLUME name does`,
        );
    }
  }
}

/** The loader must have begun. `others` are files that were not read, and are only recorded. */
export async function writeFiles(
  loader: Loader,
  url: string,
  { groups, unreadable }: FilesRead<ConvertedRows>,
  others: readonly FileOutcome[] = [],
): Promise<FileOutcome[]> {
  const { transaction, job } = loader;
  const outcomes = [
    ...others,
    ...unreadable.map(
      ({ file, reason }): FileOutcome => ({ file, status: 'LOAD_FAILED', loaded: 0, rejected: 1, error: reason }),
    ),
  ];
  if (unreadable.length > 0)
    await recordUnreadable(
      transaction,
      job,
      unreadable.map(({ file, reason }) => ({ url: url + file.path, reason })),
    );
  for (const { files, layout, result } of groups) {
    const results = new Map<number, PartResult>();
    await loader
      .write(result, async ({ parts, rejects }) => {
        for (const [part, validated] of parts) results.set(part, validated);
        const faulty = [...parts]
          .flatMap(([part, { first, loaded }]) =>
            first
              ? [{ ...present(files[part]), part, first, url: url + present(files[part]).path, skipped: loaded === 0 }]
              : [],
          )
          .sort((a, b) => a.part - b.part);
        if (faulty[0] && loader.load.onError === 'abort')
          throw aborted(loader, faulty[0].url, describeFault(faulty[0].first));
        if (rejects) await recordFileRejects(transaction, job, rejects, faulty, layout);
      })
      .catch((error: unknown) => {
        // Damage inside a Parquet file may show only now.
        if (layout.type !== 'parquet' || !isInputFault(error) || !failedWith(error, 'data_exception', 'internal_error'))
          throw error;
        throw aborted(
          loader,
          url + (files.length === 1 ? present(files[0]).path : ''),
          error.message.replace(/\S*\.staged\S*/g, 'the file'),
        );
      });
    if (loader.load.format.dialect === 'dremio') noteUnreadFolders(loader, url, files, result);
    outcomes.push(...files.map((file, part) => outcomeOf(file, results.get(part))));
  }
  await recordLoads(transaction, job, url, outcomes);
  return outcomes;
}
