import { present } from '../../parser/error.ts';
import { unpruned } from '../../parser/printing/rare-branches.ts';
import type { LockStep, Steps } from '../../planner/relations/steps.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';

/** Drives a plan: runs each statement that it yields, and sends back the rows. */
export async function runSteps<Result>(
  transaction: Transaction,
  steps: Steps<Result>,
  prune = unpruned,
  lock?: (step: LockStep) => Promise<void>,
): Promise<Result> {
  let step = steps.next();
  while (!step.done) {
    const { value } = step;
    if (typeof value === 'string') step = steps.next(await transaction.rows(prune(value)));
    else if ('lock' in value) step = await present(lock)(value).then(() => steps.next([]));
    else step = steps.next([{ first: await transaction.takeSerials(value.counter, value.count) }]);
  }
  return step.value;
}
