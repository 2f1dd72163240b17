/**
 * Exact arithmetic whose intermediate values would pass DuckDB's 38 digits. Each routine is the text of a template over
 * decimals of the given digits. Dividing or rescaling a 128-bit decimal costs 300 to 1,000 ns, while adding and
 * multiplying cost 10. So the routines estimate with doubles, and then check or correct the estimate in decimals.
 */
import {
  type Digits,
  decimalType,
  MAX_PRECISION,
  NARROW_PRECISION,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
  wideDecimal,
} from '../../../parser/syntax/types.ts';
import { given, rarely } from '../../expressions/template.ts';

/** Template text for a decimal. */
export interface DecimalTerm extends Digits {
  readonly text: string;
}

const WHOLE = wideDecimal(0);
/** Most amounts and rates have no more digits than these, which a double tells apart. */
const SHORT: Digits = { whole: 10, scale: 8 };
const MAX_REMAINDER_SCALE = 20;
/** An estimate is scaled by this, so that the errors of doubles never take it past the true value. */
const SHADE = 'CAST(0.999999999999999 AS DOUBLE)';

/** 10^`exponent` as a decimal constant. */
function tenTo(exponent: number): string {
  return exponent < 0
    ? `.${'1'.padStart(-exponent, '0')}`
    : `CAST(1${'0'.repeat(exponent)} AS DECIMAL(${exponent + 1},0))`;
}

function plain(text: string): DecimalTerm {
  return { text, ...PLAIN_NUMERIC };
}

/** A double within two bits of the value. An average gives one in a tenth of the time that a cast takes. */
function estimate({ text, whole, scale }: DecimalTerm): string {
  return whole + scale > NARROW_PRECISION ? `list_aggregate([${text}], 'avg')` : `CAST(${text} AS DOUBLE)`;
}

function widened({ text, scale }: DecimalTerm): string {
  return `CAST(${text} AS ${wideDecimal(scale)})`;
}

/** The product of two fractions, which needs no whole digit. */
function fractionsMultiplied(a: DecimalTerm, b: DecimalTerm): string {
  const scale = a.scale + b.scale > MAX_PRECISION ? MAX_PRECISION / 2 : MAX_PRECISION;
  const [x, y] = [a, b].map((term) => widened({ ...term, scale: Math.min(term.scale, scale) }));
  return `${x} * ${y}`;
}

function fractionOf(term: DecimalTerm, whole: string): DecimalTerm {
  return { ...term, text: `(${widened(term)} - ${whole})` };
}

/** a × b, rounded half away from zero. All of its parts have one sign, so only the product of the fractions is rounded. */
function splitProduct(a: DecimalTerm, b: DecimalTerm, scale: number): string {
  const [x, y] = [fractionOf(a, 'whole_a'), fractionOf(b, 'whole_b')];
  const last = `CAST(${fractionsMultiplied(x, y)} AS ${wideDecimal(Math.max(a.scale, b.scale, scale))})`;
  const sum = `CAST(whole_a * ${b.text} + ${x.text} * whole_b + ${last} AS ${wideDecimal(scale)})`;
  return `invoke(lambda whole_a, whole_b: ${sum}, trunc(${widened(a)}), trunc(${widened(b)}))`;
}

/**
 * a × b for a `b` with few digits, as a product with a whole number that is then divided by a power of ten. That division
 * rounds half to even, so the product is first moved off a tie by one unit of a further digit.
 */
function shiftedProduct(a: DecimalTerm, b: DecimalTerm): string {
  const shift = tenTo(b.scale + 1);
  const product = `${widened(a)} * CAST(${b.text} * ${shift} AS BIGINT) + sign(${estimate(a)} * ${estimate(b)}) * ${tenTo(-a.scale)}`;
  const mayFit = `abs(${estimate(a)} * ${estimate(b)}) < 1e${PLAIN_NUMERIC.whole - b.scale - 2}`;
  return `WHEN ${mayFit} THEN decimal_division(${product}, ${shift}, ${a.scale})`;
}

/** a × b at a scale below the sum of theirs. Where the values have few decimals, whatever their types, it is native. */
export function wideProduct(a: DecimalTerm, b: DecimalTerm, scale: number): string {
  const [long, other] = a.scale >= b.scale ? [a, b] : [b, a];
  const shortened = other.scale > PLAIN_NUMERIC.scale / 2 ? [long, other] : [long];
  const names = shortened.map((_, i) => `short${i}`);
  const areShort = shortened.map((term, i) => `TRY_CAST(${names[i]} AS ${wideDecimal(term.scale)}) = ${widened(term)}`);
  const mayShift =
    long.scale === PLAIN_NUMERIC.scale && scale === long.scale && other.whole + 2 * other.scale + 2 <= NARROW_PRECISION;
  const cases = `CASE WHEN ${areShort.join(' AND ')}
    THEN CAST(${widened({ ...SHORT, text: 'short0' })} * ${names[1] ?? other.text} AS ${wideDecimal(scale)})
    ${mayShift ? shiftedProduct(long, other) : ''} ELSE ${splitProduct(a, b, scale)} END`;
  return `invoke(lambda ${names}: ${cases}, ${shortened.map((term) => `TRY_CAST(${estimate(term)} AS ${decimalType(SHORT)})`)})`;
}

