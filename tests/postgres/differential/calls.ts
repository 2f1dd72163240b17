/** Calls of what the catalog lists, with their arguments as constants, as parameters and as columns. */
import { nameOf, type Signature } from './catalog.ts';
import { pool, poolOf, poolsFor } from './pools.ts';
import {
  type Batch,
  constant,
  draw,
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

const ROWS_PER_BATCH = 10;
const LIKE: Readonly<Record<string, string>> = { '~~': 'LIKE', '!~~': 'NOT LIKE', '~~*': 'ILIKE', '!~~*': 'NOT ILIKE' };
const LOOSE_TEXT = '¦ 1 ¦1.5¦1e3¦+7¦-0¦1,000¦abc¦t¦YES¦of¦on¦2¦.5¦5.¦inf¦nan¦{1, 2}¦[1,2]¦{a b, "c"}¦{{1},{2}}';

/** The call as a query would write it. */
export function written({ kind, name }: Signature, args: readonly string[]): string {
  const [a, b, c, d] = args;
  if (kind === 'cast') return `CAST(${a} AS ${name})`;
  if (kind === 'operator') return b === undefined ? `${name} (${a})` : `(${a}) ${LIKE[name] ?? name} (${b})`;
  if (name === 'position') return `position((${b}) IN (${a}))`;
  if (name === 'extract') return `extract(${a?.replace('::text', '')} FROM ${b})`;
  if (name === 'overlay') return `overlay(${a} PLACING ${b} FROM ${c}${d ? ` FOR ${d}` : ''})`;
  if (name === 'overlaps') return `(${a}, ${b}) OVERLAPS (${c}, ${d})`;
  if (name === 'timezone') return `(${b}) AT TIME ZONE (${a})`;
  return `${name}(${args.join(', ')})`;
}

/** A constant with no cast, where that is how one is usually written. */
function bare(value: Value): string {
  const [text, { type }] = [textOf(value), value.pool];
  if (text === null) return constant(value);
  if (/^(int4|numeric|numeric\(.*|bool)$/.test(type) && text !== 'NaN') return text;
  return type === 'text' ? quoted(text) : constant(value);
}

/** A FROM whose rows hold these values, as `a0.v`, `a1.v`, ..., in the order of `k.n`. */
export function rowsOf(tuples: readonly (readonly Value[])[]): string {
  const pools = tuples[0]?.map((value) => value.pool) ?? [];
  const rows = tuples.map((tuple, n) => `(${[n, ...tuple.map(({ id }) => id)].join(', ')})`);
  const joins = pools.map(({ table }, i) => ` JOIN ${table} a${i} ON a${i}.id = k.i${i}`);
  return `(VALUES ${rows.join(', ')}) k(${['n', ...pools.map((_, i) => `i${i}`)].join(', ')})${joins.join('')}`;
}

function probe(sql: string, values: readonly Value[]): Probe {
  return { sql, values, isOrdinary: values.every(isOrdinary) };
}

function withoutColumns(signature: Signature, pools: readonly Pool[], random: Random): Probe {
  const values = pools.map((each) => draw(random, each, 0.4));
  // Beside an array or a bit string, a string with no cast would be read as one.
  const takesOtherType = signature.name === '||' && signature.types[0] !== signature.types[1];
  const select = (args: readonly string[]): string =>
    `SELECT ${signature.kind === 'set' && random.chance(0.5) ? '* FROM ' : ''}${written(signature, args)}`;
  if (random.chance(0.65) || signature.name === 'extract')
    return probe(select(values.map(random.chance(0.5) && !takesOtherType ? bare : constant)), values);
  return { ...probe(select(pools.map(({ type }, i) => `$${i + 1}::${type}`)), values), parameters: values.map(textOf) };
}

/** Some arguments stay constants, since a rewrite may treat those apart. */
function withColumns(signature: Signature, pools: readonly Pool[], random: Random): Batch {
  const column = random.pick(pools.filter(({ isOption }) => !isOption));
  const fixed = pools.map((each) =>
    each !== column && random.chance(each.isOption ? 0.9 : 0.25) ? draw(random, each, 0.35) : undefined,
  );
  const tuples = times(signature.kind === 'set' ? 2 : ROWS_PER_BATCH, (n) =>
    pools.map((each, i) => fixed[i] ?? draw(random, each, n < 2 ? 0 : 0.5)),
  );
  let next = 0;
  const call = written(
    signature,
    fixed.map((value) => (value ? constant(value) : `a${next++}.v`)),
  );
  const query = (chosen: readonly (readonly Value[])[]): string =>
    `SELECT ${call} FROM ${rowsOf(chosen.map((tuple) => tuple.filter((_, i) => !fixed[i])))}`;
  const probes = tuples.map((tuple) => probe(query([tuple]), tuple));
  if (signature.kind === 'set') return { probes };
  return { probes, combined: (indexes) => `${query(tuples.filter((_, n) => indexes.includes(n)))} ORDER BY k.n` };
}

const FRAMES = [
  '',
  'ROWS BETWEEN 1 PRECEDING AND CURRENT ROW',
  'ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING',
  'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW',
  'RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING',
  'GROUPS BETWEEN CURRENT ROW AND 1 FOLLOWING',
];

function overRows({ kind, name }: Signature, pools: readonly Pool[], random: Random): Probe {
  const edgeShare = random.pick([0, 0.2, 0.6]);
  const single = (each: Pool): Value => {
    const value = draw(random, each, edgeShare);
    return isTwin(value) ? single(each) : value;
  };
  // The arguments before WITHIN GROUP are constants. A separator, an offset or a default usually is one.
  const fixed = pools.map((each, i) =>
    (
      kind === 'ordered'
        ? i < pools.length - 1
        : (name === 'ntile' || (i > 0 && /^(string_agg|lag|lead|nth_value)$/.test(name))) && random.chance(0.7)
    )
      ? single(each)
      : undefined,
  );
  const tuples = times(random.between(1, 6), () => pools.map((each, i) => fixed[i] ?? single(each)));
  let next = 0;
  const args = fixed.map((value) => (value ? bare(value) : `a${next++}.v`));
  const from = rowsOf(tuples.map((tuple) => tuple.filter((_, i) => !fixed[i])));
  const list = args.join(', ') || (name === 'count' ? '*' : '');
  const filter = kind !== 'window' && random.chance(0.2) ? ` FILTER (WHERE k.n > ${random.between(0, 3)})` : '';
  const values = tuples.flat();
  if (kind === 'window' || (kind === 'aggregate' && random.chance(0.25))) {
    const window = `${random.pick(['', 'PARTITION BY k.n % 2 '])}ORDER BY k.n ${random.pick(FRAMES)}`;
    return probe(`SELECT ${name}(${list})${filter} OVER (${window}) FROM ${from} ORDER BY k.n`, values);
  }
  const isDistinct = args.length === 1 && random.chance(0.2);
  const order = name.endsWith('_agg') ? ` ORDER BY ${isDistinct ? list : 'k.n'}` : '';
  const call =
    kind === 'ordered'
      ? `${name}(${args.slice(0, -1).join(', ')}) WITHIN GROUP (ORDER BY ${args.at(-1)}${random.pick(['', ' DESC'])})`
      : `${name}(${isDistinct ? 'DISTINCT ' : ''}${list}${order})`;
  return probe(
    `SELECT ${call}${filter} FROM ${from}${random.pick(['', ' GROUP BY k.n % 2 ORDER BY k.n % 2'])}`,
    values,
  );
}

/** Text that is cast to a type spells one of its values, or nearly. */
function spellingsOf(type: string): Pool {
  const { table, values, ordinaryCount } = poolOf(type);
  const loose = /^(time|date|interval)/.test(type) ? [] : [LOOSE_TEXT];
  const [ordinary, edges] = [values.slice(0, ordinaryCount), [...values.slice(ordinaryCount, -1), ...loose]];
  return pool(`spelled_${table}`, 'text', ordinary.join('¦'), edges.join('¦'));
}

/** A power is exact if its exponent is whole. Without `values`, whether any call is approximate. */
export function isApproximate(name: string, values?: readonly Value[]): boolean {
  if (/^(pow|power|\^)$/.test(name)) return !values?.[1] || /\./.test(textOf(values[1]) ?? '');
  return /^(sqrt|exp|ln|log|log10|stddev\w*|var\w+)$/.test(name);
}

export function callsOf(signature: Signature): Subject {
  const { kind, name, types } = signature;
  const pools = kind === 'cast' && types[0] === 'text' ? [spellingsOf(name)] : poolsFor(name, types);
  const batches = (random: Random): Batch[] => {
    if (kind === 'aggregate' || kind === 'ordered' || kind === 'window')
      return [{ probes: times(2, () => overRows(signature, pools, random)) }];
    const alone = { probes: [withoutColumns(signature, pools, random)] };
    return pools.length > 0 ? [withColumns(signature, pools, random), alone] : [alone];
  };
  const marked = (each: Probe): Probe => ({ ...each, isApproximate: isApproximate(name, each.values) });
  return {
    name: nameOf(signature),
    round: (random) => batches(random).map((batch) => ({ ...batch, probes: batch.probes.map(marked) })),
  };
}
