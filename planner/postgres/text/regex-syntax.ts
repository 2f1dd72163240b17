/** Reads a regular expression in Postgres's syntax, and writes it in RE2's. What RE2 cannot express is refused. */
import { SqlError, unsupported } from '../../../parser/error.ts';
import { classMembers } from './regex-classes.ts';

interface RegexOptions {
  readonly ignoresCase: boolean;
  /** Whether `.` and `[^a]` match no line break. */
  readonly stopsAtLines: boolean;
  /** Whether `^` and `$` match at line breaks. */
  readonly anchorsAtLines: boolean;
  /** Whether white space and `#` comments are skipped. */
  readonly isExpanded: boolean;
  readonly isLiteral: boolean;
}

interface TranslatedRegex {
  readonly source: string;
  readonly groups: number;
  readonly mayMatchEmpty: boolean;
  /** Whether a match depends on what surrounds it, as with `^` and `\y`. */
  readonly hasConstraints: boolean;
}

interface Quantifier {
  readonly bounds: string;
  readonly min: number;
  readonly isLazy: boolean;
}

type RegexNode = { readonly quantifier?: Quantifier } & (
  | { readonly kind: 'atom'; readonly source: string; readonly isWord: boolean }
  /** `edge` is set for the start or the end of a word. */
  | { readonly kind: 'constraint'; readonly source: string; readonly edge?: 'start' | 'end' }
  | { readonly kind: 'group'; readonly captures: boolean; readonly branches: readonly Alternative[] }
);
type Alternative = readonly RegexNode[];

