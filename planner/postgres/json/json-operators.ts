/** Testing and changing jsonb. Templates here take a document's text. */

import { present } from '../../../parser/error.ts';
import { isInteger, JSONB } from '../../../parser/syntax/types.ts';
import { call, cast } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { unmarked, withNumbersMarked } from '../../../storage/layout/jsonb.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { given, isList, isUntyped, sql, textOf, unless } from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { asPath } from '../values/json-paths.ts';
import { indexIn, LONG_NUMBER } from '../values/json-text.ts';
import { documentOf, toJsonb } from '../values/jsonb.ts';
import { joined } from '../values/text-forms.ts';
import { withoutTrailingZeros } from './jsonb-keys.ts';

const elementsOf = (json: string): string => `json_extract(${json}, '$[*]')`;
const arrayOf = (elements: string): string => `'[' || ${joined(elements, "','")} || ']'`;
const pointerTo = (key: string): string => `'/' || replace(replace(${key}, '~', '~0'), '/', '~1')`;
const isScalar = (json: string): string => `left(${json}, 1) NOT IN ('{', '[')`;
const KEYS = `CASE WHEN starts_with($1, '{') THEN json_keys($1) ELSE list_transform(list_filter(
  CASE WHEN starts_with($1, '[') THEN ${elementsOf('$1')} WHEN $1 IS NOT NULL THEN [CAST($1 AS JSON)] END,
  lambda item: json_type(item) = 'VARCHAR'), lambda item: json_extract_string(item, '$')) END`;

/** The text of a jsonb operand. A string or a parameter becomes jsonb first. */
export function operandText(value: Expr): Expr {
  return documentOf(isUntyped(value) ? cast(value, JSONB) : typedAs(value, JSONB));
}

/** Tests containment at the top level. DuckDB searches every level, so both documents go under a unique root key. */
function containment(outer: string, inner: string): string {
  const rooted = (json: string): string => String.raw`'{"\u0000":' || ${json} || '}'`;
  return `json_contains(${rooted(outer)}, ${rooted(inner)})`;
}

async function contains(outer: Expr, inner: Expr): Promise<Expr> {
  // At the top, and only there, an array contains a bare element.
  const wanted = `CASE WHEN starts_with($1, '[') AND ${isScalar('$2')} THEN '[' || $2 || ']' ELSE $2 END`;
  if (!/\d/.test(textOf(inner) ?? '0')) return sql(containment('$1', wanted), outer, inner);
  // DuckDB tells 1.0 from 1, and takes two fractions for equal if their doubles are.
  const exact = containment(withNumbersMarked('whole'), withNumbersMarked('part'));
  const test = `CASE WHEN NOT ${containment('whole', 'part')} THEN false
    WHEN contains(part, '.') AND regexp_matches(whole || part, '${LONG_NUMBER}') THEN ${exact} ELSE (whole || part) IS NOT NULL OR NULL END`;
  return sql(
    `invoke(lambda whole, part: ${test}, ${withoutTrailingZeros('$1')}, ${withoutTrailingZeros(wanted)})`,
    outer,
    inner,
  );
}

/** Applies a template to documents whose numbers are marked, and makes jsonb of the result. */
export async function edited(template: string, documents: readonly Expr[], ...others: Expr[]): Promise<Expr> {
  const marked = documents.map((each) => sql(withNumbersMarked('$1'), operandText(each)));
  const changed = await sql(`CAST(${template} AS VARCHAR)`, ...(await Promise.all(marked)), ...others);
  return toJsonb(await sql(unmarked('$1'), changed));
}

/** `||` of jsonb. Objects are joined as text, and jsonb keeps the later of two members with the same key. */
async function concatenated(left: Expr, right: Expr): Promise<Expr> {
  const inside = (json: string): string => `nullif(${json}[2:-2], '')`;
  const items = (json: string): string => `CASE WHEN starts_with(${json}, '[') THEN ${inside(json)} ELSE ${json} END`;
  const template = `CASE WHEN starts_with($1, '{') AND starts_with($2, '{') THEN '{' || concat_ws(',', ${inside('$1')}, ${inside('$2')}) || '}'
    WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN '[' || concat_ws(',', ${items('$1')}, ${items('$2')}) || ']' END`;
  return toJsonb(await sql(template, operandText(left), operandText(right)));
}

/** Template text that changes the document `$1`, which must be no scalar, unless `operands` has a NULL. */
function ofContainer(operands: readonly string[], action: string, changed: string): string {
  const checked = unless(
    "json_type($1) NOT IN ('ARRAY', 'OBJECT')",
    'invalid_parameter_value',
    `'cannot ${action} scalar'`,
    changed,
  );
  return `CASE WHEN ${['$1', ...operands].map((each) => `${each} IS NOT NULL`).join(' AND ')} THEN ${checked} END`;
}

async function without(value: Expr, key: Expr, typeOf: TypeOf): Promise<Expr> {
  const type = await typeOf(key);
  if (isInteger(type ?? '')) {
    const message = "'cannot delete from object using integer index'";
    const rest = unless(
      "starts_with($1, '{')",
      'invalid_parameter_value',
      message,
      "json_remove($1, '$[' || $2 || ']')",
    );
    return edited(ofContainer(['$2'], 'delete from', rest), [value], key);
  }
  const stays = "json_type(item) <> 'VARCHAR' OR NOT list_contains($2, json_extract_string(item, '$'))";
  const object = `list_reduce($2, lambda node, name: coalesce(CAST(json_remove(node, ${pointerTo('name')}) AS VARCHAR), node), $1)`;
  const rest = `CASE WHEN starts_with($1, '[') THEN ${arrayOf(`list_filter(${elementsOf('$1')}, lambda item: ${stays})`)} ELSE ${object} END`;
  return isList(type)
    ? edited(ofContainer(['$2'], 'delete from', rest), [value], asPath(key))
    : edited(ofContainer(['$2[1]'], 'delete from', rest), [value], call('list_value', cast(key, 'VARCHAR')));
}

