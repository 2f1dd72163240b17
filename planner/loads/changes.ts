/** What the records of an upsert do besides giving rows. */

/**
 * A `tombstone` deletes as a `delete` does, but is not counted as loaded. A `vacate` has the row as it was before an
 * update, and deletes its key unless the same record gives that key again.
 */
export type ChangeAction = 'upsert' | 'delete' | 'tombstone' | 'vacate' | 'truncate';

/** The columns of a table of actions. A record may have several entries, each of which is converted as a record is. */
export const ACTION_COLUMNS =
  'part INTEGER, entry BIGINT, record BIGINT, action VARCHAR, unchanged INTEGER, key_change VARCHAR, source_key VARCHAR, is_partial BOOLEAN';

export interface InputChanges {
  /**
   * A table of `ACTION_COLUMNS`. An entry that it lacks is an upsert, and a record by itself. The delete and the upsert
   * that make up one change of a key have the same `key_change`. An event has a `source_key`, which names its row even
   * if it cannot be converted. With `is_partial`, a NULL may stand for an unchanged array.
   */
  readonly actions: string;
  /** The lists of fields that entries have left out as unchanged. An entry's `unchanged` is an index here. */
  readonly unchanged: readonly (readonly string[])[];
  /** A query of each record's `part`, `record` and `raw`, where that is not the text which was converted. */
  readonly texts?: string;
}

/** The ids of the columns that keep their values when some fields are unchanged, or why the row cannot be made. */
export type KeptColumns = readonly number[] | { readonly fault: string };

export interface RowChanges extends InputChanges {
  /** For each list of unchanged fields. */
  readonly kept: readonly KeptColumns[];
  /** Set if a query saw only the key of each delete. If it then gives no row, it has not chosen to pass the delete over. */
  readonly mayLoseDeletes: boolean;
}
