import { SqlError } from '../../parser/error.ts';
import type { AnyPipe, Pipe } from '../../storage/catalog/objects.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { type LockRequest, type Transaction, transact } from '../../storage/transactions/transaction.ts';
import { binderFor } from '../execution/binding.ts';
import { Loader } from './loader/loader.ts';
import { movePipe } from './loader/pipe-stats.ts';
import type { BatchResult, PipeBatch } from './source.ts';

/** Commits a batch's changes, the pipe's statistics and its new position together. Undefined if the batch was empty. */
export async function commitBatch<Result extends BatchResult>(
  store: Store,
  pipe: Pipe,
  signal: AbortSignal,
  batch: PipeBatch<Result>,
): Promise<Result | undefined> {
  const { result } = await transact(
    store,
    { signal, user: pipe.owner, awaitsOutcome: true, locker: { objectId: pipe.id } },
    async (transaction) => {
      const loaders: Loader[] = [];
      const write = await batch(async (load) => {
        const loader = await Loader.open(transaction, load, pipe.owner, (each) => binderFor(each, pipe.owner), pipe);
        loaders.push(loader);
        return loader;
      });
      if (!write) return undefined;
      await lockPipe(transaction, pipe, ...loaders.map((loader) => loader.lock()));
      for (const loader of loaders) loader.checkUnchanged();
      const written = await write();
      movePipe(transaction, pipe.id, written.stats, written.position);
      return written;
    },
  );
  return result;
}

/** ALTER and DROP take the same lock on a pipe, so once they return no batch of its old definition can commit. */
export async function lockPipe(transaction: Transaction, pipe: AnyPipe, ...tables: LockRequest[]): Promise<void> {
  await transaction.prepare(() => ({
    locks: [{ id: pipe.id, mode: 'exclusive' } as const, ...tables],
  }));
  if (transaction.catalog.find(pipe.id) !== pipe)
    throw new SqlError('query_canceled', 'the pipe was changed meanwhile');
}

export function firstRunOf({ createdAt, delaySeconds = 0 }: AnyPipe): number {
  return createdAt + delaySeconds * 1000;
}
