/** LIKE, SIMILAR TO and regular expressions. In Postgres a dot matches a line break, so RE2 is always told so. */
import { call, cast, operator, text } from '../../parser/build.ts';
import { present, SqlError, unsupported } from '../../parser/error.ts';
import type { Call, Expr } from '../../parser/query.ts';
import { constantText, isBlank, type Rule, type Rules, sql, stringOf, textOf, unchanged } from './template.ts';

const LIKES: Readonly<Record<string, string>> = {
  '~~': 'like_escape',
  '!~~': 'not_like_escape',
  '~~*': 'ilike_escape',
  '!~~*': 'not_ilike_escape',
};
const ESCAPES: Readonly<Record<string, string>> = { y: '\\b', Y: '\\B', m: '\\b', M: '\\b', Z: '\\z' };
const PIECE = /\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?|./gs;

interface Regex {
  readonly pattern: Expr;
  /** Absent unless the pattern is a constant. */
  readonly groups?: number;
  readonly global: boolean;
}

/** The pattern in RE2's spelling, with its flags inside it. */
function regexOf(pattern: Expr, flagsGiven?: Expr, at?: number): Regex {
  const flags = (flagsGiven && constantText(flagsGiven, 'a string of flags', at)) ?? '';
  const [unknown] = flags.match(/[^gicnms]/) ?? [];
  if (unknown) throw new SqlError('invalid_parameter_value', `invalid regular expression option: "${unknown}"`, { at });
  const prefix = `(?${/[nm]/.test(flags) ? 'm' : 's'}${flags.lastIndexOf('i') > flags.lastIndexOf('c') ? 'i' : ''})`;
  const global = flags.includes('g');
  const pieces = textOf(pattern)?.match(PIECE);
  if (!pieces)
    return { pattern: operator('||', text(prefix), pattern), global, groups: textOf(pattern) === '' ? 0 : undefined };
  const respelled = pieces.map((piece) => (piece.startsWith('\\') ? (ESCAPES[piece.slice(1)] ?? piece) : piece));
  return { pattern: text(prefix + respelled.join('')), groups: pieces.filter((piece) => piece === '(').length, global };
}

function groupsOf(regex: Regex, written: Expr, { name, at }: Call): number {
  return regex.groups ?? Number(constantText(written, `a pattern for ${name}`, at) ?? 0);
}

/** Undefined for any other operator. */
export function patternOperator(name: string, value: Expr, pattern: Expr): Expr | undefined {
  const like = LIKES[name];
  if (like)
    return stringOf(pattern)?.includes('\\') === false
      ? operator(name, value, pattern)
      : call(like, value, pattern, text('\\'));
  if (!/^!?~\*?$/.test(name)) return undefined;
  const found = call('regexp_matches', value, regexOf(pattern, text(name.endsWith('*') ? 'i' : '')).pattern);
  return name.startsWith('!') ? operator('NOT', found) : found;
}

/** Between two escaped double quotes stands the part that `substring` gives, which becomes the only group. */
function similarRegex(pattern: string, escaper: string): string {
  let [regex, quotes, inClass] = ['', 0, false];
  const characters = [...pattern];
  for (let i = 0; i < characters.length; i++) {
    const character = present(characters[i]);
    if (character === escaper) {
      const next = characters[++i] ?? '';
      if (next === '"' && !inClass) regex += quotes++ === 0 ? ')(' : ')(?:';
      else regex += /[ -~]/.test(next) ? `\\${next}` : next;
    } else if (inClass) {
      regex += character === '\\' ? '\\\\' : character;
      inClass = character !== ']' || regex.endsWith(':]');
    } else {
      const any = quotes === 0 ? '.*?' : '.*';
      regex +=
        { '%': any, _: '.', '(': '(?:' }[character] ?? ('\\.^$'.includes(character) ? `\\${character}` : character);
      inClass = character === '[';
    }
  }
  return `^(?:${regex})$`;
}

function similarPattern(pattern: Expr, escaper: Expr | undefined, at?: number): Expr {
  const written = constantText(pattern, 'a pattern for SIMILAR TO', at);
  if (written === undefined) return cast(pattern, 'VARCHAR');
  return text(similarRegex(written, (escaper && constantText(escaper, 'an escape character', at)) ?? '\\'));
}

/** `substring(text FROM regex)`, and `substring(text FROM pattern FOR escape)`. */
export function patternSubstring(expr: Call): Promise<Expr> {
  const [value, written, escaper] = expr.args;
  const source = escaper ? similarPattern(present(written), escaper, expr.at) : present(written);
  const regex = regexOf(source);
  const group = Math.min(groupsOf(regex, source, expr), 1);
  return sql(`regexp_extract_all($1, $2, ${group})[1]`, present(value), regex.pattern);
}

/** A list with the groups of each match. */
export async function allMatches(expr: Call): Promise<{ matches: Expr; global: boolean } | undefined> {
  const [value, written, flags] = expr.args;
  if (!value || !written) return undefined;
  const regex = regexOf(written, flags, expr.at);
  const count = groupsOf(regex, written, expr);
  const groups = count === 0 ? [0] : Array.from({ length: count }, (_, i) => i + 1);
  const zipped = `list_zip(${groups.map((group) => `regexp_extract_all($1, $2, ${group})`).join(', ')})`;
  const each = `list_transform(${zipped}, lambda found: [${groups.map((_, i) => `found[${i + 1}]`).join(', ')}])`;
  return { matches: await sql(regex.global ? each : `${each}[1:1]`, value, regex.pattern), global: regex.global };
}

/** The forms that also take a start or an occurrence are refused. */
function searching(template: string, takesFlags: boolean): Rule {
  return ({ name, args, at }) => {
    const [value, pattern] = args;
    if (!value || !pattern) return undefined;
    if (args.length > (takesFlags ? 3 : 2))
      throw unsupported(`${name} with ${args.length} arguments`, { at, hint: 'Apply it to a substring.' });
    return sql(template, value, regexOf(pattern, args[2], at).pattern);
  };
}

export const PATTERN_RULES: Rules = {
  ...unchanged('like_escape regexp_matches'),
  similar_to: ({ args: [value, pattern, escaper], at }) =>
    value && pattern && call('regexp_matches', value, regexOf(similarPattern(pattern, escaper, at)).pattern),
  regexp_like: searching('regexp_matches($1, $2)', true),
  regexp_count: searching('CAST(len(regexp_extract_all($1, $2)) AS INTEGER)', false),
  regexp_substr: searching('regexp_extract_all($1, $2)[1]', false),
  regexp_split_to_array: searching('string_split_regex($1, $2)', true),
  regexp_match: async (expr) => {
    const found = await allMatches(expr);
    if (found?.global)
      throw new SqlError('invalid_parameter_value', 'regexp_match() does not support the "global" option', {
        at: expr.at,
      });
    return found && sql('$1[1]', found.matches);
  },
  regexp_replace: ({ args: [value, pattern, replacement, flags, extra], at }) => {
    if (!value || !pattern || !replacement || extra || (flags && !isBlank(flags) && textOf(flags) === undefined))
      return undefined;
    const regex = regexOf(pattern, flags, at);
    const written = textOf(replacement)?.replace(/\\(.?)/gs, (all, next: string) =>
      next === '&' ? '\\0' : /[1-9\\]/.test(next) ? all : `\\${all}`,
    );
    const args = [value, regex.pattern, written === undefined ? replacement : text(written)];
    return call('regexp_replace', ...args, ...(regex.global ? [text('g')] : []));
  },
};
