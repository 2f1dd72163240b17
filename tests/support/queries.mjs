// Random queries and changes for the refresh property test. Every relation has the columns a, b, c and s, so that any
// query can stand wherever a table can. Every query has one right answer: where rows could tie, they are equal.
import fc from 'fast-check';

export const TABLES = ['t1', 't2', 't3'];
export const COLUMNS = '(a int, b int, c int, s text)';

const one = fc.constantFrom;
/** A template whose gaps are arbitraries. */
const sql = (parts, ...gaps) =>
  fc
    .tuple(...gaps.map((gap) => (typeof gap === 'string' ? fc.constant(gap) : gap)))
    .map((texts) => parts.reduce((all, part, i) => all + texts[i - 1] + part));

const small = fc.integer({ min: 0, max: 3 }).map(String);
const comparison = one('=', '<>', '<', '>=', 'IS NOT DISTINCT FROM');
const column = (alias) => one(...['a', 'b', 'c'].map((name) => `${alias}.${name}`));
const number = (alias) =>
  fc.oneof(
    { arbitrary: column(alias), weight: 3 },
    sql`(${column(alias)} + ${column(alias)}) % 4`,
    sql`coalesce(${column(alias)}, ${small})`,
    sql`CASE WHEN ${alias}.s = 'x' THEN ${column(alias)} END`,
  );
const test = (alias) =>
  fc.oneof(
    sql`${number(alias)} ${comparison} ${small}`,
    sql`${column(alias)} IS NULL`,
    sql`(${column(alias)} ${comparison} ${column(alias)} OR ${alias}.s = 'y')`,
  );
const link = fc.oneof(
  { arbitrary: sql`${column('l')} = ${column('r')}`, weight: 3 },
  sql`${column('l')} ${comparison} ${column('r')}`,
  sql`l.a = r.a AND ${fc.oneof(test('l'), test('r'), sql`l.b ${comparison} r.b`)}`,
);
const direction = one('', ' DESC', ' NULLS FIRST');
const everything = (alias) =>
  sql`${column(alias)}${direction}, ${alias}.a, ${alias}.b, ${alias}.c${direction}, ${alias}.s`;

const aggregate = (alias) => {
  const of = number(alias);
  const call = fc.oneof(
    sql`count(*)`,
    sql`${one('count', 'sum', 'min', 'max', 'avg', 'median', 'bit_xor')}(${one('', '', 'DISTINCT ')}${of})`,
    sql`sum(${of} * 0.5::float)`,
    sql`avg(${of} * 1.25)`,
    sql`bool_or(${test(alias)})`,
  );
  return sql`(${call}${fc.oneof({ arbitrary: one(''), weight: 3 }, sql` FILTER (WHERE ${test(alias)})`)})::int`;
};

/** An aggregate that a change can be merged into, so that a table of such aggregates may be overwritten in place. */
const mergeable = (alias) =>
  fc.oneof(
    sql`count(*)::int`,
    sql`${one('count', 'sum', 'sum', 'min', 'max')}(${number(alias)})::int`,
    sql`(sum(${number(alias)} * 1.25) / ${one('2.0', `nullif(count(${alias}.a), 0)`)})::int`,
    sql`coalesce(sum(${number(alias)}) FILTER (WHERE ${test(alias)}), 0)::int`,
  );

