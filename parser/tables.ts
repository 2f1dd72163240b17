/** CREATE TABLE and CREATE VIEW. */
import { columnList, columnName, titleList, trailingOptions } from './clauses.ts';
import type { Cursor } from './cursor.ts';
import { SqlError } from './error.ts';
import { parseExpr, parseQuery } from './queries.ts';
import type {
  ColumnDefinition,
  ColumnName,
  CreateTable,
  CreateTableAs,
  CreateView,
  Creating,
  Option,
  QueryText,
} from './statement.ts';
import { parseType, printType } from './types.ts';

const MISSING_CONSTRAINTS = ['unique', 'check', 'references', 'foreign key', 'generated', 'collate', 'like'];
const AFTER_DEFAULT = [',', 'not null', 'primary key', 'comment', 'constraint', 'unique', 'check', 'references'];

function skipConstraintName(cursor: Cursor): void {
  if (cursor.accept('constraint')) cursor.identifier();
  cursor.refuse(MISSING_CONSTRAINTS);
}

export async function columnDefinition(cursor: Cursor, keys: ColumnName[][]): Promise<ColumnDefinition> {
  const name = columnName(cursor);
  let column: ColumnDefinition = { ...name, type: printType(parseType(cursor)), notNull: false };
  while (!cursor.done && !cursor.sees(',') && !cursor.sees(')')) {
    skipConstraintName(cursor);
    if (cursor.accept('not null')) column = { ...column, notNull: true };
    else if (cursor.accept('primary key')) keys.push([name]);
    else if (cursor.accept('comment')) column = { ...column, comment: cursor.string() };
    else if (cursor.accept('default')) {
      const value = cursor.until(...AFTER_DEFAULT);
      column = { ...column, default: { text: value.source, expr: await parseExpr(value) } };
    } else if (!cursor.accept('null')) cursor.fail('a comma, a closing bracket or a column constraint');
  }
  return column;
}

function tableOptions(cursor: Cursor): Option[] {
  return trailingOptions(cursor, () => {
    cursor.refuse(['using iceberg', 'inherits', 'partition by']);
    return undefined;
  });
}

export async function queryText(cursor: Cursor): Promise<QueryText> {
  cursor.expect('as');
  const rest = cursor.rest();
  return { text: rest.source, textAt: rest.at, query: await parseQuery(rest) };
}

async function createTableAs(cursor: Cursor, creating: Creating): Promise<CreateTableAs> {
  const columns = columnList(cursor) ?? [];
  const options = tableOptions(cursor);
  cursor.expect('as');
  const query = await parseQuery(cursor.until('with data', 'with no data'));
  const withData = cursor.acceptAny(['with data', 'with no data']) !== 'with no data';
  return { kind: 'create table as', ...creating, columns, options, query, withData };
}

export async function parseCreateTable(cursor: Cursor, creating: Creating): Promise<CreateTable | CreateTableAs> {
  const afterFirstName = cursor.peek(2)?.value;
  if (!cursor.sees('(') || afterFirstName === ',' || afterFirstName === ')') return createTableAs(cursor, creating);
  const columns: ColumnDefinition[] = [];
  const keys: ColumnName[][] = [];
  cursor.expect('(');
  do {
    skipConstraintName(cursor);
    if (cursor.accept('primary key')) keys.push(columnList(cursor) ?? cursor.fail('a list of columns'));
    else columns.push(await columnDefinition(cursor, keys));
  } while (cursor.accept(','));
  cursor.expect(')');
  if (keys[1])
    throw new SqlError('invalid_table_definition', 'multiple primary keys are not allowed', { at: keys[1][0]?.at });
  return { kind: 'create table', ...creating, columns, key: keys[0] ?? [], options: tableOptions(cursor) };
}

export async function parseCreateView(cursor: Cursor, creating: Creating): Promise<CreateView> {
  const columns = titleList(cursor);
  return { kind: 'create view', ...creating, columns, options: trailingOptions(cursor), ...(await queryText(cursor)) };
}