/** What is left of a dividend, at the scale of both operands. */
function remainderOf(a: DecimalTerm, b: DecimalTerm, text: string): DecimalTerm {
  const scale = Math.max(a.scale, b.scale);
  return { text: `(${text})`, whole: MAX_PRECISION - scale, scale };
}

/** The quotient's last `count` decimals as a BIGINT, given the remainder. Its estimate is snapped to a tie that it is near. */
function lastDecimals(remainder: DecimalTerm, count: number, correction: string): string {
  const millionths = `${estimate(remainder)} // divisor * ${10 ** (count + 6)}${correction && ` + ${correction} * 1e${PLAIN_NUMERIC.scale + 6}`}`;
  return `CAST(CAST(${millionths} AS BIGINT) // 1e6 AS BIGINT)`;
}

/** Two steps of nine decimals each, for a quotient under a million whose dividend has room to be shifted. */
function shortDivision(a: DecimalTerm, b: DecimalTerm, correction: string): string {
  const step = PLAIN_NUMERIC.scale / 2;
  const remainder = remainderOf(a, b, `${widened(a)} * ${tenTo(step)} - upper_digits * ${b.text}`);
  const sum = `(upper_digits * ${tenTo(step)} + ${lastDecimals(remainder, step, correction)}) * ${tenTo(-PLAIN_NUMERIC.scale)}`;
  return `WHEN abs(dividend) < least(1e${remainder.whole - step - 1}, 1e6 * abs(divisor))
    THEN ${given('upper_digits', `CAST(CAST(dividend // divisor * ${10 ** step} AS BIGINT) AS ${WHOLE})`, sum)}`;
}

/** Three steps: the whole part, 12 decimals, and 6 more. */
function anyDivision(a: DecimalTerm, b: DecimalTerm, correction: string): string {
  const [step, last] = [12, 6];
  const under = (value: string): string => `CAST(trunc(${value} * ${SHADE}) AS ${WHOLE})`;
  const wholeB = `CAST(trunc(divisor) AS ${WHOLE})`;
  // A dividend that has no room for the divisor's decimals first loses what the divisor's whole part takes.
  const taken = a.whole + b.scale > MAX_PRECISION ? `${wholeB} - units * (${widened(b)} - ${wholeB})` : b.text;
  const first = remainderOf(a, b, `${widened(a)} - units * ${taken}`);
  const shift = (r: string, divisor: string): string => `(${r} * ${tenTo(step)} - decimals * ${divisor})`;
  // Where the shifted remainder could overflow, its whole digits are shifted apart from the others.
  const mayOverflow = b.whole + step >= first.whole && first.scale > 0;
  const wholeR = `CAST(trunc(${estimate(first)}) AS ${WHOLE})`;
  const second = mayOverflow
    ? `${shift(wholeR, wholeB)} + ${shift(`(${first.text} - ${wholeR})`, `(${widened(b)} - ${wholeB})`)}`
    : shift(first.text, b.text);
  const fraction = `decimals * ${tenTo(last)} + ${lastDecimals(remainderOf(a, b, second), last, correction)}`;
  const sum = `CAST(units AS ${PLAIN_DECIMAL}) + (${fraction}) * ${tenTo(-PLAIN_NUMERIC.scale)}`;
  return given(
    'units',
    under('dividend // divisor'),
    given('decimals', under(`${estimate(first)} // divisor * ${10 ** step}`), sum),
  );
}

/**
 * a / b to 18 decimals, rounded half to even, by long division. Doubles estimate each step's digits. The remainders are
 * exact, so each step makes up for what the one before it missed by.
 */
export function longDivision(a: DecimalTerm, b: DecimalTerm): string {
  // Remainders with very many decimals cannot be shifted. What lies past the 18th then only corrects the last step.
  const isCut = Math.max(a.scale, b.scale) > MAX_REMAINDER_SCALE;
  const cut = (term: DecimalTerm): DecimalTerm =>
    isCut && term.scale > PLAIN_NUMERIC.scale ? plain(`CAST(${term.text} AS ${PLAIN_DECIMAL})`) : term;
  const [x, y] = [cut(a), cut(b)];
  const rest = (term: DecimalTerm, kept: DecimalTerm): string =>
    term === kept ? '0' : estimate(plain(`${widened(term)} - ${kept.text}`));
  const correction = isCut ? `(${rest(a, x)} - dividend // divisor * ${rest(b, y)}) // ${estimate(b)}` : '';
  const cases = `CASE ${shortDivision(x, y, correction)} WHEN dividend + divisor IS NOT NULL THEN ${rarely(anyDivision(x, y, correction), PLAIN_DECIMAL)} END`;
  return `invoke(lambda dividend, divisor: ${cases}, ${estimate(x)}, ${estimate(y)})`;
}

/** round(value, `places`) for a value with many decimals. The rounded estimate is used if it is within half a unit. */
export function wideRounding(value: DecimalTerm, places: number): string {
  const guess = `TRY_CAST(${estimate(value)} AS DECIMAL(${NARROW_PRECISION},${places}))`;
  const isNearest = `abs(${value.text} - TRY_CAST(${guess} AS ${wideDecimal(value.scale)})) < 5 * ${tenTo(-places - 1)}`;
  return `CASE WHEN ${isNearest} THEN CAST(${guess} AS ${wideDecimal(places)}) ELSE round(${value.text}, ${places}) END`;
}

/**
 * The product of two structs that each stand for `high` + `low`: a decimal, and a double with what lies past its 18th
 * decimal. Such a pair has about 34 decimals.
 */
function pairProduct(a: string, b: string): string {
  const field = (pair: string, name: string): string => `struct_extract(${pair}, '${name}')`;
  const [highA, highB, lowA, lowB] = [field(a, 'high'), field(b, 'high'), field(a, 'low'), field(b, 'low')];
  const [x, y] = [fractionOf(plain(highA), 'whole_a'), fractionOf(plain(highB), 'whole_b')];
  const fractions = fractionsMultiplied(x, y);
  const inUnits = (value: string): string =>
    `CAST(CAST(${estimate(plain(value))} * 1e${PLAIN_NUMERIC.scale} AS BIGINT) AS ${WHOLE}) * ${tenTo(-PLAIN_NUMERIC.scale)}`;
  // A double has too few digits to take 18 decimals at once.
  const kept = `${inUnits(fractions)} + ${inUnits(`${fractions} - ${inUnits(fractions)}`)}`;
  const pair = `struct_pack(high := whole_a * ${highB} + ${x.text} * whole_b + kept,
    low := ${estimate(plain(`${fractions} - kept`))} + ${estimate(plain(highA))} * ${lowB} + ${lowA} * (${estimate(plain(highB))} + ${lowB}))`;
  const whole = (high: string): string =>
    `CASE WHEN abs(${high}) < ${tenTo(14)} THEN CAST(trunc(${estimate(plain(high))}) AS ${WHOLE}) ELSE trunc(${high}) END`;
  return `invoke(lambda whole_a, whole_b: ${given('kept', kept, pair)}, ${whole(highA)}, ${whole(highB)})`;
}

/** Template text for the pair that stands for a decimal. */
export function asPair(value: DecimalTerm): string {
  const high = `CAST(${value.text} AS ${PLAIN_DECIMAL})`;
  const low = value.scale > PLAIN_NUMERIC.scale ? estimate({ ...value, text: `${widened(value)} - ${high}` }) : '0';
  return `struct_pack(high := ${high}, low := CAST(${low} AS DOUBLE))`;
}

/** The pair for 1 / `pair`, given that quotient to 18 decimals. */
export function reciprocalPair(pair: string, quotient: string): string {
  const [high, low] = ["struct_extract(unit, 'high')", "struct_extract(unit, 'low')"];
  const corrected = `struct_pack(high := ${quotient},
    low := (${estimate(plain(`1 - ${high}`))} - ${low}) // ${estimate(plain(`struct_extract(${pair}, 'high')`))})`;
  return given('unit', pairProduct(pair, asPair(plain(quotient))), corrected);
}

/** A pair to the power of a natural number, as a decimal. Each binary digit of the exponent squares, and a 1 multiplies too. */
export function pairPower(pair: string, exponent: string): string {
  const steps = `string_split(substr(replace(replace(bin(${exponent}), '1', 'sm'), '0', 's'), 3), '')`;
  const factors = `list_transform(list_filter(${steps}, lambda step: step <> ''), lambda step: CASE WHEN step = 'm' THEN ${pair} END)`;
  const power = `list_reduce(list_prepend(${pair}, ${factors}), lambda power, factor: ${pairProduct('power', 'coalesce(factor, power)')})`;
  const sum = `struct_extract(result, 'high') + CAST(struct_extract(result, 'low') AS ${PLAIN_DECIMAL})`;
  return `CASE WHEN ${exponent} = 0 AND struct_extract(${pair}, 'high') IS NOT NULL THEN 1
    WHEN ${exponent} > 0 THEN ${given('result', power, sum)} END`;
}
