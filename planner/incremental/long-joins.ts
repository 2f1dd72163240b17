/**
 * DuckDB's search for a join order takes cubic time in the number of inputs. A long join is therefore planned as a chain
 * of short ones, each of which DuckDB orders by itself.
 */

import { present } from '../../parser/error.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { columnsOf, namesIn, type Rel, type RelOf } from './algebra.ts';
import { equates } from './build.ts';

/** A join of more inputs than this is split. */
export const MAX_JOIN_INPUTS = 16;
const INPUTS_IN_A_LINK = 7;

interface Condition {
  readonly expr: Expr;
  /** The inputs that it reads and that the chain has not reached. */
  readonly awaited: Set<Rel>;
}

/** Each input follows one that a condition ties it to, if there is any, so that no link is a needless cross product. */
export function asChain({ inputs, conditions }: RelOf<'join'>): Rel {
  const homes = new Map(inputs.flatMap((input) => columnsOf(input).map((name) => [name, input] as const)));
  let pending: Condition[] = conditions.map((expr) => ({
    expr,
    awaited: new Set(namesIn(expr).flatMap((name) => homes.get(name) ?? [])),
  }));
  const [remaining, reached]: [Set<Rel>, string[]] = [new Set(inputs), []];
  let link: Rel[] = [];
  while (remaining.size > 0) {
    const near = pending.filter(({ awaited }) => awaited.size === 1);
    const tie = near.find(({ expr, awaited }) => equates(expr, reached, [...awaited].flatMap(columnsOf))) ?? near[0];
    const [next] = tie?.awaited ?? remaining;
    const input = present(next);
    remaining.delete(input);
    reached.push(...columnsOf(input));
    for (const { awaited } of pending) awaited.delete(input);
    if (link.push(input) < INPUTS_IN_A_LINK && remaining.size > 0) continue;
    const met = pending.filter(({ awaited }) => awaited.size === 0);
    pending = pending.filter(({ awaited }) => awaited.size > 0);
    link = [{ kind: 'join', inputs: link, conditions: met.map(({ expr }) => expr) }];
  }
  return present(link[0]);
}
