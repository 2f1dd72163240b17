/** Lowers a bound query to the algebra. A construct with no incremental form throws `NotIncremental`. */

import { present } from '../../../parser/error.ts';
import type { FunctionTraits } from '../../../parser/queries/scratch-database.ts';
import { column, TRUE } from '../../../parser/tree/build.ts';
import type { Call, Cte, Expr, From, Order, Query } from '../../../parser/tree/query.ts';
import { allParts } from '../../../parser/tree/walk.ts';
import { isClock, readsClock } from '../../expressions/clock.ts';
import type { RelationSource } from '../../relations/sources.ts';
import { allNodes, columnsOf, expressionsOf, NotIncremental, namesIn, type Rel } from '../algebra.ts';
import { splitDistinct } from '../distinct-aggregates.ts';
import { repeatable } from '../repeatable.ts';
import { narrowed } from '../simplify.ts';
import { checkInputOrder } from './input-order.ts';
import { lowerJoin } from './joins.ts';
import { type LoweredRel, type Lowering, resolveExpr, type ScopeChain } from './resolve.ts';
import { lowerSelect } from './select.ts';
import { lowerSetOperation } from './set-operations.ts';
import { CopyLimit, checkChain } from './size-limits.ts';
import { hasSubquery } from './subqueries.ts';

const JSON_COLUMNS = ['key', 'value', 'type', 'atom', 'id', 'parent', 'fullkey', 'path'];

class QueryLowering implements Lowering {
  readonly resolved = new WeakSet<Expr>();
  readonly subqueries = new WeakMap<Query, Rel>();
  private readonly ctes = new Map<string, { cte: Cte; outer: ScopeChain }>();
  private count = 0;

  constructor(
    private readonly sources: readonly RelationSource[],
    private readonly aggregates: ReadonlySet<string>,
    private readonly copies: CopyLimit,
    readonly outermost?: Query,
  ) {}

  readonly fresh = (): string => `x${++this.count}`;

  isAggregate(expr: Expr): expr is Call {
    return expr.kind === 'call' && !expr.over && this.aggregates.has(expr.name);
  }

  query(query: Query, outer: ScopeChain): LoweredRel {
    for (const cte of query.with ?? []) this.ctes.set(cte.name, { cte, outer });
    checkInputOrder(query, (name) => this.ctes.get(name)?.cte.query);
    const lowered =
      query.kind === 'set'
        ? lowerSetOperation(this, query, outer)
        : lowerSelect(this, query, query.from ? this.from(query.from, outer) : this.oneRow(), outer);
    this.copies.check(lowered.rel);
    return lowered;
  }

  private oneRow(): LoweredRel {
    this.copies.countLeaf();
    return { rel: { kind: 'values', rows: [[TRUE]], columns: [this.fresh()] }, visible: [] };
  }

  private from(from: From, outer: ScopeChain): LoweredRel {
    if (from.kind === 'join') {
      const left = this.from(from.left, outer);
      return lowerJoin(this, from, left, this.from(from.right, [left.visible, ...outer]), outer);
    }
    if (from.kind !== 'derived' && from.kind !== 'table') this.copies.countLeaf();
    if (from.sample) throw new NotIncremental('TABLESAMPLE');
    const { rel, names } = this.source(from, outer);
    return {
      rel,
      visible: columnsOf(rel).map((name, i) => ({
        table: from.alias,
        name: from.columnAliases?.[i] ?? names[i] ?? '',
        expr: column(name),
      })),
    };
  }

