/** Constructors for the algebra. They keep joins flat, so that DuckDB can order them, and put each filter where it serves best. */

import { allOf, column, conjuncts } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { substitute } from '../../parser/tree/walk.ts';
import { readsClock } from '../expressions/clock.ts';
import { multipliesRows } from '../postgres/arrays/sets.ts';
import { columnsOf, type NamedExpr, namesIn, type Rel, type RelOf, readsOnly } from './algebra.ts';

const RANKINGS = ['row_number', 'rank', 'dense_rank'];

/** Whether the condition equates an expression of one side with one of the other, so that a hash join can use it. */
export function equates(condition: Expr, one: readonly string[], other: readonly string[]): boolean {
  if (condition.kind !== 'operator' || !['=', 'IS NOT DISTINCT FROM'].includes(condition.operator)) return false;
  const reads = (columns: readonly string[]): boolean =>
    condition.args.some((side) => namesIn(side).length > 0 && readsOnly(side, columns));
  return reads(one) && reads(other);
}

export function nameOf(expr: Expr | undefined): string | undefined {
  return expr?.kind === 'column' ? expr.path[0] : undefined;
}

export function passed(names: readonly string[]): NamedExpr[] {
  return names.map((name) => ({ name, expr: column(name) }));
}

export function project(input: Rel, outputs: readonly NamedExpr[]): Rel {
  return { kind: 'project', input, outputs };
}

/** The input's columns, and more. */
export function extend(input: Rel, outputs: readonly NamedExpr[]): Rel {
  return outputs.length === 0 ? input : project(input, [...passed(columnsOf(input)), ...outputs]);
}

/** Rewrites an expression over a projection's outputs as an expression over its input. */
export function inlined(expr: Expr, outputs: readonly NamedExpr[]): Expr {
  return substitute(expr, (part) => outputs.find((output) => output.name === nameOf(part))?.expr);
}

/** `rank <= n` directly over a ranking needs to store only the first n rows of each partition. */
function asTop({ input, keys, calls: [only, ...others] }: RelOf<'window'>, condition: Expr): Rel | undefined {
  if (
    !only?.call.over ||
    others.length > 0 ||
    !RANKINGS.includes(only.call.name) ||
    only.call.orderBy ||
    condition.kind !== 'operator'
  )
    return undefined;
  const [left, right] = condition.args;
  const [rank, bound, operators] =
    left?.kind === 'literal' ? [right, left, ['>', '>=', '=']] : [left, right, ['<', '<=', '=']];
  if (
    nameOf(rank) !== only.name ||
    bound?.kind !== 'literal' ||
    !/^\d{1,15}$/.test(bound.text) ||
    !operators.includes(condition.operator)
  )
    return undefined;
  const limit = Math.max(0, Number(bound.text) - (condition.operator === operators[0] ? 1 : 0));
  const top: Rel = {
    kind: 'top',
    input,
    keys,
    orderBy: only.call.over.orderBy,
    ranking: only.call.name,
    limit,
    name: only.name,
  };
  return condition.operator === '=' && limit > 1 ? { kind: 'filter', input: top, condition } : top;
}

function applyCondition(input: Rel, condition: Expr): Rel {
  const isOwn = readsOnly(condition, columnsOf(input));
  const above = (): Rel => ({ kind: isOwn && readsClock(condition) ? 'sliding' : 'filter', input, condition });
  const sinksInto = (below: Rel): boolean => isOwn && readsOnly(condition, columnsOf(below));
  switch (input.kind) {
    case 'project': {
      const isPlain = (name: string): boolean =>
        input.outputs.every((output) => output.name !== name || output.expr.kind === 'column');
      return isOwn && namesIn(condition).every(isPlain)
        ? { ...input, input: applyCondition(input.input, inlined(condition, input.outputs)) }
        : above();
    }
    case 'filter': {
      const isOuter = !readsOnly(input.condition, columnsOf(input));
      if (isOwn && (isOuter || readsClock(condition)))
        return { ...input, input: applyCondition(input.input, condition) };
      return isOwn || isOuter ? { ...input, condition: allOf([...conjuncts(input.condition), condition]) } : above();
    }
    case 'join': {
      const home = namesIn(condition).length > 0 || readsClock(condition) ? input.inputs.find(sinksInto) : undefined;
      if (home)
        return {
          ...input,
          inputs: input.inputs.map((each) => (each === home ? applyCondition(each, condition) : each)),
        };
      return isOwn && !readsClock(condition) ? { ...input, conditions: [...input.conditions, condition] } : above();
    }
    case 'window':
      return asTop(input, condition) ?? above();
    default:
      return above();
  }
}

/** Pushes conditions down. Those that read an enclosing query's columns stay on top, in a single filter. */
export function filter(input: Rel, condition: Expr | undefined): Rel {
  return conjuncts(condition).reduce(applyCondition, input);
}

export function innerJoin(left: Rel, right: Rel, condition?: Expr): Rel {
  const sides = [left, right];
  const inputs = sides.flatMap((side) => (side.kind === 'join' ? side.inputs : [side]));
  return filter(
    { kind: 'join', inputs, conditions: sides.flatMap((side) => (side.kind === 'join' ? side.conditions : [])) },
    condition,
  );
}

/** Columns on which no two of the rows agree, if the query guarantees any. */
export function uniqueKey(rel: Rel): readonly string[] | undefined {
  switch (rel.kind) {
    case 'scan':
      return rel.key?.every((name) => columnsOf(rel).includes(name)) ? rel.key : undefined;
    case 'aggregate':
      return rel.keys.length > 0 ? rel.keys : undefined;
    case 'top':
      return rel.ranking === 'row_number' && rel.limit === 1 && rel.keys.length > 0 ? rel.keys : uniqueKey(rel.input);
    case 'filter':
    case 'sliding':
    case 'window':
      return uniqueKey(rel.input);
    case 'dependent':
      return rel.pairing.kind === 'value' || rel.pairing.type === 'SEMI' || rel.pairing.type === 'ANTI'
        ? uniqueKey(rel.input)
        : undefined;
    case 'project': {
      if (rel.outputs.some((output) => multipliesRows(output.expr))) return undefined;
      const key = uniqueKey(rel.input)?.map((name) => rel.outputs.find((output) => nameOf(output.expr) === name)?.name);
      return key?.every((name) => name !== undefined) ? key : undefined;
    }
    default:
      return undefined;
  }
}
