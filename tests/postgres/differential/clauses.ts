/** What a query does with values besides calling functions: mixing types, sorting, frames, rows, joins and grouping. */
import { rowsOf } from './calls.ts';
import { pool, poolOf, TYPES } from './pools.ts';
import {
  constant,
  draw,
  generated,
  isOrdinary,
  isTwin,
  type Pool,
  type Probe,
  quoted,
  type Random,
  type Subject,
  textOf,
  times,
  type Value,
} from './subject.ts';

/** Types that Postgres brings to one. */
const KINDRED = [
  ['int2', 'int4', 'int8', 'numeric', 'numeric(12,2)', 'float4', 'float8'],
  ['date', 'timestamp', 'timestamptz'],
  ['text', 'varchar(5)', 'char(3)'],
  ['time', 'timetz'],
  ['int4[]', 'numeric[]', 'float8[]'],
];
const COMPARISONS = ['=', '<>', '<', '<=', '>', '>='];
/** A comparison of `a` with `b`. */
const TESTS: readonly ((a: string, b: string, name: string) => string)[] = [
  (a, b, name) => `${a} ${name} ${b}`,
  (a, b) => `${a} IS DISTINCT FROM ${b}`,
  (a, b) => `${a} IN (${b})`,
  (a, b) => `${a} NOT IN (${b}, ${b})`,
  (a, b) => `${a} BETWEEN ${b} AND ${b}`,
  (a, b) => `CASE ${a} WHEN ${b} THEN 1 END`,
  (a, b) => `nullif(${a}, ${b}) IS NULL`,
  (a, b, name) => `(1, ${a}) ${name} (1, ${b})`,
];
/** A query in which `a` and `b` stand in for one another. */
const CHOICES: readonly ((a: string, b: string) => string)[] = [
  (a, b) => `SELECT coalesce(${b}, ${a})`,
  (a, b) => `SELECT CASE WHEN false THEN ${a} ELSE ${b} END`,
  (a, b) => `SELECT greatest(${a}, ${b})`,
  (a, b) => `SELECT ${a} UNION ALL SELECT ${b} ORDER BY 1`,
  (a, b) => `SELECT ${b} EXCEPT SELECT ${a}`,
  (a, b) => `SELECT v FROM (VALUES (${a}), (${b})) t(v) ORDER BY 1`,
  (a, b) => `SELECT ARRAY[${a}, ${b}]`,
  (a, b) => `SELECT lag(${a}, 1, ${b}) OVER ()`,
];

function probe(sql: string, values: readonly Value[]): Probe {
  return { sql, values, isOrdinary: values.every(isOrdinary) };
}

function single(random: Random, from: Pool, edgeShare: number): Value {
  const value = draw(random, from, edgeShare);
  return isTwin(value) ? single(random, from, edgeShare) : value;
}

/** A value beside one of a kindred type, or beside a string or a parameter that takes its type. */
function mixed(random: Random, type: string): Probe {
  const first = single(random, poolOf(type), 0.3);
  const isUntyped = random.chance(0.5);
  const kindred = isUntyped ? type : random.pick(KINDRED.find((types) => types.includes(type)) ?? [type]);
  const second = kindred === type && random.chance(0.3) ? first : single(random, poolOf(kindred), 0.3);
  const isParameter = isUntyped && random.chance(0.3);
  const [a, b] = [constant(first), isParameter ? '$1' : isUntyped ? quoted(textOf(second)) : constant(second)];
  const name = random.pick(COMPARISONS);
  const sql = random.pick([
    () => `SELECT ${random.pick(TESTS)(a, b, name)}`,
    () => `SELECT ${random.pick(TESTS)('a0.v', b, name)} FROM ${rowsOf([[first]])}`,
    () => random.pick(CHOICES)(a, b),
    () => random.pick(CHOICES)(a, b),
    () => `SELECT ${a} ${name} ${random.pick(['ANY', 'ALL'])} (SELECT ${constant(second)})`,
    () => `SELECT v FROM (SELECT ${a} AS v) x LEFT JOIN (SELECT ${constant(second)} AS v) y USING (v)`,
  ])();
  // Values of char(n) that differ in their trailing blanks are ties.
  const isUnordered = [type, kindred].includes('char(3)');
  return { ...probe(sql, [first, second]), isUnordered, parameters: sql.includes('$1') ? [textOf(second)] : undefined };
}

