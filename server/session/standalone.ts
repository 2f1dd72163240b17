/** The statements that run in no transaction of the session's. Whatever they write commits by itself. */
import type { Statement } from '../../parser/tree/statement.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import { resolve } from '../../planner/catalog/names.ts';
import type { Store } from '../../storage/transactions/store.ts';
import type { Completion, StatementContext } from '../execution/context.ts';
import type { ScanReader } from '../load/scan.ts';
import { backup } from '../objects/database/backup.ts';
import type { Refresher } from '../objects/dynamic-tables/refresher.ts';
import { maintain, maintenanceTag } from '../objects/iceberg/maintenance.ts';
import { jobTag, runJob } from '../objects/statements/run-job.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

type Standalone = Extract<Statement, { kind: 'refresh' | 'iceberg maintenance' | 'run job' | 'backup' }>;

/** What an error calls it. */
export function standaloneName(statement: Standalone): string {
  switch (statement.kind) {
    case 'refresh':
      return statement.tag;
    case 'iceberg maintenance':
      return maintenanceTag(statement);
    case 'run job':
      return jobTag(statement) + (statement.objectKind === 'task' ? '' : ` ... ${statement.action.toUpperCase()}`);
    case 'backup':
      return 'BACKUP';
  }
}

export async function runStandalone(
  statement: Standalone,
  {
    binder,
    zone,
    notice,
  }: { readonly binder: Binder; readonly zone: string; readonly notice: StatementContext['notice'] },
  {
    store,
    scheduler,
    refresher,
    reader,
  }: {
    readonly store: Store;
    readonly scheduler: Scheduler;
    readonly refresher: Refresher;
    readonly reader: ScanReader;
  },
  signal: AbortSignal,
): Promise<Completion> {
  const names = binder.context;
  switch (statement.kind) {
    case 'refresh':
      await refresher.refresh(
        names.access.requireOwner(resolve(names, statement.name, 'dynamic table')),
        'MANUAL',
        true,
        signal,
      );
      return { tag: statement.tag };
    case 'iceberg maintenance':
      return maintain(binder, statement, { store, scheduler, zone }, signal);
    case 'run job':
      notice(await runJob(names, statement, store, scheduler, signal));
      return { tag: jobTag(statement) };
    case 'backup':
      return backup(names, statement, store, reader.connectors, signal);
  }
}
