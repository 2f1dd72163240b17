/** Nets one table's changes, so that each row appears once however often it was changed. */

import { type Field, NULL_FIELD, type Relation, type RowChange, UNCHANGED_FIELD } from './pgoutput.ts';

/**
 * A net change, as lines of tab-separated fields.
 *
 * With a key, a line has 1 for a row that stands afterwards or 0 for one that is gone, the key that the row is stored
 * under or NULLs for a new row, and its values. Without a key it has the number of copies gained or lost, and the values.
 */
export interface NetLines {
  readonly lines: readonly string[];
  /** How many stored rows the lines replace or delete. */
  readonly removed: number;
  readonly added: number;
  /** The indexes of the columns that have an unchanged value in some line, which the stored row must supply. */
  readonly unchanged: readonly number[];
}

export interface NetChanges {
  readonly relation: Relation;
  /** False if the change lacks a value that neither an earlier change nor the stored row can supply. */
  add(change: RowChange): boolean;
  result(): NetLines;
}

/** An old row has NULL for the columns that it leaves out, and a TOAST value is never NULL. */
function fillUnchanged(row: Field[], earlier: readonly Field[] | undefined): void {
  if (!earlier) return;
  for (let i = row.indexOf(UNCHANGED_FIELD); i >= 0; i = row.indexOf(UNCHANGED_FIELD, i + 1))
    if (earlier[i] !== NULL_FIELD) row[i] = earlier[i] as Field;
}

class NetByKey implements NetChanges {
  /** By its present key, each row that has changed. `stored` is the key that it had before, unless it is new. */
  private readonly rows = new Map<string, { readonly stored?: string; readonly row: Field[] }>();
  private readonly deleted: string[] = [];

  constructor(
    readonly relation: Relation,
    private readonly key: readonly number[],
  ) {}

  private keyOf(row: readonly Field[]): string {
    return this.key.length === 1 ? (row[this.key[0] as number] as Field) : this.key.map((i) => row[i]).join('\t');
  }

  add(change: RowChange): boolean {
    let stored: string | undefined;
    if (change.kind !== 'insert') {
      const key = this.keyOf(change.kind === 'delete' ? change.old : (change.old ?? change.row));
      const earlier = this.rows.get(key);
      stored = earlier ? earlier.stored : key;
      if (earlier && change.old) this.rows.delete(key);
      if (change.kind === 'delete') {
        if (stored !== undefined) this.deleted.push(stored);
        return true;
      }
      fillUnchanged(change.row, change.old);
      fillUnchanged(change.row, earlier?.row);
    }
    this.rows.set(this.keyOf(change.row), { stored, row: change.row });
    return stored !== undefined || !change.row.includes(UNCHANGED_FIELD);
  }

  result(): NetLines {
    const [noKey, noRow] = [this.key, this.relation.columns].map((each) => each.map(() => NULL_FIELD).join('\t'));
    const lines = this.deleted.map((key) => `0\t${key}\t${noRow}`);
    const unchanged = new Set<number>();
    let removed = lines.length;
    for (const { stored, row } of this.rows.values()) {
      lines.push(`1\t${stored ?? noKey}\t${row.join('\t')}`);
      if (stored === undefined) continue;
      removed++;
      for (let i = row.indexOf(UNCHANGED_FIELD); i >= 0; i = row.indexOf(UNCHANGED_FIELD, i + 1)) unchanged.add(i);
    }
    return { lines, removed, added: this.rows.size, unchanged: [...unchanged] };
  }
}

class NetByValue implements NetChanges {
  private readonly copies = new Map<string, number>();

  constructor(readonly relation: Relation) {}

  private count(row: readonly Field[], gain: number): boolean {
    const line = row.join('\t');
    this.copies.set(line, (this.copies.get(line) ?? 0) + gain);
    return !row.includes(UNCHANGED_FIELD);
  }

  add(change: RowChange): boolean {
    if (change.kind !== 'insert' && !(change.old && this.relation.isFull && this.count(change.old, -1))) return false;
    if (change.kind === 'update') fillUnchanged(change.row, change.old);
    return change.kind === 'delete' || this.count(change.row, 1);
  }

  result(): NetLines {
    const lines: string[] = [];
    let [removed, added] = [0, 0];
    for (const [line, gain] of this.copies) {
      if (gain !== 0) lines.push(`${gain}\t${line}`);
      if (gain < 0) removed -= gain;
      else added += gain;
    }
    return { lines, removed, added, unchanged: [] };
  }
}

/** `key` names the columns by which the mirror finds rows. Undefined if the relation's changes identify them otherwise. */
export function netChanges(relation: Relation, key: readonly string[]): NetChanges | undefined {
  const { columns, isFull } = relation;
  if (key.length === 0) return new NetByValue(relation);
  const places = key.map((name) => columns.findIndex((column) => column.name === name));
  const isIdentity = isFull || columns.every(({ isKey }, i) => isKey === places.includes(i));
  return isIdentity && !places.includes(-1) ? new NetByKey(relation, places) : undefined;
}
