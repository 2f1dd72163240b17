/** Chooses what to send to Trino, for a query and for a FULL refresh. */

import { present, SqlError } from '../../parser/error.ts';
import { printExpr } from '../../parser/printing/printer.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { cast, number } from '../../parser/tree/build.ts';
import type { Cte, Expr, Query } from '../../parser/tree/query.ts';
import { allParts, contains } from '../../parser/tree/walk.ts';
import { isAggregateOrWindow } from '../expressions/scope.ts';
import { columnsOf, NotIncremental } from '../incremental/algebra.ts';
import { allOperators } from '../incremental/compile.ts';
import { lowerInOrder } from '../incremental/lowering/lower.ts';
import { isLimited } from '../incremental/lowering/ordering.ts';
import type { DeltaOperator, OperatorState } from '../incremental/operator.ts';
import { repeatable } from '../incremental/repeatable.ts';
import type { RelationSource } from '../relations/sources.ts';
import type { TranslationContext } from './expressions.ts';
import type { QueryToTranslate } from './relations.ts';
import { refused } from './typed.ts';

const SOURCES: Readonly<Record<Exclude<RelationSource['kind'], 'table'>, string>> = {
  stream: 'a stream',
  fixed: 'a branch or an old snapshot',
  past: 'a table AS OF a past moment',
  changes: 'table_changes',
  called: 'a call of an outside function',
  supplied: 'a system view beside a table',
  external: 'a volume or a topic',
  staged: 'the rows of an INSERT',
};

/** Whether a query reads data. A query of only system views, or of nothing, is about this server and runs locally. */
export function readsData(query: Query, sources: readonly RelationSource[]): boolean {
  return (
    sources.some(({ kind }) => kind !== 'supplied') ||
    (sources.length === 0 && allParts(query).some(({ kind }) => kind === 'function'))
  );
}

async function countOf(expr: Expr | undefined, { evaluate }: TranslationContext): Promise<Expr | undefined> {
  if (expr && contains(expr, ({ kind }) => kind === 'subquery')) throw refused('a subquery in LIMIT or OFFSET');
  const count = expr && (await evaluate(printExpr(cast(cast(expr, 'BIGINT'), 'VARCHAR'))));
  if (count?.startsWith('-'))
    throw new SqlError('invalid_row_count_in_limit_clause', 'LIMIT and OFFSET must not be negative');
  return count ? number(Math.min(Number(count), 2 ** 31 - 1)) : undefined;
}

/** The subquery, view or CTE that is all a query reads. */
function onlyInput(query: Query, ctes: readonly Cte[]): Query | undefined {
  const from = query.kind === 'select' ? query.from : undefined;
  if (from?.kind === 'derived' && !from.sample) return from.query;
  if (from?.kind !== 'table' || from.sample) return undefined;
  return ctes.find(({ name, recursive }) => !recursive && name === from.name.path.join('.'))?.query;
}

/**
 * In DuckDB, rows keep a subquery's ORDER BY through a plain SELECT, and in Trino they do not. So a `SELECT *` is
 * replaced by its subquery, and any other SELECT that relies on that order is refused.
 */
export async function inOwnOrder(query: Query): Promise<Query> {
  const { aggregates } = await functionTraits();
  const ctes = allParts(query).flatMap((part) => ('with' in part ? (part.with ?? []) : []));
  const regroups = (part: Expr): boolean => isAggregateOrWindow(part, aggregates);
  const reliesOnOrder = (outer: Query): boolean => {
    const inner = onlyInput(outer, ctes);
    if (!inner || outer.kind !== 'select' || outer.orderBy?.length || outer.groupBy || outer.distinctOn) return false;
    return (
      !outer.items.some(({ expr }) => contains(expr, regroups)) &&
      (Boolean(inner.orderBy?.length) || reliesOnOrder(inner))
    );
  };
  let outer = query;
  while (outer.kind === 'select' && reliesOnOrder(outer)) {
    const [inner, [item, another]] = [present(onlyInput(outer, ctes)), outer.items];
    const star = item?.expr.kind === 'star' && !another ? item.expr : undefined;
    const isWhole = star && !star.exclude?.length && !star.replace?.length && !star.columns;
    if (
      !isWhole ||
      outer.where ||
      outer.having ||
      outer.qualify ||
      outer.sample ||
      (isLimited(outer) && isLimited(inner))
    )
      throw refused("a query that rests on its subquery's order", 'Give the outer query an ORDER BY.');
    const { limit, offset, limitIsPercent } = isLimited(outer) ? outer : inner;
    outer = { ...inner, with: [...(outer.with ?? []), ...(inner.with ?? [])], limit, offset, limitIsPercent };
  }
  return outer;
}

export async function wholeQuery(
  query: Query,
  sources: readonly RelationSource[],
  context: TranslationContext,
): Promise<QueryToTranslate> {
  for (const source of sources) {
    if (source.kind === 'table') continue;
    const name =
      source.kind === 'stream' ? ` (${source.stream.name})` : 'table' in source ? ` (${source.table.name})` : '';
    throw refused(SOURCES[source.kind] + name);
  }
  if (query.limitIsPercent) throw refused('a LIMIT in percent');
  const [limit, offset] = [await countOf(query.limit, context), await countOf(query.offset, context)];
  try {
    return { ...lowerInOrder({ ...query, limit, offset }, sources, await functionTraits()), limit, offset };
  } catch (error) {
    throw error instanceof NotIncremental ? refused(error.message) : error;
  }
}

/** Whether the operator reaches a scan by some path that has no stateful operator. */
function readsTables({ rel, state, inputs }: DeltaOperator): boolean {
  return rel?.kind === 'scan' || (!state && inputs.some(readsTables));
}

/**
 * The parts of a plan to compute on Trino: each state that reads tables directly, and the result if it does. The rest
 * is computed locally from those states. If one part recomputes another's state, both are made deterministic, so that
 * they break ties and order additions alike.
 */
export function remoteParts(root: DeltaOperator): Map<OperatorState | 'result', QueryToTranslate> {
  const parts: [OperatorState | 'result', DeltaOperator][] = readsTables(root) ? [['result', root]] : [];
  const statesIn = (operator: DeltaOperator): DeltaOperator[] => allOperators(operator).filter(({ state }) => state);
  for (const operator of statesIn(root))
    if (operator.inputs.some(readsTables)) parts.push([present(operator.state), operator]);
  const overlaps = parts.some(([, { inputs }]) => inputs.flatMap(statesIn).length > 0);
  return new Map(
    parts.map(([part, operator]) => {
      const rel = part === 'result' ? present(operator.rel) : part.definition;
      return [part, { rel: overlaps ? repeatable(rel, true) : rel, columns: columnsOf(rel) }];
    }),
  );
}
