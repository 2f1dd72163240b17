/**
 * What the translation rules share. Each part of an expression has the same type on Trino as in DuckDB. A rule says how
 * to compute one part from its operands, and whatever has no rule is refused.
 */

import { present, SqlError } from '../../parser/error.ts';
import { trinoType } from '../../parser/printing/trino-printer.ts';
import { parseStoredExpr } from '../../parser/queries/queries.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { digitsOf, displayType, MAX_PRECISION } from '../../parser/syntax/types.ts';
import { cast, NULL, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { substitute } from '../../parser/tree/walk.ts';

/** The type of a bare NULL. */
export const UNTYPED = 'NULL';

/** Types and translates expressions over the rows of one node. */
export interface Operands {
  readonly isUtc: boolean;
  typeOf(expr: Expr): Promise<string>;
  /** The type in which these are compared. */
  commonType(exprs: readonly Expr[]): Promise<string>;
  /** The expression for Trino, in its own type or converted to another. */
  as(expr: Expr, type?: string): Promise<Expr>;
  /** The text of a constant, null for a NULL, and undefined for any other expression. */
  constant(expr: Expr): Promise<string | null | undefined>;
}

/** Translates one function or operator. `type` is that of the result. Giving undefined refuses the call. */
export type TrinoRule = (args: readonly Expr[], type: string, operands: Operands) => Promise<Expr | undefined>;

export function refused(what: string, hint = 'USE VCLUSTER default runs it on this machine.'): SqlError {
  return new SqlError('feature_not_supported', `${what} cannot run on Trino with the same result`, { hint });
}

export function checkType(type: string, what = 'a value'): string {
  if (type !== UNTYPED && !trinoType(type)) throw refused(`${what} of type ${displayType(type)}`);
  return type;
}

export function checkUtc({ isUtc }: Pick<Operands, 'isUtc'>, type: string, what: string): void {
  if (type === 'TIMESTAMPTZ' && !isUtc) throw refused(`${what} in a time zone other than UTC`, "SET TIME ZONE 'UTC'.");
}

export const isNarrowInteger = (type: string): boolean => /^(TINYINT|SMALLINT|INTEGER|BIGINT)$/.test(type);
export const isStamp = (type: string): boolean => type === 'TIMESTAMP' || type === 'TIMESTAMPTZ';

export function scaleOf(type: string): number {
  return digitsOf(type)?.scale ?? 0;
}

export function precisionOf(type: string): number {
  return (digitsOf(type)?.whole ?? MAX_PRECISION) + scaleOf(type);
}

/** A template of Trino's functions, with `$1`, `$2`, ... for expressions that are ready for Trino. */
export async function filled(template: string, ...args: readonly Expr[]): Promise<Expr> {
  return substitute(await parseStoredExpr(template), (part) =>
    part.kind === 'parameter' ? present(args[part.index - 1]) : undefined,
  );
}

export function typedNull(type: string): Expr {
  return type === UNTYPED ? NULL : cast(NULL, type);
}

/** Gives `result`, but fails at run time for a row whose `value` meets `test`, a template of `$1`. */
export function unless(test: string, what: string, result: Expr, value: Expr): Promise<Expr> {
  const message = text(`${PRIVATE}feature_not_supported:${refused(what).message}`);
  return filled(`CASE WHEN ${test} THEN fail($2) ELSE $3 END`, value, message, result);
}

/** Gives `spelled`, but fails outside the years 1 to 9999, which the two engines print differently. */
export function inCommonYears(spelled: Expr, time: Expr, what: string): Promise<Expr> {
  return unless('"year"($1) NOT BETWEEN 1 AND 9999', `${what} outside the years 1 to 9999`, spelled, time);
}
