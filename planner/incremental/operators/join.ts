/**
 * Inner join of any number of inputs. A new row has a first input whose row is new, and likewise an old one:
 *   added   = sum over i of  kept(1..i-1) x added(i)   x now(i+1..n)
 *   removed = sum over i of  kept(1..i-1) x removed(i) x before(i+1..n)
 */

import { type Steps, stage } from '../../steps.ts';
import type { RelOf } from '../algebra.ts';
import { before, type Delta, type Operator, type RefreshRun, unionAll } from '../operator.ts';
import { nodeSql } from '../sql.ts';

/** DuckDB takes a scan of the feed for a fifth of its table. It knows a staged change's size, and starts the join there. */
export function* staged(delta: Delta, run: RefreshRun): Steps<Delta> {
  function* part(rows: string | undefined): Steps<string | undefined> {
    const table = rows === undefined ? undefined : yield* stage(run.tempName, rows);
    return table?.rows ? `FROM ${table.name}` : undefined;
  }
  const [added, removed] = [yield* part(delta.added), yield* part(delta.removed)];
  return { now: delta.now, kept: added ? delta.kept : delta.now, added, removed };
}

export function joinOperator(rel: RelOf<'join'>, inputs: readonly Operator[]): Operator {
  const join = (sides: readonly string[]): string => nodeSql(rel, sides);
  return {
    strategy: "inner join: join each input's changes to the other inputs",
    inputs,
    rows: join,
    *delta(changes, run) {
      const deltas: Delta[] = [];
      for (const change of changes) deltas.push(yield* staged(change, run));
      const terms = (part: 'added' | 'removed', whole: (delta: Delta) => string): string | undefined =>
        unionAll(
          deltas.map(
            ({ [part]: rows }, i) =>
              rows && join(deltas.map((delta, j) => (j < i ? delta.kept : j > i ? whole(delta) : rows))),
          ),
        );
      return {
        now: join(deltas.map((delta) => delta.now)),
        kept: join(deltas.map((delta) => delta.kept)),
        added: terms('added', (delta) => delta.now),
        removed: terms('removed', before),
      };
    },
  };
}
