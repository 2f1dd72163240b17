/** The classes of characters in a regular expression. RE2's hold only ASCII, so Postgres's are spelled out as ranges. */

const LETTER = String.raw`\p{Alphabetic}|(?![0-9])\p{Nd}`;
const ALPHANUMERIC = String.raw`[\p{Alphabetic}\p{Nd}]`;
/** The spaces that do not break are left out. */
const SPACE = String.raw`(?![\x85\xa0\u2007\u202f])\p{White_Space}`;
const PRINTABLE = String.raw`[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]`;
/** By name, a JavaScript pattern for one member. */
const DEFINITIONS = new Map(
  Object.entries({
    alpha: LETTER,
    alnum: ALPHANUMERIC,
    word: `_|${ALPHANUMERIC}`,
    upper: String.raw`[\p{Uppercase}\p{Lt}]`,
    lower: String.raw`[\p{Lowercase}\p{Lt}]`,
    space: SPACE,
    cntrl: String.raw`\p{Cc}`,
    print: PRINTABLE,
    graph: `(?!${SPACE})${PRINTABLE}`,
    punct: `(?!${SPACE}|${ALPHANUMERIC})${PRINTABLE}`,
  }),
);
const LAST_CODE = 0x10ffff;
const SURROGATES = [0xd800, 0xdfff] as const;

const spelled = new Map<string, string>();

function member(code: number): string {
  return code > 0xa0 || /\w/.test(String.fromCharCode(code)) ? String.fromCodePoint(code) : `\\x{${code.toString(16)}}`;
}

function rangesOf(isMember: (character: string) => boolean): string {
  let [ranges, start] = ['', -1];
  for (let code = 0; code <= LAST_CODE + 1; code++) {
    const isIn =
      code <= LAST_CODE && (code < SURROGATES[0] || code > SURROGATES[1]) && isMember(String.fromCodePoint(code));
    if (isIn && start < 0) start = code;
    if (isIn || start < 0) continue;
    ranges += start === code - 1 ? member(start) : `${member(start)}-${member(code - 1)}`;
    start = -1;
  }
  return ranges;
}

/** The ranges to put in brackets for a class, or for its complement. Undefined if RE2's class is the same. */
export function classMembers(name: string, isNegated = false): string | undefined {
  const [definition, key] = [DEFINITIONS.get(name), `${name} ${isNegated}`];
  if (definition && !spelled.has(key)) {
    const test = new RegExp(definition, 'u');
    spelled.set(
      key,
      rangesOf((character) => test.test(character) !== isNegated),
    );
  }
  return spelled.get(key);
}

/** A pattern without the members of its classes that lie beyond ASCII. */
export function forAscii(source: string): string {
  let narrowed = source;
  for (const members of spelled.values())
    narrowed = narrowed.replaceAll(members, () =>
      members.replace(/-?[\u00a1-\u{10ffff}].*/su, (rest) => (rest.startsWith('-') ? '-\\x{a0}' : '')),
    );
  return narrowed;
}
