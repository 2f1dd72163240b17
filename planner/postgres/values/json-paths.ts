/**
 * Takes a part out of a document: `->`, `->>`, `#>`, `#>>` and subscripts. DuckDB's parser is four times as fast as a
 * search of the text, so the text is searched only if the parser's answer may not be Postgres's.
 */

import { present } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import { isInteger, JSONB, JSONB_FIELD } from '../../../parser/syntax/types.ts';
import { call, cast, form, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { substitute } from '../../../parser/tree/walk.ts';
import { arrayLiteral } from '../../expressions/literals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { given, numberOf, rarely, sql, stringOf, textOf, variable } from '../../expressions/template.ts';
import {
  elementAt,
  indexIn,
  opensWith,
  partText,
  RESPELLED_NUMBER,
  valueUnder,
  valueUnderConstant,
  wholeOf,
} from './json-text.ts';
import { documentOf, laidOutAsJsonb } from './jsonb.ts';

/** A key of an object, an index of an array, or digits in a path, which can be either. */
type PathStep = { readonly kind: 'key' | 'index' | 'either'; readonly name: string };

interface JsonAccess {
  readonly document: Expr;
  readonly isBinary: boolean;
  readonly steps: readonly PathStep[];
}

/** The constant steps that led to each part, so that `j -> 'a' ->> 'b'` parses its document once. */
const routes = new WeakMap<Expr, JsonAccess>();

/** The value that each part, or the text of each part, was taken from. */
const wholes = new WeakMap<Expr, Expr>();

/** Each unrolled step takes milliseconds to plan, so a path with more steps than this is followed in a loop. */
const SPELLED_STEPS = 6;
/** The checks on DuckDB's answer grow with the square of a path's length, so a longer path only searches the text. */
const PARSED_STEPS = 64;
const INDEX = /^\s*[-+]?\d+$/;
/** A key whose only alternative spelling uses `\u00` escapes, and that needs no escaping in a DuckDB path. */
const PLAIN_KEY = /^[\w $@:.#-]+$/;

/** The text of a json or jsonb value, or of anything that stands for one. */
export async function jsonIn(value: Expr, type: string | undefined): Promise<Expr> {
  if (type === JSONB) return documentOf(value);
  const written = cast(type === 'JSON' ? value : cast(value, 'JSON'), 'VARCHAR');
  if (type !== undefined || value.kind !== 'column') return written;
  // The type of a lambda's parameter or of an earlier select item is unknown here, so it is tested at run time.
  const field = `map_extract_value(TRY_CAST($1 AS MAP(VARCHAR, VARCHAR)), '${JSONB_FIELD}')`;
  return sql(`CASE WHEN starts_with(typeof($1), 'STRUCT("${JSONB_FIELD}"') THEN ${field} ELSE $2 END`, value, written);
}

export function asPath(path: Expr): Expr {
  const literal = stringOf(path);
  return cast(literal === undefined ? path : arrayLiteral(literal, (step) => step), 'VARCHAR[]');
}

/** The element at an index. For `->`, though not in a path, a jsonb scalar acts as an array of one element. */
function elementOf(json: string, index: string, isBinary: boolean): string {
  if (!isBinary) return elementAt(json, index);
  return `CASE WHEN left(${json}, 1) IN ('[', '{') THEN ${elementAt(json, index)} WHEN ${index} IN (0, -1) THEN ${json} END`;
}

function searched(json: string, { kind, name }: PathStep, isBinary: boolean): string {
  if (kind === 'key') return valueUnderConstant(json, name);
  if (kind === 'index') return given('node', json, elementOf('node', name, isBinary));
  const [element, value] = [elementAt('node', indexIn(quoteText(name))), valueUnderConstant('node', name)];
  return given('node', json, `CASE WHEN ${opensWith('node', '[')} THEN ${element} ELSE ${value} END`);
}

/** Follows a long path from `$1` in a loop. Each step is encoded as the first letter of its kind, then its name. */
function looped({ isBinary, steps }: JsonAccess): string {
  const list = steps.map(({ kind, name }) => quoteText(kind.charAt(0) + name));
  const [index, value] = [indexIn('step[2:]'), valueUnder('node', 'step[2:]')];
  const next = `CASE WHEN step[1] = 'i' OR step[1] = 'e' AND ${opensWith('node', '[')} THEN ${elementOf('node', index, isBinary)} ELSE ${value} END`;
  return `list_reduce([${list.join(', ')}], lambda node, step: ${next}, $1)`;
}

/** The steps in one of DuckDB's two notations, if one has their meaning. */
function nativePath(steps: readonly PathStep[]): string | undefined {
  if (steps.length === 0 || steps.some(({ kind, name }) => kind === 'key' && !PLAIN_KEY.test(name))) return undefined;
  const written = ({ kind, name }: PathStep): string =>
    kind === 'key' ? `."${name}"` : `[${name.startsWith('-') ? '#' : ''}${name}]`;
  if (steps.every(({ kind }) => kind !== 'either')) return `$${steps.map(written).join('')}`;
  const fits = ({ kind, name }: PathStep): boolean =>
    kind === 'key' ? !/^[-\d]/.test(name) : kind === 'either' && /^(0|[1-9]\d{0,8})$/.test(name);
  return steps.every(fits) ? steps.map(({ name }) => `/${name}`).join('') : undefined;
}

/** Whether a key occurs twice in the object at `path`. A cheap test of the whole text rules out most documents. */
function isRepeated(key: string, path: string): string {
  // LIKE is slow if its pattern has `_`. A wider pattern only sends more documents to the next test.
  const loose = key.replaceAll('_', '%');
  const listed = `CAST(to_json(json_keys($1, '${path}')) AS VARCHAR)`;
  return `CASE WHEN $1 LIKE '%${loose}"%${loose}"%' THEN ${listed} LIKE '%"${key}"%"${key}"%' END`;
}

/** Conditions under which `parsed`, which is DuckDB's answer, may differ from the part of `$1` that the steps lead to. */
function mismatchConditions({ isBinary, steps }: JsonAccess, asText: boolean, parsed: string): string[] {
  const last = present(steps.at(-1));
  const altered =
    last.kind === 'key'
      ? String.raw`regexp_matches($1, '${last.name.replace(/[$.]/g, '[$&]')}"\s*:\s*(?:[[{]|${RESPELLED_NUMBER})')`
      : String.raw`regexp_matches(${parsed}, '^(?:[[{]|-?\d+[.e]|0$)')`;
  // DuckDB respells the escapes of a string.
  const escapes = asText ? [] : [`contains($1, '${isBinary ? '\\u00' : '\\'}')`];
  if (isBinary) {
    const mayBeScalar = steps.some(({ kind, name }) => kind === 'index' && (name === '0' || name === '-1'));
    return [altered, ...escapes, ...(mayBeScalar ? [`${parsed} IS NULL`] : [])];
  }
  const repeats = steps.flatMap(({ kind, name }, i) =>
    kind === 'index' ? [] : isRepeated(name, nativePath(steps.slice(0, i)) ?? '$'),
  );
  const escapedKey = String.raw`regexp_matches($1, '\\u00[2-7]')`;
  return [altered, ...(asText ? [escapedKey] : escapes), ...repeats];
}

/** Template text for the part that the steps lead to from `$1`: as `->>` gives it, or else as it is written. */
function partAlong(route: JsonAccess, asText: boolean): string {
  const { isBinary, steps } = route;
  const start = steps.length ? '$1' : wholeOf('$1', asText);
  const part =
    steps.length > SPELLED_STEPS ? looped(route) : steps.reduce((json, step) => searched(json, step, isBinary), start);
  const exact = asText ? given('part', part, partText('part')) : part;
  const path = steps.length > PARSED_STEPS ? undefined : nativePath(steps);
  if (path === undefined) return exact;
  const parsed = asText ? `json_extract_string($1, '${path}')` : `CAST(json_extract($1, '${path}') AS VARCHAR)`;
  return `CASE WHEN ${mismatchConditions(route, asText, parsed).join(' OR ')} THEN ${rarely(exact, 'VARCHAR')} ELSE ${parsed} END`;
}

/** The values that an expression was extracted from, nearest first. Merging its steps removed them from its tree. */
export function wholesOf(part: Expr): Expr[] {
  const whole = wholes.get(part);
  return whole ? [whole, ...wholesOf(whole)] : [];
}

function typed(part: Expr, isBinary: boolean): Promise<Expr> | Expr {
  return isBinary ? laidOutAsJsonb(part) : cast(part, 'JSON');
}

function isStored(document: Expr): boolean {
  if (document.kind === 'form' && document.form === 'FIELD') return isStored(present(document.args[0]));
  return document.kind === 'cast' && document.type === 'VARCHAR'
    ? isStored(document.operand)
    : document.kind === 'column';
}

/** Fills a template with a document. A column is repeated inline, as a lambda would double the planning time. */
async function filled(template: string, document: Expr): Promise<Expr> {
  if (!isStored(document)) return sql(template, document);
  const name = variable('document');
  return substitute(await sql(template, name), (part) => (part === name ? document : undefined));
}

async function along(
  value: Expr,
  type: string | undefined,
  steps: readonly PathStep[],
  asText: boolean,
): Promise<Expr> {
  const start = routes.get(value) ?? { document: await jsonIn(value, type), isBinary: type === JSONB, steps: [] };
  const route = { ...start, steps: [...start.steps, ...steps] };
  const part = await filled(partAlong(route, asText), route.document);
  wholes.set(part, value);
  if (asText) return cast(part, 'VARCHAR');
  const result = await typed(part, route.isBinary);
  wholes.set(result, value);
  routes.set(result, route);
  return result;
}

/** `template` finds a part of `$1` by `$2`, which is not a constant. */
async function computed(
  template: string,
  value: Expr,
  type: string | undefined,
  by: Expr,
  asText: boolean,
): Promise<Expr> {
  const part = await sql(asText ? given('part', template, partText('part')) : template, await jsonIn(value, type), by);
  return asText ? cast(part, 'VARCHAR') : typed(part, type === JSONB);
}

/** `->` and `->>`. */
export async function member(
  value: Expr,
  type: string | undefined,
  key: Expr,
  asText: boolean,
  typeOf: TypeOf,
): Promise<Expr> {
  const [name, index] = [textOf(key), numberOf(key)];
  if (name !== undefined) return along(value, type, [{ kind: 'key', name }], asText);
  if (index !== undefined && Math.abs(index) < 2 ** 31)
    return along(value, type, [{ kind: 'index', name: String(index) }], asText);
  const keyType = await typeOf(key);
  const [element, under] = [
    elementOf('$1', 'CAST($2 AS BIGINT)', type === JSONB),
    valueUnder('$1', 'CAST($2 AS VARCHAR)'),
  ];
  if (keyType !== undefined) return computed(isInteger(keyType) ? element : under, value, type, key, asText);
  return computed(`CASE WHEN contains(typeof($2), 'INT') THEN ${element} ELSE ${under} END`, value, type, key, asText);
}

function constantSteps(path: Expr): PathStep[] | undefined {
  if (path.kind === 'cast' && path.type === 'VARCHAR[]') return constantSteps(path.operand);
  if (path.kind !== 'form' || path.form !== 'ARRAY') return undefined;
  const names = path.args.flatMap((step) => textOf(step) ?? []);
  return names.length < path.args.length
    ? undefined
    : names.map((name) => ({ kind: INDEX.test(name) ? 'either' : 'key', name }));
}

/** `#>` and `#>>`. */
export function followed(value: Expr, type: string | undefined, path: Expr, asText: boolean): Promise<Expr> {
  const steps = constantSteps(asPath(path));
  if (steps) return along(value, type, steps, asText);
  const next = `CASE WHEN ${opensWith('node', '[')} THEN ${elementAt('node', indexIn('step'))} ELSE ${valueUnder('node', 'step')} END`;
  return computed(
    `list_reduce($2, lambda node, step: ${next}, ${wholeOf('$1', asText)})`,
    value,
    type,
    asPath(path),
    asText,
  );
}

/** A subscript of jsonb is a step of a path. One of json is Singdata's, and reads as `->` does. */
export function subscripted(value: Expr, type: string, key: Expr, typeOf: TypeOf): Promise<Expr> {
  if (type !== JSONB) return member(value, type, key, false, typeOf);
  const name = textOf(key) ?? numberOf(key)?.toString();
  return followed(value, type, form('ARRAY', name === undefined ? cast(key, 'VARCHAR') : text(name)), false);
}

/** A whole document as `->>` gives a part. */
export function unquoted(value: Expr, type: string): Promise<Expr> {
  return along(value, type, [], true);
}

/** The text at a path in DuckDB's notation, such as `$.a[0]`. One with more than plain keys and indexes is left to DuckDB. */
export async function textAtPath(json: Expr, path: Expr): Promise<Expr> {
  const written = textOf(path) ?? '';
  if (!/^\$(\.[\w-]+|\."[^"\\*]+"|\[\d{1,9}\])*$/.test(written)) return call('json_extract_string', json, path);
  const steps = [...written.matchAll(/\.([\w-]+)|\."([^"]+)"|\[(\d+)\]/g)].map(
    ([, bare, quoted, index]): PathStep =>
      index ? { kind: 'index', name: String(Number(index)) } : { kind: 'key', name: present(bare ?? quoted) },
  );
  return along(json, 'JSON', steps, true);
}
