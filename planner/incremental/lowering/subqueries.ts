/** Turns the subqueries and window calls in resolved expressions into operators, each of which adds a column. */

import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import { allOf, column, conjuncts, operator } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { contains, mapChildren, substitute } from '../../../parser/tree/walk.ts';
import { readsClock } from '../../expressions/clock.ts';
import { multipliesRows } from '../../postgres/arrays/sets.ts';
import { columnsOf, isCorrelated, type Rel, readsOnly } from '../algebra.ts';
import { extend, filter, inlined, nameOf } from '../build.ts';
import type { Lowering } from './resolve.ts';

export function hasSubquery(expr: Expr): boolean {
  return contains(expr, (part) => part.kind === 'subquery');
}

/** Extends a relation with one column for each distinct subquery, window call and key expression. */
export class RelExtender {
  private readonly known = new Map<string, string>();

  constructor(
    private readonly lowering: Lowering,
    public rel: Rel,
  ) {}

  private once(expr: Expr, add: (name: string) => Rel): string {
    const id = printExpr(expr);
    const name = this.known.get(id) ?? this.lowering.fresh();
    if (!this.known.has(id)) this.rel = add(name);
    this.known.set(id, name);
    return name;
  }

  /** The name of a column that holds `expr`. A column is added unless `expr` already is one. */
  key(expr: Expr): string {
    const own = nameOf(expr);
    return own !== undefined && columnsOf(this.rel).includes(own)
      ? own
      : this.once(expr, (name) => extend(this.rel, [{ name, expr }]));
  }

  /** The expression with a column in place of each subquery and window call. */
  plain(original: Expr): Expr {
    const expr = mapChildren(original, (child) => this.plain(child));
    if (expr.kind === 'call' && expr.over) return column(this.window(expr));
    if (expr.kind !== 'subquery') return expr;
    const { test, operand, comparison, query } = expr;
    const right = present(this.lowering.subqueries.get(query));
    return column(
      this.once(expr, (name) => ({
        kind: 'dependent',
        input: this.rel,
        right,
        pairing: { kind: 'value', name, test, operand, comparison },
      })),
    );
  }

  private window(original: Call): string {
    const over = present(original.over);
    const keys = [...new Set(over.partitionBy.map((expr) => this.key(expr)))];
    const call = { ...original, over: { ...over, partitionBy: keys.map((key) => column(key)) } };
    return this.once(call, (name) => {
      const { rel } = this;
      const shares = rel.kind === 'window' && rel.keys.join() === keys.join() && readsOnly(call, columnsOf(rel.input));
      return shares
        ? { ...rel, calls: [...rel.calls, { name, call }] }
        : { kind: 'window', input: rel, keys, calls: [{ name, call }] };
    });
  }
}

/** Splits a subquery into uncorrelated rows, join conditions and its first output, if it has that shape. */
function asJoinSide(subquery: Rel): { rows: Rel; conditions: Expr[]; value: Expr } | undefined {
  const value = column(present(columnsOf(subquery)[0]));
  if (!isCorrelated(subquery)) return { rows: subquery, conditions: [], value };
  if (subquery.kind !== 'project' || subquery.outputs.some(({ expr }) => multipliesRows(expr))) return undefined;
  const { input, outputs } = subquery;
  if (input.kind !== 'filter' || isCorrelated(input.input)) return undefined;
  return { rows: input.input, conditions: conjuncts(input.condition), value: inlined(value, outputs) };
}

/** Turns a condition that is just EXISTS, NOT EXISTS or IN into a join. Under OR or NOT IN, NULLs rule that out. */
function asSemiJoin(lowering: Lowering, input: Rel, condition: Expr): Rel | undefined {
  const negated = condition.kind === 'operator' && condition.operator === 'NOT';
  const test = negated ? condition.args[0] : condition;
  if (
    test?.kind !== 'subquery' ||
    test.test === 'scalar' ||
    (test.operand &&
      (negated || test.comparison !== '=' || !readsOnly(test.operand, columnsOf(input)) || hasSubquery(test.operand)))
  )
    return undefined;
  const side = asJoinSide(present(lowering.subqueries.get(test.query)));
  if (!side || (test.operand?.kind === 'call' && test.operand.name === 'row')) return undefined;
  const conditions = [...side.conditions, ...(test.operand ? [operator('=', test.operand, side.value)] : [])];
  if (!conditions.every((each) => readsOnly(each, [...columnsOf(input), ...columnsOf(side.rows)]))) return undefined;
  return {
    kind: 'dependent',
    input,
    right: side.rows,
    pairing: { kind: 'join', type: negated ? 'ANTI' : 'SEMI', condition: allOf(conditions) },
  };
}

/** Unwraps `(SELECT now() - ...)` to its expression, so that a filter on it becomes a sliding filter. */
function clockValue(lowering: Lowering, expr: Expr): Expr | undefined {
  let rel = expr.kind === 'subquery' && expr.test === 'scalar' ? lowering.subqueries.get(expr.query) : undefined;
  let value = rel && column(present(columnsOf(rel)[0]));
  while (value && rel?.kind === 'project' && !rel.outputs.some((output) => multipliesRows(output.expr)))
    [value, rel] = [inlined(value, rel.outputs), rel.input];
  return value && rel?.kind === 'values' && rel.rows.length === 1 && readsClock(value) && readsOnly(value, [])
    ? value
    : undefined;
}

/** Applies a resolved condition. Its plain parts go first, so that subqueries are asked about fewer rows. */
export function restricted(lowering: Lowering, input: Rel, condition: Expr | undefined): Rel {
  const parts = conjuncts(condition && substitute(condition, (expr) => clockValue(lowering, expr)));
  const isFirst = (part: Expr): boolean => !hasSubquery(part) && readsOnly(part, columnsOf(input));
  const ordered = [
    ...parts.filter(isFirst),
    ...parts.filter(hasSubquery),
    ...parts.filter((part) => !isFirst(part) && !hasSubquery(part)),
  ];
  return ordered.reduce((rel: Rel, part) => {
    const rows = new RelExtender(lowering, rel);
    const joined = asSemiJoin(lowering, rel, part);
    const plain = joined ? undefined : rows.plain(part);
    return joined ?? filter(rows.rel, plain);
  }, input);
}
