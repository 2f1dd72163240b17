/**
 * GROUP BY. A state table holds a row of cells for each group. For the groups that the change touches,
 *   new cells = merge(old cells, cells(added), -cells(removed))
 * and a group whose cells cannot be had that way is computed again from the input.
 */
import { present } from '../../parser/error.ts';
import { printExpr } from '../../parser/printer.ts';
import { type Steps, stage, written } from '../steps.ts';
import { accumulatorFor, type Cell, ROW_COUNT } from './accumulators.ts';
import type { RelOf } from './algebra.ts';
import { keySet, putState, stateDelta, storageOrder, takeState } from './keys.ts';
import { type Delta, type Operator, type Planning, type RefreshRun, unionAll } from './operator.ts';

function strategyOf(cells: readonly Cell[]): string {
  if (cells.some((cell) => !cell.merge)) return 'recompute the changed groups';
  if (cells.some((cell) => cell.onRemoval === 'rescan'))
    return 'merge added rows into stored groups; recompute groups that lose a row';
  if (cells.some((cell) => cell.onRemoval === 'winner'))
    return 'merge changes into stored groups; recompute groups that lose their extreme';
  return 'add and subtract changes from stored counts and sums';
}

export async function aggregateOperator(
  rel: RelOf<'aggregate'>,
  input: Operator,
  planning: Planning,
): Promise<Operator> {
  const argumentsOf = rel.calls.map(({ call }) =>
    call.args[0] && call.args[0].kind !== 'star' ? printExpr(call.args[0]) : 'NULL',
  );
  const inputTypes = await planning.typesOf(input, [...rel.keys, ...argumentsOf]);
  const resultTypes = await planning.typesOf(
    input,
    rel.calls.map(({ call }) => printExpr(call)),
  );
  const keys = rel.keys.map((name, i) => ({ name, type: present(inputTypes[i]).type }));
  const cells = [ROW_COUNT];
  const cellName = (cell: Cell): string => {
    if (!cells.some((each) => each.compute === cell.compute)) cells.push(cell);
    return `cell${cells.findIndex((each) => each.compute === cell.compute)}`;
  };
  const results = rel.calls.map(({ name, call }, i) => {
    const accumulator = accumulatorFor(call, present(inputTypes[keys.length + i]).type, present(resultTypes[i]).type);
    return `${accumulator.finish(accumulator.cells.map(cellName))} AS ${name}`;
  });

  const grouped = (values: readonly string[], rows: string): string =>
    `SELECT ${[...rel.keys, ...values].join(', ')} FROM (${rows})${keys.length > 0 ? ` GROUP BY ${rel.keys.join(', ')}` : ''}`;
  const computed = (rows: string): string =>
    grouped(
      cells.map((cell, i) => `${cell.compute} AS cell${i}`),
      rows,
    );
  const state = {
    table: planning.newStateTable(),
    read: (rows: string) => `SELECT ${[...rel.keys, ...results].join(', ')} FROM (${rows})`,
    orderBy: storageOrder(keys),
  };
  // With no GROUP BY there is one row even for no input.
  const survives = keys.length > 0 ? 'cell0 > 0' : 'true';

  function* recompute({ now, added, removed }: Delta, run: RefreshRun): Steps<Delta> {
    const touched = yield* stage(
      run.tempName,
      `SELECT DISTINCT ${rel.keys.join(', ') || 'true'} FROM (${unionAll([added, removed])})`,
    );
    if (touched.rows === 0) return stateDelta(state, run, undefined, 0);
    const groups = yield* keySet(`FROM ${touched.name}`, keys);
    const old = yield* takeState(state, groups, run);
    return stateDelta(state, run, old, yield* written(putState(state, computed(groups.restrict(now)), run)));
  }

  function* merge({ now, added, removed }: Delta, run: RefreshRun): Steps<Delta> {
    // What removed rows gave to a cell that cannot be subtracted goes into a column of its own.
    const risky = removed ? cells.flatMap((cell, i) => (cell.onRemoval === 'subtract' ? [] : [{ ...cell, i }])) : [];
    const taken = cells.map((cell, i) =>
      cell.onRemoval === 'subtract' ? `-${cell.compute} AS cell${i}` : `${cell.compute} AS lost${i}`,
    );
    const sides = [added && computed(added), removed && grouped(taken, removed)].filter((side) => side !== undefined);
    const change = yield* stage(run.tempName, sides.map((side) => `(${side})`).join(' UNION ALL BY NAME '));
    if (change.rows === 0) return stateDelta(state, run, undefined, 0);
    const old = yield* takeState(state, yield* keySet(`FROM ${change.name}`, keys), run);
    const parts = `FROM ${change.name}${old || !added ? ` UNION ALL BY NAME (${old ?? `FROM ${state.table} LIMIT 0`})` : ''}`;
    const merged = cells.map((cell, i) => `${cell.merge}(cell${i}) AS cell${i}`);
    if (risky.length === 0)
      return stateDelta(
        state,
        run,
        old,
        yield* written(putState(state, `FROM (${grouped(merged, parts)}) WHERE ${survives}`, run)),
      );

    const doubts = risky.map(({ i, merge, onRemoval }) =>
      onRemoval === 'winner' ? `${merge}(lost${i}) = ${merge}(cell${i})` : `count(lost${i}) > 0`,
    );
    const groups = yield* stage(
      run.tempName,
      `FROM (${grouped([...merged, `coalesce(${doubts.join(' OR ')}, false) AS doubtful`], parts)}) WHERE ${survives}`,
    );
    const doubtful = yield* keySet(`FROM ${groups.name} WHERE doubtful`, keys);
    const sure = `SELECT * EXCLUDE (doubtful) FROM ${groups.name} WHERE NOT doubtful`;
    const put = yield* written(
      putState(state, present(unionAll([sure, doubtful.isEmpty ? undefined : computed(doubtful.restrict(now))])), run),
    );
    return stateDelta(state, run, old, put);
  }

  return {
    strategy: `aggregate: ${strategyOf(cells)}`,
    inputs: [input],
    state,
    rows: ([rows]) => computed(present(rows)),
    delta: ([delta], run) => (cells.every((cell) => cell.merge) ? merge : recompute)(present(delta), run),
  };
}
