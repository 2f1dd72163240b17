/** Loads a pipe's rejected records again. Each leaves `sys.rejects` in the commit that loads it or rejects it anew. */
import { SqlError } from '../../../parser/error.ts';
import type { Pipe } from '../../../storage/catalog/objects.ts';
import type { KafkaRecord } from '../../../storage/connectors/kafka/record-batch.ts';
import type { SchemaRegistry } from '../../../storage/connectors/kafka/registry.ts';
import {
  type FileRecord,
  type InputRecord,
  readRejects,
  rejectSlices,
  removeRejects,
} from '../../../storage/records/rejects.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { transact } from '../../../storage/transactions/transaction.ts';
import { rejectsInput } from '../files/rejects-input.ts';
import { kafkaInput, withRows } from '../kafka/inputs.ts';
import { type ConvertedRows, Loader } from './loader.ts';
import { movePipe } from './pipe-stats.ts';
import { type Counts, writeMessages } from './records.ts';

async function converted(
  loader: Loader,
  messages: readonly InputRecord[],
  registry?: SchemaRegistry,
): Promise<{ rows: ConvertedRows; messages: readonly InputRecord[] }[]> {
  const { transaction, load } = loader;
  const records = withRows(
    messages.filter((each): each is KafkaRecord => !('layout' in each)),
    load.format,
  );
  const lines = messages.filter((each): each is FileRecord => 'layout' in each);
  const groups =
    records.length > 0
      ? [
          {
            messages: records as readonly InputRecord[],
            rows: await loader.convert(await kafkaInput(transaction, records, load.format, loader.wanted, registry)),
          },
        ]
      : [];
  for (const layout of new Set(lines.map((line) => line.layout))) {
    const alike = lines.filter((line) => line.layout === layout);
    groups.push({
      messages: alike,
      rows: await loader.convert(await rejectsInput(transaction, alike, load.format, loader.wanted)),
    });
  }
  return groups;
}

export async function replayRecords(
  store: Store,
  pipe: Pipe,
  signal: AbortSignal,
  registry?: SchemaRegistry,
): Promise<Counts> {
  const total = { loaded: 0, rejected: 0 };
  for (const slice of await rejectSlices(store, pipe.id)) {
    const { result } = await transact(store, { signal, user: pipe.owner, awaitsOutcome: true }, async (transaction) => {
      const loader = await Loader.open(transaction, { ...pipe.load, onError: 'continue' }, pipe.owner, pipe);
      const messages = await readRejects(transaction, slice);
      const groups = await converted(loader, messages, registry);
      await loader.begin();
      if ((await removeRejects(transaction, slice)) !== messages.length)
        throw new SqlError('serialization_failure', 'rejects expired while they were being replayed');
      const counts = { loaded: 0, rejected: 0 };
      for (const group of groups) {
        const { loaded, rejected } = await writeMessages(loader, group.rows, group.messages);
        counts.loaded += loaded;
        counts.rejected += rejected;
      }
      movePipe(transaction, pipe.id, { loaded: counts.loaded, rejected: counts.rejected - messages.length });
      return counts;
    });
    total.loaded += result.loaded;
    total.rejected += result.rejected;
  }
  return total;
}
