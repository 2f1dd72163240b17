/** The types that Postgres infers for parameters where DuckDB leaves them open. Drivers encode their values by these. */

import { isExact, isFloat } from '../../parser/syntax/types.ts';
import { call, cast, select } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import type { TypeOf } from '../expressions/scope.ts';

const OPERATORS = ['+', '-', '*', '/', '%', '||'];
/** For each function, the index of an argument that can have only one type, and that type. */
const FIXED_ARGUMENTS = new Map<string, readonly [place: number, type: string]>([
  ...['left', 'right', 'repeat', 'lpad', 'rpad'].map((name) => [name, [1, 'INTEGER']] as const),
  ['split_part', [2, 'INTEGER']],
  ...['encode', 'convert_from', 'get_byte', 'set_byte', 'sha256'].map((name) => [name, [0, 'BLOB']] as const),
]);

function operandType(operator: string, other: string): string | undefined {
  if (operator === '||') return other === 'BLOB' || other === 'VARCHAR' ? other : undefined;
  if (isExact(other) || isFloat(other)) return other;
  if (other === 'INTERVAL') return operator === '+' || operator === '-' ? other : 'DOUBLE';
  if (other.startsWith('TIMESTAMP')) return operator === '+' ? 'INTERVAL' : other;
  return other === 'DATE' && operator === '-' ? other : undefined;
}

/** Casts a parameter that is an operand of arithmetic or `||`, a length or the like, or the array of an ANY. */
export async function typeParameters(expr: Expr, typeOf: TypeOf): Promise<Expr> {
  if (expr.kind === 'call') {
    const [place, type = ''] = FIXED_ARGUMENTS.get(expr.name) ?? [];
    return {
      ...expr,
      args: expr.args.map((arg, i) => (i === place && arg.kind === 'parameter' ? cast(arg, type) : arg)),
    };
  }
  if (
    expr.kind === 'operator' &&
    OPERATORS.includes(expr.operator) &&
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
