/** CREATE, ALTER, DROP, SHOW and DESC: the statements that take any kind of object. */

import { present, SqlError, unsupported } from '../error.ts';
import { parseExpr } from '../queries/queries.ts';
import { trailingOptions } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import type { Alter, Alteration, DescribeObject, Drop, IcebergMaintenance, ObjectKind, RunJob } from '../tree/ddl.ts';
import type { Statement } from '../tree/statement.ts';
import { roleName } from './access.ts';
import { parseAlteration } from './alter.ts';
import { parseCreateFunction, parseCreateSink, parseCreateTask, parseParameters } from './automation.ts';
import { parseCreateDynamicTable, parseCreateStream } from './derived.ts';
import { parseCreateConnection, parseCreateVolume, pipeDefinition } from './ingestion.ts';
import { acceptCatalog, parseCreateBranch } from './lakehouse.ts';
import { acceptTemporary, parseCreateTable, parseCreateView } from './tables.ts';

/** Longer spellings come first. */
const KINDS: Readonly<Record<string, ObjectKind>> = {
  'table stream': 'stream',
  'dynamic table': 'dynamic table',
  'materialized view': 'dynamic table',
  'storage connection': 'connection',
  'api connection': 'connection',
  'external volume': 'volume',
  'external function': 'function',
  schema: 'schema',
  table: 'table',
  view: 'view',
  stream: 'stream',
  pipe: 'pipe',
  volume: 'volume',
  connection: 'connection',
  vcluster: 'vcluster',
  task: 'task',
  sink: 'sink',
  function: 'function',
  branch: 'branch',
};
const MISSING_KINDS = 'unlogged,index,sequence,macro,type,trigger,extension,database,external table,secret'.split(',');

function acceptKind(cursor: Cursor, suffix = ''): ObjectKind | undefined {
  // In `TABLE stream (...)` the second word is the table's name.
  const after = cursor.peek(2);
  const isName = !suffix && cursor.sees('table stream') && (!after || after.kind === 'symbol' || after.value === 'as');
  const spelling = Object.keys(KINDS)
    .slice(isName ? 1 : 0)
    .find((words) => cursor.accept(words + suffix));
  return spelling === undefined ? undefined : KINDS[spelling];
}

function expectKind(cursor: Cursor, verb: string): ObjectKind {
  cursor.refuse(MISSING_KINDS, `${verb} `);
  return (
    acceptKind(cursor) ??
    cursor.fail('SCHEMA, TABLE, VIEW, DYNAMIC TABLE, TABLE STREAM, PIPE, TASK, SINK, VOLUME, CONNECTION or VCLUSTER')
  );
}

export async function parseCreate(cursor: Cursor): Promise<Statement> {
  const at = cursor.at;
  const orReplace = cursor.accept('or replace');
  const temporary = acceptTemporary(cursor);
  const [external, materialized] = [cursor.sees('external'), cursor.sees('materialized')];
  const kind = expectKind(cursor, 'CREATE');
  if (kind === 'function' && !external)
    throw unsupported('CREATE FUNCTION', { at, hint: 'CREATE EXTERNAL FUNCTION calls an HTTP endpoint of yours.' });
  if (temporary && kind !== 'table' && kind !== 'view') throw unsupported(`a temporary ${kind}`, { at });
  const ifNotExists = cursor.accept('if not exists');
  if (orReplace && ifNotExists)
    throw new SqlError('syntax_error', 'OR REPLACE and IF NOT EXISTS exclude each other', { at });
  if (orReplace && !['view', 'dynamic table', 'stream', 'volume', 'connection', 'task', 'function'].includes(kind)) {
    throw unsupported(`CREATE OR REPLACE ${kind.toUpperCase()}`, { at });
  }
  const creating = { name: cursor.name(), ifNotExists, orReplace, temporary };
  switch (kind) {
    case 'schema':
      return {
        kind: 'create schema',
        ...creating,
        owner: cursor.accept('authorization') ? roleName(cursor) : undefined,
        options: trailingOptions(cursor),
      };
    case 'vcluster':
      return { kind: 'create vcluster', ...creating, options: trailingOptions(cursor) };
    case 'table':
      return parseCreateTable(cursor, creating);
    case 'view':
      return parseCreateView(cursor, creating);
    case 'dynamic table':
      return { ...(await parseCreateDynamicTable(cursor, creating)), materialized };
    case 'stream':
      return parseCreateStream(cursor, creating);
    case 'task':
      return parseCreateTask(cursor, creating);
    case 'sink':
      return parseCreateSink(cursor, creating);
    case 'function':
      return parseCreateFunction(cursor, creating);
    case 'branch':
      return parseCreateBranch(cursor, creating);
    case 'pipe':
      return { kind: 'create pipe', ...creating, ...(await pipeDefinition(cursor)) };
    case 'volume':
      return parseCreateVolume(cursor, creating, external);
    case 'connection':
      return parseCreateConnection(cursor, creating);
  }
}

