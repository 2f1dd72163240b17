/** `TIMESTAMP AS OF` and `VERSION AS OF`. */
import type { Cursor } from './cursor.ts';
import type { PointInTime } from './query.ts';

/** What can follow a FROM item. */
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

/** Takes the expression after AS OF. Only its last word could be an alias, which it is if an operand ends before it. */
export function pointTokens(cursor: Cursor): Cursor {
  const ahead = cursor.fork();
  ahead.until(...AFTER_ITEM);
  const [before, last] = [ahead.peek(-2), ahead.peek(-1)];
  const isName = last?.kind === 'quoted' || (last?.kind === 'word' && !LAST_WORDS.test(last.value));
  const isAlias = isName && before !== undefined && (before.kind !== 'symbol' || before.value === ')');
  return cursor.before(isAlias ? last.start : ahead.done ? Infinity : ahead.at);
}

export function endsItem(cursor: Cursor): boolean {
  return cursor.peek()?.kind === 'symbol' || AFTER_ITEM.some((phrase) => cursor.sees(phrase));
}
