/** DuckDB evaluates the operand of a CASE, an IN or a NULLIF once for each use, so `random()` there would change its value. */

import { SqlError } from '../../../parser/error.ts';
import { CASE_OPERAND } from '../../../parser/queries/case-operands.ts';
import { functionTraits } from '../../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { call, cast, NULL } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { contains, isCaseResult, substitute } from '../../../parser/tree/walk.ts';
import { isClock } from '../../expressions/clock.ts';
import { isAggregateOrWindow, type TypeOf } from '../../expressions/scope.ts';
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

/** An expression as DuckDB can be asked for its type, outside the lambda that gives it its operand. */
export function withoutOperand(expr: Expr): Expr {
  return substitute(expr, (part) => {
    if (part.kind === 'lambda' && part.parameters.includes(`${PRIVATE}operand`)) return part;
    return part.kind === 'column' && part.path[0] === `${PRIVATE}operand` ? NULL : undefined;
  });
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

/** A CASE that the parser respelled to keep its operand from being copied, as that operand and the CASE without it. */
async function respelledCase(expr: Expr): Promise<{ operand: Expr; rest: Expr } | undefined> {
  const [test, , ...args] = expr.kind === 'form' && expr.hasOperand ? expr.args : [];
  const [standIn, operand] = test?.kind === 'operator' ? test.args : [];
  if (expr.kind !== 'form' || !operand || standIn?.kind !== 'column' || standIn.path[0] !== CASE_OPERAND)
    return undefined;
  const rest = { ...expr, args };
  const { aggregates } = await functionTraits();
  if (contains(rest, (part) => part.kind === 'subquery' || isAggregateOrWindow(part, aggregates)))
    throw new SqlError('statement_too_complex', 'the operand of this CASE is too large to repeat for each WHEN', {
      at: standIn.at,
      hint: 'Compute the operand in a subquery, and name it.',
    });
  return { operand, rest };
}

/** Binds an expression with `bind` so that its operand is evaluated once. Undefined unless that is volatile or huge. */
export async function withOperandOnce(
  written: Expr,
  bind: (expr: Expr) => Promise<Expr>,
  typeOf: TypeOf,
): Promise<Expr | undefined> {
  const own = operandOf(written);
  if (!own || (own.kind === 'call' && own.name === 'row')) return undefined;
  const respelled = await respelledCase(written);
  if (!respelled && !(await isVolatile(own))) return undefined;
  const { operand, rest } = respelled ?? { operand: own, rest: written };
  const value = await bind(operand);
  const plain = await typeOf(value);
  const type = value.kind === 'cast' && value.padding && plain === 'VARCHAR' ? 'BPCHAR' : plain;
  const name = variable('operand');
  const body = await bind(withOperand(rest, type ? cast(name, type) : name));
  const result = call('invoke', lambda(['operand'], body), value);
  return body.kind === 'cast' && body.padding
    ? { kind: 'cast', operand: result, type: body.type, padding: body.padding }
    : result;
}
