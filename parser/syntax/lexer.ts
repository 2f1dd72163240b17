import { SqlError } from '../error.ts';
import { isPauseDue, pause } from '../tree/pacing.ts';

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

/** A token and its part of the tree take some 200 bytes, so this bounds the memory of one message. */
const MAX_TOKENS = 4_000_000;
/** A string is unquoted without a pause, and DuckDB's grammar makes many copies of it. */
export const MAX_STRING_LENGTH = 32 * 2 ** 20;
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
  return pattern.test(text) ? text.slice(index, pattern.lastIndex) : undefined;
}

function unterminated(what: string, at: number): SqlError {
  return new SqlError('syntax_error', `unterminated ${what}`, { at });
}

function checkLength(start: number, end: number): void {
  if (end - start > MAX_STRING_LENGTH)
    throw new SqlError('program_limit_exceeded', 'a string in the statement is longer than 32 MiB', {
      at: start,
      hint: 'Send it as a parameter.',
    });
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
  const quote = text.charAt(open);
  for (let from = open + 1, i = text.indexOf(quote, from); i >= 0; i = text.indexOf(quote, from)) {
    checkLength(open, i);
    let escapes = 0;
    while (backslashes && text[i - escapes - 1] === '\\') escapes++;
    if (escapes % 2 === 0 && text[i + 1] !== quote) return i + 1;
    from = i + (escapes % 2 === 0 ? 2 : 1);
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
  if (first === ',' || first === '(' || first === ')') return { kind: 'symbol', value: first, start, end: start + 1 };
  const digits = first >= '1' && first <= '9' ? matchAt(NUMBER, text, start) : undefined;
  if (digits) return { kind: 'number', value: digits, start, end: start + digits.length };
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
    checkLength(start, close);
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

/** Adds the token at `index` to `tokens`, unless a space or a comment is there. Gives the index after it. */
function advance(text: string, index: number, tokens: Token[]): number {
  const first = text.charAt(index);
  if (first === ' ') return index + 1;
  const space = first < ' ' || first === '-' || first === '\ufeff' ? matchAt(SPACE, text, index) : undefined;
  if (space) return index + space.length;
  if (first === '/' && text[index + 1] === '*') return commentEnd(text, index);
  const token = tokenAt(text, index);
  if (tokens.push(token) > MAX_TOKENS)
    throw new SqlError('program_limit_exceeded', `the text has more than ${MAX_TOKENS} words, values and symbols`, {
      hint: 'Send it in several parts, or load the rows with COPY.',
    });
  return token.end;
}

export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  for (let index = 0; index < text.length; ) index = advance(text, index, tokens);
  return tokens;
}

/** Like `tokenize`, for a client's text, which may be long enough to keep other connections waiting. */
export async function tokenizeWithPauses(text: string): Promise<Token[]> {
  const tokens: Token[] = [];
  for (let index = 0; index < text.length; index = advance(text, index, tokens)) if (isPauseDue()) await pause();
  return tokens;
}

/** The tokens of each non-empty statement. */
export function splitStatements(tokens: readonly Token[]): Token[][] {
  const statements: Token[][] = [];
  for (let start = 0, end = 0; end <= tokens.length; end++) {
    const token = tokens[end];
    if (token && (token.value !== ';' || token.kind !== 'symbol')) continue;
    if (end > start) statements.push(tokens.slice(start, end));
    start = end + 1;
  }
  return statements;
}
