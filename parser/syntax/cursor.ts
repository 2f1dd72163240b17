import { SqlError, unsupported } from '../error.ts';
import type { Name } from '../tree/query.ts';
import { isIdentifier, keyword, type Token } from './lexer.ts';

const MAX_NESTING = 200;

function depthChange(token: Token | undefined): number {
  if (token?.kind !== 'symbol') return 0;
  return '([{'.includes(token.value) ? 1 : ')]}'.includes(token.value) ? -1 : 0;
}

/** A position in a list of tokens. Its methods take phrases: lower-case keywords and symbols separated by spaces. */
export class Cursor {
  private index = 0;
  private nesting = 0;

  constructor(
    readonly text: string,
    private readonly tokens: readonly Token[],
    /** The position that an error at the end of the tokens points to. */
    private readonly endsAt = tokens.at(-1)?.end ?? 0,
  ) {}

  peek(ahead = 0): Token | undefined {
    return this.tokens[this.index + ahead];
  }

  get done(): boolean {
    return this.index >= this.tokens.length;
  }

  get at(): number {
    return this.peek()?.start ?? this.endsAt;
  }

  /** The user's text of all the tokens, including those already consumed. */
  get source(): string {
    return this.text.slice(this.tokens[0]?.start ?? 0, this.tokens.at(-1)?.end ?? 0);
  }

  next(): Token {
    const token = this.peek() ?? this.fail();
    this.index++;
    return token;
  }

  sees(phrase: string): boolean {
    const value = this.peek()?.value;
    if (value?.[0] !== phrase[0] || !phrase.startsWith(value ?? ' ')) return false;
    return phrase.split(' ').every((part, i) => keyword(this.peek(i)) === part);
  }

  seesAny(phrases: readonly string[]): boolean {
    return phrases.some((phrase) => this.sees(phrase));
  }

  accept(phrase: string): boolean {
    if (!this.sees(phrase)) return false;
    this.index += phrase.split(' ').length;
    return true;
  }

  /** Consumes and returns the first of the phrases that matches. */
  acceptAny<T extends string>(phrases: readonly T[]): T | undefined {
    return phrases.find((phrase) => this.accept(phrase));
  }

  expect(phrase: string): void {
    for (const part of phrase.split(' ')) if (!this.accept(part)) this.fail(phrase.toUpperCase());
  }

  expectEnd(): void {
    if (!this.done) this.fail();
  }

  /** Throws "not supported" if one of the phrases is next. */
  refuse(phrases: readonly string[], prefix = ''): void {
    const found = phrases.find((phrase) => this.sees(phrase));
    if (found) throw unsupported(`${prefix}${found.toUpperCase()}`, { at: this.at });
  }

  fail(expected?: string): never {
    const token = this.peek();
    // A string may be a secret, so it is never echoed.
    const near = token?.kind === 'string' ? 'a string' : `"${this.text.slice(token?.start, token?.end)}"`;
    const message = token ? `syntax error at or near ${near}` : 'syntax error at end of input';
    throw new SqlError('syntax_error', message, { at: this.at, hint: expected && `Expected ${expected}.` });
  }

  identifier(): string {
    return isIdentifier(this.peek()) ? this.next().value : this.fail('a name');
  }

  name(): Name {
    const at = this.at;
    const path = [this.identifier()];
    while (this.accept('.')) path.push(this.identifier());
    return { path, at };
  }

  string(): string {
    return this.peek()?.kind === 'string' ? this.next().value : this.fail('a string in single quotes');
  }

  integer(): number {
    const token = this.peek();
    return token?.kind === 'number' && /^\d{1,15}$/.test(token.value)
      ? Number(this.next().value)
      : this.fail('an integer');
  }

  list<T>(item: () => T): T[] {
    const items = [item()];
    while (this.accept(',')) items.push(item());
    return items;
  }

  parenthesized<T>(item: () => T): T[] {
    this.expect('(');
    const items = this.list(item);
    this.expect(')');
    return items;
  }

  /** Runs one level of a recursive rule, within the limit on nesting. */
  nested<T>(rule: () => T): T {
    if (++this.nesting > MAX_NESTING) {
      throw new SqlError('statement_too_complex', `the statement nests more than ${MAX_NESTING} levels`, {
        at: this.at,
      });
    }
    const result = rule();
    this.nesting--;
    return result;
  }

  /** Takes tokens up to a stop phrase or closing bracket that stands outside all brackets and CASE expressions. */
  until(...stops: string[]): Cursor {
    const first = this.index;
    const open: ('(' | 'case')[] = [];
    for (; !this.done; this.index++) {
      const { kind, value } = this.tokens[this.index] as Token;
      // Constants and the commas inside brackets make up most of a long statement, and decide nothing here.
      if (kind !== 'word' && (kind !== 'symbol' || (value === ',' && open.length > 0))) continue;
      // After a dot a keyword is a name, and the FROM of IS DISTINCT FROM starts no clause.
      const isField = keyword(this.peek(-1)) === '.' || (keyword(this.peek(-1)) === 'distinct' && this.sees('from'));
      if (open.length === 0 && !isField && this.seesAny(stops)) break;
      const change = depthChange(this.peek());
      if (change > 0 || (!isField && this.sees('case'))) open.push(change > 0 ? '(' : 'case');
      // END is also the name of an option.
      else if (!isField && this.sees('end') && open.at(-1) === 'case') open.pop();
      else if (change < 0 && !open.includes('(')) break;
      else if (change < 0) open.length = open.lastIndexOf('(');
    }
    if (this.index === first) this.fail();
    return new Cursor(this.text, this.tokens.slice(first, this.index), this.at);
  }

  /** Takes the tokens that start before a place in the text. */
  before(end: number): Cursor {
    const first = this.index;
    while (!this.done && this.at < end) this.index++;
    return new Cursor(this.text, this.tokens.slice(first, this.index), this.at);
  }

  /** Takes all the remaining tokens, of which there must be at least one. */
  rest(): Cursor {
    if (this.done) this.fail();
    const rest = this.fork();
    this.index = this.tokens.length;
    return rest;
  }

  /** A cursor over this cursor's remaining tokens and then those of another over the same text. */
  followedBy(other: Cursor): Cursor {
    return new Cursor(this.text, [...this.tokens.slice(this.index), ...other.tokens.slice(other.index)], other.endsAt);
  }

  /** The tokens that have not been consumed. */
  remaining(): readonly Token[] {
    return this.index === 0 ? this.tokens : this.tokens.slice(this.index);
  }

  /** A cursor over tokens that stand in for the remaining ones. */
  withTokens(tokens: readonly Token[]): Cursor {
    return new Cursor(this.text, tokens, this.endsAt);
  }

  /** A second cursor over the remaining tokens, for looking ahead. */
  fork(): Cursor {
    return this.withTokens(this.remaining());
  }
}
