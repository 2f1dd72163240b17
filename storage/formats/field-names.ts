/** Matching a file's column names to those that a load wants. */
import { badFile } from './staging.ts';

export interface Wanted {
  readonly names: readonly string[];
  /** How many of them a file is expected to have. The rest were added to the table later. */
  readonly expected: number;
  /** Whether a file may have unknown columns and lack wanted ones, both. */
  readonly lenient: boolean;
}

/** `Order ID` and `order_id` name the same column. */
export function spelling(name: string): string {
  return name
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, '_');
}

function listed(names: readonly string[]): string {
  return names
    .map((name) => `"${name.slice(0, 80)}"`)
    .slice(0, 20)
    .join(', ');
}

/**
 * For each of a file's column names, the index of the wanted name that it spells. A file that has unknown columns and
 * also lacks some most likely has a misspelling, which would drop a column without a word.
 */
export function matchByName(found: readonly string[], { names, expected, lenient }: Wanted): (number | undefined)[] {
  const spellings = names.map(spelling);
  const matches = found.map((name) => {
    const index = names.includes(name) ? names.indexOf(name) : spellings.indexOf(spelling(name));
    return index < 0 ? undefined : index;
  });
  const twice = found.find((_, i) => matches[i] !== undefined && matches.indexOf(matches[i]) < i);
  if (twice !== undefined) throw badFile(`the file has two columns named "${twice}"`);
  const unknown = found.filter((name, i) => matches[i] === undefined && name.trim());
  const unfilled = names.filter((_, i) => i < expected && !matches.includes(i));
  if (matches.some((match) => match !== undefined) && (lenient || unknown.length === 0 || unfilled.length === 0))
    return matches;
  throw badFile(
    `the file has ${listed(unknown) || 'no column names'} and lacks ${listed(unfilled)}`,
    "List the columns to fill after the table's name, and the file's names for them after the volume's.",
  );
}
