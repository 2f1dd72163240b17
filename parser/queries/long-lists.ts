/**
 * DuckDB's grammar needs kilobytes for each token, so the constants of a long VALUES, IN or ARRAY list are read here.
 * The grammar gets a short list in its place: a marker, and then each item that is not a constant, once.
 */

import { randomUUID } from 'node:crypto';
import { present, SqlError } from '../error.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { keyword, type Token } from '../syntax/lexer.ts';
import { form, NULL, TRUE, text } from '../tree/build.ts';
import { isPauseDue, pause } from '../tree/pacing.ts';
import type { Expr } from '../tree/query.ts';

const LONG_LIST_TOKENS = 400;
const PLAIN_NUMBER = /^\d{1,100}(?:\.\d{1,100})?(?:[eE][+-]?\d{1,4})?$/;
const PARAMETER = /^\$[1-9]\d{0,4}$/;
/** Only an escape string can hold NUL or half of a surrogate pair. Such a string is left to the grammar. */
const UNENCODABLE = /[\0\p{Cs}]/u;
const WORDS = new Map<string, Expr>([
  ['null', NULL],
  ['true', TRUE],
  ['false', { kind: 'literal', type: 'boolean', text: 'false' }],
  ['default', form('DEFAULT')],
]);
/** What follows the constant in `'a'::type`, and in `CAST('a' AS type)`. */
const TYPE = String.raw`(?:double precision|character varying|time(?:stamp)? with(?:out)? time zone|\w+)(?:\(\d+(?:, ?\d+)?\))?(?:\[\])*`;
const [AFTER_COLONS, AFTER_CAST] = [new RegExp(`^::${TYPE}$`, 'i'), new RegExp(String.raw`^ as ${TYPE}\)$`, 'i')];
const TYPE_PREFIXES = ['date', 'time', 'timestamp', 'timestamptz'];
/** An item with one of these words may name a table, whose place in the text must be kept. */
const QUERY_WORDS = new Set(['select', 'from', 'table', 'pivot', 'unpivot', 'describe', 'summarize']);

/** An item that the grammar reads. With `constant`, the item is the same cast of another constant. */
interface ParsedItem {
  readonly kind: 'parsed';
  readonly index: number;
  readonly constant?: Expr;
  readonly at?: number;
}

function constantOf(token: Token, source: string): Expr | undefined {
  const { kind, value, start } = token;
  if (kind === 'number') return PLAIN_NUMBER.test(value) ? { kind: 'literal', type: kind, text: value } : undefined;
  if (kind === 'string') return source[start] !== "'" && UNENCODABLE.test(value) ? undefined : text(value);
  if (kind === 'parameter')
    return PARAMETER.test(value) ? { kind, index: Number(value.slice(1)), at: start } : undefined;
  return kind === 'word' ? WORDS.get(value) : undefined;
}

function recast(cast: Expr, constant: Expr, at: number | undefined): Expr {
  if (cast.kind !== 'cast') return constant;
  return { ...cast, operand: recast(cast.operand, constant, at), at: cast.at === undefined ? undefined : at };
}

class LongList {
  readonly items: (Expr | ParsedItem)[] = [];
  /** The tokens of each item that the grammar must read. */
  readonly parsed: Token[][] = [];
  /** For VALUES, the number of items in a row. */
  width = 0;
  private readonly known = new Map<string, number>();

  constructor(
    private readonly source: string,
    private readonly tokens: readonly Token[],
  ) {}

  /** Reads items up to the bracket `close`, and gives the index after it. Undefined if they are malformed. */
  async read(from: number, close: string, isRows: boolean): Promise<number | undefined> {
    const { tokens, items } = this;
    for (let start = from, index = from, depth = 0, rowStart = 0; index < tokens.length; index++) {
      if (isPauseDue()) await pause();
      const { kind, value } = tokens[index] as Token;
      if (kind !== 'symbol') continue;
      if (value === '(' || value === '[' || value === '{') depth++;
      else if (depth > 0) depth -= Number(value === ')' || value === ']' || value === '}');
      else if (value === ',' || value === close) {
        if (index === start) return undefined;
        items.push(this.item(start, index));
        if (value === close) {
          this.width ||= items.length;
          if (isRows && items.length % this.width !== 0) throw raggedRows();
          if (!isRows || keyword(tokens[index + 1]) !== ',' || keyword(tokens[index + 2]) !== '(') return index + 1;
          index += 2;
          rowStart = items.length;
        } else if (isRows && items.length - rowStart === this.width) throw raggedRows();
        start = index + 1;
      }
    }
    return undefined;
  }

  private item(start: number, end: number): Expr | ParsedItem {
    const { tokens, source } = this;
    const [first, last] = [tokens[start] as Token, tokens[end - 1] as Token];
    const constant = this.constant(start, end);
    if (constant) return constant;
    const array = this.array(start, end);
    if (array) return array;
    const operand = this.castOperand(start, end);
    const value = operand && operand.kind !== 'word' ? constantOf(operand, source) : undefined;
    const own = tokens.slice(start, end);
    const key =
      operand && value
        ? `${source.slice(first.start, operand.start)}\0${operand.kind}${source.slice(operand.end, last.end)}`
        : own.some((token) => QUERY_WORDS.has(keyword(token)))
          ? `\0${start}`
          : source.slice(first.start, last.end);
    return { kind: 'parsed', index: this.indexOf(key, own), constant: value, at: first.start };
  }

  /** The place among the parsed items of the first that has this key. */
  private indexOf(key: string, tokens: Token[]): number {
    const index = this.known.get(key) ?? this.parsed.push(tokens) - 1;
    this.known.set(key, index);
    return index;
  }

