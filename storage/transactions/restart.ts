/** READ COMMITTED: a statement that meets another writer's change starts again under a newer snapshot, and keeps its locks. */

import { failedWith } from '../../parser/error.ts';
import type { RedoLog } from './redo-log.ts';
import { bulkWriters, isBulkLock } from './row-locks.ts';
import type { Transaction } from './transaction.ts';

/** Each restart holds more of the locks that the statement needs, so few are ever needed. */
const MOST_RESTARTS = 100;

/** The log must be complete, or the earlier statements of the transaction would be lost. */
export async function restarting<T>(transaction: Transaction, log: RedoLog, attempt: () => Promise<T>): Promise<T> {
  const point = transaction.mark();
  let engineConflicts = 0;
  let suspects: readonly string[] = [];
  for (transaction.restarts = 0; ; transaction.restarts++) {
    try {
      return await attempt();
    } catch (error) {
      if (!failedWith(error, 'serialization_failure') || transaction.restarts >= MOST_RESTARTS) throw error;
      const tableId = transaction.writes.at(-1)?.tableId;
      engineConflicts += Number(transaction.failed);
      await log.restart(point);
      transaction.releaseSince(point, isBulkLock);
      // With its rows locked and its snapshot new, it can have met only a writer whose rows are not named.
      if (engineConflicts < 2 || tableId === undefined) continue;
      // Writers that have come since an earlier conflict are waited for only once those before them have gone.
      const writers = bulkWriters(transaction, tableId);
      const remaining = writers.filter((id) => suspects.includes(id));
      suspects = remaining.length > 0 ? remaining : writers;
      if (suspects.length > 0) await transaction.awaitRelease(suspects);
    }
  }
}
