/** A FROM item's name as a value, `t` or `t.*`. It is a struct of the item's columns, or NULL where an outer join found no row. */

import { unsupported } from '../../../parser/error.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { readType } from '../../../parser/syntax/types.ts';
import { allOf, call, form, NULL, TRUE, text } from '../../../parser/tree/build.ts';
import type { Expr, From, Query, Select, TypedColumn } from '../../../parser/tree/query.ts';
import { allParts, childrenOf, mapInTurn } from '../../../parser/tree/walk.ts';
import { carriedColumn, withCarriedColumns } from '../../expressions/carried-columns.ts';
import { isStoredQuery, leavesOf, outwards, type Scope, type TypeOf } from '../../expressions/scope.ts';
import { elementType, isList } from '../../expressions/template.ts';
import { leafType } from '../values/dimensions.ts';
import { eachElement } from '../values/text-forms.ts';
import { fromColumns, isPlainStar } from './from-columns.ts';

/** The purpose of a carried column that is true in each of a FROM item's own rows. */
const PRESENCE = 'presence';

const fields = new WeakMap<Expr, readonly Expr[]>();

/** The fields of an expression that `wholeRow` gave. */
export function wholeRowFields(expr: Expr | undefined): readonly Expr[] | undefined {
  return expr && fields.get(expr);
}

function rowName(expr: Expr): string | undefined {
  if (expr.kind === 'column') return expr.path.length === 1 ? expr.path[0] : undefined;
  return isPlainStar(expr) ? expr.relation : undefined;
}

/** The names that may stand for whole rows in a query that is not yet bound. */
function rowNames(query: Select): Set<string | undefined> {
  const parts = allParts(query);
  const columns = parts.filter((part) => part.kind === 'column');
  const operands = parts.flatMap((part) =>
    part.kind === 'call' || part.kind === 'cast' || part.kind === 'form' || part.kind === 'operator'
      ? childrenOf(part)
      : [],
  );
  return new Set([...columns, ...operands].flatMap((expr) => rowName(expr) ?? []));
}

/** Adds a marker column to outer-joined items that are used as whole rows. DuckDB would give a struct of NULLs. */
export function withPresenceColumns(query: Select): From | undefined {
  let names: Set<string | undefined> | undefined;
  const marked = (from: From, isOptional: boolean): From => {
    if (from.kind === 'join') {
      const left = marked(from.left, isOptional || from.type === 'RIGHT' || from.type === 'FULL');
      return { ...from, left, right: marked(from.right, isOptional || from.type === 'LEFT' || from.type === 'FULL') };
    }
    if (!isOptional || (from.kind !== 'table' && from.kind !== 'derived')) return from;
    const alias = from.alias ?? (from.kind === 'table' ? from.name.path.at(-1) : undefined);
    names ??= rowNames(query);
    if (!alias || !names.has(alias)) return from;
    return withCarriedColumns(from, alias, new Map([[PRESENCE, TRUE]]));
  };
  return query.from && marked(query.from, false);
}

/** The row of the FROM item that `expr` names, if any. `expr` must not be a column. `shown` converts each field. */
export async function wholeRow(
  expr: Expr,
  scope: Scope,
  describe: Describe,
  shown = async (field: Expr): Promise<Expr> => field,
): Promise<Expr | undefined> {
  const name = rowName(expr);
  for (const level of name === undefined ? [] : outwards(scope)) {
    if (level.variables?.some((each) => each === name)) return undefined;
    const leaf = level.siblings === 'hidden' ? undefined : leavesOf(level.from).find(({ alias }) => alias === name);
    if (!leaf) continue;
    const isUnsure = level.from && !(await fromColumns(level.from, level, describe));
    const all = isUnsure ? undefined : await fromColumns(leaf, level, describe);
    const columns = all?.filter((each) => !each.name.startsWith(PRIVATE));
    const values = columns?.flatMap((each) => each.expr ?? []);
    if (!columns || !values) return undefined;
    // In `FROM jsonb_array_elements(j) AS e`, the name stands for the function's one value.
    const isFunction = leaf.kind === 'function' || (leaf.kind === 'derived' && leaf.isFunction);
    if (isFunction && values.length === 1) return values[0];
    if (values.length < columns.length) {
      if (isStoredQuery(scope)) return undefined;
      throw unsupported(`the whole row of "${name}", which has two columns of one name,`, {
        hint: 'Give each column a name of its own.',
      });
    }
    const struct = {
      ...call('struct_pack', ...(await mapInTurn(values, shown))),
      argNames: columns.map((each) => each.name),
    };
    const present = carriedColumn(leaf, PRESENCE);
    const row = present ? form('CASE', present, struct, NULL) : struct;
    fields.set(row, values);
    return row;
  }
  return undefined;
}

