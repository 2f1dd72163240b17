/** DuckDB evaluates the operand of a CASE, an IN or a NULLIF once for each use, so `random()` there would change its value. */

import { functionTraits } from '../../../parser/queries/scratch-database.ts';
import { call, cast } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { contains, isCaseResult } from '../../../parser/tree/walk.ts';
import { isClock } from '../../expressions/clock.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { lambda, variable } from '../../expressions/template.ts';

/** Whether an expression can give another value each time that it is evaluated within a statement. */
export async function isVolatile(expr: Expr): Promise<boolean> {
  const { unstable } = await functionTraits();
  return contains(
    expr,
    (part) =>
      part.kind === 'call' && unstable.has(part.name) && !isClock(part.name) && !/^(current|session)_/.test(part.name),
  );
}

function operandOf(expr: Expr): Expr | undefined {
  if (expr.kind === 'call') return expr.name === 'nullif' ? expr.args[0] : undefined;
  if (expr.kind !== 'form') return undefined;
  const [first] = expr.args;
  if (expr.hasOperand) return first?.kind === 'operator' ? first.args[0] : undefined;
  return expr.form === 'IN' ? first : undefined;
}

function withOperand(expr: Expr, operand: Expr): Expr {
  if (expr.kind !== 'call' && expr.kind !== 'form') return expr;
  if (expr.kind === 'call' || !expr.hasOperand) return { ...expr, args: expr.args.with(0, operand) };
  const args = expr.args.map((arg, i) =>
    !isCaseResult(i, expr.args) && arg.kind === 'operator' ? { ...arg, args: arg.args.with(0, operand) } : arg,
  );
  return { ...expr, args };
}

/** Binds an expression with `bind` so that its operand is evaluated once. Undefined unless that operand is volatile. */
export async function withOperandOnce(
  written: Expr,
  bind: (expr: Expr) => Promise<Expr>,
  typeOf: TypeOf,
): Promise<Expr | undefined> {
  const operand = operandOf(written);
  if (!operand || (operand.kind === 'call' && operand.name === 'row')) return undefined;
  if (!(await isVolatile(operand))) return undefined;
  const value = await bind(operand);
  const type = await typeOf(value);
  const name = variable('operand');
  return call('invoke', lambda(['operand'], await bind(withOperand(written, type ? cast(name, type) : name))), value);
}
