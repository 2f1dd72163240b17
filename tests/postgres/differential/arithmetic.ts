/** Nested arithmetic over mixed types of numbers. */
import { rowsOf } from './calls.ts';
import { pool } from './pools.ts';
import { draw, generated, type Probe, type Random, type Subject, times } from './subject.ts';

const EXACT = [
  pool('quantity', 'int2', '1¦3¦12¦250¦-2'),
  pool('units', 'int4', '2¦7¦100¦-9¦86400'),
  pool('total', 'int8', '3¦1000¦-40¦123456'),
  pool('price', 'numeric(12,2)', '19.99¦0.07¦537786.20¦-3.30¦100'),
  pool('rate', 'numeric(7,4)', '0.0825¦1.19¦12.5¦-0.005'),
  pool('amount', 'numeric', '0.29¦0.01¦1234.567¦-2.5¦1000'),
];
/** Binary fractions, so that no comparison or rounding hangs on a last digit. */
const FLOATS = [pool('ratio', 'float8', '0.5¦2.25¦-8¦1024'), pool('weight', 'float4', '0.25¦3¦-1.5')];
const EXACT_CONSTANTS = ['1', '2', '3', '100', '(-7)', '0.1', '1.5', '12.50', '0.01', '1e2', '2.5e-1', '3000000000'];

function expression(random: Random, leaves: readonly string[], depth: number, isExact: boolean): string {
  if (depth === 0 || random.chance(0.15)) return random.pick(leaves);
  const inner = (): string => expression(random, leaves, depth - 1, isExact);
  const leaf = (): string => random.pick(leaves);
  const forms: (() => string)[] = [
    () => `(${inner()} + ${inner()})`,
    () => `(${inner()} - ${inner()})`,
    () => `(${inner()} * ${leaf()})`,
    () => `(${leaf()} * ${inner()})`,
    () => `(- ${inner()})`,
    () => `${random.pick(['coalesce', 'greatest', 'least', 'nullif'])}(${inner()}, ${inner()})`,
    () => `CASE WHEN ${leaf()} ${random.pick(['<', '=', '>='])} ${leaf()} THEN ${inner()} ELSE ${inner()} END`,
    () => `${random.pick(['abs', 'floor', 'ceil', 'sign', 'round', 'trunc'])}(${inner()})`,
  ];
  // Each server cuts a quotient at another digit, so one is rounded before it is used.
  const exact: (() => string)[] = [
    () => `round((${leaf()} / ${leaf()})::numeric, ${random.between(0, 4)})`,
    () => `(${inner()} % ${leaf()})`,
    () => `${random.pick(['round', 'trunc'])}((${inner()})::numeric, ${random.between(-1, 3)})`,
    () => `(${inner()})::${random.pick(['numeric', 'numeric(20,2)', 'int8'])}`,
  ];
  return random.pick(isExact ? [...forms, ...exact] : forms)();
}

function query(random: Random, isExact: boolean): Probe {
  const pools = times(3, (i) => random.pick(isExact || i > 0 ? EXACT : FLOATS));
  const tuples = times(3, () => pools.map((each) => draw(random, each, 0.05)));
  const leaves = [...times(6, (i) => `a${i % 3}.v`), ...times(3, () => random.pick(EXACT_CONSTANTS))];
  const value = (depth: number): string => expression(random, leaves, isExact ? depth : Math.min(depth, 2), isExact);
  const from = `FROM ${rowsOf(tuples)}`;
  const sql = random.pick([
    () => `SELECT ${value(3)} ${from} ORDER BY k.n`,
    () => `SELECT ${value(2)} / ${value(1)} ${from} ORDER BY k.n`,
    () => `SELECT ${random.pick(['sum', 'avg', 'max'])}(${value(2)}) ${from}`,
    () => `SELECT sum(${value(2)}) / ${random.pick(['count(*)', `sum(${value(1)})`])} ${from}`,
    () => `SELECT ${value(2)} ${from} UNION ALL SELECT ${value(2)} ${from} ORDER BY 1`,
  ])();
  return { sql, values: tuples.flat(), isOrdinary: true };
}

export const ARITHMETIC: readonly Subject[] = [
  generated('arithmetic of numeric', 80, (random) => query(random, true)),
  generated('arithmetic of float8', 30, (random) => query(random, false)),
];
