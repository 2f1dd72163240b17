import { SqlError } from '../error.ts';

/** The binary digits of a bit string literal, which is binary after an optional `b`, or hexadecimal after an `x`. */
export function binaryDigits(literal: string, at?: number): string {
  if (!/^(b?[01]*|x[\da-f]*)$/i.test(literal))
    throw new SqlError('invalid_text_representation', `"${literal}" is not a valid bit string`, { at });
  return /^x/i.test(literal)
    ? [...literal.slice(1)].map((digit) => parseInt(digit, 16).toString(2).padStart(4, '0')).join('')
    : literal.replace(/^b/i, '');
}
