/** Transaction control and settings. */
import { scalarValue } from './clauses.ts';
import type { Cursor } from './cursor.ts';
import type { SessionStatement } from './statement.ts';

export function parseBegin(cursor: Cursor): SessionStatement {
  cursor.acceptAny(['transaction', 'work']);
  let readOnly = false;
  while (!cursor.done) {
    if (cursor.accept('isolation level')) {
      cursor.refuse(['serializable'], 'isolation level ');
      // Every transaction reads one snapshot, which gives all that these levels promise.
      if (!cursor.acceptAny(['repeatable read', 'read committed', 'read uncommitted']))
        cursor.fail('an isolation level');
    } else readOnly = (cursor.acceptAny(['read only', 'read write']) ?? cursor.fail()) === 'read only';
    cursor.accept(',');
  }
  return { kind: 'begin', readOnly };
}

export function parseEnd(cursor: Cursor, kind: 'commit' | 'rollback'): SessionStatement {
  cursor.acceptAny(['transaction', 'work']);
  cursor.refuse(['to', 'and chain', 'prepared'], `${kind.toUpperCase()} `);
  return { kind };
}

export function settingName(cursor: Cursor): string {
  if (cursor.accept('time zone')) return 'timezone';
  if (cursor.accept('transaction isolation level')) return 'transaction_isolation';
  return cursor.name().path.join('.').toLowerCase();
}

export function parseSet(cursor: Cursor): SessionStatement {
  cursor.refuse(['local', 'transaction', 'session characteristics', 'session authorization', 'role'], 'SET ');
  cursor.accept('session');
  const name = settingName(cursor);
  if (!cursor.acceptAny(['=', 'to']) && name !== 'timezone') cursor.fail('= or TO');
  return {
    kind: 'set',
    verb: 'SET',
    name,
    values: cursor.accept('default') ? [] : cursor.list(() => scalarValue(cursor)),
  };
}

export function parseReset(cursor: Cursor): SessionStatement {
  return { kind: 'set', verb: 'RESET', name: cursor.accept('all') ? undefined : settingName(cursor), values: [] };
}
