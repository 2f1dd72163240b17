/** The operators that have no type-specific rule. An operator that is not named here is refused. */

import { unsupported } from '../../parser/error.ts';
import { cast } from '../../parser/tree/build.ts';
import type { Expr, OperatorExpr } from '../../parser/tree/query.ts';
import { asNumber } from '../expressions/numerals.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { numberOf, sql } from '../expressions/template.ts';
import { shiftedBits } from './values/bits.ts';

/** The operators that mean the same in DuckDB, as the differential test shows. */
const UNCHANGED = 'AND OR NOT + & | ~ @ ^@ << >> ~~ !~~ ~~* !~~*';
/** The operators that Postgres defines for none of Penstock's types, and that keep DuckDB's meaning. */
const ONLY_DUCKDB = '// ** <-> <=> ~~~ !__postfix';
const PASSED = new Set(`${UNCHANGED} ${ONLY_DUCKDB}`.split(' '));

const WIDTHS: Readonly<Record<string, number>> = { SMALLINT: 16, INTEGER: 32, BIGINT: 64 };

/** Postgres takes the count modulo the width, and drops the bits that are shifted out. DuckDB would fail, or give zero. */
async function shifted(name: string, value: Expr, count: Expr, typeOf: TypeOf): Promise<Expr | undefined> {
  const type = (await typeOf(value)) ?? '';
  if (type === 'BIT') return shiftedBits(name, value, count);
  const width = WIDTHS[type];
  if (!width) return undefined;
  const places = `(CAST($2 AS INTEGER) & ${Math.max(width, 32) - 1})`;
  if (name === '>>') {
    const isPlain = (numberOf(count) ?? -1) >= 0 && (numberOf(count) ?? width) < width;
    return isPlain ? undefined : cast(await sql(`CAST($1 AS BIGINT) >> ${places}`, value, count), type);
  }
  const half = 2n ** BigInt(width - 1);
  const product = `CAST($1 AS HUGEINT) * (CAST(1 AS HUGEINT) << ${places})`;
  return cast(await sql(`((${product} + ${half}) & ${2n * half - 1n}) - ${half}`, value, count), type);
}

export async function otherOperator(expr: OperatorExpr, typeOf: TypeOf): Promise<Expr> {
  const { operator: name, at } = expr;
  if (!PASSED.has(name)) throw unsupported(`the operator ${name}`, { at });
  const [value, count] = name === '<<' || name === '>>' ? expr.args.map(asNumber) : [];
  return (value && count && (await shifted(name, value, count, typeOf))) ?? expr;
}
