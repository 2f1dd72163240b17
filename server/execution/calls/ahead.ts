import type { Query } from '../../../parser/tree/query.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { printerFor } from '../scans/scans.ts';

/**
 * Makes a write's external calls before it takes any lock, under an earlier snapshot than its own. The write's streams
 * then end at that snapshot. Otherwise a busy stream would bring new rows to call for while the locks are held.
 */
export async function callAhead(
  transaction: Transaction,
  { sources, context }: Binder,
  queries: readonly Query[],
): Promise<void> {
  if (!sources.some(({ kind }) => kind === 'called')) return;
  if (transaction.started) return void (await printerFor(transaction, sources, queries));
  const earlier = transaction.beside();
  try {
    await earlier.start();
    // Under another catalog the statement is about to be planned again.
    if (earlier.catalog !== context.catalog) return;
    await printerFor(earlier, sources, queries);
    transaction.configure({ streamsEnd: earlier.snapshot.version });
  } finally {
    await earlier.end();
  }
}