/** A query over relations drawn from `from`. */
function queryOver(from) {
  const row = sql`${number('l')} AS a, ${number('l')} AS b, l.c, l.s`;
  const mixed = sql`${column('l')} AS a, ${column('r')} AS b, coalesce(r.c, l.c) AS c, ${one('l.s', 'r.s')}`;
  const correlation = fc.oneof({ arbitrary: link, weight: 2 }, test('r'));
  const value = sql`(SELECT ${aggregate('r')} FROM ${from} r WHERE ${correlation})`;
  const subquery = fc.oneof(
    sql`${one('', 'NOT ')}EXISTS (SELECT 1 FROM ${from} r WHERE ${correlation})`,
    sql`${column('l')} ${one('IN', 'NOT IN', '> ALL', '< ANY')} (SELECT ${number('r')} FROM ${from} r WHERE ${correlation})`,
    sql`${number('l')} ${comparison} ${value}`,
  );
  const partition = one('', 'PARTITION BY l.a', 'PARTITION BY l.a % 2, l.s');
  const rank = fc.oneof(
    sql`row_number() OVER (${partition} ORDER BY ${everything('l')})`,
    sql`${one('rank', 'dense_rank')}() OVER (${partition} ORDER BY l.b${direction})`,
  );
  const windowed = fc.oneof(
    rank,
    sql`${one('sum', 'max', 'count')}(l.c) OVER (${partition} ${one('', 'ORDER BY l.b')})`,
    sql`lag(l.c) OVER (${partition} ORDER BY ${everything('l')})`,
  );
  const having = fc.oneof({ arbitrary: one(''), weight: 2 }, sql`HAVING ${aggregate('l')} ${comparison} ${small}`);
  const words = one("string_agg(l.s, '' ORDER BY l.s)", 'min(l.s)');
  const timed = sql`(SELECT l.*, ${one('timestamp', 'timestamptz')} '1969-12-31 23:58+00' + ${column('l')} * interval '1 minute' AS ts FROM ${from} l)`;
  const minutes = one(1, 2, 3).map((count) => `interval '${count} minutes'`);
  const offset = one('', ", interval '1 minute'");
  const timeWindows = fc.oneof(
    sql`TUMBLE(${timed}, ts, ${minutes}${offset})`,
    sql`HOP(${timed}, ts, ${minutes}, ${minutes}${offset})`,
  );
  const totals = sql`${mergeable('l')} AS a, ${mergeable('l')} AS b, ${mergeable('l')} AS c, ${one("'x'", 'max(l.s)')} AS s`;
  const minuteOf = (bound) => sql`extract(minute FROM ${bound})::int % 4`;
  return fc.oneof(
    sql`SELECT ${row} FROM ${from} l WHERE ${test('l')}`,
    sql`SELECT ${mixed} FROM ${from} l ${one('', 'LEFT', 'RIGHT', 'FULL')} JOIN ${from} r ON ${link}`,
    sql`SELECT ${mixed} FROM ${from} l ${one('', 'LEFT')} JOIN ${from} r ON ${link} ${one('', 'LEFT', 'FULL')} JOIN ${from} m ON m.a = ${column('r')}`,
    sql`SELECT a, l.b, r.c, r.s FROM ${from} l ${one('', 'LEFT', 'RIGHT', 'FULL')} JOIN ${from} r USING (a)`,
    sql`SELECT ${mixed} FROM ${from} l, ${from} r WHERE ${test('l')} AND ${test('r')}`,
    sql`SELECT l.a, r.b, r.c, l.s FROM ${from} l, LATERAL (SELECT * FROM ${from} r WHERE ${link} ORDER BY ${everything('r')} LIMIT 2) r`,
    sql`SELECT ${row} FROM ${from} l WHERE ${subquery}`,
    sql`SELECT ${row} FROM ${from} l WHERE ${subquery} ${one('OR', 'AND')} ${test('l')}`,
    sql`SELECT l.a, (${subquery})::int AS b, ${value} AS c, l.s FROM ${from} l`,
    sql`SELECT ${number('l')} AS a, ${aggregate('l')} AS b, ${aggregate('l')} AS c, ${words} AS s FROM ${from} l GROUP BY 1 ${having}`,
    sql`SELECT ${aggregate('l')} AS a, ${aggregate('l')} AS b, ${aggregate('l')} AS c, ${words} AS s FROM ${from} l ${having}`,
    sql`SELECT ${totals} FROM ${from} l WHERE ${test('l')}`,
    sql`SELECT ${totals} FROM ${from} l JOIN ${from} r ON ${link}`,
    sql`SELECT ${totals} FROM ${from} l WHERE ${subquery}`,
    sql`SELECT l.a, ${mergeable('l')} AS b, ${mergeable('l')} AS c, l.s FROM ${from} l WHERE ${test('l')} GROUP BY l.a, l.s`,
    sql`SELECT l.a, grouping(l.a, l.s)::int AS b, ${aggregate('l')} AS c, l.s FROM ${from} l GROUP BY ${one('l.a, l.s', 'ROLLUP (l.a, l.s)', 'GROUPING SETS ((l.a), (l.s))')} ${having}`,
    sql`SELECT l.a, count(*)::int AS b, (SELECT max(r.b) FROM ${from} r WHERE r.a = l.a) AS c, min(l.s) AS s FROM ${from} l GROUP BY l.a`,
    sql`SELECT DISTINCT ${row} FROM ${from} l`,
    sql`SELECT DISTINCT ON (l.a) l.* FROM ${from} l ORDER BY l.a, ${everything('l')}`,
    sql`(SELECT ${row} FROM ${from} l) ${one('UNION', 'INTERSECT', 'EXCEPT')} ${one('', 'ALL')} (SELECT * FROM ${from} r)`,
    sql`SELECT l.a, l.b, (${windowed})::int AS c, l.s FROM ${from} l`,
    sql`SELECT l.* FROM ${from} l QUALIFY ${rank} ${one('= 1', '<= 2', '= 2', '> 1')}`,
    sql`SELECT a, b, n::int AS c, s FROM (SELECT l.*, ${rank} AS n FROM ${from} l) w WHERE n ${one('= 1', '< 3')} AND ${test('w')}`,
    sql`SELECT l.* FROM ${from} l ORDER BY ${everything('l')} ${one('LIMIT 1', 'LIMIT 3', 'LIMIT 2 OFFSET 1', 'OFFSET 2')}`,
    sql`SELECT unnest([l.a, l.b]) AS a, l.b, l.c, l.s FROM ${from} l`,
    sql`SELECT l.a, u.n::int AS b, l.c, l.s FROM ${from} l, generate_series(1, least(l.b, 2)) u(n)`,
    sql`SELECT ${minuteOf('window_start')} AS a, ${minuteOf('window_end')} AS b, l.c, l.s FROM ${timeWindows} l`,
    sql`SELECT ${minuteOf(one('window_start', 'window_end'))} AS a, ${aggregate('l')} AS b, ${aggregate('l')} AS c, ${words} AS s FROM ${timeWindows} l GROUP BY window_start, window_end ${having}`,
    sql`SELECT ${mixed} FROM ${timeWindows} l ${one('', 'LEFT', 'FULL')} JOIN ${timeWindows} r ON l.window_start = r.window_start AND ${link}`,
    sql`WITH w AS (SELECT * FROM ${from} l WHERE ${test('l')}) SELECT ${mixed} FROM w l JOIN w r ON ${link}`,
  );
}

