/** `format`, and the functions that quote a value for SQL. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { POSTGRES_KEYWORDS } from '../../../parser/keywords.ts';
import { ifItFits, SMALL_BYTES } from '../../../parser/printing/size-guards.ts';
import { call, cast, form, NULL, number, text } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { constantText, type Rule, type Rules, sql, unless } from '../../expressions/template.ts';
import { asOutput, asText } from '../values/text-forms.ts';

const QUOTED_NAME = `CASE WHEN regexp_full_match($1, '[a-z_][a-z0-9_]*') AND NOT regexp_full_match($1, '${POSTGRES_KEYWORDS.join('|')}')
  THEN $1 ELSE '"' || replace($1, '"', '""') || '"' END`;
const QUOTED_TEXT = String.raw`CASE WHEN contains($1, '\') THEN 'E' ELSE '' END || '''' || replace(replace($1, '\', '\\'), '''', '''''') || ''''`;
const QUOTED_OR_NULL = `coalesce(${QUOTED_TEXT}, 'NULL')`;
const CONVERSIONS: Readonly<Record<string, string>> = {
  s: "coalesce($1, '')",
  I: unless(
    '$1 IS NULL',
    'null_value_not_allowed',
    "'null values cannot be formatted as an SQL identifier'",
    QUOTED_NAME,
  ),
  L: QUOTED_OR_NULL,
};
/** A position, flags, a width or the position of one, and a letter. */
const SPECIFIER = /%(?:(\d+)\$)?(-*)(?:(\d+)|(\*)(?:(\d+)\$)?)?(.?)|[^%]+/gs;
const CHECKED_WIDTH = ifItFits('$2', { most: '2 * abs(CAST($2 AS DOUBLE))' }, ['$1']);

/** Template text that pads `$1` to `width`, whose value is that of `$2`. A negative width pads on the right. */
function padded(width: string): string {
  return `CASE WHEN $2 < 0 THEN $1 || repeat(' ', -${width} - length($1)) ELSE repeat(' ', ${width} - length($1)) || $1 END`;
}

const format: Rule = async ({ args: [first, ...values], at }, typeOf) => {
  const pattern = first && constantText(first, 'a pattern for format', at);
  if (pattern === undefined) return first && cast(first, 'VARCHAR');
  // Postgres would ignore the values, where DuckDB's function of this name puts them in the braces.
  if (pattern.includes('{') && !pattern.includes('%') && values.length > 0)
    throw unsupported('format with braces for its values', { at, hint: 'Write %s for each value, or use printf.' });
  let next = 0;
  const take = (position: string | undefined): Expr => {
    next = position ? Number(position) : next + 1;
    const value = values[next - 1];
    if (!value) throw new SqlError('invalid_parameter_value', 'too few arguments for format()', { at });
    return value;
  };
  const pieces = [...pattern.matchAll(SPECIFIER)];
  const parts = await mapInTurn(pieces, async ([all, position, left, digits, star, starPosition, letter]) => {
    if (letter === undefined || all === '%%') return text(letter ?? all);
    const conversion = CONVERSIONS[letter];
    if (!conversion)
      throw new SqlError('invalid_parameter_value', `unrecognized format() type specifier "${letter}"`, { at });
    const width = star ? take(starPosition) : digits ? number(Number(digits)) : NULL;
    const value = take(position);
    const shown = await sql(conversion, cast(await asOutput(value, await typeOf(value)), 'VARCHAR'));
    if (width === NULL) return shown;
    const size = form('COALESCE', cast(width, 'INTEGER'), number(0));
    const template = padded(Number(digits) <= SMALL_BYTES ? '$2' : CHECKED_WIDTH);
    return sql(template, shown, left ? await sql('-abs($1)', size) : size);
  });
  return call('concat', text(''), ...parts);
};

function quoting(template: string): Rule {
  return async ({ args: [value, extra] }, typeOf) =>
    value && !extra ? sql(template, cast(await asText(value, await typeOf(value)), 'VARCHAR')) : undefined;
}

export const QUOTING_RULES: Rules = {
  format,
  quote_ident: quoting(QUOTED_NAME),
  quote_literal: quoting(QUOTED_TEXT),
  quote_nullable: quoting(QUOTED_OR_NULL),
};