  private source(from: Exclude<From, { kind: 'join' }>, outer: ScopeChain): { rel: Rel; names: readonly string[] } {
    const plain = (expr: Expr): Expr => {
      if (hasSubquery(expr))
        throw new NotIncremental(
          `a subquery inside ${from.kind === 'values' ? 'VALUES' : "a table function's arguments"}`,
        );
      return resolveExpr(this, expr, outer);
    };
    const derived = (query: Query, scopes: ScopeChain, titles: readonly string[] = []) => {
      const { rel, visible } = this.query(query, scopes);
      return { rel, names: visible.map(({ name }, i) => titles[i] ?? name) };
    };
    switch (from.kind) {
      case 'derived':
        return derived(from.query, outer);
      case 'table': {
        const { cte, outer: scopes } = present(this.ctes.get(from.name.path.join('.')));
        if (
          cte.recursive &&
          allParts(cte.query).some((part) => part.kind === 'table' && part.name.path[0] === cte.name)
        )
          throw new NotIncremental('WITH RECURSIVE');
        return derived(cte.query, scopes, cte.columns);
      }
      case 'relation': {
        const source = this.sources[from.slot];
        const { table, columnIds } = present(source?.kind === 'table' ? source : undefined);
        // Columns are named by id, so that dropping one that the query does not use leaves the plan unchanged.
        const prefix = this.fresh();
        const columns = columnIds.map((id, i) => ({
          id,
          name: `${prefix}_${id}`,
          type: present(from.columns[i]).type,
        }));
        // A dynamic table's key can change when it is replaced, so a plan must not rely on it.
        const key =
          table.kind === 'table' && table.key.length > 0 ? table.key.map((id) => `${prefix}_${id}`) : undefined;
        return { rel: { kind: 'scan', tableId: table.id, columns, key }, names: from.columns.map(({ name }) => name) };
      }
      case 'values':
        return {
          rel: {
            kind: 'values',
            rows: from.rows.map((row) => row.map(plain)),
            columns: present(from.rows[0]).map(this.fresh),
          },
          names: [],
        };
      case 'function': {
        const { call, ordinality } = from;
        if (call.name === 'repeat_row' || call.name === 'pg_timezone_names') throw new NotIncremental(`${call.name}()`);
        const names = [
          ...(call.name.startsWith('json_') ? JSON_COLUMNS : [call.name]),
          ...(ordinality ? ['ordinality'] : []),
        ];
        return {
          rel: {
            kind: 'function',
            call: { ...call, args: call.args.map(plain) },
            ordinality,
            columns: names.map(this.fresh),
          },
          names,
        };
      }
      case 'pivot':
      case 'summary':
        throw new NotIncremental(from.kind === 'summary' ? from.verb : from.unpivot ? 'UNPIVOT' : 'PIVOT');
    }
  }
}

/** The first function in a query whose result can change while its arguments do not. With `clocks`, the clock counts. */
export function findVolatile(query: Query, { unstable }: FunctionTraits, clocks: boolean): string | undefined {
  // With one argument, age() counts from today.
  const isVolatile = ({ name, args }: Call): boolean =>
    isClock(name) ? clocks : unstable.has(name) || (name === 'age' && args.length === 1);
  return allParts(query).find((part): part is Call => part.kind === 'call' && isVolatile(part))?.name;
}

/** Gives two trees: `plain` follows the query, and `counted` keeps a count for each value of a DISTINCT aggregate. */
export function lower(
  query: Query,
  sources: readonly RelationSource[],
  traits: FunctionTraits,
): { plain: Rel; counted: Rel } {
  const volatile = findVolatile(query, traits, false);
  if (volatile) throw new NotIncremental(`the volatile function ${volatile}()`);
  const copies = new CopyLimit(query);
  const lowering = new QueryLowering(sources, traits.aggregates, copies);
  const { rel } = lowering.query(query, []);
  checkChain(rel);
  const columns = columnsOf(rel);
  const plain = narrowed(rel, columns);
  if (allNodes(plain).some((node) => node.kind !== 'sliding' && expressionsOf(node).some(readsClock)))
    throw new NotIncremental('the current time outside a WHERE or HAVING condition');
  // Counting copies an aggregate's input for each DISTINCT argument. Without it, the changed groups are recomputed.
  const counted = splitDistinct(plain, lowering.fresh);
  return { plain: repeatable(plain), counted: repeatable(narrowed(copies.allows(counted) ? counted : plain, columns)) };
}

/** A query's rows before its LIMIT and OFFSET. `rel` has the `columns` of the result, and those that the order needs. */
interface OrderedRel {
  readonly rel: Rel;
  readonly columns: readonly string[];
  readonly orderBy: readonly Order[];
}

/** Lowers a query that is run only once. It keeps its ORDER BY, and may read the clock anywhere. */
export function lowerInOrder(query: Query, sources: readonly RelationSource[], traits: FunctionTraits): OrderedRel {
  const volatile = findVolatile(query, traits, false);
  if (volatile) throw new NotIncremental(`the volatile function ${volatile}()`);
  const lowering = new QueryLowering(sources, traits.aggregates, new CopyLimit(query), query);
  const { rel, visible, orderBy = [] } = lowering.query(query, []);
  const columns = visible.flatMap(({ expr }) => namesIn(expr));
  return {
    rel: narrowed(rel, [...new Set([...columns, ...orderBy.flatMap(({ expr }) => namesIn(expr))])]),
    columns,
    orderBy,
  };
}
