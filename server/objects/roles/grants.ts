/** GRANT, REVOKE and ALTER DEFAULT PRIVILEGES. A grant is stored on its object, and a future grant on its schema. */

import { SqlError } from '../../../parser/error.ts';
import type { AccessStatement } from '../../../parser/tree/ddl.ts';
import { PRIVILEGES } from '../../../planner/catalog/access-control.ts';
import { type NameScope, resolve } from '../../../planner/catalog/names.ts';
import { DATABASE_ID, EVERYONE, namespaceOf } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, FutureGrant, ObjectOf, Privilege } from '../../../storage/catalog/objects.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { redefine } from './commands.ts';

type GrantStatement = Extract<AccessStatement, { kind: 'grant' }>;

const ON_RELATIONS: readonly Privilege[] = [...(PRIVILEGES.table ?? []), 'CONSUME'];

/** The privileges that the statement names, which must all be among those `possible`. */
function namedPrivileges(
  { privileges }: GrantStatement,
  possible: readonly Privilege[],
  on: string,
): readonly Privilege[] {
  const odd = privileges?.find((name) => !possible.some((each) => each === name));
  if (odd)
    throw new SqlError('invalid_grant_operation', `invalid privilege type ${odd} for ${on}`, {
      hint: `The privileges here are ${possible.join(', ')}.`,
    });
  return possible.filter((each) => privileges?.includes(each) ?? true);
}

class GrantEditor {
  private readonly roles: readonly string[];

  constructor(
    private readonly names: NameScope,
    private readonly statement: GrantStatement,
  ) {
    this.roles = statement.roles.map((name) =>
      name.path[0] === EVERYONE ? EVERYONE : resolve(names, name, 'role').name,
    );
  }

  private edited(
    old: readonly FutureGrant[] = [],
    privileges: readonly Privilege[],
    creators: readonly (string | undefined)[] = [undefined],
  ): FutureGrant[] {
    const others = old.filter(
      ({ role, privilege, creator }) =>
        !(this.roles.includes(role) && privileges.includes(privilege) && creators.includes(creator)),
    );
    if (this.statement.verb === 'REVOKE') return others;
    return [
      ...others,
      ...this.roles.flatMap((role) =>
        privileges.flatMap((privilege) => creators.map((creator) => ({ role, privilege, creator }))),
      ),
    ];
  }

  /** Grants or revokes those of the privileges that the object's kind has. */
  private on<T extends CatalogObject>(object: T, privileges: readonly Privilege[]): T {
    const own = privileges.filter((each) => PRIVILEGES[object.kind]?.includes(each));
    return { ...this.names.access.requireOwner(object), grants: this.edited(object.grants, own) };
  }

  private onTablesOf(schema: CatalogObject, privileges: readonly Privilege[]): CatalogObject[] {
    return this.names.catalog
      .dependents(schema.id)
      .flatMap((each) =>
        namespaceOf(each.kind) === 'relation' &&
        (this.statement.verb === 'GRANT' || each.grants?.some(({ role }) => this.roles.includes(role)))
          ? this.on(each, privileges)
          : [],
      );
  }

  private onFuture<T extends ObjectOf<'schema' | 'database'>>(
    home: T,
    privileges: readonly Privilege[],
    creators?: readonly string[],
  ): T {
    if (!creators) this.names.access.requireOwner(home);
    return { ...home, futureGrants: this.edited(home.futureGrants, privileges, creators) };
  }

  /** A table privilege on a schema covers its present and future tables, and granting one also grants USAGE. */
  private onSchema(schema: ObjectOf<'schema'>): CatalogObject[] {
    const { statement } = this;
    const own = PRIVILEGES.schema ?? [];
    const named = namedPrivileges(
      statement,
      statement.privileges || statement.verb === 'REVOKE' ? [...own, ...ON_RELATIONS] : own,
      'schema',
    );
    const inside = named.filter((each) => !own.includes(each));
    if (inside.length === 0) return [this.on(schema, named)];
    return [
      this.onFuture(this.on(schema, statement.verb === 'GRANT' ? [...named, 'USAGE'] : named), inside),
      ...this.onTablesOf(schema, inside),
    ];
  }

  changes(): CatalogObject[] {
    const { names, statement } = this;
    const { kind, names: written, creators } = statement.on;
    const schemas = (): ObjectOf<'schema'>[] => written.map((name) => resolve(names, name, 'schema'));
    const onTables = (): readonly Privilege[] => namedPrivileges(statement, ON_RELATIONS, 'table');
    switch (kind) {
      case 'schema':
        return schemas().flatMap((schema) => this.onSchema(schema));
      case 'all':
        return schemas().flatMap((schema) => this.onTablesOf(schema, onTables()));
      case 'future':
        return schemas().map((schema) => this.onFuture(schema, onTables()));
      case 'default': {
        const makers = creators?.map((name) => resolve(names, name, 'role').name) ?? [names.access.user];
        for (const maker of makers) names.access.requireRole(maker);
        const homes = written.length > 0 ? schemas() : [names.catalog.get(DATABASE_ID, 'database')];
        return homes.map((home) => this.onFuture(home, onTables(), makers));
      }
      default:
        return written.map((name) => {
          const object =
            kind === 'table'
              ? resolve(names, name, kind, 'dynamic table', 'view', 'stream')
              : resolve(names, name, kind);
          return this.on(object, namedPrivileges(statement, PRIVILEGES[object.kind] ?? [], object.kind));
        });
    }
  }
}

export async function grant(context: StatementContext, statement: GrantStatement): Promise<Completion> {
  await redefine(context, (names) => new GrantEditor(names, statement).changes());
  return { tag: statement.on.kind === 'default' ? 'ALTER DEFAULT PRIVILEGES' : statement.verb };
}
