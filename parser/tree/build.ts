/** Constructors for the query tree. */
import type { Call, Expr, From, Select, SpecialFormName } from './query.ts';

export const NULL: Expr = { kind: 'literal', type: 'null', text: 'NULL' };
export const TRUE: Expr = { kind: 'literal', type: 'boolean', text: 'true' };

export function column(...path: string[]): Expr {
  return { kind: 'column', path };
}

export function text(value: string): Expr {
  return { kind: 'literal', type: 'string', text: value };
}

export function number(value: number): Expr {
  return { kind: 'literal', type: 'number', text: String(value) };
}

export function call(name: string, ...args: Expr[]): Call {
  return { kind: 'call', name, args };
}

export function operator(name: string, ...args: Expr[]): Expr {
  return { kind: 'operator', operator: name, args };
}

export function form(name: SpecialFormName, ...args: Expr[]): Expr {
  return { kind: 'form', form: name, args };
}

export function cast(operand: Expr, type: string): Expr {
  return { kind: 'cast', operand, type };
}

export function allOf(conditions: readonly Expr[]): Expr {
  return conditions.length > 1 ? operator('AND', ...conditions) : (conditions[0] ?? TRUE);
}

export function conjuncts(condition: Expr | undefined): Expr[] {
  if (!condition) return [];
  return condition.kind === 'operator' && condition.operator === 'AND'
    ? condition.args.flatMap(conjuncts)
    : [condition];
}

export function select(exprs: readonly Expr[], from?: From, where?: Expr): Select {
  return { kind: 'select', items: exprs.map((expr) => ({ expr })), from, where };
}

export function crossJoin(left: From, right: From): From {
  return { kind: 'join', type: 'INNER', method: 'CROSS', left, right };
}