/** Text that is compared with a number or a date could be read as either, so it must be refused. */
function againstText(random: Random): Probe {
  const value = draw(
    random,
    poolOf(random.pick(['int4', 'numeric', 'float8', 'date', 'timestamp', 'uuid', 'bool'])),
    0,
  );
  const pair = [constant(value), `${quoted(textOf(value))}::text`];
  const [a, b] = (random.chance(0.5) ? pair : pair.toReversed()) as [string, string];
  const sql = random.pick([
    `SELECT ${random.pick(TESTS)('a', 'b', '=')} FROM (SELECT ${a} AS a, ${b} AS b) t`,
    `SELECT ${a} IN (SELECT ${b})`,
    `SELECT ${a} = ANY (ARRAY[${b}])`,
    `SELECT 1 FROM (SELECT ${a} AS v) x JOIN (SELECT ${b} AS v) y USING (v)`,
  ]);
  return { sql, isOrdinary: true, isAmbiguous: true };
}

function sorting(random: Random, type: string): Probe {
  const tuples = times(7, () => [draw(random, poolOf(type), 0.5)]);
  const order = `a0.v${random.pick(['', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST'])}`;
  const from = `FROM ${rowsOf(tuples)}`;
  const sql = random.pick([
    `SELECT k.n ${from} ORDER BY ${order}, k.n${random.pick(['', ' LIMIT 3'])}`,
    `SELECT min(k.n), count(*) ${from} GROUP BY a0.v ORDER BY 1`,
    `SELECT rank() OVER (ORDER BY ${order}), count(*) OVER (PARTITION BY a0.v) ${from} ORDER BY k.n`,
    `SELECT DISTINCT ON (a0.v) k.n ${from} ORDER BY ${order}, k.n`,
    `SELECT count(DISTINCT a0.v), array_agg(k.n ORDER BY ${order}, k.n) ${from}`,
  ]);
  return probe(sql, tuples.flat());
}

const DURATIONS = ["'1 day'::interval", "'36 hours'", "interval '1 month'", "interval '0'", "interval '-1 day'"];
const NEAR_DAYS = '2024-01-31¦2024-02-29¦2024-03-01¦2024-03-02¦2024-03-31';
const RANGES: readonly (readonly [Pool, readonly string[]])[] = [
  [pool('range_int2', 'int2', '1¦2¦3¦5', '32767¦-32768'), ['0', '1', '2', '40000', '-1', 'NULL']],
  [pool('range_int4', 'int4', '1¦2¦3¦5', '2147483647'), ['1', '2::int8', "'2'"]],
  [pool('range_decimal', 'numeric(12,2)', '1¦1.25¦1.5¦2.01', '-3'), ['0.25', '0.495', '1', '0.005']],
  [pool('range_float', 'float8', '1¦1.25¦1.5¦3', 'Infinity¦-Infinity¦NaN'), ['0.25', '1', "'Infinity'"]],
  [pool('range_date', 'date', NEAR_DAYS, 'infinity¦-infinity'), DURATIONS],
  [pool('range_timestamp', 'timestamp', `${NEAR_DAYS}¦2024-03-01 12:00`, 'infinity'), DURATIONS],
  [pool('range_time', 'time', '00:30¦01:00¦12:00¦23:30'), ["interval '1 hour'", "interval '12 hours'"]],
  [pool('range_interval', 'interval', '1 day¦2 days¦1 mon¦31 days'), DURATIONS],
];

function frame(random: Random): Probe {
  const [keys, distances] = random.pick(RANGES);
  const tuples = times(6, () => [draw(random, keys, 0.25)]);
  const unit = random.pick(['RANGE', 'RANGE', 'GROUPS', 'ROWS']);
  const offset = (): string => random.pick(unit === 'RANGE' ? distances : ['0', '1', '2', '10']);
  const inner = (): string => random.pick([`${offset()} PRECEDING`, 'CURRENT ROW', `${offset()} FOLLOWING`]);
  const [start, end] = ['PRECEDING', 'FOLLOWING'].map((side) => (random.chance(0.25) ? `UNBOUNDED ${side}` : inner()));
  const exclude = random.pick(['', '', '', ' EXCLUDE CURRENT ROW', ' EXCLUDE GROUP', ' EXCLUDE TIES']);
  const order = `a0.v${random.pick(['', '', ' DESC', ' NULLS FIRST'])}${unit === 'ROWS' ? ', k.n' : ''}`;
  const called = random.pick([
    'sum(1 << k.n)',
    'count(*)',
    'first_value(a0.v)',
    'last_value(a0.v)',
    'nth_value(a0.v, 2)',
  ]);
  const window = `ORDER BY ${order} ${unit} BETWEEN ${start} AND ${end}${exclude}`;
  return probe(`SELECT ${called} OVER (${window}) FROM ${rowsOf(tuples)} ORDER BY k.n`, tuples.flat());
}

