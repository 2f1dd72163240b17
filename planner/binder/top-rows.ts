/**
 * `ORDER BY ts DESC LIMIT k` over a large table. The engine's own shortcut for it is off, as it trusts statistics that
 * deletes make wrong. This one is sound: the kth row of any sample bounds the whole table's kth, and a plain filter on
 * that bound lets the scan skip what lies beyond it. Rows are stored roughly in order, so the sample is one end.
 */

import type { FunctionTraits } from '../../parser/queries/scratch-database.ts';
import { allOf, cast, form, number, operator, text } from '../../parser/tree/build.ts';
import type { Expr, Query, Relation, Select } from '../../parser/tree/query.ts';
import { allParts } from '../../parser/tree/walk.ts';
import { multipliesRows } from '../postgres/arrays/sets.ts';

const MOST_ROWS = 10_000;
/** The types whose text gives back the same value. */
const BOUNDED = /^(SMALLINT|INTEGER|BIGINT|DATE|TIMESTAMP(TZ)?|DECIMAL\(.*\))$/;

interface TopRows {
  readonly relation: Relation;
  readonly descending: boolean;
  /** A query to run over a sample of the relation. It gives a bound as text, or no row. */
  readonly probe: Query;
  within(bound: string): Query;
}

function count(expr: Expr | undefined): number {
  if (!expr) return 0;
  if (expr.kind === 'cast') return count(expr.operand);
  return expr.kind === 'literal' && /^\d+$/.test(expr.text) ? Number(expr.text) : NaN;
}

/** Whether each result row is a deterministic function of exactly one input row. */
export function isRowByRow(query: Select, { aggregates, unstable }: FunctionTraits): boolean {
  const { groupBy, having, qualify, distinctOn, sample, items } = query;
  return (
    !(groupBy || having || qualify || distinctOn || sample || query.with?.length || query.limitIsPercent) &&
    items.every(
      ({ expr }) =>
        !multipliesRows(expr) &&
        (expr.kind !== 'star' || !(expr.replace?.length || expr.rename?.length || expr.columns)),
    ) &&
    allParts(query).every(
      (part) =>
        part.kind !== 'subquery' &&
        (part.kind !== 'call' || !(part.over || aggregates.has(part.name) || unstable.has(part.name))),
    )
  );
}

/** Plans the shortcut for a bound query, or gives undefined if the query is not such a top-k. */
export function topRows(query: Query, traits: FunctionTraits): TopRows | undefined {
  const [order] = query.orderBy ?? [];
  const wanted = count(query.limit) + count(query.offset);
  if (query.kind !== 'select' || !query.limit || !(wanted > 0 && wanted <= MOST_ROWS) || order?.expr.kind !== 'column')
    return undefined;
  const { from: relation, where } = query;
  const { expr: key, descending, nullsFirst } = order;
  if (relation?.kind !== 'relation' || relation.sample || relation.columnAliases?.length || !isRowByRow(query, traits))
    return undefined;
  const name = key.path.at(-1)?.toLowerCase();
  const isOwn = (expr: Expr): boolean =>
    expr.kind === 'column' && (expr.path.length === 1 || (expr.path.length === 2 && expr.path[0] === relation.alias));
  const { type = '' } = relation.columns.find((each) => each.name.toLowerCase() === name) ?? {};
  // A name in ORDER BY or WHERE may be that of a result column.
  const aliases = query.items.flatMap(
    ({ expr, alias }) =>
      (alias ?? (expr.kind === 'column' && !isOwn(expr) ? expr.path.at(-1) : undefined))?.toLowerCase() ?? [],
  );
  const readsAlias = [key, ...(where ? allParts(where) : [])].some(
    (part) => part.kind === 'column' && aliases.includes(part.path[0]?.toLowerCase() ?? ''),
  );
  if (!BOUNDED.test(type) || !isOwn(key) || readsAlias) return undefined;
  const and = (more: Expr): Expr => allOf([where ?? [], more].flat());
  return {
    relation,
    descending,
    probe: {
      ...query,
      items: [{ expr: cast(key, 'VARCHAR'), alias: 'penstock:bound' }],
      where: and(form('IS NOT NULL', key)),
      orderBy: [order],
      limit: number(1),
      offset: number(wanted - 1),
    },
    within(bound) {
      const near = operator(descending ? '>=' : '<=', key, cast(text(bound), type));
      return { ...query, where: and(nullsFirst ? operator('OR', near, form('IS NULL', key)) : near) };
    },
  };
}
