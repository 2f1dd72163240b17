import type { Pipe, Tally } from '../../storage/objects.ts';
import type { Transaction } from '../../storage/transaction.ts';

/**
 * Begins a pipe's loading transaction. ALTER and DROP take the same lock on the pipe, so once they return no batch of
 * the old definition can commit. Returns false if that has happened.
 */
export async function beginBatch(transaction: Transaction, pipe: Pipe): Promise<boolean> {
  await transaction.prepare(() => ({
    locks: [
      { id: pipe.id, mode: 'exclusive' },
      { id: pipe.load.tableId, mode: 'shared' },
    ],
  }));
  return transaction.catalog.find(pipe.id) === pipe;
}

export function addToTally(tally: Tally | undefined, loaded: number, rejected: number): Tally {
  return { loaded: (tally?.loaded ?? 0) + loaded, rejected: (tally?.rejected ?? 0) + rejected, at: Date.now() };
}
