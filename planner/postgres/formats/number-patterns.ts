/** A pattern of to_char or to_number for numbers, taken apart. */
import { SqlError, unsupported } from '../../../parser/error.ts';

/** A symbol in upper case, or else one character that stands for itself. */
export interface NumberPatternPiece {
  readonly symbol?: string;
  readonly written: string;
}

export interface NumberPattern {
  readonly pieces: readonly NumberPatternPiece[];
  /** How many digits stand before and after the point. Digits after V count as whole, and multiply the value. */
  readonly whole: number;
  readonly decimals: number;
  readonly shift: number;
  has(...symbols: string[]): boolean;
}

const SYMBOLS = 'EEEE FM MI PL PR RN SG SP TH B C D G L S V'.split(' ').flatMap((name) => [name, name.toLowerCase()]);
const PIECE = new RegExp(String.raw`(${SYMBOLS.join('|')}|[09.,])|"((?:[^"\\]|\\[^]?)*)"?|\\(")|([^])`, 'gu');
/** The locale is always C. */
const SYNONYMS: Readonly<Record<string, string>> = { D: '.', G: ',' };
const MAX_DIGITS = 100;
/** The patterns that Postgres refuses. Each is tested against the symbols, with a space after each symbol. */
const FAULTS: readonly (readonly [RegExp, string])[] = [
  [/PR .*[09] /, 'digits must be ahead of "PR"'],
  [/\. .*\. /, 'multiple decimal points'],
  [/^(?=.*V )(?=.*\. )/, 'cannot use "V" and decimal point together'],
  [/\bS .*\bS /, 'cannot use "S" twice'],
  [/^(?=.*\bS )(?=.*(PL|MI|SG|PR) )|^(?=.*PR )(?=.*(PL|MI|SG) )/, 'cannot use "S" or "PR" with another sign'],
  [/EEEE ./, '"EEEE" must be the last pattern used'],
  [/\b(FM|S|PR|MI|PL|SG|RN|V) .*EEEE/, '"EEEE" is incompatible with other formats'],
];

export function isDigit({ symbol }: NumberPatternPiece): boolean {
  return symbol === '9' || symbol === '0';
}

export function numberPattern(pattern: string): NumberPattern {
  const pieces = [...pattern.matchAll(PIECE)].flatMap(([, written, quoted, quote, other]): NumberPatternPiece[] =>
    written
      ? [{ symbol: SYNONYMS[written.toUpperCase()] ?? written.toUpperCase(), written }]
      : [...(quoted?.replace(/\\(.)/gs, '$1') ?? quote ?? other ?? '')].map((character) => ({ written: character })),
  );
  const symbols = pieces.flatMap(({ symbol }) => symbol ?? []);
  if (symbols.length > MAX_DIGITS || pieces.length > 10 * MAX_DIGITS) throw unsupported('so long a number pattern');
  const [, fault] = FAULTS.find(([rule]) => rule.test(`${symbols.join(' ')} `)) ?? [];
  if (fault) throw new SqlError('syntax_error', fault);
  const after = (symbol: string): string[] => (symbols.includes(symbol) ? symbols.slice(symbols.indexOf(symbol)) : []);
  const decimals = after('.').filter((symbol) => /\d/.test(symbol)).length;
  return {
    pieces,
    whole: pieces.filter(isDigit).length - decimals,
    decimals,
    shift: after('V').filter((symbol) => symbol === '9').length,
    has: (...some) => some.some((symbol) => symbols.includes(symbol)),
  };
}