const JOINS = ['JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN'];

/** Over the tables p, q and r of scoping.ts. */
function rows(random: Random): Probe {
  const field = (): string => random.pick(['a', 'p.b', 'q.b', 'c', '2', '3', 'NULL::int']);
  const row = (): string => `(${field()}, ${field()})`;
  const [whole, name] = [random.pick(['p', 'q', 'p.*']), random.pick(COMPARISONS)];
  const value = random.pick([
    `${row()} ${name} ${row()}`,
    `${row()} ${random.pick(['IN', 'NOT IN'])} (${random.pick([`${row()}, ${row()}`, 'SELECT a, b FROM p'])})`,
    `${row()} BETWEEN ${row()} AND ${row()}`,
    `${row()} ${name} (SELECT ${field()}, ${field()})`,
    `${row()} ${name} ${random.pick(['ANY', 'ALL'])} (SELECT a, b FROM p)`,
    `${random.pick([row(), whole])} IS ${random.pick(['', 'NOT '])}NULL`,
    `${whole} ${random.pick([name, 'IS DISTINCT FROM'])} ${random.pick(['q', row()])}`,
    random.pick([`${row()}, *`, `ROW(p.*, ${field()})`, `CAST(${whole} AS text)`, `to_jsonb(${whole}), *`, 'q']),
    `count(${whole}), array_agg(${whole} ORDER BY a, p.b, c)`,
  ]);
  return { sql: `SELECT ${value} FROM p ${random.pick(JOINS)} q ON p.b = q.b`, isOrdinary: true, isUnordered: true };
}

function combining(random: Random): Probe {
  const list = (): string =>
    `SELECT ${random.pick(['a FROM p', 'b FROM p', 'b FROM q', 'b FROM q WHERE false', 'NULL::int'])}`;
  const set = (): string => `${random.pick(['UNION', 'INTERSECT', 'EXCEPT'])}${random.pick(['', ' ALL'])}`;
  const join = (table: string, key: string): string =>
    random.chance(0.3) ? `NATURAL ${random.pick(JOINS)} ${table}` : `${random.pick(JOINS)} ${table} USING (${key})`;
  const sets = random.pick([
    'ROLLUP (a, b)',
    'CUBE (a, b)',
    'a, ROLLUP (b)',
    'GROUPING SETS (a, b, (), (a))',
    'ROLLUP ((a, b))',
  ]);
  const sql = random.pick([
    `${list()} ${set()} ${list()} ${set()} ${list()}`,
    `SELECT ${random.pick(['*', 'b, c', 'p.b, q.b, r.*'])} FROM p ${join('q', 'b')} ${join('r', 'c')}`,
    `SELECT * FROM r, p ${join('q', 'b')}`,
    `SELECT b ${random.pick(COMPARISONS)} ${random.pick(['ANY', 'ALL'])} (${list()}), b NOT IN (${list()}) FROM p`,
    `SELECT a, b, grouping(b, a), count(*), max(b) FROM p${random.pick(['', ' WHERE false'])} GROUP BY ${sets}`,
    `SELECT a, (SELECT ${random.pick(['count(*)', 'coalesce(max(c), 0)'])} FROM q WHERE q.b > p.b${random.pick(['', ' HAVING count(*) < 2'])}) FROM p`,
  ]);
  return { sql, isOrdinary: true, isUnordered: true };
}

const SORTABLE = [...TYPES.keys()].filter((type) => type !== 'json');

export const CLAUSES: readonly Subject[] = [
  ...SORTABLE.map((type) => generated(`mixing ${type}`, 6, (random) => mixed(random, type))),
  ...SORTABLE.map((type) => generated(`sorting ${type}`, 2, (random) => sorting(random, type))),
  generated('comparing with text', 15, againstText),
  generated('frames', 60, frame),
  generated('rows', 40, rows),
  generated('combining', 30, combining),
];
