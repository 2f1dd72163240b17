/** COPY INTO a table, run by hand. */

import { explain, SqlError } from '../../parser/error.ts';
import type { CopyInto } from '../../parser/tree/copy.ts';
import { planCopy } from '../../planner/loads/copy.ts';
import { metadataNamedIn, withoutNeedlessTypes } from '../../planner/loads/transform.ts';
import { planTruncate } from '../../planner/writes/modify.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { Load } from '../../storage/catalog/objects.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import { purgeAll } from '../../storage/connectors/files/files.ts';
import { stagingPath } from '../../storage/engine/engine.ts';
import { sizeText } from '../../storage/formats/limits.ts';
import type { FileOutcome, FileStatus } from '../../storage/records/loads.ts';
import type { Completion, StatementContext } from '../execution/context.ts';
import { resultOf } from '../execution/result-rows.ts';
import { runWrite } from '../execution/write.ts';
import { convertFiles, writeFiles } from './files/batch.ts';
import { settledFiles, stillChanging } from './files/choose.ts';
import { type FilesRead, inBatches } from './files/inputs.ts';
import type { FilesPlan } from './files/plan.ts';
import { kafkaInput, rawColumns, withRows } from './kafka/inputs.ts';
import type { KafkaPlan } from './kafka/plan.ts';
import { readRange } from './kafka/range.ts';
import { type ConvertedRows, Loader } from './loader/loader.ts';
import { type Counts, writeMessages } from './loader/records.ts';
import { type ScanReader, unknownFieldsNotice } from './scan.ts';
import { planScan, type ScanPlan } from './scan-plan.ts';

const PROGRESS_EVERY_MS = 3000;
const STATUS: Readonly<Record<FileStatus, string>> = {
  LOADED: 'SUCCESS',
  PARTIALLY_LOADED: 'PARTIALLY_LOADED',
  LOAD_FAILED: 'LOADED_FAILED',
  DUPLICATE: 'DUPLICATE',
};

/** What became of one file, or of the topics. */
interface Line extends Counts {
  readonly name: string;
  readonly status: FileStatus;
}

interface Run {
  readonly context: StatementContext;
  readonly loader: Loader;
  readonly connectors: Connectors;
  /** Takes the locks, and empties the table for COPY OVERWRITE. */
  begin(): Promise<void>;
  progress: string;
}

export function copyColumns({ source, options }: CopyInto): Record<string, string> {
  if (source.kind === 'kafka' || source.dialect !== 'dremio')
    return { file: 'VARCHAR', status: 'VARCHAR', rows_loaded: 'BIGINT', first_error: 'VARCHAR' };
  const tolerates = options.some(({ name, value }) => name === 'on_error' && String(value).toLowerCase() !== 'abort');
  return { 'Rows Inserted': 'BIGINT', ...(tolerates && { 'Rows Rejected': 'BIGINT' }) };
}

/** Plans the scan and the load, for a pipe too. A query's input is sampled if its columns are not declared. */
export async function planLoad(
  context: StatementContext,
  catalog: Catalog,
  copy: CopyInto,
  reader: ScanReader,
  onError: Load['onError'],
): Promise<{ scan: ScanPlan } & Awaited<ReturnType<typeof planCopy>>> {
  const scan = planScan(context.names(catalog), copy.source, reader.connectors, context.notice);
  const columns = copy.transform && (await reader.columns(catalog, scan, context.transaction.signal));
  const isGuessed = !copy.source.columns && scan.format.type !== 'raw' && scan.format.type !== 'parquet';
  const query = copy.transform?.query;
  const input = query &&
    columns && [
      ...(isGuessed ? withoutNeedlessTypes(query, columns) : columns),
      ...(scan.kind === 'files' ? metadataNamedIn(query, columns) : []),
    ];
  const planned = await planCopy(
    context.binder(catalog).context,
    copy,
    { format: scan.format, input },
    onError,
    context.notice,
  );
  if (planned.purge && scan.kind === 'files') context.names(catalog).access.require(scan.volume, 'WRITE');
  if (scan.format.type === 'raw' && !copy.transform) checkRawTarget(planned.load);
  return { scan, ...planned };
}

function checkRawTarget({ fills, format }: Load): void {
  const names = rawColumns(format).map(({ name }) => name);
  if (fills.length === names.length || fills.some(({ field }) => field === 'value')) return;
  throw new SqlError(
    'datatype_mismatch',
    `the table has no column "value" for raw records, whose columns are ${names.join(', ')}`,
    {
      hint: 'Add USING JSON, CSV or AVRO after READ_KAFKA(...), or pick the columns with FROM (SELECT ...).',
    },
  );
}

