/**
 * Inner join of any number of inputs. Each added or removed row is counted under the first input whose row changed:
 *   added   = sum over i of  kept(1..i-1) x added(i)   x now(i+1..n)
 *   removed = sum over i of  kept(1..i-1) x removed(i) x before(i+1..n)
 * The inputs that did not change are factored out of that sum, and so are read once.
 */

import { present } from '../../../parser/error.ts';
import { type Steps, stage } from '../../relations/steps.ts';
import { columnsOf, type Rel, type RelOf, readsOnly } from '../algebra.ts';
import { equates } from '../build.ts';
import {
  before,
  type Delta,
  type DeltaOperator,
  hasChanged,
  mapDelta,
  type RefreshRun,
  SIGN,
  signedRows,
  unchanged,
  unionAll,
} from '../operator.ts';
import { nodeSql } from '../sql.ts';

/** Stages a delta, so that DuckDB knows its size and joins it first. It guesses a feed scan at a fifth of the table. */
export function* staged(delta: Delta, run: RefreshRun): Steps<Delta> {
  const { now, added, removed } = delta;
  const rows = added && removed ? signedRows(delta) : (added ?? removed);
  const table = rows === undefined ? undefined : yield* stage(run.tempName, rows);
  if (!table?.rows) return unchanged(now);
  const all = `FROM ${table.name}`;
  if (!added || !removed) return { now, kept: delta.kept, added: added && all, removed: removed && all };
  const part = (sign: number): string => `SELECT * EXCLUDE (${SIGN}) ${all} WHERE ${SIGN} = ${sign}`;
  return { now, kept: delta.kept, added: part(1), removed: part(-1), signed: all };
}

function joinDeltas(rel: RelOf<'join'>, deltas: readonly Delta[]): Delta {
  const joined = (pick: (delta: Delta, index: number) => string): string => nodeSql(rel, deltas.map(pick));
  const terms = (part: 'added' | 'removed', whole: (delta: Delta) => string): string | undefined =>
    unionAll(
      deltas.map(
        ({ [part]: rows }, i) => rows && joined((delta, j) => (j < i ? delta.kept : j > i ? whole(delta) : rows)),
      ),
    );
  return {
    now: joined((delta) => delta.now),
    kept: joined((delta) => delta.kept),
    added: terms('added', (delta) => delta.now),
    removed: terms('removed', before),
  };
}

/** Whether equalities tie some inputs together, so that joining them before the others makes no cross product. */
function areLinked({ conditions }: RelOf<'join'>, [first, ...others]: readonly Rel[]): boolean {
  const reached = [...columnsOf(present(first))];
  for (;;) {
    const next = others.findIndex((input) => conditions.some((each) => equates(each, reached, columnsOf(input))));
    if (next < 0) return others.length === 0;
    reached.push(...others.splice(next, 1).flatMap(columnsOf));
  }
}

export function joinOperator(rel: RelOf<'join'>, inputs: readonly DeltaOperator[]): DeltaOperator {
  function* delta(changes: readonly Delta[], run: RefreshRun): Steps<Delta> {
    const deltas: Delta[] = [];
    for (const change of changes) deltas.push(yield* staged(change, run));
    const whole = joinDeltas(rel, deltas);
    const [moving, still] = [deltas.filter(hasChanged), deltas.filter((each) => !hasChanged(each))];
    const movers = rel.inputs.filter((_, i) => hasChanged(present(deltas[i])));
    if (moving.length === 0 || still.length === 0 || !areLinked(rel, movers)) return whole;

    const among = rel.conditions.filter((each) => moving.length > 1 && readsOnly(each, movers.flatMap(columnsOf)));
    const core =
      moving.length > 1 ? yield* staged(joinDeltas({ ...rel, conditions: among }, moving), run) : present(moving[0]);
    const rest = { ...rel, conditions: rel.conditions.filter((each) => !among.includes(each)) };
    const joined = mapDelta(core, (rows, isSigned) => {
      const names = [...columnsOf(rel), ...(isSigned ? [SIGN] : [])];
      return `SELECT ${names.join(', ')} ${nodeSql(rest, [rows, ...still.map((each) => each.now)])}`;
    });
    return { ...joined, now: whole.now, kept: hasChanged(core) ? whole.kept : whole.now };
  }

  return {
    strategy: "inner join: join each input's changes to the other inputs",
    inputs,
    rows: (sides) => nodeSql(rel, sides),
    delta,
  };
}
