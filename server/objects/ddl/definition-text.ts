/** The parts that the CREATE statements of several kinds of object share, as text. */

import { displayName, quoteName, quoteText } from '../../../parser/quote.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import { type Catalog, isDirectory } from '../../../storage/catalog/catalog.ts';
import type { Binding, Column, StoredQuery } from '../../../storage/catalog/objects.ts';

/** The text to replace a table's name in a stored query, if the table or one of its columns has been renamed. */
function renamed(catalog: Catalog, { id, path, columns, aliased }: Binding): string | undefined {
  const object = catalog.get(id, 'table', 'view', 'dynamic table', 'stream');
  if (isDirectory(object))
    return catalog.find(object.volumeId)?.name === path.at(-1) ? undefined : catalog.fullName(object);
  const current = 'columns' in object ? object.columns : [];
  const pairs = columns.flatMap((old) =>
    current.filter((column) => column.id === old.id).map(({ name }) => [name, old.name] as const),
  );
  const alias = aliased ? '' : ` AS ${quoteName(path.at(-1) ?? '')}`;
  if (pairs.some(([now, old]) => now !== old))
    return `(SELECT ${pairs.map((pair) => pair.map(quoteName).join(' AS ')).join(', ')} FROM ${catalog.fullName(object)})${alias}`;
  return object.name === path.at(-1) && (path.at(-2) ?? catalog.schemaName(object)) === catalog.schemaName(object)
    ? undefined
    : catalog.fullName(object) + alias;
}

export function queryText(catalog: Catalog, { text, bindings }: StoredQuery): string {
  const byOffset = new Map(bindings.map((binding) => [binding.at, binding]));
  return [...byOffset.values()]
    .toSorted((a, b) => b.at - a.at)
    .reduce((all, binding) => {
      const name = renamed(catalog, binding);
      if (!name) return all;
      const rest = all.slice(binding.at);
      const cursor = new Cursor(rest, tokenize(rest));
      if (cursor.accept('directory (') && cursor.until()) cursor.next();
      else cursor.name();
      return all.slice(0, binding.at) + name + rest.slice(cursor.peek(-1)?.end);
    }, text);
}

export function commentText({ comment }: { readonly comment?: string }): string {
  return comment === undefined ? '' : ` COMMENT ${quoteText(comment)}`;
}

/** The names of a query's columns, with their comments. */
export function columnListText(columns: readonly Column[]): string {
  return `(${columns.map((column) => displayName(column.name) + commentText(column)).join(', ')})`;
}
