/** ALTER TABLE ... PUBLISH, OPTIMIZE and VACUUM. Each runs in the table's publishing job, and publishes first. */

import { failedWith, present, SqlError } from '../../../parser/error.ts';
import { printQuery } from '../../../parser/printing/printer.ts';
import { call as callOf, cast, select, text } from '../../../parser/tree/build.ts';
import type { IcebergMaintenance } from '../../../parser/tree/ddl.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import { branchOf, resolve } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { StoredTable } from '../../../storage/catalog/objects.ts';
import type { FileSource } from '../../../storage/connectors/files/files.ts';
import {
  type CompactionSizes,
  LARGE_SHARE,
  optimizePolicy,
  SMALL_SHARE,
  TARGET_FILE_MB,
} from '../../../storage/iceberg/compaction.ts';
import { deleteOrphans, deleteUnneeded } from '../../../storage/iceberg/garbage.ts';
import { retiredEntries } from '../../../storage/iceberg/ledger.ts';
import { DAY_MS } from '../../../storage/retention.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { Transaction } from '../../../storage/transactions/transaction.ts';
import type { Completion } from '../../execution/context.ts';
import { resultOf } from '../../execution/result-rows.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { rowExpression } from '../ddl/stored-expressions.ts';
import { ICEBERG_DEFAULTS, IcebergJob } from './job.ts';
import type { Publisher } from './publisher.ts';

const counts = (...names: string[]): Record<string, string> =>
  Object.fromEntries(names.map((name) => [name, 'BIGINT']));
const REWRITTEN = counts('rewritten_data_files_count', 'rewritten_delete_files_count', 'new_data_files_count');
const EXPIRED = {
  data_files: 'data',
  position_delete_files: 'deletes',
  equality_delete_files: '',
  manifest_files: 'manifest',
  manifest_lists: 'list',
  partition_stats_files: '',
};

export const MAINTENANCE_COLUMNS: Readonly<Record<IcebergMaintenance['action'], Record<string, string> | undefined>> = {
  publish: undefined,
  'rewrite data': REWRITTEN,
  'rewrite manifests': REWRITTEN,
  'expire snapshots': counts(...Object.keys(EXPIRED).map((name) => `deleted_${name}_count`)),
  'remove orphan files': counts('deleted_files_count', 'deleted_files_size_bytes'),
};

export function maintenanceTag({ action }: IcebergMaintenance): string {
  return action === 'publish' ? 'ALTER TABLE' : action.startsWith('rewrite') ? 'OPTIMIZE TABLE' : 'VACUUM TABLE';
}

type MaintenanceAction = (
  publisher: Publisher,
  files: FileSource,
  job: IcebergJob,
  signal: AbortSignal,
) => Promise<readonly number[]>;

/** Publishes all that was committed before the call. If DDL restarts the table's job meanwhile, this tries again. */
export async function publishNow(
  scheduler: Scheduler,
  table: StoredTable,
  signal: AbortSignal,
  work: MaintenanceAction = async () => [],
): Promise<readonly number[]> {
  const { id, paused } = present(table.iceberg);
  if (paused)
    throw new SqlError('object_not_in_prerequisite_state', `the publishing of ${table.name} is paused`, {
      hint: "Set its property 'publish_paused' to false.",
    });
  for (;;) {
    try {
      return await scheduler.takeTurn(id, signal, (job, stop) => {
        if (!(job instanceof IcebergJob)) throw new Error('internal error: an Iceberg table has another kind of job');
        return job.publishing(stop, (publisher, files) => work(publisher, files, job, stop));
      });
    } catch (error) {
      if (signal.aborted || !failedWith(error, 'query_canceled') || !scheduler.has(id)) throw error;
    }
  }
}

function sizingOf({ options: given }: IcebergMaintenance): CompactionSizes {
  const options = new Options(
    given,
    { known: ['target_file_size_mb', 'min_file_size_mb', 'max_file_size_mb', 'min_input_files'] },
    () => {},
  );
  const targetMb = options.number('target_file_size_mb', 1, 10_000) ?? TARGET_FILE_MB;
  return {
    targetMb,
    leastMb: options.number('min_file_size_mb', 0, targetMb) ?? targetMb * SMALL_SHARE,
    mostMb: options.number('max_file_size_mb', targetMb, 1e6) ?? targetMb * LARGE_SHARE,
    leastFiles: options.number('min_input_files', 1, 1e6) ?? 5,
  };
}

