/**
 * Inner join of any number of inputs. Each added or removed row is counted under the first input whose row changed:
 *   added   = sum over i of  kept(1..i-1) x added(i)   x now(i+1..n)
 *   removed = sum over i of  kept(1..i-1) x removed(i) x before(i+1..n)
 * The inputs that did not change are factored out of that sum, and so are read once.
 *
 * That sum grows as the square of the changed inputs. With many of them, the change is taken from two whole joins:
 *   added = the rows of join(kept + added) that hold an added row, and likewise for removed
 */

import { present } from '../../../parser/error.ts';
import type { Steps } from '../../relations/steps.ts';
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
  unionAll,
} from '../operator.ts';
import { nodeSql } from '../sql.ts';
import { readyToRead, rereadsOf, staged } from '../staging.ts';

/** The most changed inputs for which the sum is quicker than two whole joins, by the size of the sources. */
const MAX_TERMS = { small: 3, large: 8 };

function wholeJoins(rel: RelOf<'join'>, deltas: readonly Delta[]): Delta {
  const holding = (part: 'added' | 'removed'): string | undefined => {
    const marks = deltas.flatMap((delta, i) => (delta[part] ? [`changed${i}`] : []));
    const inputs = deltas.map(({ kept, [part]: rows }, i) =>
      rows ? `SELECT *, false AS changed${i} FROM (${kept}) UNION ALL SELECT *, true FROM (${rows})` : kept,
    );
    if (marks.length === 0) return undefined;
    return `SELECT ${columnsOf(rel).join(', ')} FROM (${nodeSql(rel, inputs)}) WHERE ${marks.join(' OR ')}`;
  };
  const joined = (part: 'now' | 'kept'): string =>
    nodeSql(
      rel,
      deltas.map((delta) => delta[part]),
    );
  return { now: joined('now'), kept: joined('kept'), added: holding('added'), removed: holding('removed') };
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

function* sumOfTerms(rel: RelOf<'join'>, deltas: readonly Delta[], run: RefreshRun): Steps<Delta> {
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

export function joinOperator(rel: RelOf<'join'>, inputs: readonly DeltaOperator[]): DeltaOperator {
  function* delta(changes: readonly Delta[], run: RefreshRun): Steps<Delta> {
    const deltas: Delta[] = [];
    for (const change of changes) deltas.push(yield* staged(change, run));
    // The kept rows of a changed input are read only to meet the changes of another.
    const moving = deltas.filter(hasChanged).length;
    if (moving > 1) for (const [i, each] of deltas.entries()) deltas[i] = yield* readyToRead(each, run);
    const areMany = moving > MAX_TERMS[run.hasSmallSources ? 'small' : 'large'];
    const result = areMany ? wholeJoins(rel, deltas) : yield* sumOfTerms(rel, deltas, run);
    return { ...result, rereads: rereadsOf(deltas) + Math.max(0, moving - 1) };
  }

  return {
    strategy: "inner join: join each input's changes to the other inputs",
    inputs,
    rows: (sides) => nodeSql(rel, sides),
    delta,
  };
}
