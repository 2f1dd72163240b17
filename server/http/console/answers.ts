/** What `POST /api/sql` answers. Values are Postgres's text. */

export interface Result {
  readonly columns: readonly { readonly name: string; readonly oid: number }[];
  readonly rows: readonly (readonly (string | null)[])[];
  /** Such as `INSERT 0 3`. */
  readonly tag?: string;
  /** Whether there were more rows. */
  readonly isCut?: boolean;
  readonly milliseconds: number;
}

export interface Fault {
  readonly code: string;
  readonly message: string;
  readonly detail?: string;
  readonly hint?: string;
  /** In characters of the whole script, from 1. */
  readonly position?: number;
}

export interface Answer {
  readonly user: string;
  /** One for each statement before the one that failed. */
  readonly results: readonly Result[];
  readonly notices: readonly string[];
  readonly error?: Fault;
}
