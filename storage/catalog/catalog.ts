import { present, SqlError } from '../../parser/error.ts';
import { displayName, labelName } from '../../parser/quote.ts';
import type {
  CatalogObject,
  Cluster,
  Column,
  Index,
  Kind,
  MirrorPipe,
  ObjectOf,
  Pipe,
  Role,
  StoredTable,
  Table,
  UniqueKey,
} from './objects.ts';

export const DATABASE = 'penstock';
export const ADMINISTRATOR = 'penstock';
/** The grantee that stands for every role. */
export const EVERYONE = 'public';
export const DATABASE_ID = 3;
/** Starts the name of the schema that holds one session's temporary objects. */
export const TEMPORARY_PREFIX = 'pg_temp_';
export const MAIN = 'main';
export const DEFAULT_CLUSTER = { id: 2, name: 'default', maxConcurrency: 8 } as const;

/** Tables, views and streams share their names, as any of them can stand in FROM. */
export type Namespace = Exclude<Kind, 'table' | 'view' | 'dynamic table' | 'stream'> | 'relation';

export function namespaceOf(kind: Kind): Namespace {
  return kind === 'table' || kind === 'view' || kind === 'dynamic table' || kind === 'stream' ? 'relation' : kind;
}

export function isStored(object: CatalogObject | undefined): object is StoredTable {
  return object?.kind === 'table' || object?.kind === 'dynamic table';
}

export function columnById(table: StoredTable, id: number): Column {
  return present(
    table.columns.find((column) => column.id === id),
    `column ${id}`,
  );
}

export function visibleColumns({ columns }: Pick<StoredTable, 'columns'>): Column[] {
  return columns.filter(({ hidden }) => !hidden);
}

export function isDirectory(object: CatalogObject): object is Table & { readonly volumeId: number } {
  return object.kind === 'table' && object.volumeId !== undefined;
}

export type Fork = Table & { readonly fork: NonNullable<Table['fork']> };

export function isFork(object: CatalogObject | undefined): object is Fork {
  return object?.kind === 'table' && object.fork !== undefined;
}

/** The primary key first, if there is one. */
export function keyConstraints({ name, key, keyName, uniques = [] }: Table): UniqueKey[] {
  return [...(key.length > 0 ? [{ name: keyName ?? `${name}_pkey`, columnIds: key }] : []), ...uniques];
}

export function indexesOf(object: CatalogObject): readonly Index[] {
  return (isStored(object) && object.indexes) || [];
}

export type MirroredTable = Table & { readonly mirror: NonNullable<Table['mirror']> };

export function isMirrored(object: CatalogObject | undefined): object is MirroredTable {
  return object?.kind === 'table' && object.mirror !== undefined;
}

/** What a pipe reads and writes. */
export type PipeEnds = Pick<Pipe, 'source' | 'load'> | Pick<MirrorPipe, 'source' | 'load'>;

export function isMirror<P extends PipeEnds>(pipe: P): pipe is Extract<P, { source: { kind: 'postgres' } }> {
  return pipe.source.kind === 'postgres';
}

/** The tables that a pipe writes, some of which may have been dropped. */
export function tableIdsOf(pipe: PipeEnds): readonly number[] {
  return isMirror(pipe) ? pipe.source.tableIds : [pipe.load.tableId];
}

/** Every key that is enforced here: the constraints, and then the unique indexes. A mirror's source enforces its key. */
export function uniqueKeys(table: StoredTable): UniqueKey[] {
  if (table.kind !== 'table' || table.mirror) return [];
  return [...keyConstraints(table), ...indexesOf(table).filter(({ unique }) => unique)];
}

/** The columns that are a key by themselves. The engine can find rows by each. */
export function uniqueColumnIds(table: StoredTable): number[] {
  return uniqueKeys(table).flatMap(({ columnIds }) => (columnIds.length === 1 ? columnIds : []));
}

/** The other columns that the engine keeps an index on. It reads through none of several columns, so each has its own. */
export function indexedColumnIds(table: StoredTable): number[] {
  const ids = new Set(indexesOf(table).flatMap(({ columnIds }) => columnIds));
  for (const id of ids.size > 0 ? uniqueColumnIds(table) : []) ids.delete(id);
  return [...ids];
}

