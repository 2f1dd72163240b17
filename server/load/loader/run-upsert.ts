/** Validates and applies an upsert under the locks that a client's own writes take. */

import { concurrentUpdate, failedWith } from '../../../parser/error.ts';
import { type UpsertInput, type UpsertResult, validateUpsert } from '../../../planner/loads/upsert.ts';
import type { LockStep } from '../../../planner/relations/steps.ts';
import type { Table } from '../../../storage/catalog/objects.ts';
import { WriteLocks } from '../../../storage/transactions/row-locks.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { inUserTerms } from '../../execution/constraint-errors.ts';
import type { StatementContext } from '../../execution/context.ts';
import { runSteps } from '../../execution/run-steps.ts';

/** How a load stands in its transaction. A pipe's batch is alone in it, and can start again. */
export type LoadLocking = Pick<StatementContext, 'isAlone' | 'canRestart'>;

export class UpsertRun {
  private readonly locks: WriteLocks;

  constructor(
    private readonly transaction: Transaction,
    private readonly table: Table,
    { isAlone = false, canRestart = false }: LoadLocking,
  ) {
    this.locks = new WriteLocks(transaction, table, isAlone, canRestart);
  }

  private readonly lock = async (step: LockStep): Promise<void> => {
    if (step.lock === 'rows') await this.locks.rows(step.query);
    else if (step.lock === 'upsert keys') await this.locks.upsertKeys(step.query);
  };

  validate(input: UpsertInput, only?: number): Promise<UpsertResult | number[]> {
    return runSteps(this.transaction, validateUpsert(input, this.transaction.tempName, only), undefined, this.lock);
  }

  async apply(steps: NonNullable<UpsertResult['apply']>): Promise<void> {
    const { transaction, table } = this;
    const write = await transaction.newWrite(table.id, 'COPY');
    const counts = await runSteps(transaction, steps(write.id), undefined, this.lock).catch((error: unknown) => {
      // The rows were valid under the snapshot, so the key has been committed since.
      if (failedWith(error, 'unique_violation') && transaction.isBehindOn(table.id)) throw concurrentUpdate();
      throw inUserTerms(error, transaction.catalog, table);
    });
    await this.locks.checkRemoved(write.id);
    Object.assign(write, counts);
  }
}
