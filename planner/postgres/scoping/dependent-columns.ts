/** A query that groups by a table's primary key may use the table's other columns. DuckDB wants them among the keys. */

import { functionTraits } from '../../../parser/queries/scratch-database.ts';
import { column } from '../../../parser/tree/build.ts';
import type { Expr, Relation, Select } from '../../../parser/tree/query.ts';
import { allParts, childrenOf } from '../../../parser/tree/walk.ts';
import { leavesOf } from '../../expressions/scope.ts';
import type { RelationSource } from '../../relations/sources.ts';
import { isPlainStar } from './from-columns.ts';

function namesOf({ columns, columnAliases }: Relation): string[] {
  return columns.map(({ name }, i) => columnAliases?.[i] ?? name);
}

function isColumn(expr: Expr | undefined, { alias }: Relation, name: string | undefined): boolean {
  return expr?.kind === 'column' && expr.path.at(-1) === name && (expr.path.length === 1 || expr.path[0] === alias);
}

/** Adds the dependent columns to the GROUP BY of a bound query. `sources` are those of its relations. */
export async function withDependentColumns(query: Select, sources: readonly RelationSource[]): Promise<Select> {
  const { groupBy, items } = query;
  if (typeof groupBy !== 'object' || groupBy.sets.length !== 1) return query;
  const { aggregates } = await functionTraits();
  const ungrouped = (expr: Expr): Expr[] => {
    if (expr.kind === 'column' || expr.kind === 'star') return [expr];
    if (expr.kind === 'call' && !expr.over && aggregates.has(expr.name)) return [];
    if (expr.kind !== 'subquery') return childrenOf(expr).flatMap(ungrouped);
    return allParts(expr).filter((part) => part.kind === 'column');
  };
  const isOutput = (expr: Expr): boolean =>
    expr.kind === 'column' && expr.path.length === 1 && items.some(({ alias }) => alias === expr.path[0]);
  const outputs = [...items, ...(query.orderBy ?? []).filter(({ expr }) => !isOutput(expr))].map(({ expr }) => expr);
  const used = [...outputs, ...(query.distinctOn ?? []), query.having ?? [], query.qualify ?? []]
    .flat()
    .flatMap(ungrouped);
  const keys = groupBy.keys.map((key) => (key.kind === 'literal' ? items[Number(key.text) - 1]?.expr : key));
  const dependent = leavesOf(query.from).flatMap((leaf) => {
    const source = leaf.kind === 'relation' ? sources[leaf.slot] : undefined;
    if (leaf.kind !== 'relation' || source?.kind !== 'table' || source.table.kind !== 'table') return [];
    const names = namesOf(leaf);
    const isKey = (name: string | undefined): boolean => keys.some((key) => isColumn(key, leaf, name));
    const { key } = source.table;
    if (key.length === 0 || !key.every((id) => isKey(names[source.columnIds.indexOf(id)]))) return [];
    const isUsed = (name: string): boolean =>
      used.some((expr) =>
        isPlainStar(expr) ? (expr.relation ?? leaf.alias) === leaf.alias : isColumn(expr, leaf, name),
      );
    return names.filter((name) => !isKey(name) && isUsed(name)).map((name) => column(leaf.alias, name));
  });
  if (dependent.length === 0) return query;
  const places = dependent.map((_, i) => groupBy.keys.length + i);
  return {
    ...query,
    groupBy: { keys: [...groupBy.keys, ...dependent], sets: groupBy.sets.map((set) => [...set, ...places]) },
  };
}
