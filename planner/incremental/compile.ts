/** Chooses an operator for each node of the algebra, and runs a tree of them. */
import { present } from '../../parser/error.ts';
import { emptyRows } from '../../parser/printer.ts';
import type { Describe } from '../../parser/scratch-database.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { WRITE } from '../../storage/layout.ts';
import type { Steps } from '../steps.ts';
import { aggregateOperator } from './aggregate.ts';
import type { Rel } from './algebra.ts';
import { joinOperator } from './join.ts';
import { stateRows } from './keys.ts';
import { filterOperator, projectOperator, unionOperator } from './linear.ts';
import { type Delta, hasChanged, type Operator, type Planning, type RefreshRun, unchanged } from './operator.ts';
import { constantOperator, scanOperator } from './scan.ts';

/** The operator's rows straight from its sources, using no state table. */
export function definition(operator: Operator, run: Pick<RefreshRun, 'current'>): string {
  const rows = operator.rows(
    operator.inputs.map((input) => definition(input, run)),
    run,
  );
  return operator.state ? operator.state.read(rows) : rows;
}

/** A query with the operator's columns and types, which reads no table. */
export function shape(operator: Operator): string {
  return definition(operator, { current: (_, columns) => emptyRows(columns) });
}

export function compile(
  root: Rel,
  describe: Describe,
  stateTable: (index: number) => string,
  tableName: (id: number) => string,
): Promise<Operator> {
  let states = 0;
  const planning: Planning = {
    typesOf: async (input, expressions) =>
      expressions.length > 0 ? describe(`SELECT ${expressions.join(', ')} FROM (${shape(input)})`) : [],
    newStateTable: () => stateTable(++states),
  };
  const operatorFor = async (rel: Rel): Promise<Operator> => {
    switch (rel.kind) {
      case 'scan':
        return scanOperator(rel, tableName(rel.tableId));
      case 'constant':
        return constantOperator(rel);
      case 'filter':
        return filterOperator(rel, await operatorFor(rel.input));
      case 'project':
        return projectOperator(rel, await operatorFor(rel.input));
      case 'union':
        return unionOperator(await mapInTurn(rel.inputs, operatorFor));
      case 'join':
        return joinOperator(rel, await mapInTurn(rel.inputs, operatorFor));
      case 'aggregate':
        return aggregateOperator(rel, await operatorFor(rel.input), planning);
    }
  };
  return operatorFor(root);
}

/** Creates every state table from the sources, and gives a query of the operator's rows. */
export function* buildState(operator: Operator, run: RefreshRun): Steps<string> {
  const inputs: string[] = [];
  for (const input of operator.inputs) inputs.push(yield* buildState(input, run));
  const rows = operator.rows(inputs, run);
  const { state } = operator;
  if (!state) return rows;
  const order = state.orderBy.length > 0 ? ` ORDER BY ${state.orderBy.join(', ')}` : '';
  yield `CREATE TABLE ${state.table} AS SELECT *, CAST(${run.writeId} AS BIGINT) AS ${WRITE} FROM (${rows})${order}`;
  return stateRows(state);
}

/** Carries the sources' changes up through the tree, updating each state table on the way. */
export function* propagate(operator: Operator, run: RefreshRun): Steps<Delta> {
  const inputs: Delta[] = [];
  for (const input of operator.inputs) inputs.push(yield* propagate(input, run));
  if (inputs.length > 0 && !inputs.some(hasChanged)) {
    return unchanged(
      operator.state
        ? stateRows(operator.state)
        : operator.rows(
            inputs.map((input) => present(input.now)),
            run,
          ),
    );
  }
  const delta = operator.delta(inputs, run);
  return 'now' in delta ? delta : yield* delta;
}
