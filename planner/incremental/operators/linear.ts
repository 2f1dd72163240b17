/** Filter, project and UNION ALL distribute over their input: the operator of each part is that part of the result. */

import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import { cast, column } from '../../../parser/tree/build.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { multipliesRows } from '../../postgres/arrays/sets.ts';
import { columnsOf, type RelOf } from '../algebra.ts';
import { inlined, passed, project } from '../build.ts';
import { type DeltaOperator, mapDelta, type PlanContext, SIGN, unchanged, unionAll } from '../operator.ts';
import { nodeSql } from '../sql.ts';

export function constantOperator(rel: RelOf<'values' | 'function'>): DeltaOperator {
  const rows = nodeSql(rel, []);
  return { strategy: 'constant rows: never change', inputs: [], rows: () => rows, delta: () => unchanged(rows) };
}

export function rowByRowOperator(rel: RelOf<'filter' | 'project'>, input: DeltaOperator): DeltaOperator {
  const withSign = rel.kind === 'filter' ? rel : { ...rel, outputs: [...rel.outputs, ...passed([SIGN])] };
  return {
    strategy: `${rel.kind}: apply to the changed rows`,
    inputs: [input],
    rows: (inputs) => nodeSql(rel, inputs),
    delta([change]) {
      const input = present(change);
      const delta = mapDelta(input, (rows, isSigned) => nodeSql(isSigned ? withSign : rel, [rows]));
      if (rel.kind === 'filter' || rel.outputs.some(({ expr }) => multipliesRows(expr))) return delta;
      return {
        ...delta,
        nowWhere: (name, test) =>
          nodeSql(rel, [`FROM (${input.now}) WHERE ${test(printExpr(inlined(column(name), rel.outputs)))}`]),
      };
    },
  };
}

export async function unionOperator(rel: RelOf<'union'>, context: PlanContext): Promise<DeltaOperator> {
  const names = columnsOf(rel);
  const types = await context.typesOf(rel, names);
  // A delta may come from one input alone, and must still have the union's types. An untyped NULL is described as text.
  const inputs = await mapInTurn(rel.inputs, async (input) => {
    const own = await context.typesOf(input, names);
    const differs = (i: number): boolean => own[i]?.type !== types[i]?.type || own[i]?.type === 'VARCHAR';
    const outputs = names.map((name, i) => ({
      name,
      expr: differs(i) ? cast(column(name), present(types[i]).type) : column(name),
    }));
    return context.compile(names.some((_, i) => differs(i)) ? project(input, outputs) : input);
  });
  return {
    strategy: 'union all: pass on the changes of each input',
    inputs,
    rows: (rows) => nodeSql(rel, rows),
    delta(deltas) {
      const part = (name: 'now' | 'kept' | 'added' | 'removed'): string | undefined =>
        unionAll(deltas.map((delta) => delta[name]));
      return { now: present(part('now')), kept: present(part('kept')), added: part('added'), removed: part('removed') };
    },
  };
}
