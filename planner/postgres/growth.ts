/**
 * Keeps a statement's plan in step with its text, and its values within bounds. Each bound expression passes through
 * here once. If its rewrite, or DuckDB, would copy an operand that holds copies itself, the operand goes to a lambda and
 * is bound once. The copies that remain are charged to one budget for the statement.
 */

import { SqlError } from '../../parser/error.ts';
import { SMALL_BYTES } from '../../parser/printing/size-guards.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { call, cast, form, NULL, number, operator } from '../../parser/tree/build.ts';
import { paced } from '../../parser/tree/pacing.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { childrenOf, contains, mapChildrenAsync, substitute } from '../../parser/tree/walk.ts';
import { isAggregateOrWindow, leavesOf, outwards, type Scope, type TypeOf } from '../expressions/scope.ts';
import { isSimple, lambda, textOf, variable } from '../expressions/template.ts';
import { isSizable, sizing, withSize } from './values/result-sizes.ts';

interface Measure {
  /** Its nodes, each counted as often as DuckDB binds it. */
  readonly size: number;
  /** How often DuckDB binds the part that it binds most often. */
  readonly copies: number;
  /** How many times as long as a stored value its own can be. */
  readonly stretch: number;
}

/** A lambda costs more than this many copies do, so shallow expressions stay as they are. */
const FEW_COPIES = 4;
/** The nodes that a statement may gain by copies of copies. DuckDB binds these in about a second. */
const BUDGET = 100_000;
/** An operand of this size is replaced by a stand-in when DuckDB is asked for a type. */
const LARGE_SIZE = 100;
/** A value that may be this many times as long as a stored one has its size checked when it grows again. */
const LONG_STRETCH = 8;
/** DuckDB looks a value up in a list of this many constants, and compares it with each item of any other list. */
const SHORTEST_LOOKUP = 6;

/** How often each of DuckDB's macros names each argument. `tests/sql/growth.test.ts` finds any that is missing. */
const MACRO_COPIES = new Map<string, readonly number[]>(
  Object.entries({
    nullif: [2],
    split_part: [2, 2, 2],
    fmod: [2, 2],
    array_pop_back: [2],
    array_to_string: [2],
    array_to_string_comma_default: [2],
    map_to_pg_oid: [19],
    format_pg_type: [15],
    weighted_avg: [1, 2],
    json_group_object: [2, 2],
    json_group_array: [2],
  }),
);

/** How often DuckDB binds an expression's child. Hazard 10 is why a lambda's body counts twice. */
function timesBound(expr: Expr, place: number): number {
  if (expr.kind === 'lambda') return 2;
  if (expr.kind === 'call') return MACRO_COPIES.get(expr.name)?.[place] ?? 1;
  if (expr.kind !== 'form' || place > 0) return 1;
  if (expr.form !== 'IN') return expr.form === 'BETWEEN' ? 2 : 1;
  const items = expr.args.slice(1);
  return items.length >= SHORTEST_LOOKUP && items.every(isSimple) ? 1 : items.length;
}

/** A rewrite, taken apart into the nodes that its rule made and the operands that were bound before it. */
interface Rewrite {
  ownSize: number;
  readonly own: Expr[];
  /** How often DuckDB binds each operand. */
  readonly operands: Map<Expr, number>;
  /** Set if an operand stands inside a lambda, whose parameters it may read. */
  isEnclosed: boolean;
}

/** Whether a value of this scope's FROM can come from anything but a stored table, and so be of any size. */
function readsComputedRows(scope: Scope): boolean {
  return [...outwards(scope)].some(
    ({ from, variables }) =>
      variables || leavesOf(from).some(({ kind, alias }) => kind !== 'relation' && !alias?.startsWith(PRIVATE)),
  );
}

function tooManyCopies(): SqlError {
  return new SqlError(
    'statement_too_complex',
    'the statement grows too large when its nested expressions are expanded',
    {
      hint: 'Nest fewer lambdas, or compute the inner expressions in a subquery and name them.',
    },
  );
}

