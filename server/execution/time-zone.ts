/** A session's time zone, under each name that it needs. */
import { LRUCache } from 'lru-cache';
import { present } from '../../parser/error.ts';
import { UTC } from '../../storage/engine/engine.ts';

const DAY_MS = 86_400_000;
const MAX_OFFSET_MINUTES = 15 * 60 + 59;

export interface Zone {
  /** The name that SHOW gives and Postgres reads. */
  readonly postgres: string;
  readonly engine: string;
  /** Seconds east of Greenwich at a time, given in milliseconds since 1970. */
  offsetAt(time: number): number;
}

export const UTC_ZONE: Zone = { postgres: UTC, engine: UTC, offsetAt: () => 0 };

function fixed(minutes: number, postgres?: string): Zone | undefined {
  const size = Math.abs(minutes);
  if (!Number.isInteger(size) || size > MAX_OFFSET_MINUTES) return undefined;
  const [hours, rest] = [Math.floor(size / 60), size % 60].map((part) => String(part).padStart(2, '0'));
  const [east, west] = minutes < 0 ? '-+' : '+-';
  const clock = size % 60 === 0 ? hours : `${hours}:${rest}`;
  return {
    postgres: postgres ?? `<${east}${clock}>${west}${clock}`,
    engine: size === 0 ? UTC : `GMT${east}${hours}:${rest}`,
    offsetAt: () => minutes * 60,
  };
}

function named(name: string): Zone | undefined {
  // ICU would take an abbreviation such as BST for a region, here Bangladesh.
  if (/^[a-z]{3}$/i.test(name) && !/^(utc|uct|gmt|[cemw]et|[emh]st|prc|ro[ck])$/i.test(name)) return undefined;
  let format: Intl.DateTimeFormat;
  try {
    format = new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
  } catch {
    return undefined;
  }
  const { timeZone } = format.resolvedOptions();
  if (timeZone === UTC) return UTC_ZONE;
  const exact = (time: number): number => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(time)) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  };
  // Intl is slow, so the offsets at midnight are cached. On most days the offset does not change.
  const days = new LRUCache<number, number>({ max: 20_000 });
  const atMidnight = (day: number): number => {
    const offset = days.get(day) ?? exact(day * DAY_MS);
    days.set(day, offset);
    return offset;
  };
  return {
    postgres: timeZone.toLowerCase() === name.toLowerCase() ? timeZone : name,
    engine: timeZone,
    offsetAt(time) {
      const day = Math.floor(time / DAY_MS);
      return atMidnight(day) === atMidnight(day + 1) ? atMidnight(day) : exact(time);
    },
  };
}

function read(text: string): Zone | undefined {
  if (/^[+-]?\d+(\.\d+)?$/.test(text)) return fixed(Number(text) * 60);
  const [, prefix, sign, hours, minutes = 0] =
    /^(interval |utc|gmt|<[^>]*>|)([+-]?)(\d\d?)(?::([0-5]\d))?$/i.exec(text) ?? [];
  if (prefix === undefined) return named(text);
  const offset = (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
  // Postgres reads the other forms as POSIX does, where a positive offset is west of Greenwich.
  return prefix === 'interval ' ? fixed(offset) : fixed(-offset, text.toUpperCase());
}

const known = new LRUCache<string, Zone>({ max: 100 });

/** Undefined if there is no such zone. */
export function zoneNamed(text: string): Zone | undefined {
  const zone = known.get(text) ?? read(text);
  known.set(text, zone);
  return zone;
}

/** The zone that the engine knows by this name. Its `GMT+05:30` is east of Greenwich, where Postgres's is west. */
export function engineZone(name = UTC): Zone {
  return present(zoneNamed(name.replace(/^GMT(?=[+-])/, 'interval ')), `the time zone ${name}`);
}
