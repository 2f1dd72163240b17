/** The contract between operators. Everything here is SQL text; DuckDB does all the row work. */

import type { TypedColumn } from '../../parser/tree/query.ts';
import type { ChangeWindow } from '../../storage/layout/feed.ts';
import type { Steps } from '../relations/steps.ts';
import type { Rel } from './algebra.ts';
import type { KeySet } from './keys.ts';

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
  /** `added` and `removed` together, with a last column SIGN, where that is shorter than their union. */
  readonly signed?: string;
  /** `now`, with a test of one column written on the expression that computes it, where DuckDB can turn it into a range. */
  readonly nowWhere?: (column: string, test: (sql: string) => string) => string;
}

/** 1 for an added row, and -1 for a removed one. */
export const SIGN = 'sign';

export interface RefreshRun {
  readonly writeId: number;
  readonly tempName: () => string;
  readonly window: (tableId: number) => ChangeWindow;
  /** The time that this refresh stands for and the time that the last one did, in milliseconds since 1970. */
  readonly clock: { readonly now: number; readonly before: number };
  /** Whether a physical table is small enough that reading all of it beats looking for where to read. */
  readonly isSmall: (table: string) => boolean;
  /** For a FULL refresh: queries of the states, and of the result, that were computed elsewhere. */
  readonly fetched?: ReadonlyMap<State | 'result', string>;
}

export interface State {
  readonly table: string;
  readonly keys: readonly TypedColumn[];
  /** Its rows, as a tree down to the tables. */
  readonly definition: Rel;
  /** Its rows, from a query of the operator's input. */
  fill(input: string): string;
  /** The operator's columns, each as SQL over one of its rows. */
  readonly results: readonly { readonly name: string; readonly sql: string }[];
}

/** Where an operator's state is during a refresh. */
export interface StoredState {
  /** What may follow a FROM. */
  readonly rows: string;
  readonly isSmall: boolean;
}

/** The keys whose state must go, and the state to put in its place, given the name of what went. */
export interface StateUpdate {
  readonly change: MaterializedChange;
  fresh(old: string): string;
}

interface OperatorBase {
  /** The node that it stands for. `compile` sets it. */
  readonly rel?: Rel;
  /** How it keeps up, in words. */
  readonly strategy: string;
  readonly inputs: readonly DeltaOperator[];
}

export interface StatelessOperator extends OperatorBase {
  readonly state?: undefined;
  /** Set if it can change while its inputs do not. */
  readonly changesByItself?: boolean;
  rows(inputs: readonly string[], run: RefreshRun): string;
  /** Called only when something may have changed. */
  delta(inputs: readonly Delta[], run: RefreshRun): Delta | Steps<Delta>;
}

/** It has one input. It only reads its state; whoever holds the state makes the replacement. */
export interface StatefulOperator extends OperatorBase {
  readonly state: State;
  replacement(input: Delta, stored: StoredState, run: RefreshRun): Steps<StateUpdate | undefined>;
}

export type DeltaOperator = StatelessOperator | StatefulOperator;

/** What an operator may ask for while it is being planned. */
export interface PlanContext {
  compile(rel: Rel): Promise<DeltaOperator>;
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

export function signedRows({
  added,
  removed,
  signed,
}: Pick<Delta, 'added' | 'removed' | 'signed'>): string | undefined {
  return (
    signed ??
    unionAll([
      added && `SELECT *, 1 AS ${SIGN} FROM (${added})`,
      removed && `SELECT *, -1 AS ${SIGN} FROM (${removed})`,
    ])
  );
}

/** For an operator that treats each row by itself: the same function gives every part. */
export function mapDelta(delta: Delta, apply: (rows: string, isSigned: boolean) => string): Delta {
  const { now, kept, added, removed } = delta;
  const signed = added && removed && signedRows(delta);
  return {
    now: apply(now, false),
    kept: apply(kept, false),
    added: added && apply(added, false),
    removed: removed && apply(removed, false),
    signed: signed && apply(signed, true),
  };
}

/** A change, ready for one statement to use several times. */
export interface MaterializedChange {
  /** The start of that statement's WITH list. */
  readonly prefix: string;
  readonly name: string;
  readonly keys: KeySet;
}

export type KeyStats = Readonly<Record<string, unknown>>;