/** One statement's expressions. */
export class Growth {
  private readonly measures = new WeakMap<Expr, Measure>();
  private readonly types = new WeakMap<Expr, string>();
  private size = 0;
  private spent = 0;
  /** The most copies in any expression that was bound since the enclosing one began, those of subqueries included. */
  private mostCopies = 1;

  /** Binds an expression with `bind`, which passes its parts through here too. */
  async bound(
    written: Expr,
    scope: Scope,
    typeOf: TypeOf,
    bind: () => Promise<Expr>,
    signal?: AbortSignal,
  ): Promise<Expr> {
    const pause = paced(signal);
    if (pause) await pause;
    if (written.kind === 'literal' || written.kind === 'parameter') return bind();
    const [sizeBefore, copiesBefore] = [this.size, this.mostCopies];
    this.mostCopies = 1;
    const meant = await bind();
    const rewrite = this.rewriteOf(meant);
    const { expr: sized, stretch } = await this.sized(meant, written, rewrite, scope, typeOf);
    const expr = await this.shared(sized, written, rewrite);
    const { ownSize, operands } = expr === sized ? rewrite : this.rewriteOf(expr);
    let copies = this.mostCopies;
    this.size += ownSize;
    for (const [operand, times] of operands) {
      const measure = this.measureOf(operand);
      if (isSimple(operand)) continue;
      copies = Math.max(copies, times * measure.copies);
      this.size += (times - 1) * measure.size;
      if (measure.copies > FEW_COPIES) this.spent += (times - 1) * measure.size;
    }
    if (this.spent > BUDGET) throw tooManyCopies();
    this.mostCopies = Math.max(copiesBefore, copies);
    this.measures.set(expr, { size: this.size - sizeBefore, copies, stretch });
    return expr;
  }

  /**
   * `typeOf`, but a large operand whose type is known is not sent to DuckDB again with each expression around it. Its
   * stand-in is no constant, since DuckDB gives some calls another type for a constant NULL.
   */
  remembering(typeOf: TypeOf): TypeOf {
    const standIn = (part: Expr): Expr | undefined => {
      if ((this.measures.get(part)?.size ?? 0) < LARGE_SIZE) return this.measures.has(part) ? part : undefined;
      const type = part.kind === 'cast' ? part.type : this.types.get(part);
      return type === undefined
        ? undefined
        : cast(form('CASE', operator('<', call('random'), number(0)), NULL, NULL), type);
    };
    return async (expr) => {
      if (this.size < LARGE_SIZE || expr.kind === 'cast') return typeOf(expr);
      const type = this.types.get(expr) ?? (await typeOf(substitute(expr, standIn)));
      if (type !== undefined) this.types.set(expr, type);
      return type;
    };
  }

  private measureOf(expr: Expr): Measure {
    return this.measures.get(expr) ?? { size: 1, copies: 1, stretch: 1 };
  }

  private rewriteOf(expr: Expr): Rewrite {
    const rewrite: Rewrite = { ownSize: 0, own: [], operands: new Map(), isEnclosed: false };
    const visit = (part: Expr, times: number, isInLambda: boolean): void => {
      if (this.measures.has(part)) {
        rewrite.operands.set(part, (rewrite.operands.get(part) ?? 0) + times);
        rewrite.isEnclosed ||= part.kind === 'lambda' || (isInLambda && !isSimple(part));
        return;
      }
      rewrite.ownSize += times;
      if (part.kind === 'literal' || part.kind === 'column') return;
      rewrite.own.push(part);
      for (const [place, child] of childrenOf(part).entries())
        visit(child, times * timesBound(part, place), isInLambda || part.kind === 'lambda');
    };
    visit(expr, 1, false);
    return rewrite;
  }

