/** Postgres's text forms of arrays and byte strings, which DuckDB reads differently. */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { call, form, NULL, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { castItems, checkListLength, checkUnpacked, MAX_UNPACKED_ITEMS, packedList } from './packed-constants.ts';

const BLANKS = ' \t\n\v\f\r';
const ELEMENT = /"((?:[^"\\]|\\.)*)"|((?:[^,{}"\\ \t-\r]|\\.|[ \t-\r]+(?=[^,} \t-\r]))+)/sy;
/** The bounds of the dimensions may precede the elements. */
const BOUNDS = /^\s*(?:\[[+-]?\d+(?::[+-]?\d+)?\])+\s*=/;
export const MAX_DIMENSIONS = 6;

type ArrayItem = string | null | ArrayItem[];

/** How many dimensions the text of an array has. It is 0 if the text is no array, or one without elements. */
export function literalDimensions(literal: string): number {
  const [, braces = '', end] = /^([\s{]*)(\})?/.exec(literal.replace(BOUNDS, '')) ?? [];
  return end ? 0 : braces.replace(/\s/g, '').length;
}

/** The text of an array with the same elements, in one dimension. */
export function inOneDimension(literal: string): string {
  if (literalDimensions(literal) < 2) return literal;
  return `{${literal.replace(BOUNDS, '').replace(/("(?:[^"\\]|\\.)*"|\\.)|[{}]/gs, '$1')}}`;
}

/** The length of each dimension of an array constructor. Undefined for an empty or ragged one, or anything else. */
export function shapeOf(array: Expr): readonly number[] | undefined {
  if (array.kind === 'cast') return shapeOf(array.operand);
  const isWritten =
    (array.kind === 'form' && array.form === 'ARRAY') || (array.kind === 'call' && array.name === 'list_value');
  if (!isWritten || array.args.length === 0) return undefined;
  const [first = [], ...others] = array.args.map((part) => shapeOf(part) ?? []);
  return others.every((shape) => String(shape) === String(first)) ? [array.args.length, ...first] : undefined;
}

/** Reads `{1,NULL,"a b"}`. `element` turns each string into a value of the wanted type. A long array is packed. */
export function arrayLiteral(literal: string, element: (value: Expr) => Expr): Expr {
  const [bounds = ''] = BOUNDS.exec(literal) ?? [];
  if (/\[(?!1:)[+-]?\d+:/.test(bounds)) throw unsupported('an array whose lower bound is not 1');
  let index = bounds.length;
  let elements = 0;
  const malformed = (): SqlError =>
    new SqlError('invalid_text_representation', `malformed array literal: "${literal}"`);
  const skipBlanks = (): void => {
    while (BLANKS.includes(literal[index] ?? '.')) index++;
  };
  const take = (symbol: string): boolean => {
    skipBlanks();
    const found = literal[index] === symbol;
    if (found) index++;
    return found;
  };
  const leaf = (): ArrayItem => {
    skipBlanks();
    ELEMENT.lastIndex = index;
    if (!ELEMENT.test(literal)) throw malformed();
    checkListLength(++elements);
    const quotes = Number(literal[index] === '"');
    const written = literal.slice(index + quotes, ELEMENT.lastIndex - quotes);
    index = ELEMENT.lastIndex;
    if (!quotes && written.length === 4 && written.toUpperCase() === 'NULL') return null;
    return written.includes('\\') ? written.replace(/\\(.)/gs, '$1') : written;
  };
  const count = literalDimensions(literal);
  const lengths: number[] = [];
  const level = (depth: number): ArrayItem[] => {
    if (depth >= MAX_DIMENSIONS || !take('{')) throw malformed();
    const items: ArrayItem[] = [];
    do items.push(depth + 1 < count ? level(depth + 1) : leaf());
    while (take(','));
    lengths[depth] ??= items.length;
    if (!take('}') || lengths[depth] !== items.length) throw malformed();
    return items;
  };
  if (/^\s*\{[\s{},]*\}\s*$/.test(literal) && !/\{\s*,|,\s*[,}]/.test(literal)) return form('ARRAY');
  const array = level(0);
  skipBlanks();
  const stated = bounds.match(/\d+(?=\])/g);
  if (index < literal.length || (stated && String(stated) !== String(lengths))) throw malformed();
  const read = (item: ArrayItem): Expr | ArrayItem[] =>
    typeof item === 'string' ? element(text(item)) : (item ?? NULL);
  const built = (item: ArrayItem): Expr => {
    const value = read(item);
    return Array.isArray(value) ? { kind: 'form', form: 'ARRAY', args: value.map(built) } : value;
  };
  if (elements <= MAX_UNPACKED_ITEMS) return built(array);
  const packed = castItems(array, read) ?? packedList(array.map(built));
  if (!packed) checkUnpacked(elements);
  return present(packed);
}

/** Reads `\x4142`, or the older form with octal escapes. */
export function byteaLiteral(literal: string): Expr {
  const isHex = literal.startsWith('\\x');
  if (!(isHex ? /^\\x(?:[\da-f]{2}|[ \t\n\r])*$/i : /^([^\\]|\\\\|\\[0-3][0-7]{2})*$/).test(literal)) {
    throw new SqlError('invalid_text_representation', 'invalid input syntax for type bytea');
  }
  if (isHex) return call('unhex', text(literal.slice(2).replace(/\s/g, '')));
  const escapes = (_: string, code: string): string => (code === '\\' ? code : String.fromCharCode(parseInt(code, 8)));
  const bytes = Buffer.from(literal)
    .toString('latin1')
    .replace(/\\(\\|[0-7]{3})/g, escapes);
  return call('unhex', text(Buffer.from(bytes, 'latin1').toString('hex')));
}
