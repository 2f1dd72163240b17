/**
 * Inner join of any number of inputs. A new row has a first input whose row is new, and likewise an old one:
 *   added   = sum over i of  kept(1..i-1) x added(i)   x now(i+1..n)
 *   removed = sum over i of  kept(1..i-1) x removed(i) x before(i+1..n)
 */
import { allOf } from '../../parser/build.ts';
import { printExpr } from '../../parser/printer.ts';
import type { RelOf } from './algebra.ts';
import { before, type Delta, type Operator, unionAll } from './operator.ts';

export function joinOperator({ conditions }: RelOf<'join'>, inputs: readonly Operator[]): Operator {
  const where = printExpr(allOf(conditions));
  const join = (sides: readonly string[]): string =>
    `FROM ${sides.map((side) => `(${side})`).join(', ')} WHERE ${where}`;
  return {
    strategy: "inner join: join each input's changes to the other inputs",
    inputs,
    rows: join,
    delta(deltas) {
      const terms = (part: 'added' | 'removed', whole: (delta: Delta) => string): string | undefined =>
        unionAll(
          deltas.map(
            (changed, i) =>
              changed[part] &&
              join(deltas.map((delta, j) => (j < i ? delta.kept : j > i ? whole(delta) : (delta[part] ?? '')))),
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
