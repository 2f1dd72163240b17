/**
 * GROUP BY. A state table holds a row of cells for each group. For the groups that the change touches,
 *   new cells = merge(old cells, cells(added), -cells(removed))
 * and a group whose cells cannot be had that way is computed again from the input.
 */
import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import { hasLookalikes } from '../../expressions/equality.ts';
import { type Steps, stage } from '../../relations/steps.ts';
import type { RelOf } from '../algebra.ts';
import { materialize, measuredKeys } from '../keys.ts';
import {
  type Delta,
  type DeltaOperator,
  type OperatorState,
  type PlanContext,
  type RefreshRun,
  SIGN,
  type StateUpdate,
  type StoredState,
  signedRows,
  unionAll,
} from '../operator.ts';
import { grouped } from '../sql.ts';
import { recomputeKeys } from '../state.ts';
import { accumulatorFor, type PartialAggregate, ROW_COUNT } from './accumulators.ts';

function strategyOf(cells: readonly PartialAggregate[]): string {
  if (cells.some((cell) => !cell.merge)) return 'recompute the changed groups';
  if (cells.some((cell) => cell.onRemoval === 'rescan'))
    return 'merge added rows into stored groups; recompute groups that lose a row';
  if (cells.some((cell) => cell.onRemoval === 'extreme'))
    return 'merge changes into stored groups; recompute groups that lose their extreme';
  return 'add and subtract changes from stored counts and sums';
}

export async function aggregateOperator(rel: RelOf<'aggregate'>, context: PlanContext): Promise<DeltaOperator> {
  const input = await context.compile(rel.input);
  const argumentTypes = await context.typesOf(
    rel.input,
    rel.calls.map(({ call }) => (call.args[0] ? printExpr(call.args[0]) : 'NULL')),
  );

  const cells = [ROW_COUNT];
  const cellName = (cell: PartialAggregate): string => {
    if (!cells.some((each) => each.compute === cell.compute)) cells.push(cell);
    return `cell${cells.findIndex((each) => each.compute === cell.compute)}`;
  };
  const results = rel.calls.map(({ name, call }, i) => {
    const accumulator = accumulatorFor(call, present(argumentTypes[i]).type);
    return { name, sql: accumulator.finish(accumulator.cells.map(cellName)) };
  });
  const keys = await context.typesOf(rel.input, rel.keys);
  const shown = keys.map((key) =>
    rel.preferred && hasLookalikes(key)
      ? `coalesce(any_value(${key.name}) FILTER (WHERE ${rel.preferred}), ${key.name}) AS ${key.name}`
      : key.name,
  );
  const computed = (rows: string): string =>
    grouped(
      rel.keys,
      cells.map((cell, i) => `${cell.compute} AS cell${i}`),
      rows,
      shown,
    );
  const state: OperatorState = {
    table: context.newStateTable(),
    keys,
    definition: { ...rel, calls: cells.map(({ call }, i) => ({ name: `cell${i}`, call })) },
    fill: computed,
    results: [...rel.keys.map((name) => ({ name, sql: name })), ...results],
  };

  // A sum of counts has a wider type than a count, which the expressions above must not see.
  const types = await context.typesOf(
    rel.input,
    cells.map((cell) => cell.compute),
  );
  const merged = cells.map(
    ({ merge }, i) =>
      `${merge}(cell${i})${merge === 'sum' && types[i]?.type === 'BIGINT' ? '::BIGINT' : ''} AS cell${i}`,
  );
  // With no GROUP BY there is one row even for no input.
  const surviving = rel.keys.length > 0 ? ' HAVING sum(cell0) > 0' : '';

  // A group shows the key of one of its rows. If equal keys can print differently, a change may alter the key shown.
  const looseKeys = state.keys.flatMap((key) => {
    const test = hasLookalikes(key);
    return test ? { test, isMixed: `count(DISTINCT CAST(${key.name} AS VARCHAR)) > 1` } : [];
  });

  function* merge(rows: Delta, stored: StoredState, run: RefreshRun): Steps<StateUpdate | undefined> {
    const { added, removed } = rows;
    // For a cell that cannot be subtracted, the aggregate of the removed rows goes into a separate `lost` column.
    const risky = removed ? cells.flatMap((cell, i) => (cell.onRemoval === 'subtract' ? [] : [{ ...cell, i }])) : [];
    const isSure = risky.length + looseKeys.length === 0;
    const shares = cells.map(({ compute, onRemoval }, i) =>
      onRemoval === 'subtract'
        ? `${compute} * ${SIGN} AS cell${i}`
        : `CASE ${SIGN} WHEN 1 THEN ${compute} END AS cell${i}, CASE ${SIGN} WHEN -1 THEN ${compute} END AS lost${i}`,
    );
    const change = yield* materialize(
      removed
        ? grouped([...rel.keys, SIGN], shares, present(signedRows(rows)), [...shown, SIGN])
        : computed(present(added)),
      state.keys,
      { inline: isSure && stored.isSmall, distinct: !(added && removed) },
      run,
    );
    if (!change) return undefined;
    const combined = (old: string, more: readonly string[] = []): string =>
      grouped(rel.keys, [...merged, ...more], `FROM ${change.name} UNION ALL BY NAME FROM ${old}`) + surviving;
    if (isSure) return { change, fresh: combined };

    const old = `(${change.keys.restrict({ now: `FROM ${stored.rows}` })})`;
    const doubts = [
      ...risky.map(({ i, merge: pick, onRemoval }) =>
        onRemoval === 'extreme' ? `${pick}(lost${i}) = ${pick}(cell${i})` : `count(lost${i}) > 0`,
      ),
      ...looseKeys.map(({ test, isMixed }) => `(${test} AND (${isMixed}${removed ? ` OR min(${SIGN}) < 0` : ''}))`),
    ];
    const groups = yield* stage(run.tempName, combined(old, [`coalesce(${doubts.join(' OR ')}, false) AS doubtful`]));
    const doubtful = yield* measuredKeys(`(FROM ${groups.name} WHERE doubtful)`, state.keys);
    const sure = `SELECT * EXCLUDE (doubtful) FROM ${groups.name} WHERE NOT doubtful`;
    return { change, fresh: () => present(unionAll([sure, doubtful && computed(doubtful.restrict(rows))])) };
  }

  return {
    strategy: `${rel.calls.length > 0 ? 'aggregate' : 'distinct'}: ${strategyOf(cells)}`,
    inputs: [input],
    state,
    replacement: (delta, stored, run) =>
      cells.every((cell) => cell.merge) ? merge(delta, stored, run) : recomputeKeys(state, delta, run),
  };
}
