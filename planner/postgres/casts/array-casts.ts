/** Casts to arrays. Each element is cast as it would be alone, and the array keeps its dimensions. */

import { SqlError } from '../../../parser/error.ts';
import { displayType, engineType, JSONB, readType } from '../../../parser/syntax/types.ts';
import { cast, NULL } from '../../../parser/tree/build.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { mapInTurn, substitute } from '../../../parser/tree/walk.ts';
import { arrayLiteral, literalDimensions } from '../../expressions/literals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isList, sql, textOf, unless } from '../../expressions/template.ts';
import { dimensions, leafType } from '../values/dimensions.ts';
import { eachElement, joined } from '../values/text-forms.ts';

type CastRewriter = (expr: Cast, typeOf: TypeOf) => Promise<Expr>;

const ELEMENT = String.raw`"(?:[^"\\]|\\.)*"|(?:[^\s,{}"\\]|\\.)(?:\s*(?:[^\s,{}"\\]|\\.))*`;

/** SQL for whether a text consists of braces, commas and elements, and starts as an array of `count` dimensions does. */
export function isArrayText(text: string, count: number): string {
  const tokens = String.raw`(?:[{\s]*(?:${ELEMENT})[\s}]*,)*[{\s]*(?:${ELEMENT})[\s}]*\}`;
  return String.raw`(regexp_full_match(${text}, '(?s)\s*\{(?:\s*\}|${tokens})\s*')
    AND regexp_matches(${text}, '^\s*\{\s*\}|^(?:\s*\{){${count}}\s*[^\s{]'))`;
}

/** SQL that respells the text of an array as JSON. Each element becomes a string, unless the elements are JSON themselves. */
export function arrayTextAsJson(text: string, areJson = false): string {
  const element = String.raw`regexp_replace(token, '(?s)^"|"$|\\(.)', '\1', 'g')`;
  const json = areJson
    ? `CASE WHEN json_valid(${element}) THEN ${element} ELSE '?' END`
    : `CAST(to_json(${element}) AS VARCHAR)`;
  const general = joined(
    `list_transform(regexp_extract_all(${text}, '(?s)[{},]|${ELEMENT}'), lambda token: CASE WHEN token IN ('{', '}', ',')
      THEN translate(token, '{}', '[]') WHEN upper(token) = 'NULL' THEN 'null' ELSE ${json} END)`,
    "''",
  );
  if (areJson) return general;
  // Arrays of plain numbers and words, the usual case, need not be split into tokens.
  const isPlain = String.raw`regexp_full_match(${text}, '\{[\w.+:,-]+\}') AND NOT contains(upper(${text}), 'NULL')`;
  return `CASE WHEN ${isPlain} THEN '["' || replace(trim(${text}, '{}'), ',', '","') || '"]' ELSE ${general} END`;
}

function elementsOfText(value: Expr, count: number): Promise<Expr> {
  const message = `'malformed array literal, or one that does not have ${count} ${count > 1 ? 'dimensions' : 'dimension'}: "' || $1 || '"'`;
  const elements = `CAST(CAST(${arrayTextAsJson('$1')} AS JSON) AS VARCHAR${'[]'.repeat(count)})`;
  return sql(unless(`NOT ${isArrayText('$1', count)}`, 'invalid_text_representation', message, elements), value);
}

/** The target type for `count` dimensions. An explicit cast takes any count, as in Postgres, and a column only one. */
function typeWith(count: number, { type, column }: Cast): string {
  if (count === 0 || count === dimensions(type)) return type;
  const own = leafType(type) + '[]'.repeat(count);
  if (!column) return own;
  throw new SqlError(
    'datatype_mismatch',
    `an array of type ${displayType(own)} does not fit column "${column}" of type ${displayType(type)}`,
    {
      hint: 'Declare the column with a pair of brackets for each dimension.',
    },
  );
}

async function eachCast(expr: Cast, from: string, typeOf: TypeOf, meaning: CastRewriter): Promise<Expr> {
  const [leaf, type] = [leafType(from), typeWith(dimensions(from), expr)];
  let isPlain = false;
  const within = async (list: Expr, depth: number): Promise<Expr> => {
    if (depth < dimensions(from)) return eachElement(list, depth, (part) => within(part, depth + 1));
    const own: TypeOf = (part) => typeOf(substitute(part, (each) => (each === list ? cast(NULL, leaf) : undefined)));
    const element = await meaning({ ...expr, operand: list, type: leafType(type) }, (part) =>
      part === list ? Promise.resolve(leaf) : own(part),
    );
    isPlain = element.kind === 'cast' && element.operand === list;
    return element;
  };
  const elements = await within(expr.operand, 0);
  return { kind: 'cast', operand: isPlain ? expr.operand : elements, type, at: expr.at };
}

/** Whether these are the elements of an array of one dimension. */
async function isFlat(elements: readonly Expr[], typeOf: TypeOf): Promise<boolean> {
  const typed = elements.find(({ kind }) => kind !== 'literal');
  return !typed || !isList(await typeOf(typed));
}

/** Rewrites a cast to an array type. Undefined if the cast needs no handling element by element. */
export async function arrayCast(expr: Cast, typeOf: TypeOf, meaning: CastRewriter): Promise<Expr | undefined> {
  const { operand } = expr;
  const leaf = leafType(expr.type);
  if (leaf !== JSONB && readType(leaf).kind !== 'scalar') return undefined;
  const literal = textOf(operand);
  if (literal !== undefined) {
    const count = literalDimensions(literal);
    typeWith(count, expr);
    if (engineType(leaf) === leaf || count === 0) return undefined;
    const texts = cast(
      arrayLiteral(literal, (element) => element),
      `VARCHAR${'[]'.repeat(count)}`,
    );
    return arrayCast({ ...expr, operand: texts }, typeOf, meaning);
  }
  if (operand.kind === 'form' && operand.form === 'ARRAY' && (await isFlat(operand.args, typeOf))) {
    const type = operand.args.length > 0 ? typeWith(1, expr) : expr.type;
    const elements = await mapInTurn(operand.args, (each) => meaning({ ...expr, operand: each, type: leaf }, typeOf));
    return cast({ ...operand, args: elements }, type);
  }
  const from = await typeOf(operand);
  if (isList(from)) return eachCast(expr, from, typeOf, meaning);
  if (from !== 'VARCHAR') return undefined;
  const count = dimensions(expr.type);
  const elements = await elementsOfText(operand, count);
  return eachCast({ ...expr, operand: elements }, `VARCHAR${'[]'.repeat(count)}`, typeOf, meaning);
}
