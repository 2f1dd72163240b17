/** Strings of megabytes in a statement or its parameters. */

import { SqlError } from '../../parser/error.ts';
import { JSONB } from '../../parser/syntax/types.ts';
import { cast, operator, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { childrenOf } from '../../parser/tree/walk.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { stringOf, textOf } from '../expressions/template.ts';

/** The planner reads a shorter JSON document itself, which it does without a pause. */
const LONG_DOCUMENT = 2 ** 19;
/** The engine needs some 80 times a document's size to lay it out as jsonb. */
const MAX_JSONB_LENGTH = 16 * 2 ** 20;
/** The engine makes some 15 copies of a constant in its SQL, outside its memory limit. */
const MAX_CONSTANT_CHARACTERS = 64 * 2 ** 20;
const TAKES_DOCUMENTS = /^(=|<>|@>|<@|\|\|)$/;

export function isLongDocument(written: string | undefined): boolean {
  return written !== undefined && written.length > LONG_DOCUMENT;
}

/** Whether this is a cast of a long string to json or jsonb. */
export function castsLongDocument(expr: Expr): boolean {
  return expr.kind === 'cast' && (expr.type === JSONB || expr.type === 'JSON') && isLongDocument(textOf(expr.operand));
}

/** Whether an expression with bound operands may read a long string as JSON. */
export function mayReadLongDocument(expr: Expr): boolean {
  if (expr.kind !== 'operator') return castsLongDocument(expr);
  return expr.args.some((arg) => isLongDocument(stringOf(arg))) && TAKES_DOCUMENTS.test(expr.operator);
}

function computed(string: Expr, type: string): Expr {
  if (type === JSONB && constantSize(string) > MAX_JSONB_LENGTH)
    throw new SqlError('program_limit_exceeded', 'a jsonb value in the statement is longer than 16 MiB', {
      hint: 'Store it as json, or in several parts.',
    });
  return operator('||', string, text(''));
}

/** Has the engine read such a string on a thread of its own, as it reads any text that is computed. */
export async function withDocumentsComputed(
  expr: Expr,
  typeOf: TypeOf,
  meaning: (expr: Expr) => Promise<Expr>,
): Promise<Expr> {
  if (expr.kind === 'cast') return { ...expr, operand: computed(expr.operand, expr.type) };
  if (expr.kind !== 'operator') return expr;
  const place = expr.args.findIndex((arg) => isLongDocument(stringOf(arg)));
  const [string, other] = [expr.args[place], expr.args[1 - place]];
  if (!string || !other || (await typeOf(other)) !== JSONB) return expr;
  return { ...expr, args: expr.args.with(place, await meaning(cast(computed(string, JSONB), JSONB))) };
}

/** The length of the texts in a constant or in a parameter's value. */
export function constantSize(expr: Expr): number {
  return expr.kind === 'literal'
    ? expr.text.length
    : childrenOf(expr).reduce((sum, child) => sum + constantSize(child), 0);
}

/** Refuses a query whose SQL would hold this much text in constants. */
export function checkConstantSize(characters: number): void {
  if (characters > MAX_CONSTANT_CHARACTERS)
    throw new SqlError('program_limit_exceeded', 'the constants and parameters of the statement exceed 64 MiB', {
      hint: 'A parameter counts each time that it is used. Store long values with INSERT ... VALUES or COPY.',
    });
}
