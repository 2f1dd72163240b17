/** Single values as Iceberg serializes them, for the bounds of columns and for partitions. */

/** Returns how many bytes are needed for any value of this decimal type. */
export function decimalBytes(type: string): number {
  const limit = 10n ** BigInt(/\d+/.exec(type)?.[0] ?? 38);
  return Math.ceil((limit.toString(2).length + 1) / 8);
}

/** Big-endian two's complement, in `size` bytes or else in as few as will do. */
export function twosComplement(value: bigint, size?: number): Buffer {
  let bytes = size ?? 1;
  while (BigInt.asIntN(bytes * 8, value) !== value) bytes++;
  return Buffer.from(
    BigInt.asUintN(bytes * 8, value)
      .toString(16)
      .padStart(bytes * 2, '0'),
    'hex',
  );
}

const LONGEST_BOUND = 64;
const DATE_TIME = /^(\d{4}-\d\d-\d\d)?(?: ?(\d\d:\d\d:\d\d)(?:\.(\d{1,6}))?)?(?:\+00)?$/;

/** Undefined for infinity, and for years that are not of four digits. */
function microsOf(text: string): bigint | undefined {
  const match = DATE_TIME.exec(text);
  const [, day = '1970-01-01', time = '00:00:00', fraction = ''] = match ?? [];
  return match ? BigInt(Date.parse(`${day}T${time}Z`)) * 1000n + BigInt(fraction.padEnd(6, '0')) : undefined;
}

function floatBound(type: string, text: string, isUpper: boolean): Buffer | undefined {
  const value = Number(text.replace('inf', 'Infinity'));
  // Iceberg puts -0 below 0, and the engine takes them for equal.
  const bound = value === 0 ? (isUpper ? 0 : -0) : value;
  return Number.isNaN(bound)
    ? undefined
    : Buffer.from((type === 'float' ? Float32Array : Float64Array).of(bound).buffer);
}

/** Makes a bound from DuckDB's minimum or maximum. Returns undefined if it cannot, which costs only pruning. */
export function boundOf(type: string, text: string, isUpper: boolean): Buffer | undefined {
  const littleEndian = (value: bigint | undefined, size: number): Buffer | undefined =>
    value === undefined ? undefined : twosComplement(value, size).reverse();
  if (type === 'int' || type === 'long') return littleEndian(BigInt(text), type === 'int' ? 4 : 8);
  if (type === 'float' || type === 'double') return floatBound(type, text, isUpper);
  if (type === 'boolean') return Buffer.of(Number(text === '1' || text === 'true'));
  if (type.startsWith('decimal')) return twosComplement(BigInt(text.replace('.', '')));
  if (type.startsWith('time')) return littleEndian(microsOf(text), 8);
  if (type === 'date') {
    const micros = microsOf(text);
    return littleEndian(micros === undefined ? undefined : micros / 86_400_000_000n, 4);
  }
  const parts = type === 'string' ? [...text] : type === 'binary' ? (text.match(/../g) ?? []) : undefined;
  if (!parts || (isUpper && parts.length > LONGEST_BOUND)) return undefined;
  return Buffer.from(parts.slice(0, LONGEST_BOUND).join(''), type === 'string' ? 'utf8' : 'hex');
}

/** A partition's value as a person would write it. */
export function shownPartition(transform: string, type: string, text: string | null): string {
  if (text === null) return 'null';
  const iso = (milliseconds: number, length: number): string =>
    new Date(milliseconds).toJSON()?.slice(0, length) ?? text;
  if (transform === 'year') return String(1970 + Number(text));
  if (transform === 'month') return iso(Date.UTC(1970, Number(text)), 7);
  if (transform === 'hour') return iso(Number(text) * 3_600_000, 13);
  if (type === 'date') return iso(Number(text) * 86_400_000, 10);
  if (type.startsWith('timestamp')) return iso(Number(text) / 1000, 23);
  const scale = Number(/, (\d+)\)$/.exec(type)?.[1] ?? 0);
  return scale > 0 ? (Number(text) / 10 ** scale).toFixed(scale) : text;
}