/** A table without the indexes that use any of these columns. */
export function withoutIndexesOn<T extends StoredTable>(table: T, ids: readonly number[]): T {
  return {
    ...table,
    indexes: table.indexes?.filter(({ columnIds }) => !columnIds.some((id) => ids.includes(id))),
  };
}

export function lastColumnId(table: StoredTable): number {
  return table.lastColumnId ?? table.columns.length;
}

/** By id, the new form of each changed object, or undefined for one that is dropped. */
export type CatalogChanges = ReadonlyMap<number, CatalogObject | undefined>;

function nameKey(namespace: Namespace, schemaId: number | undefined, name: string): string {
  return `${namespace} ${schemaId ?? ''} ${name}`;
}

function indexNames(object: CatalogObject): string[] {
  return isFork(object) ? [] : indexesOf(object).map(({ name }) => nameKey('relation', object.schemaId, name));
}

function forkKey({ branchId, tableId }: Fork['fork']): string {
  return `fork ${branchId} ${tableId}`;
}

function needs(object: CatalogObject): readonly number[] {
  return object.schemaId === undefined ? object.dependsOn : [object.schemaId, ...object.dependsOn];
}

/** The roles that an object names. Each must exist, or a later role of that name would inherit its privileges. */
function rolesNamedBy(object: CatalogObject): string[] {
  const grants = [...(object.grants ?? []), ...(('futureGrants' in object && object.futureGrants) || [])];
  return [object.owner, ...grants.map(({ role }) => role), ...(object.kind === 'role' ? object.memberOf : [])];
}

/** Every object in one snapshot. A catalog is immutable, and a change gives a new one. */
export class Catalog {
  private readonly byId = new Map<number, CatalogObject>();
  private readonly byName = new Map<string, CatalogObject>();
  private readonly byIndexName = new Map<string, CatalogObject>();

  constructor(objects: Iterable<CatalogObject>) {
    for (const object of objects) {
      this.byId.set(object.id, object);
      const key = isFork(object)
        ? forkKey(object.fork)
        : nameKey(namespaceOf(object.kind), object.schemaId, object.name);
      this.byName.set(key, object);
      for (const name of indexNames(object)) this.byIndexName.set(name, object);
    }
  }

  find(id: number | undefined): CatalogObject | undefined {
    return id === undefined ? undefined : this.byId.get(id);
  }

  /** The connection of a volume, if the object is a volume that has one. */
  connectionOf(object: CatalogObject | undefined): CatalogObject | undefined {
    return object?.kind === 'volume' ? this.find(object.connectionId) : undefined;
  }

  /** An object that is known to exist, because another depends on it. */
  get<K extends Kind>(id: number, ...kinds: K[]): ObjectOf<K> {
    const object = this.byId.get(id);
    return present(kinds.some((kind) => kind === object?.kind) ? object : undefined, `object ${id}`) as ObjectOf<K>;
  }

  stored(id: number): StoredTable {
    return this.get(id, 'table', 'dynamic table');
  }

  named(namespace: Namespace, schemaId: number | undefined, name: string): CatalogObject | undefined {
    return this.byName.get(nameKey(namespace, schemaId, name));
  }

  /** The table that has the index of this name. No relation of that schema has the name too. */
  indexedBy(schemaId: number | undefined, name: string): StoredTable | undefined {
    const table = this.byIndexName.get(nameKey('relation', schemaId, name));
    return isStored(table) ? table : undefined;
  }

  get objects(): CatalogObject[] {
    return [...this.byId.values()];
  }

  /** Every object of these kinds, except forks. */
  all<K extends Kind>(...kinds: K[]): ObjectOf<K>[] {
    return this.objects.filter((object): object is ObjectOf<K> => kinds.includes(object.kind as K) && !isFork(object));
  }

  fork(branchId: number, tableId: number): Fork | undefined {
    const found = this.byName.get(forkKey({ branchId, tableId }));
    return isFork(found) ? found : undefined;
  }

  /** The forks of a table, or of a branch. */
  forks(id: number): Fork[] {
    return this.dependents(id).filter(isFork);
  }

