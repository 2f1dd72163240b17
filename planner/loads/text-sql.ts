/** Small pieces of SQL over input text, from which the conversions are put together. */
import { quoteText } from '../../parser/quote.ts';

const SHOWN_CHARACTERS = 80;

export function when(condition: string, value: string): string {
  return `CASE WHEN ${condition} THEN ${value} END`;
}

export function textList(texts: readonly (string | undefined)[]): string {
  return `[${texts.map((text) => (text === undefined ? 'NULL' : quoteText(text))).join(', ')}]`;
}

/** Avoids IN and list_contains: DuckDB turns a long list into a join, which runs for all rows despite any CASE. */
export function isOneOf(text: string, words: readonly string[]): string {
  return `(list_position(${textList(words)}, ${text}) > 0 IS TRUE)`;
}

/** Whether all of the text, white space around it aside, matches a regular expression. */
export function looksLike(text: string, pattern: string): string {
  return `regexp_full_match(${text}, ${quoteText(`\\s*(?:${pattern})\\s*`)})`;
}

/** The start of a value in double quotes, for a reason. */
export function shown(value: string): string {
  return `'"' || replace(left(CAST(${value} AS VARCHAR), ${SHOWN_CHARACTERS}), chr(0), '\\0') || '"'`;
}
