/** Tasks, sinks, subscriptions and external functions. */

import { optionList, scalarValue, trailingOptions } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { isIdentifier } from '../syntax/lexer.ts';
import { parseType, printType } from '../syntax/types.ts';
import type { Option } from '../tree/clauses.ts';
import type { CreateFunction, CreateHeader, CreateSink, CreateTask } from '../tree/ddl.ts';
import type { Name } from '../tree/query.ts';
import type { Subscribe } from '../tree/statement.ts';
import { exprText } from './constraints.ts';

/** The clauses that may follow a task's WHEN. The condition has no columns outside brackets, so these words end it. */
const TASK_CLAUSES = [
  'time_zone =',
  'schedule',
  'after',
  'vcluster',
  'virtual_cluster',
  'warehouse',
  'comment',
  'with properties',
  'properties',
];

export async function parseCreateTask(cursor: Cursor, creating: CreateHeader): Promise<CreateTask> {
  let after: Name | undefined;
  let when: Cursor | undefined;
  const options = trailingOptions(cursor, () => {
    if (!after && cursor.accept('after')) after = cursor.name();
    else if (!when && cursor.accept('when')) when = cursor.until('as', ...TASK_CLAUSES);
    else return undefined;
    return [];
  });
  cursor.expect('as');
  const { source: text, at } = cursor.rest();
  return {
    kind: 'create task',
    ...creating,
    options,
    after,
    condition: when && (await exprText(when)),
    body: { text, at },
  };
}

export function parseCreateSink(cursor: Cursor, creating: CreateHeader): CreateSink {
  cursor.expect('from');
  const table = cursor.name();
  cursor.expect('into');
  const into = cursor.acceptAny(['kafka', 'postgres', 'webhook'] as const) ?? cursor.fail('KAFKA, POSTGRES or WEBHOOK');
  return {
    kind: 'create sink',
    ...creating,
    table,
    into,
    options: [...optionList(cursor), ...trailingOptions(cursor)],
  };
}

/** A parameter's name is optional, and means nothing to the endpoint. */
function parameterType(cursor: Cursor): string {
  const isPair = isIdentifier(cursor.peek(1));
  if (isPair && !['precision', 'varying', 'with', 'without'].includes(cursor.peek(1)?.value ?? '')) cursor.identifier();
  return printType(parseType(cursor));
}

export function parseParameters(cursor: Cursor): string[] | undefined {
  return cursor.accept('( )') ? [] : cursor.sees('(') ? cursor.parenthesized(() => parameterType(cursor)) : undefined;
}

export function parseCreateFunction(cursor: Cursor, creating: CreateHeader): CreateFunction {
  const parameters = parseParameters(cursor);
  const returns = cursor.accept('returns') ? printType(parseType(cursor)) : 'VARCHAR';
  let connection: Name | undefined;
  const own = (): Option[] | undefined => {
    cursor.refuse(['using file', 'using jar', 'using archive'], 'an external function ');
    if (connection || !cursor.acceptAny(['connection', 'using connection'])) return undefined;
    cursor.accept('=');
    connection = { at: cursor.at, path: [scalarValue(cursor)] };
    return [];
  };
  const options = trailingOptions(cursor, own);
  const path = cursor.accept('as') ? cursor.string() : '';
  options.push(...trailingOptions(cursor, own));
  return {
    kind: 'create function',
    ...creating,
    parameters,
    returns,
    options,
    path,
    connection: connection ?? cursor.fail('CONNECTION'),
  };
}

/** Reads what follows SUBSCRIBE. */
export function parseSubscribe(cursor: Cursor): Subscribe {
  if (cursor.peek(1)) cursor.accept('to');
  const table = cursor.name();
  const options = cursor.accept('with') ? optionList(cursor) : [];
  cursor.expectEnd();
  return { kind: 'subscribe', table, options };
}
