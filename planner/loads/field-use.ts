/** Which fields of the input each column of a load is made from. A query that is hard to follow is taken to use them all. */

import { present } from '../../parser/error.ts';
import type { From, Select } from '../../parser/tree/query.ts';
import { allParts, type TreeNode } from '../../parser/tree/walk.ts';
import type { KeptColumns } from './changes.ts';
import type { BoundTransform, LoadTarget } from './copy.ts';

/** Fields are given by their indexes in the input's shape. */
interface FieldUse {
  /** For each filled column. */
  readonly columns: readonly (readonly number[])[];
  /** The fields that decide whether a record gives a row. */
  readonly filter: readonly number[];
}

/** Stands for a column of a table that the query joins to the input. */
const LOOKED_UP = -1;

function leavesOf(from: From): From[] {
  return from.kind === 'join' ? [...leavesOf(from.left), ...leavesOf(from.right)] : [from];
}

function useBySelect(query: Select, from: From, alias: string, names: readonly string[]): FieldUse {
  const all = names.map((_, i) => i);
  const indexOf = (name: string): number => names.findIndex((each) => each.toLowerCase() === name.toLowerCase());
  // These names stand for the whole record, or for another item of the list.
  const indirect = [alias, ...query.items.flatMap((item) => item.alias ?? [])].map((name) => name.toLowerCase());
  const named = (path: readonly string[]): number[] => {
    const found = path.map(indexOf).filter((i) => i >= 0);
    if (found.length > 0) return found;
    const isIndirect = indirect.includes(present(path[0]).toLowerCase());
    return isIndirect ? all : from.kind === 'join' ? [LOOKED_UP] : [];
  };
  const usedBy = (node: TreeNode): number[] =>
    allParts(node).flatMap((part) => {
      if (part.kind === 'column') return named(part.path);
      if (part.kind === 'join') return part.method === 'NATURAL' ? all : (part.using ?? []).map(indexOf);
      return part.kind === 'star' || part.kind === 'position' ? all : [];
    });
  // The last item is the record's number.
  const columns = query.items.slice(0, -1).flatMap(({ expr }): number[][] => {
    if (expr.kind !== 'star') return [usedBy(expr)];
    if (from.kind === 'join' || expr.replace?.length || expr.columns) return [];
    const excluded = (expr.exclude ?? []).map((path) => indexOf(present(path.at(-1))));
    return all.filter((i) => !excluded.includes(i)).map((i) => [i]);
  });
  return { columns, filter: [from, query.where ?? []].flat().flatMap(usedBy) };
}

function useByQuery({ query, slot, input: { names }, outputs }: BoundTransform): FieldUse {
  const from = query.kind === 'select' && !query.with?.length ? query.from : undefined;
  const input = from && leavesOf(from).find((leaf) => leaf.kind === 'relation' && leaf.slot === slot);
  const use =
    query.kind === 'select' && from && input?.kind === 'relation'
      ? useBySelect(query, from, input.alias, names)
      : undefined;
  const all = names.map((_, i) => i);
  return use?.columns.length === outputs.length ? use : { columns: outputs.map(() => all), filter: all };
}

function fieldUse({ shape, transform }: LoadTarget): FieldUse {
  return transform ? useByQuery(transform) : { columns: shape.filled.map((_, i) => [i]), filter: [] };
}

/** The fields that the primary key is made from, and all that a delete needs to reach its row. */
export function keyFields(target: LoadTarget): { key: number[]; needed: number[] } {
  const { columns, filter } = fieldUse(target);
  const key = target.shape.filled.flatMap(({ id }, i) => (target.table.key.includes(id) ? present(columns[i]) : []));
  const distinct = (fields: readonly number[]): number[] => [...new Set(fields)].filter((i) => i !== LOOKED_UP);
  return { key: distinct(key), needed: distinct([...key, ...filter]) };
}

/** A column keeps its value if it is made from `unchanged` fields alone. */
export function keptColumns(target: LoadTarget, unchanged: readonly (number | undefined)[]): KeptColumns {
  const input = target.transform?.input ?? target.shape;
  const { columns, filter } = fieldUse(target);
  const absent = new Set(unchanged);
  const lacks = (field: number): boolean => absent.has(field);
  const isKey = (i: number): boolean => target.table.key.includes(present(target.shape.filled[i]).id);
  const blocking = [...filter, ...columns.filter((fields, i) => isKey(i) || !fields.every(lacks)).flat()].find(lacks);
  if (blocking === undefined) return target.shape.filled.flatMap(({ id }, i) => (columns[i]?.some(lacks) ? id : []));
  return {
    fault: `the event leaves out the unchanged value of "${input.names[blocking]}", without which its row cannot be made; give the source table REPLICA IDENTITY FULL`,
  };
}
