/** What is checked before a sink writes to PostgreSQL, by its job and by the trial that CREATE SINK makes. */
import { present, SqlError } from '../../../../parser/error.ts';
import { displayName } from '../../../../parser/quote.ts';
import { columnById } from '../../../../storage/catalog/catalog.ts';
import type { Endpoint, PostgresSink, StoredTable } from '../../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../../storage/connectors/connectors.ts';
import type { PostgresClient } from '../../../../storage/connectors/postgres/client.ts';
import { StagedRows } from '../../../../storage/connectors/postgres/staged-rows.ts';
import type { TableWriter } from '../../../../storage/connectors/postgres/table-writer.ts';
import { describeTarget } from '../../../../storage/connectors/postgres/target-table.ts';
import { columnName, liveTable } from '../../../../storage/layout/layout.ts';
import type { Transaction } from '../../../../storage/transactions/transaction.ts';
import { targetOf } from '../delivery.ts';
import { shapeOf } from './baseline.ts';
import { mismatch, planTarget, rowKeyAdvice, type TargetPlan } from './target-plan.ts';

/** A target with no key is written anew at each change, which only a small table can afford. */
const MOST_KEYLESS_ROWS = 10_000;

/** Whether the table itself keeps the sink's key unique. */
export function isKeyEnforced({ key }: PostgresSink, table: StoredTable): boolean {
  return !key || (table.key.length > 0 && table.key.every((id) => key.includes(id)));
}

export async function checkKeyless(
  transaction: Transaction,
  sink: PostgresSink,
  table: StoredTable,
  { columns }: TargetPlan,
): Promise<void> {
  if (columns.some(({ isKey }) => isKey)) return;
  if ((await transaction.rows(`SELECT 1 FROM ${liveTable(table)} LIMIT 1 OFFSET ${MOST_KEYLESS_ROWS}`)).length === 0)
    return;
  throw new SqlError(
    'program_limit_exceeded',
    `${transaction.catalog.fullName(table)} has no key, and over ${MOST_KEYLESS_ROWS} rows are too many to write to PostgreSQL anew at each change`,
    { hint: rowKeyAdvice(sink) },
  );
}

/** The driver is large, and is loaded only once a sink needs it. */
export async function beginWriting(
  client: PostgresClient,
  rows: StagedRows,
  signal: AbortSignal | undefined,
): Promise<TableWriter> {
  const { TableWriter } = await import('../../../../storage/connectors/postgres/table-writer.ts');
  const writer = new TableWriter(client, rows, signal);
  await writer.begin();
  return writer;
}

async function checkKeyIsUnique(transaction: Transaction, sink: PostgresSink, table: StoredTable): Promise<void> {
  if (isKeyEnforced(sink, table)) return;
  const key = present(sink.key).map((id) => columnById(table, id));
  const repeated = await transaction.rows(
    `SELECT 1 FROM ${liveTable(table)} GROUP BY ${key.map((each) => columnName(each)).join(', ')} HAVING count(*) > 1 LIMIT 1`,
  );
  if (repeated.length === 0) return;
  throw new SqlError(
    'unique_violation',
    `rows of ${transaction.catalog.fullName(table)} share a value of KEY (${key.map(({ name }) => displayName(name)).join(', ')})`,
    { hint: 'Name columns that tell the rows apart, or leave KEY out.' },
  );
}

/** The target has rows. A table of ours that is empty may just be waiting for its first copy or refresh. */
async function checkReplaceable(
  transaction: Transaction,
  sink: PostgresSink,
  table: StoredTable,
  mayHaveRows: boolean,
): Promise<void> {
  const [name, target] = [transaction.catalog.fullName(table), `table ${targetOf(sink)} in PostgreSQL`];
  if (!mayHaveRows)
    throw new SqlError('object_not_in_prerequisite_state', `${target} has rows already`, {
      hint: `Add SHOW_INITIAL_ROWS => true to make it equal to ${name}, which deletes the rows that ${name} lacks, or SHOW_INITIAL_ROWS => false to keep them and send only later changes.`,
    });
  if ((await transaction.rows(`SELECT 1 FROM ${liveTable(table)} LIMIT 1`)).length > 0) return;
  throw new SqlError(
    'object_not_in_prerequisite_state',
    `${name} has no rows, so the sink would delete every row of ${target}`,
    { hint: `Create the sink once ${name} has been filled, or empty that table yourself.` },
  );
}

/** Keeps a column that ours has gained from overwriting values of the target's own. */
export async function checkUnused(writer: TableWriter, sink: PostgresSink, { adopted }: TargetPlan): Promise<void> {
  for (const name of adopted)
    if (await writer.hasRows(name))
      throw mismatch(
        sink,
        'duplicate_column',
        `has values of its own in column "${name}", which the sink's table has gained`,
        `Set them to NULL, or run this there: ALTER TABLE ${targetOf(sink)} RENAME COLUMN ${displayName(name)} TO ${displayName(`old_${name}`)}.`,
      );
}

/**
 * Does in PostgreSQL all that the sink's first run would, short of the rows, and rolls it back. `mayHaveRows` says that
 * the user has chosen what becomes of rows that the target has already.
 */
export async function tryTarget(
  transaction: Transaction,
  connectors: Connectors,
  { sink, table, endpoint }: { sink: PostgresSink; table: StoredTable; endpoint: Endpoint },
  mayHaveRows: boolean,
): Promise<void> {
  const { signal } = transaction;
  if (sink.onError !== 'continue') await checkKeyIsUnique(transaction, sink, table);
  const client = await connectors.postgres(endpoint, { signal });
  try {
    const plan = await planTarget(sink, table, shapeOf(sink, table), await describeTarget(client, sink.target, signal));
    await checkKeyless(transaction, sink, table, plan);
    const writer = await beginWriting(client, new StagedRows(sink.target, plan.columns), signal);
    await writer.define(plan.statements);
    await writer.rehearse();
    if (!sink.changesOnly && (await writer.hasRows())) await checkReplaceable(transaction, sink, table, mayHaveRows);
  } finally {
    client.close();
  }
}
