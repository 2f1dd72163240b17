/**
 * Finds the row from which each unchanged value is to be taken: the one before it under the same key, or under the old
 * key if the key has changed. That may be an earlier row of the batch, or the table's.
 */

import { present } from '../../parser/error.ts';
import type { ChangeAction } from './changes.ts';

export interface OrderedChange {
  readonly place: number;
  readonly action: ChangeAction;
  /** The same number for all changes of one key. */
  readonly key: number;
  /** The place of the table's row with that key, if it has one. */
  readonly held?: number;
  /** The ids of the columns whose values the change leaves out. */
  readonly kept: readonly number[];
  readonly keyChange?: string;
}

/** A row, with the place of the row that has the value of each column which it left out. */
export interface SourcedRow {
  readonly place: number;
  readonly sources: ReadonlyMap<number, number>;
}

/** Pairs the nth upsert of a key change with its nth delete, since events may be delivered twice. */
function deletesOf(changes: readonly OrderedChange[]): Map<OrderedChange, OrderedChange | undefined> {
  const deletes = new Map<string, OrderedChange[]>();
  for (const change of changes)
    if (change.keyChange && change.action !== 'upsert')
      deletes.set(change.keyChange, [...(deletes.get(change.keyChange) ?? []), change]);
  const upserts = changes.filter(({ action, keyChange }) => keyChange && action === 'upsert');
  return new Map(upserts.map((change) => [change, deletes.get(present(change.keyChange))?.shift()]));
}

class RowHistory {
  readonly sourced: SourcedRow[] = [];
  readonly unknown: OrderedChange[] = [];
  /** By delete, the row that it removed. */
  readonly removed = new Map<OrderedChange, SourcedRow | undefined>();
  private readonly latest = new Map<number, SourcedRow | undefined>();
  private isTruncated = false;

  private rowOf({ key, held }: OrderedChange): SourcedRow | undefined {
    if (this.latest.has(key) || this.isTruncated || held === undefined) return this.latest.get(key);
    return { place: held, sources: new Map() };
  }

  apply(change: OrderedChange, moved: SourcedRow | undefined): void {
    const { place, action, key, kept } = change;
    const own = this.rowOf(change);
    // A key change finds its new key taken if it is being read again. The table's row under the old key is then a newer one.
    const isUnclear = own && moved && kept.some((id) => (moved.sources.get(id) ?? moved.place) < 0);
    const before = isUnclear ? undefined : (moved ?? own);
    if (action === 'truncate') {
      this.latest.clear();
      this.isTruncated = true;
    } else if (action !== 'upsert') {
      this.removed.set(change, before);
      this.latest.set(key, undefined);
    } else if (kept.length > 0 && !before) this.unknown.push(change);
    else {
      const row = { place, sources: new Map(kept.map((id) => [id, before?.sources.get(id) ?? present(before).place])) };
      this.latest.set(key, row);
      if (kept.length > 0) this.sourced.push(row);
    }
  }
}

/** `changes` are in order. Gives the rows that left values out, and the changes for which no row has those values. */
export function sourcesOfUnchanged(changes: readonly OrderedChange[]): Pick<RowHistory, 'sourced' | 'unknown'> {
  const [history, deletes] = [new RowHistory(), deletesOf(changes)];
  // The delete of the old key may lie in a partition that comes later. The new key's changes then wait for a next pass.
  for (let [left, mayWait] = [changes, true]; left.length > 0; ) {
    const [waiting, waitingKeys] = [[] as OrderedChange[], new Set<number>()];
    for (const change of left) {
      const origin = deletes.get(change);
      if (mayWait && (waitingKeys.has(change.key) || (origin && !history.removed.has(origin)))) {
        waiting.push(change);
        waitingKeys.add(change.key);
      } else history.apply(change, origin && history.removed.get(origin));
    }
    [left, mayWait] = [waiting, waiting.length < left.length];
  }
  return history;
}
