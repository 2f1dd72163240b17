/** A pattern of to_char, to_date or to_timestamp, taken apart. */

export interface TimePatternPiece {
  /** A field in upper case, or undefined for one character that stands for itself. */
  readonly field?: string;
  readonly written: string;
  readonly isQuoted?: boolean;
  /** FM or TM. */
  readonly prefix?: string;
  /** TH or th. */
  readonly ordinal?: string;
}

export const ROMAN_MONTHS = 'I II III IV V VI VII VIII IX X XI XII'.split(' ');
const NAMED = ['Month', 'Mon', 'Day', 'Dy'];
const FIELDS =
  `A.D. A.M. AD AM B.C. BC CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 FX HH24 HH12 HH IDDD ID IW IYYY IYY IY I J
  MI MM MONTH MON MS OF P.M. PM Q RM SSSSS SSSS SS TZH TZM TZ US WW W Y,YYY YYYY YYY YY Y`.split(/\s+/);
const SPELLINGS = [...NAMED, ...FIELDS, ...FIELDS.map((field) => field.toLowerCase())].join('|').replaceAll('.', '\\.');
const PIECE = new RegExp(
  String.raw`(FM|fm|TM|tm)?(?:(${SPELLINGS})(?:(TH|th)|SP)?|"((?:[^"\\]|\\[^]?)*)"?|\\(")|([^])|$)`,
  'gu',
);

export function piecesOf(pattern: string): TimePatternPiece[] {
  return [...pattern.matchAll(PIECE)].flatMap(
    ([, prefix, field, ordinal, quoted, quote, other]): TimePatternPiece[] => {
      if (field) return [{ field: field.toUpperCase(), written: field, prefix: prefix?.toUpperCase(), ordinal }];
      const characters = [...(quoted?.replace(/\\(.)/gs, '$1') ?? quote ?? other ?? '')];
      return characters.map((written) => ({ written, isQuoted: quoted !== undefined }));
    },
  );
}

/** Template text for the suffix of an ordinal number, from template text for its digits. */
export function ordinalSuffix(digits: string, written: string): string {
  const suffix = `CASE WHEN left(right('0' || ${digits}, 2), 1) = '1' THEN 'th'
    ELSE coalesce(['st', 'nd', 'rd'][TRY_CAST(right(${digits}, 1) AS INTEGER)], 'th') END`;
  return written === 'TH' ? `upper(${suffix})` : suffix;
}
