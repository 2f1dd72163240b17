/** Matching a file's column names to those that a load wants. */
import { badFile } from './staging.ts';

export interface WantedFields {
  readonly names: readonly string[];
  /** A second name that fills the same column, by index into `names`: the column's new name, if it was renamed. */
  readonly aliases?: ReadonlyMap<number, string>;
  /** How many of `names` a file is expected to have. The rest were added to the table later. */
  readonly expected: number;
  /** Whether a file may both have unknown columns and lack wanted ones. */
  readonly lenient: boolean;
}

/** The name of the column that a field becomes: `Order ID` gives `order_id`. */
export function spelling(name: string): string {
  return name
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, '_');
}

function unspaced(name: string): string {
  return spelling(name).replaceAll('_', '');
}

type NameFinder = (field: string) => number | undefined;

/** Finders are cached, since thousands of files may be matched against the same names. */
const finders = new WeakMap<readonly string[], NameFinder>();

/** Finds the index of the wanted name that a field spells. `Order ID` and `orderId` spell `order_id`. The closest wins. */
export function nameFinder({ names, aliases }: Pick<WantedFields, 'names' | 'aliases'>): NameFinder {
  const known = finders.get(names);
  if (known) return known;
  const all = [...names.entries(), ...(aliases ?? [])].reverse();
  const [exact, alike, joined] = [(name: string) => name, spelling, unspaced].map(
    (form) => new Map(all.map(([i, name]) => [form(name), i])),
  );
  const finder: NameFinder = (field) =>
    exact?.get(field) ?? (unspaced(field) ? (alike?.get(spelling(field)) ?? joined?.get(unspaced(field))) : undefined);
  finders.set(names, finder);
  return finder;
}

function listed(names: readonly string[]): string {
  return names
    .map((name) => `"${name.slice(0, 80)}"`)
    .slice(0, 20)
    .join(', ');
}

/**
 * For each of a file's column names, the index of the wanted name that it spells. A file that has unknown columns and
 * also lacks some most likely has a misspelling, which would silently drop a column. `supplied` are the indexes of the
 * names that it need not have, as its path gives them.
 */
export function matchByName(
  found: readonly string[],
  wanted: WantedFields,
  supplied: readonly number[] = [],
): (number | undefined)[] {
  const { names, expected, lenient } = wanted;
  const matches = found.map(nameFinder(wanted));
  const twice = matches.findIndex((match, i) => match !== undefined && matches.indexOf(match) < i);
  if (twice >= 0)
    throw badFile(
      `the file has two columns named "${found[twice]}"`,
      `The other is "${found[matches.indexOf(matches[twice])]}". To read both, declare the fields after the volume's name.`,
    );
  const unknown = found.filter((name, i) => matches[i] === undefined && name.trim());
  const unfilled = names.filter((_, i) => i < expected && !matches.includes(i) && !supplied.includes(i));
  const fillsAny = matches.some((match) => match !== undefined);
  if (unfilled.length === 0 ? fillsAny || supplied.length > 0 : fillsAny && (lenient || unknown.length === 0))
    return matches;
  throw badFile(
    `the file has ${listed(unknown) || 'no column names'} and lacks ${listed(unfilled) || listed(names)}`,
    "List the columns to fill after the table's name, and the file's names for them after the volume's. If its first row is no header, give header = false.",
  );
}