export const DEFAULT_OPTIONS: RegexOptions = {
  ignoresCase: false,
  stopsAtLines: false,
  anchorsAtLines: false,
  isExpanded: false,
  isLiteral: false,
};
const FLAGS: Readonly<Record<string, Partial<RegexOptions>>> = {
  c: { ignoresCase: false },
  i: { ignoresCase: true },
  m: { stopsAtLines: true, anchorsAtLines: true },
  n: { stopsAtLines: true, anchorsAtLines: true },
  p: { stopsAtLines: true, anchorsAtLines: false },
  w: { stopsAtLines: false, anchorsAtLines: true },
  s: { stopsAtLines: false, anchorsAtLines: false },
  q: { isLiteral: true },
  t: { isExpanded: false },
  x: { isExpanded: true },
};
const CONSTRAINTS: Readonly<Record<string, RegexNode>> = {
  '^': { kind: 'constraint', source: '^' },
  $: { kind: 'constraint', source: '$' },
  '\\A': { kind: 'constraint', source: '\\A' },
  '\\Z': { kind: 'constraint', source: '\\z' },
  '\\y': { kind: 'constraint', source: '\\b' },
  '\\Y': { kind: 'constraint', source: '\\B' },
  '\\m': { kind: 'constraint', source: '\\b', edge: 'start' },
  '\\M': { kind: 'constraint', source: '\\b', edge: 'end' },
  '[[:<:]]': { kind: 'constraint', source: '\\b', edge: 'start' },
  '[[:>:]]': { kind: 'constraint', source: '\\b', edge: 'end' },
};
/** `\b` is a backspace, and `\B` a backslash. */
const CONTROLS: Readonly<Record<string, number>> = { a: 7, b: 8, B: 92, e: 27, f: 12, n: 10, r: 13, t: 9, v: 11 };
export const SHORTHANDS: Readonly<Record<string, string>> = { s: 'space', w: 'word' };
const ESCAPE = String.raw`\\(?:x[\da-fA-F]+|u[\da-fA-F]{4}|U[\da-fA-F]{8}|c.|0[0-7]{0,2}|[pP]\{[^}]*\}|[pP].|.)`;
const MEMBER = String.raw`\[:\w+:\]|\[[.=]|${ESCAPE}`;
const TOKEN = new RegExp(String.raw`\[\[:[<>]:\]\]|\[\^?|\(\?(?:#[^)]*\)|.)|${ESCAPE}|.`, 'suy');
const MEMBER_TOKEN = new RegExp(`${MEMBER}|.`, 'suy');
const QUANTIFIER = /(?:[*+?]|\{(\d+)(?:,\d*)?\})(\??)/y;
const BLANKS = /(?:[ \t-\r]|#[^\n]*)+/y;
const WORD_MEMBER = /^(?:\\[dw]|\[:(?:alpha|alnum|digit|lower|upper|word|xdigit):\]|\w)$/;
const WORD_RANGE = /-\w/y;
const MAX_DEPTH = 200;

function invalid(cause: string): SqlError {
  return new SqlError('invalid_regular_expression', `invalid regular expression: ${cause}`);
}

/** Later flags override earlier ones. */
export function withFlags(options: RegexOptions, flags: string): RegexOptions {
  const changes = [...flags].map((flag) => {
    if (flag === 'b' || flag === 'e') throw unsupported(`the regular expression option "${flag}"`);
    if (!FLAGS[flag]) throw new SqlError('invalid_parameter_value', `invalid regular expression option: "${flag}"`);
    return FLAGS[flag];
  });
  return Object.assign({}, options, ...changes);
}

/** The options that RE2 takes at the start of a pattern. */
export function optionsPrefix({ stopsAtLines, anchorsAtLines, ignoresCase }: RegexOptions): string {
  const letters = `${stopsAtLines ? '' : 's'}${anchorsAtLines ? 'm' : ''}${ignoresCase ? 'i' : ''}`;
  return letters && `(?${letters})`;
}

function quoted(character: string): string {
  return /[\\.+*?()|[\]{}^$-]/.test(character) ? `\\${character}` : character;
}

function characterAtom(character: string): RegexNode {
  return { kind: 'atom', source: quoted(character), isWord: /[\p{L}\d_]/u.test(character) };
}

/** The ranges to put in brackets for `\w`, `[:alpha:]` and the like. Undefined for any other token. */
function membersOf(token: string, { ignoresCase }: RegexOptions): string | undefined {
  const name = /^\[:(\w+):\]$/.exec(token)?.[1];
  if (name) return classMembers(ignoresCase && /^(upper|lower)$/.test(name) ? 'alpha' : name);
  const shorthand = token.startsWith('\\') ? SHORTHANDS[token.slice(1).toLowerCase()] : undefined;
  return shorthand && classMembers(shorthand, token !== token.toLowerCase());
}

/** Translates an escape for a character or a class. RE2's Unicode classes pass, though Postgres refuses them. */
function escaped(token: string): string {
  const letter = token.slice(1, 2);
  if (/[dDpP]/.test(letter)) return token;
  if (/[1-9]/.test(letter)) throw unsupported('a back reference in a regular expression');
  if (letter && !/[a-z\d]/i.test(letter)) return quoted(token.slice(1));
  const code =
    letter === '0'
      ? parseInt(token.slice(1), 8)
      : /[xuU]/.test(letter)
        ? parseInt(token.slice(2), 16)
        : letter === 'c'
          ? token.charCodeAt(2) % 32
          : CONTROLS[letter];
  if (code === undefined || Number.isNaN(code)) throw invalid('invalid escape \\ sequence');
  return `\\x{${code.toString(16)}}`;
}

class RegexParser {
  groups = 0;
  hasConstraints = false;
  private index = 0;

  constructor(
    private readonly pattern: string,
    private readonly options: RegexOptions,
  ) {}

  private take(token: RegExp): RegExpExecArray | null {
    token.lastIndex = this.index;
    const found = token.exec(this.pattern);
    this.index += found?.[0].length ?? 0;
    return found;
  }

  private next(token: RegExp): RegExpExecArray | null {
    if (this.options.isExpanded) this.take(BLANKS);
    return this.take(token);
  }

  private brackets(isNegated: boolean): RegexNode {
    let [members, areWord] = ['', !isNegated];
    for (;;) {
      const [token] = this.take(MEMBER_TOKEN) ?? [];
      if (token === undefined) throw invalid('brackets [] not balanced');
      if (token === ']' && members) break;
      if (token === '[.' || token === '[=') throw unsupported('a collating element in a regular expression');
      const [range] = this.take(WORD_RANGE) ?? [];
      areWord &&= range ? /^([a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d)$/.test(token + range) : WORD_MEMBER.test(token);
      const own = membersOf(token, this.options);
      members +=
        own ?? (token.startsWith('\\') ? escaped(token) : token === '[' || token === ']' ? quoted(token) : token);
      // A hyphen after a class starts no range.
      if (own && (range || this.pattern[this.index] === '-')) members += '\\';
      members += range ?? '';
    }
    const lineBreak = this.options.stopsAtLines ? `\\n${members.startsWith('-') ? '\\' : ''}` : '';
    const source = `[${isNegated ? `^${lineBreak}` : ''}${members}]`;
    return { kind: 'atom', source, isWord: areWord };
  }

  private item(token: string, depth: number): RegexNode {
    const constraint = CONSTRAINTS[token];
    this.hasConstraints ||= constraint !== undefined;
    if (constraint) return constraint;
    if (token === '(' || token === '(?:') {
      if (token === '(') this.groups++;
      return { kind: 'group', captures: token === '(', branches: this.branches(depth + 1) };
    }
    if (/^\(\?[=!<]/.test(token)) throw unsupported('lookahead or lookbehind in a regular expression');
    if (/^(\(\?|[*+?])/.test(token) || (token === '{' && /\d/.test(this.pattern[this.index] ?? '')))
      throw invalid('quantifier operand invalid');
    if (token.startsWith('[')) return this.brackets(token === '[^');
    if (token === '.') return { kind: 'atom', source: token, isWord: false };
    if (!token.startsWith('\\')) return characterAtom(token);
    const members = membersOf(token, this.options);
    const source = members ? `[${members}]` : escaped(token);
    return { kind: 'atom', source, isWord: /^\\[dw_]$/.test(token) };
  }

  /** Reads up to the bracket that closes this level. */
  branches(depth: number): Alternative[] {
    if (depth > MAX_DEPTH) throw invalid('regular expression is too complex');
    const branches: RegexNode[][] = [[]];
    for (;;) {
      const [token] = this.next(TOKEN) ?? [];
      if (token === (depth > 0 ? ')' : undefined)) return branches;
      if (token === undefined || token === ')') throw invalid('parentheses () not balanced');
      if (token === '|') branches.push([]);
      else if (!token.startsWith('(?#')) {
        const item = this.item(token, depth);
        const [all, count, lazy = ''] = (item.kind !== 'constraint' && this.next(QUANTIFIER)) || [];
        const bounds = all?.slice(0, all.length - lazy.length).replace(/\b0+(?=\d)/g, '');
        const quantifier = bounds && { bounds, min: Number(count ?? bounds === '+'), isLazy: lazy !== '' };
        branches.at(-1)?.push(quantifier ? { ...item, quantifier } : item);
      }
    }
  }
}

function mayBeEmpty(item: RegexNode): boolean {
  if (item.kind === 'constraint' || item.quantifier?.min === 0) return true;
  return item.kind === 'group' && item.branches.some((branch) => branch.every(mayBeEmpty));
}

/** Whether the first character that the items match, or the last, is certain to be a word's. */
function hasWordAt(edge: 'start' | 'end', items: Alternative, otherwise: boolean): boolean {
  const inwards = edge === 'start' ? items.toReversed() : items;
  return inwards.reduce((beyond, item) => {
    if (item.kind === 'constraint') return beyond;
    const own = item.kind === 'atom' ? item.isWord : item.branches.every((each) => hasWordAt(edge, each, beyond));
    return own && (beyond || item.quantifier?.min !== 0);
  }, otherwise);
}

/** Whether Postgres takes the shortest match, which the first quantifier decides. Undefined if nothing does. */
function prefersShortest(branches: readonly Alternative[]): boolean | undefined {
  if (branches.length > 1) return false;
  for (const item of branches[0] ?? []) {
    const own = item.quantifier && !/^\{\d+\}$/.test(item.quantifier.bounds) ? item.quantifier.isLazy : undefined;
    const found = own ?? (item.kind === 'group' ? prefersShortest(item.branches) : undefined);
    if (found !== undefined) return found;
  }
  return undefined;
}

/**
 * RE2 takes the first match that it finds, and Postgres the longest or the shortest. So the choices at the end of a
 * pattern are reordered to make RE2 find Postgres's match first.
 */
function withPreferredEnd(branches: readonly Alternative[], isLazy: boolean): readonly Alternative[] {
  if (branches.every((branch) => branch.every((item) => item.kind !== 'group' && !item.quantifier))) {
    const size = (branch: Alternative): number => branch.filter((item) => item.kind === 'atom').length;
    return branches.toSorted((a, b) => (isLazy ? size(a) - size(b) : size(b) - size(a)));
  }
  return branches.map((branch) => {
    const end = branch.findLastIndex((item) => item.kind === 'constraint' || !mayBeEmpty(item));
    return branch.map((item, i): RegexNode => {
      if (i < end) return item;
      if (item.quantifier) return { ...item, quantifier: { ...item.quantifier, isLazy } };
      const isLast = item.kind === 'group' && i === branch.length - 1;
      return isLast ? { ...item, branches: withPreferredEnd(item.branches, isLazy) } : item;
    });
  });
}

function printed(branches: readonly Alternative[]): string {
  const one = (item: RegexNode, i: number, branch: Alternative): string => {
    // RE2 has one constraint for both edges of a word, so the pattern itself must say on which side the word is.
    const edge = item.kind === 'constraint' ? item.edge : undefined;
    if (edge && !hasWordAt(edge, edge === 'start' ? branch.slice(i + 1) : branch.slice(0, i), false))
      throw unsupported('\\m or \\M beside what need not be a letter or a digit', {
        hint: 'Use \\y, which matches at either edge of a word.',
      });
    const source = item.kind === 'group' ? `(${item.captures ? '' : '?:'}${printed(item.branches)})` : item.source;
    return source + (item.quantifier?.bounds ?? '') + (item.quantifier?.isLazy ? '?' : '');
  };
  return branches.map((branch) => branch.map(one).join('')).join('|');
}

/**
 * RE2's word boundary knows only ASCII letters. If the caller only tests for a match, a boundary at either end of the
 * pattern is replaced by a match of the neighbouring non-word character.
 */
function withOuterEdges(branch: Alternative): Alternative {
  return branch.map((item, i): RegexNode => {
    const edge = i === 0 ? 'start' : i === branch.length - 1 ? 'end' : undefined;
    if (!edge || item.kind !== 'constraint' || item.source !== '\\b' || (item.edge ?? edge) !== edge) return item;
    if (!hasWordAt(edge, edge === 'start' ? branch.slice(1) : branch.slice(0, -1), false)) return item;
    return { kind: 'constraint', source: `(?:${edge === 'start' ? '\\A' : '\\z'}|[^${classMembers('word')}])` };
  });
}

/** Translates a pattern to RE2's syntax. `isTest` is set if the caller asks only whether there is a match. */
export function translateRegex(written: string, given: RegexOptions, isTest = false): TranslatedRegex {
  const [head = '', literal, embedded = ''] =
    (!given.isLiteral && /^(?:(\*\*\*=)|(?:\*\*\*:)?(?:\(\?([a-z]+)\))?)/.exec(written)) || [];
  const options = withFlags(given, literal ? 'q' : embedded);
  const pattern = written.slice(head.length);
  const reader = new RegexParser(pattern, options);
  const branches = options.isLiteral ? [[...pattern].map(characterAtom)] : reader.branches(0);
  return {
    source:
      optionsPrefix(options) +
      printed(isTest ? branches.map(withOuterEdges) : withPreferredEnd(branches, prefersShortest(branches) ?? false)),
    groups: reader.groups,
    mayMatchEmpty: branches.some((branch) => branch.every(mayBeEmpty)),
    hasConstraints: reader.hasConstraints,
  };
}
