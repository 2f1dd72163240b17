/** Runs an action, such as REFRESH or EXECUTE TASK, in the object's job, even if that job is suspended. */

import { present, SqlError } from '../../../parser/error.ts';
import type { RunJob } from '../../../parser/tree/ddl.ts';
import { type NameScope, resolve } from '../../../planner/catalog/names.ts';
import type { CatalogObject } from '../../../storage/catalog/objects.ts';
import { dismissWarnings } from '../../../storage/records/warnings.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { ObjectType } from '../object-type.ts';

export function jobTag({ objectKind }: RunJob): string {
  return objectKind === 'task' ? 'EXECUTE TASK' : `ALTER ${objectKind.toUpperCase()}`;
}

/** Dismissing takes the lock that a batch takes, so each reject is either dismissed or commits afterwards. */
async function dismiss(
  store: Store,
  object: CatalogObject,
  { background }: ObjectType,
  signal: AbortSignal,
): Promise<string> {
  const { id, kind } = object;
  await transact(store, { signal }, async (transaction) => {
    await transaction.prepare(() => ({ locks: [{ id, mode: 'exclusive' }] }));
    if (!transaction.catalog.find(id)) throw new SqlError('undefined_object', `the ${kind} was dropped meanwhile`);
    await dismissWarnings(transaction, id);
    background?.dismissed?.(object, transaction);
  });
  return `the ${kind}'s warnings are dismissed; its rejects stay in sys.rejects until they expire`;
}

/** Returns the text of a notice that says what the action did. */
export function runJob(
  names: NameScope,
  statement: RunJob,
  type: ObjectType,
  store: Store,
  scheduler: Scheduler,
  signal: AbortSignal,
): Promise<string> {
  const { name, objectKind, action, files } = statement;
  const object = names.access.requireOwner(resolve(names, name, objectKind));
  if (action === 'dismiss') return dismiss(store, object, type, signal);
  type.background?.checkRequest?.(object, names, statement);
  return scheduler.takeTurn(object.id, signal, (job, stop) => present(job.perform).call(job, action, stop, files));
}
