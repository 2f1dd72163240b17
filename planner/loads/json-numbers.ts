/** DuckDB reads JSON fractions as doubles. To keep their digits, numbers become marked strings before extraction. */
import { withNumbersMarked } from '../../storage/layout/jsonb.ts';
import { LONG_NUMBER, RESPELLED_NUMBER } from '../postgres/values/json-text.ts';

/**
 * Valid JSON with its numbers marked, or NULL if a double would change none of them. `keepsSpelling` is SQL: whether
 * even a change such as 1.10 to 1.1 counts.
 */
export function markedNumbers(json: string, keepsSpelling: string): string {
  const has = (pattern: string): string => String.raw`regexp_matches(${json}, '[:,\[]\s*(?:${pattern})')`;
  return `CASE WHEN CASE WHEN ${keepsSpelling} THEN ${has(RESPELLED_NUMBER)} ELSE ${has(String.raw`-?(?:${LONG_NUMBER}|[\d.]+[eE]-\d{3})`)} END
    THEN ${withNumbersMarked(json)} END`;
}
