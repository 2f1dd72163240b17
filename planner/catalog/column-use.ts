/** Tells whether a stored query reads a column. In doubt the answer is yes, which at worst refuses a change. */
import { parseStoredQuery } from '../../parser/queries/queries.ts';
import type { From, TableName } from '../../parser/tree/query.ts';
import { allParts, type TreeNode } from '../../parser/tree/walk.ts';
import type { StoredQuery } from '../../storage/catalog/objects.ts';

function tablesIn(from: From | undefined): From[] {
  if (from?.kind === 'join') return [...tablesIn(from.left), ...tablesIn(from.right)];
  return from?.kind === 'pivot' ? tablesIn(from.source) : from ? [from] : [];
}

function readsThrough(parts: readonly TreeNode[], table: TableName, name: string): boolean {
  const same = (a: string | undefined, b: string | undefined): boolean => a?.toLowerCase() === b?.toLowerCase();
  const alias = table.alias ?? table.name.path.at(-1);
  const aliases = parts
    .flatMap((part) => (part.kind === 'select' ? tablesIn(part.from) : []))
    .map((from) =>
      from.kind === 'table' ? (from.alias ?? from.name.path.at(-1)) : 'alias' in from ? from.alias : undefined,
    );
  const isOthers = (qualifier: string | undefined): boolean =>
    qualifier !== undefined && !same(qualifier, alias) && aliases.some((each) => same(each, qualifier));
  const reads = (part: TreeNode): boolean => {
    switch (part.kind) {
      case 'column':
        return (
          same(part.path.at(-1), alias) || part.path.some((each, i) => same(each, name) && !isOthers(part.path[i - 1]))
        );
      case 'join':
        return (
          tablesIn(part).includes(table) &&
          (part.method === 'NATURAL' || (part.using ?? []).some((each) => same(each, name)))
        );
      case 'pivot':
        return tablesIn(part).includes(table);
      case 'select':
        return (
          tablesIn(part.from).includes(table) &&
          part.items
            .flatMap((item) => allParts(item.expr))
            .some((each) => each.kind === 'position' || (each.kind === 'star' && !isOthers(each.relation)))
        );
      default:
        return false;
    }
  };
  return Boolean(table.columnAliases?.length) || parts.some(reads);
}

export async function usesColumn({ text, bindings }: StoredQuery, tableId: number, columnId: number): Promise<boolean> {
  const parts = allParts(await parseStoredQuery(text));
  return bindings.some(({ id, path, columns }) => {
    const column = id === tableId ? columns.find((each) => each.id === columnId) : undefined;
    return (
      column &&
      parts.some(
        (part) =>
          part.kind === 'table' &&
          part.name.path.join('\0') === path.join('\0') &&
          readsThrough(parts, part, column.name),
      )
    );
  });
}