/** The pointer to where `path` leads in `$1`. An index is counted from the start, and is negative if it lies before it. */
function pointerAlong(path: string): string {
  const index = `${indexIn('step')} + CASE WHEN ${indexIn('step')} < 0 THEN CAST(json_array_length($1, above) AS BIGINT) ELSE 0 END`;
  const position = "'path element at position ' || (strlen(above) - strlen(replace(above, '/', '')) + 1)";
  const inArray = unless(
    `${indexIn('step')} IS NULL`,
    'invalid_text_representation',
    `${position} || ' is not an integer: "' || step || '"'`,
    `'/' || (${index})`,
  );
  const next = `CASE WHEN json_type($1, above) = 'ARRAY' THEN ${inArray} ELSE ${pointerTo("coalesce(step, '')")} END`;
  const checked = unless(
    'step IS NULL AND json_exists($1, above)',
    'null_value_not_allowed',
    `${position} || ' is null'`,
    next,
  );
  return `list_reduce(${path}, lambda above, step: above || ${checked}, '')`;
}

/** Template text for `changed`, which can use the JSON pointers `target` and `parent`. An empty path is a no-op. */
function atPath(path: string, changed: string): string {
  const named = given('target', pointerAlong(path), given('parent', "regexp_replace(target, '/[^/]*$', '')", changed));
  return `CASE WHEN len(${path}) = 0 THEN $1 ELSE CAST(${named} AS VARCHAR) END`;
}

/** `$1` with `$2` added where `target` points. In an array it goes `shift` places later, or else to the nearer end. */
function added(shift: string): string {
  const place = `greatest(CAST(split_part(target, '/', -1) AS BIGINT) + ${shift}, 0)`;
  const elements = `CAST(${elementsOf('json_extract($1, parent)')} AS VARCHAR[])`;
  const array = arrayOf(
    `list_concat(list_slice(${elements}, 1, ${place}), [$2], list_slice(${elements}, ${place} + 1, -1))`,
  );
  return `CASE json_type($1, parent) WHEN 'OBJECT' THEN json_set($1, target, CAST($2 AS JSON))
    WHEN 'ARRAY' THEN CASE WHEN parent = '' THEN ${array} ELSE json_set($1, parent, CAST(${array} AS JSON)) END ELSE $1 END`;
}

/** jsonb_set. Only the path's last step may be missing. */
export function withValueAt(value: Expr, path: Expr, replacement: Expr, creates: Expr): Promise<Expr> {
  const changed = `CASE WHEN json_exists($1, target) THEN json_set($1, target, CAST($2 AS JSON)) WHEN $4 THEN ${added('0')} ELSE $1 END`;
  const template = `CASE WHEN $1 = '[]' AND $2 IS NOT NULL AND NOT $4 THEN $1 ELSE ${atPath('$3', changed)} END`;
  return edited(
    ofContainer(['$2', '$3', '$4'], 'set path in', template),
    [value, replacement],
    asPath(path),
    cast(creates, 'BOOLEAN'),
  );
}

export function withValueInserted(value: Expr, path: Expr, addition: Expr, isAfter: Expr): Promise<Expr> {
  const isTaken = "json_type($1, parent) = 'OBJECT' AND json_exists($1, target)";
  const changed = unless(
    isTaken,
    'invalid_parameter_value',
    "'cannot replace existing key'",
    added('CAST($4 AS INTEGER)'),
  );
  return edited(
    ofContainer(['$2', '$3', '$4'], 'set path in', atPath('$3', changed)),
    [value, addition],
    asPath(path),
    cast(isAfter, 'BOOLEAN'),
  );
}

/** `#-`. */
function withoutPath(value: Expr, path: Expr): Promise<Expr> {
  const rest = `CASE WHEN $1 IN ('[]', '{}') THEN $1 ELSE ${atPath('$2', 'json_remove($1, target)')} END`;
  return edited(ofContainer(['$2'], 'delete path in', rest), [value], asPath(path));
}

/** Rewrites an operator that has a jsonb operand. Undefined if jsonb has no such operator. */
export async function jsonbOperator(name: string, args: readonly Expr[], typeOf: TypeOf): Promise<Expr | undefined> {
  const [left, right] = [present(args[0]), present(args[1])];
  switch (name) {
    case '@>':
      return contains(operandText(left), operandText(right));
    case '<@':
      return contains(operandText(right), operandText(left));
    case '?':
      return sql(`list_contains(${KEYS}, CAST($2 AS VARCHAR))`, operandText(left), right);
    case '?|':
      return sql(`list_has_any(${KEYS}, $2)`, operandText(left), asPath(right));
    case '?&':
      return sql(`list_has_all(${KEYS}, $2)`, operandText(left), asPath(right));
    case '||':
      return concatenated(left, right);
    case '-':
      return without(left, right, typeOf);
    case '#-':
      return withoutPath(left, right);
    default:
      return undefined;
  }
}
