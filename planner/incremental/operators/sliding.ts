/**
 * A filter p that reads the clock. Unchanged rows also enter and leave it as time passes:
 *   added   = p_now(added)      + kept where p_now and not p_before
 *   removed = p_before(removed) + kept where p_before and not p_now
 */
import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { contains } from '../../../parser/tree/walk.ts';
import { atTime, readsClock } from '../../expressions/clock.ts';
import type { RelOf } from '../algebra.ts';
import { type DeltaOperator, unionAll } from '../operator.ts';

/** Whether the call is a lambda that gives its argument in place of NULL, as the rewrite of `date_trunc` does. */
function fallsBackOnArgument({ name, args: [lambda] }: Call): boolean {
  if (name !== 'invoke' || lambda?.kind !== 'lambda') return false;
  const last = lambda.body.kind === 'form' && lambda.body.form === 'COALESCE' ? lambda.body.args.at(-1) : undefined;
  return last?.kind === 'column' && lambda.parameters.includes(last.path[0] ?? '');
}

/** Whether the clock alone could make the condition NULL. If not, a plain NOT lets the scan skip unchanged rows. */
function mayTurnNull(condition: Expr): boolean {
  const isPlain = (part: Expr): boolean =>
    part.kind === 'cast'
      ? !part.orNull
      : part.kind === 'call'
        ? part.args.length === 0 || part.name === 'date_trunc' || fallsBackOnArgument(part)
        : part.kind === 'operator' && /^[-+<>=]+$/.test(part.operator);
  return contains(condition, (part) => readsClock(part) && !isPlain(part));
}

export function slidingOperator({ condition }: RelOf<'sliding'>, input: DeltaOperator): DeltaOperator {
  const at = (time: number): string => printExpr(atTime(condition, time));
  const not = mayTurnNull(condition) ? (test: string) => `(${test} IS NOT TRUE)` : (test: string) => `(NOT ${test})`;
  const where = (rows: string | undefined, test: string): string | undefined => rows && `FROM (${rows}) WHERE ${test}`;
  return {
    strategy: 'sliding filter: apply to the changed rows, and find the rows that time has moved across it',
    inputs: [input],
    changesByItself: true,
    rows: ([rows], { clock }) => present(where(rows, at(clock.now))),
    delta([delta], { clock }) {
      const { now, kept, added, removed } = present(delta);
      const [is, was] = [at(clock.now), at(clock.before)];
      const crossing = is === was ? undefined : kept;
      return {
        now: present(where(now, is)),
        kept: present(where(kept, `${is} AND ${was}`)),
        added: unionAll([where(added, is), where(crossing, `${is} AND ${not(was)}`)]),
        removed: unionAll([where(removed, was), where(crossing, `${was} AND ${not(is)}`)]),
      };
    },
  };
}
