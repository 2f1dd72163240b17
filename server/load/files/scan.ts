/** Reads some of a volume's files, for a query, a COPY INTO or the start of a pipe. */

import { LRUCache } from 'lru-cache';
import { explain, SqlError } from '../../../parser/error.ts';
import type { FileScan } from '../../../parser/tree/copy.ts';
import type { NameScope } from '../../../planner/catalog/names.ts';
import type { ObservedField } from '../../../planner/loads/infer.ts';
import { metadataNamedIn } from '../../../planner/loads/transform.ts';
import { describeFault } from '../../../planner/loads/validate.ts';
import type { FileSourceSettings } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { type FileSource, purgeAll } from '../../../storage/connectors/files/files.ts';
import { stagingPath } from '../../../storage/engine/engine.ts';
import { sizeText } from '../../../storage/formats/limits.ts';
import type { FileOutcome } from '../../../storage/records/loads.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import type { ConvertedRows } from '../loader/loader.ts';
import { type CopyOutcome, type CopyRun, type ScanPlan, sampler } from '../source.ts';
import { settledFiles, stillChanging } from './choose.ts';
import { type FilesRead, inBatches, readFiles } from './inputs.ts';
import { fileSettings, warnOfReloading } from './pipe-settings.ts';
import { planFiles } from './plan.ts';
import { convertFiles, writeFiles } from './write.ts';

/** A cache of samples, keyed by the URL, the format and the versions of the files that were sampled. */
const samples = new LRUCache<string, ObservedField[]>({
  maxSize: 4_000_000,
  sizeCalculation: (fields, key) => key.length + 100 * fields.length,
});

function checkRead({ unreadable: [bad], gone: [gone] }: FilesRead<unknown>, url: string): void {
  if (bad) throw new SqlError('bad_copy_file_format', `could not read ${url}${bad.file.path}: ${bad.reason}`);
  if (gone) throw stillChanging(gone);
}

export function planFileScan(
  scan: FileScan,
  names: NameScope,
  connectors: Connectors,
  notice: (message: string) => void,
): ScanPlan<FileSourceSettings> {
  const plan = planFiles(names, scan, notice);
  const { volume, input, format } = plan;
  const stagingDir = stagingPath(connectors.folders.dataDir);
  const open = (): Promise<FileSource> => connectors.files(names.catalog, volume, input);
  const withSource = <T>(work: (source: FileSource) => Promise<T>): Promise<T> =>
    open().then((source) => work(source).finally(() => source.close()));

  /** All files are converted before any is written, so that no lock is held while they are fetched. */
  async function copy(source: FileSource, { loader, purge, notice, begin, progress }: CopyRun): Promise<CopyOutcome[]> {
    const chosen = await settledFiles(loader.transaction, source, scan);
    if (chosen.length === 0) notice(`there are no files to load in ${source.url}`);
    const total = `${chosen.length} ${chosen.length === 1 ? 'file' : 'files'} (${sizeText(chosen.reduce((sum, { size }) => sum + size, 0))})`;
    const batches: FilesRead<ConvertedRows>[] = [];
    let done = 0;
    for (const batch of inBatches(chosen, loader.load)) {
      progress(`read ${done} of ${total}`);
      const read = await convertFiles(loader, source, batch, stagingDir);
      if (read.gone[0]) throw stillChanging(read.gone[0]);
      batches.push(read);
      done += batch.length;
    }
    await begin();
    const outcomes: FileOutcome[] = [];
    for (const read of batches) {
      progress(`read all, and stored ${outcomes.length} of ${total}`);
      outcomes.push(...(await writeFiles(loader, source.url, read)));
    }
    const loaded = outcomes.filter(({ status }) => status === 'LOADED').map(({ file }) => file);
    if (purge)
      loader.transaction.afterCommit(() =>
        withSource((files) => purgeAll(files, loaded)).catch((error: unknown) =>
          notice({ severity: 'WARNING', message: `the files were loaded, but ${explain(error)}` }),
        ),
      );
    return outcomes
      .map((outcome) => ({ ...outcome, name: source.url + outcome.file.path }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async function sample(source: FileSource, transaction: Transaction): Promise<ObservedField[]> {
    const [files = []] = inBatches(await settledFiles(transaction, source, scan));
    const key = JSON.stringify([source.url, format, files.map(({ path, version }) => [path, version])]);
    const known = samples.get(key);
    if (known) return known;
    const read = await readFiles(sampler(transaction), source, files, { format, stagingDir });
    if (read.groups.length === 0) checkRead(read, source.url);
    const fields = read.groups.flatMap(({ result }) => result);
    samples.set(key, fields);
    return fields;
  }

  return {
    scan,
    format,
    metadataColumns: metadataNamedIn,
    sample: (transaction) => withSource((source) => sample(source, transaction)),
    copy: (run) => withSource((source) => copy(source, run)),

    async *batches(converter) {
      const source = await open();
      try {
        for (const batch of inBatches(await settledFiles(converter.transaction, source, scan))) {
          const read = await readFiles(converter, source, batch, { format, stagingDir });
          checkRead(read, source.url);
          for (const { files, result } of read.groups)
            yield { result, describe: (error, part) => `${source.url}${files[part]?.path}: ${describeFault(error)}` };
        }
      } finally {
        source.close();
      }
    },

    checkLoad(_, purge) {
      if (purge) names.access.require(volume, 'WRITE');
    },
    pipeSettings: (pipeId, options, purge, old) => fileSettings(names.catalog, pipeId, plan, options, purge, old),
    start: async () => (context, pipe) => warnOfReloading(context, pipe, connectors),
  };
}
