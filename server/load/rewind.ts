/**
 * An upsert's rejects are never replayed. A later record may have changed or deleted the same key, and a delete leaves no
 * trace to tell by. Reading the source again from the first reject is always right, as it ends with the last records.
 */

import { SqlError } from '../../parser/error.ts';
import type { Pipe } from '../../storage/catalog/objects.ts';
import { firstRejectedOffsets } from '../../storage/records/rejects.ts';
import type { Store } from '../../storage/transactions/store.ts';

export async function replayRefusal(store: Store, pipe: Pipe): Promise<SqlError> {
  const name = store.head.catalog.fullName(pipe);
  const offsets = (await firstRejectedOffsets(store, pipe.id)).join(', ') || 'earliest';
  const remedy =
    pipe.source.kind === 'kafka'
      ? `Read the topic again from the first of them: ALTER PIPE ${name} SET RESET_KAFKA_GROUP_OFFSETS = '${offsets}'.`
      : "Run the pipe's COPY INTO by hand, with FILES naming the first file that had rejects and all after it.";
  return new SqlError(
    'feature_not_supported',
    'the rejects of an upsert cannot be replayed, as an old record could undo a newer one',
    { hint: `${remedy} Then end the warning with ALTER PIPE ${name} DISMISS REJECTS.` },
  );
}
