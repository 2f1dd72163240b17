/**
 * Plans calls of external functions. A SELECT that makes one is split in two. The first half gives the rows that pass
 * its filter, with the arguments. The server spools those rows and makes the calls. The second half reads the results.
 */

import { failedWith, present, SqlError, unsupported } from '../../parser/error.ts';
import { printExpr } from '../../parser/printing/printer.ts';
import type { FunctionTraits } from '../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { JSONB, readType } from '../../parser/syntax/types.ts';
import { allOf, call, cast, column, conjuncts, form, NULL, operator, select, text } from '../../parser/tree/build.ts';
import type { Call, Expr, From, Order, Query, Select, SelectItem, TypedColumn } from '../../parser/tree/query.ts';
import { allParts, childrenOf, contains, mapChildren, mapInTurn, substitute } from '../../parser/tree/walk.ts';
import { columnNameOf } from '../expressions/column-names.ts';
import { aliasesIn, isAggregateOrWindow, outwards, type Scope } from '../expressions/scope.ts';
import { multipliesRows } from '../postgres/arrays/sets.ts';
import type { Callee } from '../relations/sources.ts';
import type { QueryBinder } from './context.ts';

const PLACE = `${PRIVATE}place`;
const BY_PLACE: readonly Order[] = [{ expr: column(PLACE), descending: false, nullsFirst: false }];

export function misplacedCall({ name, at }: Call): SqlError {
  return unsupported(`calling ${name} here`, {
    at,
    hint: 'Call it in the select list or the WHERE of a subquery that stands by itself, and use its column. A view, a dynamic table or a pipe cannot call it.',
  });
}

/** Refuses external calls in expressions that a write evaluates, since all calls are made before the write starts. */
export function checkNoCalls(binder: QueryBinder, exprs: readonly Expr[]): void {
  const found = exprs
    .flatMap((expr) => allParts(expr))
    .find((part) => part.kind === 'call' && binder.context.callee?.(part));
  if (found?.kind === 'call') throw misplacedCall(found);
}

/** The conditions under which each part of a CASE or a COALESCE is reached. */
function guardsOf(expr: Expr): Expr[][] | undefined {
  if (expr.kind !== 'form') return undefined;
  const { args } = expr;
  if (expr.form === 'COALESCE') return args.map((_, i) => args.slice(0, i).map((each) => form('IS NULL', each)));
  if (expr.form !== 'CASE') return undefined;
  const failed = (test: Expr): Expr =>
    operator('NOT', form('COALESCE', test, { kind: 'literal', type: 'boolean', text: 'false' }));
  return args.map((_, i) =>
    args.slice(0, i).flatMap((each, k) => (k % 2 === 1 ? [] : k === i - 1 ? [each] : [failed(each)])),
  );
}

export class CallSplitter {
  /** The first half's select list. */
  private readonly pieces: Expr[] = [];
  private readonly answered = new Map<string, Expr>();
  private rows?: From;
  private columns: readonly TypedColumn[] = [];
  private groups = false;

  constructor(
    private readonly binder: QueryBinder,
    private readonly scope: Scope,
    private readonly traits: FunctionTraits,
  ) {}

  private isCall = (expr: Expr): expr is Call =>
    expr.kind === 'call' && this.binder.context.callee?.(expr) !== undefined;
  private hasCall = (expr: Expr): boolean => contains(expr, this.isCall);
  private isGrouping = (expr: Expr): boolean => isAggregateOrWindow(expr, this.traits.aggregates);
  private isUnstable = (expr: Expr): boolean => expr.kind === 'call' && this.traits.unstable.has(expr.name);

  private callsIn(expr: Expr): Call[] {
    return this.isCall(expr) ? [expr] : childrenOf(expr).flatMap((child) => this.callsIn(child));
  }

  /** The result column that a number or a name in GROUP BY or ORDER BY stands for, or -1. */
  private outputIndex(items: readonly SelectItem[], expr: Expr): number {
    if (expr.kind === 'literal' && expr.type === 'number')
      return Number(expr.text) <= items.length ? Number(expr.text) - 1 : -1;
    return expr.kind === 'column' && expr.path.length === 1
      ? items.findIndex(({ alias }) => alias === expr.path[0])
      : -1;
  }

