/** Roles and privileges. */

import { SqlError, unsupported } from '../error.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { isIdentifier } from '../syntax/lexer.ts';
import type { AccessStatement, GrantTarget, ObjectKind, RoleAttributes } from '../tree/ddl.ts';
import type { Name } from '../tree/query.ts';
import { parseParameters } from './automation.ts';
import { parseReset, parseSet } from './session.ts';

const TARGETS: Readonly<Record<string, ObjectKind | 'database'>> = {
  'table stream': 'stream',
  'dynamic table': 'table',
  'materialized view': 'table',
  'storage connection': 'connection',
  table: 'table',
  view: 'table',
  stream: 'stream',
  schema: 'schema',
  volume: 'volume',
  connection: 'connection',
  database: 'database',
  function: 'function',
};
/** Attributes that every role already has, and that are accepted and ignored. */
const GIVENS = ['inherit', 'nocreatedb', 'nocreaterole', 'noreplication', 'nobypassrls', 'connection limit - 1'];
const LACKING = ['noinherit', 'createdb', 'createrole', 'replication', 'bypassrls', 'connection limit', 'valid until'];

export function roleName(cursor: Cursor): Name {
  if (isIdentifier(cursor.peek(1))) cursor.acceptAny(['group', 'role']);
  return { at: cursor.at, path: [cursor.identifier()] };
}

function roleNames(cursor: Cursor): Name[] {
  return cursor.list(() => roleName(cursor));
}

function attributes(cursor: Cursor): RoleAttributes {
  let all: RoleAttributes = {};
  const add = (more: RoleAttributes): void => {
    if (Object.keys(more).some((name) => name in all))
      throw new SqlError('syntax_error', 'conflicting or redundant options', { at: cursor.peek(-1)?.start });
    all = { ...all, ...more };
  };
  cursor.accept('with');
  while (!cursor.done) {
    if (cursor.acceptAny(GIVENS)) continue;
    cursor.refuse([...LACKING, 'admin', 'rename'], 'a role with ');
    const word = cursor.acceptAny(['login', 'nologin', 'superuser', 'nosuperuser']);
    if (word) add({ [word.replace(/^no/, '')]: !word.startsWith('no') });
    else if (cursor.acceptAny(['in role', 'in group'])) add({ memberOf: roleNames(cursor) });
    else if (!cursor.acceptAny(['password', 'encrypted password']))
      cursor.fail('LOGIN, PASSWORD, SUPERUSER or IN ROLE');
    else if (cursor.accept('null')) add({ password: '' });
    // A password in the wrong kind of quotes must not be echoed.
    else if (cursor.peek()?.kind === 'string') add({ password: cursor.string() });
    else throw new SqlError('syntax_error', 'a password is written in single quotes', { at: cursor.at });
  }
  return all;
}

function privileges(cursor: Cursor): string[] | undefined {
  if (cursor.acceptAny(['all privileges', 'all'])) return undefined;
  return cursor.list(() => {
    const name = cursor.identifier().toUpperCase();
    if (cursor.sees('('))
      throw unsupported('a privilege on single columns', { at: cursor.at, hint: 'Grant it on a view of them.' });
    return name === 'TEMP' ? 'TEMPORARY' : name;
  });
}

function target(cursor: Cursor): GrantTarget {
  cursor.refuse(['all sequences', 'all functions', 'all routines', 'sequence'], 'a privilege on ');
  const which = cursor.acceptAny(['all tables in schema', 'future tables in schema']);
  if (which) return { kind: which.startsWith('all') ? 'all' : 'future', names: cursor.list(() => cursor.name()) };
  const isName = (words: string): boolean =>
    ['to', 'from', ',', '.'].includes(cursor.peek(words.split(' ').length)?.value ?? '');
  const spelling = Object.keys(TARGETS).find((words) => !isName(words) && cursor.accept(words));
  const names = cursor.list(() => cursor.name());
  if (spelling === 'function') parseParameters(cursor);
  return { kind: TARGETS[spelling ?? 'table'] ?? 'table', names };
}

function grantees(cursor: Cursor, verb: 'GRANT' | 'REVOKE'): Name[] {
  cursor.expect(verb === 'GRANT' ? 'to' : 'from');
  const roles = roleNames(cursor);
  cursor.refuse(['with grant option', 'with admin option', 'granted by']);
  // Only owners can grant, so no privilege depends on another and CASCADE changes nothing.
  if (verb === 'REVOKE') cursor.acceptAny(['cascade', 'restrict']);
  return roles;
}

function grant(cursor: Cursor, defaults?: Omit<GrantTarget, 'kind'>): AccessStatement {
  const verb =
    (cursor.acceptAny(['grant', 'revoke']) ?? cursor.fail('GRANT or REVOKE')) === 'grant' ? 'GRANT' : 'REVOKE';
  cursor.refuse(['grant option for', 'admin option for']);
  const ahead = cursor.fork();
  ahead.until('on');
  if (ahead.done) return { kind: 'membership', verb, groups: roleNames(cursor), roles: grantees(cursor, verb) };
  const named = privileges(cursor);
  cursor.expect('on');
  if (defaults) cursor.refuse(['sequences', 'functions', 'routines', 'types', 'schemas'], 'a default privilege on ');
  if (defaults) cursor.expect('tables');
  const on: GrantTarget = defaults ? { kind: 'default', ...defaults } : target(cursor);
  return { kind: 'grant', verb, privileges: named, on, roles: grantees(cursor, verb) };
}

function defaultPrivileges(cursor: Cursor): AccessStatement {
  const creatorsOf = (): Name[] | undefined =>
    cursor.acceptAny(['for role', 'for user']) ? roleNames(cursor) : undefined;
  const first = creatorsOf();
  const names = cursor.accept('in schema') ? cursor.list(() => cursor.name()) : [];
  return grant(cursor, { names, creators: first ?? creatorsOf() });
}

/** Parses a statement about roles or privileges. Undefined for any other statement. */
export function parseAccess(cursor: Cursor): AccessStatement | undefined {
  if (cursor.sees('grant') || cursor.sees('revoke')) return grant(cursor);
  if (cursor.accept('alter default privileges')) return defaultPrivileges(cursor);
  const creates = cursor.acceptAny(['create role', 'create user', 'create group']);
  if (creates) {
    const head = { ifNotExists: cursor.accept('if not exists'), orReplace: false, name: cursor.name() };
    return { kind: 'create role', ...head, attributes: { login: creates === 'create user', ...attributes(cursor) } };
  }
  if (cursor.acceptAny(['drop role', 'drop user', 'drop group']))
    return { kind: 'drop role', ifExists: cursor.accept('if exists'), names: roleNames(cursor) };
  if (!cursor.acceptAny(['alter role', 'alter user'])) return undefined;
  const name = cursor.name();
  const { at } = cursor;
  const setting = cursor.accept('set') ? parseSet(cursor) : cursor.accept('reset') ? parseReset(cursor) : undefined;
  if (setting && (setting.kind !== 'set' || setting.local)) throw unsupported('this setting for a role', { at });
  return { kind: 'alter role', name, setting, attributes: attributes(cursor) };
}
