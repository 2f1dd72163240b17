/** CREATE, ALTER and DROP ROLE, and membership of roles. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import type { RoleAttributes } from '../../../parser/tree/ddl.ts';
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import { lookUp, type NameScope, notFound, resolve } from '../../../planner/catalog/names.ts';
import { ADMINISTRATOR, EVERYONE } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, FutureGrant, Role, Table } from '../../../storage/catalog/objects.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { Settings } from '../../execution/settings.ts';
import { create } from '../ddl/create.ts';
import { checkNoDependents } from '../ddl/dependents.ts';
import type { DdlContext, StatementOf } from '../object-type.ts';
import { readVerifier, verifierFor, verifierText } from './scram.ts';

/** Stores the new form of each object that `change` gives. */
export async function redefine(
  { transaction, names, isAlone }: StatementContext,
  change: (names: NameScope) => readonly CatalogObject[],
): Promise<void> {
  const { changed } = await transaction.prepare((catalog) => {
    const changed = change(names(catalog));
    // A role's settings and defaults are stored on objects that others own, which an open block would keep locked.
    const foreign = !isAlone && changed.find((object) => !names(catalog).access.owns(object));
    if (foreign)
      throw new SqlError(
        'active_sql_transaction',
        `only a superuser or an owner can change ${foreign.kind} ${foreign.name} inside a transaction block`,
      );
    return { changed, locks: changed.map(redefining) };
  });
  for (const object of changed) transaction.define(object.id, object);
}

/** psql's \password sends the verifier, so that the password never travels. */
function verifierOf(password: string): string | undefined {
  if (/^md5[\da-f]{32}$/.test(password))
    throw unsupported('an MD5 password', { hint: 'Give the password itself, or its SCRAM verifier.' });
  return password ? verifierText(readVerifier(password) ?? verifierFor(password)) : undefined;
}

function withAttributes(
  names: NameScope,
  role: Role,
  { login = role.login, superuser = role.superuser, password, memberOf = [] }: RoleAttributes,
): Role {
  const groups = memberOf.map((name) => resolve(names, name, 'role').name);
  const loop = groups.find((group) => new AccessControl(names.catalog, group).isMemberOf(role.name));
  if (loop) throw new SqlError('invalid_grant_operation', `role "${loop}" is a member of role "${role.name}"`);
  return {
    ...role,
    login,
    superuser,
    verifier: password === undefined ? role.verifier : verifierOf(password),
    memberOf: [...new Set([...role.memberOf, ...groups])],
  };
}

export async function createRole(context: DdlContext, statement: StatementOf<'create role'>): Promise<Completion> {
  await create(context, statement, 'role', (catalog, identity) => {
    const { name } = identity;
    if ([EVERYONE, 'none', 'current_user', 'current_role', 'session_user'].includes(name) || name.startsWith('pg_'))
      throw new SqlError('reserved_name', `role name "${name}" is reserved`, { at: statement.name.at });
    const role: Role = {
      kind: 'role',
      ...identity,
      owner: ADMINISTRATOR,
      login: false,
      superuser: false,
      memberOf: [],
      dependsOn: [],
    };
    return { object: withAttributes(context.names(catalog), role, statement.attributes) };
  });
  return { tag: 'CREATE ROLE' };
}

function withSetting(role: Role, { name, values }: NonNullable<StatementOf<'alter role'>['setting']>): Role {
  const kept = Object.entries(role.settings ?? {}).filter(([each]) => name !== undefined && each !== name);
  const added =
    name !== undefined && values.length > 0 ? [[name, new Settings().withList(name, values).show(name).value]] : [];
  return { ...role, settings: Object.fromEntries([...kept, ...added]) };
}

/** A role may change its own password and settings. */
export async function alterRole(
  context: StatementContext,
  { name, attributes, setting }: StatementOf<'alter role'>,
): Promise<Completion> {
  await redefine(context, (names) => {
    const role = resolve(names, name, 'role');
    if (role.name !== context.user || Object.keys(attributes).some((each) => each !== 'password'))
      names.access.requireSuperuser('make this change to a role');
    if (role.name === ADMINISTRATOR && Object.keys(attributes).length > 0)
      throw unsupported(`changing the role ${ADMINISTRATOR}`, {
        hint: 'PENSTOCK_PASSWORD sets its password when the server starts.',
      });
    return [setting ? withSetting(role, setting) : withAttributes(names, role, attributes)];
  });
  return { tag: 'ALTER ROLE' };
}

export async function changeMembership(
  context: StatementContext,
  { verb, groups, roles }: StatementOf<'membership'>,
): Promise<Completion> {
  for (const name of roles)
    await redefine(context, (names) => {
      names.access.requireSuperuser(`${verb.toLowerCase()} a role`);
      const role = resolve(names, name, 'role');
      if (verb === 'GRANT') return [withAttributes(names, role, { memberOf: groups })];
      const left = groups.map((group) => resolve(names, group, 'role').name);
      return [{ ...role, memberOf: role.memberOf.filter((group) => !left.includes(group)) }];
    });
  return { tag: `${verb} ROLE` };
}

/** Returns the object with every mention of the role removed, or nothing if it had none. */
function withoutRole(object: CatalogObject, name: string): CatalogObject[] {
  if (object.kind === 'dropped table') {
    const [table = object.table] = withoutRole(object.table, name) as Table[];
    return table === object.table && table.owner !== name
      ? []
      : [{ ...object, table: { ...table, owner: table.owner === name ? ADMINISTRATOR : table.owner } }];
  }
  const stays = ({ role, creator }: FutureGrant): boolean => role !== name && creator !== name;
  const changed = {
    ...object,
    ...(object.grants && { grants: object.grants.filter(stays) }),
    ...('futureGrants' in object && { futureGrants: object.futureGrants?.filter(stays) }),
    ...(object.kind === 'role' && { memberOf: object.memberOf.filter((group) => group !== name) }),
  };
  return JSON.stringify(changed) === JSON.stringify(object) ? [] : [changed];
}

/** A role's privileges are dropped with it. The objects that it owns must first be dropped or given away. */
export async function dropRoles(
  context: StatementContext,
  { names: written, ifExists }: StatementOf<'drop role'>,
): Promise<Completion> {
  for (const name of written) {
    let role: CatalogObject | undefined;
    await redefine(context, (names) => {
      const { catalog, access } = names;
      access.requireSuperuser('drop a role');
      role = lookUp(names, name, 'role');
      if (!role && !ifExists) throw notFound(names, name, 'role');
      if (!role) return [];
      const doomed = role.name;
      if ([ADMINISTRATOR, context.user, context.login].includes(doomed))
        throw new SqlError('object_in_use', `role "${doomed}" is in use, and cannot be dropped`);
      const owned = catalog.objects.filter(({ owner }) => owner === doomed);
      checkNoDependents(
        catalog,
        `drop role ${doomed}`,
        owned,
        'Drop those, or give them away with ALTER ... OWNER TO.',
      );
      return [role, ...catalog.objects.flatMap((object) => withoutRole(object, doomed))];
    });
    if (role) context.transaction.define(role.id, undefined);
    else context.notice(`role "${name.path.join('.')}" does not exist, skipping`);
  }
  return { tag: 'DROP ROLE' };
}
