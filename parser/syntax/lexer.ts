import { SqlError } from '../error.ts';

export interface Token {
  readonly kind: 'word' | 'quoted' | 'string' | 'number' | 'parameter' | 'symbol';
  /** A word folded to lower case; a quoted name or a string without its quoting. */
  readonly value: string;
  readonly start: number;
  readonly end: number;
}

/** The text of an unquoted word or of a symbol. Empty for any other token. */
export function keyword(token: Token | undefined): string {
  return token?.kind === 'word' || token?.kind === 'symbol' ? token.value : '';
}

export function isIdentifier(token: Token | undefined): boolean {
  return token?.kind === 'word' || token?.kind === 'quoted';
}

const SPACE = /[ \t\r\n\f\v\ufeff]+|--[^\r\n]*/y;
const WORD = /[A-Za-z_\u0080-\uffff][\w$\u0080-\uffff]*/y;
const NUMBER = /(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?/y;
/** Hexadecimal, octal and binary integers. Without this rule, `0x10` would be zero with the alias `x10`. */
const RADIX_NUMBER = /0(?:x(?:_?[\da-f]){1,32}|o(?:_?[0-7]){1,43}|b(?:_?[01]){1,128})(?!\w)/iy;
const PARAMETER = /\$\d+/y;
const DOLLAR_QUOTE = /\$(?:[A-Za-z_]\w*)?\$/y;
const PAIR = /::|=>/y;
const COMMENT_EDGE = /\/\*|\*\//g;
const ESCAPE =
  /''|\\(?:((?:x[\da-fA-F]{1,2}|[0-7]{1,3})(?:\\(?:x[\da-fA-F]{1,2}|[0-7]{1,3}))*)|u([\da-fA-F]{4})|U(00(?:0[\da-fA-F]|10)[\da-fA-F]{4})|(.))/gs;
const CONTROL: Readonly<Record<string, string>> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t' };

function matchAt(pattern: RegExp, text: string, index: number): string | undefined {
  pattern.lastIndex = index;
  return pattern.exec(text)?.[0];
}

function unterminated(what: string, at: number): SqlError {
  return new SqlError('syntax_error', `unterminated ${what}`, { at });
}

function commentEnd(text: string, start: number): number {
  let depth = 0;
  COMMENT_EDGE.lastIndex = start;
  for (let edge = COMMENT_EDGE.exec(text); edge; edge = COMMENT_EDGE.exec(text)) {
    depth += edge[0] === '/*' ? 1 : -1;
    if (depth === 0) return COMMENT_EDGE.lastIndex;
  }
  throw unterminated('/* comment', start);
}

/** The index after the quote that closes the one at `open`. */
function quoteEnd(text: string, open: number, backslashes: boolean): number {
  const quote = text[open];
  for (let i = open + 1; i < text.length; i++) {
    if (backslashes && text[i] === '\\') i++;
    else if (text[i] === quote && text[++i] !== quote) return i;
  }
  throw unterminated(quote === "'" ? 'quoted string' : 'quoted identifier', open);
}

function decodeEscapes(body: string): string {
  return body.replace(ESCAPE, (_, bytes?: string, short?: string, long?: string, other?: string) => {
    if (bytes) {
      const codes = bytes.split('\\').map((b) => (b[0] === 'x' ? parseInt(b.slice(1), 16) : parseInt(b, 8)));
      return Buffer.from(codes).toString();
    }
    const point = short ?? long;
    if (point) return String.fromCodePoint(parseInt(point, 16));
    return other === undefined ? "'" : (CONTROL[other] ?? other);
  });
}

function tokenAt(text: string, start: number): Token {
  const first = text.charAt(start);
  if ((first === 'e' || first === 'E') && text[start + 1] === "'") {
    const end = quoteEnd(text, start + 1, true);
    return { kind: 'string', value: decodeEscapes(text.slice(start + 2, end - 1)), start, end };
  }
  if (first === "'" || first === '"' || first === '`') {
    const end = quoteEnd(text, start, false);
    const value = text.slice(start + 1, end - 1).replaceAll(first + first, first);
    if (first !== "'" && !value) throw new SqlError('syntax_error', 'zero-length delimited identifier', { at: start });
    return { kind: first === "'" ? 'string' : 'quoted', value, start, end };
  }
  const tag = matchAt(DOLLAR_QUOTE, text, start);
  if (tag) {
    const close = text.indexOf(tag, start + tag.length);
    if (close < 0) throw unterminated('dollar-quoted string', start);
    return { kind: 'string', value: text.slice(start + tag.length, close), start, end: close + tag.length };
  }
  const token = (kind: Token['kind'], value: string): Token => ({ kind, value, start, end: start + value.length });
  const word = matchAt(WORD, text, start);
  // Postgres folds only ASCII letters.
  if (word)
    return token(
      'word',
      word.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()),
    );
  const radix = matchAt(RADIX_NUMBER, text, start);
  if (radix) return { ...token('number', radix), value: String(BigInt(radix.replaceAll('_', ''))) };
  const number = matchAt(NUMBER, text, start);
  if (number) return token('number', number);
  const parameter = matchAt(PARAMETER, text, start);
  return parameter ? token('parameter', parameter) : token('symbol', matchAt(PAIR, text, start) ?? first);
}

export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  let index = 0;
  while (index < text.length) {
    const space = matchAt(SPACE, text, index);
    if (space) index += space.length;
    else if (text.startsWith('/*', index)) index = commentEnd(text, index);
    else {
      const token = tokenAt(text, index);
      tokens.push(token);
      index = token.end;
    }
  }
  return tokens;
}

/** The tokens of each non-empty statement. */
export function splitStatements(tokens: readonly Token[]): Token[][] {
  const statements: Token[][] = [[]];
  for (const token of tokens) {
    if (keyword(token) === ';') statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((statement) => statement.length > 0);
}
