/** Formats counts, times and sizes for display. */

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const SHORT = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

export function count(value: number): string {
  return COMPACT.format(value);
}

export function counted(value: number, noun: string): string {
  return `${value.toLocaleString('en')} ${noun}${value === 1 ? '' : 's'}`;
}

export function rate(rowsPerSecond: number): string {
  return `${count(rowsPerSecond)} rows/s`;
}

/** Chooses the unit in which to show a duration. Returns the unit's length in seconds, and its name. */
export function timeUnit(seconds: number): readonly [number, string] {
  if (seconds > 0 && seconds < 0.9995) return [0.001, 'ms'];
  return seconds < 120 ? [1, 's'] : seconds < 7200 ? [60, 'min'] : seconds < 172_800 ? [3600, 'h'] : [86_400, 'days'];
}

export function duration(seconds: number): string {
  const [size, unit] = timeUnit(seconds);
  return `${seconds / size < 10 ? SHORT.format(seconds / size) : Math.round(seconds / size)} ${unit}`;
}

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

/** Formats a time of day in the browser's time zone. `time` is in seconds since 1970. */
export function clock(time: number, withSeconds = false): string {
  return new Date(time * 1000).toLocaleTimeString('en-GB', { timeStyle: withSeconds ? 'medium' : 'short' });
}

/** `HAS_DATA` becomes `Has data`. */
export function words(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replaceAll('_', ' ');
}
