/** Column definitions and constraints, for CREATE TABLE and ALTER TABLE. */

import { SqlError, unsupported } from '../error.ts';
import { parseExpr } from '../queries/queries.ts';
import { columnList, columnName, scalarValue } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { parseColumnType } from '../syntax/types.ts';
import type { ColumnName, ExprText } from '../tree/clauses.ts';
import type { ColumnDefinition, Constraint, IdentityClause } from '../tree/ddl.ts';

const MISSING = [
  'references',
  'foreign key',
  'exclude using',
  'collate',
  'deferrable',
  'nulls not distinct',
  'not valid',
];
const AFTER_DEFAULT = [',', 'not null', 'primary key', 'comment', 'constraint', 'unique', 'check', 'references'];
const SERIALS: Readonly<Record<string, string>> = {
  smallserial: 'SMALLINT',
  serial2: 'SMALLINT',
  serial: 'INTEGER',
  serial4: 'INTEGER',
  bigserial: 'BIGINT',
  serial8: 'BIGINT',
};

export async function exprText(cursor: Cursor): Promise<ExprText> {
  return { text: cursor.source, expr: await parseExpr(cursor) };
}

export function wholeNumber(cursor: Cursor): number {
  const { at } = cursor;
  const value = Number(scalarValue(cursor));
  if (!Number.isSafeInteger(value))
    throw new SqlError('invalid_parameter_value', 'expected a whole number below 2^53', { at });
  return value;
}

export function startsConstraint(cursor: Cursor): boolean {
  return cursor.seesAny(['constraint', 'primary key', 'unique', 'check (', 'foreign key', 'exclude using']);
}

/** Parses a key or a check. Undefined if neither is next. `own` is the column of a column constraint. */
export async function parseConstraint(cursor: Cursor, own?: ColumnName): Promise<Constraint | undefined> {
  const { at } = cursor;
  const name = cursor.accept('constraint') ? cursor.identifier() : undefined;
  const kind = cursor.acceptAny(['primary key', 'unique', 'check']);
  cursor.refuse(MISSING);
  if (!kind) return undefined;
  let constraint: Constraint;
  if (kind === 'check') {
    cursor.expect('(');
    constraint = { kind, name, at, ...(await exprText(cursor.until())) };
    cursor.expect(')');
  } else
    constraint = { kind, name, at, columns: own ? [own] : (columnList(cursor) ?? cursor.fail('a list of columns')) };
  cursor.accept('not deferrable');
  cursor.refuse(MISSING);
  return constraint;
}

/** Reads what follows GENERATED. */
function identity(cursor: Cursor): IdentityClause {
  const always = (cursor.acceptAny(['always', 'by default']) ?? cursor.fail('ALWAYS or BY DEFAULT')) === 'always';
  if (cursor.sees('as ('))
    throw unsupported('a generated column', { at: cursor.at, hint: 'Compute it in a view or a dynamic table.' });
  cursor.expect('as identity');
  let [start, step]: (number | undefined)[] = [];
  for (const inBrackets = cursor.accept('('); inBrackets && !cursor.accept(')'); ) {
    cursor.refuse(['minvalue', 'maxvalue', 'cycle', 'cache'], 'an identity with ');
    if (cursor.acceptAny(['start with', 'start'])) start = wholeNumber(cursor);
    else if (cursor.acceptAny(['increment by', 'increment'])) step = wholeNumber(cursor);
    else if (!cursor.acceptAny(['no minvalue', 'no maxvalue', 'no cycle'])) cursor.fail('START or INCREMENT');
  }
  if (step === 0) throw new SqlError('invalid_parameter_value', 'INCREMENT must not be zero');
  return { form: always ? 'always' : 'by default', start: start ?? Math.sign(step ?? 1), step: step ?? 1 };
}

/** Parses a column definition, and adds its keys and checks to `constraints`. */
export async function columnDefinition(cursor: Cursor, constraints: Constraint[]): Promise<ColumnDefinition> {
  const name = columnName(cursor);
  const serial = SERIALS[cursor.acceptAny(Object.keys(SERIALS)) ?? ''];
  let column: ColumnDefinition = serial
    ? { ...name, type: serial, notNull: true, numbering: { form: 'serial', start: 1, step: 1 } }
    : { ...name, ...parseColumnType(cursor), notNull: false };
  while (!cursor.done && !cursor.sees(',') && !cursor.sees(')')) {
    const constraint = await parseConstraint(cursor, name);
    if ((column.default ?? column.numbering) && (cursor.sees('default') || cursor.sees('generated')))
      throw new SqlError('syntax_error', `multiple default values specified for column "${name.name}"`, {
        at: cursor.at,
      });
    if (constraint) constraints.push(constraint);
    else if (cursor.accept('not null')) column = { ...column, notNull: true };
    else if (cursor.accept('comment')) column = { ...column, comment: cursor.string() };
    else if (cursor.accept('generated')) column = { ...column, notNull: true, numbering: identity(cursor) };
    else if (cursor.accept('default')) column = { ...column, default: await exprText(cursor.until(...AFTER_DEFAULT)) };
    else if (!cursor.accept('null')) cursor.fail('a comma, a closing bracket or a column constraint');
  }
  return column;
}
