/** The types that Postgres infers for parameters where DuckDB leaves them open. Drivers encode their values by these. */
import { call, cast, select } from '../parser/build.ts';
import type { Expr } from '../parser/query.ts';
import { isExact, isInteger } from '../parser/types.ts';
import type { TypeOf } from './scope.ts';

const ARITHMETIC = ['+', '-', '*', '/', '%'];
/** By function, the place of an argument that can only be an integer. */
const INTEGER_ARGUMENTS = new Map(Object.entries({ left: 1, right: 1, repeat: 1, lpad: 1, rpad: 1, split_part: 2 }));

function operandType(operator: string, other: string): string | undefined {
  if (isInteger(other) || isExact(other) || other === 'FLOAT' || other === 'DOUBLE') return other;
  if (other === 'INTERVAL') return operator === '+' || operator === '-' ? other : 'DOUBLE';
  if (other.startsWith('TIMESTAMP')) return operator === '+' ? 'INTERVAL' : other;
  return other === 'DATE' && operator === '-' ? other : undefined;
}

/** Casts a parameter that is an operand of arithmetic, a length or the like, or the array of an ANY. */
export async function typeParameters(expr: Expr, typeOf: TypeOf): Promise<Expr> {
  if (expr.kind === 'call') {
    const place = INTEGER_ARGUMENTS.get(expr.name);
    return {
      ...expr,
      args: expr.args.map((arg, i) => (i === place && arg.kind === 'parameter' ? cast(arg, 'INTEGER') : arg)),
    };
  }
  if (
    expr.kind === 'operator' &&
    ARITHMETIC.includes(expr.operator) &&
    expr.args.some(({ kind }) => kind === 'parameter')
  ) {
    const [other, second] = expr.args.filter(({ kind }) => kind !== 'parameter');
    const type = other && !second && operandType(expr.operator, (await typeOf(other)) ?? '');
    return type ? { ...expr, args: expr.args.map((arg) => (arg === other ? arg : cast(arg, type))) } : expr;
  }
  if (expr.kind !== 'subquery' || !expr.operand || expr.query.kind !== 'select' || expr.query.from) return expr;
  const item = expr.query.items[0]?.expr;
  const [array] = item?.kind === 'call' && item.name === 'unnest' ? item.args : [];
  if (array?.kind !== 'parameter') return expr;
  return { ...expr, query: select([call('unnest', cast(array, `${(await typeOf(expr.operand)) ?? 'VARCHAR'}[]`))]) };
}
