/** Resolves a name as written to an object in the catalog. */

import { SqlError, unsupported } from '../../parser/error.ts';
import { Cursor } from '../../parser/syntax/cursor.ts';
import { tokenize } from '../../parser/syntax/lexer.ts';
import type { FileScan } from '../../parser/tree/copy.ts';
import { DIRECTORY, type Name } from '../../parser/tree/query.ts';
import {
  type Catalog,
  DATABASE,
  DATABASE_ID,
  isDirectory,
  isMirrored,
  MAIN,
  namespaceOf,
  TEMPORARY_PREFIX,
} from '../../storage/catalog/catalog.ts';
import { forkOf, isBranched } from '../../storage/catalog/forks.ts';
import type { CatalogObject, Kind, ObjectOf, Privilege, Volume } from '../../storage/catalog/objects.ts';
import type { AccessControl } from './access-control.ts';

export interface NameScope {
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
  readonly access: AccessControl;
  /** The schema that has, or would have, the session's temporary objects. */
  readonly temporary?: string;
  /** The session's branch. */
  readonly branch?: string;
}

export const SYSTEM_SCHEMA = 'sys';

function isReservedSchema(name: string): boolean {
  return name === SYSTEM_SCHEMA || name === 'information_schema' || name.startsWith('pg_');
}

export function splitName({ path, at }: Name): { schema?: string; name: string } {
  if (path.length > 3 || (path.length === 3 && path[0] !== DATABASE)) {
    throw unsupported(`a reference to another database ("${path.join('.')}")`, { at });
  }
  return { schema: path.at(-2), name: path.at(-1) ?? '' };
}

/** Whether objects of each kind belong to a schema. The others belong to the database. */
const IN_SCHEMA: Readonly<Record<Kind, boolean>> = {
  database: false,
  schema: false,
  role: false,
  vcluster: false,
  connection: false,
  branch: false,
  'dropped mirror': false,
  table: true,
  'dropped table': true,
  view: true,
  'dynamic table': true,
  stream: true,
  volume: true,
  pipe: true,
  sink: true,
  task: true,
  function: true,
};

function isOwnTemporary({ temporary }: NameScope, schema: string | undefined): boolean {
  return temporary !== undefined && (schema === 'pg_temp' || schema === temporary);
}

/** The schemas of the search path that exist and are open to the role. */
export function schemasInPath({ catalog, searchPath, access }: NameScope): CatalogObject[] {
  return searchPath
    .flatMap((name) => catalog.named('schema', undefined, name === '$user' ? access.user : name) ?? [])
    .filter((schema) => access.holds(schema, 'USAGE') && !catalog.temporaryHome(schema));
}

export function schemasToSearch(names: NameScope, schema: string | undefined, at: number | undefined): CatalogObject[] {
  const { catalog, access, temporary = '' } = names;
  const own = [catalog.named('schema', undefined, temporary) ?? []].flat();
  if (schema === undefined) return [...own, ...schemasInPath(names)];
  if (isOwnTemporary(names, schema)) return own;
  const home = schema.startsWith(TEMPORARY_PREFIX) ? undefined : catalog.named('schema', undefined, schema);
  return home ? [access.require(home, 'USAGE', at)] : [];
}

/** Finds the object of that name in `kind`'s namespace. The object may be of another kind. */
export function lookUp(names: NameScope, written: Name, kind: Kind): CatalogObject | undefined {
  const { catalog, access } = names;
  if (written.path[0] === DIRECTORY && namespaceOf(kind) === 'relation')
    return directoryOf(names, { ...written, path: written.path.slice(1) });
  const { schema, name } = splitName(written);
  if (kind === 'role' && ['current_user', 'current_role'].includes(name)) return catalog.role(access.user);
  if (!IN_SCHEMA[kind])
    return schema === undefined && !name.startsWith(TEMPORARY_PREFIX)
      ? catalog.named(namespaceOf(kind), undefined, name)
      : undefined;
  for (const home of schemasToSearch(names, schema, written.at)) {
    const found = catalog.named(namespaceOf(kind), home.id, name);
    if (found) return found;
  }
  return undefined;
}