  private constant(start: number, end: number): Expr | undefined {
    const [first, last] = [this.tokens[start] as Token, this.tokens[end - 1] as Token];
    if (first === last) return constantOf(last, this.source);
    const isNegative = end - start === 2 && keyword(first) === '-' && last.kind === 'number';
    const magnitude = isNegative ? constantOf(last, this.source) : undefined;
    // An exact zero has no sign.
    return !magnitude || /^[0.]+(e.*)?$/i.test(last.value)
      ? magnitude
      : { kind: 'literal', type: 'number', text: `-${last.value}` };
  }

  /** An item that is an ARRAY of constants, or a cast of one. The grammar reads the cast with an empty array. */
  private array(start: number, end: number): Expr | ParsedItem | undefined {
    const { tokens, source } = this;
    if (keyword(tokens[start]) !== 'array' || keyword(tokens[start + 1]) !== '[') return undefined;
    const args: Expr[] = [];
    let close = start + 1;
    while (keyword(tokens[close]) !== ']') {
      const from = close + 1;
      close = from + (keyword(tokens[from]) === '-' ? 2 : 1);
      const element = close < end && [',', ']'].includes(keyword(tokens[close])) && this.constant(from, close);
      if (!element || element.kind === 'form') return undefined;
      args.push(element);
    }
    const [at, constant] = [tokens[start]?.start, { kind: 'form', form: 'ARRAY', args } as const];
    if (close === end - 1) return constant;
    const cast = source.slice(tokens[close]?.end, tokens[end - 1]?.end);
    if (!AFTER_COLONS.test(cast)) return undefined;
    const own = [...tokens.slice(start, start + 2), ...tokens.slice(close, end)];
    return { kind: 'parsed', index: this.indexOf(`\0array${cast}`, own), constant, at };
  }

  /** The one token that an item casts, if the item is no more than a cast. */
  private castOperand(start: number, end: number): Token | undefined {
    const [first, second, third] = this.tokens.slice(start, Math.min(end, start + 3));
    const after = (token: Token): string => this.source.slice(token.end, this.tokens[end - 1]?.end);
    if (first && keyword(second) === '::') return AFTER_COLONS.test(after(first)) ? first : undefined;
    if (!third) return second?.kind === 'string' && TYPE_PREFIXES.includes(keyword(first)) ? second : undefined;
    return keyword(first) === 'cast' && keyword(second) === '(' && AFTER_CAST.test(after(third)) ? third : undefined;
  }

  /** Every item, given what the grammar made of `parsed`. */
  filled(parsed: readonly Expr[]): Expr[] {
    return this.items.map((item) => {
      if (item.kind !== 'parsed') return item;
      const expr = present(parsed[item.index]);
      return item.constant ? recast(expr, item.constant, item.at) : expr;
    });
  }
}

function raggedRows(): SqlError {
  return new SqlError('syntax_error', 'VALUES lists must all be the same length');
}

/** The lists that were taken out of one query, by their markers. */
export class LongLists {
  private readonly lists = new Map<string, LongList>();
  private readonly restored = new Set<LongList>();

  /** Whether every list is back in the tree. One is not if it stood where the grammar reads no expressions. */
  get areRestored(): boolean {
    return this.restored.size === this.lists.size;
  }

  /** A cursor over the remaining tokens of another, in which the long lists are short. */
  async shortened(cursor: Cursor): Promise<Cursor> {
    const tokens = cursor.remaining();
    const kept: Token[] = [];
    // No list is sought inside one that has been read, so each token is read at most twice.
    for (let index = 0, readTo = 0; index < tokens.length; index++) {
      if (isPauseDue()) await pause();
      const token = tokens[index] as Token;
      kept.push(token);
      const opening = keyword(tokens[index - 1]) + keyword(token);
      const isRows = opening === 'values(';
      const next = keyword(tokens[index + 1]);
      const isFlat =
        (opening === 'in(' || opening === 'array[') &&
        !QUERY_WORDS.has(next) &&
        !['with', 'values', '('].includes(next);
      if (!(isRows || isFlat) || index < readTo || tokens.length - index < LONG_LIST_TOKENS) continue;
      const list = new LongList(cursor.text, tokens);
      const end = await list.read(index + 1, token.value === '(' ? ')' : ']', isRows);
      readTo = end ?? tokens.length;
      if (end === undefined || end - index < LONG_LIST_TOKENS) continue;
      const marker = randomUUID();
      this.lists.set(marker, list);
      kept.push({ kind: 'string', value: marker, start: token.end, end: token.end });
      for (const item of list.parsed) {
        const { start } = present(item[0]);
        for (const value of isRows ? '),(' : ',') kept.push({ kind: 'symbol', value, start, end: start });
        for (const each of item) kept.push(each);
      }
      kept.push(present(tokens[end - 1]));
      index = end - 1;
    }
    return cursor.withTokens(kept);
  }

  private listOf(marker: Expr | undefined): LongList | undefined {
    const list = marker?.kind === 'literal' ? this.lists.get(marker.text) : undefined;
    if (list) this.restored.add(list);
    return list;
  }

  /** The items of IN or ARRAY, given those that the grammar read. */
  items(read: readonly Expr[]): readonly Expr[] {
    return this.listOf(read[0])?.filled(read.slice(1)) ?? read;
  }

  /** The rows of VALUES, given those that the grammar read. */
  rows(read: readonly (readonly Expr[])[]): readonly (readonly Expr[])[] {
    const list = this.listOf(read[0]?.[0]);
    if (!list) return read;
    const [items, { width }] = [list.filled(read.slice(1).flat()), list];
    return Array.from({ length: items.length / width }, (_, i) => items.slice(i * width, (i + 1) * width));
  }
}
