/** From a name as written to an object in the catalog. */
import { SqlError, unsupported } from '../parser/error.ts';
import type { Name } from '../parser/query.ts';
import { type Catalog, DATABASE, namespaceOf } from '../storage/catalog.ts';
import type { CatalogObject, Kind, ObjectOf } from '../storage/objects.ts';

export interface Names {
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
}

export const SYSTEM_SCHEMA = 'sys';

export function isReservedSchema(name: string): boolean {
  return name === SYSTEM_SCHEMA || name === 'information_schema' || name.startsWith('pg_');
}

export function splitName({ path, at }: Name): { schema?: string; name: string } {
  if (path.length > 3 || (path.length === 3 && path[0] !== DATABASE)) {
    throw unsupported(`a reference to another database ("${path.join('.')}")`, { at });
  }
  return { schema: path.at(-2), name: path.at(-1) ?? '' };
}

function livesInSchema(kind: Kind): boolean {
  return kind !== 'schema' && kind !== 'connection' && kind !== 'vcluster';
}

/** Finds whatever has the name among the objects that share names with `kind`. */
export function lookUp({ catalog, searchPath }: Names, written: Name, kind: Kind): CatalogObject | undefined {
  const { schema, name } = splitName(written);
  if (!livesInSchema(kind)) return schema === undefined ? catalog.named(namespaceOf(kind), undefined, name) : undefined;
  for (const schemaName of schema === undefined ? searchPath : [schema]) {
    const home = catalog.named('schema', undefined, schemaName);
    const found = home && catalog.named(namespaceOf(kind), home.id, name);
    if (found) return found;
  }
  return undefined;
}

export function notFound({ catalog }: Names, written: Name, kind: Kind): SqlError {
  const namespace = namespaceOf(kind);
  const condition =
    namespace === 'relation' ? 'undefined_table' : kind === 'schema' ? 'invalid_schema_name' : 'undefined_object';
  const kinds: Kind[] = namespace === 'relation' ? ['table', 'view', 'dynamic table', 'stream'] : [kind];
  const near = catalog.all(...kinds).find((object) => object.name.toLowerCase() === written.path.at(-1)?.toLowerCase());
  const hint = near && `Did you mean ${catalog.fullName(near)}?`;
  return new SqlError(condition, `${namespace} "${written.path.join('.')}" does not exist`, { at: written.at, hint });
}

export function wrongKind(names: Names, object: CatalogObject, wanted: string, at?: number, hint?: string): SqlError {
  return new SqlError('wrong_object_type', `${names.catalog.fullName(object)} is a ${object.kind}, not a ${wanted}`, {
    at,
    hint,
  });
}

export function resolve<K extends Kind>(names: Names, written: Name, kind: K, ...others: K[]): ObjectOf<K> {
  const object = lookUp(names, written, kind);
  if (!object) throw notFound(names, written, kind);
  if (![kind, ...others].includes(object.kind as K)) throw wrongKind(names, object, kind, written.at);
  return object as ObjectOf<K>;
}

/** An object named by a string, which may spell it exactly or as an unquoted name would. */
export function resolveSpelled<K extends Kind>(names: Names, spelling: string, kind: K, at?: number): ObjectOf<K> {
  return resolve(
    names,
    { path: [lookUp(names, { path: [spelling] }, kind) ? spelling : spelling.toLowerCase()], at },
    kind,
  );
}

/** The table that a statement writes to. */
export function resolveTarget(names: Names, written: Name): ObjectOf<'table'> {
  if (splitName(written).schema === SYSTEM_SCHEMA) {
    throw new SqlError('insufficient_privilege', 'system views cannot be changed', { at: written.at });
  }
  const object = resolve(names, written, 'table', 'dynamic table', 'view', 'stream');
  if (object.kind === 'table') return object;
  const hint = object.kind === 'view' ? undefined : 'Its rows follow from its sources. Change those instead.';
  throw new SqlError('wrong_object_type', `cannot change ${object.kind} ${names.catalog.fullName(object)}`, {
    at: written.at,
    hint,
  });
}

/** Where a new object goes. */
export function placeOf(names: Names, written: Name, kind: Kind): { schemaId?: number; name: string } {
  const { schema, name } = splitName(written);
  const { at } = written;
  if (!livesInSchema(kind) && schema !== undefined)
    throw new SqlError('syntax_error', `the name of a ${kind} has one part`, { at });
  const reserved = kind === 'schema' ? name : schema;
  if (reserved !== undefined && isReservedSchema(reserved)) {
    throw new SqlError('insufficient_privilege', `the schema name "${reserved}" is reserved`, { at });
  }
  if (!livesInSchema(kind)) return { name };
  const home = schema ?? names.searchPath.find((each) => names.catalog.named('schema', undefined, each));
  if (home === undefined) throw new SqlError('invalid_schema_name', 'no schema has been selected to create in', { at });
  return { schemaId: resolve(names, { path: [home], at }, 'schema').id, name };
}
