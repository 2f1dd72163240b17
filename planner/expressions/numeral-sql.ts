/** SQL that tells how many digits a number has. Each function takes SQL for the number's text. */
import { MAX_PRECISION } from '../../parser/syntax/types.ts';

function exponent(text: string): string {
  return `coalesce(TRY_CAST(regexp_extract(${text}, '[eE]([+-]?\\d{1,9})', 1) AS BIGINT), 0)`;
}

/** How many decimals a number needs. */
export function decimals(text: string): string {
  const digits = `rtrim(replace(regexp_extract(${text}, '[\\d.]+'), '.', ''), '0')`;
  return `coalesce(nullif(strlen(${digits}), 0) - strlen(regexp_extract(${text}, '^[^\\d.]*(\\d*)', 1)) - ${exponent(text)}, 0)`;
}

export function wholeDigits(text: string): string {
  return `strlen(regexp_extract(${text}, '^\\s*[+-]?0*(\\d*)', 1)) + ${exponent(text)}`;
}

/** Whether a number needs more than `scale` decimals. A short number with no exponent skips the costly count. */
export function hasDecimalsPast(text: string, scale: number): string {
  const mayHave = `strlen(${text}) > ${scale + 1} OR ${text} LIKE '_%-%'`;
  return `CASE WHEN ${mayHave} THEN ${decimals(text)} > ${scale} ELSE false END`;
}

/** The type to suggest for a number that a column with `scale` decimals cannot hold. */
export function declarationFor(text: string, scale: number, mayRound: boolean): string {
  const room = `${MAX_PRECISION} - greatest(${wholeDigits(text)}, 0)`;
  const needed = mayRound ? '0' : `greatest(${decimals(text)}, 0)`;
  return `CASE WHEN ${needed} > ${room} THEN 'text, as it has over ${MAX_PRECISION} digits'
    ELSE 'numeric(${MAX_PRECISION},' || least(${room}, greatest(${needed}, ${scale})) || ')' END`;
}
