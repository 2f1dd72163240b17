/** What `POST /api/sql` answers. Values are Postgres's text. */

export interface Result {
  readonly columns: readonly { readonly name: string; readonly oid: number }[];
  readonly rows: readonly (readonly (string | null)[])[];
  /** Such as `INSERT 0 3`. */
  readonly tag?: string;
  /** Whether the result had more rows than were sent. */
  readonly isCut?: boolean;
  readonly milliseconds: number;
}

export interface Fault {
  readonly code: string;
  readonly message: string;
  readonly detail?: string;
  readonly hint?: string;
  /** The error's position in the whole script, in characters from 1. */
  readonly position?: number;
}

export interface Answer {
  readonly user: string;
  /** There is one result for each statement that ran without error. */
  readonly results: readonly Result[];
  readonly notices: readonly string[];
  readonly error?: Fault;
}
