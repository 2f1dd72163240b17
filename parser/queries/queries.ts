/** Queries and expressions, read by DuckDB's grammar. */

import { LRUCache } from 'lru-cache';
import { present, SqlError, unsupported } from '../error.ts';
import { Cursor } from '../syntax/cursor.ts';
import { MAX_STRING_LENGTH, tokenize } from '../syntax/lexer.ts';
import type { Cte, Expr, From, Query, Select, SelectItem } from '../tree/query.ts';
import type { JsonResult } from './duckdb-json.ts';
import { TreeReader } from './duckdb-tree.ts';
import { LongLists } from './long-lists.ts';
import { serializeSql } from './scratch-database.ts';
import { translate } from './translate.ts';

/** DuckDB's grammar takes about 5 kB for a token, and its tree is read without a pause. */
const MAX_GRAMMAR_TOKENS = 200_000;

/** Parses the rest of `cursor` between `prefix` and `suffix`, which together make a query. */
export async function parseQuery(cursor: Cursor, prefix = '', suffix = '', positions = true): Promise<Query> {
  const whole = cursor.done ? cursor : cursor.rest();
  const lists = new LongLists();
  const query = await readQuery(await lists.shortened(whole), lists, prefix, suffix, positions);
  return lists.areRestored ? query : readQuery(whole, new LongLists(), prefix, suffix, positions);
}

async function readQuery(
  cursor: Cursor,
  lists: LongLists,
  prefix: string,
  suffix: string,
  positions: boolean,
): Promise<Query> {
  // Stored text has no positions, and was accepted once.
  if (positions && cursor.peek(MAX_GRAMMAR_TOKENS))
    throw new SqlError(
      'statement_too_complex',
      `the query has more than ${MAX_GRAMMAR_TOKENS} words, values and symbols`,
      {
        hint: 'Constants in a list of VALUES, IN or ARRAY do not count. Use those, or split the statement.',
      },
    );
  const end = cursor.fork();
  const translation = translate(cursor, prefix, suffix);
  if (translation.sql.length > MAX_STRING_LENGTH)
    throw new SqlError('program_limit_exceeded', 'the query is longer than 32 MiB', {
      hint: 'Send its long strings as parameters.',
    });
  const result = JSON.parse(await serializeSql(translation.sql)) as JsonResult;
  if (!result.error) {
    const reader = new TreeReader(
      (byte) => (positions ? translation.originOf(byte) : undefined),
      Buffer.from(translation.sql),
      lists,
    );
    return reader.query(present(result.statements[0]).node);
  }
  if (result.error_type === 'not implemented') {
    const hint = 'PIVOT needs its values listed: PIVOT t ON c IN (...).';
    throw unsupported('this form of query', { at: end.at, hint: /pivot/.test(translation.sql) ? hint : undefined });
  }
  const at = result.position === undefined ? end.at : translation.originOf(Number(result.position));
  if (at !== undefined && /^for\s+(no\s+key\s+|key\s+)?(update|share)\b/i.test(cursor.text.slice(at)))
    throw unsupported('FOR UPDATE or FOR SHARE inside another statement', {
      at,
      hint: 'Inside BEGIN, first lock the rows with a SELECT of its own.',
    });
  if (result.error_message.startsWith('Max expression depth')) {
    throw new SqlError('statement_too_complex', 'the statement nests too deeply', { at });
  }
  if (!result.error_message.startsWith('syntax error'))
    throw new SqlError('syntax_error', result.error_message, { at });
  while (!end.done && (end.at < at || result.error_message.endsWith('end of input'))) end.next();
  return end.fail();
}

/** Parses one clause of a SELECT, and refuses text that runs on into another clause. */
async function parseClause(cursor: Cursor, prefix: string, isAlone: (select: Select) => boolean): Promise<Select> {
  const start = cursor.fork();
  const query = await parseQuery(cursor, prefix);
  if (query.kind !== 'select') return start.fail();
  const { where, groupBy, having, qualify, limit, offset, sample, distinctOn } = query;
  const runsOn =
    where || groupBy || having || qualify || limit || offset || sample || distinctOn || query.orderBy?.length;
  return runsOn || !isAlone(query) ? start.fail() : query;
}

export async function parseExpr(cursor: Cursor): Promise<Expr> {
  const { items } = await parseClause(cursor, 'SELECT ', (s) => s.items.length === 1 && !s.from && !s.items[0]?.alias);
  return present(items[0]).expr;
}

export async function parseItems(cursor: Cursor): Promise<readonly SelectItem[]> {
  return (await parseClause(cursor, 'SELECT ', (s) => !s.from)).items;
}

export async function parseFrom(cursor: Cursor): Promise<From> {
  return present((await parseClause(cursor, 'SELECT 1 FROM ', () => true)).from);
}

/** Parses a WITH clause that stands before INSERT, UPDATE, DELETE or MERGE. */
export async function parseWith(cursor: Cursor): Promise<readonly Cte[]> {
  return (await parseQuery(cursor, '', ' SELECT 1')).with ?? [];
}

const stored = new LRUCache<string, Query>({ maxSize: 4_000_000, sizeCalculation: (_, text) => text.length + 100 });

/** Parses a query from the catalog. Its tree has no positions, as the client did not send this text. */
export async function parseStoredQuery(text: string): Promise<Query> {
  const query = stored.get(text) ?? (await parseQuery(new Cursor(text, tokenize(text)), '', '', false));
  stored.set(text, query);
  return query;
}

export async function parseStoredExpr(text: string): Promise<Expr> {
  const query = await parseStoredQuery(`SELECT ${text}`);
  return present(query.kind === 'select' ? query.items[0] : undefined).expr;
}
