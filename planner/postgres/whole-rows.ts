/** A FROM item's name as a value, `t` or `t.*`. It is a struct of the item's columns, or NULL where an outer join found no row. */
import { call, column, form, NULL, TRUE, text } from '../../parser/build.ts';
import { unsupported } from '../../parser/error.ts';
import type { Expr, From, Query, Select, SelectItem, TypedColumn } from '../../parser/query.ts';
import { PRIVATE } from '../../parser/quote.ts';
import type { Describe } from '../../parser/scratch-database.ts';
import { readType } from '../../parser/types.ts';
import { allParts, childrenOf, mapInTurn } from '../../parser/walk.ts';
import { fromColumns, isPlainStar } from '../from-columns.ts';
import { isStoredQuery, leavesOf, outwards, type Scope } from '../scope.ts';
import { elementType, isList } from './template.ts';
import { eachElement } from './text-forms.ts';

/** Starts the name of a column that is true in each of a FROM item's own rows. */
const PRESENT = `${PRIVATE}present `;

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

/** DuckDB makes a struct of NULLs where an outer join found no row. This gives such a FROM item a column to tell by. */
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
    if (!names.has(alias)) return from;
    const items = [{ expr: { kind: 'star' } as const }, { expr: TRUE, alias: PRESENT + alias }];
    return {
      kind: 'derived',
      query: { kind: 'select', items, from },
      alias,
      isLateral: from.kind === 'derived' && from.isLateral,
    };
  };
  return query.from && marked(query.from, false);
}

function presenceColumn(leaf: From): string | undefined {
  const alias = leaf.kind === 'derived' && leaf.query.kind === 'select' ? leaf.query.items.at(-1)?.alias : undefined;
  return alias?.startsWith(PRESENT) ? alias : undefined;
}

/** A bound select list whose stars leave those columns out. */
export function withoutPresenceColumns(items: readonly SelectItem[], from: From | undefined): SelectItem[] {
  const marked = leavesOf(from).filter(presenceColumn);
  return items.flatMap((item) => {
    const { expr } = item;
    if (expr.kind === 'column' && expr.path.at(-1)?.startsWith(PRESENT)) return [];
    if (expr.kind !== 'star') return [item];
    const own = marked.filter(({ alias }) => (expr.relation ?? alias) === alias).map(({ alias }) => [PRESENT + alias]);
    return [own.length > 0 ? { ...item, expr: { ...expr, exclude: [...(expr.exclude ?? []), ...own] } } : item];
  });
}

/** Undefined unless `expr`, which is not a column, names a FROM item with columns. `shown` gives a column as the row holds it. */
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
    const present = presenceColumn(leaf);
    const row = present ? form('CASE', column(String(name), present), struct, NULL) : struct;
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

/** Undefined unless `type` is one of `rowTypes`, or an array of one. */
async function asRecord(
  value: Expr,
  type: string,
  rowTypes: ReadonlySet<string>,
  depth = 0,
): Promise<Expr | undefined> {
  if (!rowTypes.has(type.replace(/(\[\])*$/, ''))) return undefined;
  if (isList(type))
    return eachElement(
      value,
      depth,
      async (element) => (await asRecord(element, elementType(type), rowTypes, depth + 1)) ?? element,
    );
  const read = readType(type);
  if (read.kind !== 'struct') return undefined;
  const members = read.fields.map(({ name }) => form('FIELD', value, text(name)));
  const record = { ...call('struct_pack', ...members), argNames: members.map((_, i) => `f${i + 1}`) };
  return form('CASE', form('IS NOT NULL', value), record, NULL);
}

/** A result in which whole rows, known by their types, have the fields of a row constructor. Clients get those as records. */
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
