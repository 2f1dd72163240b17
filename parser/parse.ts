/** Text to statements. Only the statements named here can run; nothing else is passed to the engine. */
import { LRUCache } from 'lru-cache';
import { parseCopy } from './copy.ts';
import { Cursor } from './cursor.ts';
import { parseDml, parseTruncate, startsDml } from './dml.ts';
import { parseVolumeCommand } from './ingestion.ts';
import { splitStatements, tokenize } from './lexer.ts';
import { parseAlter, parseCreate, parseDescribe, parseDrop, parseShowObjects } from './objects.ts';
import { parseQuery } from './queries.ts';
import { parseBegin, parseEnd, parseReset, parseSet, settingName } from './session.ts';
import type { Statement } from './statement.ts';
import { mapInTurn } from './walk.ts';

const QUERY_STARTS = [
  'select',
  'with',
  'values',
  'table',
  'from',
  '(',
  'pivot',
  'unpivot',
  'summarize',
  'describe select',
  'desc select',
];
const MISSING =
  'put get explain savepoint release prepare execute deallocate declare fetch close discard grant revoke comment listen unlisten notify lock vacuum analyze optimize restore undrop use call do attach detach install load pragma export import checkpoint'.split(
    ' ',
  );

export interface Script {
  readonly statements: readonly Statement[];
  /** The highest n among its `$n`. */
  readonly parameterCount: number;
}

async function parseStatement(cursor: Cursor): Promise<Statement> {
  if (startsDml(cursor)) return parseDml(cursor);
  if (QUERY_STARTS.some((start) => cursor.sees(start)))
    return { kind: 'query', query: await parseQuery(cursor.rest()) };
  if (cursor.sees('copy')) return parseCopy(cursor);
  if (cursor.sees('list') || cursor.sees('remove')) return parseVolumeCommand(cursor);
  if (cursor.accept('trigger pipe')) return { kind: 'run pipe', name: cursor.name(), action: 'refresh' };
  if (cursor.accept('create')) return parseCreate(cursor);
  if (cursor.accept('drop')) return parseDrop(cursor);
  if (cursor.accept('alter')) return parseAlter(cursor);
  if (cursor.accept('truncate')) return parseTruncate(cursor);
  if (cursor.accept('show'))
    return (await parseShowObjects(cursor)) ?? { kind: 'show setting', name: settingName(cursor) };
  if (cursor.sees('describe') || cursor.sees('desc')) return parseDescribe(cursor);
  if (cursor.acceptAny(['begin', 'start transaction'])) return parseBegin(cursor);
  if (cursor.acceptAny(['commit', 'end'])) return parseEnd(cursor, 'commit');
  if (cursor.acceptAny(['rollback', 'abort'])) return parseEnd(cursor, 'rollback');
  if (cursor.accept('set')) return parseSet(cursor);
  if (cursor.accept('reset')) return parseReset(cursor);
  if (cursor.accept('use vcluster'))
    return { kind: 'set', verb: 'USE', name: 'vcluster', values: [cursor.identifier()] };
  if (cursor.accept('explain refresh dynamic table')) return { kind: 'explain refresh', name: cursor.name() };
  if (cursor.accept('refresh')) {
    cursor.refuse(['materialized view'], 'REFRESH ');
    cursor.expect('dynamic table');
    return { kind: 'refresh', name: cursor.name() };
  }
  cursor.refuse(MISSING);
  return cursor.fail();
}

const parsed = new LRUCache<string, Script>({
  maxSize: 2_000_000,
  maxEntrySize: 50_000,
  sizeCalculation: (_, text) => text.length + 100,
});

/** Parses every statement before any runs, as Postgres does. */
export async function parseScript(text: string): Promise<Script> {
  const known = parsed.get(text);
  if (known) return known;
  const tokens = tokenize(text);
  const statements = await mapInTurn(splitStatements(tokens), async (statementTokens) => {
    const cursor = new Cursor(text, statementTokens);
    const statement = await parseStatement(cursor);
    cursor.expectEnd();
    return statement;
  });
  // In the query of a COPY INTO, `$1` is a file's first column.
  const isCopy = statements.some(({ kind }) => kind === 'copy' || kind === 'create pipe' || kind === 'alter');
  const parameterCount = isCopy
    ? 0
    : tokens.reduce((most, t) => (t.kind === 'parameter' ? Math.max(most, Number(t.value.slice(1))) : most), 0);
  const script = { statements, parameterCount };
  parsed.set(text, script);
  return script;
}
