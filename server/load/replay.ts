/** Loads a pipe's rejected records again. Each leaves `sys.rejects` in the commit that loads it or rejects it anew. */

import { present, SqlError } from '../../parser/error.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import type { Pipe } from '../../storage/catalog/objects.ts';
import { type InputRecord, readRejects, rejectSlices, removeRejects } from '../../storage/records/rejects.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { commitBatch } from './commit.ts';
import type { Loader } from './loader/loader.ts';
import { type ConvertedRecords, type LoadCounts, sumOf, writeRecords } from './loader/records.ts';
import { replayRefusal } from './rewind.ts';

export async function replayRejects(
  store: Store,
  pipe: Pipe,
  signal: AbortSignal,
  convert: (loader: Loader, rejects: readonly InputRecord[]) => Promise<ConvertedRecords[]>,
): Promise<LoadCounts> {
  if (pipe.load.writeMode) throw await replayRefusal(store, pipe);
  const totals: LoadCounts[] = [];
  for (const slice of await rejectSlices(store, pipe.id)) {
    const replayed = await commitBatch(store, pipe, signal, async (openLoader) => {
      const loader = await openLoader({ ...pipe.load, onError: 'continue' });
      const rejects = await readRejects(loader.transaction, slice);
      const groups = await convert(loader, rejects);
      return async () => {
        if ((await removeRejects(loader.transaction, slice)) !== rejects.length)
          throw new SqlError('serialization_failure', 'rejects expired while they were being replayed');
        const counts = sumOf(await mapInTurn(groups, (group) => writeRecords(loader, group)));
        return { counts, stats: { loaded: counts.loaded, rejected: counts.rejected - rejects.length } };
      };
    });
    totals.push(present(replayed).counts);
  }
  return sumOf(totals);
}
