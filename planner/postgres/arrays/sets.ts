/** Set-returning functions. Each column is computed as a list, and the lists are unnested. */

import { present, unsupported } from '../../../parser/error.ts';
import { call, select } from '../../../parser/tree/build.ts';
import type { Expr, From } from '../../../parser/tree/query.ts';
import { contains, mapChildren, mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isList, type Rule, type Rules, sql } from '../../expressions/template.ts';
import { documentParts } from '../json/json-functions.ts';
import { allMatches, regexSplit } from '../text/regex-functions.ts';
import { flattened } from '../values/dimensions.ts';
import { ARRAY_RULES, subscriptsOf } from './arrays.ts';
import { type FunctionItem, seriesItem, seriesRows } from './series.ts';

/** The columns of a set-returning function. A column without a name takes the alias of its FROM item. */
type FunctionColumns = readonly { readonly name?: string; readonly list: Rule }[];

const TAKES_ARRAY = /^(array_(?!agg)\w+|cardinality|unnest|concat|concat_ws|format|to_jsonb?)$/;
const VALUE = 'value';

const KEYS = documentParts('keys', true);
const KEY_COLUMN = { name: 'key', list: KEYS };
const SETS = new Map<string, FunctionColumns>([
  ...['json', 'jsonb'].flatMap((kind): [string, FunctionColumns][] => [
    [`${kind}_array_elements`, [{ name: VALUE, list: documentParts('elements', false) }]],
    [`${kind}_array_elements_text`, [{ name: VALUE, list: documentParts('elements', true) }]],
    [`${kind}_object_keys`, [{ list: KEYS }]],
    [`${kind}_each`, [KEY_COLUMN, { name: VALUE, list: documentParts('values', false) }]],
    [`${kind}_each_text`, [KEY_COLUMN, { name: VALUE, list: documentParts('values', true) }]],
  ]),
  ['regexp_matches', [{ list: (expr) => allMatches(expr) }]],
  ['regexp_split_to_table', [{ list: regexSplit }]],
  ['string_to_table', [{ list: present(ARRAY_RULES.string_to_array) }]],
  ['generate_subscripts', [{ list: subscriptsOf }]],
]);

function rowsOf([only, other]: FunctionColumns): Rule {
  return async (expr, typeOf) => {
    if (other) throw unsupported(`${expr.name} in a select list`, { at: expr.at, hint: 'Call it in FROM.' });
    const list = await only?.list(expr, typeOf);
    return list && call('unnest', list);
  };
}

/** Gives `regexp_matches` Postgres's meaning where an array is expected. As a condition it keeps DuckDB's meaning. */
function withMatchesAsRows(expr: Expr, wantsArray: boolean): Expr {
  if (expr.kind === 'call' && expr.name === 'regexp_matches' && wantsArray)
    return { ...expr, name: 'regexp_matches rows' };
  const takesArray =
    (expr.kind === 'form' && (expr.form === 'SUBSCRIPT' || expr.form === 'SLICE')) ||
    (expr.kind === 'cast' && (isList(expr.type) || expr.type.startsWith('VARCHAR'))) ||
    (expr.kind === 'operator' && expr.operator === '||') ||
    (expr.kind === 'call' && TAKES_ARRAY.test(expr.name));
  return mapChildren(expr, (child) => withMatchesAsRows(child, takesArray));
}

export function asSelectItem(expr: Expr): Expr {
  // A row's fields get Postgres's names, without which it could be neither stored nor sent.
  if (expr.kind === 'call' && expr.name === 'row' && expr.args.length > 0)
    return {
      ...expr,
      name: 'struct_pack',
      args: expr.args.map(asSelectItem),
      argNames: expr.args.map((_, i) => `f${i + 1}`),
    };
  if (
    (expr.kind === 'form' && expr.form === 'ARRAY') ||
    (expr.kind === 'call' && expr.name === 'array_agg' && !expr.distinct)
  )
    return { ...expr, args: expr.args.map(asSelectItem) };
  return withMatchesAsRows(expr, true);
}

export const SET_RULES: Rules = {
  ...Object.fromEntries(
    [...SETS].map(([name, columns]) => [name === 'regexp_matches' ? `${name} rows` : name, rowsOf(columns)]),
  ),
  generate_series: seriesRows,
};

/** Rewrites a function in FROM whose arguments are bound. Undefined if it is left to DuckDB. */
export async function functionItem(from: FunctionItem, typeOf: TypeOf): Promise<From | undefined> {
  const { call: called, alias = called.name, ordinality } = from;
  if (called.name === 'generate_series') return seriesItem(from, alias, typeOf);
  const columns: FunctionColumns | undefined =
    called.name === 'unnest' && !called.argNames
      ? called.args.map((arg) => ({
          name: called.args.length > 1 ? 'unnest' : undefined,
          list: async () => flattened(arg, await typeOf(arg)),
        }))
      : SETS.get(called.name);
  const lists = (await mapInTurn(columns ?? [], async ({ list }) => list(called, typeOf))).flatMap(
    (list) => list ?? [],
  );
  if (!columns || lists.length === 0 || lists.length < columns.length) return undefined;
  const names = [...columns.map(({ name }) => name ?? alias), ...(ordinality ? ['ordinality'] : [])];
  const columnAliases = names.map((name, i) => from.columnAliases?.[i] ?? name);
  if (lists.length === 1) return { ...from, call: call('unnest', ...lists), alias, columnAliases };
  const places = ordinality
    ? [await sql('range(1, $1 + 1)', call('greatest', ...lists.map((list) => call('len', list))))]
    : [];
  const query = select([...lists, ...places].map((list) => call('unnest', list)));
  return { kind: 'derived', query, alias, columnAliases, sample: from.sample };
}

const ROW_MULTIPLIERS = ['unnest', 'unlist', ...Object.keys(SET_RULES)];

/** Whether an expression in a select list gives any number of rows for each one that it reads. */
export function multipliesRows(expr: Expr): boolean {
  return contains(expr, (part) => part.kind === 'call' && ROW_MULTIPLIERS.includes(part.name));
}
