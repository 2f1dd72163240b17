/** The parts that several families of statement share. */

import type { Expr, Query } from './query.ts';

/** A named setting as written. `name` is in lower case. */
export interface Option {
  readonly name: string;
  readonly value: string | readonly string[];
  readonly at: number;
}

export interface ColumnName {
  readonly name: string;
  readonly comment?: string;
  readonly at: number;
}

export interface ExprText {
  readonly expr: Expr;
  readonly text: string;
}

/** A query with the user's text of it, for objects that keep their definition. */
export interface QueryText {
  readonly query: Query;
  readonly text: string;
  /** Where that text starts. */
  readonly textAt: number;
}

/** Each is absent where the statement does not say. */
export interface TransactionModes {
  readonly readOnly?: boolean;
  readonly isolation?: 'read committed' | 'repeatable read';
}

/** FOR UPDATE or FOR SHARE. Without `of`, it locks the rows of every table in FROM. */
export interface LockingClause {
  readonly mode: 'exclusive' | 'shared';
  readonly of?: readonly string[];
  readonly wait: 'wait' | 'nowait' | 'skip locked';
  readonly at: number;
}

export type SessionStatement =
  | ({ readonly kind: 'begin'; readonly verb: 'BEGIN' | 'START TRANSACTION' | 'SET' } & TransactionModes)
  /** SET SESSION CHARACTERISTICS. */
  | ({ readonly kind: 'set modes'; readonly verb: 'SET' } & TransactionModes)
  | { readonly kind: 'savepoint'; readonly verb: 'SAVEPOINT' | 'RELEASE' | 'ROLLBACK'; readonly name: string }
  | { readonly kind: 'commit' | 'rollback' }
  /** No values means the default; no name means every setting. */
  | {
      readonly kind: 'set';
      readonly verb: 'SET' | 'RESET' | 'USE';
      readonly name?: string;
      readonly values: readonly string[];
      readonly local?: boolean;
    };
