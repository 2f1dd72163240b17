/** INSERT, UPDATE, DELETE and MERGE. */

import type { ColumnName } from './clauses.ts';
import type { Cte, Expr, From, Name, Query, SelectItem } from './query.ts';

export interface Assignment {
  readonly column: ColumnName;
  readonly value: Expr;
}

export interface DmlTarget {
  readonly name: Name;
  readonly alias?: string;
}

export type MergeAction =
  | { readonly kind: 'update'; readonly assignments: readonly Assignment[] }
  | {
      readonly kind: 'insert';
      readonly columns?: readonly ColumnName[];
      readonly values: readonly Expr[];
      readonly overriding?: boolean;
    }
  /** `UPDATE SET *` and `INSERT *`, which take each column from the source's of the same name. */
  | { readonly kind: 'update all' | 'insert all'; readonly at: number }
  | { readonly kind: 'delete' | 'nothing' };

export interface MergeClause {
  /** The rows that the clause applies to: matched pairs, unmatched source rows or unmatched target rows. */
  readonly rows: 'matched' | 'source' | 'target';
  readonly condition?: Expr;
  readonly action: MergeAction;
}

interface DmlClauses {
  readonly with: readonly Cte[];
  readonly target: DmlTarget;
  readonly returning?: readonly SelectItem[];
}

/** ON CONFLICT. With no columns or constraint it applies to every key. With no assignments it is DO NOTHING. */
export interface Conflict {
  readonly columns?: readonly ColumnName[];
  readonly constraint?: string;
  readonly assignments?: readonly Assignment[];
  readonly where?: Expr;
  readonly at: number;
}

export interface Insert extends DmlClauses {
  readonly kind: 'insert';
  readonly columns?: readonly ColumnName[];
  /** Absent for DEFAULT VALUES. */
  readonly source?: Query;
  /** Whether values may be given for a column that is GENERATED ALWAYS. */
  readonly overriding: boolean;
  readonly conflict?: Conflict;
}

/** UPDATE, or DELETE when it has no assignments. */
export interface Modify extends DmlClauses {
  readonly kind: 'modify';
  readonly assignments?: readonly Assignment[];
  readonly from?: From;
  readonly where?: Expr;
}

export interface Merge extends DmlClauses {
  readonly kind: 'merge';
  readonly source: From;
  readonly on: Expr;
  readonly clauses: readonly MergeClause[];
}

export type Dml = Insert | Modify | Merge;
