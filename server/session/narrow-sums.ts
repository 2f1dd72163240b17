/**
 * A product of two 64-bit decimals is computed in 128 bits, so that it cannot overflow, and that takes three times as
 * long. Few products need it. So a query that only aggregates them is tried in 64 bits first, and again if that overflows.
 */

import { failedWith } from '../../parser/error.ts';
import { isAggregation } from '../../parser/printing/printer.ts';
import type { Query } from '../../parser/tree/query.ts';
import { allParts } from '../../parser/tree/walk.ts';
import type { RelationSource } from '../../planner/relations/sources.ts';
import type { ResultStream } from '../../storage/engine/engine.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import { heldBeside, heldIfFew } from './pruned-reads.ts';

/** Tells whether to run a bound query with narrow sums. */
export type NarrowTest = (query: Query, sources: readonly RelationSource[]) => boolean;

/** An overflow must show before the first row is sent. A sum ensures that, unless a set operation sends rows early. */
const mayNarrow: NarrowTest = (query, sources) => {
  const parts = allParts(query);
  const hasRoom = parts.some((part) => part.kind === 'cast' && part.isWidening);
  return hasRoom && !parts.some(({ kind }) => kind === 'set') && sources.every(({ kind }) => kind === 'table');
};

/** Tries narrow sums, and then wide ones. `read` must use a transaction of its own, as an overflow aborts it. */
export async function narrowFirst(read: (isNarrow: NarrowTest) => Promise<ResultStream>): Promise<ResultStream> {
  let wasNarrow = false;
  let rows: ResultStream | undefined;
  try {
    const stream = await read((query, sources) => {
      wasNarrow = mayNarrow(query, sources);
      return wasNarrow;
    });
    if (!wasNarrow) return stream;
    rows = stream;
    const ahead = [await stream.next()];
    return { ...stream, next: async () => (ahead.length > 0 ? ahead.pop() : stream.next()) };
  } catch (error) {
    rows?.close();
    if (!wasNarrow || !failedWith(error, 'numeric_value_out_of_range')) throw error;
    return read(() => false);
  }
}

/** Tries narrow sums for a block that has written nothing. Undefined if the query must be run in 128 bits. */
export async function narrowBeside(
  block: Transaction,
  query: Query,
  sources: readonly RelationSource[],
  print: (query: Query, isNarrow: boolean) => string,
): Promise<ResultStream | undefined> {
  if (query.kind !== 'select' || !isAggregation(query) || !mayNarrow(query, sources)) return undefined;
  return heldIfFew(query, (limited) => heldBeside(block, print(limited, true), query)).catch((error: unknown) => {
    if (failedWith(error, 'numeric_value_out_of_range')) return undefined;
    throw error;
  });
}
