/** Translates the vendors' date and time patterns to DuckDB's. A pattern with no equivalent gives undefined. */

const JAVA: Readonly<Record<string, string>> = {
  yyyy: '%Y',
  uuuu: '%Y',
  yy: '%y',
  MMMM: '%B',
  MMM: '%b',
  MM: '%m',
  M: '%-m',
  dd: '%d',
  d: '%-d',
  DDD: '%j',
  EEEE: '%A',
  EEE: '%a',
  E: '%a',
  HH: '%H',
  H: '%-H',
  hh: '%I',
  h: '%-I',
  mm: '%M',
  m: '%-M',
  ss: '%S',
  s: '%-S',
  SSS: '%g',
  SSSSSS: '%f',
  SSSSSSSSS: '%n',
  a: '%p',
  X: '%z',
  XXX: '%z',
  Z: '%z',
};
const SQL: Readonly<Record<string, string>> = {
  YYYY: '%Y',
  YY: '%y',
  MONTH: '%B',
  MON: '%b',
  MM: '%m',
  DDD: '%j',
  DD: '%d',
  DAY: '%A',
  DY: '%a',
  HH24: '%H',
  HH12: '%I',
  HH: '%I',
  MI: '%M',
  SS: '%S',
  FFF: '%n',
  MS: '%n',
  US: '%n',
  AMPM: '%p',
  AM: '%p',
  PM: '%p',
  TZO: '%z',
  TZD: '%Z',
  OF: '%z',
};

function rendered(
  pieces: readonly string[],
  codeOf: (piece: string) => string | undefined,
  quote: string,
): string | undefined {
  const codes = pieces.map((piece) =>
    /^[a-z]/i.test(piece)
      ? codeOf(piece)
      : (piece.startsWith(quote) ? piece.slice(1, -1) || quote : piece).replaceAll('%', '%%'),
  );
  return codes.includes(undefined) ? undefined : codes.join('');
}

/** Translates a pattern such as `yyyy-MM-dd'T'HH:mm`. */
export function javaPattern(text: string): string | undefined {
  return rendered(text.match(/'[^']*'|([a-zA-Z])\1*|./gs) ?? [], (piece) => JAVA[piece], "'");
}

/** Translates a pattern such as `YYYY-MM-DD"T"HH24:MI`. */
function sqlPattern(text: string): string | undefined {
  const pieces = text.match(new RegExp(`"[^"]*"|F+\\d?|${Object.keys(SQL).join('|')}|[^]`, 'gi')) ?? [];
  return rendered(
    pieces,
    (piece) => SQL[/^f/i.test(piece) ? 'FFF' : piece.toUpperCase()] ?? (piece === 'T' ? 'T' : undefined),
    '"',
  );
}

/** The patterns for strptime that a format stands for, in either style. A fraction of a second may be absent. */
export function readingPatterns(text: string): string[] | undefined {
  const isJava = /yy|uuuu|HH:mm|hh?:mm/.test(text) && !/HH24|HH12|MI/i.test(text) && /MM|M\W|HH:mm|h:mm/.test(text);
  const pattern = (isJava ? javaPattern(text) : sqlPattern(text))?.replace(/%[gf]/, '%n');
  if (!pattern) return undefined;
  const forms = [pattern, pattern.replace(/[.,]%n/, '')];
  return [...new Set(forms.flatMap((form) => [form, form.replace('%z', 'Z')]))];
}
