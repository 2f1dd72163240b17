/** DuckDB reads each JSON fraction as a double. To keep its digits, it is put in marked quotes before JSON is taken apart. */
import { withNumbersKept } from '../postgres/jsonb.ts';

const LONG = String.raw`[\d.]{17}`;
const RESPELLED = String.raw`${LONG}|\d+\.\d*0\b|[\d.]+[eE]|0\.00000`;

/**
 * Valid JSON with its numbers marked, or NULL if a double would change none of them. `keepsSpelling` is SQL: whether
 * even a change such as 1.10 to 1.1 counts.
 */
export function markedNumbers(json: string, keepsSpelling: string): string {
  const has = (pattern: string): string => String.raw`regexp_matches(${json}, '[:,\[]\s*(?:${pattern})')`;
  return `CASE WHEN CASE WHEN ${keepsSpelling} THEN ${has(String.raw`-?(?:${RESPELLED})|-0\b`)} ELSE ${has(String.raw`-?(?:${LONG}|[\d.]+[eE]-\d{3})`)} END
    THEN ${withNumbersKept(json)} END`;
}

/** The text of a part of marked JSON, with its numbers as they were written. */
export function unmarked(text: string): string {
  return String.raw`regexp_replace(${text}, '"\\u0000#([\d.eE+-]+)"|^\x00#([\d.eE+-]+)$', '\1\2', 'g')`;
}