function tagFor(cursor: Cursor, verb: string): string | undefined {
  return cursor.sees('materialized view') ? `${verb} MATERIALIZED VIEW` : undefined;
}

export function parseDrop(cursor: Cursor): Drop {
  const tag = tagFor(cursor, 'DROP');
  const objectKind = expectKind(cursor, 'DROP');
  const ifExists = cursor.accept('if exists');
  const names = cursor.list(() => cursor.name());
  // Functions cannot be overloaded, so the parameter list is ignored.
  if (objectKind === 'function') parseParameters(cursor);
  const behaviour = cursor.acceptAny(['cascade', 'restrict', 'force']);
  return {
    kind: 'drop',
    tag,
    objectKind,
    names,
    ifExists,
    cascade: behaviour === 'cascade',
    force: behaviour === 'force',
    purge: objectKind === 'table' && cursor.accept('purge'),
  };
}

const JOB_WORDS = {
  refresh: 'refresh',
  replay: 'replay rejects',
  dismiss: 'dismiss rejects',
  load: 'load duplicates',
  resync: 'resync',
};
const JOB_ACTIONS: Readonly<Record<'pipe' | 'volume' | 'sink', readonly RunJob['action'][]>> = {
  pipe: ['refresh', 'replay', 'dismiss', 'load', 'resync'],
  volume: ['refresh'],
  sink: ['dismiss'],
};

export async function parseAlter(cursor: Cursor): Promise<Alter | RunJob | IcebergMaintenance> {
  const tag = tagFor(cursor, 'ALTER');
  const objectKind = expectKind(cursor, 'ALTER');
  const ifExists = cursor.accept('if exists');
  cursor.accept('only');
  const name = cursor.name();
  if ((objectKind === 'pipe' || objectKind === 'volume' || objectKind === 'sink') && !ifExists) {
    const action = JOB_ACTIONS[objectKind].find((each) => cursor.accept(JOB_WORDS[each]));
    const files = action === 'load' && cursor.accept('files') ? cursor.parenthesized(() => cursor.string()) : undefined;
    if (action) return { kind: 'run job', objectKind, name, action, files };
  }
  if ((objectKind === 'table' || objectKind === 'dynamic table') && !ifExists && cursor.accept('publish'))
    return { kind: 'iceberg maintenance', action: 'publish', table: name, options: [] };
  const alterations: Alteration[] = [];
  do alterations.push(await parseAlteration(cursor, objectKind));
  while (cursor.accept(','));
  return { kind: 'alter', tag, objectKind, ifExists, name, alterations };
}

/** Reads what follows COMMENT ON. */
export function parseComment(cursor: Cursor): Alter {
  const isColumn = cursor.accept('column');
  const objectKind = isColumn ? 'table' : expectKind(cursor, 'COMMENT ON');
  const { path, at = 0 } = cursor.name();
  if (isColumn && path.length < 2) throw new SqlError('syntax_error', 'column name must be qualified', { at });
  const column = isColumn ? { name: present(path.at(-1)), at } : undefined;
  cursor.expect('is');
  const comment = cursor.accept('null') ? undefined : cursor.string() || undefined;
  const name = { path: isColumn ? path.slice(0, -1) : path, at };
  return {
    kind: 'alter',
    tag: 'COMMENT',
    objectKind,
    ifExists: false,
    name,
    alterations: [{ kind: 'comment', column, comment }],
  };
}

/** Reads what follows SHOW, unless it is the name of a setting. */
export async function parseShowObjects(cursor: Cursor): Promise<Statement | undefined> {
  if (cursor.accept('create'))
    return { kind: 'show create', objectKind: expectKind(cursor, 'SHOW CREATE'), name: cursor.name() };
  const subject = cursor.accept('dynamic table refresh history')
    ? 'refresh history'
    : cursor.accept('tables history')
      ? 'table history'
      : cursor.accept('branches')
        ? 'branch'
        : acceptKind(cursor, 's');
  if (!subject) return undefined;
  if (subject === 'branch') acceptCatalog(cursor);
  return {
    kind: 'show',
    subject,
    table: subject === 'refresh history' && cursor.accept('for') ? cursor.name() : undefined,
    schema: cursor.acceptAny(['in schema', 'in', 'from']) ? cursor.name() : undefined,
    like: cursor.accept('like') ? cursor.string() : undefined,
    where: cursor.accept('where') ? await parseExpr(cursor.until('limit')) : undefined,
    limit: cursor.accept('limit') ? cursor.integer() : undefined,
  };
}

export function parseDescribe(cursor: Cursor): DescribeObject {
  const verb = cursor.next().value === 'desc' ? 'desc' : 'describe';
  const isName = (): boolean => !cursor.peek(1) || present(cursor.peek(1)).value === '.';

  const objectKind = isName() ? undefined : acceptKind(cursor);
  const extended = !isName() && cursor.accept('extended');
  return { kind: 'describe', objectKind, extended, verb, name: cursor.name() };
}
