/**
 * A query of small tables spends its time being planned, so it is first tried without its rare branches. Its result is
 * held, since no row may reach the client before the last is known to need none of them.
 */
import { number } from '../../parser/build.ts';
import type { Query } from '../../parser/query.ts';
import type { Pruning } from '../../parser/rare-branches.ts';
import { allParts } from '../../parser/walk.ts';
import { multipliesRows } from '../../planner/functions.ts';
import { numberOf } from '../../planner/postgres/template.ts';
import type { Source } from '../../planner/sources.ts';
import type { ResultStream } from '../../storage/engine.ts';
import { storedRows } from '../../storage/layout.ts';
import type { Stored } from '../../storage/objects.ts';
import type { Transaction } from '../../storage/transaction.ts';

/** The most rows that a small table has, and that a held result may have. */
const MAX_ROWS = 8192;
const SIZES_LAST_MS = 30_000;
const sizes = new WeakMap<Stored, { readonly at: number; readonly rows: number }>();

async function sizeOf(table: Stored, transaction: Transaction): Promise<number> {
  const known = sizes.get(table);
  if (known && Date.now() - known.at < SIZES_LAST_MS) return known.rows;
  const [size] = await transaction.rows(storedRows(table));
  sizes.set(table, { at: Date.now(), rows: Number(size?.n) });
  return Number(size?.n);
}

async function readsLittle(query: Query, sources: readonly Source[], transaction: Transaction): Promise<boolean> {
  if (allParts(query).some((part) => part.kind === 'function' || (part.kind === 'call' && multipliesRows(part))))
    return false;
  for (const source of sources)
    if (source.kind !== 'table' || !((await sizeOf(source.table, transaction)) <= MAX_ROWS)) return false;
  return true;
}

/** Undefined if the query must be run whole. A failure ends the transaction. */
export async function prunedRead(
  transaction: Transaction,
  query: Query,
  sources: readonly Source[],
  print: (query: Query) => string,
  prune: Pruning,
): Promise<ResultStream | undefined> {
  if (!allParts(query).some((part) => part.kind === 'cast' && part.isRare)) return undefined;
  const limit = query.limit ?? number(MAX_ROWS + 1);
  if (query.limitIsPercent || !((numberOf(limit) ?? Number.NaN) <= MAX_ROWS + 1)) return undefined;
  if (!(await readsLittle(query, sources, transaction))) return undefined;
  const rows = await transaction.hold(prune(print({ ...query, limit })));
  if (rows.rowCount <= MAX_ROWS) return rows;
  rows.close();
  return undefined;
}