  /** Passes the operands to a lambda if one of them would be bound too often. */
  private async shared(expr: Expr, written: Expr, { own, operands, isEnclosed }: Rewrite): Promise<Expr> {
    const costly = [...operands].filter(([operand]) => !isSimple(operand));
    const isCopied = ([operand, times]: [Expr, number]): boolean => {
      const { copies } = this.measureOf(operand);
      return times > 1 && copies > 1 && times * copies > FEW_COPIES;
    };
    // A lambda's arguments are all evaluated, which a CASE or a COALESCE must not do to its branches.
    const isLazy = written.kind === 'form' && ['CASE', 'COALESCE', 'TRY'].includes(written.form);
    if (isEnclosed || isLazy || !costly.some(isCopied)) return expr;
    const { aggregates } = await functionTraits();
    const isBarred = (part: Expr): boolean =>
      part.kind === 'subquery' ||
      isAggregateOrWindow(part, aggregates) ||
      (part.kind === 'call' && part.name === 'unnest');
    if (own.some(isBarred) || contains(written, ({ kind }) => kind === 'star')) return expr;
    const names = new Map(costly.map(([operand], i) => [operand, `shared${i}`]));
    const invoked = (part: Expr): Expr => {
      // An outer cast carries the type and the marks that enclosing rules look for.
      if (part.kind === 'cast' && !part.standsFor) return { ...part, operand: invoked(part.operand) };
      const body = substitute(part, (inner) => {
        const name = names.get(inner);
        return name === undefined ? (operands.has(inner) ? inner : undefined) : variable(name);
      });
      return call('invoke', lambda([...names.values()], body), ...names.keys());
    };
    return invoked(expr);
  }

  /**
   * Marks a rewrite with the size of its result. What only joins or multiplies values is marked if they may be long
   * already, since the check takes DuckDB a millisecond to plan.
   */
  private async sized(
    expr: Expr,
    written: Expr,
    { own, operands }: Rewrite,
    scope: Scope,
    typeOf: TypeOf,
  ): Promise<{ expr: Expr; stretch: number }> {
    const kind = sizing(written);
    let stretch = written.kind === 'subquery' ? Infinity : 1;
    for (const operand of operands.keys()) stretch = Math.max(stretch, this.measureOf(operand).stretch);
    if (!kind) return { expr, stretch };
    const hasLongConstant = own.some((part) =>
      childrenOf(part).some((arg) => (textOf(arg)?.length ?? 0) > SMALL_BYTES),
    );
    // Equal expressions must get equal marks, whether or not their columns are qualified.
    const columns = [...operands.keys()]
      .filter((operand) => operand.kind === 'column')
      .map(({ path }) => path.at(-1)?.toLowerCase());
    const isDoubled = kind !== 'copy' && new Set(columns).size < columns.length;
    const multiplies = kind === 'count' || kind === 'multiple';
    const grows = multiplies || operands.size + Number(hasLongConstant) > 1;
    const mayBeLong =
      hasLongConstant ||
      isDoubled ||
      stretch >= LONG_STRETCH ||
      (grows &&
        (kind !== 'copy' || scope.from?.kind === 'join') &&
        (await this.readsLongValue(operands, scope, typeOf)));
    if (kind !== 'count' && !(grows && mayBeLong)) return { expr, stretch: multiplies ? 2 * stretch : stretch };
    let isMarked = false;
    const marked = async (part: Expr): Promise<Expr> => {
      if (operands.has(part)) return part;
      const inner = await mapChildrenAsync(part, marked);
      const result =
        inner.kind === 'call' || inner.kind === 'operator' ? await withSize(inner, written, typeOf) : inner;
      isMarked ||= result !== inner;
      return result;
    };
    const result = await marked(expr);
    return isMarked ? { expr: result, stretch: Infinity } : { expr, stretch };
  }

  private async readsLongValue(operands: ReadonlyMap<Expr, number>, scope: Scope, typeOf: TypeOf): Promise<boolean> {
    if (!readsComputedRows(scope)) return false;
    for (const operand of operands.keys()) {
      const type = contains(operand, ({ kind }) => kind === 'column') ? await typeOf(operand) : 'INTEGER';
      if (type === undefined || isSizable(type)) return true;
    }
    return false;
  }
}
