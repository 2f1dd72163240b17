/** Functions of text, and patterns. */

import { present } from '../../parser/error.ts';
import { call, cast, form, operator, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { filled, isNarrowInteger, type Operands, refused, type TrinoRule } from './typed.ts';

/** Letters whose case the two engines agree on, or that have none: most of Latin, Greek and Cyrillic, and the scripts of Asia. */
const KNOWN_CASES = String.raw`\x{0}-\x{DE}\x{E0}-\x{19A}\x{19C}-\x{263}\x{265}-\x{FFF}\x{1E00}-\x{1EFF}\x{2000}-\x{2BFF}\x{3000}-\x{9FFF}\x{AC00}-\x{FFFF}\x{1F000}-\x{3FFFF}`;
const CLASSES: Readonly<Record<string, string>> = { d: '0-9', w: '0-9A-Za-z_', s: String.raw`\t\n\f\r ` };
const PIECE = /\\.|\[\^?(?:\\.|[^\][\\&])+\]|\(\?:?|\{\d+(?:,\d*)?\}|./gsu;

/** A template for each list of arguments: `t` is text, and `n` an integer. */
function taking(templates: Readonly<Record<string, string>>): TrinoRule {
  return async (args, type, operands) => {
    const types = await mapInTurn(args, operands.typeOf);
    const kinds = types.map((each) => (each === 'VARCHAR' ? 't' : isNarrowInteger(each) ? 'n' : '?'));
    const template = templates[kinds.join('')];
    const values =
      template && (await mapInTurn(args, (arg, i) => operands.as(arg, kinds[i] === 'n' ? 'BIGINT' : undefined)));
    return values ? cast(await filled(template, ...values), type) : undefined;
  };
}

function cased(name: 'lower' | 'upper', value = '$1'): string {
  const failure = `fail('penstock:feature_not_supported:${name}() of such a letter cannot run on Trino with the same result')`;
  const result = name === 'upper' ? `replace(upper(${value}), 'ß', 'ẞ')` : `lower(${value})`;
  return `CASE WHEN regexp_like(${value}, '[^ß${KNOWN_CASES}]') THEN ${failure} ELSE ${result} END`;
}

function like(isNegated: boolean, ignoresCase: boolean): TrinoRule {
  return async ([value, pattern, escaper], _, operands) => {
    const values = await mapInTurn([present(value), present(pattern)], async (arg) => {
      const plain = await operands.as(arg, 'VARCHAR');
      return ignoresCase ? filled(cased('lower'), plain) : plain;
    });
    const test = call('like', ...values, ...(escaper ? [await operands.as(escaper, 'VARCHAR')] : []));
    return isNegated ? operator('NOT', test) : test;
  };
}

/** The part of RE2 that can be spelled so that Trino's library, whose classes and anchors differ, matches the same texts. */
function respelled(pattern: string): string {
  const isDotAll = pattern.startsWith('(?s)');
  const unknown = (): never => {
    throw refused(`the regular expression ${pattern.slice(isDotAll ? 4 : 0).replace(/\[[^\]]{80,}\]/gu, '[...]')}`);
  };
  const escaped = (piece: string, isInClass: boolean): string => {
    const members = CLASSES[piece.slice(1)];
    if (piece.startsWith('\\x{')) return piece;
    return members ? (isInClass ? members : `[${members}]`) : /^\\[!-/:-@[-`{-~]$/.test(piece) ? piece : unknown();
  };
  const pieces = (pattern.slice(isDotAll ? 4 : 0).match(PIECE) ?? []).map((piece) => {
    if (piece.startsWith('\\')) return escaped(piece, false);
    if (piece.startsWith('[') && piece.length > 1)
      return piece.replace(/\\x\{\w+\}|\\./gsu, (inner) => escaped(inner, true));
    if (['[', '{', '(?'].includes(piece)) return unknown();
    return { '^': '\\A', $: '\\z', '.': isDotAll ? '[\\s\\S]' : '[^\\n]' }[piece] ?? piece;
  });
  return pieces.join('');
}

function matching(whole: boolean): TrinoRule {
  return async ([value, pattern, flags], _, operands) => {
    const written = pattern && !flags ? await operands.constant(pattern) : undefined;
    if (!value || typeof written !== 'string') return undefined;
    return call(
      'regexp_like',
      await operands.as(value, 'VARCHAR'),
      text(whole ? `\\A(?:${respelled(written)})\\z` : respelled(written)),
    );
  };
}

async function joined(args: readonly Expr[], operands: Operands, skipsNulls: boolean): Promise<Expr> {
  const values = await mapInTurn(args, (arg) => operands.as(arg, 'VARCHAR'));
  return call('concat', text(''), ...values.map((value) => (skipsNulls ? form('COALESCE', value, text('')) : value)));
}

const NTH_PART = taking({ ttn: "CASE WHEN $1 IS NOT NULL THEN coalesce(split_part($1, $2, $3), '') END" });

/** Trino counts parts from the left only, and not by an empty separator. */
const splitPart: TrinoRule = async (args, type, operands) => {
  const [separator, place] = await mapInTurn(args.slice(1), (arg) => operands.constant(arg));
  if (!separator || !(Number(place) > 0)) return undefined;
  return NTH_PART(args, type, operands);
};

const LENGTH = taking({ t: 'length($1)' });
const POSITION = taking({ tt: 'strpos($1, $2)' });
/** The Postgres rewrite has already ruled out a start below 1 and a length below 0. */
const SUBSTRING = taking({ tn: 'substr($1, $2)', tnn: 'substr($1, $2, $3)' });

export const TEXT_RULES: Readonly<Record<string, TrinoRule>> = {
  '||': async (args, type, operands) => (type === 'VARCHAR' ? joined(args, operands, false) : undefined),
  concat: async (args, type, operands) => (type === 'VARCHAR' ? joined(args, operands, true) : undefined),
  concat_ws: async (args, _, operands) =>
    args.length > 1 ? call('concat_ws', ...(await mapInTurn(args, (arg) => operands.as(arg, 'VARCHAR')))) : undefined,
  '~~': like(false, false),
  '!~~': like(true, false),
  '~~*': like(false, true),
  '!~~*': like(true, true),
  like_escape: like(false, false),
  not_like_escape: like(true, false),
  ilike_escape: like(false, true),
  not_ilike_escape: like(true, true),
  regexp_matches: matching(false),
  regexp_full_match: matching(true),
  length: LENGTH,
  char_length: LENGTH,
  character_length: LENGTH,
  strlen: taking({ t: 'length(to_utf8($1))' }),
  lower: taking({ t: cased('lower') }),
  upper: taking({ t: cased('upper') }),
  substring: SUBSTRING,
  substr: SUBSTRING,
  left: taking({ tn: 'substr($1, 1, CASE WHEN $2 < 0 THEN length($1) + $2 ELSE $2 END)' }),
  right: taking({ tn: 'substr($1, CASE WHEN $2 < 0 THEN 1 - $2 ELSE greatest(length($1) - $2, 0) + 1 END)' }),
  strpos: POSITION,
  position: POSITION,
  contains: taking({ tt: 'strpos($1, $2) > 0' }),
  starts_with: taking({ tt: 'starts_with($1, $2)' }),
  ends_with: taking({ tt: 'starts_with(reverse($1), reverse($2))' }),
  split_part: splitPart,
  lpad: taking({ tnt: 'lpad($1, greatest($2, 0), $3)' }),
  rpad: taking({ tnt: 'rpad($1, greatest($2, 0), $3)' }),
  replace: taking({ ttt: "CASE WHEN $2 = '' AND $3 IS NOT NULL THEN $1 ELSE replace($1, $2, $3) END" }),
  md5: taking({ t: 'lower(to_hex(md5(to_utf8($1))))' }),
  // Without a list of characters, DuckDB trims Unicode's space separators, and Trino all white space.
  ltrim: taking({ t: String.raw`regexp_replace($1, '\A\p{Zs}+')`, tt: 'ltrim($1, $2)' }),
  rtrim: taking({ t: String.raw`regexp_replace($1, '\p{Zs}+\z')`, tt: 'rtrim($1, $2)' }),
  trim: taking({ t: String.raw`regexp_replace($1, '\A\p{Zs}+|\p{Zs}+\z')`, tt: 'ltrim(rtrim($1, $2), $2)' }),
};
