/** Work that a user asks of a pipe, a sink, a volume's directory or a task. It takes a turn of that job, even one that is paused. */
import { present, SqlError } from '../../../parser/error.ts';
import type { RunJob } from '../../../parser/tree/ddl.ts';
import { directoryOf, type NameScope, resolve } from '../../../planner/catalog/names.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { dismissWarnings } from '../../../storage/records/warnings.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import { forgetTrouble } from '../../load/loader/pipe-stats.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { stoppage } from '../pipes/state.ts';

export function jobTag({ objectKind }: RunJob): string {
  return objectKind === 'task' ? 'EXECUTE TASK' : `ALTER ${objectKind.toUpperCase()}`;
}

/** It takes the lock that a batch takes, so every reject is either dismissed or later. */
async function dismiss(store: Store, { id, kind }: CatalogObject, signal: AbortSignal): Promise<string> {
  await transact(store, { signal }, async (transaction) => {
    await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
    if (!transaction.catalog.find(id)) throw new SqlError('undefined_object', `the ${kind} was dropped meanwhile`);
    await dismissWarnings(transaction, id);
    if (kind === 'pipe') forgetTrouble(transaction, id);
  });
  return `the ${kind}'s warnings are dismissed; its rejects stay in sys.rejects until they expire`;
}

/** Gives a notice of what it did. */
export function runJob(
  names: NameScope,
  { name, objectKind, action, files }: RunJob,
  store: Store,
  scheduler: Scheduler,
  signal: AbortSignal,
): Promise<string> {
  const object = names.access.requireOwner(resolve(names, name, objectKind));
  if (action === 'dismiss') return dismiss(store, object, signal);
  const stopped = object.kind === 'pipe' && stoppage(names.catalog, object);
  if (stopped) throw new SqlError('object_not_in_prerequisite_state', `the pipe has stopped: ${stopped.message}`);
  if (action === 'load' && object.kind === 'pipe' && object.source.kind !== 'files')
    throw new SqlError('wrong_object_type', 'only a pipe that reads files passes over duplicates', { at: name.at });
  if (object.kind === 'volume') directoryOf(names, name);
  return scheduler.takeTurn(object.id, signal, (job, stop) => present(job.perform).call(job, action, stop, files));
}
