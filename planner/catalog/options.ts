/** Validates a statement's options. No option is ever accepted and then silently ignored. */
import { closest, distance } from 'fastest-levenshtein';
import { SqlError, unsupported } from '../../parser/error.ts';
import type { Option } from '../../parser/tree/clauses.ts';

interface OptionRules<Name extends string> {
  readonly known: readonly Name[];
  /** Other names for known options. */
  readonly aliases?: Readonly<Record<string, Name>>;
  /** Options that the vendors have and Penstock lacks. */
  readonly missing?: readonly string[];
  /** Options that only tune a vendor's cluster or file layout. */
  readonly hints?: readonly string[];
}

const UNIT_MS: Readonly<Record<string, number>> = {
  ms: 1,
  millisecond: 1,
  s: 1000,
  sec: 1000,
  second: 1000,
  min: 60_000,
  minute: 60_000,
  h: 3_600_000,
  hour: 3_600_000,
  d: 86_400_000,
  day: 86_400_000,
  week: 604_800_000,
};

/** Reads '1 minute', '90s' or '1 hour 30 minutes' as milliseconds. */
export function readDuration(text: string): number | undefined {
  const parts = [...text.toLowerCase().matchAll(/\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*/gy)];
  const total = parts.reduce(
    (sum, [, count, unit = '']) => sum + Number(count) * (UNIT_MS[unit] ?? UNIT_MS[unit.replace(/s$/, '')] ?? NaN),
    0,
  );
  return parts.map(([all]) => all).join('').length === text.length && parts.length > 0 && Number.isFinite(total)
    ? total
    : undefined;
}

export class Options<Name extends string> {
  private readonly given = new Map<string, Option>();

  constructor(
    options: readonly Option[],
    { known, aliases = {}, missing = [], hints = [] }: OptionRules<Name>,
    notice: (message: string) => void,
  ) {
    for (const option of options) {
      const { at } = option;
      const name =
        (Object.hasOwn(aliases, option.name) && known.find((each) => each === aliases[option.name])) || option.name;
      if (missing.includes(name)) throw unsupported(`the option ${name.toUpperCase()}`, { at });
      if (this.given.has(name))
        throw new SqlError('syntax_error', `the option ${name.toUpperCase()} is given twice`, { at });
      if (hints.includes(name)) notice(`${name.toUpperCase()} has no effect in Penstock`);
      else if (!known.some((each) => each === name)) {
        const spellings = [
          ...known,
          ...Object.keys(aliases).filter((alias) => known.some((each) => each === aliases[alias])),
        ];
        const near = known.length > 0 ? closest(name, spellings) : '';
        const hint =
          distance(name, near) <= Math.max(2, name.length / 3) && near
            ? `Did you mean ${near.toUpperCase()}?`
            : `The options here are: ${known.join(', ').toUpperCase() || 'none'}.`;
        throw new SqlError('invalid_parameter_value', `unknown option "${name}"`, { at, hint });
      }
      this.given.set(name, option);
    }
  }

  /** The error for a value that breaks `rule`. It never shows the value, which may be a secret. */
  invalid(name: Name, rule: string): SqlError {
    const { name: written = name, at } = this.given.get(name) ?? {};
    return new SqlError('invalid_parameter_value', `${written.toUpperCase()} ${rule}`, { at });
  }

  text(name: Name): string | undefined {
    const value = this.given.get(name)?.value;
    if (typeof value === 'object') throw this.invalid(name, 'takes one value, not a list');
    return value;
  }

  required(name: Name): string {
    const value = this.text(name);
    if (!value) throw this.invalid(name, 'is required');
    return value;
  }

  /** The option's value or list of values. Unlike `list`, it does not split them at commas. */
  values(name: Name): string[] | undefined {
    const value = this.given.get(name)?.value;
    return value === undefined ? undefined : [value].flat();
  }

  /** A list in square brackets, or one string with commas. */
  list(name: Name): string[] {
    return (this.values(name) ?? []).flatMap((value) => value.split(',').map((item) => item.trim()));
  }

  choice<Choice extends string>(name: Name, choices: readonly Choice[]): Choice | undefined {
    const value = this.text(name);
    const choice = choices.find((each) => each.toLowerCase() === value?.toLowerCase());
    if (value !== undefined && !choice) throw this.invalid(name, `must be one of ${choices.join(', ')}`);
    return choice;
  }

  boolean(name: Name): boolean | undefined {
    const choice = this.choice(name, ['true', 'false']);
    return choice && choice === 'true';
  }

  number(name: Name, least: number, most: number): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    const value = text.trim() ? Number(text) : NaN;
    if (!(value >= least && value <= most)) throw this.invalid(name, `must be a number from ${least} to ${most}`);
    return value;
  }
}
