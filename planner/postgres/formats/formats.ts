/** to_char and its inverses. A pattern decides what the call is rewritten to, so it must be a constant. */

import { PLAIN_DECIMAL } from '../../../parser/syntax/types.ts';
import { cast, NULL } from '../../../parser/tree/build.ts';
import { asNumber } from '../../expressions/numerals.ts';
import { constantText, isBlank, type Rule, type Rules, sql } from '../../expressions/template.ts';
import { castMeaning } from '../casts/casts.ts';
import { isApproximation } from '../casts/number-casts.ts';
import { isDateOrTimestamp } from '../times/time-arithmetic.ts';
import { fromEpoch } from '../times/times.ts';
import { formattedNumber } from './number-formats.ts';
import { numberPattern } from './number-patterns.ts';
import { scannedNumber } from './number-scanning.ts';
import { formattedTime } from './time-formats.ts';
import { parsedTime } from './time-scanning.ts';

const toChar: Rule = async ({ args: [given, written, extra], at }, typeOf) => {
  if (!given || !written || extra) return undefined;
  const pattern = constantText(written, 'a pattern for to_char', at);
  if (pattern === undefined || isBlank(given))
    return sql('CASE WHEN $1 IS NULL THEN CAST(NULL AS VARCHAR) ELSE left($2, 0) END', given, cast(written, 'VARCHAR'));
  const value = isApproximation(given)
    ? await castMeaning({ kind: 'cast', operand: given, type: PLAIN_DECIMAL }, typeOf)
    : asNumber(given);
  const type = await typeOf(value);
  if (type === 'INTERVAL') return formattedTime(value, type, pattern);
  if (type === 'TIME') return formattedTime(await sql('to_microseconds(epoch_us($1))', value), 'INTERVAL', pattern);
  // If the value has no known type, as with a lambda's parameter, the pattern decides between a time and a number.
  if (isDateOrTimestamp(type) || (type === undefined && !/[90]/.test(pattern))) {
    const isZoned = type === 'TIMESTAMPTZ' || (type === 'DATE' && /TZ|OF/i.test(pattern));
    const moment = isZoned ? 'TIMESTAMPTZ' : 'TIMESTAMP';
    const isReady = type === moment || (type === 'DATE' && !isZoned);
    return formattedTime(isReady ? value : cast(value, moment), moment, pattern);
  }
  return formattedNumber(value, type ?? PLAIN_DECIMAL, numberPattern(pattern));
};

function reading(type: 'DATE' | 'TIMESTAMPTZ'): Rule {
  return ({ name, args: [value, written, extra], at }) => {
    if (value && !written && type === 'TIMESTAMPTZ') return fromEpoch(value);
    if (!value || !written || extra) return undefined;
    const pattern = constantText(written, `a pattern for ${name}`, at);
    return pattern === undefined ? cast(NULL, type) : parsedTime(value, pattern, type);
  };
}

const toNumber: Rule = async ({ args: [value, written], at }, typeOf) => {
  if (!value || !written) return undefined;
  const pattern = constantText(written, 'a pattern for to_number', at);
  if (pattern === undefined) return cast(NULL, PLAIN_DECIMAL);
  const numeral = cast(await scannedNumber(value, numberPattern(pattern)), 'VARCHAR');
  return castMeaning({ kind: 'cast', operand: numeral, type: PLAIN_DECIMAL, at }, typeOf);
};

export const FORMAT_RULES: Rules = {
  to_char: toChar,
  to_date: reading('DATE'),
  to_timestamp: reading('TIMESTAMPTZ'),
  to_number: toNumber,
};
