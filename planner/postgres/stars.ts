/** `SELECT *` over a join with USING: Postgres puts the shared columns first, and DuckDB leaves them in place. */
import { call, column, form } from '../../parser/build.ts';
import type { From, SelectItem } from '../../parser/query.ts';
import { readType } from '../../parser/types.ts';
import type { TypeOf } from '../scope.ts';

function sharesColumns(from: From | undefined): boolean {
  if (from?.kind !== 'join') return false;
  return (
    from.method === 'NATURAL' || Boolean(from.using?.length) || sharesColumns(from.left) || sharesColumns(from.right)
  );
}

/** Undefined if a FROM item has no name to reach its columns by. */
async function columnsOf(from: From, typeOf: TypeOf): Promise<SelectItem[] | undefined> {
  if (from.kind !== 'join') {
    const { alias } = from;
    const row =
      alias && (await typeOf(call('struct_pack', form('UNPACK', { kind: 'star', relation: alias, columns: {} }))));
    const type = row ? readType(row) : undefined;
    const names =
      from.kind === 'relation'
        ? from.columns.map(({ name }, i) => from.columnAliases?.[i] ?? name)
        : type?.kind === 'struct'
          ? type.fields.map(({ name }) => name)
          : undefined;
    return alias ? names?.map((name) => ({ expr: column(alias, name), alias: name })) : undefined;
  }
  const left = await columnsOf(from.left, typeOf);
  if (from.type === 'SEMI' || from.type === 'ANTI') return left;
  const right = await columnsOf(from.right, typeOf);
  if (!left || !right) return undefined;
  const named = (items: readonly SelectItem[], name = ''): SelectItem | undefined =>
    items.find(({ alias }) => alias?.toLowerCase() === name.toLowerCase());
  const names = from.method === 'NATURAL' ? left.map(({ alias }) => alias) : (from.using ?? []);
  const shared = names.flatMap((name): SelectItem[] => {
    const [a, b] = [named(left, name), named(right, name)];
    if (!a || !b) return [];
    return [from.type === 'FULL' ? { ...a, expr: form('COALESCE', a.expr, b.expr) } : from.type === 'RIGHT' ? b : a];
  });
  return [...shared, ...[...left, ...right].filter(({ alias }) => !named(shared, alias))];
}

export async function withStarsOrdered(
  items: readonly SelectItem[],
  from: From | undefined,
  typeOf: TypeOf,
): Promise<readonly SelectItem[]> {
  const isBare = ({ expr }: SelectItem): boolean =>
    expr.kind === 'star' &&
    !expr.relation &&
    !expr.columns &&
    !expr.exclude?.length &&
    !expr.replace?.length &&
    !expr.rename?.length;
  const columns = from && items.some(isBare) && sharesColumns(from) ? await columnsOf(from, typeOf) : undefined;
  return columns ? items.flatMap((item) => (isBare(item) ? columns : [item])) : items;
}
