/** A tombstone as a record that has only the fields of its key, which an upsert then deletes. */

import { present } from '../../../parser/error.ts';
import { ACTION_COLUMNS, type InputChanges } from '../../../planner/loads/changes.ts';
import type { DecodedValue } from '../../../storage/connectors/kafka/messages.ts';
import type { KafkaRecord } from '../../../storage/connectors/kafka/record-batch.ts';
import { printJson } from '../../../storage/formats/exact-json.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { EventFault } from '../changes/encodings.ts';
import { decodeBySchema } from '../changes/schema-values.ts';
import type { UpsertTarget } from '../loader/upsert-target.ts';
import type { ReadMessage } from './messages.ts';

/** A key that is a single value gets the name of the one field that the primary key is made from. */
export function keyAsRow(key: ReadMessage, { input, keyFields }: UpsertTarget): ReadMessage {
  if ('fault' in key || key.payload instanceof Map) return key;
  if (keyFields.length !== 1) return { fault: `it is one value, and the primary key needs ${keyFields.length} fields` };
  const name = present(input.names[present(keyFields[0])]);
  return { payload: new Map([[name, key.payload]]), schema: key.schema && { fields: new Map([[name, key.schema]]) } };
}

export function keyAsJson(key: ReadMessage, target: UpsertTarget): DecodedValue {
  const row = keyAsRow(key, target);
  if ('fault' in row) return row;
  try {
    return Buffer.from(printJson(decodeBySchema(row.payload, row.schema)));
  } catch (error) {
    if (error instanceof EventFault) return { fault: error.message };
    throw error;
  }
}

/** Marks the tombstones among some records as deletes. Undefined if there are none. */
export async function tombstoneChanges(
  transaction: Transaction,
  records: readonly KafkaRecord[],
): Promise<InputChanges | undefined> {
  const numbers = records.flatMap(({ isTombstone }, i) => (isTombstone ? i + 1 : []));
  if (numbers.length === 0) return undefined;
  const actions = transaction.tempName();
  await transaction.run(`CREATE TEMP TABLE ${actions} (${ACTION_COLUMNS});
    INSERT INTO ${actions} (part, entry, action) SELECT 0, unnest(string_split('${numbers.join(' ')}', ' ')), 'tombstone'`);
  return { actions, unchanged: [] };
}
