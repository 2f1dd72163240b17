/** Translates an expression of the algebra for Trino. A part that reads no column is computed locally. */

import { failedWith, present, SqlError } from '../../parser/error.ts';
import { printExpr } from '../../parser/printing/printer.ts';
import { trinoType } from '../../parser/printing/trino-printer.ts';
import type { Describe } from '../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { displayType } from '../../parser/syntax/types.ts';
import { call, cast, form, NULL, operator, text } from '../../parser/tree/build.ts';
import type { Call, Expr } from '../../parser/tree/query.ts';
import { contains, mapChildren, mapInTurn, substitute } from '../../parser/tree/walk.ts';
import { atTime } from '../expressions/clock.ts';
import { namesIn } from '../incremental/algebra.ts';
import { inputsOf } from '../postgres/values/decimals.ts';
import { aggregateFor } from './aggregates.ts';
import { converted, literal } from './casts.ts';
import { routineFor } from './decimals.ts';
import { NUMBER_RULES } from './numbers.ts';
import { TEXT_RULES } from './texts.ts';
import { TIME_RULES } from './times.ts';
import { checkType, type Operands, refused, type TrinoRule, typedNull, UNTYPED } from './typed.ts';

export interface TranslationContext {
  readonly describe: Describe;
  /** Gives the text of an expression that reads no table, computed in the statement's zone. */
  readonly evaluate: (sql: string) => Promise<string | null>;
  readonly isUtc: boolean;
  readonly now: number | string;
}

const logical =
  (name: string): TrinoRule =>
  async (args, _, operands) =>
    operator(name, ...(await mapInTurn(args, (arg) => operands.as(arg, 'BOOLEAN'))));
const nullTest =
  (name: 'IS NULL' | 'IS NOT NULL'): TrinoRule =>
  async ([value], _, operands) =>
    form(name, await operands.as(present(value)));

const RULES = new Map<string, TrinoRule>(
  Object.entries({
    ...NUMBER_RULES,
    ...TEXT_RULES,
    ...TIME_RULES,
    AND: logical('AND'),
    OR: logical('OR'),
    NOT: logical('NOT'),
    'IS NULL': nullTest('IS NULL'),
    'IS NOT NULL': nullTest('IS NOT NULL'),
    CASE: async (args, type, operands) =>
      form(
        'CASE',
        ...(await mapInTurn(args, (arg, i) => operands.as(arg, i % 2 === 0 && i < args.length - 1 ? 'BOOLEAN' : type))),
      ),
    if: (args, type, operands) => operands.as(form('CASE', ...args), type),
    COALESCE: async (args, type, operands) =>
      form('COALESCE', ...(await mapInTurn(args, (arg) => operands.as(arg, type))), NULL),
    nullif: ([value = NULL, other = NULL], type, operands) =>
      operands.as(form('CASE', operator('=', value, other), NULL, value), type),
  } satisfies Record<string, TrinoRule>),
);

/** Inlines the lambdas that the Postgres rewrites use to name a value. */
function withoutLambdas(original: Expr): Expr {
  if (inputsOf(original))
    return mapChildren(original, (routine) =>
      mapChildren(routine, (arg) => (arg.kind === 'lambda' ? arg : withoutLambdas(arg))),
    );
  const expr = mapChildren(original, withoutLambdas);
  const [lambda, ...values] = expr.kind === 'call' && expr.name === 'invoke' ? expr.args : [];
  if (lambda?.kind !== 'lambda') return expr;
  return substitute(lambda.body, (part) =>
    part.kind === 'column' ? values[lambda.parameters.indexOf(part.path[0] ?? '')] : undefined,
  );
}

