/** Runs INSERT, UPDATE, DELETE, MERGE and TRUNCATE. */

import { concurrentUpdate, failedWith, SqlError } from '../../parser/error.ts';
import type { Pruning } from '../../parser/printing/rare-branches.ts';
import type { Dml } from '../../parser/tree/dml.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { RelationSource } from '../../planner/relations/sources.ts';
import { sourcesRead } from '../../planner/relations/sources-read.ts';
import { planInsert } from '../../planner/writes/insert.ts';
import { planMerge } from '../../planner/writes/merge.ts';
import { planModify } from '../../planner/writes/modify.ts';
import type { WriteOutcome, WritePlan } from '../../planner/writes/plan.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import { callAhead } from './calls/ahead.ts';
import { inUserTerms } from './constraint-errors.ts';
import type { Completion, StatementContext } from './context.ts';
import { runSteps } from './run-steps.ts';
import { consumeStreams, streamLocks } from './scans/changes.ts';
import { printerFor } from './scans/scans.ts';

export function planDml(binder: Binder, statement: Dml): Promise<WritePlan> {
  if (statement.kind === 'insert') return planInsert(binder, statement);
  return statement.kind === 'merge' ? planMerge(binder, statement) : planModify(binder, statement);
}

export async function runWrite(
  transaction: Transaction,
  plan: WritePlan,
  sources: readonly RelationSource[],
  operation: string,
  prune?: Pruning,
): Promise<WriteOutcome & Pick<Completion, 'returned'>> {
  if (operation === 'TRUNCATE' || operation === 'RESTORE') transaction.requireCurrent(plan.table.id);
  const print = await printerFor(transaction, sources, plan.queries);
  const write = await transaction.newWrite(plan.table.id, operation);
  // A second attempt would leave a gap in a numbered column, and read external rows again.
  const mayRepeat =
    !plan.table.columns.some(({ numbering }) => numbering) &&
    sources.every(({ kind }) => kind !== 'external' && kind !== 'called');
  const outcome = await runSteps(
    transaction,
    plan.steps({ writeId: write.id, tempName: transaction.tempName, print }),
    mayRepeat ? prune : undefined,
  ).catch((error: unknown) => {
    throw inUserTerms(error, transaction.catalog, plan.table);
  });
  write.inserted = outcome.inserted;
  write.deleted = outcome.deleted;
  consumeStreams(transaction, sourcesRead(plan.queries, sources));
  return { ...outcome, returned: plan.returning && (await transaction.hold(print(plan.returning))) };
}

export async function write(
  { transaction, binder: bind, notice, names, isAlone, prune }: StatementContext,
  statement: Dml,
): Promise<Completion> {
  const isUpsert = statement.kind === 'insert' && statement.conflict !== undefined;
  const { plan, sources } = await transaction.prepare(async (catalog) => {
    const binder = bind(catalog);
    const plan = await planDml(binder, statement);
    // Two MERGEs that each found a row missing would both insert it. An upsert has its key's index to stop that,
    // so it locks exclusively only outside a block, where the lock is brief.
    const mode = statement.kind === 'merge' || (isUpsert && isAlone) ? 'exclusive' : 'shared';
    const locks = [{ id: plan.table.id, mode } as const, ...streamLocks(binder)];
    await callAhead(transaction, binder, plan.queries);
    return { plan, sources: binder.sources, locks };
  });
  const verb = statement.kind !== 'modify' ? statement.kind.toUpperCase() : statement.assignments ? 'UPDATE' : 'DELETE';
  const { rows, unhandled, returned } = await runWrite(transaction, plan, sources, verb, prune).catch(
    (error: unknown) => {
      // The error's detail could show stored values of the key, so a role without SELECT does not get it.
      if (failedWith(error, 'unique_violation') && !names(transaction.catalog).access.holds(plan.table, 'SELECT'))
        throw new SqlError(error.condition, error.message);
      if (!isUpsert || !failedWith(error, 'unique_violation') || !transaction.isBehindOn(plan.table.id)) throw error;
      throw concurrentUpdate();
    },
  );
  if (unhandled) {
    const message = `MERGE consumed ${unhandled} stream ${unhandled === 1 ? 'row' : 'rows'} on which no clause acted`;
    notice({
      severity: 'WARNING',
      message,
      hint: 'The target may lack rows that the source had before the stream was created.',
    });
  }
  return { tag: verb === 'INSERT' ? `INSERT 0 ${rows}` : `${verb} ${rows}`, returned };
}
