/**
 * Each new row needs an ordinal. Numbering a query's result runs it on one thread, but the engine numbers a table's
 * rows in parallel as it scans them. So a query that copies a whole table, row by row, carries that number instead.
 */

import type { FunctionTraits } from '../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { column } from '../../parser/tree/build.ts';
import type { From, Query, SelectItem } from '../../parser/tree/query.ts';
import { contains } from '../../parser/tree/walk.ts';
import { columnNames, liveTable } from '../../storage/layout/layout.ts';
import type { Binder } from '../binder/binder.ts';
import { isRowByRow } from '../binder/top-rows.ts';

const ORDINAL = { name: `${PRIVATE}ordinal`, type: 'BIGINT' };

function numberedFrom(binder: Binder, from: From | undefined, traits: FunctionTraits): From | undefined {
  if (from?.kind === 'derived' && !from.sample) {
    const query = numbered(binder, from.query, traits);
    return query && { ...from, query };
  }
  const source = from?.kind === 'relation' ? binder.sources[from.slot] : undefined;
  if (from?.kind !== 'relation' || from.sample || source?.kind !== 'table') return undefined;
  const sql = `SELECT ${columnNames(source.columnIds.map((id) => ({ id })))}, row_number() OVER () FROM ${liveTable(source.table)}`;
  const relation = binder.relation({ kind: 'supplied', sql: () => sql }, from.alias, [...from.columns, ORDINAL]);
  return { ...relation, columnAliases: from.columnAliases };
}

/** Adds a unique last column to a query that copies a table. A filtered one is left, as it would stop pruning. */
export function numbered(binder: Binder, query: Query, traits: FunctionTraits): Query | undefined {
  if (query.kind !== 'select' || query.where || query.orderBy?.length || query.limit || query.offset) return undefined;
  const alias = query.from?.kind === 'join' ? undefined : query.from?.alias?.toLowerCase();
  const takesWholeRow = ({ expr }: SelectItem): boolean =>
    expr.kind !== 'star' &&
    contains(
      expr,
      (part) => part.kind === 'star' || (part.kind === 'column' && part.path.join().toLowerCase() === alias),
    );
  const isForeign = ({ expr }: SelectItem): boolean =>
    expr.kind === 'star' && expr.relation !== undefined && expr.relation.toLowerCase() !== alias;
  if (!isRowByRow(query, traits) || query.items.some((item) => takesWholeRow(item) || isForeign(item)))
    return undefined;
  const from = numberedFrom(binder, query.from, traits);
  const items = query.items.map(({ expr, alias }) => ({
    expr: expr.kind === 'star' ? { ...expr, exclude: [...(expr.exclude ?? []), [ORDINAL.name]] } : expr,
    alias,
  }));
  return from && { ...query, from, items: [...items, { expr: column(ORDINAL.name) }] };
}
