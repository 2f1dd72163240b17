/** Rows as values. Postgres compares row constructors field by field, so a NULL makes the answer unknown. */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { allOf, call, form, operator, select } from '../../parser/tree/build.ts';
import type { Expr, OperatorExpr, SpecialForm, Subquery } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { sql } from '../expressions/template.ts';
import { coerceLiterals } from './casts/casts.ts';
import { wholeRowFields } from './scoping/whole-rows.ts';

export const COMPARISON = /^([<>]=?|=|<>|IS .*)$/;

export function fieldsOf(expr: Expr | undefined): readonly Expr[] | undefined {
  return expr?.kind === 'call' && expr.name === 'row' && expr.args.length > 0 ? expr.args : undefined;
}

function anyOf(conditions: readonly Expr[]): Expr {
  return conditions.length > 1 ? operator('OR', ...conditions) : present(conditions[0]);
}

/** Template text that compares rows, given the texts of their fields in pairs. */
function compared(name: string, [pair, ...rest]: readonly (readonly [string, string])[]): string {
  const [a, b] = present(pair);
  if (rest.length === 0) return `(${a} ${name} ${b})`;
  if (name === '=' || name === '<>')
    return `(${a} ${name} ${b} ${name === '=' ? 'AND' : 'OR'} ${compared(name, rest)})`;
  return `CASE WHEN ${a} = ${b} THEN ${compared(name, rest)} ELSE ${a} ${name[0]} ${b} END`;
}

async function rowComparison(
  name: string,
  left: readonly Expr[],
  right: readonly Expr[],
  typeOf: TypeOf,
): Promise<Expr> {
  if (left.length !== right.length) throw new SqlError('syntax_error', 'unequal number of entries in row expressions');
  const pairs = await mapInTurn(left, (field, i) => coerceLiterals([field, present(right[i])], typeOf));
  const each = pairs.map((pair) => operator(name, ...pair));
  if (name === '=' || name === 'IS NOT DISTINCT FROM') return allOf(each);
  if (name === '<>' || name === 'IS DISTINCT FROM') return anyOf(each);
  return sql(
    compared(
      name,
      pairs.map((_, i) => [`$${2 * i + 1}`, `$${2 * i + 2}`]),
    ),
    ...pairs.flat(),
  );
}

/** `(a, b) > (SELECT x, y ...)`. */
function subqueryComparison(name: string, fields: readonly Expr[], subquery: Subquery): Promise<Expr> {
  const row = call('row', form('UNPACK', { kind: 'star', columns: {} }));
  const query = select([row], { kind: 'derived', query: subquery.query });
  const pairs = fields.map((_, i) => [`$${i + 2}`, `struct_extract($1, ${i + 1})`] as const);
  return sql(compared(name, pairs), { ...subquery, query }, ...fields);
}

async function rowOperator(expr: OperatorExpr, typeOf: TypeOf): Promise<Expr | undefined> {
  const { operator: name, args } = expr;
  if (!COMPARISON.test(name)) return undefined;
  const [left, right] = args.map(fieldsOf);
  if (left && right) return rowComparison(name, left, right, typeOf);
  const [, other] = args;
  if (left && left.length > 1 && other?.kind === 'subquery' && other.test === 'scalar' && !name.startsWith('IS'))
    return (await typeOf(other)) ? undefined : subqueryComparison(name, left, other);
  if (!args.some(wholeRowFields)) return undefined;
  // DuckDB would pair the fields of two structs by name.
  const unnamed = (arg: Expr): Expr => {
    const row = wholeRowFields(arg);
    if (!row) return arg;
    return arg.kind === 'form' ? { ...arg, args: arg.args.with(1, call('row', ...row)) } : call('row', ...row);
  };
  return { ...expr, args: args.map(unnamed) };
}

async function rowForm(expr: SpecialForm, typeOf: TypeOf): Promise<Expr | undefined> {
  const [fields, ...others] = expr.args.map(fieldsOf);
  if (expr.form === 'IS NULL' || expr.form === 'IS NOT NULL') {
    const tested = fields ?? wholeRowFields(expr.args[0]);
    return tested && allOf(tested.map((field) => form(expr.form, field)));
  }
  if (!fields || others.includes(undefined)) return undefined;
  const against = (name: (i: number) => string): Promise<Expr[]> =>
    mapInTurn(others, (other, i) => rowComparison(name(i), fields, present(other), typeOf));
  if (expr.form === 'BETWEEN') return allOf(await against((i) => (i === 0 ? '>=' : '<=')));
  return expr.form === 'IN' ? anyOf(await against(() => '=')) : undefined;
}

/** Undefined unless the expression compares or tests rows. */
export async function rowMeaning(expr: Expr, typeOf: TypeOf): Promise<Expr | undefined> {
  if (expr.kind === 'operator') return rowOperator(expr, typeOf);
  if (expr.kind === 'form') return rowForm(expr, typeOf);
  if (expr.kind === 'subquery' && fieldsOf(expr.operand) && expr.comparison !== '=')
    throw unsupported('comparing a row with ANY or ALL of a subquery, other than as IN and NOT IN do,', {
      hint: 'Compare the rows inside EXISTS.',
    });
  return undefined;
}
