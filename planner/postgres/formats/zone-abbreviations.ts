/** What to_char shows for TZ. DuckDB has no abbreviations, so these are known only for common regions, since 2000. */
import { failureOfType } from '../../expressions/template.ts';

/** Each abbreviation has its offset in minutes. Regions that have none show their offsets, such as `-03`. */
const REGIONS: readonly (readonly [abbreviations: string, regions: string])[] = [
  ['EST -300 EDT -240', 'New_York Toronto Detroit Montreal Indianapolis Panama Jamaica'],
  ['CST -360 CDT -300', 'Chicago Winnipeg Mexico_City Guatemala Regina Costa_Rica'],
  ['MST -420 MDT -360', 'Denver Edmonton Boise Phoenix'],
  ['PST -480 PDT -420', 'Los_Angeles Vancouver Tijuana'],
  ['AKST -540 AKDT -480', 'Anchorage'],
  ['HST -600', 'Honolulu'],
  ['AST -240 ADT -180', 'Halifax Puerto_Rico'],
  ['NST -210 NDT -150', 'St_Johns'],
  ['-02 -120 -03 -180 -04 -240 -05 -300', 'Sao_Paulo Buenos_Aires Santiago Bogota Lima'],
  ['GMT 0 BST 60', 'London'],
  ['GMT 0 IST 60', 'Dublin'],
  ['WET 0 WEST 60', 'Lisbon'],
  ['CET 60 CEST 120', 'Paris Berlin Madrid Rome Amsterdam Brussels Vienna Zurich Stockholm Oslo Copenhagen'],
  ['CET 60 CEST 120', 'Warsaw Prague Budapest Belgrade'],
  ['EET 120 EEST 180', 'Athens Helsinki Kiev Kyiv Bucharest Sofia Riga Tallinn Cairo'],
  ['MSK 180', 'Moscow'],
  ['SAST 120', 'Johannesburg'],
  ['WAT 60', 'Lagos'],
  ['EAT 180', 'Nairobi'],
  ['IST 120 IDT 180', 'Jerusalem'],
  ['PKT 300 PKST 360', 'Karachi'],
  ['IST 330', 'Calcutta Kolkata'],
  ['+03 180 +04 240 +07 420 +08 480', 'Riyadh Dubai Bangkok Saigon Ho_Chi_Minh Singapore Kuala_Lumpur'],
  ['WIB 420', 'Jakarta'],
  ['PST 480', 'Manila'],
  ['CST 480', 'Shanghai Taipei'],
  ['HKT 480', 'Hong_Kong'],
  ['JST 540', 'Tokyo'],
  ['KST 540', 'Seoul'],
  ['AWST 480 AWDT 540', 'Perth'],
  ['ACST 570 ACDT 630', 'Adelaide'],
  ['AEST 600 AEDT 660', 'Sydney Melbourne Brisbane'],
  ['NZST 720 NZDT 780', 'Auckland'],
];
/** Space-separated entries of region, offset and abbreviation, such as `London:60=BST`. */
const TABLE = ` ${REGIONS.flatMap(([abbreviations, regions]) =>
  regions.split(' ').map((region) => abbreviations.replace(/(\S+) (\S+)/g, `${region}:$2=$1`)),
).join(' ')} `;
const KEY = `' ' || regexp_replace(strftime($1, '%Z'), '.*/', '') || ':' || date_part('timezone', $1) // 60 || '='`;
const UNKNOWN = `'the abbreviation of ' || strftime($1, '%Z') || ' at this time is not known. The pattern OF gives the offset'`;

/** Template text for the session's zone at the time `$1`. */
export const ABBREVIATION = `CASE WHEN strftime($1, '%Z') = 'UTC' THEN 'UTC'
  WHEN $1 >= '2000-01-01' AND contains('${TABLE}', ${KEY}) THEN split_part(split_part('${TABLE}', ${KEY}, 2), ' ', 1)
  ELSE ${failureOfType('feature_not_supported', UNKNOWN, 'VARCHAR')} END`;