  /** Every table that has rows on disk, forks and dropped ones included. */
  get physical(): StoredTable[] {
    return this.objects.flatMap((each) => (each.kind === 'dropped table' ? each.table : isStored(each) ? each : []));
  }

  dependents(id: number): CatalogObject[] {
    return [...this.byId.values()].filter((object) => needs(object).includes(id));
  }

  /** Whatever needs the object, directly or not, each before the things that it needs. */
  allDependents(id: number, found = new Set<CatalogObject>()): Set<CatalogObject> {
    for (const dependent of this.dependents(id)) {
      if (!found.has(dependent)) this.allDependents(dependent.id, found).add(dependent);
    }
    return found;
  }

  /** The stored tables that an object reads, looking through views. */
  sources(object: Pick<CatalogObject, 'dependsOn'>): StoredTable[] {
    const found = object.dependsOn.flatMap((id) => {
      const source = present(this.find(id));
      return isStored(source) ? [source] : this.sources(source);
    });
    return [...new Set(found)];
  }

  /** The cluster that runs an object's background work. */
  clusterOf(object: { readonly cluster: string }): Cluster {
    return this.get(this.named('vcluster', undefined, object.cluster)?.id ?? DEFAULT_CLUSTER.id, 'vcluster');
  }

  role(name: string): Role | undefined {
    const role = this.named('role', undefined, name);
    return role?.kind === 'role' ? role : undefined;
  }

  /** For a temporary object or its schema: that schema's name. */
  temporaryHome(object: CatalogObject): string | undefined {
    const schema = object.kind === 'schema' ? object.name : this.find(object.schemaId)?.name;
    return schema?.startsWith(TEMPORARY_PREFIX) ? schema : undefined;
  }

  schemaName(object: CatalogObject): string | undefined {
    return object.schemaId === undefined ? undefined : this.get(object.schemaId, 'schema').name;
  }

  /** The name for messages and system views. */
  fullName(object: CatalogObject): string {
    return this.spelled(object, labelName);
  }

  /** The name for a statement that a user may run. */
  sqlName(object: CatalogObject): string {
    return this.spelled(object, displayName);
  }

  private spelled(object: CatalogObject, spell: (name: string) => string): string {
    const volume = isDirectory(object) && this.find(object.volumeId);
    if (volume) return `DIRECTORY(VOLUME ${this.spelled(volume, spell)})`;
    const [schema, branch] = [this.schemaName(object), isFork(object) && this.find(object.fork.branchId)];
    const name = (schema === undefined ? '' : `${spell(schema)}.`) + spell(object.name);
    return branch ? `${name} AT BRANCH ${spell(branch.name)}` : name;
  }

  with(changes: CatalogChanges): Catalog {
    const objects = new Map(this.byId);
    for (const [id, object] of changes) {
      if (object) objects.set(id, object);
      else objects.delete(id);
    }
    return new Catalog(objects.values());
  }

  /** Applies changes that were made against `base`, unless something committed since then contradicts them. */
  rebase(changes: CatalogChanges, base: Catalog): Catalog {
    if (changes.size === 0) return this;
    const merged = this.with(changes);
    const objects = [...merged.byId.values()];
    const touched = [...changes].flatMap(([id, object]) => [id, ...(object?.dependsOn ?? [])]);
    const sound =
      touched.every((id) => this.find(id) === base.find(id)) &&
      // A table's new shape was checked only against the dependents that it had then.
      [...changes.keys()].every(
        (id) =>
          !isStored(base.find(id)) ||
          [...this.allDependents(id)].every((each) => each === base.find(each.id) || merged.temporaryHome(each)),
      ) &&
      merged.byName.size === objects.length &&
      merged.byIndexName.size === objects.flatMap(indexNames).length &&
      [...merged.byIndexName.keys()].every((name) => !merged.byName.has(name)) &&
      objects.every(
        (object) =>
          needs(object).every((id) => merged.byId.has(id)) &&
          rolesNamedBy(object).every((name) => name === EVERYONE || merged.role(name)),
      );
    if (!sound)
      throw new SqlError('serialization_failure', 'could not serialize access due to a concurrent change of schema');
    return merged;
  }
}
