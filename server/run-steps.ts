import type { Steps } from '../planner/steps.ts';
import type { Transaction } from '../storage/transaction.ts';

/** Drives a plan: runs each statement that it yields, and sends back the rows. */
export async function runSteps<Result>(transaction: Transaction, steps: Steps<Result>): Promise<Result> {
  let step = steps.next();
  while (!step.done) step = steps.next(await transaction.rows(step.value));
  return step.value;
}