/** The cutoff time: `written`, read in the session's zone, or else `days` ago. */
async function olderThan(
  binder: Binder,
  store: Store,
  zone: string,
  written: string | undefined,
  days: number,
): Promise<number> {
  if (written === undefined) return Date.now() - days * DAY_MS;
  const query = await binder.query(select([callOf('epoch_ms', cast(text(written), 'TIMESTAMPTZ'))]));
  const transaction = new Transaction(store, { timeZone: zone });
  const [row] = await transaction.rows(printQuery(query)).finally(() => transaction.end());
  return Number(row?.epoch_ms ?? (written.includes('-inf') ? -Infinity : Infinity));
}

async function planAction(
  binder: Binder,
  statement: IcebergMaintenance,
  table: StoredTable,
  store: Store,
  zone: string,
): Promise<MaintenanceAction> {
  const { id } = present(table.iceberg);
  const branchId = (): number => branchOf(binder.context, statement.table, table)?.id ?? 0;
  switch (statement.action) {
    case 'publish':
      return (publisher, files, job, signal) => job.compactAndExpire(publisher, files, signal).then(() => []);
    case 'rewrite manifests': {
      const branch = branchId();
      return (publisher) => publisher.rewriteManifests(branch).then(() => [0, 0, 0]);
    }
    case 'rewrite data': {
      const [sizing, branch] = [sizingOf(statement), branchId()];
      const condition =
        statement.where && (await rowExpression(binder, table, cast(statement.where, 'BOOLEAN'), 'FOR PARTITIONS')).sql;
      return async (publisher) =>
        Object.values(await publisher.rewrite(branch, optimizePolicy(sizing), sizing.targetMb, condition));
    }
    case 'expire snapshots': {
      const options = new Options(statement.options, { known: ['older_than', 'retain_last'] }, () => {});
      const before = await olderThan(binder, store, zone, options.text('older_than'), ICEBERG_DEFAULTS.snapshotDays);
      const least = Math.floor(options.number('retain_last', 1, 1e6) ?? 1);
      return async (publisher, files, job, signal) => {
        await publisher.expire({ ...job.expiry(), before, least, most: Infinity, currentSince: Infinity });
        const deleted = await deleteUnneeded(store, id, present(publisher.stored), files, signal);
        return Object.values(EXPIRED).map((kind) => deleted.filter(({ content }) => content === kind).length);
      };
    }
    case 'remove orphan files': {
      const options = new Options(statement.options, { known: ['older_than', 'location'] }, () => {});
      const before = await olderThan(binder, store, zone, options.text('older_than'), ICEBERG_DEFAULTS.orphanDays);
      return async (publisher, files, _, signal) => {
        const publication = present(publisher.stored);
        const location = options.text('location')?.replace(/\/?$/, '/') ?? publication.location;
        if (!location.startsWith(publication.location))
          throw options.invalid('location', `must lie under ${publication.location}`);
        const known = await retiredEntries((sql) => store.rows(sql), id, true);
        const sizes = await deleteOrphans(
          publication,
          known,
          { before, under: location.slice(publication.location.length) },
          files,
          signal,
        );
        return [sizes.length, sizes.reduce((sum, size) => sum + size, 0)];
      };
    }
  }
}

export async function maintain(
  binder: Binder,
  statement: IcebergMaintenance,
  { store, scheduler, zone }: { readonly store: Store; readonly scheduler: Scheduler; readonly zone: string },
  signal: AbortSignal,
): Promise<Completion> {
  const { context } = binder;
  const table = context.access.requireOwner(resolve(context, statement.table, 'table', 'dynamic table'));
  if (!table.iceberg)
    throw new SqlError('wrong_object_type', `${context.catalog.fullName(table)} is not an Iceberg table`, {
      at: statement.table.at,
      hint: "Other tables need no upkeep. ALTER TABLE ... SET PROPERTIES ('table_format' = 'iceberg') converts one.",
    });
  const row = await publishNow(scheduler, table, signal, await planAction(binder, statement, table, store, zone));
  const columns = MAINTENANCE_COLUMNS[statement.action];
  return { tag: maintenanceTag(statement), rows: columns && resultOf(columns, [row]) };
}
