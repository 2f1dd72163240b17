/** What follows the name in ALTER. */
import { columnName, option, optionList, trailingOptions } from './clauses.ts';
import type { Cursor } from './cursor.ts';
import { unsupported } from './error.ts';
import { pipeDefinition } from './ingestion.ts';
import type { Alteration, ObjectKind } from './statement.ts';
import { columnDefinition } from './tables.ts';
import { parseType, printType } from './types.ts';

async function columnChange(cursor: Cursor): Promise<Alteration | undefined> {
  const verb = cursor.acceptAny(['add', 'drop', 'rename', 'alter', 'change']);
  if (!verb) return undefined;
  if (!cursor.accept('column'))
    cursor.refuse(['constraint', 'primary key', 'unique', 'check', 'foreign key'], `${verb.toUpperCase()} `);
  if (verb === 'add') {
    const lenient = cursor.accept('if not exists');
    const keys: never[] = [];
    const column = await columnDefinition(cursor, keys);
    if (keys.length > 0) throw unsupported('adding a primary key', { at: column.at });
    return { kind: 'add column', column, lenient };
  }
  const lenient = verb === 'drop' && cursor.accept('if exists');
  const column = columnName(cursor);
  if (verb === 'drop') return { kind: 'drop column', column, lenient };
  if (verb === 'rename') {
    cursor.expect('to');
    return { kind: 'rename column', column, name: cursor.identifier() };
  }
  if (cursor.accept('comment')) return { kind: 'comment column', column, comment: cursor.string() };
  if (!cursor.acceptAny(['type', 'set data type'])) throw unsupported('this form of ALTER COLUMN', { at: cursor.at });
  const type = printType(parseType(cursor));
  cursor.refuse(['using'], 'ALTER COLUMN ... ');
  return { kind: 'retype column', column, type };
}

export async function parseAlteration(cursor: Cursor, kind: ObjectKind): Promise<Alteration> {
  const verb = cursor.acceptAny(['suspend', 'pause', 'resume']);
  if (verb && kind === 'vcluster') cursor.accept('force');
  if (verb) return { kind: verb === 'resume' ? verb : 'suspend' };
  // Any change to a cluster stops the jobs that are running on it.
  if (kind === 'vcluster' && cursor.accept('cancel all jobs')) return { kind: 'set', options: [] };
  if (cursor.accept('rename to')) return { kind: 'rename', name: cursor.name() };
  if (cursor.accept('unset properties')) {
    const at = cursor.at;
    return {
      kind: 'unset',
      options: cursor.parenthesized(() => ({ name: cursor.next().value.toLowerCase(), value: '', at })),
    };
  }
  if (kind === 'pipe' && (cursor.sees('as') || cursor.sees('dedupe_lookback_period')))
    return { kind: 'copy', ...(await pipeDefinition(cursor)) };
  const change = kind === 'table' || kind === 'dynamic table' ? await columnChange(cursor) : undefined;
  if (change) return change;
  cursor.refuse(['owner', 'refresh', 'replay', 'publish', 'as', 'set schema'], `ALTER ${kind.toUpperCase()} ... `);
  cursor.expect('set');
  return {
    kind: 'set',
    options: cursor.accept('properties')
      ? optionList(cursor)
      : [option(cursor), ...(cursor.accept(',') || !cursor.done ? trailingOptions(cursor) : [])],
  };
}
