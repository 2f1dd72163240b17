/** Transaction control and settings. */
import { scalarValue } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import type { SessionStatement } from '../tree/clauses.ts';

/** Whether a list of transaction modes says READ ONLY; undefined if it says neither. */
function readModes(cursor: Cursor): boolean | undefined {
  let readOnly: boolean | undefined;
  while (!cursor.done) {
    if (cursor.accept('isolation level')) {
      cursor.refuse(['serializable'], 'isolation level ');
      // Every transaction reads one snapshot, which gives all that these levels promise.
      if (!cursor.acceptAny(['repeatable read', 'read committed', 'read uncommitted']))
        cursor.fail('an isolation level');
    } else if (!cursor.acceptAny(['deferrable', 'not deferrable']))
      readOnly = (cursor.acceptAny(['read only', 'read write']) ?? cursor.fail()) === 'read only';
    cursor.accept(',');
  }
  return readOnly;
}

export function parseBegin(cursor: Cursor, verb: 'BEGIN' | 'START TRANSACTION'): SessionStatement {
  cursor.acceptAny(['transaction', 'work']);
  return { kind: 'begin', verb, readOnly: readModes(cursor) };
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
  if (cursor.accept('transaction')) return { kind: 'begin', verb: 'SET', readOnly: readModes(cursor) };
  if (cursor.accept('session characteristics as transaction')) {
    const readOnly = readModes(cursor);
    return readOnly === undefined
      ? { kind: 'set', verb: 'SET', name: 'default_transaction_isolation', values: [] }
      : { kind: 'set', verb: 'SET', name: 'default_transaction_read_only', values: [String(readOnly)] };
  }
  const local = cursor.acceptAny(['session', 'local']) === 'local';
  const name = settingName(cursor);
  if (!cursor.acceptAny(['=', 'to']) && !['timezone', 'role', 'schema', 'names'].includes(name)) cursor.fail('= or TO');
  if (name === 'timezone' && cursor.accept('interval')) {
    const offset = cursor.string();
    cursor.acceptAny(['hour to minute', 'hour']);
    return { kind: 'set', verb: 'SET', name, local, values: [`interval ${offset}`] };
  }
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
