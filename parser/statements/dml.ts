/** The outlines of INSERT, UPDATE, DELETE, MERGE and TRUNCATE. */

import { SqlError, unsupported } from '../error.ts';
import { parseExpr, parseFrom, parseItems, parseQuery, parseWith } from '../queries/queries.ts';
import { columnList, columnName } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { targetName } from '../syntax/time-travel.ts';
import type {
  Assignment,
  Conflict,
  Dml,
  DmlTarget,
  Insert,
  Merge,
  MergeAction,
  MergeClause,
  Modify,
} from '../tree/dml.ts';
import type { Cte, Expr } from '../tree/query.ts';
import type { Statement } from '../tree/statement.ts';
import { mapInTurn } from '../tree/walk.ts';

const VERBS = ['insert into', 'update', 'delete from', 'merge into'] as const;
const QUERY_IN_BRACKETS = ['( select', '( with', '( values', '( from', '( table', '( ('];

function target(cursor: Cursor, follows: readonly string[]): DmlTarget {
  cursor.accept('only');
  const name = targetName(cursor);
  const hasAlias = cursor.accept('as') || !(cursor.done || cursor.seesAny(follows));
  return { name, alias: hasAlias ? cursor.identifier() : undefined };
}

export function exprList(cursor: Cursor): Promise<Expr[]> {
  return mapInTurn(
    cursor.parenthesized(() => cursor.until(',')),
    parseExpr,
  );
}

async function assignments(cursor: Cursor, into: DmlTarget, stops: readonly string[]): Promise<Assignment[]> {
  cursor.expect('set');

  const all: Assignment[] = [];
  do {
    if (cursor.peek(1)?.value === '.' && cursor.peek()?.value === (into.alias ?? into.name.path.at(-1))) {
      cursor.next();
      cursor.next();
    }
    const several = columnList(cursor);
    const columns = several ?? [columnName(cursor)];
    cursor.expect('=');
    const at = cursor.at;
    if (several) cursor.refuse(['( select'], 'SET (columns) = ');
    if (several) cursor.accept('row');
    const values = several ? await exprList(cursor) : [await parseExpr(cursor.until(',', ...stops))];
    for (const [i, column] of columns.entries()) {
      const value = values[i];
      if (!value || values.length > columns.length) {
        throw new SqlError('syntax_error', 'number of columns does not match number of values', { at });
      }
      all.push({ column, value });
    }
  } while (cursor.accept(','));
  return all;
}

async function insert(cursor: Cursor, ctes: readonly Cte[]): Promise<Insert> {
  const name = targetName(cursor);
  const alias = cursor.accept('as') ? cursor.identifier() : undefined;
  cursor.refuse(['by name']);
  const columns = cursor.seesAny(QUERY_IN_BRACKETS) ? undefined : columnList(cursor);
  cursor.refuse(['overriding user value']);
  const overriding = cursor.accept('overriding system value');
  const source = cursor.accept('default values')
    ? undefined
    : await parseQuery(cursor.until('on conflict', 'returning'));
  const into = { name, alias };
  return {
    kind: 'insert',
    with: ctes,
    target: into,
    columns,
    overriding,
    source,
    conflict: cursor.accept('on conflict') ? await conflict(cursor, into) : undefined,
  };
}

async function conflict(cursor: Cursor, into: DmlTarget): Promise<Conflict> {
  const { at } = cursor;
  const key = {
    at,
    columns: columnList(cursor),
    constraint: cursor.accept('on constraint') ? cursor.identifier() : undefined,
  };
  cursor.refuse(['where'], 'a conflict target with ');
  if (cursor.accept('do nothing')) return key;
  cursor.expect('do update');
  if (!key.columns && key.constraint === undefined)
    throw new SqlError('syntax_error', 'ON CONFLICT DO UPDATE requires inference specification or constraint name', {
      at,
      hint: 'For example, ON CONFLICT (column_name).',
    });
  return {
    ...key,
    assignments: await assignments(cursor, into, ['where', 'returning']),
    where: cursor.accept('where') ? await parseExpr(cursor.until('returning')) : undefined,
  };
}