export function notFound({ catalog, access }: NameScope, written: Name, kind: Kind): SqlError {
  const namespace = namespaceOf(kind);
  const condition =
    namespace === 'relation' ? 'undefined_table' : kind === 'schema' ? 'invalid_schema_name' : 'undefined_object';
  const kinds: Kind[] = namespace === 'relation' ? ['table', 'view', 'dynamic table', 'stream'] : [kind];
  const near = catalog
    .all(...kinds)
    .find(
      (object) =>
        object.name.toLowerCase() === written.path.at(-1)?.toLowerCase() &&
        access.sees(object) &&
        !catalog.temporaryHome(object),
    );
  const hint = near && `Did you mean ${catalog.fullName(near)}?`;
  return new SqlError(condition, `${namespace} "${written.path.join('.')}" does not exist`, { at: written.at, hint });
}

export function wrongKind(
  names: NameScope,
  object: CatalogObject,
  wanted: string,
  at?: number,
  hint?: string,
): SqlError {
  return new SqlError(
    'wrong_object_type',
    `${names.catalog.fullName(object)} is a ${object.kind}, not ${wanted === 'index' ? 'an' : 'a'} ${wanted}`,
    {
      at,
      hint,
    },
  );
}

export function resolve<K extends Kind>(names: NameScope, written: Name, kind: K, ...others: K[]): ObjectOf<K> {
  const object = lookUp(names, written, kind);
  if (!object) throw notFound(names, written, kind);
  if (![kind, ...others].includes(object.kind as K)) throw wrongKind(names, object, kind, written.at);
  return object as ObjectOf<K>;
}

/** A name inside a string may be spelled exactly, or as an unquoted name would be. */
function exactOrFolded(names: NameScope, written: Name, kind: Kind): Name {
  return lookUp(names, written, kind) ? written : { ...written, path: written.path.map((part) => part.toLowerCase()) };
}

export function resolveSpelled<K extends Kind>(names: NameScope, spelling: string, kind: K, at?: number): ObjectOf<K> {
  return resolve(names, { ...exactOrFolded(names, { path: [spelling] }, kind), at }, kind);
}

/** Parses a name that is given as a string, such as a function's argument. */
export function nameInText(text: string, at: number | undefined): Name {
  const cursor = new Cursor(text, tokenize(text));
  const { path } = cursor.name();
  cursor.expectEnd();
  return { path, at };
}

export function directoryOf(names: NameScope, written: Name): ObjectOf<'table'> {
  const volume = resolve(names, written, 'volume');
  if (volume.directory) return names.catalog.get(volume.directory.tableId, 'table');
  throw new SqlError('object_not_in_prerequisite_state', `volume ${names.catalog.fullName(volume)} has no directory`, {
    at: written.at,
    hint: 'Create it, with OR REPLACE, and DIRECTORY = (ENABLE = true).',
  });
}

/** The branch that a reference means. Undefined for main, and for a relation that is the same on every branch. */
export function branchOf(
  names: NameScope,
  { branch, at }: Name,
  object: CatalogObject,
): ObjectOf<'branch'> | undefined {
  const name = branch ?? names.branch ?? MAIN;
  if (name === MAIN) return undefined;
  if (isBranched(names.catalog, object)) return resolve(names, { path: [name], at }, 'branch');
  if (branch === undefined) return undefined;
  throw new SqlError('wrong_object_type', `${object.kind} ${names.catalog.fullName(object)} has no branches`, {
    at,
    hint: object.kind === 'view' ? 'After USE BRANCH, a view reads its tables at that branch.' : undefined,
  });
}

/** A placeholder id for a fork that does not exist yet. Describing a statement does not need the real fork. */
const UNMADE = -1;

