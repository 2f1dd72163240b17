import type { Query } from '../../../parser/tree/query.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { Transaction } from '../../../storage/transactions/transaction.ts';
import { printerFor } from '../scans/scans.ts';

/**
 * A writer takes its snapshot after its locks, so its calls are made under an earlier one. Its streams then end where
 * that one did. Otherwise a busy stream would bring new rows to call for, with the locks held.
 */
export async function callAhead(
  store: Store,
  transaction: Transaction,
  { sources, context }: Binder,
  queries: readonly Query[],
): Promise<void> {
  if (!sources.some(({ kind }) => kind === 'called')) return;
  if (transaction.started) return void (await printerFor(transaction, sources, queries));
  const earlier = Object.assign(new Transaction(store), { signal: transaction.signal, timeZone: transaction.timeZone });
  try {
    await earlier.start();
    // Under another catalog the statement is about to be planned again.
    if (earlier.catalog !== context.catalog) return;
    await printerFor(earlier, sources, queries);
    transaction.streamsEnd = earlier.snapshot.version;
  } finally {
    await earlier.end();
  }
}
