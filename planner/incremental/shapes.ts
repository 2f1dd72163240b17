/** Queries that have a tree's columns and types, and read no table. */

import { emptyRows } from '../../parser/printing/printer.ts';
import type { Describe } from '../../parser/queries/scratch-database.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { inputsOf, isCorrelated, type Rel } from './algebra.ts';
import { nodeSql, treeSql } from './sql.ts';

/** A shape with more nodes than this is replaced by its column types. */
const MAX_NODES = 24;

interface Shape {
  readonly sql: string;
  readonly nodes: number;
}

export function shapeOf(rel: Rel): string {
  return treeSql(rel, (node) => (node.kind === 'scan' ? emptyRows(node.columns) : undefined));
}

/** A query of one node with the same types. Undefined if it has an untyped NULL, which is described as text. */
async function shortened(sql: string, describe: Describe): Promise<string | undefined> {
  const columns = await describe(sql);
  if (!columns.some(({ type }) => type.includes('VARCHAR'))) return emptyRows(columns);
  // In a union with a boolean, real text stays text.
  const booleans = columns.map(({ name, type }) => ({ name, type: type.replace(/\bVARCHAR\b(\(\d+\))?/g, 'BOOLEAN') }));
  const joint = await describe(`(${sql}) UNION ALL (${emptyRows(booleans)})`).catch(() => []);
  return columns.every(({ type }, i) => type === joint[i]?.type) ? emptyRows(columns) : undefined;
}

/** Gives `shapeOf` for a planner that asks at every level of one tree, without describing all the levels below each time. */
export function shortShapes(describe: Describe): (rel: Rel) => Promise<string> {
  const known = new WeakMap<Rel, Shape>();
  async function build(rel: Rel): Promise<Shape> {
    if (rel.kind === 'scan') return { sql: emptyRows(rel.columns), nodes: 1 };
    const inputs = await mapInTurn(inputsOf(rel), find);
    const sql = nodeSql(
      rel,
      inputs.map((input) => input.sql),
    );
    const nodes = inputs.reduce((sum, input) => sum + input.nodes, 1);
    if (nodes <= MAX_NODES || isCorrelated(rel)) return { sql, nodes };
    return { sql: (await shortened(sql, describe)) ?? sql, nodes: 1 };
  }
  async function find(rel: Rel): Promise<Shape> {
    const shape = known.get(rel) ?? (await build(rel));
    known.set(rel, shape);
    return shape;
  }
  return async (rel) => (await find(rel)).sql;
}
