/** COPY INTO a table, run by hand. */

import type { CopyInto } from '../../parser/tree/copy.ts';
import { planCopy } from '../../planner/loads/copy.ts';
import { withoutNeedlessTypes } from '../../planner/loads/transform.ts';
import { planTruncate } from '../../planner/writes/modify.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { Load } from '../../storage/catalog/objects.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import { UTC } from '../../storage/engine/engine.ts';
import type { FileStatus } from '../../storage/records/loads.ts';
import type { Completion, StatementContext } from '../execution/context.ts';
import { resultOf } from '../execution/result-rows.ts';
import { runWrite } from '../execution/write.ts';
import { Loader } from './loader/loader.ts';
import { scanColumns, unknownFieldsNotice } from './scan.ts';
import type { CopyRun, ScanPlan } from './source.ts';
import { sourceOf } from './sources.ts';

const PROGRESS_EVERY_MS = 3000;
const STATUS: Readonly<Record<FileStatus, string>> = {
  LOADED: 'SUCCESS',
  PARTIALLY_LOADED: 'PARTIALLY_LOADED',
  LOAD_FAILED: 'LOADED_FAILED',
  DUPLICATE: 'DUPLICATE',
};

export function copyColumns({ source, options }: CopyInto): Record<string, string> {
  if (!('dialect' in source && source.dialect === 'dremio'))
    return { file: 'VARCHAR', status: 'VARCHAR', rows_loaded: 'BIGINT', first_error: 'VARCHAR' };
  const tolerates = options.some(({ name, value }) => name === 'on_error' && String(value).toLowerCase() !== 'abort');
  return { 'Rows Inserted': 'BIGINT', ...(tolerates && { 'Rows Rejected': 'BIGINT' }) };
}

/** Plans the scan and the load, for a pipe too. A query's input is sampled if its columns are not declared. */
export async function planLoad(
  context: StatementContext,
  catalog: Catalog,
  copy: CopyInto,
  connectors: Connectors,
  onError: Load['onError'],
): Promise<{ scan: ScanPlan } & Awaited<ReturnType<typeof planCopy>>> {
  const scan = sourceOf(copy.source).plan(copy.source, context.names(catalog), connectors, context.notice);
  const columns = copy.transform && (await scanColumns(scan, context.transaction.beside({ timeZone: UTC })));
  const isGuessed = !copy.source.columns && scan.format.type !== 'raw' && scan.format.type !== 'parquet';
  const query = copy.transform?.query;
  const input = query &&
    columns && [
      ...(isGuessed ? withoutNeedlessTypes(query, columns) : columns),
      ...(scan.metadataColumns?.(query, columns) ?? []),
    ];
  const planned = await planCopy(
    context.binder(catalog).context,
    copy,
    { format: scan.format, input, rules: sourceOf(copy.source).copyRules },
    onError,
    context.notice,
  );
  scan.checkLoad(planned.load, planned.purge);
  return { scan, ...planned };
}

export async function copyInto(
  context: StatementContext,
  statement: CopyInto,
  connectors: Connectors,
): Promise<Completion> {
  const { transaction } = context;
  const { scan, load, purge } = await planLoad(context, transaction.catalog, statement, connectors, 'abort');
  const loader = await Loader.open(transaction, load, context.user, context.binder, undefined, context);
  let [hasBegun, progress] = [false, 'found nothing yet'];
  const run: CopyRun = {
    loader,
    purge,
    notice: context.notice,
    async begin() {
      const overwrites = statement.overwrite && !hasBegun;
      hasBegun = true;
      await loader.begin(overwrites);
      if (overwrites)
        await runWrite(transaction, planTruncate(transaction.catalog.get(load.tableId, 'table')), [], 'TRUNCATE');
    },
    progress(text) {
      progress = text;
    },
  };
  const startedAt = Date.now();
  const timer = setInterval(
    () => context.notice(`after ${Math.round((Date.now() - startedAt) / 1000)} s, COPY has ${progress}`),
    PROGRESS_EVERY_MS,
  );
  const lines = await scan.copy(run).finally(() => clearInterval(timer));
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
