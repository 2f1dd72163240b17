/** Constructors for the algebra. They keep it flat, so that DuckDB is free to order a whole join. */
import { column } from '../../parser/build.ts';
import type { Expr } from '../../parser/query.ts';
import { contains } from '../../parser/walk.ts';
import { columnsOf, type Output, type Rel } from './algebra.ts';

export function conjuncts(condition: Expr | undefined): Expr[] {
  if (!condition) return [];
  return condition.kind === 'operator' && condition.operator === 'AND'
    ? condition.args.flatMap(conjuncts)
    : [condition];
}

export function passed(names: readonly string[]): Output[] {
  return names.map((name) => ({ name, expr: column(name) }));
}

export function filter(input: Rel, condition: Expr | undefined): Rel {
  if (!condition) return input;
  return input.kind === 'join'
    ? { ...input, conditions: [...input.conditions, ...conjuncts(condition)] }
    : { kind: 'filter', input, condition };
}

/** The input's columns, and more. */
export function extend(input: Rel, outputs: readonly Output[]): Rel {
  return outputs.length === 0 ? input : { kind: 'project', input, outputs: [...passed(columnsOf(input)), ...outputs] };
}

export function innerJoin(left: Rel, right: Rel, condition?: Expr): Rel {
  const sides = [left, right];
  return {
    kind: 'join',
    inputs: sides.flatMap((side) => (side.kind === 'join' ? side.inputs : [side])),
    conditions: [...sides.flatMap((side) => (side.kind === 'join' ? side.conditions : [])), ...conjuncts(condition)],
  };
}

export function nameOf(expr: Expr): string | undefined {
  return expr.kind === 'column' ? expr.path[0] : undefined;
}

export function multipliesRows(expr: Expr): boolean {
  return contains(
    expr,
    (part) =>
      part.kind === 'call' && ['unnest', 'unlist', 'generate_subscripts', 'regexp_split_to_table'].includes(part.name),
  );
}

/** Columns on which no two of the rows agree, if the query guarantees any. */
export function uniqueKey(rel: Rel): readonly string[] | undefined {
  if (rel.kind === 'aggregate') return rel.keys.length > 0 ? rel.keys : undefined;
  if (rel.kind === 'filter') return uniqueKey(rel.input);
  if (rel.kind !== 'project' || rel.outputs.some((output) => multipliesRows(output.expr))) return undefined;
  const key = uniqueKey(rel.input)?.map((name) => rel.outputs.find((output) => nameOf(output.expr) === name)?.name);
  return key?.every((name) => name !== undefined) ? key : undefined;
}
