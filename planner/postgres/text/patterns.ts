/** LIKE, SIMILAR TO and the operators of regular expressions. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { call, cast, NULL, operator, text } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import {
  constantText,
  given,
  isBlank,
  type Rules,
  sql,
  stringOf,
  textOf,
  unchanged,
  unless,
} from '../../expressions/template.ts';
import { joined } from '../values/text-forms.ts';
import { classMembers, forAscii } from './regex-classes.ts';
import { DEFAULT_OPTIONS, optionsPrefix, SHORTHANDS, translateRegex, withFlags } from './regex-syntax.ts';

const LIKES: Readonly<Record<string, string>> = {
  '~~': 'like_escape',
  '!~~': 'not_like_escape',
  '~~*': 'ilike_escape',
  '!~~*': 'not_ilike_escape',
};
/** Translates a pattern that is known only at run time. Escaped backslashes are hidden while other escapes change. */
const COMPUTED = given(
  'respelled',
  String.raw`regexp_replace(regexp_replace(replace(replace(replace($1, '\\', chr(0)), '\Z', '\z'), '\y', chr(0) || chr(1)),
    '\\m(\w(?:[^*?{]|$))', chr(0) || chr(1) || '\1', 'g'), '((?:^|[^\\])\w|\\[wd]\+?)\\M', '\1' || chr(0) || chr(1), 'g')`,
  unless(
    String.raw`regexp_matches(respelled, '\\[^[:^alnum:]dDsSwWtnrfvAzpP]|^\(\?[a-z]*[a-hj-z]|^\*\*\*|\[[.=].*[.=]\]')`,
    'feature_not_supported',
    `'the regular expression "' || $1 || '" is supported only as a constant'`,
    String.raw`replace(replace(respelled, chr(0) || chr(1), '\b'), chr(0), '\\')`,
  ),
);

const BRACKETS = String.raw`\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]`;
const NAMED_CLASSES = ['alpha', 'alnum', 'word', 'upper', 'lower', 'space', 'punct', 'graph', 'print'];

/** Expands the classes of a computed pattern to Unicode. Each row compiles the pattern, so ASCII subjects skip this. */
function withClasses(pattern: Expr, subject: Expr): Promise<Expr> {
  const classes = [
    ...Object.entries(SHORTHANDS).flatMap(([letter, name]) => [
      [`\\${letter}`, classMembers(name)],
      [`\\${letter.toUpperCase()}`, classMembers(name, true)],
    ]),
    ...NAMED_CLASSES.map((name) => [`[:${name}:]`, classMembers(name)]),
  ];
  const members = `CASE member ${classes.map(([token], i) => `WHEN '${token}' THEN $${i + 3}`).join(' ')} ELSE member END`;
  const inside = joined(
    String.raw`list_transform(regexp_extract_all(token, '(?s)\[:\w+:\]|\\.|.'), lambda member: ${members})`,
    "''",
  );
  const tokens = String.raw`list_transform(regexp_extract_all($1, '(?s)${BRACKETS}|\\.|.'),
    lambda token: CASE WHEN lower(token) IN ('\s', '\w') THEN '[' || token || ']' ELSE token END)`;
  return sql(
    String.raw`CASE WHEN strlen($2) = length($2) OR NOT regexp_matches($1, '\\[sSwW]|\[:') THEN $1
      ELSE ${joined(`list_transform(${tokens}, lambda token: ${inside})`, "''")} END`,
    pattern,
    subject.kind === 'column' || subject.kind === 'literal' ? subject : NULL,
    ...classes.map(([, spelled]) => text(present(spelled))),
  );
}

export interface Regex {
  /** In RE2's syntax, with its flags inside it. */
  readonly pattern: Expr;
  /** Absent unless the pattern is a constant. */
  readonly groups?: number;
  readonly mayMatchEmpty: boolean;
  readonly hasConstraints: boolean;
  readonly isGlobal: boolean;
}

/** The text of a constant, or of several that are joined, as in `'^' || $1`. */
function patternText(expr: Expr): string | undefined {
  if (expr.kind !== 'operator' || expr.operator !== '||') return textOf(expr);
  const parts = expr.args.map(patternText);
  return parts.includes(undefined) ? undefined : parts.join('');
}

/** `subject` is the text that is searched. `isTest` is set if the caller asks only whether there is a match. */
export async function regexOf(
  subject: Expr,
  pattern: Expr,
  flagsGiven?: Expr,
  at?: number,
  isTest = false,
): Promise<Regex> {
  const flags = flagsGiven ? constantText(flagsGiven, 'a string of flags', at) : '';
  const options = withFlags(DEFAULT_OPTIONS, flags?.replaceAll('g', '') ?? '');
  const isGlobal = flags?.includes('g') === true;
  const blank = [pattern, flagsGiven].find((each) => each && isBlank(each));
  if (blank) {
    const nothing = cast(operator('||', cast(pattern, 'VARCHAR'), cast(blank, 'VARCHAR')), 'VARCHAR');
    return { pattern: nothing, groups: 0, mayMatchEmpty: false, hasConstraints: false, isGlobal };
  }
  const written = patternText(pattern);
  if (written !== undefined) {
    const { source, ...traits } = translateRegex(written, options, isTest);
    return { ...traits, pattern: text(source), isGlobal };
  }
  if (options.isExpanded || options.stopsAtLines || options.isLiteral)
    throw unsupported(`the flags "${flags}" with a pattern that is not a constant`, { at });
  const computed = operator(
    '||',
    text(optionsPrefix(options)),
    await withClasses(await sql(COMPUTED, pattern), subject),
  );
  return { pattern: computed, mayMatchEmpty: true, hasConstraints: true, isGlobal };
}

