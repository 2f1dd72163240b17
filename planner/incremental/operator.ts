/** The contract between operators. Everything here is SQL text; DuckDB does all the row work. */
import type { TypedColumn } from '../../parser/query.ts';
import type { ChangeWindow } from '../../storage/feed.ts';
import type { Steps } from '../steps.ts';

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
}

export interface RefreshRun {
  readonly writeId: number;
  readonly tempName: () => string;
  /** A query of a source table's columns as they are at the end of its window. */
  readonly current: (tableId: number, columns: readonly { id: number; name: string; type: string }[]) => string;
  readonly window: (tableId: number) => ChangeWindow;
}

export interface Operator {
  /** How it keeps up, in words. */
  readonly strategy: string;
  readonly inputs: readonly Operator[];
  /** Its rows from its inputs' rows or, if it has a state table, that table's rows. */
  rows(inputs: readonly string[], run: Pick<RefreshRun, 'current'>): string;
  readonly state?: {
    readonly table: string;
    /** The operator's rows from rows of its state table. */
    read(rows: string): string;
    /** The order to store it in, so that a search for recent keys skips most of it. */
    readonly orderBy: readonly string[];
  };
  /** Called only when some input changed. It brings its state table, if any, up to date. */
  delta(inputs: readonly Delta[], run: RefreshRun): Delta | Steps<Delta>;
}

/** What an operator may ask for while it is being planned. */
export interface Planning {
  /** The types of SQL expressions over an operator's rows. */
  typesOf(input: Operator, expressions: readonly string[]): Promise<readonly TypedColumn[]>;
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
  return unionAll([delta.kept, delta.removed]) ?? delta.kept;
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
