/**
 * `pg_has_role` and the `has_*_privilege` functions, answered from the catalog while a statement is bound. Constant
 * arguments give a constant. An argument that varies by row is compared with every name that it could hold.
 */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { cast, NULL, TRUE } from '../../parser/tree/build.ts';
import type { Call, Expr } from '../../parser/tree/query.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { isBlank, sql, textOf, unless } from '../expressions/template.ts';
import type { BindContext } from './context.ts';
import { type NameParameter, PRIVILEGE_FUNCTIONS, type PrivilegeFunction } from './privilege-inquiries.ts';
import { failing, noSuchForm, requireSession } from './session-functions.ts';

const FALSE: Expr = { kind: 'literal', type: 'boolean', text: 'false' };
/** The most combinations of names that one call may be worked out for. */
const MOST_COMBINATIONS = 100_000;
/** Separates the names within one combination. */
const SEPARATOR = '\x1f';

interface Argument {
  readonly expr: Expr;
  readonly parameter: NameParameter;
  /** The argument's text, or undefined if it varies by row. */
  readonly constant?: string;
}

export function isPrivilegeFunction(name: string): boolean {
  return PRIVILEGE_FUNCTIONS.has(name);
}

/** An IN test. IN cannot be empty, so an empty list becomes one text that matches no combination. */
function among(value: string, texts: readonly string[]): string {
  return `${value} IN (${texts.length > 0 ? texts.map(quoteText).join(', ') : quoteText(SEPARATOR.repeat(9))})`;
}

function byRow(
  asked: Call,
  args: readonly Argument[],
  definition: PrivilegeFunction,
  context: BindContext,
): Promise<Expr> {
  const constants = args.map(({ constant }) => constant);
  const choices = args.map(({ parameter, constant }, i) =>
    constant === undefined ? parameter.spellings(context, constants[i - 1]) : [constant],
  );
  if (choices.reduce((count, { length }) => count * length, 1) > MOST_COMBINATIONS)
    throw unsupported(`${asked.name} with this many names that vary by row`, {
      at: asked.at,
      hint: 'Make one of its arguments a constant.',
    });
  const varying = [...args.keys()].filter((i) => constants[i] === undefined);
  const granted = choices
    .reduce<string[][]>((all, texts) => all.flatMap((start) => texts.map((each) => [...start, each])), [[]])
    .filter((texts) => definition.answer(context, texts))
    .map((texts) => varying.map((i) => texts[i]).join(SEPARATOR));
  const spelled = (i: number): string => present(args[i]).parameter.normalized(`CAST($${i + 1} AS VARCHAR)`);
  const template = varying.reduceRight(
    (value, i) => {
      const [condition, before, after] = present(args[i]).parameter.unknown;
      const message = `${quoteText(before)} || $${i + 1} || ${quoteText(after)}`;
      return unless(`NOT (${among(spelled(i), present(choices[i]))})`, condition, message, value);
    },
    among(`(${varying.map(spelled).join(` || ${quoteText(SEPARATOR)} || `)})`, granted),
  );
  return sql(template, ...args.map(({ expr }) => expr));
}

/** Rewrites a call whose arguments are already bound. */
export async function privilegeFunction(asked: Call, context: BindContext, typeOf: TypeOf): Promise<Expr> {
  requireSession(context.facts, asked);
  const definition = present(PRIVILEGE_FUNCTIONS.get(asked.name));
  const { parameters } = definition;
  const user: Expr = { kind: 'literal', type: 'string', text: context.access.user };
  const given = asked.args.length === parameters.length - 1 ? [user, ...asked.args] : asked.args;
  if (given.length !== parameters.length || asked.argNames?.some(Boolean)) throw noSuchForm(asked);
  if (given.some(isBlank)) return cast(NULL, 'BOOLEAN');
  for (const expr of given)
    if (((await typeOf(expr)) ?? 'VARCHAR') !== 'VARCHAR')
      throw unsupported(`${asked.name} of an OID or a column's number, outside a query of the catalog,`, {
        at: asked.at,
        hint: 'Give names as text.',
      });
  const args = given.map((expr, i): Argument => ({ expr, parameter: present(parameters[i]), constant: textOf(expr) }));
  const constants = args.flatMap(({ constant }) => constant ?? []);
  try {
    if (constants.length < args.length) return await byRow(asked, args, definition, context);
    return cast(definition.answer(context, constants) ? TRUE : FALSE, 'BOOLEAN');
  } catch (error) {
    if (error instanceof SqlError && error.condition === 'feature_not_supported') throw error;
    return failing(error, TRUE);
  }
}