/** Only its pipe may change the rows, the columns or the constraints of a mirrored table. `action` precedes its name. */
export function refuseMirrored(catalog: Catalog, table: CatalogObject, action: string, at?: number): void {
  if (!isMirrored(table)) return;
  const pipe = catalog.fullName(catalog.get(table.mirror.pipeId, 'pipe'));
  throw new SqlError(
    'wrong_object_type',
    `cannot ${action} table ${catalog.fullName(table)}, as pipe ${pipe} mirrors it from PostgreSQL`,
    {
      at,
      hint: "Change the source's table instead, or take it out of the pipe's TABLES.",
    },
  );
}

/** The table that a statement writes to: on a branch, its fork. */
export function resolveTarget(names: NameScope, written: Name, ...needs: Privilege[]): ObjectOf<'table'> {
  if (splitName(written).schema === SYSTEM_SCHEMA) {
    throw new SqlError('insufficient_privilege', 'system views cannot be changed', { at: written.at });
  }
  const object = resolve(names, written, 'table', 'dynamic table', 'view', 'stream');
  if (object.kind === 'table' && !isDirectory(object)) {
    for (const privilege of needs) names.access.require(object, privilege, written.at);
    refuseMirrored(names.catalog, object, 'change', written.at);
    const branch = branchOf(names, written, object);
    return branch ? (names.catalog.fork(branch.id, object.id) ?? forkOf(object, branch.id, UNMADE)) : object;
  }
  const hint = object.kind === 'view' ? undefined : 'Its rows follow from its sources. Change those instead.';
  throw new SqlError('wrong_object_type', `cannot change ${object.kind} ${names.catalog.fullName(object)}`, {
    at: written.at,
    hint,
  });
}

/** The schema and name of a new object, if the role may create it. A temporary schema may not exist yet. */
export function creationTarget(
  names: NameScope,
  { name: written, temporary }: { readonly name: Name; readonly temporary?: boolean },
  kind: Kind,
): { schemaId?: number; name: string; isTemporary?: boolean } {
  const { catalog, access } = names;
  const { schema, name } = splitName(written);
  const { at } = written;
  if (!IN_SCHEMA[kind] && schema !== undefined)
    throw new SqlError('syntax_error', `the name of a ${kind} has one part`, { at });
  if (temporary || (isOwnTemporary(names, schema) && (kind === 'table' || kind === 'view'))) {
    if (schema !== undefined && !isOwnTemporary(names, schema))
      throw new SqlError('invalid_table_definition', 'cannot create temporary relation in non-temporary schema', {
        at,
      });
    access.require(catalog.get(DATABASE_ID, 'database'), 'TEMPORARY');
    return { schemaId: catalog.named('schema', undefined, names.temporary ?? '')?.id, name, isTemporary: true };
  }
  const reserved = kind === 'schema' ? name : schema;
  if (reserved !== undefined && isReservedSchema(reserved)) {
    throw new SqlError('insufficient_privilege', `the schema name "${reserved}" is reserved`, { at });
  }
  if (kind === 'schema' || kind === 'branch') access.require(catalog.get(DATABASE_ID, 'database'), 'CREATE');
  else if (!IN_SCHEMA[kind]) access.requireSuperuser(`create a ${kind}`);
  if (!IN_SCHEMA[kind]) return { name };
  const home = schema === undefined ? schemasInPath(names)[0] : resolve(names, { path: [schema], at }, 'schema');
  if (!home) throw new SqlError('invalid_schema_name', 'no schema has been selected to create in', { at });
  return { schemaId: access.require(home, 'CREATE', at).id, name };
}

export function volumeNamed(
  names: NameScope,
  { volume, folder = '' }: Pick<FileScan, 'volume' | 'folder'>,
  needs: 'READ' | 'WRITE',
): { volume: Volume; folder: string } {
  const parts = folder.split('/').filter(Boolean);
  if (parts.some((part) => part === '..' || part === '.'))
    throw new SqlError('invalid_parameter_value', 'a folder of a volume cannot be named with "." or ".."', {
      at: volume.at,
    });
  const exact = exactOrFolded(names, volume, 'volume');
  return {
    volume: names.access.require(resolve(names, exact, 'volume'), needs, volume.at),
    folder: parts.map((part) => `${part}/`).join(''),
  };
}
