/** Rows as values. Postgres compares them field by field, so a NULL makes the answer unknown. */
import { allOf, call, column, form, operator } from '../../parser/build.ts';
import { present, SqlError } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { leavesOf, outwards, type Scope, type TypeOf } from '../scope.ts';
import { alike } from './casts.ts';
import { sql } from './template.ts';

export function fieldsOf(expr: Expr | undefined): readonly Expr[] | undefined {
  return expr?.kind === 'call' && expr.name === 'row' && expr.args.length > 0 ? expr.args : undefined;
}

function anyOf(conditions: readonly Expr[]): Expr {
  return conditions.length > 1 ? operator('OR', ...conditions) : present(conditions[0]);
}

export async function rowComparison(
  name: string,
  left: readonly Expr[],
  right: readonly Expr[],
  typeOf: TypeOf,
): Promise<Expr> {
  if (left.length !== right.length) throw new SqlError('syntax_error', 'unequal number of entries in row expressions');
  const pairs = await mapInTurn(left, (field, i) => alike([field, present(right[i])], typeOf));
  const each = pairs.map((pair) => operator(name, ...pair));
  if (name === '=' || name === 'IS NOT DISTINCT FROM') return allOf(each);
  if (name === '<>' || name === 'IS DISTINCT FROM') return anyOf(each);
  const from = (i: number): string => {
    const [a, b] = [`$${2 * i + 1}`, `$${2 * i + 2}`];
    return i === pairs.length - 1
      ? `${a} ${name} ${b}`
      : `CASE WHEN ${a} = ${b} THEN ${from(i + 1)} ELSE ${a} ${name[0]} ${b} END`;
  };
  return sql(from(0), ...pairs.flat());
}

/** Undefined unless the form tests a row constructor. */
export async function rowForm(expr: Extract<Expr, { kind: 'form' }>, typeOf: TypeOf): Promise<Expr | undefined> {
  const [fields, ...others] = expr.args.map(fieldsOf);
  if (!fields) return undefined;
  if (expr.form === 'IS NULL' || expr.form === 'IS NOT NULL')
    return allOf(fields.map((field) => form(expr.form, field)));
  if (expr.form !== 'IN' || others.includes(undefined)) return undefined;
  return anyOf(await mapInTurn(others, (other) => rowComparison('=', fields, present(other), typeOf)));
}

/** A whole row, `t` or `t.*`, without the private columns that a write's relations carry. Undefined for all else. */
export async function ownRow(expr: Expr, scope: Scope, typeOf: TypeOf): Promise<Expr | undefined> {
  const [alias, more] =
    expr.kind === 'column'
      ? expr.path
      : expr.kind === 'star' && !expr.exclude?.length && !expr.columns
        ? [expr.relation]
        : [];
  if (alias === undefined || more !== undefined) return undefined;
  const levels = [...outwards(scope)];
  const leaf = levels.flatMap(({ from }) => leavesOf(from)).find((each) => each.alias === alias);
  if (leaf?.kind !== 'relation' || levels.some(({ variables }) => variables?.includes(alias))) return undefined;
  const names = leaf.columns.map(({ name }) => name).filter((name) => !name.startsWith(PRIVATE));
  // A column of that name comes before the row.
  if (names.length === leaf.columns.length || (expr.kind === 'column' && !(await typeOf(expr))?.includes(PRIVATE)))
    return undefined;
  return { ...call('struct_pack', ...names.map((name) => column(alias, name))), argNames: names };
}
