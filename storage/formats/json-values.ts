/** Splits a Kafka value that holds several JSON records. Nothing is parsed, so no number loses a digit. */

const [QUOTE, BACKSLASH, COMMA, LF, SPACE] = [0x22, 0x5c, 0x2c, 0x0a, 0x20];
const [OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = [0x7b, 0x7d, 0x5b, 0x5d];

/** The objects and arrays that follow one another in some bytes. Undefined if anything else stands between them. */
function split(bytes: Buffer, hasCommas: boolean): Buffer[] | undefined {
  const found: Buffer[] = [];
  let [depth, start, mayStart] = [0, 0, true];
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] ?? 0;
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      if (depth++ > 0) continue;
      if (!mayStart) return undefined;
      [start, mayStart] = [at, !hasCommas];
    } else if (depth === 0) {
      if (byte === COMMA && !mayStart) mayStart = true;
      else if (byte > SPACE) return undefined;
    } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
      if (--depth === 0) found.push(bytes.subarray(start, at + 1));
    } else if (byte === QUOTE) {
      for (at++; at < bytes.length && bytes[at] !== QUOTE; at++) if (bytes[at] === BACKSLASH) at++;
    }
  }
  return depth === 0 ? found : undefined;
}

/** The records of an array, or of several lines. Undefined for a single record, and for what is not JSON. */
export function recordsIn(value: Buffer): Buffer[] | undefined {
  if (value[0] === OPEN_BRACE && !value.includes(LF)) return undefined;
  const values = split(value, false) ?? [];
  const [first] = values;
  if (values.length > 1) return values;
  return first && first[0] === OPEN_BRACKET ? split(first.subarray(1, -1), true) : undefined;
}
