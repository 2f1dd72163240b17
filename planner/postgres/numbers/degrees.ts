/** Trigonometry in degrees. As in Postgres, an angle is reduced without error, and 30, 45, 60 and 90 give exact results. */
import { cast } from '../../../parser/tree/build.ts';
import { given, type Rule, type Rules, sql } from '../../expressions/template.ts';

/** Template text for the sine of an angle between -90 and 90. */
function sine(angle: string): string {
  return `CASE WHEN abs(${angle}) = 30 THEN (${angle}) / 60 ELSE sin(radians(${angle})) END`;
}

/** `turn` is the size of the angle within one turn. */
const SINE = `(CASE WHEN signbit($1) THEN -1 ELSE 1 END * ${sine('CASE WHEN turn <= 90 THEN turn WHEN turn <= 270 THEN 180 - turn ELSE turn - 360 END')})`;
const COSINE = `(${sine('CASE WHEN turn <= 180 THEN 90 - turn ELSE turn - 270 END')})`;

function ratio(above: string, below: string): string {
  return `CASE WHEN ${below} = 0 THEN ${above} * CAST(CASE WHEN signbit(${below}) THEN '-Infinity' ELSE 'Infinity' END AS DOUBLE) WHEN ${above} = 0 THEN 0 ELSE ${above} / ${below} END`;
}

function ofFloats(count: number, template: string): Rule {
  return ({ args }) => (args.length === count ? sql(template, ...args.map((arg) => cast(arg, 'DOUBLE'))) : undefined);
}

function ofAngle(body: string): Rule {
  return ofFloats(1, given('turn', 'abs($1) % 360', body));
}

export const DEGREE_RULES: Rules = {
  sind: ofAngle(SINE),
  cosd: ofAngle(COSINE),
  tand: ofAngle(ratio(SINE, COSINE)),
  cotd: ofAngle(ratio(COSINE, SINE)),
  asind: ofFloats(1, 'CASE WHEN abs($1) = 0.5 THEN $1 * 60 ELSE degrees(asin($1)) END'),
  acosd: ofFloats(1, 'CASE WHEN abs($1) = 0.5 THEN 90 - $1 * 60 ELSE degrees(acos($1)) END'),
  atand: ofFloats(1, 'degrees(atan($1))'),
  atan2d: ofFloats(2, 'degrees(atan2($1, $2))'),
};
