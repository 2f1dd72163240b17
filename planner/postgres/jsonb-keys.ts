/** Keys by which jsonb values compare as in Postgres. Their texts do not: 1.0 equals 1.00, and 9 comes before 10. */
import { JSON_STRING } from '../../storage/jsonb-layout.ts';
import { given } from './template.ts';

/** Template text for a jsonb document without the zeros that end its fractions. Equal documents then have equal text. */
export function withoutTrailingZeros(json: string): string {
  const stripped = String.raw`regexp_replace(padded, '(${JSON_STRING}|\.\d*[1-9])0*|\.0+', '\1', 'g')`;
  return given(
    'padded',
    json,
    String.raw`CASE WHEN regexp_matches(padded, '\.\d*0(?:[,\]}]|$)') THEN ${stripped} ELSE padded END`,
  );
}