  /** Binds a query and wraps it in the enclosing CTEs, so that it can run by itself. */
  private async standalone(query: Query): Promise<{ query: Query; columns: readonly TypedColumn[] }> {
    let bound = await this.binder.query(query, this.scope);
    for (const level of outwards(this.scope))
      if (level.with?.length)
        bound = { ...select([{ kind: 'star' }], { kind: 'derived', query: bound }), with: level.with };
    return { query: bound, columns: await this.binder.columnsOf(bound) };
  }

  private async withoutStars({ items, from }: Select): Promise<SelectItem[]> {
    const expand = async (star: Expr, relation?: string): Promise<SelectItem[]> =>
      (await this.standalone(select([star], from))).columns.map(({ name }) => ({
        expr: column(...(relation ? [relation] : []), name),
        alias: name,
      }));
    const expanded = await mapInTurn(items, async ({ expr, alias }): Promise<SelectItem[]> => {
      if (expr.kind !== 'star') return [{ expr, alias: alias ?? columnNameOf(expr) }];
      if (expr.replace?.length || expr.rename?.length || expr.columns)
        throw unsupported('REPLACE, RENAME or COLUMNS beside a call of an outside function');
      const isPlainJoin =
        !expr.relation &&
        !expr.exclude?.length &&
        from?.kind === 'join' &&
        !from.using?.length &&
        from.method !== 'NATURAL';
      return isPlainJoin
        ? (await mapInTurn(aliasesIn(from), (relation) => expand({ kind: 'star', relation }, relation))).flat()
        : expand(expr, expr.relation);
    });
    return expanded.flat();
  }

  /** Resolves the positions and aliases in GROUP BY. An input column wins over a result column of the same name. */
  private async spelledKeys({ items, from }: Select, keys: readonly Expr[]): Promise<Expr[]> {
    const inputs = from ? (await this.standalone(select([{ kind: 'star' }], from))).columns : [];
    return keys.map((key) => {
      if (key.kind === 'column' && inputs.some(({ name }) => name === key.path[0])) return key;
      const meant = items[this.outputIndex(items, key)]?.expr;
      if (!meant && key.kind === 'literal' && key.type === 'number')
        throw new SqlError('invalid_column_reference', `GROUP BY position ${key.text} is not in select list`);
      // A bare constant would be taken for a position again.
      return meant?.kind === 'literal' ? cast(meant, 'VARCHAR') : (meant ?? key);
    });
  }

  /** Whether the second half can compute the expression from its operands. */
  private canDefer(expr: Expr): boolean {
    const parts = childrenOf(expr);
    if (parts.length === 0 || expr.kind === 'subquery' || (expr.kind === 'call' && expr.isQualified)) return false;
    if (this.isUnstable(expr) || multipliesRows(expr)) return false;
    if (parts.some(({ kind }) => kind === 'lambda' || kind === 'star')) return false;
    if (expr.kind === 'form' && (expr.form === 'TRY' || expr.form === 'GROUPING')) return false;
    return !this.groups || (!this.isGrouping(expr) && contains(expr, this.isGrouping));
  }

  /**
   * Moves each largest part that makes no call, and is not a constant, into the first half. A guarded part, which only
   * some of those rows reach, may fail for the others, so only its operands are moved.
   */
  private cut(expr: Expr, isGuarded: boolean): Expr {
    if (expr.kind === 'literal' || expr.kind === 'parameter') return expr;
    if (!this.hasCall(expr) && !(isGuarded && this.canDefer(expr)))
      return this.piece(expr, contains(expr, this.isUnstable));
    if (expr.kind === 'lambda' || expr.kind === 'subquery') throw misplacedCall(present(this.callsIn(expr)[0]));
    const schema = this.isCall(expr) && expr.isQualified ? expr.args[0] : undefined;
    const guardsParts = isGuarded || guardsOf(expr) !== undefined;
    return mapChildren(expr, (child) =>
      child === schema || child.kind === 'lambda' ? this.kept(child) : this.cut(child, guardsParts),
    );
  }

  private kept(expr: Expr): Expr {
    if (this.hasCall(expr)) throw misplacedCall(present(this.callsIn(expr)[0]));
    return expr;
  }

  /** Adds a column to the first half and gives a reference to it. Equal expressions share one, unless `isApart`. */
  private piece(expr: Expr, isApart = false): Expr {
    const known = isApart
      ? this.pieces.indexOf(expr)
      : this.pieces.findIndex((each) => printExpr(each) === printExpr(expr));
    return column(`${PRIVATE}${known >= 0 ? known : this.pieces.push(expr) - 1}`);
  }

