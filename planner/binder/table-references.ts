/** Resolves a table's name in FROM to its rows, checks the right to read them, and inlines a view. */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { select } from '../../parser/tree/build.ts';
import { DIRECTORY, type From, type TableName } from '../../parser/tree/query.ts';
import { visibleColumns } from '../../storage/catalog/catalog.ts';
import type { Binding, Column, StoredTable, Stream, View } from '../../storage/catalog/objects.ts';
import { AccessControl } from '../catalog/access-control.ts';
import { type NameScope, notFound, resolve, SYSTEM_SCHEMA, splitName } from '../catalog/names.ts';
import { outwards, type Scope } from '../expressions/scope.ts';
import { referencedRows } from '../relations/branches.ts';
import type { QueryBinder } from './context.ts';
import { bindPoint } from './history.ts';
import { streamRelation } from './retyped-changes.ts';
import { withBarrier } from './view-barriers.ts';

export async function bindTable(
  binder: QueryBinder,
  from: TableName,
  scope: Scope,
): Promise<Exclude<From, { kind: 'join' }>> {
  const { context } = binder;
  const { path } = from.name;
  const { schema, name } =
    path[0] === DIRECTORY ? { schema: DIRECTORY, name: present(path.at(-1)) } : splitName(from.name);
  const alias = from.alias ?? name;
  const { columnAliases } = from;
  const levels = [...outwards(scope)];
  const cte = schema === undefined ? levels.find((level) => level.cteNames?.has(name))?.cteNames?.get(name) : undefined;
  const timeless = (what: string): SqlError =>
    new SqlError('wrong_object_type', `${what} has no history to read AS OF`, { at: from.name.at });
  if ((from.asOf ?? from.snapshot ?? from.name.branch) !== undefined && (cte || schema === SYSTEM_SCHEMA))
    throw timeless(name);
  if (cte) return { ...from, name: { path: [cte] }, alias };
  if (schema === SYSTEM_SCHEMA) {
    const view = context.systemView?.(name);
    if (!view) throw notFound(context, from.name, 'view');
    return { ...binder.supplied(view, alias), columnAliases };
  }
  if (schema === 'pg_catalog' || schema === 'information_schema') {
    throw unsupported(`reading ${schema} in this statement`, {
      at: from.name.at,
      hint: 'Query the catalog by itself, or use the views in the schema sys.',
    });
  }
  const stored = levels.find((level) => level.bindings)?.bindings;
  const binding = stored
    ? present(stored.find((b) => b.path.join('\0') === from.name.path.join('\0')))
    : newBinding(binder, from);
  const object = context.catalog.get(binding.id, 'table', 'dynamic table', 'view', 'stream');
  const owner = levels.find((level) => level.owner)?.owner;
  const outerSince = levels.find((level) => level.since)?.since;
  const since = authorize(context, object, owner, outerSince, from.name.at);
  // A column that the query does not use may have been dropped or retyped since.
  const now = columnsNow(binder.context, object);
  const columns = binding.columns.flatMap(({ id, name }) =>
    now.filter((column) => column.id === id).map(({ type }) => ({ id, name, type })),
  );
  const columnIds = columns.map((column) => column.id);
  const referenced = referencedRows(context, from, object, columnIds);
  if (referenced) return { ...binder.relation({ ...referenced, since }, alias, columns), columnAliases };
  if (from.asOf) {
    if (object.kind === 'view' || object.kind === 'stream') throw timeless(`${object.kind} ${name}`);
    const at = await bindPoint(binder, from.asOf, since, (query) =>
      binder.query(query, { bindings: stored, owner, since: outerSince }),
    );
    return { ...binder.relation({ kind: 'past', table: object, columnIds, at }, alias, columns), columnAliases };
  }
  if (object.kind === 'view') {
    const names = columns.map((column, i) => columnAliases?.[i] ?? column.name);
    const before = binder.sources.length;
    const query = await binder.stored(object, { since: Math.max(since, object.pastSince ?? 0) });
    // A view may have gained columns since a stored query named it.
    const first = select(
      columnIds.map((_, i) => ({ kind: 'position', index: i + 1 })),
      { kind: 'derived', query },
    );
    const shown = object.columns.length > names.length ? first : query;
    const guarded = withBarrier(shown, binder.sources.slice(before), context.access);
    return { kind: 'derived', query: guarded, alias, columnAliases: names };
  }
  if (object.kind !== 'stream')
    return { ...binder.relation({ kind: 'table', table: object, columnIds }, alias, columns), columnAliases };
  return { ...(await streamRelation(binder, object, columns, alias, since)), columnAliases };
}

/**
 * Requires SELECT (of `owner`, inside a stored query), and gives the version from which the object's history may be
 * read. That is the date of the latest grant on the way to it, or of the session's own grant if that is earlier.
 */
function authorize(
  { catalog, access }: NameScope,
  object: StoredTable | View | Stream,
  owner: string | undefined,
  outerSince = 0,
  at?: number,
): number {
  const reader = owner === undefined ? access : new AccessControl(catalog, owner);
  const since = Math.max(outerSince, reader.readsSince(reader.require(object, 'SELECT', at)));
  if (object.kind !== 'stream') return Math.min(since, access.readsSince(object));
  const follower = new AccessControl(catalog, object.owner);
  const table = follower.require(catalog.stored(object.tableId), 'SELECT');
  return Math.min(Math.max(since, follower.readsSince(table)), access.readsSince(table));
}

function columnsNow({ catalog }: NameScope, object: StoredTable | View | Stream): readonly Column[] {
  return visibleColumns(object.kind === 'stream' ? catalog.stored(object.tableId) : object);
}

function newBinding(binder: QueryBinder, { name: written, alias }: TableName): Binding {
  const object = resolve(binder.context, written, 'table', 'dynamic table', 'view', 'stream');
  const columns = columnsNow(binder.context, object).map(({ id, name }) => ({ id, name }));
  const binding = { path: written.path, at: written.at ?? 0, aliased: alias !== undefined, id: object.id, columns };
  binder.bindings.push(binding);
  return binding;
}
