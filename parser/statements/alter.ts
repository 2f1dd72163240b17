/** What follows the name in ALTER. */

import { unsupported } from '../error.ts';
import { parseExpr } from '../queries/queries.ts';
import { columnName, option, optionList, trailingOptions } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { parseColumnType } from '../syntax/types.ts';
import type { ColumnName } from '../tree/clauses.ts';
import type { Alteration, Constraint, ObjectKind } from '../tree/ddl.ts';
import { roleName } from './access.ts';
import { columnDefinition, exprText, parseConstraint, startsConstraint, wholeNumber } from './constraints.ts';
import { pipeDefinition } from './ingestion.ts';

async function alteredColumn(cursor: Cursor, column: ColumnName): Promise<Alteration> {
  if (cursor.accept('comment')) return { kind: 'comment', column, comment: cursor.string() };
  if (cursor.accept('set default')) return { kind: 'set default', column, value: await exprText(cursor.until(',')) };
  if (cursor.accept('drop default')) return { kind: 'set default', column };
  const nullness = cursor.acceptAny(['set not null', 'drop not null']);
  if (nullness) return { kind: 'set not null', column, notNull: nullness === 'set not null' };
  if (cursor.acceptAny(['restart with', 'restart']))
    return { kind: 'restart', column, start: cursor.done || cursor.sees(',') ? undefined : wholeNumber(cursor) };
  if (!cursor.acceptAny(['type', 'set data type'])) throw unsupported('this form of ALTER COLUMN', { at: cursor.at });
  return {
    kind: 'retype column',
    column,
    ...parseColumnType(cursor),
    using: cursor.accept('using') ? await parseExpr(cursor.until(',')) : undefined,
  };
}

async function tableChange(cursor: Cursor): Promise<Alteration | undefined> {
  const verb = cursor.acceptAny(['add', 'drop', 'rename', 'alter', 'change']);
  if (!verb) return undefined;
  if (verb === 'add' && startsConstraint(cursor))
    return {
      kind: 'add constraint',
      constraint: (await parseConstraint(cursor)) ?? cursor.fail('PRIMARY KEY, UNIQUE or CHECK'),
    };
  if (verb !== 'drop') cursor.refuse(['constraint'], `${verb.toUpperCase()} `);
  const isConstraint = cursor.acceptAny(['constraint', 'column']) === 'constraint';
  if (verb === 'add') {
    const lenient = cursor.accept('if not exists');
    const constraints: Constraint[] = [];
    const column = await columnDefinition(cursor, constraints);
    return { kind: 'add column', column, lenient, constraints };
  }
  const lenient = verb === 'drop' && cursor.accept('if exists');
  const column = columnName(cursor);
  if (verb === 'drop') {
    const cascade = cursor.acceptAny(['cascade', 'restrict']) === 'cascade';
    return isConstraint
      ? { kind: 'drop constraint', name: column, lenient }
      : { kind: 'drop column', column, lenient, cascade };
  }
  if (verb !== 'rename') return alteredColumn(cursor, column);
  cursor.expect('to');
  return { kind: 'rename column', column, name: cursor.identifier() };
}

export async function parseAlteration(cursor: Cursor, kind: ObjectKind): Promise<Alteration> {
  const verb = cursor.acceptAny(['suspend', 'pause', 'resume']);
  if (verb && kind === 'vcluster') cursor.accept('force');
  if (verb) return { kind: verb === 'resume' ? verb : 'suspend' };
  // Any change to a cluster stops the jobs that are running on it.
  if (kind === 'vcluster' && cursor.accept('cancel all jobs')) return { kind: 'set', options: [] };
  if (cursor.accept('rename to')) return { kind: 'rename', name: cursor.name() };
  if (cursor.accept('owner to')) return { kind: 'owner', role: roleName(cursor) };
  if (cursor.accept('set schema')) return { kind: 'move', schema: cursor.name() };
  if (cursor.accept('unset properties')) {
    const at = cursor.at;
    return {
      kind: 'unset',
      options: cursor.parenthesized(() => ({ name: cursor.next().value.toLowerCase(), value: '', at })),
    };
  }
  if (kind === 'pipe' && (cursor.sees('as') || cursor.sees('dedupe_lookback_period')))
    return { kind: 'copy', ...(await pipeDefinition(cursor)) };
  if (kind === 'pipe' && cursor.seesAny(['add table', 'drop table']))
    throw unsupported('this form of ALTER PIPE', {
      at: cursor.at,
      hint: 'Give the whole new list, with ALTER PIPE ... AS COPY INTO SCHEMA ... FROM READ_POSTGRES(...).',
    });
  const change = kind === 'table' || kind === 'dynamic table' ? await tableChange(cursor) : undefined;
  if (change) return change;
  cursor.refuse(['refresh', 'replay', 'as'], `ALTER ${kind.toUpperCase()} ... `);
  cursor.expect('set');
  return {
    kind: 'set',
    options: cursor.accept('properties')
      ? optionList(cursor)
      : [option(cursor), ...(cursor.accept(',') || !cursor.done ? trailingOptions(cursor) : [])],
  };
}