async function modify(cursor: Cursor, ctes: readonly Cte[], isUpdate: boolean): Promise<Modify> {
  const into = target(cursor, ['set', 'using', 'where', 'returning']);
  return {
    kind: 'modify',
    with: ctes,
    target: into,
    assignments: isUpdate ? await assignments(cursor, into, ['from', 'where', 'returning']) : undefined,
    from: cursor.accept(isUpdate ? 'from' : 'using') ? await parseFrom(cursor.until('where', 'returning')) : undefined,
    where: cursor.accept('where') ? await parseExpr(cursor.until('returning')) : undefined,
  };
}

async function mergeAction(cursor: Cursor, into: DmlTarget, hasTarget: boolean): Promise<MergeAction> {
  if (cursor.accept('do nothing')) return { kind: 'nothing' };
  if (hasTarget) {
    if (cursor.accept('delete')) return { kind: 'delete' };
    const { at } = cursor;
    if (cursor.accept('update set *')) return { kind: 'update all', at };
    if (!cursor.accept('update')) cursor.fail('UPDATE, DELETE or DO NOTHING');
    return { kind: 'update', assignments: await assignments(cursor, into, ['when', 'returning']) };
  }
  cursor.expect('insert');
  const { at } = cursor;
  if (cursor.accept('*')) return { kind: 'insert all', at };
  if (cursor.accept('default values')) return { kind: 'insert', values: [] };
  const columns = columnList(cursor);
  const overriding = cursor.accept('overriding system value');
  cursor.expect('values');
  return { kind: 'insert', columns, overriding, values: await exprList(cursor) };
}

async function merge(cursor: Cursor, ctes: readonly Cte[]): Promise<Merge> {
  const into = target(cursor, ['using']);
  cursor.expect('using');
  const ahead = cursor.fork();
  ahead.until('join', 'on');
  if (ahead.sees('join'))
    throw unsupported('a join as the source of MERGE', { at: ahead.at, hint: 'Write it as a subquery with an alias.' });
  const source = await parseFrom(cursor.until('on'));
  cursor.expect('on');
  const on = await parseExpr(cursor.until('when'));
  const clauses: MergeClause[] = [];
  do {
    const at = cursor.at;
    cursor.expect('when');
    const test =
      cursor.acceptAny(['matched', 'not matched by source', 'not matched by target', 'not matched']) ??
      cursor.fail('MATCHED or NOT MATCHED');
    const rows = test === 'matched' ? test : test.endsWith('source') ? 'target' : 'source';
    if (clauses.some((clause) => clause.rows === rows && !clause.condition)) {
      throw new SqlError('syntax_error', 'unreachable WHEN clause specified after unconditional WHEN clause', { at });
    }
    const condition = cursor.accept('and') ? await parseExpr(cursor.until('then')) : undefined;
    cursor.expect('then');
    clauses.push({ rows, condition, action: await mergeAction(cursor, into, rows !== 'source') });
  } while (cursor.sees('when'));
  return { kind: 'merge', with: ctes, target: into, source, on, clauses };
}

export function startsDml(cursor: Cursor): boolean {
  const ahead = cursor.fork();
  if (ahead.sees('with')) ahead.until('select', ...VERBS);
  return VERBS.some((verb) => ahead.sees(verb.split(' ')[0] ?? verb));
}

export async function parseDml(cursor: Cursor): Promise<Dml> {
  const ctes = cursor.sees('with') ? await parseWith(cursor.until(...VERBS)) : [];
  const verb = cursor.acceptAny(VERBS);
  if (!verb) return cursor.next().value === 'delete' ? cursor.fail('FROM') : cursor.fail('INTO');
  const statement = await (verb === 'insert into'
    ? insert(cursor, ctes)
    : verb === 'merge into'
      ? merge(cursor, ctes)
      : modify(cursor, ctes, verb === 'update'));
  return cursor.accept('returning') ? { ...statement, returning: await parseItems(cursor.rest()) } : statement;
}

export function parseTruncate(cursor: Cursor): Statement {
  cursor.accept('table');
  cursor.accept('only');
  const tables = cursor.list(() => targetName(cursor));
  const restart = cursor.acceptAny(['restart identity', 'continue identity']) === 'restart identity';
  // CASCADE and RESTRICT mean the same, as there are no foreign keys.
  cursor.acceptAny(['cascade', 'restrict']);
  return { kind: 'truncate', tables, restart };
}
