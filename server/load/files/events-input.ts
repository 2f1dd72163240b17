/** Files of Debezium's events as the input of a load. */

import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { JsonMessages } from '../changes/connect-messages.ts';
import { type ChangeEntry, DebeziumEvents } from '../changes/debezium.ts';
import { StagedEntries } from '../changes/staged-entries.ts';
import type { FileOrigins, LoadInput } from '../loader/inputs.ts';
import type { UpsertTarget } from '../loader/upsert-target.ts';

const PAGE_RECORDS = 2048;
const NOT_JSON: ChangeEntry = { action: 'upsert', fault: 'the record is not valid JSON' };

/** `scan` gives each record's `part` and `json`. The records pass through JavaScript a page at a time. */
export async function eventsInput(
  transaction: Transaction,
  scan: string,
  target: UpsertTarget,
  paths: FileOrigins,
): Promise<LoadInput> {
  const [table, before] = [transaction.tempName(), paths.linesBefore ?? 0];
  const count = await transaction.run(
    `CREATE TEMP TABLE ${table} AS SELECT *, row_number() OVER () AS line FROM (${scan})`,
  );
  const [staged, events, messages] = [
    await StagedEntries.create(transaction),
    new DebeziumEvents(target),
    new JsonMessages(),
  ];
  const counts = new Map<number, number>();
  for (let done = 0; done < count; done += PAGE_RECORDS) {
    const rows = await transaction.rows(
      `SELECT part, json FROM ${table} WHERE line > ${done} AND line <= ${done + PAGE_RECORDS} ORDER BY line`,
    );
    await staged.add(
      rows.map((row) => {
        const [part, message] = [Number(row.part), messages.read(String(row.json))];
        const record = (counts.get(part) ?? before) + 1;
        counts.set(part, record);
        return { part, record, entries: message ? events.entries(message) : [NOT_JSON] };
      }),
    );
  }
  const texts = `SELECT part, line - start + ${before + 1} AS record, json AS raw
    FROM ${table} JOIN (SELECT part, min(line) AS start FROM ${table} GROUP BY part) USING (part)`;
  return staged.input(target.load.format, events.newTypes, { paths, texts });
}
