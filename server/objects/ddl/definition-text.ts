/** The parts that the CREATE statements of several kinds of object share, as text. */

import { opensTimeWindows } from '../../../parser/queries/time-windows.ts';
import { displayName, quoteName, quoteText } from '../../../parser/quote.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import { type Catalog, columnById, indexesOf, isDirectory } from '../../../storage/catalog/catalog.ts';
import type { Binding, Column, Index, StoredQuery, StoredTable } from '../../../storage/catalog/objects.ts';

/** The text to replace a table's name in a stored query, if the table or one of its columns has been renamed. */
function renamed(
  catalog: Catalog,
  { id, path, columns, aliased }: Binding,
): { name: string; alias?: string } | undefined {
  const object = catalog.get(id, 'table', 'view', 'dynamic table', 'stream');
  if (isDirectory(object))
    return catalog.find(object.volumeId)?.name === path.at(-1) ? undefined : { name: catalog.sqlName(object) };
  const current = 'columns' in object ? object.columns : [];
  const pairs = columns.flatMap((old) =>
    current.filter((column) => column.id === old.id).map(({ name }) => [name, old.name] as const),
  );
  const alias = aliased ? '' : ` AS ${quoteName(path.at(-1) ?? '')}`;
  if (pairs.some(([now, old]) => now !== old))
    return {
      name: `(SELECT ${pairs.map((pair) => pair.map(quoteName).join(' AS ')).join(', ')} FROM ${catalog.sqlName(object)})`,
      alias,
    };
  return object.name === path.at(-1) && (path.at(-2) ?? catalog.schemaName(object)) === catalog.schemaName(object)
    ? undefined
    : { name: catalog.sqlName(object), alias };
}

export function queryText(catalog: Catalog, { text, bindings }: StoredQuery): string {
  const byOffset = new Map(bindings.map((binding) => [binding.at, binding]));
  return [...byOffset.values()]
    .toSorted((a, b) => b.at - a.at)
    .reduce((all, binding) => {
      const { name, alias = '' } = renamed(catalog, binding) ?? {};
      if (!name) return all;
      const rest = all.slice(binding.at);
      const cursor = new Cursor(rest, tokenize(rest));
      if (cursor.accept('directory (') && cursor.until()) cursor.next();
      else cursor.name();
      const nameEnd = cursor.peek(-1)?.end;
      const before = all.slice(0, binding.at);
      // The alias of a table inside TUMBLE or HOP goes after the call.
      if (opensTimeWindows(tokenize(before)) && cursor.until()) cursor.next();
      const itemEnd = cursor.peek(-1)?.end;
      return before + name + rest.slice(nameEnd, itemEnd) + alias + rest.slice(itemEnd);
    }, text);
}

export function commentText({ comment }: { readonly comment?: string }): string {
  return comment === undefined ? '' : ` COMMENT ${quoteText(comment)}`;
}

/** The names of a query's columns, with their comments. */
export function columnListText(columns: readonly Column[]): string {
  return `(${columns.map((column) => displayName(column.name) + commentText(column)).join(', ')})`;
}

/** An index's statement, on a table of the name given. */
export function indexText(table: StoredTable, tableName: string, index: Index): string {
  const { name, unique, method = 'btree', columnIds, orders } = index;
  const columns = columnIds.map((id, i) => `${displayName(columnById(table, id).name)} ${orders?.[i] ?? ''}`.trimEnd());
  return `CREATE ${unique ? 'UNIQUE ' : ''}INDEX ${displayName(name)} ON ${tableName} USING ${method} (${columns.join(', ')})`;
}

/** The statements that follow a table's own in its definition. */
export function indexesText(table: StoredTable, catalog: Catalog): string {
  return indexesOf(table)
    .map((index) => `;\n${indexText(table, catalog.sqlName(table), index)}`)
    .join('');
}
