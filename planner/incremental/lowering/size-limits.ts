/**
 * The algebra is a tree, so a CTE is planned once for each use, and an aggregate's input once for each grouping set or
 * DISTINCT argument. Nested, those copies multiply. This file bounds the tree's size by that of the query as written,
 * and the length of its chains.
 */

import type { Query } from '../../../parser/tree/query.ts';
import { allParts } from '../../../parser/tree/walk.ts';
import { cached, inputsOf, NotIncremental, type Rel } from '../algebra.ts';

/** A plan may have `least` leaves, or `perPart` for each part of its query if that is more. */
const LEAVES = { least: 100, perPart: 8 };

/** Each outer join or subquery of a chain holds a few temporary tables, of some megabytes, until the refresh ends. */
const MAX_CHAIN = 128;

/** Counts every copy of a shared subtree, but visits it only once. */
const leavesOf: (rel: Rel) => number = cached(
  (rel) => inputsOf(rel).reduce((sum, input) => sum + leavesOf(input), 0) || 1,
);

const chainOf: (rel: Rel) => number = cached(
  (rel) => Math.max(0, ...inputsOf(rel).map(chainOf)) + Number(rel.kind === 'dependent'),
);

export function checkChain(rel: Rel): void {
  if (chainOf(rel) > MAX_CHAIN) throw new NotIncremental(`a chain of over ${MAX_CHAIN} outer joins and subqueries`);
}

/** Counts a query's sources, grouping sets and DISTINCT aggregates. */
function partsOf(query: Query): number {
  return allParts(query).reduce((sum, part) => {
    if (part.kind === 'select')
      return sum + (part.from ? 0 : 1) + (typeof part.groupBy === 'object' ? part.groupBy.sets.length : 0);
    const counts =
      part.kind === 'call' ? part.distinct : ['relation', 'table', 'values', 'function'].includes(part.kind);
    return sum + (counts ? 1 : 0);
  }, 0);
}

export class CopyLimit {
  private readonly most: number;
  private lowered = 0;

  constructor(query: Query) {
    this.most = Math.max(LEAVES.least, LEAVES.perPart * partsOf(query));
  }

  allows(rel: Rel): boolean {
    return leavesOf(rel) <= this.most;
  }

  /** Throws if the tree is too large. It must be called before anything walks the whole tree. */
  check(rel: Rel): void {
    if (!this.allows(rel)) throw this.exceeded();
  }

  /** Counts a leaf as it is lowered, and throws if there have been too many. */
  countLeaf(): void {
    if (++this.lowered > this.most) throw this.exceeded();
  }

  private exceeded(): NotIncremental {
    return new NotIncremental(`CTEs or grouping sets that repeat their inputs over ${this.most} times in all`);
  }
}
