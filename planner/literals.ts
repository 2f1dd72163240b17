/** Postgres's text forms of arrays and byte strings, which DuckDB reads differently. */
import { call, form, NULL, text } from '../parser/build.ts';
import { SqlError } from '../parser/error.ts';
import type { Expr } from '../parser/query.ts';

const ELEMENT = /\s*(?:"((?:[^"\\]|\\.)*)"|((?:[^,{}"\\]|\\.)+))\s*/sy;

/** Reads `{1,NULL,"a b"}`. `element` turns each string into a value of the wanted type. */
export function arrayLiteral(literal: string, element: (value: Expr) => Expr): Expr {
  const source = literal.trim();
  let index = 0;
  const malformed = (): SqlError =>
    new SqlError('invalid_text_representation', `malformed array literal: "${literal}"`);
  const take = (symbol: string): boolean => {
    while (source[index] === ' ') index++;
    const found = source[index] === symbol;
    if (found) index++;
    return found;
  };
  const item = (depth: number): Expr => {
    if (depth < 6 && take('{')) {
      const items: Expr[] = [];
      while (!take('}')) {
        if (items.length > 0 && !take(',')) throw malformed();
        items.push(item(depth + 1));
      }
      return form('ARRAY', ...items);
    }
    ELEMENT.lastIndex = index;
    const [all, quoted, bare = ''] = ELEMENT.exec(source) ?? [];
    if (all === undefined) throw malformed();
    index += all.length;
    return bare.trim().toUpperCase() === 'NULL'
      ? NULL
      : element(text((quoted ?? bare.trim()).replace(/\\(.)/gs, '$1')));
  };
  const array = item(0);
  if (index < source.length) throw malformed();
  return array;
}

/** Reads `\x4142`, or the older form with octal escapes. */
export function byteaLiteral(literal: string): Expr {
  const isHex = literal.startsWith('\\x');
  if (!(isHex ? /^\\x([\da-f]{2})*$/i : /^([^\\]|\\\\|\\[0-3][0-7]{2})*$/).test(literal)) {
    throw new SqlError('invalid_text_representation', 'invalid input syntax for type bytea');
  }
  if (isHex) return call('unhex', text(literal.slice(2)));
  const escapes = (_: string, code: string): string => (code === '\\' ? code : String.fromCharCode(parseInt(code, 8)));
  const bytes = Buffer.from(literal)
    .toString('latin1')
    .replace(/\\(\\|[0-7]{3})/g, escapes);
  return call('unhex', text(Buffer.from(bytes, 'latin1').toString('hex')));
}