/** Recognizes a template's `failure`, which raises an error by casting its message to a boolean. */
function isFailure(expr: Expr): boolean {
  return (
    expr.kind === 'cast' &&
    expr.type === 'BOOLEAN' &&
    expr.operand.kind === 'operator' &&
    printExpr(expr.operand).replace(/^\(+/, '').startsWith(`'${PRIVATE}`)
  );
}

export class ExprTranslator implements Operands {
  readonly isUtc: boolean;

  /** `types` has every column in scope. */
  constructor(
    private readonly context: TranslationContext,
    private readonly types: ReadonlyMap<string, string>,
  ) {
    this.isUtc = context.isUtc;
  }

  /** Inlines lambdas and fixes the clock. The other methods take parts of an expression that has been prepared. */
  prepared<E extends Expr>(expr: E): E {
    return atTime(withoutLambdas(expr), this.context.now) as E;
  }

  readonly typeOf = async (expr: Expr): Promise<string> => {
    if (expr.kind === 'literal' && expr.type === 'null') return UNTYPED;
    if (expr.kind === 'literal' && expr.type === 'string') return 'VARCHAR';
    if (expr.kind === 'column' && expr.path.length === 1) return present(this.types.get(present(expr.path[0])));
    const columns = [...new Set(namesIn(expr))].map(
      (name) => `${printExpr(typedNull(present(this.types.get(name))))} AS ${name}`,
    );
    const [result] = await this.context.describe(
      `SELECT ${printExpr(expr)}${columns.length > 0 ? ` FROM (SELECT ${columns})` : ''}`,
    );
    return present(result).type;
  };

  async commonType(exprs: readonly Expr[]): Promise<string> {
    return checkType(await this.typeOf(form('COALESCE', ...exprs)));
  }

  async constant(expr: Expr): Promise<string | null | undefined> {
    if (expr.kind === 'literal' && (expr.type === 'string' || expr.type === 'null'))
      return expr.type === 'null' ? null : expr.text;
    if (namesIn(expr).length > 0 || contains(expr, (part) => part.kind === 'call' && part.name === 'unnest'))
      return undefined;
    const [type, sql] = [await this.typeOf(expr), printExpr(expr)];
    const shown = type === 'BLOB' ? `hex(${sql})` : type === 'TIMESTAMPTZ' ? `timezone('UTC', ${sql})` : sql;
    return this.context.evaluate(`CAST(${shown} AS VARCHAR)`);
  }

  async as(expr: Expr, wanted?: string): Promise<Expr> {
    if (isFailure(expr) && expr.kind === 'cast') return cast(call('fail', await this.as(expr.operand)), 'BOOLEAN');
    const own = await this.typeOf(expr);
    const type = wanted ?? own;
    if (own === UNTYPED) return typedNull(checkType(type));
    const value = await this.constant(own === type ? expr : cast(expr, type)).catch((error: unknown) => {
      if (failedWith(error, 'division_by_zero')) return error;
      throw error;
    });
    // The error is deferred to run time, since the division may be in a branch that no row takes.
    if (value instanceof SqlError) return cast(call('fail', text('Division by zero')), checkType(type));
    if (value !== undefined) return value === null ? typedNull(checkType(type)) : literal(value, checkType(type));
    // `computed` runs first, so that an unsupported function is reported in preference to its unsupported type.
    return converted(await this.computed(expr, own), checkType(own), checkType(type), this);
  }

  private async computed(expr: Expr, type: string): Promise<Expr> {
    if (expr.kind === 'column' && expr.path.length === 1) return expr;
    const inputs = inputsOf(expr);
    if (inputs && expr.kind === 'cast')
      return (
        (await routineFor(expr, inputs, this)) ??
        this.refuse('call', expr.standsFor === 'power' ? 'power' : displayType(type), inputs)
      );
    if (expr.kind === 'cast' && !expr.orNull) return this.as(expr.operand, checkType(type));
    if (expr.kind !== 'call' && expr.kind !== 'operator' && expr.kind !== 'form')
      throw refused(expr.kind === 'cast' ? 'TRY_CAST' : expr.kind === 'collate' ? 'COLLATE' : `such a ${expr.kind}`);
    const name = expr.kind === 'call' ? expr.name : expr.kind === 'operator' ? expr.operator : expr.form;
    const isPlain = expr.kind !== 'call' || !expr.argNames?.some(Boolean);
    return (
      (isPlain && trinoType(type) && (await RULES.get(name)?.(expr.args, type, this))) ||
      this.refuse(expr.kind, name, expr.args)
    );
  }

  async aggregate(original: Call): Promise<[Expr, string]> {
    const expr = this.prepared(original);
    const type = await this.typeOf(expr);
    return [
      (trinoType(type) && (await aggregateFor(expr, type, this))) || (await this.refuse('call', expr.name, expr.args)),
      type,
    ];
  }

  private async refuse(kind: Expr['kind'], name: string, args: readonly Expr[]): Promise<never> {
    const types = await mapInTurn(args, async (arg) => {
      if (arg.kind === 'lambda') return 'lambda';
      const type = await this.typeOf(arg);
      return type === UNTYPED ? 'unknown' : displayType(type);
    });
    throw refused(`the ${kind === 'call' ? 'function' : 'operator'} ${name}(${types.join(', ')})`);
  }
}
