/** Resolves a query's names to the algebra's columns. DuckDB has accepted the query, so none is ambiguous. */

import { present } from '../../../parser/error.ts';
import { call, column, form, text } from '../../../parser/tree/build.ts';
import type { Call, Expr, Order, Query, SelectItem, Star } from '../../../parser/tree/query.ts';
import { mapChildren } from '../../../parser/tree/walk.ts';
import { isSameName } from '../../postgres/scoping/from-columns.ts';
import { NotIncremental, type Rel } from '../algebra.ts';

/** A column as the query can name it. */
export interface ScopeColumn {
  readonly table?: string;
  readonly name: string;
  readonly expr: Expr;
  /** Set for one side's copy of a USING column, which only a qualified name can refer to. */
  readonly qualifiedOnly?: boolean;
}

export function findColumn(visible: readonly ScopeColumn[], path: readonly string[]): Expr | undefined {
  const fields = (base: ScopeColumn | undefined, from: number): Expr | undefined =>
    base && path.slice(from).reduce((struct, field) => form('FIELD', struct, text(field)), base.expr);
  const qualified = visible.find((each) => isSameName(each.table, path[0]) && isSameName(each.name, path[1]));
  const bare = visible.find((each) => !each.qualifiedOnly && isSameName(each.name, path[0]));
  return fields(qualified, 2) ?? fields(bare, 1);
}

function matches(path: readonly string[], candidate: ScopeColumn): boolean {
  return isSameName(path.at(-1), candidate.name) && (path.length === 1 || isSameName(path[0], candidate.table));
}

/** The select items that a star stands for. `resolved` wraps a column so that it is not looked up again. */
export function expandStar(star: Star, visible: readonly ScopeColumn[], resolved: (expr: Expr) => Expr): SelectItem[] {
  if (star.columns) throw new NotIncremental('COLUMNS(...)');
  const columns = visible.filter((each) =>
    star.relation ? isSameName(each.table, star.relation) : !each.qualifiedOnly,
  );
  if (columns.length === 0) throw new NotIncremental('a star over a struct');
  return columns
    .filter((each) => !star.exclude?.some((path) => matches(path, each)))
    .map((each) => ({
      expr: star.replace?.find((item) => isSameName(item.name, each.name))?.expr ?? resolved(each.expr),
      alias: star.rename?.find((item) => matches(item.path, each))?.name ?? each.name,
    }));
}

/** The columns in scope: a query's own first, then those of each query around it. */
export type ScopeChain = readonly (readonly ScopeColumn[])[];

export interface LoweredRel {
  /** Set only for the `outermost` query. Its `rel` then also has the sort columns, and no LIMIT is applied. */
  readonly orderBy?: readonly Order[];
  readonly rel: Rel;
  readonly visible: readonly ScopeColumn[];
}

/** What the lowerings of the different clauses share. */
export interface Lowering {
  /** The top query, if its rows go to a client in order and are not stored. */
  readonly outermost?: Query;
  readonly fresh: () => string;
  query(query: Query, outer: ScopeChain): LoweredRel;
  isAggregate(expr: Expr): expr is Call;
  /** Expressions that are already in terms of the algebra's columns. */
  readonly resolved: WeakSet<Expr>;
  /** The rows of each subquery in a resolved expression. */
  readonly subqueries: WeakMap<Query, Rel>;
}

export function resolveExpr(lowering: Lowering, expr: Expr, scopes: ScopeChain): Expr {
  if (lowering.resolved.has(expr)) return expr;
  switch (expr.kind) {
    case 'column': {
      const found = scopes.map((level) => findColumn(level, expr.path)).find(Boolean) ?? wholeRow(scopes, expr.path);
      if (!found) throw new NotIncremental(`the reference ${expr.path.join('.')}`);
      return found;
    }
    case 'position':
      return present(scopes[0]?.filter((each) => !each.qualifiedOnly)[expr.index - 1]).expr;
    case 'lambda': {
      // These names are not fresh, since the same lambda must print the same in a select list and in GROUP BY.
      const names = expr.parameters.map((name) => `lambda ${name}`);
      const parameters = expr.parameters.map((name, i) => ({ name, expr: column(present(names[i])) }));
      return { kind: 'lambda', parameters: names, body: resolveExpr(lowering, expr.body, [parameters, ...scopes]) };
    }
    case 'subquery': {
      // The copy gives this use its own key in `subqueries`, since a CTE that is read twice is lowered twice.
      const query = { ...expr.query };
      lowering.subqueries.set(query, lowering.query(query, scopes).rel);
      return { ...expr, query, operand: expr.operand && resolveExpr(lowering, expr.operand, scopes) };
    }
    case 'star':
      throw new NotIncremental('a star inside an expression');
    case 'collate':
      throw new NotIncremental('COLLATE');
    default:
      return mapChildren(expr, (child) => resolveExpr(lowering, child, scopes));
  }
}

/** A table's alias used as a value is a struct of its columns. */
function wholeRow(scopes: ScopeChain, path: readonly string[]): Expr | undefined {
  const columns = scopes
    .map((level) => level.filter((each) => path.length === 1 && isSameName(each.table, path[0])))
    .find((level) => level.length > 0);
  if (!columns) return undefined;
  return { ...call('struct_pack', ...columns.map((each) => each.expr)), argNames: columns.map((each) => each.name) };
}
