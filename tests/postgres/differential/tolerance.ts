/** What may differ from Postgres. It is the list in docs/postgres.md, and nothing may be added for one function. */

export type Rows = readonly (readonly (string | null)[])[];

export interface Answer {
  readonly rows: Rows;
  readonly types: readonly number[];
}

export interface Failure {
  readonly code: string;
  readonly message: string;
}

const FLOAT_ERROR: Readonly<Record<number, number>> = { 700: 1e-5, 1021: 1e-5, 701: 1e-11, 1022: 1e-11 };
const NUMERIC = [1700, 1231];
const JSONB = 3802;
const NUMBER = /(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)/;
const SCALE = 60;

function scaled(text: string): bigint {
  const [whole = '', fraction = ''] = text.split('.');
  return BigInt(whole + fraction.padEnd(SCALE, '0').slice(0, SCALE));
}

/** Digits past the 18th decimal may differ. So may those that Postgres rounded away, at 16 decimals or significant digits. */
function isSameDecimal(ours: string, theirs: string): boolean {
  if (/[a-z]/i.test(ours + theirs)) return false;
  const unit = (decimals: number): bigint => 10n ** BigInt(Math.max(0, SCALE - decimals));
  const decimals = theirs.split('.')[1]?.length ?? 0;
  const isRounded = decimals === 16 || theirs.replace(/\D/g, '').replace(/^0+/, '').length >= 16;
  const allowed = unit(18) + (isRounded ? unit(decimals) / 2n : 0n);
  const difference = scaled(ours) - scaled(theirs);
  return -allowed <= difference && difference <= allowed;
}

function isSameFloat(ours: string, theirs: string, error: number): boolean {
  const [a, b] = [Number(ours), Number(theirs)];
  // What is left of a cancellation is all last digits.
  return Math.abs(a - b) <= error * Math.abs(b) || (a * b === 0 && Math.abs(a - b) < 1e-15 && Math.abs(a - b) > 1e-20);
}

/** Our float, and a numeric that Postgres has rounded to the decimals that it shows. */
function isSameApproximation(ours: string, theirs: string): boolean {
  const rounding = 10 ** -(theirs.split('.')[1]?.length ?? 0) / 2;
  const isRounded = theirs.replace(/\D/g, '').replace(/^0+/, '').length >= 9 || rounding < 1e-15;
  return isSameFloat(ours, theirs, 1e-11) || (isRounded && Math.abs(Number(ours) - Number(theirs)) <= rounding);
}

function isSameValue(ours: string | null, theirs: string | null, type: number, isApproximate: boolean): boolean {
  if (ours === theirs || ours === null || theirs === null) return ours === theirs;
  if (isApproximate && NUMERIC.includes(type)) return isSameApproximation(ours, theirs) || isSameDecimal(ours, theirs);
  const error = FLOAT_ERROR[type];
  if (error === undefined && !NUMERIC.includes(type) && type !== JSONB) return false;
  const [a, b] = [ours.split(NUMBER), theirs.split(NUMBER)];
  const isSame = (part: string, other: string): boolean =>
    error !== undefined
      ? isSameFloat(part, other, error)
      : type === JSONB
        ? !/e/.test(part + other) && scaled(part) === scaled(other)
        : isSameDecimal(part, other);
  return a.length === b.length && a.every((part, i) => part === b[i] || (i % 2 === 1 && isSame(part, b[i] ?? '')));
}

export function isSameAnswer(ours: Rows, { rows, types }: Answer, isApproximate = false): boolean {
  return (
    ours.length === rows.length &&
    ours.every(
      (row, n) =>
        row.length === types.length &&
        row.every((value, i) => isSameValue(value, rows[n]?.[i] ?? null, types[i] ?? 0, isApproximate)),
    )
  );
}

/** Whether Penstock may give these rows where Postgres raises this error. */
export function mayAnswer(ours: Answer, { code, message }: Failure): boolean {
  const isFloat = ours.types.some((type) => type in FLOAT_ERROR);
  // IEEE arithmetic gives an infinity, NaN or zero.
  if (isFloat && code.startsWith('22') && ours.rows.flat().some((value) => /Infinity|NaN/.test(value ?? '')))
    return true;
  if (/value out of range: (underflow|overflow)/.test(message)) return isFloat;
  // Postgres has no such function or comparison for these types, or cannot choose one.
  if (['42883', '42725', '42P18'].includes(code) || /could not (determine polymorphic|find array type)/.test(message))
    return true;
  // An outer column is a constant inside a subquery, whether or not that subquery groups by it.
  if (message.includes('subquery uses ungrouped column')) return true;
  // An aggregate in a LATERAL subquery can only belong to that subquery.
  if (message.includes('not allowed in FROM clause of their own query level')) return true;
  // A whole number is written with an exponent or a fraction of zero.
  const [, numeral] = /^invalid input syntax for type (?:smallint|integer|bigint): "(.+)"$/.exec(message) ?? [];
  if (numeral) return ours.rows.flat().some((value) => value === String(Number(numeral)));
  // The value lies beyond Postgres's calendar and within DuckDB's.
  return (
    /^(date|timestamp) out of range/.test(message) &&
    ours.rows.flat().some((value) => /\d{5,}-|[4-9]\d{3}-.* BC/.test(value ?? ''))
  );
}