  /** Adds a column with one call's results to the rows so far, and gives the expression that reads it. */
  private async answer(callee: Callee, args: readonly Expr[], guards: readonly Expr[], where?: Expr): Promise<Expr> {
    // The CASEs are nested, since AND could evaluate a guard on rows that an earlier guard rejected.
    const sent = guards.reduceRight(
      (inner, guard) => form('CASE', guard, inner, NULL),
      call('json_build_array', ...args),
    );
    const wanted = cast(sent, 'VARCHAR');
    const kept = this.columns.filter(({ name }) => name !== PLACE);
    const orderBy = kept.length < this.columns.length ? BY_PLACE : [];
    const { query: input } = await this.standalone({
      ...select([...kept.map(({ name }) => column(name)), wanted], this.rows, where),
      orderBy,
    });
    const name = `${PRIVATE}answer${kept.length}`;
    this.columns = [...kept, { name, type: 'JSON' }, { name: PLACE, type: 'BIGINT' }];
    this.rows = this.binder.relation(
      { kind: 'called', input, width: kept.length, callee },
      `${PRIVATE}called`,
      this.columns,
    );
    const isWhole = callee.returns === 'JSON' || callee.returns === JSONB || readType(callee.returns).kind !== 'scalar';
    return cast(isWhole ? column(name) : call('json_extract_string', column(name), text('$')), callee.returns);
  }

  /** Replaces each call with its result, innermost first. A call is made only for the rows that reach it. */
  private async resolved(expr: Expr, guards: readonly Expr[], where?: Expr): Promise<Expr> {
    if (!this.hasCall(expr)) return expr;
    const parts = childrenOf(expr);
    for (const [i, part] of parts.entries()) {
      const more = guardsOf(expr.kind === 'form' ? { ...expr, args: parts } : expr)?.[i] ?? [];
      parts[i] = await this.resolved(part, [...guards, ...more], where);
    }
    const whole = mapChildren(expr, () => present(parts.shift()));
    const callee = whole.kind === 'call' ? this.binder.context.callee?.(whole) : undefined;
    if (whole.kind !== 'call' || !callee) return whole;
    const key = [whole, ...guards].map((each) => printExpr(each)).join();
    const result = this.answered.get(key) ?? (await this.answer(callee, callee.argumentsOf(whole), guards, where));
    this.answered.set(key, result);
    return result;
  }

  /** Moves the calls that feed a grouping into a subquery, whose columns the query then reads. */
  private withCallsInSubquery(query: Select, early: readonly Call[]): Select {
    const texts = early.map((each) => printExpr(each));
    const isOutput = (expr: Expr): boolean => expr.kind === 'column' && this.outputIndex(query.items, expr) >= 0;
    const move = (expr: Expr): Expr =>
      substitute(expr, (part) => {
        if (this.isCall(part) && !texts.includes(printExpr(part)))
          return { ...part, args: part.args.map((arg, i) => (i === 0 && part.isQualified ? arg : move(arg))) };
        return part.kind === 'lambda'
          ? part
          : this.isCall(part) || part.kind === 'column'
            ? this.piece(part)
            : undefined;
      });
    const outer = (expr: Expr): Expr => (isOutput(expr) ? expr : move(expr));
    const { groupBy } = query;
    const above: Select = {
      ...query,
      items: query.items.map((item) => ({ ...item, expr: move(item.expr) })),
      groupBy: typeof groupBy === 'object' ? { ...groupBy, keys: groupBy.keys.map(move) } : groupBy,
      having: query.having && move(query.having),
      qualify: query.qualify && move(query.qualify),
      distinctOn: query.distinctOn?.map(outer),
      orderBy: query.orderBy?.map((order) => ({ ...order, expr: outer(order.expr) })),
    };
    return {
      ...above,
      where: undefined,
      from: {
        kind: 'derived',
        query: { ...select([], query.from, query.where), items: this.named() },
        alias: `${PRIVATE}rows`,
      },
    };
  }

  private named(): SelectItem[] {
    return (this.pieces.length > 0 ? this.pieces : [NULL]).map((expr, i) => ({ expr, alias: `${PRIVATE}${i}` }));
  }

