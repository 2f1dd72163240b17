/**
 * A query of small tables spends its time being planned, so it is first tried without its rare branches. Its result is
 * held, since no row may reach the client before the last is known to need none of them.
 */

import { prunedFirst } from '../../parser/printing/rare-branches.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { number } from '../../parser/tree/build.ts';
import type { Query } from '../../parser/tree/query.ts';
import { allParts } from '../../parser/tree/walk.ts';
import { numberOf } from '../../planner/expressions/template.ts';
import { findVolatile } from '../../planner/incremental/lowering/lower.ts';
import { multipliesRows } from '../../planner/postgres/arrays/sets.ts';
import type { RelationSource } from '../../planner/relations/sources.ts';
import type { StoredTable } from '../../storage/catalog/objects.ts';
import type { HeldResult, ResultStream } from '../../storage/engine/engine.ts';
import { storedRows } from '../../storage/layout/layout.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';

/** Runs a query's SQL without its rare branches. Undefined if it cannot. */
export type PrunedAttempt = (sql: string, query: Query) => Promise<HeldResult | undefined>;

/** The most rows that a small table has, and that a held result may have. */
const MAX_ROWS = 8192;
const SIZES_LAST_MS = 30_000;
const sizes = new WeakMap<StoredTable, { readonly at: number; readonly rows: number }>();

async function sizeOf(table: StoredTable, transaction: Transaction): Promise<number> {
  const known = sizes.get(table);
  if (known && Date.now() - known.at < SIZES_LAST_MS) return known.rows;
  const [size] = await transaction.rows(storedRows(table));
  sizes.set(table, { at: Date.now(), rows: Number(size?.n) });
  return Number(size?.n);
}

async function readsLittle(
  query: Query,
  sources: readonly RelationSource[],
  transaction: Transaction,
): Promise<boolean> {
  if (allParts(query).some((part) => part.kind === 'function' || (part.kind === 'call' && multipliesRows(part))))
    return false;
  for (const source of sources)
    if (source.kind !== 'table' || !((await sizeOf(source.table, transaction)) <= MAX_ROWS)) return false;
  return true;
}

/**
 * Runs a query for a block that has written nothing. A failure would abort the block, so the query runs in another
 * transaction with the same snapshot. That one begins later, so a query that reads the clock gives undefined.
 */
export async function heldBeside(block: Transaction, sql: string, query: Query): Promise<HeldResult | undefined> {
  const { version } = block.snapshot;
  const beside = block.beside();
  // Until it begins, a transaction shows the newest snapshot.
  if (beside.snapshot.version !== version || findVolatile(query, await functionTraits(), true)) return undefined;
  try {
    await beside.start();
    return beside.snapshot.version === version ? await beside.hold(sql) : undefined;
  } finally {
    await beside.end();
  }
}

export function trialBeside(block: Transaction): PrunedAttempt {
  return (sql, query) =>
    prunedFirst(async (prune) => {
      const shorter = prune(sql);
      return shorter === sql ? undefined : heldBeside(block, shorter, query);
    });
}

/** Runs a query under a limit. Undefined if it has more rows than may be held. */
export async function heldIfFew(
  query: Query,
  hold: (limited: Query) => Promise<HeldResult | undefined>,
): Promise<ResultStream | undefined> {
  const limit = query.limit ?? number(MAX_ROWS + 1);
  if (query.limitIsPercent || !((numberOf(limit) ?? Number.NaN) <= MAX_ROWS + 1)) return undefined;
  const rows = await hold({ ...query, limit });
  if (!rows || rows.rowCount <= MAX_ROWS) return rows;
  rows.close();
  return undefined;
}

/** Tries a query of small tables without its rare branches. Undefined if the query must be run whole. */
export async function prunedRead(
  transaction: Transaction,
  query: Query,
  sources: readonly RelationSource[],
  print: (query: Query) => string,
  trial: PrunedAttempt,
): Promise<ResultStream | undefined> {
  if (!allParts(query).some((part) => part.kind === 'cast' && part.isRare)) return undefined;
  if (!(await readsLittle(query, sources, transaction))) return undefined;
  return heldIfFew(query, (limited) => trial(print(limited), query));
}
