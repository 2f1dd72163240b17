/** CREATE TABLE and CREATE VIEW. */

import { parseQuery } from '../queries/queries.ts';
import { columnList, optionList, trailingOptions, viewColumnList } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import type { Option, QueryText } from '../tree/clauses.ts';
import type {
  ColumnDefinition,
  Constraint,
  CreateHeader,
  CreateTable,
  CreateTableAs,
  CreateView,
} from '../tree/ddl.ts';
import { columnDefinition, parseConstraint, startsConstraint } from './constraints.ts';

function tableOptions(cursor: Cursor): Option[] {
  return trailingOptions(cursor, () => {
    if (cursor.accept('using')) cursor.fail('ICEBERG');
    if (cursor.sees('with (') && cursor.accept('with')) return optionList(cursor);
    cursor.refuse([
      'inherits',
      'partition by range',
      'partition by list',
      'partition by hash',
      'on commit delete rows',
    ]);
    const { at } = cursor;
    const value = cursor.acceptAny(['on commit preserve rows', 'on commit drop']);
    return value && [{ name: 'on commit', value: value.slice('on commit '.length), at }];
  });
}

export async function queryText(cursor: Cursor): Promise<QueryText> {
  cursor.expect('as');
  const rest = cursor.until('with data', 'with no data', 'with check option');
  cursor.refuse(['with no data', 'with check option']);
  cursor.accept('with data');
  return { text: rest.source, textAt: rest.at, query: await parseQuery(rest) };
}

async function createTableAs(cursor: Cursor, creating: CreateHeader): Promise<CreateTableAs> {
  const columns = columnList(cursor) ?? [];
  const options = tableOptions(cursor);
  cursor.expect('as');
  const query = await parseQuery(cursor.until('with data', 'with no data'));
  const withData = cursor.acceptAny(['with data', 'with no data']) !== 'with no data';
  return { kind: 'create table as', ...creating, columns, options, query, withData };
}

export async function parseCreateTable(cursor: Cursor, creating: CreateHeader): Promise<CreateTable | CreateTableAs> {
  const afterFirstName = cursor.peek(2)?.value;
  if (!cursor.sees('(') || afterFirstName === ',' || afterFirstName === ')') return createTableAs(cursor, creating);
  const columns: ColumnDefinition[] = [];
  const constraints: Constraint[] = [];
  cursor.expect('(');
  do {
    cursor.refuse(['like']);
    if (startsConstraint(cursor))
      constraints.push((await parseConstraint(cursor)) ?? cursor.fail('PRIMARY KEY, UNIQUE or CHECK'));
    else columns.push(await columnDefinition(cursor, constraints));
  } while (cursor.accept(','));
  cursor.expect(')');
  return { kind: 'create table', ...creating, columns, constraints, options: tableOptions(cursor) };
}

/** SELECT ... INTO, which is CREATE TABLE AS. Undefined for any other query. */
export async function parseSelectInto(cursor: Cursor): Promise<CreateTableAs | undefined> {
  const ahead = cursor.fork();
  const before = ahead.until('into');
  if (!ahead.accept('into')) return undefined;
  const temporary = acceptTemporary(ahead);
  ahead.accept('table');
  const name = ahead.name();
  cursor.rest();
  const query = await parseQuery(before.followedBy(ahead));
  return {
    kind: 'create table as',
    name,
    temporary,
    ifNotExists: false,
    orReplace: false,
    columns: [],
    options: [],
    query,
    withData: true,
  };
}

export function acceptTemporary(cursor: Cursor): boolean {
  return ['local ', 'global ', ''].some((scope) => cursor.acceptAny([`${scope}temporary`, `${scope}temp`]));
}

export async function parseCreateView(cursor: Cursor, creating: CreateHeader): Promise<CreateView> {
  const columns = viewColumnList(cursor);
  return { kind: 'create view', ...creating, columns, options: trailingOptions(cursor), ...(await queryText(cursor)) };
}
