/** Filter, project and UNION ALL distribute over their input: the operator of each part is that part of the result. */
import { present } from '../../parser/error.ts';
import { printExpr } from '../../parser/printer.ts';
import type { RelOf } from './algebra.ts';
import { type Delta, mapDelta, type Operator, unionAll } from './operator.ts';

export function rowByRow(what: string, input: Operator, apply: (rows: string) => string): Operator {
  return {
    strategy: `${what}: apply to the changed rows`,
    inputs: [input],
    rows: ([rows]) => apply(present(rows)),
    delta: ([delta]) => mapDelta(present(delta), apply),
  };
}

export function filterOperator({ condition }: RelOf<'filter'>, input: Operator): Operator {
  const where = printExpr(condition);
  return rowByRow('filter', input, (rows) => `FROM (${rows}) WHERE ${where}`);
}

export function projectOperator({ outputs }: RelOf<'project'>, input: Operator): Operator {
  const list = outputs.map(({ name, expr }) => `${printExpr(expr)} AS ${name}`).join(', ');
  return rowByRow('project', input, (rows) => `SELECT ${list} FROM (${rows})`);
}

export function unionOperator(inputs: readonly Operator[]): Operator {
  return {
    strategy: 'union all: pass on the changes of each input',
    inputs,
    rows: (rows) => present(unionAll(rows)),
    delta(deltas) {
      const part = (name: keyof Delta): string | undefined => unionAll(deltas.map((delta) => delta[name]));
      return { now: present(part('now')), kept: present(part('kept')), added: part('added'), removed: part('removed') };
    },
  };
}
