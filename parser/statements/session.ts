/** Transaction control and settings. */

import { scalarValue } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import type { SessionStatement, TransactionModes } from '../tree/clauses.ts';

const LEVELS = ['repeatable read', 'read committed', 'read uncommitted'] as const;

/** As in Postgres, READ UNCOMMITTED means READ COMMITTED. */
function isolationOf(level: (typeof LEVELS)[number]): TransactionModes['isolation'] {
  return level === 'repeatable read' ? level : 'read committed';
}

function readModes(cursor: Cursor): TransactionModes {
  let modes: TransactionModes = {};
  while (!cursor.done) {
    if (cursor.accept('isolation level')) {
      cursor.refuse(['serializable'], 'isolation level ');
      modes = { ...modes, isolation: isolationOf(cursor.acceptAny(LEVELS) ?? cursor.fail('an isolation level')) };
    } else if (!cursor.acceptAny(['deferrable', 'not deferrable']))
      modes = { ...modes, readOnly: (cursor.acceptAny(['read only', 'read write']) ?? cursor.fail()) === 'read only' };
    cursor.accept(',');
  }
  return modes;
}

export function parseBegin(cursor: Cursor, verb: 'BEGIN' | 'START TRANSACTION'): SessionStatement {
  cursor.acceptAny(['transaction', 'work']);
  return { kind: 'begin', verb, ...readModes(cursor) };
}

function savepoint(cursor: Cursor, verb: 'SAVEPOINT' | 'RELEASE' | 'ROLLBACK'): SessionStatement {
  if (cursor.peek(1)) cursor.accept('savepoint');
  return { kind: 'savepoint', verb, name: cursor.identifier() };
}

export function parseSavepoint(cursor: Cursor): SessionStatement {
  return savepoint(cursor, cursor.accept('release') ? 'RELEASE' : 'SAVEPOINT');
}

export function parseEnd(cursor: Cursor, kind: 'commit' | 'rollback'): SessionStatement {
  cursor.acceptAny(['transaction', 'work']);
  if (kind === 'rollback' && cursor.accept('to')) return savepoint(cursor, 'ROLLBACK');
  cursor.refuse(['and chain', 'prepared'], `${kind.toUpperCase()} `);
  cursor.accept('and no chain');
  return { kind };
}

export function settingName(cursor: Cursor): string {
  if (cursor.accept('time zone')) return 'timezone';
  if (cursor.accept('transaction isolation level')) return 'transaction_isolation';
  return cursor.name().path.join('.').toLowerCase();
}

export function parseSet(cursor: Cursor): SessionStatement {
  if (cursor.accept('session authorization default')) return { kind: 'set', verb: 'SET', name: 'role', values: [] };
  cursor.refuse(['session authorization'], 'SET ');
  if (cursor.accept('transaction')) return { kind: 'begin', verb: 'SET', ...readModes(cursor) };
  if (cursor.accept('session characteristics as transaction'))
    return { kind: 'set modes', verb: 'SET', ...readModes(cursor) };
  const local = cursor.acceptAny(['session', 'local']) === 'local';
  const name = settingName(cursor);
  if (!cursor.acceptAny(['=', 'to']) && !['timezone', 'role', 'schema', 'names'].includes(name)) cursor.fail('= or TO');
  if (name === 'timezone' && cursor.accept('interval')) {
    const offset = cursor.string();
    cursor.acceptAny(['hour to minute', 'hour']);
    return { kind: 'set', verb: 'SET', name, local, values: [`interval ${offset}`] };
  }
  const level = name === 'transaction_isolation' && LEVELS.find((each) => each === cursor.peek()?.value.toLowerCase());
  if (level && cursor.next()) return { kind: 'begin', verb: 'SET', isolation: isolationOf(level) };
  const isDefault = cursor.accept('default') || (name === 'timezone' && cursor.accept('local'));
  return {
    kind: 'set',
    verb: 'SET',
    name: name === 'schema' ? 'search_path' : name === 'names' ? 'client_encoding' : name,
    local,
    values: isDefault ? [] : cursor.list(() => scalarValue(cursor)),
  };
}

export function parseReset(cursor: Cursor): SessionStatement {
  if (cursor.accept('session authorization')) return { kind: 'set', verb: 'RESET', name: 'role', values: [] };
  return { kind: 'set', verb: 'RESET', name: cursor.accept('all') ? undefined : settingName(cursor), values: [] };
}