  /** An equivalent query with no external call, or undefined if `written` has none. Its WITH is already bound. */
  async split(written: Select): Promise<Select | undefined> {
    const keysOf = ({ groupBy }: Select): readonly Expr[] => (typeof groupBy === 'object' ? groupBy.keys : []);
    const after = ({ items, orderBy = [], distinctOn = [], having, qualify }: Select): Expr[] =>
      [...[...items, ...orderBy].map(({ expr }) => expr), ...distinctOn, having ?? [], qualify ?? []].flat();
    const [first] = [...after(written), ...keysOf(written), ...conjuncts(written.where)].flatMap((expr) =>
      this.callsIn(expr),
    );
    if (!first) return undefined;
    const starless = { ...written, with: undefined, items: await this.withoutStars(written) };
    const { groupBy } = written;
    const query =
      typeof groupBy === 'object'
        ? { ...starless, groupBy: { ...groupBy, keys: await this.spelledKeys(starless, groupBy.keys) } }
        : starless;
    for (const { expr } of query.orderBy ?? [])
      if (expr.kind === 'literal' && expr.type === 'number' && !query.items[this.outputIndex(query.items, expr)])
        throw new SqlError('invalid_column_reference', `ORDER BY position ${expr.text} is not in select list`);
    if (query.groupBy === 'all')
      throw unsupported('GROUP BY ALL beside a call of an outside function', { at: first.at });
    const meant = (expr: Expr): Expr => query.items[this.outputIndex(query.items, expr)]?.expr ?? expr;
    const within = (expr: Expr): Expr[] =>
      this.isGrouping(expr) ? childrenOf(expr) : childrenOf(expr).flatMap(within);
    const early = [...keysOf(query), ...after(query).flatMap(within)].flatMap((expr) => this.callsIn(expr));
    const [late, plain] = [true, false].map((wanted) =>
      conjuncts(query.where).filter((each) => this.hasCall(each) === wanted),
    ) as [Expr[], Expr[]];
    this.groups = query.groupBy !== undefined || after(query).some((expr) => contains(expr, this.isGrouping));
    if (early.length > 0 || (this.groups && late.length > 0)) return this.withCallsInSubquery(query, early);

    const orders = (query.orderBy ?? []).map((order): Order => ({ ...order, expr: meant(order.expr) }));
    // If no call's result can change which rows come out, LIMIT is applied first, so that fewer calls are made.
    const limitsFirst =
      late.length === 0 &&
      !query.distinctOn &&
      !orders.some(({ expr }) => this.hasCall(expr)) &&
      !(query.items.some(({ expr }) => this.hasCall(expr) && multipliesRows(expr)) && (query.limit || query.offset));
    const cut = (expr: Expr): Expr => this.cut(expr, late.length > 0);
    const [values, tests, distinct] = [
      query.items.map(({ expr }) => cut(expr)),
      late.map((test) => this.cut(test, false)),
      query.distinctOn?.map(meant).map(cut),
    ];
    const sorts = limitsFirst ? [] : orders.map((order) => ({ ...order, expr: cut(order.expr) }));
    const unlimited = { orderBy: undefined, limit: undefined, offset: undefined, limitIsPercent: undefined };
    const head: Select = {
      ...query,
      items: this.named(),
      where: plain.length > 0 ? allOf(plain) : undefined,
      distinctOn: undefined,
      ...(limitsFirst ? { orderBy: orders.filter(({ expr }) => expr.kind !== 'literal') } : unlimited),
    };
    const spooled = await this.standalone(head).catch(async (error: unknown) => {
      const isCorrelated =
        failedWith(error, 'undefined_column', 'undefined_table') && [...outwards(this.scope)].some(({ from }) => from);
      throw isCorrelated ? misplacedCall(first) : error;
    });
    this.columns = spooled.columns;
    this.rows = { kind: 'derived', query: head, alias: `${PRIVATE}rows` };
    const passed: Expr[] = [];
    const where = (): Expr | undefined => (passed.length > 0 ? allOf([...passed]) : undefined);
    for (const test of tests) passed.push(await this.resolved(test, [], where()));
    const resolve = (expr: Expr): Promise<Expr> => this.resolved(expr, [], where());
    const items = await mapInTurn(values, async (expr, i) => ({
      expr: await resolve(expr),
      alias: query.items[i]?.alias,
    }));
    const distinctOn = distinct && (await mapInTurn(distinct, resolve));
    const sorted = await mapInTurn(sorts, async (order) => ({ ...order, expr: await resolve(order.expr) }));
    const orderBy = limitsFirst ? BY_PLACE : sorted;
    const limits = limitsFirst
      ? {}
      : { limit: query.limit, offset: query.offset, limitIsPercent: query.limitIsPercent };
    if (this.rows.kind === 'derived') throw misplacedCall(first);
    return { kind: 'select', items, from: this.rows, where: where(), distinctOn, orderBy, ...limits };
  }
}
