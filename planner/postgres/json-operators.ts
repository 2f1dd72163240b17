/** Reading, testing and changing JSON. Templates here take JSON, so a jsonb value is unwrapped first. */
import { call, cast, form, operator, text } from '../../parser/build.ts';
import { present } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { isInteger, JSONB, JSONB_FIELD } from '../../parser/types.ts';
import type { TypeOf } from '../scope.ts';
import { typedAs } from './casts.ts';
import { documentOf, partAsJsonb, spaced, toJsonb, unwrapped, withNumbersKept } from './jsonb.ts';
import { given, isList, isUntyped, sql, stringOf, textOf, unless } from './template.ts';
import { joined } from './text-forms.ts';

/** How deep containment looks into a document that is not a constant. SQL has no recursion within an expression. */
const CONTAINMENT_DEPTH = 4;

export const elementsOf = (json: string): string => `json_extract(${json}, '$[*]')`;
export const membersOf = (json: string): string => `json_extract(${json}, '$.*')`;
const pointerTo = (key: string): string => `'/' || replace(replace(${key}, '~', '~0'), '/', '~1')`;
/** One step of a path in DuckDB's notation, which unlike a pointer can count from an array's end. */
const stepTo = (json: string, key: string): string =>
  String.raw`CASE WHEN json_type(${json}) = 'ARRAY' AND regexp_full_match(${key}, '-?\d+') THEN '$[' || ${key} || ']' ELSE ${pointerTo(key)} END`;
const FOLLOWED = `CAST(list_reduce($2, lambda node, step: CAST(json_extract(node, ${stepTo('node', 'step')}) AS VARCHAR), CAST($1 AS VARCHAR)) AS JSON)`;
/** The pointer to where a path leads, with indexes from the end resolved. */
const pointerAlong = (json: string, path: string): string =>
  String.raw`list_reduce(${path}, lambda above, step: above || CASE WHEN regexp_full_match(step, '-\d+') AND json_type(${json}, above) = 'ARRAY'
    THEN '/' || (CAST(json_array_length(${json}, above) AS BIGINT) + CAST(step AS BIGINT)) ELSE ${pointerTo('step')} END, '')`;
const KEYS = `CASE json_type($1) WHEN 'OBJECT' THEN json_keys($1) ELSE list_transform(list_filter(
  CASE WHEN json_type($1) = 'ARRAY' THEN ${elementsOf('$1')} WHEN $1 IS NOT NULL THEN [$1] END,
  lambda item: json_type(item) = 'VARCHAR'), lambda item: json_extract_string(item, '$')) END`;

/** Template text for a part of a jsonb document as text: a string bare, and anything else as Postgres prints it. */
export function partText(part: string): string {
  return `CASE WHEN left(${part}, 1) IN ('{', '[') THEN ${spaced(part)} ELSE json_extract_string(${part}, '$') END`;
}

/** Template text for an object from lists of keys and of JSON texts. Of keys that repeat, the last stays. */
export function objectOf(keys: string, values: string): string {
  const member = `CASE WHEN is_unique OR NOT list_contains(names[place + 1:], name) THEN to_json(name) || ':' || texts[place] END`;
  const members = joined(`list_transform(names, lambda name, place: ${member})`, "','");
  const body = given('is_unique', 'list_unique(names) = len(names)', `'{' || ${members} || '}'`);
  return `invoke(lambda names, texts: ${body}, ${keys}, ${values})`;
}

function arrayOf(elements: string): string {
  return `'[' || ${joined(elements, "','")} || ']'`;
}

/** The document in a json or jsonb value, or in a string that stands for one. */
export function jsonIn(value: Expr, type: string | undefined): Expr {
  if (type !== undefined || value.kind !== 'column') return type === JSONB ? documentOf(value) : value;
  // The type of a lambda's parameter or of an earlier select item cannot be asked for, so the value has to tell.
  const json = cast(value, 'JSON');
  return form('COALESCE', call('json_extract', json, text(`/${JSONB_FIELD}`)), json);
}

function asJsonb(value: Expr): Expr {
  return isUntyped(value) ? cast(value, JSONB) : typedAs(value, JSONB);
}

