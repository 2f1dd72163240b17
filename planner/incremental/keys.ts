/** Finding the rows that a few keys name, in a table that may be large. NULL matches NULL, and NaN matches NaN. */
import type { TypedColumn } from '../../parser/query.ts';
import { quoteText } from '../../parser/quote.ts';
import { WRITE } from '../../storage/layout.ts';
import { type Steps, stage } from '../steps.ts';
import type { Delta, Operator, RefreshRun } from './operator.ts';

/** Types whose text reads back as the same value, so that a range of them can be written as literals. */
const RANGED = /^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|DECIMAL\(.*\)|DATE|TIMESTAMP\w*|VARCHAR(\(\d+\))?|UUID)$/;

export interface KeySet {
  readonly isEmpty: boolean;
  /** The distinct keys, aliased `keys`, for a FROM clause. */
  readonly from: string;
  /** The condition that ties them to the key columns of `target`, which are the keys' own names unless given. */
  match(names?: readonly string[]): string;
  /** The rows of a query that have one of the keys. */
  restrict(rows: string): string;
}

/** Looks at the keys once. Their ranges go into the SQL as literals, so that scans skip what lies outside. */
export function* keySet(rows: string, keys: readonly TypedColumn[]): Steps<KeySet> {
  const facts = keys.flatMap(({ name, type }, i) => [
    `count(${name}) AS filled${i}`,
    ...(RANGED.test(type)
      ? [`CAST(min(${name}) AS VARCHAR) AS low${i}`, `CAST(max(${name}) AS VARCHAR) AS high${i}`]
      : []),
  ]);
  const [found = {}] = yield `SELECT ${['count(*) AS total', ...facts].join(', ')} FROM (${rows})`;
  const from = `(SELECT DISTINCT ${keys.map((key) => key.name).join(', ') || 'true'} FROM (${rows})) AS keys`;
  const range = (i: number, target: string): string[] => {
    const ends = [found[`low${i}`], found[`high${i}`]];
    if (!ends.every((end): end is string => typeof end === 'string' && end.length < 200 && !end.includes('\0')))
      return [];
    const between = `${target} BETWEEN ${ends.map((end) => `CAST(${quoteText(end)} AS ${keys[i]?.type})`).join(' AND ')}`;
    return [found[`filled${i}`] === found.total ? between : `(${between} OR ${target} IS NULL)`];
  };
  const equal = (i: number, target: string): string =>
    `${target} ${found[`filled${i}`] === found.total ? '=' : 'IS NOT DISTINCT FROM'} keys.${keys[i]?.name}`;
  const all = (parts: readonly string[]): string => parts.join(' AND ') || 'true';
  const own = keys.map((key) => key.name);
  return {
    isEmpty: Number(found.total) === 0,
    from,
    match: (names = own) =>
      all(names.flatMap((name, i) => [equal(i, `target.${name}`), ...range(i, `target.${name}`)])),
    restrict: (query) =>
      `FROM (FROM (${query}) WHERE ${all(own.flatMap((name, i) => range(i, name)))}) AS target
       SEMI JOIN ${from} ON ${all(own.map((name, i) => equal(i, `target.${name}`)))}`,
  };
}

/** Time first: new rows mostly have recent times, and then touch only the end of a table stored in this order. */
export function storageOrder(keys: readonly TypedColumn[]): string[] {
  const isTime = (key: TypedColumn): number => Number(/^(DATE|TIMESTAMP\w*)$/.test(key.type));
  return keys
    .filter((key) => RANGED.test(key.type))
    .toSorted((a, b) => isTime(b) - isTime(a))
    .slice(0, 1)
    .map((key) => key.name);
}

type State = NonNullable<Operator['state']>;

/** Takes the keys' rows out of a state table. Gives a query of them, or undefined if there were none. */
export function* takeState(state: State, keys: KeySet, run: RefreshRun): Steps<string | undefined> {
  const taken = yield* stage(
    run.tempName,
    `WITH gone AS MATERIALIZED (DELETE FROM ${state.table} AS target USING ${keys.from} WHERE ${keys.match()} RETURNING *) SELECT * EXCLUDE (${WRITE}) FROM gone`,
  );
  return taken.rows > 0 ? `FROM ${taken.name}` : undefined;
}

export function putState(state: State, rows: string, run: RefreshRun): string {
  return `INSERT INTO ${state.table} SELECT *, ${run.writeId} FROM (${rows})`;
}

export function stateRows(state: State, condition = 'true'): string {
  return state.read(`SELECT * EXCLUDE (${WRITE}) FROM ${state.table} WHERE ${condition}`);
}

/** An operator's delta once its state table is up to date. */
export function stateDelta(state: State, run: RefreshRun, taken: string | undefined, put: number): Delta {
  return {
    now: stateRows(state),
    kept: stateRows(state, put > 0 ? `${WRITE} <> ${run.writeId}` : undefined),
    added: put > 0 ? stateRows(state, `${WRITE} = ${run.writeId}`) : undefined,
    removed: taken && state.read(taken),
  };
}
