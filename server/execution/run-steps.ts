import { unpruned } from '../../parser/printing/rare-branches.ts';
import type { Steps } from '../../planner/relations/steps.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';

/** Drives a plan: runs each statement that it yields, and sends back the rows. */
export async function runSteps<Result>(
  transaction: Transaction,
  steps: Steps<Result>,
  prune = unpruned,
): Promise<Result> {
  let step = steps.next();
  while (!step.done) {
    const { value } = step;
    step = steps.next(
      typeof value === 'string'
        ? await transaction.rows(prune(value))
        : [{ first: await transaction.takeSerials(value.counter, value.count) }],
    );
  }
  return step.value;
}