async function copyFiles(run: Run, plan: FilesPlan, purge: boolean | undefined): Promise<Line[]> {
  const { context, loader, connectors } = run;
  const { transaction } = context;
  const { catalog } = transaction;
  const source = await connectors.files(catalog, plan.volume, plan.input);
  try {
    const chosen = await settledFiles(transaction, source, plan.scan);
    if (chosen.length === 0) context.notice(`there are no files to load in ${source.url}`);
    const total = `${chosen.length} ${chosen.length === 1 ? 'file' : 'files'} (${sizeText(chosen.reduce((sum, { size }) => sum + size, 0))})`;
    const batches: FilesRead<ConvertedRows>[] = [];
    const outcomes: FileOutcome[] = [];
    let done = 0;
    for (const batch of inBatches(chosen)) {
      run.progress = `read ${done} of ${total}`;
      const read = await convertFiles(loader, source, batch, stagingPath(connectors.folders.dataDir));
      if (read.gone[0]) throw stillChanging(read.gone[0]);
      batches.push(read);
      done += batch.length;
    }
    await run.begin();
    for (const read of batches) {
      run.progress = `read all, and stored ${outcomes.length} of ${total}`;
      outcomes.push(...(await writeFiles(loader, source.url, read)));
    }
    const loaded = outcomes.filter(({ status }) => status === 'LOADED').map(({ file }) => file);
    if (purge) {
      transaction.afterCommit(async () => {
        await connectors
          .files(catalog, plan.volume, plan.input)
          .then((files) => purgeAll(files, loaded).finally(() => files.close()))
          .catch((error: unknown) =>
            context.notice({ severity: 'WARNING', message: `the files were loaded, but ${explain(error)}` }),
          );
      });
    }
    return outcomes
      .map((outcome) => ({ ...outcome, name: source.url + outcome.file.path }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  } finally {
    source.close();
  }
}

/** Each batch is written as it comes, so that only one is in memory. No offset is stored. */
async function copyTopics(run: Run, { endpoint, input, format, start, end }: KafkaPlan): Promise<Line[]> {
  const { loader, connectors } = run;
  const { transaction } = loader;
  const registry = await connectors.registry(endpoint);
  let total: Counts = { loaded: 0, rejected: 0 };
  let hasBegun = false;
  for await (const batch of readRange(
    await connectors.brokers(endpoint, input.topics),
    start,
    end,
    transaction.signal,
  )) {
    const records = withRows(batch, format);
    const rows = await loader.convert(await kafkaInput(transaction, records, format, loader.wanted, registry));
    await (hasBegun ? loader.begin() : run.begin());
    hasBegun = true;
    const { loaded, rejected, error } = await writeMessages(loader, rows, records);
    total = { loaded: total.loaded + loaded, rejected: total.rejected + rejected, error: total.error ?? error };
    run.progress = `stored ${total.loaded} rows`;
    await transaction.dropTemps();
  }
  if (!hasBegun) await run.begin();
  return [
    {
      ...total,
      name: input.topics.join(','),
      status: !total.error ? 'LOADED' : total.loaded > 0 ? 'PARTIALLY_LOADED' : 'LOAD_FAILED',
    },
  ];
}

export async function copyInto(
  context: StatementContext,
  statement: CopyInto,
  reader: ScanReader,
): Promise<Completion> {
  const { transaction } = context;
  const { scan, load, purge } = await planLoad(context, transaction.catalog, statement, reader, 'abort');
  const loader = await Loader.open(transaction, load, context.user, context.binder);
  const begin = async (): Promise<void> => {
    await loader.begin(statement.overwrite);
    if (statement.overwrite)
      await runWrite(transaction, planTruncate(transaction.catalog.get(load.tableId, 'table')), [], 'TRUNCATE');
  };
  const run: Run = { context, loader, connectors: reader.connectors, begin, progress: 'found nothing yet' };
  const startedAt = Date.now();
  const timer = setInterval(
    () => context.notice(`after ${Math.round((Date.now() - startedAt) / 1000)} s, COPY has ${run.progress}`),
    PROGRESS_EVERY_MS,
  );
  const lines = await (scan.kind === 'kafka' ? copyTopics(run, scan) : copyFiles(run, scan, purge)).finally(() =>
    clearInterval(timer),
  );
  if (loader.unknown.size > 0 && !statement.transform) context.notice(unknownFieldsNotice(loader.unknown));
  for (const cause of loader.unreadFolders.values()) context.notice({ severity: 'WARNING', message: cause });
  const columns = copyColumns(statement);
  const totals = (['loaded', 'rejected'] as const).map((part) => lines.reduce((sum, line) => sum + line[part], 0));
  const rows =
    'file' in columns
      ? lines.map(({ name, status, loaded, error }) => [name, STATUS[status], loaded, error])
      : [totals.slice(0, Object.keys(columns).length)];
  return { tag: `COPY ${totals[0]}`, rows: resultOf(columns, rows) };
}
