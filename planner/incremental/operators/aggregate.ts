/**
 * GROUP BY. A state table holds a row of cells for each group. For the groups that the change touches,
 *   new cells = merge(old cells, cells(added), -cells(removed))
 * and a group whose cells cannot be had that way is computed again from the input.
 */
import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printer.ts';
import { type Steps, stage } from '../../steps.ts';
import type { RelOf } from '../algebra.ts';
import { gather, measuredKeys } from '../keys.ts';
import {
  type Delta,
  type Operator,
  type Planning,
  type RefreshRun,
  type State,
  unchanged,
  unionAll,
} from '../operator.ts';
import { grouped } from '../sql.ts';
import { putState, recomputeKeys, replaceKeys, stateRows } from '../state.ts';
import { accumulatorFor, type Cell, ROW_COUNT } from './accumulators.ts';

function strategyOf(cells: readonly Cell[]): string {
  if (cells.some((cell) => !cell.merge)) return 'recompute the changed groups';
  if (cells.some((cell) => cell.onRemoval === 'rescan'))
    return 'merge added rows into stored groups; recompute groups that lose a row';
  if (cells.some((cell) => cell.onRemoval === 'winner'))
    return 'merge changes into stored groups; recompute groups that lose their extreme';
  return 'add and subtract changes from stored counts and sums';
}

export async function aggregateOperator(rel: RelOf<'aggregate'>, planning: Planning): Promise<Operator> {
  const input = await planning.compile(rel.input);
  const argumentTypes = await planning.typesOf(
    rel.input,
    rel.calls.map(({ call }) => (call.args[0] ? printExpr(call.args[0]) : 'NULL')),
  );

  const cells = [ROW_COUNT];
  const cellName = (cell: Cell): string => {
    if (!cells.some((each) => each.compute === cell.compute)) cells.push(cell);
    return `cell${cells.findIndex((each) => each.compute === cell.compute)}`;
  };
  const results = rel.calls.map(({ name, call }, i) => {
    const accumulator = accumulatorFor(call, present(argumentTypes[i]).type);
    return `${accumulator.finish(accumulator.cells.map(cellName))} AS ${name}`;
  });
  const computed = (rows: string): string =>
    grouped(
      rel.keys,
      cells.map((cell, i) => `${cell.compute} AS cell${i}`),
      rows,
    );
  const state: State = {
    table: planning.newStateTable(),
    keys: await planning.typesOf(rel.input, rel.keys),
    fill: computed,
    read: (table) => `SELECT ${[...rel.keys, ...results].join(', ')} FROM ${table}`,
  };

  const merged = cells.map((cell, i) => `${cell.merge}(cell${i}) AS cell${i}`);
  // With no GROUP BY there is one row even for no input.
  const surviving = rel.keys.length > 0 ? ' HAVING sum(cell0) > 0' : '';

  function* merge(rows: Delta, run: RefreshRun): Steps<Delta> {
    const { added, removed } = rows;
    // What removed rows gave to a cell that cannot be subtracted goes into a column of its own.
    const risky = removed ? cells.flatMap((cell, i) => (cell.onRemoval === 'subtract' ? [] : [{ ...cell, i }])) : [];
    const taken = cells.map((cell, i) =>
      cell.onRemoval === 'subtract' ? `-${cell.compute} AS cell${i}` : `${cell.compute} AS lost${i}`,
    );
    const sides = [added && computed(added), removed && grouped(rel.keys, taken, removed)].flatMap((side) =>
      side ? [`(${side})`] : [],
    );
    const change = yield* gather(
      sides.join(' UNION ALL BY NAME '),
      state.keys,
      { inline: risky.length === 0 && run.isSmall(state.table), distinct: sides.length === 1 },
      run,
    );
    if (!change) return unchanged(stateRows(state));
    const combined = (old: string, more: readonly string[] = []): string =>
      grouped(rel.keys, [...merged, ...more], `FROM ${change.name} UNION ALL BY NAME FROM ${old}`) + surviving;
    if (risky.length === 0) return (yield* replaceKeys(state, change, run, combined)).delta;

    const { old, delta } = yield* replaceKeys(state, change, run);
    const doubts = risky.map(({ i, merge: pick, onRemoval }) =>
      onRemoval === 'winner' ? `${pick}(lost${i}) = ${pick}(cell${i})` : `count(lost${i}) > 0`,
    );
    const groups = yield* stage(run.tempName, combined(old, [`coalesce(${doubts.join(' OR ')}, false) AS doubtful`]));
    const doubtful = yield* measuredKeys(`(FROM ${groups.name} WHERE doubtful)`, state.keys);
    const sure = `SELECT * EXCLUDE (doubtful) FROM ${groups.name} WHERE NOT doubtful`;
    yield putState(state, present(unionAll([sure, doubtful && computed(doubtful.restrict(rows))])), run);
    return delta;
  }

  return {
    strategy: `${rel.calls.length > 0 ? 'aggregate' : 'distinct'}: ${strategyOf(cells)}`,
    inputs: [input],
    state,

    delta: ([delta], run) =>
      cells.every((cell) => cell.merge) ? merge(present(delta), run) : recomputeKeys(state, present(delta), run),
  };
}
