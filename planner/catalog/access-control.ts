/** Decides what a role may do, according to one version of the catalog. */
import { SqlError } from '../../parser/error.ts';
import { type Catalog, EVERYONE, tableIdsOf } from '../../storage/catalog/catalog.ts';
import type { CatalogObject, Kind, Privilege } from '../../storage/catalog/objects.ts';

/** The privileges that can be granted on each kind of object. Only the owner may do anything else. */
export const PRIVILEGES: Readonly<Partial<Record<Kind, readonly Privilege[]>>> = {
  database: ['CONNECT', 'CREATE', 'TEMPORARY'],
  schema: ['USAGE', 'CREATE'],
  table: ['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE'],
  view: ['SELECT'],
  'dynamic table': ['SELECT'],
  stream: ['SELECT', 'CONSUME'],
  volume: ['READ', 'WRITE'],
  connection: ['USAGE'],
  function: ['EXECUTE'],
};

export class AccessControl {
  readonly isSuperuser: boolean;
  /** The role itself, and all that it is a member of. */
  private readonly roles = new Set<string>();

  constructor(
    private readonly catalog: Catalog,
    readonly user: string,
    /** For someone who acts as `user`, the version at which they became able to. They may read no earlier history. */
    private readonly since = 0,
  ) {
    this.isSuperuser = catalog.role(user)?.superuser ?? false;
    if (catalog.role(user) || user === EVERYONE) this.roles.add(user).add(EVERYONE);
    for (const name of this.roles) for (const group of catalog.role(name)?.memberOf ?? []) this.roles.add(group);
  }

  isMemberOf(role: string): boolean {
    return this.roles.has(role);
  }

  actsAs(role: string): boolean {
    return this.isSuperuser || this.roles.has(role);
  }

  owns(object: CatalogObject): boolean {
    return this.actsAs(object.owner);
  }

  /** Whether the role has `privilege` on the object, or any privilege if none is named. */
  holds(object: CatalogObject, privilege?: Privilege): boolean {
    if (object.kind === 'table' && object.fork) return this.holds(this.catalog.stored(object.fork.tableId), privilege);
    if (object.kind === 'table' && object.volumeId)
      return this.holds(this.catalog.get(object.volumeId, 'volume'), 'READ');
    return (
      this.owns(object) ||
      (object.grants ?? []).some(
        (grant) => grant.privilege === (privilege ?? grant.privilege) && this.roles.has(grant.role),
      )
    );
  }

  /** Maps each role that `member` belongs to, to the version since which that membership has been unbroken. */
  private membershipDates(member: string): Map<string, number> {
    const dates = new Map<string, number>();
    const reach = (name: string, since: number): void => {
      if (dates.has(name) && since >= (dates.get(name) ?? 0)) return;
      dates.set(name, since);
      const { memberOf = [], joined = [] } = this.catalog.role(name) ?? {};
      for (const group of memberOf)
        reach(group, Math.max(since, joined.find(({ role }) => role === group)?.since ?? Infinity));
    };
    for (const name of [member, EVERYONE]) reach(name, 0);
    return dates;
  }

  /** The version since which the role has been able to act as another. */
  actsAsSince(role: string): number {
    if (this.isSuperuser || role === this.user) return this.since;
    return Math.max(this.since, this.membershipDates(this.user).get(role) ?? Infinity);
  }

  /** The version from which the role may read an object's past. It is Infinity without a SELECT that has committed. */
  readsSince(object: CatalogObject): number {
    if (object.kind === 'table' && object.fork) return this.readsSince(this.catalog.stored(object.fork.tableId));
    if (this.isSuperuser) return this.since;
    const dates = this.membershipDates(this.user);
    const ways = [
      { role: object.owner, since: object.pastSince ?? 0 },
      ...(object.grants ?? []).filter(({ privilege }) => privilege === 'SELECT'),
    ];
    const starts = ways.map(({ role, since = Infinity }) => Math.max(since, dates.get(role) ?? Infinity));
    return Math.max(this.since, Math.min(...starts));
  }

  /** Whether the `sys` views show the object. A pipe's errors quote its input, so it needs SELECT on its tables. */
  sees(object: CatalogObject): boolean {
    if (this.owns(object.kind === 'dropped table' ? object.table : object)) return true;
    if (object.kind === 'vcluster' || object.kind === 'branch') return true;
    const schema = this.catalog.find(object.schemaId);
    if (schema && !this.holds(schema, 'USAGE')) return false;
    if (object.kind !== 'pipe') return this.holds(object);
    const tables = tableIdsOf(object).map((id) => this.catalog.find(id));
    return tables.every((table) => table !== undefined && this.sees(table) && this.holds(table, 'SELECT'));
  }

  /** The error to raise if the role lacks the privilege, or undefined if it has it. */
  lacks(object: CatalogObject, privilege: Privilege, at?: number): SqlError | undefined {
    if (object.kind === 'table' && object.fork)
      return this.lacks(this.catalog.stored(object.fork.tableId), privilege, at);
    if (object.kind === 'table' && object.volumeId)
      return this.lacks(this.catalog.get(object.volumeId, 'volume'), 'READ', at);
    if (this.holds(object, privilege)) return undefined;
    return new SqlError('insufficient_privilege', `permission denied for ${object.kind} ${object.name}`, {
      at,
      hint: `Role ${this.user} needs ${privilege} on it, which its owner, ${object.owner}, can GRANT.`,
    });
  }

  require<T extends CatalogObject>(object: T, privilege: Privilege, at?: number): T {
    const error = this.lacks(object, privilege, at);
    if (error) throw error;
    return object;
  }

  requireOwner<T extends CatalogObject>(object: T): T {
    if (!this.owns(object))
      throw new SqlError('insufficient_privilege', `must be owner of ${object.kind} ${object.name}`);
    return object;
  }

  requireSuperuser(action: string, hint?: string): void {
    if (!this.isSuperuser) throw new SqlError('insufficient_privilege', `only a superuser may ${action}`, { hint });
  }

  requireRole(role: string): void {
    if (!this.actsAs(role)) throw new SqlError('insufficient_privilege', `permission denied to act as role "${role}"`);
  }
}
