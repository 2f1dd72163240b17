/** Time zones as Postgres names them, and the engine's names for the same. */
import { SqlError } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { failureOfType, textOf } from '../../expressions/template.ts';

/** To Postgres an abbreviation is one offset all year. DuckDB takes some for regions, and not always the same ones. */
export const OFFSETS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    '-10:00': 'hst',
    '-09:00': 'akst',
    '-08:00': 'pst akdt',
    '-07:00': 'mst pdt',
    '-06:00': 'cst mdt',
    '-05:00': 'est cdt act cot pet',
    '-04:00': 'ast edt bot',
    '-03:30': 'nst',
    '-03:00': 'adt art brt uyt',
    '-02:30': 'ndt',
    '-02:00': 'brst',
    '+00:00': 'wet uct ut zulu',
    '+01:00': 'bst cet met mez wat',
    '+02:00': 'cest mest mesz eet ist sast',
    '+03:00': 'eest eat msk idt',
    '+04:00': 'msd',
    '+05:00': 'pkt',
    '+05:45': 'npt',
    '+07:00': 'ict',
    '+08:00': 'awst hkt myt sgt pht',
    '+09:00': 'jst kst',
    '+09:30': 'acst',
    '+10:00': 'aest',
    '+10:30': 'acdt',
    '+11:00': 'aedt',
    '+12:00': 'nzst',
    '+13:00': 'nzdt',
  }).flatMap(([offset, names]) => names.split(' ').map((name) => [name, offset] as const)),
);

/** The abbreviations that stood for other offsets in some years, in which they follow their region. */
const FORMER: ReadonlyMap<string, readonly [region: string, from: number, to: number]> = new Map([
  ['msk', ['Europe/Moscow', 2011, 2014]],
  ['sgt', ['Asia/Singapore', -9999, 1982]],
  ['art', ['America/Argentina/Buenos_Aires', -9999, 2009]],
]);
/** The region names that Postgres accepts. DuckDB also takes other three-letter names, and offsets of opposite sign. */
const REGION = '[a-z]+/[-+\\w/]+|[a-z][-a-z]{3,}|[a-z]{3}\\d[a-z]dt|utc|gmt|gb|nz|prc|ro[ck]';
const POSIX = '(?:utc|gmt)?([+-]?)(\\d\\d?)(?::([0-5]\\d))?';
const [IS_REGION, IS_POSIX] = [new RegExp(`^(?:${REGION})$`), new RegExp(`^${POSIX}$`)];
const regions = new Set<string>();

function isRegion(name: string): boolean {
  try {
    if (!regions.has(name) && IS_REGION.test(name) && new Intl.DateTimeFormat('en', { timeZone: name }))
      regions.add(name);
  } catch {
    // Intl has no other way to say that it lacks a zone.
  }
  return regions.has(name);
}

export function isZone(name: string): boolean {
  return name === 'z' || OFFSETS.has(name) || IS_POSIX.test(name) || isRegion(name);
}

/** The engine's name for an abbreviation, a region, or a POSIX offset, in which a positive one is west of Greenwich. */
export function engineZone(written: string, year = Infinity): string {
  const name = written.toLowerCase();
  if (!isZone(name)) throw new SqlError('invalid_parameter_value', `time zone "${written}" not recognized`);
  const [region, from = 0, to = 0] = FORMER.get(name) ?? [];
  if (region && year >= from && year <= to) return region;
  const [, sign, hours, minutes = '00'] = IS_POSIX.exec(name) ?? [];
  if (hours) return `GMT${sign === '-' ? '+' : '-'}${hours.padStart(2, '0')}:${minutes}`;
  if (OFFSETS.has(name)) return `GMT${OFFSETS.get(name)}`;
  return /^(z|utc|gmt)$/.test(name) ? 'UTC' : written;
}

/** Template text for the engine's name of a zone that is a constant, at the time that the template text `time` gives. */
function constantZone(written: string, time: string): string {
  const [region, from, to] = FORMER.get(written.toLowerCase()) ?? [];
  const zone = quoteText(engineZone(written));
  return region ? `CASE WHEN year(${time}) BETWEEN ${from} AND ${to} THEN '${region}' ELSE ${zone} END` : zone;
}

/** The abbreviations whose meaning needs no year. */
export const ABBREVIATIONS = ['z', 'utc', 'gmt', ...OFFSETS.keys()].filter((name) => !FORMER.has(name));

/** Template text for the engine's name of one of ABBREVIATIONS, given in lower case. NULL for any other name. */
export function abbreviatedZone(name: string): string {
  const table = ABBREVIATIONS.map((each) => ` ${each}=GMT${OFFSETS.get(each) ?? '+00:00'}`).join('');
  return `nullif(left(split_part('${table}', ' ' || ${name} || '=', 2), 9), '')`;
}

/** Template text for the engine's name of a zone that is computed. */
function computedZone(written: string, time: string): string {
  const name = `lower(${written})`;
  const former = [...FORMER.keys()].map((each) => `WHEN ${name} = '${each}' THEN ${constantZone(each, time)}`);
  const posix = `'GMT' || CASE WHEN contains(${written}, '-') THEN '+' ELSE '-' END || regexp_replace(regexp_extract(${written}, '[\\d:]+'), '^(\\d)\\b', '0\\1')`;
  const unknown = failureOfType(
    'invalid_parameter_value',
    `'time zone "' || ${written} || '" not recognized'`,
    'VARCHAR',
  );
  return `CASE WHEN contains(${written}, '/') THEN ${written} ${former.join(' ')} WHEN regexp_full_match(${name}, '${POSIX}') THEN ${posix}
    ELSE coalesce(${abbreviatedZone(name)}, CASE WHEN regexp_full_match(${name}, '${REGION}') THEN ${written} ELSE ${unknown} END) END`;
}

/** Template text for the engine's name of `zone`, constant or computed. `place` is the zone's `$n` in the template. */
export function zoneOf(zone: Expr, place: string, time: string): string {
  const written = textOf(zone);
  return written === undefined ? computedZone(place, time) : constantZone(written, time);
}
