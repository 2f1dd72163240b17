/** Finding the rows that a few keys name, in a table that may be large. NULL matches NULL, and NaN matches NaN. */
import type { TypedColumn } from '../../parser/query.ts';
import { quoteText } from '../../parser/quote.ts';
import { type Steps, stage } from '../steps.ts';
import type { RefreshRun } from './operator.ts';

/** Types whose text reads back as the same value, so that a range of them can be written as literals. */
const RANGED = /^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(.*\)|DATE|TIMESTAMP\w*|VARCHAR(\(\d+\))?|UUID)$/;

export interface KeySet {
  /** For a DELETE from the alias `target`: its USING and WHERE. */
  readonly deleting: string;
  /** The rows of a query that have one of the keys. */
  restrict(rows: string): string;
}

type Facts = Readonly<Record<string, unknown>>;

function matching(rows: string, keys: readonly TypedColumn[], facts?: Facts): KeySet {
  const from = `(SELECT DISTINCT ${keys.map((key) => key.name).join(', ') || 'true'} FROM ${rows}) AS keys`;
  const hasNoNull = (i: number): boolean => facts !== undefined && facts[`filled${i}`] === facts.total;
  const ranges = keys.flatMap(({ name, type }, i) => {
    const ends = [facts?.[`low${i}`], facts?.[`high${i}`]];
    if (!ends.every((end): end is string => typeof end === 'string' && end.length < 200 && !end.includes('\0')))
      return [];
    const between = `target.${name} BETWEEN ${ends.map((end) => `CAST(${quoteText(end)} AS ${type})`).join(' AND ')}`;
    return [hasNoNull(i) ? between : `(${between} OR target.${name} IS NULL)`];
  });
  const equalities = keys.map(
    ({ name }, i) => `target.${name} ${hasNoNull(i) ? '=' : 'IS NOT DISTINCT FROM'} keys.${name}`,
  );
  const all = (parts: readonly string[]): string => parts.join(' AND ') || 'true';
  return {
    deleting: `USING ${from} WHERE ${all([...equalities, ...ranges])}`,
    restrict: (query) => `FROM (${query}) AS target SEMI JOIN ${from} ON ${all(equalities)} WHERE ${all(ranges)}`,
  };
}

/**
 * Looks at the keys once; undefined if there are none. Their ranges go into the SQL as literals, so that scans skip
 * what lies outside. `rows` is a table's name or a query in brackets.
 */
export function* measuredKeys(rows: string, keys: readonly TypedColumn[]): Steps<KeySet | undefined> {
  const measures = keys.flatMap(({ name, type }, i) => [
    `count(${name}) AS filled${i}`,
    ...(RANGED.test(type) ? [`min(${name})::TEXT AS low${i}`, `max(${name})::TEXT AS high${i}`] : []),
  ]);
  const [facts = {}] = yield `SELECT ${['count(*) AS total', ...measures].join(', ')} FROM ${rows}`;
  return Number(facts.total) === 0 ? undefined : matching(rows, keys, facts);
}

/** A change, ready for one statement to use several times. */
export interface Gathered {
  /** The start of that statement's WITH list. */
  readonly prefix: string;
  readonly name: string;
  readonly keys: KeySet;
}

/** With `inline`, it becomes a CTE, which saves two statements. Otherwise it is staged, and undefined if empty. */
export function* gather(
  query: string,
  keys: readonly TypedColumn[],
  inline: boolean,
  run: RefreshRun,
): Steps<Gathered | undefined> {
  if (inline) return { prefix: `change AS MATERIALIZED (${query}), `, name: 'change', keys: matching('change', keys) };
  const { name, rows } = yield* stage(run.tempName, query);
  const measured = rows > 0 ? yield* measuredKeys(name, keys) : undefined;
  return measured && { prefix: '', name, keys: measured };
}

/** The key to store a table by. Time comes first: new rows mostly have recent times, and then touch only its end. */
export function leadingKey(keys: readonly TypedColumn[]): string | undefined {
  return (keys.find(({ type }) => /^(DATE|TIMESTAMP\w*)$/.test(type)) ?? keys.find(({ type }) => RANGED.test(type)))
    ?.name;
}
