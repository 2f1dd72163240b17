/** The `AS OF` and `AT` clauses, which name a point in time or a branch of a table. */

import { PRIVATE } from '../quote.ts';
import type { Name, PointInTime, TableName } from '../tree/query.ts';
import type { Cursor } from './cursor.ts';

/** The phrases that can follow a FROM item. */
const AFTER_ITEM =
  `, as where group having qualify order limit offset fetch window union intersect except join inner cross natural on using
   when returning set tablesample asof semi anti positional comment with`
    .split(/\s+/)
    .concat(['left', 'right', 'full'].flatMap((side) => [`${side} join`, `${side} outer`]));
/** Words that end an expression, and so are not an alias. */
const LAST_WORDS =
  /^((year|month|week|day|hour|minute|(milli|micro)?second)s?|zone|end|current_timestamp|localtimestamp)$/;

export function acceptUnit(cursor: Cursor): PointInTime['unit'] | undefined {
  const phrase = cursor.acceptAny(['timestamp as of', 'version as of', 'for timestamp as of', 'for version as of']);
  return phrase && (phrase.includes('version') ? 'VERSION' : 'TIMESTAMP');
}

export const AT_BRANCH = ['at branch', 'at reference', 'at ref'] as const;

/** The name of a table that is to be written, and of its branch. */
export function targetName(cursor: Cursor): Name {
  const name = cursor.name();
  return cursor.acceptAny(AT_BRANCH) ? { ...name, branch: cursor.identifier() } : name;
}

/** Decodes a table's AT clause. `translate.ts` passes a branch or a snapshot through DuckDB's parser as a call. */
export function referenced(name: Name, asOf: PointInTime | undefined): Pick<TableName, 'name' | 'asOf' | 'snapshot'> {
  const [tag, value] = asOf?.expr.kind === 'call' ? [asOf.expr.name, asOf.expr.args[0]] : [];
  if (value?.kind !== 'literal') return { name, asOf };
  if (tag === `${PRIVATE}branch`) return { name: { ...name, branch: value.text } };
  return tag === `${PRIVATE}snapshot` ? { name, snapshot: value.text } : { name, asOf };
}

/** Takes the expression after AS OF. Its last word is left as an alias if a complete operand precedes that word. */
export function asOfTokens(cursor: Cursor): Cursor {
  const ahead = cursor.fork();
  ahead.until(...AFTER_ITEM);
  const [before, last] = [ahead.peek(-2), ahead.peek(-1)];
  const isName = last?.kind === 'quoted' || (last?.kind === 'word' && !LAST_WORDS.test(last.value));
  const isAlias = isName && before !== undefined && (before.kind !== 'symbol' || before.value === ')');
  return cursor.before(isAlias ? last.start : ahead.done ? Infinity : ahead.at);
}

export function endsItem(cursor: Cursor): boolean {
  return cursor.peek()?.kind === 'symbol' || cursor.seesAny(AFTER_ITEM);
}
