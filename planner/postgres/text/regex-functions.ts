/** The `regexp_` functions. */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { isInteger } from '../../../parser/syntax/types.ts';
import { call, cast, NULL, number, text } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { given, isBlank, numberOf, type Rule, type Rules, sql, textOf, unless } from '../../expressions/template.ts';
import { joined } from '../values/text-forms.ts';
import { groupsOf, hasMatch, type Regex, regexOf } from './patterns.ts';

/**
 * Template text for the pieces of $1: what precedes the first match of $2, each of `rewrites` for that match, what lies
 * between it and the next, and so on. Text in Postgres never holds the NUL that parts them.
 */
function pieces(...rewrites: string[]): string {
  return `string_split(regexp_replace($1, $2, chr(0) || ${rewrites.join(' || chr(0) || ')} || chr(0), 'g'), chr(0))`;
}

const MATCH = String.raw`'\0'`;
const COUNT = 'len(regexp_extract_all($1, $2))';
/** An empty match at either end of the text splits nothing off. */
const SPLIT = given(
  'cut',
  pieces(MATCH),
  `CASE WHEN $1 = '' AND cut IS NOT NULL THEN [''] ELSE list_filter(cut, lambda piece, i: i % 2 = 1
    AND (piece <> '' OR CASE i WHEN 1 THEN cut[2] <> '' WHEN len(cut) THEN cut[-2] <> '' ELSE true END)) END`,
);
const FOLLOWS_MATCH = "i % 3 = 0 AND piece <> '' AND (cut[i + 1] <> '' OR i + 1 = len(cut))";
/** RE2 skips an empty match that directly follows another match, where Postgres puts $4, the replacement of nothing. */
const REPLACE_EMPTY = given(
  'cut',
  pieces('$3', MATCH),
  `CASE WHEN $4 = '' OR ${COUNT} = len(cut) // 3 THEN regexp_replace($1, $2, $3, 'g') ELSE ${unless(
    `${COUNT} <> len(cut) // 3 + len(list_filter(cut, lambda piece, i: ${FOLLOWS_MATCH}))`,
    'feature_not_supported',
    "'regexp_replace is not supported where only some matches are followed by an empty one'",
    joined(
      `list_transform(cut, lambda piece, i: CASE WHEN ${FOLLOWS_MATCH} THEN $4 WHEN i % 3 = 0 THEN '' ELSE piece END)`,
      "''",
    ),
  )} END`,
);
const REPLACE_NTH = joined(
  `list_filter(${pieces('$3', MATCH)}, lambda piece, i: i % 3 = 1 OR (i % 3 = 2) = ((i + 1) // 3 = $4))`,
  "''",
);
/** A replacement that is known only at run time, in RE2's spelling. */
const REWRITE = String.raw`replace(replace(regexp_replace(replace($1, '\\', chr(0)), '\\([^1-9&]|$)', '\\\\\1', 'g'), '\&', '\0'), chr(0), '\\')`;
const REWRITE_OF_NOTHING = String.raw`regexp_replace($1, '\\\d|\\(\\)', '\1', 'g')`;

async function single({ name, args, at }: Call, pattern: Expr, flags: Expr | undefined): Promise<Regex> {
  const regex = await regexOf(present(args[0]), pattern, flags, at, name === 'regexp_like');
  if (!regex.isGlobal) return regex;
  throw new SqlError('invalid_parameter_value', `${name}() does not support the "global" option`, { at });
}

async function atLeast(least: number, parameter: string, value: Expr): Promise<Expr> {
  const message = `'invalid value for parameter "${parameter}": ' || $1`;
  return sql(unless(`$1 < ${least}`, 'invalid_parameter_value', message, '$1'), cast(value, 'INTEGER'));
}

/** Splits the text at `start` into its rest and its prefix. Constraints are refused, as `^` would match there. */
async function fromStart({ name, at }: Call, value: Expr, regex: Regex, start: Expr): Promise<[Expr, Expr]> {
  if (numberOf(start) === 1) return [value, text('')];
  if (regex.hasConstraints)
    throw unsupported(`${name} from a start, with a pattern that is computed or has a constraint such as ^`, {
      at,
      hint: 'Apply it to a substring.',
    });
  const place = await atLeast(1, 'start', start);
  // Past the end of the text not even an empty match is found.
  const isPast = regex.mayMatchEmpty ? '$2 > length($1) + 1' : 'false';
  const message = `'${name} from a start past the end of the text is not supported'`;
  return [
    await sql(unless(isPast, 'feature_not_supported', message, 'substring($1, $2)'), value, place),
    await sql('left($1, $2 - 1)', value, place),
  ];
}

/** Refuses a later occurrence of a pattern that can match nothing, as RE2 skips empty matches that Postgres counts. */
function checkCounted({ name, at }: Call, regex: Regex, occurrence: Expr): void {
  if (regex.mayMatchEmpty && numberOf(occurrence) !== 1)
    throw unsupported(`${name} of a later match, with a pattern that is computed or can match nothing`, { at });
}

/** A list with the groups of each match. */
export async function allMatches(expr: Call, isSingle = false): Promise<Expr | undefined> {
  const [value, written, flags] = expr.args;
  if (!value || !written) return undefined;
  const regex = await (isSingle ? single(expr, written, flags) : regexOf(value, written, flags, expr.at));
  const count = groupsOf(regex, expr);
  const groups = count === 0 ? [0] : Array.from({ length: count }, (_, i) => i + 1);
  const zipped = `list_zip(${groups.map((group) => `regexp_extract_all($1, $2, ${group})`).join(', ')})`;
  const each = `list_transform(${zipped}, lambda found: [${groups.map((_, i) => `found[${i + 1}]`).join(', ')}])`;
  return sql(regex.isGlobal ? each : `${each}[1:1]`, value, regex.pattern);
}

export const regexSplit: Rule = async (expr) => {
  const [value, pattern, flags] = expr.args;
  if (!value || !pattern) return undefined;
  const regex = await single(expr, pattern, flags);
  const isPlain = !regex.mayMatchEmpty && !regex.hasConstraints && textOf(regex.pattern) !== undefined;
  return sql(isPlain ? 'string_split_regex($1, $2)' : SPLIT, value, regex.pattern);
};

/** The replacement in RE2's spelling, and what it gives for an empty match. A group that the pattern lacks is empty. */
async function rewriteOf(replacement: Expr, { groups = 9 }: Regex): Promise<[Expr, Expr]> {
  const written = textOf(replacement)?.replace(/\\(.?)/gs, (all, next: string) => {
    if (/[1-9]/.test(next)) return Number(next) > groups ? '' : all;
    return next === '&' ? '\\0' : next === '\\' ? all : `\\${all}`;
  });
  if (written !== undefined) return [text(written), text(written.replace(/\\\d|\\(\\)/g, '$1'))];
  const computed = await sql(REWRITE, replacement);
  return [computed, await sql(REWRITE_OF_NOTHING, computed)];
}

const replace: Rule = async (expr, typeOf) => {
  const [whole, pattern, replacement, fourth, ...more] = expr.args;
  if (!whole || !pattern || !replacement) return undefined;
  const hasStart = fourth && (more.length > 0 || isInteger((await typeOf(fourth)) ?? ''));
  const [start = number(1), asked, flags] = hasStart ? [fourth, ...more] : [undefined, undefined, fourth];
  const regex = await regexOf(whole, pattern, flags, expr.at);
  const occurrence = asked ?? number(regex.isGlobal ? 0 : 1);
  const [value, before] = await fromStart(expr, whole, regex, start);
  const [rewrite, ofNothing] = await rewriteOf(replacement, regex);
  const args = [value, regex.pattern, rewrite];
  let replaced: Expr = call('regexp_replace', ...args);
  if (numberOf(occurrence) === 0) {
    const isPlain = !regex.mayMatchEmpty || textOf(ofNothing) === '';
    replaced = isPlain ? call('regexp_replace', ...args, text('g')) : await sql(REPLACE_EMPTY, ...args, ofNothing);
  } else if (numberOf(occurrence) !== 1) {
    checkCounted(expr, regex, occurrence);
    const nth = `CASE WHEN $4 = 0 THEN regexp_replace($1, $2, $3, 'g') WHEN $4 > 0 THEN ${REPLACE_NTH} END`;
    replaced = await sql(nth, ...args, await atLeast(0, 'n', occurrence));
  }
  return textOf(before) === '' ? replaced : sql('$1 || $2', before, replaced);
};

/** The number of the group that an argument asks for. Undefined if the pattern has no such group. */
function groupAsked(expr: Call, regex: Regex, group: Expr): number | undefined {
  const asked = numberOf(group);
  if (isBlank(group) || asked === 0) return asked;
  if (asked === undefined) throw unsupported(`a group for ${expr.name} that is not a constant`, { at: expr.at });
  if (asked < 0) throw new SqlError('invalid_parameter_value', `invalid value for parameter "subexpr": ${asked}`);
  // The whole of a pattern without groups counts as its first.
  const count = groupsOf(regex, expr);
  return asked <= count ? asked : asked === 1 ? 0 : undefined;
}

const substring: Rule = async (expr) => {
  const [whole, pattern, start = number(1), occurrence = number(1), flags, group = number(0)] = expr.args;
  if (!whole || !pattern) return undefined;
  const regex = await single(expr, pattern, flags);
  const [value] = await fromStart(expr, whole, regex, start);
  const asked = groupAsked(expr, regex, group);
  const place = asked === undefined ? cast(NULL, 'INTEGER') : await atLeast(1, 'n', occurrence);
  return sql(`regexp_extract_all($1, $2, ${asked ?? 0})[$3]`, value, regex.pattern, place);
};

const position: Rule = async (expr) => {
  const [whole, pattern, start = number(1), occurrence = number(1), end = number(0), flags, group] = expr.args;
  if (!whole || !pattern) return undefined;
  if (group && numberOf(group) !== 0) throw unsupported('regexp_instr of a group', { at: expr.at });
  const regex = await single(expr, pattern, flags);
  checkCounted(expr, regex, occurrence);
  const [value, before] = await fromStart(expr, whole, regex, start);
  const found = `CASE WHEN len(cut) > 2 * CAST($3 AS BIGINT) THEN length($5) + 1
      + list_sum(list_transform(cut[1:2 * $3 - 1 + $4], lambda piece: length(piece))) ELSE 0 * (len(cut) + $3 + $4) END`;
  const message = `'invalid value for parameter "endoption": ' || $4`;
  return sql(
    `CAST(${unless('$4 NOT IN (0, 1)', 'invalid_parameter_value', message, given('cut', pieces(MATCH), found))} AS INTEGER)`,
    value,
    regex.pattern,
    await atLeast(1, 'n', occurrence),
    cast(end, 'INTEGER'),
    before,
  );
};

export const REGEX_RULES: Rules = {
  regexp_like: async (expr) => {
    const [value, pattern, flags] = expr.args;
    return value && pattern && hasMatch(value, await single(expr, pattern, flags));
  },
  regexp_count: async (expr) => {
    const [whole, pattern, start = number(1), flags] = expr.args;
    if (!whole || !pattern) return undefined;
    const regex = await single(expr, pattern, flags);
    const [value] = await fromStart(expr, whole, regex, start);
    return sql(`CAST(${COUNT} AS INTEGER)`, value, regex.pattern);
  },
  regexp_match: async (expr) => {
    const matches = await allMatches(expr, true);
    return matches && sql('$1[1]', matches);
  },
  regexp_instr: position,
  regexp_replace: replace,
  regexp_split_to_array: regexSplit,
  regexp_substr: substring,
};
