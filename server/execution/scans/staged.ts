/** Hands the engine rows that came in a statement, through a temporary table. */

import type { StagedColumn } from '../../../planner/relations/sources.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';

/** A batch is appended without a pause. Its size counts each cell as `CELL_SIZE` characters, beside its text. */
const [BATCH_SIZE, CELL_SIZE] = [2 ** 22, 100];

/** Gives a query of the rows, in their order. */
export async function readStaged(transaction: Transaction, columns: readonly StagedColumn[]): Promise<string> {
  const table = transaction.tempName();
  await transaction.run(`CREATE TEMP TABLE ${table} (${columns.map(({ type }, i) => `v${i} ${type}`).join(', ')})`);
  const count = columns[0]?.values.length ?? 0;
  for (let row = 0; row < count; )
    await transaction.append(table, (appender) => {
      for (let size = 0; row < count && size < BATCH_SIZE; row++) {
        for (const { values } of columns) {
          const value = values[row];
          if (value === undefined) appender.appendNull();
          else if (typeof value === 'number') appender.appendInteger(value);
          else appender.appendVarchar(value);
          size += CELL_SIZE + (typeof value === 'string' ? value.length : 0);
        }
        appender.endRow();
      }
    });
  return `FROM ${table}`;
}
