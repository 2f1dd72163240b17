/** What the generators make and the runner asks. */
import { crc32 } from 'node:zlib';
import { seeded } from '../../support/random.mjs';

export interface Random {
  between(low: number, high: number): number;
  chance(share: number): boolean;
  pick<T>(items: readonly T[]): T;
}

/** Values that an argument is drawn from. Each pool is also a table of both servers, with the columns `id` and `v`. */
export interface Pool {
  readonly table: string;
  readonly type: string;
  /** The ordinary values come first. */
  readonly values: readonly (string | null)[];
  readonly ordinaryCount: number;
  /** Set for units, patterns and the like, which queries mostly write as constants. */
  readonly isOption?: boolean;
}

export interface Value {
  readonly pool: Pool;
  readonly id: number;
}

export interface Probe {
  readonly sql: string;
  readonly parameters?: readonly (string | null)[];
  /** The values that it uses. It is left out if either server cannot store one, which is reported once, for the type. */
  readonly values?: readonly Value[];
  /** Whether a refusal is worth reporting. */
  readonly isOrdinary: boolean;
  /** Set for a root, a logarithm or the like, which is computed as a float even of exact numbers. */
  readonly isApproximate?: boolean;
  /** Set if a part whose value is not needed could fail, which only Postgres would notice. */
  readonly hasIdleParts?: boolean;
  /** Set if Postgres refuses the query, and it has several readings. */
  readonly isAmbiguous?: boolean;
  /** Set if the query does not order its rows. */
  readonly isUnordered?: boolean;
}

export interface Batch {
  readonly probes: readonly Probe[];
  /** One query that gives the rows of these probes, one after the other. */
  readonly combined?: (indexes: readonly number[]) => string;
}

export interface Subject {
  /** Such as `function lpad(text, int4)`. */
  readonly name: string;
  /** One round of probes. A longer run asks for more rounds. */
  readonly round: (random: Random) => readonly Batch[];
}

/** The first pattern that a subject's name matches gives its family. */
const FAMILIES: Readonly<Record<string, RegExp>> = {
  json: /json/,
  other: /^(window|scoping|rows|frames|combining|comparing|nesting)|^(aggregate|ordered) (?!sum|avg)/,
  times: /date|time|interval/,
  arrays: /\[\]|array/,
  numbers: /^cast (int|numeric|float)|^cast.*\((int|numeric|float)|^(pattern|function) to_(number|char)/,
  text: /text|char|bytea|bit\b|chr|to_hex/,
};

export function familyOf(name: string): string {
  const found = Object.entries(FAMILIES).find(([, pattern]) => pattern.test(name));
  return found?.[0] ?? (/numeric|int[248]/.test(name) ? 'numbers' : 'other');
}

/** Each subject draws from a sequence of its own, so that a narrowed run repeats what the whole run asked. */
export function randomFor(seed: number, name: string, round: number): Random {
  return seeded(crc32(`${seed} ${round} ${name}`));
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function quoted(text: string | null): string {
  return text === null ? 'NULL' : `'${text.replaceAll("'", "''")}'`;
}

export function textOf({ pool, id }: Value): string | null {
  return pool.values[id] ?? null;
}

export function constant(value: Value): string {
  return `${quoted(textOf(value))}::${value.pool.type}`;
}

export function isOrdinary({ pool, id }: Value): boolean {
  return id < pool.ordinaryCount;
}

/** Values that equal another of their pool. Which of the two a query keeps is a tie. */
export function isTwin(value: Value): boolean {
  return /^(-0|30 days|24:00:00|a )$/.test(textOf(value) ?? '');
}

export function draw(random: Random, pool: Pool, edgeShare: number): Value {
  const isEdge = random.chance(edgeShare);
  const [low, high] = isEdge ? [pool.ordinaryCount, pool.values.length] : [0, pool.ordinaryCount];
  return { pool, id: random.between(low, high - 1) };
}

/** A subject whose round is `count` queries that stand alone. */
export function generated(name: string, count: number, make: (random: Random) => Probe): Subject {
  return { name, round: (random) => [{ probes: times(count, () => make(random)) }] };
}