function asPath(path: Expr): Expr {
  return cast(typedAs(path, 'VARCHAR[]'), 'VARCHAR[]');
}

async function extracted(part: Expr, isBinary: boolean, asText: boolean): Promise<Expr> {
  if (!isBinary) return asText ? call('json_extract_string', part, text('$')) : part;
  return asText ? cast(await sql(partText('$1'), part), 'VARCHAR') : partAsJsonb(part);
}

/** `->` and `->>`. A constant that starts as one of DuckDB's paths does, `$.a` or `$[0]`, is still taken for one. */
export async function member(
  value: Expr,
  type: string | undefined,
  key: Expr,
  asText: boolean,
  typeOf: TypeOf,
): Promise<Expr> {
  const [json, name] = [jsonIn(value, type), textOf(key)];
  const isPath = name !== undefined && /^\$($|[.[])/.test(name);
  if (isPath && (type !== JSONB || name.includes('*'))) return operator(asText ? '->>' : '->', json, key);
  let path = key;
  if (name !== undefined)
    path = isPath || /^\w+$/.test(name) ? key : text(`/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`);
  else if (!isInteger((await typeOf(key)) ?? '')) path = await sql(pointerTo('CAST($1 AS VARCHAR)'), key);
  if (type !== JSONB) return operator(asText ? '->>' : '->', json, path);
  return extracted(call('json_extract', json, path), true, asText);
}

/** `#>` and `#>>`. */
export async function followed(value: Expr, type: string | undefined, path: Expr, asText: boolean): Promise<Expr> {
  // An empty path gives the document itself, which must be as compact as a part of it would be.
  const template = `CASE WHEN len($2) = 0 THEN json($1) ELSE ${FOLLOWED} END`;
  return extracted(await sql(template, jsonIn(value, type), asPath(path)), type === JSONB, asText);
}

/** Every member or element of `b` must be contained in the same member, or in any element, of `a`. */
function containment(a: string, b: string, depth: number): string {
  const [x, y, place] = ['x', 'y', 'place'].map((name) => name + depth) as [string, string, string];
  const equal = `CASE WHEN regexp_matches(${a}, '^[-0-9]') AND regexp_matches(${b}, '^[-0-9]') AND contains(${a} || ${b}, '.')
    THEN CAST(${a} AS DOUBLE) = CAST(${b} AS DOUBLE) ELSE CAST(${a} AS VARCHAR) = CAST(${b} AS VARCHAR) END`;
  const isObject = `starts_with(${b}, '{')`;
  const wanted = `CASE WHEN ${isObject} THEN ${membersOf(b)} ELSE ${elementsOf(b)} END`;
  const offered = `CASE WHEN ${isObject} THEN [json_extract(${a}, ${pointerTo(`json_keys(${b})[${place}]`)})] ELSE ${elementsOf(a)} END`;
  const message = `'containment of a value that is not a constant and nests over ${CONTAINMENT_DEPTH} levels is not supported'`;
  const inside =
    depth === 0
      ? unless('true', 'feature_not_supported', message, 'false')
      : `len(list_filter(${wanted}, lambda ${y}, ${place}: len(list_filter(${offered}, lambda ${x}: ${containment(x, y, depth - 1)})) = 0)) = 0`;
  return `CASE WHEN left(${b}, 1) NOT IN ('{', '[') THEN ${equal} WHEN left(${a}, 1) = left(${b}, 1) THEN ${inside} ELSE ${a} IS NULL AND NULL END`;
}

function depthOf(value: unknown): number {
  return typeof value === 'object' && value ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;
}

function contains(outer: Expr, inner: Expr): Promise<Expr> {
  const document = documentOf(inner);
  const constant = document.kind === 'cast' ? stringOf(document.operand) : undefined;
  const depth = constant === undefined ? CONTAINMENT_DEPTH : Math.max(depthOf(JSON.parse(constant)), 1);
  // At the top, and only there, an array contains a bare element.
  const wanted = `CASE WHEN starts_with($1, '[') AND left($2, 1) NOT IN ('{', '[') THEN json_array($2) ELSE json($2) END`;
  const test = given('wanted', wanted, containment('$1', 'wanted', depth));
  return sql(`CASE WHEN $2 IS NOT NULL THEN ${test} END`, documentOf(outer), document);
}

/** Applies a template to documents whose numbers are kept as written, and makes jsonb of the result. */
export async function edited(template: string, documents: readonly Expr[], ...others: Expr[]): Promise<Expr> {
  const kept = documents.map((each) => sql(`CAST(${withNumbersKept('$1')} AS JSON)`, unwrapped(asJsonb(each))));
  return toJsonb(await sql(template, ...(await Promise.all(kept)), ...others));
}

function concatenated(left: Expr, right: Expr): Promise<Expr> {
  const items = (json: string): string =>
    `CASE WHEN json_type(${json}) = 'ARRAY' THEN ${elementsOf(json)} ELSE [${json}] END`;
  const object = objectOf(
    'list_concat(json_keys($1), json_keys($2))',
    `list_concat(${membersOf('$1')}, ${membersOf('$2')})`,
  );
  return edited(
    `CASE WHEN json_type($1) = 'OBJECT' AND json_type($2) = 'OBJECT' THEN ${object}
      WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN ${arrayOf(`list_concat(${items('$1')}, ${items('$2')})`)} END`,
    [left, right],
  );
}

async function without(value: Expr, key: Expr, typeOf: TypeOf): Promise<Expr> {
  const type = await typeOf(key);
  if (isInteger(type ?? '')) return edited("json_remove($1, '$[' || $2 || ']')", [value], key);
  const stays = "json_type(item) <> 'VARCHAR' OR NOT list_contains($2, json_extract_string(item, '$'))";
  const object = `list_reduce($2, lambda node, name: CAST(json_remove(node, ${pointerTo('name')}) AS VARCHAR), CAST($1 AS VARCHAR))`;
  const rest = `CASE WHEN json_type($1) = 'ARRAY' THEN ${arrayOf(`list_filter(${elementsOf('$1')}, lambda item: ${stays})`)} ELSE ${object} END`;
  const checked = unless(
    "json_type($1) NOT IN ('ARRAY', 'OBJECT')",
    'invalid_parameter_value',
    "'cannot delete from scalar'",
    rest,
  );
  return edited(checked, [value], isList(type) ? key : call('list_value', cast(key, 'VARCHAR')));
}

/** jsonb_set. Only the path's last step may be missing, and an index beyond an array's end appends. */
export function withValueAt(value: Expr, path: Expr, replacement: Expr, creates: Expr): Promise<Expr> {
  const parent = pointerAlong('$1', '$3[:-2]');
  const changed = `CASE WHEN $2 IS NULL OR target IS NULL THEN NULL WHEN json_exists($1, target) THEN json_set($1, target, $2) WHEN NOT $4 THEN $1
    WHEN json_type($1, parent) = 'OBJECT' THEN json_set($1, target, $2)
    WHEN json_type($1, parent) = 'ARRAY' THEN json_set($1, parent || '/-', $2) ELSE $1 END`;
  return edited(
    given('parent', parent, given('target', pointerAlong('$1', '$3'), changed)),
    [value, replacement],
    asPath(path),
    creates,
  );
}

/** Undefined if the operator is not one of jsonb's. One of its operands is jsonb. */
export async function jsonbOperator(name: string, args: readonly Expr[], typeOf: TypeOf): Promise<Expr | undefined> {
  const [left, right] = [asJsonb(present(args[0])), present(args[1])];
  switch (name) {
    case '@>':
      return contains(left, asJsonb(right));
    case '<@':
      return contains(asJsonb(right), left);
    case '?':
      return sql(`list_contains(${KEYS}, CAST($2 AS VARCHAR))`, documentOf(left), right);
    case '?|':
      return sql(`list_has_any(${KEYS}, $2)`, documentOf(left), asPath(right));
    case '?&':
      return sql(`list_has_all(${KEYS}, $2)`, documentOf(left), asPath(right));
    case '||':
      return concatenated(left, right);
    case '-':
      return without(left, right, typeOf);
    case '#-':
      return edited(`json_remove($1, ${pointerAlong('$1', '$2')})`, [left], asPath(right));
    default:
      return undefined;
  }
}
