/**
 * An aggregate belongs to the innermost query whose columns it reads. DuckDB agrees, but does not look inside a subquery
 * among the arguments. So such an argument is computed in the FROM of the query that owns the aggregate, and read as a column.
 */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { functionTraits } from '../../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { column, crossJoin } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { allParts, contains, mapChildren, mapChildrenAsync } from '../../../parser/tree/walk.ts';
import { leavesOf, outwards, type Scope } from '../../expressions/scope.ts';

/** Postgres's aggregates that DuckDB does not have under these names. */
const REWRITTEN = /^(every|jsonb?_(object_)?agg)$/;

function hasSubquery(expr: Expr): boolean {
  return contains(expr, ({ kind }) => kind === 'subquery');
}

/** Binds a call's arguments. In an outer query's aggregate, arguments with subqueries move to that query's FROM. */
export async function bindArguments(
  written: Call,
  scope: Scope,
  bind: (expr: Expr, scope: Scope) => Promise<Expr>,
): Promise<Expr> {
  const { aggregates } = await functionTraits();
  const isAggregate = !written.over && (aggregates.has(written.name) || REWRITTEN.test(written.name));
  if (!isAggregate || !hasSubquery(written)) return mapChildrenAsync(written, (part) => bind(part, scope));
  const levelsRead = new Set<Scope>();
  const bound = await mapChildrenAsync(written, (part) => bind(part, { parent: scope, levelsRead }));
  const levels = [...outwards(scope)];
  // Hiding siblings copies a scope, so levels are compared by their FROM rather than by identity.
  const depth = levels.findIndex((level) => [...levelsRead].some(({ from }) => from === level.from));
  const inner = levels.slice(0, Math.max(depth, 0));
  if (!inner.some(({ outputs }) => outputs)) return bound;
  const owner = present(levels[depth]);
  const { at } = written;
  if (!owner.outputs)
    throw new SqlError('grouping_error', 'aggregate functions are not allowed in FROM or in a write', { at });
  const ctes = inner.flatMap((level) => level.with ?? []);
  if (allParts(bound).some((part) => part.kind === 'table' && ctes.some(({ name }) => name === part.name.path[0])))
    throw unsupported("an outer query's aggregate over an inner query's WITH", { at });
  return mapChildren(bound, (expr) => {
    if (!hasSubquery(expr)) return expr;
    const alias = `${PRIVATE}argument${levels.length - depth}.${leavesOf(owner.from).length}`;
    owner.from = crossJoin(present(owner.from), {
      kind: 'derived',
      query: { kind: 'select', items: [{ expr, alias }] },
      alias: `${alias} row`,
      isLateral: true,
    });
    return column(`${alias} row`, alias);
  });
}
