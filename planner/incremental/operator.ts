/** The contract between operators. Everything here is SQL text; DuckDB does all the row work. */
import type { TypedColumn } from '../../parser/query.ts';
import type { ChangeWindow } from '../../storage/feed.ts';
import type { Steps } from '../steps.ts';
import type { Rel } from './algebra.ts';

/**
 * How a relation changed, as multisets: before = kept + removed, and now = kept + added. A row may be both removed
 * and added. Each part holds only rows that really stood in the relation at one of the two moments, so no expression
 * above is ever evaluated on a combination that did not exist. An absent part is known to be empty.
 */
export interface Delta {
  readonly now: string;
  readonly kept: string;
  readonly added?: string;
  readonly removed?: string;
  /** `now`, with a test of one column written on the expression that computes it, where DuckDB can turn it into a range. */
  readonly nowWhere?: (column: string, test: (sql: string) => string) => string;
}

export interface RefreshRun {
  readonly writeId: number;
  readonly tempName: () => string;
  readonly window: (tableId: number) => ChangeWindow;
  /** The time that this refresh stands for and the time that the last one did, in milliseconds since 1970. */
  readonly clock: { readonly now: number; readonly before: number };
  /** Whether a physical table is small enough that reading all of it beats looking for where to read. */
  readonly isSmall: (table: string) => boolean;
}

export interface State {
  readonly table: string;
  readonly keys: readonly TypedColumn[];
  /** Its rows, from a query of the operator's input. */
  fill(input: string): string;
  /** The operator's rows, from a table of its rows with perhaps a WHERE. */
  read(table: string): string;
}

export type Operator = {
  /** How it keeps up, in words. */
  readonly strategy: string;
  readonly inputs: readonly Operator[];
  /** Set if it can change while its inputs do not. */
  readonly selfMoving?: boolean;
  /** Called only when something may have changed. It brings its state table, if any, up to date. */
  delta(inputs: readonly Delta[], run: RefreshRun): Delta | Steps<Delta>;
} & (
  | { readonly state: State }
  /** Without state, it has its rows from its inputs' rows. */
  | { readonly state?: undefined; rows(inputs: readonly string[], run: RefreshRun): string }
);

/** What an operator may ask for while it is being planned. */
export interface Planning {
  compile(rel: Rel): Promise<Operator>;
  /** The types of SQL expressions over a relation's rows. */
  typesOf(rel: Rel, expressions: readonly string[]): Promise<readonly TypedColumn[]>;
  newStateTable(): string;
}

export function unchanged(rows: string): Delta {
  return { now: rows, kept: rows };
}

export function hasChanged(delta: Delta): boolean {
  return delta.added !== undefined || delta.removed !== undefined;
}

export function unionAll(parts: readonly (string | undefined)[]): string | undefined {
  const there = parts.filter((part) => part !== undefined);
  return there.length > 1 ? there.map((part) => `(${part})`).join(' UNION ALL ') : there[0];
}

export function before(delta: Delta): string {
  return hasChanged(delta) ? (unionAll([delta.kept, delta.removed]) ?? delta.kept) : delta.now;
}

/** For an operator that treats each row by itself: the same function gives every part. */
export function mapDelta(delta: Delta, apply: (rows: string) => string): Delta {
  return {
    now: apply(delta.now),
    kept: apply(delta.kept),
    added: delta.added && apply(delta.added),
    removed: delta.removed && apply(delta.removed),
  };
}