export function groupsOf({ groups }: Regex, { name, at }: Call): number {
  if (groups === undefined) throw unsupported(`a pattern for ${name} that is not a constant`, { at });
  return groups;
}

/** Whether a text has a match. ASCII text gets ASCII classes, as a Unicode `\w{n}` overflows RE2's fast matcher. */
export async function hasMatch(value: Expr, { pattern }: Regex): Promise<Expr> {
  const source = textOf(pattern) ?? '';
  const narrow = /[\])]\{\d/.test(source) ? forAscii(source) : source;
  if (narrow === source) return call('regexp_matches', value, pattern);
  const either = 'CASE WHEN strlen($1) = length($1) THEN regexp_matches($1, $2) ELSE regexp_matches($1, $3) END';
  return sql(either, value, text(narrow), pattern);
}

export function isPatternOperator(name: string): boolean {
  return /^!?~~?\*?$/.test(name);
}

/** Rewrites LIKE and the regular expression operators. Undefined for any other operator. */
export async function patternOperator(name: string, value: Expr, pattern: Expr): Promise<Expr | undefined> {
  if (!isPatternOperator(name)) return undefined;
  const like = LIKES[name];
  if (like)
    return stringOf(pattern)?.includes('\\') === false
      ? operator(name, value, pattern)
      : call(like, value, pattern, text('\\'));
  const regex = await regexOf(value, pattern, text(name.endsWith('*') ? 'i' : ''), undefined, true);
  const found = await hasMatch(value, regex);
  return name.startsWith('!') ? operator('NOT', found) : found;
}

/** Converts a SIMILAR TO pattern. The part between escaped double quotes becomes the group that `substring` gives. */
function similarRegex(pattern: string, escaper: string): string {
  if ([...escaper].length > 1)
    throw new SqlError('invalid_escape_sequence', 'invalid escape string', {
      hint: 'Escape string must be empty or one character.',
    });
  const parts: string[] = [];
  let [regex, inClass] = ['', false];
  const characters = [...pattern];
  for (let i = 0; i < characters.length; i++) {
    const character = present(characters[i]);
    if (character === escaper) {
      const next = characters[++i];
      if (next === '"' && !inClass) {
        parts.push(regex);
        regex = '';
      } else if (next) regex += `\\${next}`;
    } else if (inClass) {
      inClass = character !== ']' || /\[\^?$|\[:\w+:$/.test(regex.slice(-10));
      regex += character === '\\' ? '\\\\' : character;
    } else {
      regex +=
        { '%': '.*', _: '.', '(': '(?:' }[character] ?? ('\\.^$'.includes(character) ? `\\${character}` : character);
      inClass = character === '[';
    }
  }
  const [before, middle, after = '', extra] = [...parts, regex];
  if (extra !== undefined)
    throw new SqlError(
      'invalid_use_of_escape_character',
      'SQL regular expression may not contain more than two escape-double-quote separators',
    );
  if (middle === undefined) return `^(?:${before})$`;
  // The first of three parts matches as little as it can.
  const lazy = present(before).replace(/\\.|\[[^\]]*\]|([*+?}])\??/gs, (all, quantifier) =>
    quantifier ? `${quantifier}?` : all,
  );
  return `^(?:${lazy.replaceAll('(??:', '(?:')})(${middle})(?:${after})$`;
}

function similarPattern(pattern: Expr, escaper: Expr | undefined, at?: number): Expr {
  const written = patternText(pattern) ?? constantText(pattern, 'a pattern for SIMILAR TO', at);
  const character = escaper ? constantText(escaper, 'an escape character', at) : '\\';
  if (written === undefined) return cast(pattern, 'VARCHAR');
  return character === undefined ? cast(present(escaper), 'VARCHAR') : text(similarRegex(written, character));
}

/** `substring(text FROM regex)`, and `substring(text FROM pattern FOR escape)`. */
export async function patternSubstring(expr: Call): Promise<Expr> {
  const [value, written, escaper] = expr.args;
  const regex = await regexOf(
    present(value),
    escaper ? similarPattern(present(written), escaper, expr.at) : present(written),
  );
  return sql(`regexp_extract_all($1, $2, ${Math.min(groupsOf(regex, expr), 1)})[1]`, present(value), regex.pattern);
}

export const PATTERN_RULES: Rules = {
  ...unchanged('like_escape regexp_matches'),
  similar_to: async ({ args: [value, pattern, escaper], at }) =>
    value &&
    pattern &&
    call('regexp_matches', value, (await regexOf(value, similarPattern(pattern, escaper, at))).pattern),
};
