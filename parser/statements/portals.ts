/** PREPARE, EXECUTE, cursors and DISCARD. */

import { unsupported } from '../error.ts';
import { optionList } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { parseType, printType } from '../syntax/types.ts';
import type { PortalStatement } from '../tree/statement.ts';
import { parseRowQuery } from './catalog-queries.ts';
import { exprList, parseDml, startsDml } from './dml.ts';

/** The highest n of any `$n` in the rest of `cursor`. */
export function countParameters(cursor: Cursor): number {
  let most = 0;
  for (let ahead = 0, token = cursor.peek(); token; token = cursor.peek(++ahead))
    if (token.kind === 'parameter') most = Math.max(most, Number(token.value.slice(1)));
  return most;
}

async function prepare(cursor: Cursor): Promise<PortalStatement> {
  cursor.refuse(['transaction'], 'PREPARE ');
  const name = cursor.identifier();
  const types = cursor.sees('(') ? cursor.parenthesized(() => printType(parseType(cursor))) : [];
  cursor.expect('as');
  const parameterCount = Math.max(types.length, countParameters(cursor));
  return {
    kind: 'prepare',
    name,
    types,
    parameterCount,
    statement: startsDml(cursor) ? await parseDml(cursor) : await parseRowQuery(cursor.rest()),
  };
}

async function declare(cursor: Cursor): Promise<PortalStatement> {
  const name = cursor.identifier();
  let binary = false;
  while (!cursor.accept('cursor')) {
    cursor.refuse(['scroll'], 'a cursor with ');
    if (cursor.accept('binary')) binary = true;
    else if (!cursor.acceptAny(['no scroll', 'insensitive', 'asensitive'])) cursor.fail('CURSOR');
  }
  const hold = cursor.acceptAny(['with hold', 'without hold']) === 'with hold';
  cursor.expect('for');
  const query = await parseRowQuery(cursor.until('for read only'));
  cursor.accept('for read only');
  return { kind: 'declare', name, binary, hold, query };
}

function fetch(cursor: Cursor, verb: 'FETCH' | 'MOVE'): PortalStatement {
  const { at } = cursor;
  const hasDirection = cursor.peek(1) !== undefined;
  if (hasDirection && cursor.acceptAny(['prior', 'first', 'last', 'absolute', 'relative', 'backward', '-']))
    throw unsupported(`${verb} in any direction but forward`, { at });
  if (hasDirection) cursor.acceptAny(['next', 'forward']);
  const count = cursor.accept('all') ? Infinity : cursor.peek()?.kind === 'number' ? cursor.integer() : 1;
  if (count === 0) throw unsupported(`${verb} 0`, { at });
  cursor.acceptAny(['from', 'in']);
  return {
    kind: 'fetch',
    verb,
    count,
    name: cursor.identifier(),
    options: cursor.accept('with') ? optionList(cursor) : [],
  };
}

/** Parses a statement about prepared statements or cursors. Undefined for any other statement. */
export async function parsePortalStatement(cursor: Cursor): Promise<PortalStatement | undefined> {
  const verb = cursor.acceptAny([
    'prepare',
    'execute',
    'deallocate prepare',
    'deallocate',
    'declare',
    'fetch',
    'move',
    'close',
    'discard',
    'unlisten',
  ]);
  switch (verb) {
    case 'prepare':
      return prepare(cursor);
    case 'execute':
      return { kind: 'execute', name: cursor.identifier(), args: cursor.sees('(') ? await exprList(cursor) : [] };
    case 'deallocate prepare':
    case 'deallocate':
    case 'close':
      return {
        kind: verb === 'close' ? verb : 'deallocate',
        name: cursor.accept('all') ? undefined : cursor.identifier(),
      };
    case 'declare':
      return declare(cursor);
    case 'fetch':
    case 'move':
      return fetch(cursor, verb === 'fetch' ? 'FETCH' : 'MOVE');
    case 'discard': {
      const what = cursor.acceptAny(['all', 'plans', 'sequences', 'temp', 'temporary']) ?? cursor.fail('ALL');
      return { kind: 'discard', tag: `DISCARD ${what.replace('orary', '').toUpperCase()}` };
    }
    // Connection pools send UNLISTEN when they release a connection. There is no LISTEN, so it does nothing.
    case 'unlisten':
      if (!cursor.accept('*')) cursor.identifier();
      return { kind: 'discard', tag: 'UNLISTEN' };
    default:
      return undefined;
  }
}
