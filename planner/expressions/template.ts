/** Rewrites written as DuckDB's SQL, with `$1`, `$2`, ... for expressions that are already bound. */

import { present, unsupported } from '../../parser/error.ts';
import { parseStoredExpr } from '../../parser/queries/queries.ts';
import { PRIVATE, quoteText, type RAISABLE } from '../../parser/quote.ts';
import { engineType } from '../../parser/syntax/types.ts';
import { call, column } from '../../parser/tree/build.ts';
import type { Call, Expr } from '../../parser/tree/query.ts';
import { childrenOf, mapChildren } from '../../parser/tree/walk.ts';
import type { TypeOf } from './scope.ts';

/** Rewrites a call. A result of undefined leaves the call to DuckDB. */
export type Rule = (call: Call, typeOf: TypeOf) => Promise<Expr | undefined> | Expr | undefined;
export type Rules = Readonly<Record<string, Rule>>;

const RARELY = 'rarely';

/** Rules for functions that mean the same in DuckDB, as the differential test shows. `names` are parted by spaces. */
export function unchanged(names: string): Rules {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, () => undefined]));
}

/** Whether an expression costs nothing to repeat, and may stand inside a lambda. */
export function isSimple(expr: Expr): boolean {
  if (expr.kind === 'cast') return isSimple(expr.operand) && expr.operand.kind !== 'column';
  return expr.kind === 'column' || expr.kind === 'literal' || expr.kind === 'parameter';
}

/** How often `$index` is evaluated: a use inside a lambda counts as many. */
function uses(expr: Expr, index: number): number {
  if (expr.kind === 'parameter') return Number(expr.index === index);
  return childrenOf(expr).reduce((sum, child) => sum + uses(child, index), 0) * (expr.kind === 'lambda' ? 2 : 1);
}

/** A lambda's parameter, under a name that no column of the user's has. */
export function variable(name: string): Expr {
  return column(PRIVATE + name);
}

export function lambda(names: readonly string[], body: Expr): Expr {
  return { kind: 'lambda', parameters: names.map((name) => PRIVATE + name), body };
}

/** Evaluates `value` once, however often `body` uses it. `name` must differ from those of the enclosing lambdas. */
export async function shared(value: Expr, name: string, body: (value: Expr) => Promise<Expr>): Promise<Expr> {
  return isSimple(value) ? body(value) : call('invoke', lambda([name], await body(variable(name))), value);
}

/** Fills a template. Each argument is evaluated once, however often the template names it. */
export async function sql(template: string, ...args: readonly Expr[]): Promise<Expr> {
  const tree = await parseStoredExpr(template);
  const costly = [...args.keys()].filter((i) => !isSimple(present(args[i])));
  const repeats = costly.some((i) => uses(tree, i + 1) > 1);
  // A lambda's body can hold no subquery or aggregate, so once there is one, all that is not simple is passed in.
  const passed = repeats ? costly : [];
  const fill = (part: Expr): Expr => {
    if (part.kind === 'parameter')
      return passed.includes(part.index - 1) ? variable(String(part.index - 1)) : present(args[part.index - 1]);
    if (part.kind === 'column') return variable(present(part.path[0]));
    const [branch] = part.kind === 'call' && part.name === RARELY ? part.args.map(fill) : [];
    if (branch?.kind === 'cast') return { ...branch, isRare: true };
    return part.kind === 'lambda' ? lambda(part.parameters, fill(part.body)) : mapChildren(part, fill);
  };
  if (!repeats) return fill(tree);
  return call('invoke', lambda(passed.map(String), fill(tree)), ...passed.map((i) => present(args[i])));
}

/** A rule with one template for each number of arguments. */
export function byCount(templates: Readonly<Record<number, string>>): Rule {
  return ({ args, argNames }) => {
    const template = argNames ? undefined : templates[args.length];
    return template === undefined ? undefined : sql(template, ...args);
  };
}

/** Template text that names a value, so that it is computed once. */
export function given(name: string, value: string, body: string): string {
  return `invoke(lambda ${name}: ${body}, ${value})`;
}

/** Template text for a branch of CASE or COALESCE that few rows take, and that is slow to plan. */
export function rarely(value: string, type: string): string {
  return `${RARELY}(CAST(${value} AS ${type}))`;
}

/**
 * Template text for a boolean that raises an error. It fails through a cast, since `error()` counts as volatile: that
 * would hold back the optimizer, and keep a load from finding out with TRY which record is at fault.
 */
export function failure(condition: (typeof RAISABLE)[number], message: string): string {
  return `CAST(${quoteText(`${PRIVATE}${condition}:`)} || ${message} AS BOOLEAN)`;
}

/**
 * Like `failure`, but as a value of `type` for one branch of a CASE. Use it where the failure may be constant: as a
 * condition, the optimizer would raise it whether or not a row takes the branch.
 */
export function failureOfType(condition: (typeof RAISABLE)[number], message: string, type: string): string {
  return `CAST(CAST(${failure(condition, message)} AS VARCHAR) AS ${type})`;
}

/** Template text that gives `value`, or raises an error if `fault` holds. */
export function unless(fault: string, condition: (typeof RAISABLE)[number], message: string, value: string): string {
  return `CASE WHEN CASE WHEN ${fault} THEN ${failure(condition, message)} ELSE true END THEN ${value} END`;
}

/** The text of a string that has no type yet. */
export function stringOf(expr: Expr | undefined): string | undefined {
  return expr?.kind === 'literal' && expr.type === 'string' ? expr.text : undefined;
}

/** The text of a string, with or without a cast to text. */
export function textOf(expr: Expr | undefined): string | undefined {
  return expr?.kind === 'cast' && engineType(expr.type) === 'VARCHAR' ? textOf(expr.operand) : stringOf(expr);
}

export function numberOf(expr: Expr | undefined): number | undefined {
  if (expr?.kind === 'cast' && expr.type === 'INTEGER') return numberOf(expr.operand);
  return expr?.kind === 'literal' && /^-?\d+$/.test(expr.text) ? Number(expr.text) : undefined;
}

/** Whether this is NULL or a parameter, with no cast to give it a type. */
export function isUntyped(expr: Expr): boolean {
  return expr.kind === 'parameter' || (expr.kind === 'literal' && expr.type === 'null');
}

/** Whether an expression has a type, and does not take one from what stands beside it. */
export function hasOwnType(expr: Expr): boolean {
  return !isUntyped(expr) && stringOf(expr) === undefined;
}

/** Whether this is NULL, or a parameter that has no value yet because its statement is only being described. */
export function isBlank(expr: Expr): boolean {
  return expr.kind === 'cast' ? isBlank(expr.operand) : isUntyped(expr);
}

/** The text of an argument that must be a constant, as it decides the rewrite. Undefined if it `isBlank`. */
export function constantText(expr: Expr, what: string, at?: number): string | undefined {
  const value = textOf(expr);
  if (value !== undefined || isBlank(expr)) return value;
  throw unsupported(`${what} that is not a constant`, {
    at,
    hint: 'Choose between constants with CASE around the call.',
  });
}

export function isList(type: string | undefined): type is `${string}]` {
  return type?.endsWith(']') === true;
}

export function elementType(list: string): string {
  return list.slice(0, list.lastIndexOf('['));
}
