/**
 * The 32-bit Murmur3 hash, x86 variant with seed 0, by which Iceberg puts values in buckets. It is written as SQL, so
 * that no row passes through JavaScript. Every part is an unsigned 64-bit integer that holds 32 bits.
 */

const unsigned = (value: number): string => `CAST(${value} AS UBIGINT)`;
const MASK = unsigned(0xffffffff);

const times = (x: string, factor: number): string => `((${x} * ${unsigned(factor)}) & ${MASK})`;
/** Rotates left by cutting 32 bits out of two adjacent copies of `x`, so that the SQL has `x` only once. */
const rotated = (x: string, bits: number): string => `(((${x} * ${unsigned(2 ** 32 + 1)}) >> ${32 - bits}) & ${MASK})`;
const scrambled = (block: string): string => times(rotated(times(block, 0xcc9e2d51), 15), 0x1b873593);
const absorbed = (hash: string, scrambledBlock: string): string =>
  `((${rotated(`xor(${hash}, ${scrambledBlock})`, 13)} * ${unsigned(5)} + ${unsigned(0xe6546b64)}) & ${MASK})`;

/** Murmur3's final mix. A lambda binds the hash, so that its long SQL appears only once. */
function finished(hash: string, length: string): string {
  const folded = (x: string, bits: number): string => `xor(${x}, ${x} >> ${bits})`;
  const mixed = folded(times(folded(times(folded('h', 16), 0x85ebca6b), 13), 0xc2b2ae35), 16);
  return `list_transform([xor(${hash}, CAST(${length} AS UBIGINT))], lambda h: ${mixed})[1]`;
}

/** Hashes a BIGINT's eight bytes, the lowest first. */
export function hashOfLong(value: string): string {
  const half = (bits: string): string => scrambled(`CAST((${bits}) & 4294967295 AS UBIGINT)`);
  return finished(absorbed(absorbed(unsigned(0), half(value)), half(`${value} >> 32`)), '8');
}

/** Hashes the bytes that a text gives in hex. */
export function hashOfBytes(hex: string): string {
  const block = (index: string): string => {
    const bytes = [7, 5, 3, 1].map((place) => `rpad(substr(digits, ${index} * 8 + ${place}, 2), 2, '0')`);
    return scrambled(`CAST('0x' || ${bytes.join(' || ')} AS UBIGINT)`);
  };
  const whole = '(strlen(digits) // 8)';
  const body = `list_reduce(list_transform(range(${whole}), lambda i: ${block('i')}), lambda a, k: ${absorbed('a', 'k')}, ${unsigned(0)})`;
  return `list_transform([${hex}], lambda digits: ${finished(`xor(${body}, ${block(whole)})`, 'strlen(digits) // 2')})[1]`;
}