/** `ROW(t.*, x)` has each of t's columns as a field. */
export async function withStarsAsFields(args: readonly Expr[], scope: Scope, describe: Describe): Promise<Expr[]> {
  const lists = await mapInTurn(
    args,
    async (arg) => (arg.kind === 'star' && wholeRowFields(await wholeRow(arg, scope, describe))) || [arg],
  );
  return lists.flat();
}

/** The field names of `type`, if it is the type of a whole row. */
function fieldNames(type: string | undefined, rowTypes: ReadonlySet<string>): string[] | undefined {
  const read = type && rowTypes.has(type) ? readType(type) : undefined;
  return read?.kind === 'struct' ? read.fields.map(({ name }) => name) : undefined;
}

/** A test for NULL of a column that holds rows, as a test of its fields. Undefined for any other expression. */
export async function fieldsTested(
  expr: Expr,
  rowTypes: ReadonlySet<string>,
  typeOf: TypeOf,
): Promise<Expr | undefined> {
  const [value] = expr.kind === 'form' && expr.form.endsWith(' NULL') && rowTypes.size > 0 ? expr.args : [];
  if (expr.kind !== 'form' || value?.kind !== 'column') return undefined;
  const names = fieldNames(await typeOf(value), rowTypes);
  return names && allOf(names.map((name) => form(expr.form, form('FIELD', value, text(name)))));
}

/** Refuses a UNION of rows whose fields have other names. DuckDB would pair the fields by name, and Postgres by place. */
export function checkRowsAlike(inputs: readonly (readonly TypedColumn[])[], rowTypes: ReadonlySet<string>): void {
  for (const place of inputs[0]?.keys() ?? [])
    if (new Set(inputs.flatMap((columns) => fieldNames(columns[place]?.type, rowTypes)?.join() ?? [])).size > 1)
      throw unsupported('combining whole rows whose columns have different names', { hint: 'Write each as ROW(t.*).' });
}

/** Renames a whole row's fields to f1, f2 and so on. Undefined unless `type` or its element type is in `rowTypes`. */
async function asRecord(
  value: Expr,
  type: string,
  rowTypes: ReadonlySet<string>,
  depth = 0,
): Promise<Expr | undefined> {
  if (!rowTypes.has(leafType(type)) || type.startsWith('STRUCT("f1" ')) return undefined;
  if (isList(type))
    return eachElement(
      value,
      depth,
      async (element) => (await asRecord(element, elementType(type), rowTypes, depth + 1)) ?? element,
    );
  const members = fieldNames(type, rowTypes)?.map((name) => form('FIELD', value, text(name)));
  if (!members) return undefined;
  const record = { ...call('struct_pack', ...members), argNames: members.map((_, i) => `f${i + 1}`) };
  return form('CASE', form('IS NOT NULL', value), record, NULL);
}

/** Gives the whole rows in a result, known by their types, a row constructor's field names, so clients get records. */
export async function withRecords(
  query: Query,
  columns: readonly TypedColumn[],
  rowTypes: ReadonlySet<string>,
): Promise<Query> {
  const place = (i: number): Expr => ({ kind: 'position', index: i + 1 });
  const records = await mapInTurn(columns, ({ type }, i) => asRecord(place(i), type, rowTypes));
  if (!records.some(Boolean)) return query;
  const items = columns.map(({ name }, i) => ({ expr: records[i] ?? place(i), alias: name }));
  return { kind: 'select', items, from: { kind: 'derived', query } };
}
