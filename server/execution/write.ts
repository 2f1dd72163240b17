/** Runs INSERT, UPDATE, DELETE, MERGE and TRUNCATE. */

import { concurrentUpdate, failedWith, SqlError } from '../../parser/error.ts';
import { unpruned } from '../../parser/printing/rare-branches.ts';
import type { Dml } from '../../parser/tree/dml.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { RelationSource } from '../../planner/relations/sources.ts';
import { sourcesRead } from '../../planner/relations/sources-read.ts';
import type { LockStep } from '../../planner/relations/steps.ts';
import { planInsert } from '../../planner/writes/insert.ts';
import { planMerge } from '../../planner/writes/merge.ts';
import { planModify } from '../../planner/writes/modify.ts';
import type { WriteOutcome, WritePlan } from '../../planner/writes/plan.ts';
import { WriteLocks } from '../../storage/transactions/row-locks.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import { callAhead } from './calls/ahead.ts';
import { inUserTerms } from './constraint-errors.ts';
import type { Completion, StatementContext } from './context.ts';
import { runSteps } from './run-steps.ts';
import { consumeStreams, streamLocks } from './scans/changes.ts';
import { printerFor } from './scans/scans.ts';

const RACES = 5;

export function planDml(binder: Binder, statement: Dml): Promise<WritePlan> {
  if (statement.kind === 'insert') return planInsert(binder, statement);
  return statement.kind === 'merge' ? planMerge(binder, statement) : planModify(binder, statement);
}

export async function runWrite(
  transaction: Transaction,
  plan: WritePlan,
  sources: readonly RelationSource[],
  operation: string,
  {
    prune,
    isAlone = false,
    canRestart = false,
  }: Partial<Pick<StatementContext, 'prune' | 'isAlone' | 'canRestart'>> = {},
): Promise<WriteOutcome & Pick<Completion, 'returned'>> {
  if (operation === 'TRUNCATE' || operation === 'RESTORE') transaction.requireCurrent(plan.table.id);
  const print = await printerFor(transaction, sources, plan.queries);
  const write = await transaction.newWrite(plan.table.id, operation);
  // A second attempt would leave a gap in a numbered column, and read external rows again.
  const mayRepeat =
    !plan.table.columns.some(({ numbering }) => numbering) &&
    sources.every(({ kind }) => kind !== 'external' && kind !== 'called');
  const pruning = mayRepeat && prune ? prune : unpruned;
  const locks = new WriteLocks(transaction, plan.table, isAlone, canRestart);
  const lock = (step: LockStep): Promise<void> => {
    if (step.lock === 'rows') return locks.rows(pruning(step.query), step.isCostly);
    if (step.lock === 'matched rows') return locks.matchedRows(step.query);
    return step.lock === 'upsert keys' ? locks.upsertKeys(step.query) : locks.mergeKeys(step.keys);
  };
  const steps = plan.steps({ writeId: write.id, tempName: transaction.tempName, print });
  const outcome = await runSteps(transaction, steps, pruning, lock).catch((error: unknown) => {
    throw inUserTerms(error, transaction.catalog, plan.table);
  });
  await locks.checkRemoved(write.id);
  write.inserted = outcome.inserted;
  write.deleted = outcome.deleted;
  consumeStreams(transaction, sourcesRead(plan.queries, sources));
  return { ...outcome, returned: plan.returning && (await transaction.hold(print(plan.returning))) };
}

export async function write(context: StatementContext, statement: Dml): Promise<Completion> {
  const { transaction, binder: bind, notice, names, canRestart } = context;
  const isUpsert = statement.kind === 'insert' && statement.conflict !== undefined;
  const { plan, sources } = await transaction.prepare(async (catalog) => {
    const binder = bind(catalog);
    const plan = await planDml(binder, statement);
    // A MERGE that cannot move its snapshot takes the table first, so that its snapshot has every earlier MERGE.
    const mode = statement.kind === 'merge' && !transaction.isReadCommitted ? 'exclusive' : 'shared';
    const locks = [{ id: plan.table.id, mode } as const, ...streamLocks(binder)];
    await callAhead(transaction, binder, plan.queries);
    return { plan, sources: binder.sources, locks };
  });
  const verb = statement.kind !== 'modify' ? statement.kind.toUpperCase() : statement.assignments ? 'UPDATE' : 'DELETE';
  const { rows, unhandled, returned } = await runWrite(transaction, plan, sources, verb, context).catch(
    (error: unknown) => {
      if (!failedWith(error, 'unique_violation')) throw error;
      // The key may have been committed since the snapshot. If newer snapshots fail too, it is a real duplicate.
      const mayBeRace = canRestart
        ? (isUpsert || statement.kind === 'merge') && transaction.restarts < RACES
        : isUpsert;
      if (mayBeRace && transaction.isBehindOn(plan.table.id)) throw concurrentUpdate();
      // The error's detail could show stored values of the key, so a role without SELECT does not get it.
      throw names(transaction.catalog).access.holds(plan.table, 'SELECT')
        ? error
        : new SqlError(error.condition, error.message);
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