/**
 * A chain of joins of all kinds over tables, or a long one of inner joins. In the longer chains a joined table is
 * grouped or filtered, so that the rows do not multiply out of hand.
 */
function chainOver(table) {
  const keyed = fc.oneof(
    sql`(SELECT a, max(b) AS b, min(c) AS c, min(s) AS s FROM ${table} GROUP BY a)`,
    sql`(SELECT * FROM ${table} l WHERE l.c = ${small})`,
  );
  const chain = (kind, from, key, minLength, maxLength) =>
    fc.tuple(table, fc.array(fc.tuple(kind, from, fc.nat(), key), { minLength, maxLength })).map(([first, links]) => {
      const shown = [0];
      const joins = links.map(([type, rows, other, name], i) => {
        const on = `j${i + 1}.a = j${shown[other % shown.length]}.${name}`;
        if (type !== 'SEMI' && type !== 'ANTI') shown.push(i + 1);
        return `${type} JOIN ${rows} j${i + 1} ON ${on}`;
      });
      const [middle, last] = [shown[shown.length >> 1], shown.at(-1)];
      return `SELECT j0.a, j${middle}.b, j${last}.c, coalesce(j${last}.s, j0.s) AS s FROM ${first} j0 ${joins.join(' ')}`;
    });
  const distinct = sql`(SELECT DISTINCT a, a AS b, 1 AS c, 'x' AS s FROM ${table})`;
  return fc.oneof(
    chain(one('', 'LEFT', 'LEFT', 'RIGHT', 'FULL', 'FULL', 'SEMI', 'ANTI'), keyed, one('a', 'b'), 3, 9),
    chain(one('FULL'), fc.oneof(keyed, table), one('a', 'b'), 2, 4),
    chain(one(''), table, one('a', 'b'), 3, 4),
    chain(one(''), distinct, one('a'), 16, 18),
  );
}

function query(names, chains = false) {
  const table = one(...names);
  const inner = queryOver(table).map((text) => `(${text})`);
  return fc.oneof(
    { arbitrary: queryOver(table), weight: 4 },
    { arbitrary: queryOver(fc.oneof(table, inner)), weight: 4 },
    ...(chains ? [{ arbitrary: chainOver(table), weight: 4 }] : []),
  );
}

const cell = fc.oneof({ arbitrary: small, weight: 4 }, one('NULL'));
const values = fc
  .array(sql`(${cell}, ${cell}, ${cell}, ${one("'x'", "'y'", 'NULL')})`, { minLength: 1, maxLength: 5 })
  .map((rows) => rows.join(', '));
const target = one(...TABLES);
const append = sql`INSERT INTO ${target} VALUES ${values}`;
const change = fc.oneof(
  { arbitrary: append, weight: 2 },
  sql`INSERT INTO ${target} SELECT * FROM ${target} l ORDER BY ALL LIMIT 2`,
  {
    arbitrary: sql`UPDATE ${target} l SET ${one('a', 'b', 'c')} = ${fc.oneof(cell, number('l'))} WHERE ${test('l')}`,
    weight: 2,
  },
  { arbitrary: sql`DELETE FROM ${target} l WHERE ${test('l')}`, weight: 2 },
);
const roundOf = (statement) =>
  fc.array(fc.array(statement, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 2 });

/**
 * First rows for each table; dynamic tables, of which the last may read the first two; and rounds of transactions,
 * each round followed by a refresh. Some rounds only append, as more operators can then merge the change.
 */
export const scenario = fc.record({
  rows: fc.tuple(values, values, values),
  queries: fc.tuple(query(TABLES), query(TABLES), query(TABLES, true), query(['d0', 'd1', 't1'])),
  rounds: fc.array(fc.oneof({ arbitrary: roundOf(change), weight: 2 }, roundOf(append)), {
    minLength: 1,
    maxLength: 4,
  }),
  restart: fc.integer({ min: 0, max: 59 }).map((n) => n === 59),
});
