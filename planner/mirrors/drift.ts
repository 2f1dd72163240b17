/** Compares a mirrored table with its source's present definition, and says what it takes to follow it. */

import { isDeepStrictEqual } from 'node:util';
import { present } from '../../parser/error.ts';
import { displayType } from '../../parser/syntax/types.ts';
import type { MirroredTable } from '../../storage/catalog/catalog.ts';
import type { SourceColumn, SourceTable } from '../../storage/catalog/mirrors.ts';
import { isWidening } from '../writes/retype.ts';
import { mirroredColumns } from './columns.ts';

export type Drift =
  /** Nothing has changed that bears on the rows or the columns. */
  | { readonly kind: 'none' }
  /** The stored rows still hold, if the new columns have known initial values and the new partitions' rows were all replicated. */
  | { readonly kind: 'extended'; readonly columns: readonly string[]; readonly partitions: readonly string[] }
  /** Rows may have changed without being replicated. */
  | { readonly kind: 'stale'; readonly reason: string }
  /** To follow would take something away from the table's readers, so only the user may decide to. */
  | { readonly kind: 'unsafe'; readonly reason: string };

/** A stored column with its definition at the source, then and now. */
interface ColumnPair {
  readonly old: SourceColumn;
  readonly now?: SourceColumn;
  readonly type: string;
  readonly wanted?: string;
}

function pairsOf({ columns, mirror }: MirroredTable, source: SourceTable): ColumnPair[] {
  const wanted = mirroredColumns(source, mirror.textColumns);
  return mirror.source.columns.map((old) => {
    const place = source.columns.findIndex(({ number }) => number === old.number);
    const { type } = present(columns.find(({ name }) => name === old.name));
    return { old, now: source.columns[place], type, wanted: wanted[place]?.type };
  });
}

function whyUnsafe(before: SourceTable, source: SourceTable, pairs: readonly ColumnPair[]): string | undefined {
  if (source.oid !== before.oid) return 'it has been replaced by another table of that name';
  for (const { old, now, type, wanted } of pairs) {
    if (!now || !wanted) return `its column "${old.name}" has been dropped, or is no longer published`;
    if (now.name !== old.name) return `its column "${old.name}" has been renamed to "${now.name}"`;
    if (wanted !== type && !isWidening(type, wanted))
      return `its column "${old.name}" is now of type ${now.declared}, which is not wider than ${displayType(type)}`;
  }
  return isDeepStrictEqual(source.key, before.key) ? undefined : 'its key has changed';
}

/** Whether a column's stored values are still the source's, given that the table has not been rewritten. */
function keepsValues({ old, now = old, type, wanted }: ColumnPair): boolean {
  const areTexts = [old, now].every(({ base }) => base === 'text' || base === 'varchar');
  if (areTexts) return now.dimensions === old.dimensions && (wanted === type || now.declared !== old.declared);
  // A column that becomes text must get the source's own text, and not a cast of our value.
  const becomesText = wanted !== type && wanted?.startsWith('VARCHAR');
  return now.typeOid === old.typeOid && now.definition === old.definition && !becomesText;
}

function whyStale(before: SourceTable, source: SourceTable, pairs: readonly ColumnPair[]): string | undefined {
  if (source.membership !== before.membership || source.filter !== before.filter)
    return 'its publication may have left out changes';
  if (source.keyOid !== before.keyOid) return 'its key was made again';
  const changed = pairs.find((pair) => !keepsValues(pair));
  if (changed) return `column "${changed.old.name}" changed its type`;
  const fresh = source.columns.slice(pairs.length);
  const areOnlyAppended =
    pairs.every(({ now }, i) => now === source.columns[i]) &&
    fresh.every(({ number }, i) => number === before.lastNumber + i + 1);
  if (!areOnlyAppended) return 'columns were added';
  if (Object.entries(before.attachments ?? {}).some(([oid, by]) => source.attachments?.[oid] !== by))
    return 'a partition was detached or dropped';
  if (Object.entries(before.files).every(([oid, file]) => source.files[oid] === file)) return undefined;
  if (source.isPartitioned) return 'a partition was truncated or rewritten';
  // TRUNCATE is replicated and VACUUM FULL keeps the values. An ALTER that rewrites them touches a column's definition.
  const isAltered = fresh.length > 0 || pairs.some(({ old, now }) => now?.xmin !== old.xmin);
  return isAltered ? 'it was rewritten' : undefined;
}

export function driftOf(table: MirroredTable, source: SourceTable): Drift {
  const before = table.mirror.source;
  if (!table.mirror.copied) return { kind: 'stale', reason: 'first copy' };
  const pairs = pairsOf(table, source);
  const unsafe = whyUnsafe(before, source, pairs);
  if (unsafe) return { kind: 'unsafe', reason: unsafe };
  const stale = whyStale(before, source, pairs);
  if (stale) return { kind: 'stale', reason: stale };
  const partitions = Object.keys(source.attachments ?? {}).filter((oid) => !before.attachments?.[oid]);
  const isRetyped = pairs.some(({ old, now }) => now?.declared !== old.declared);
  return source.lastNumber !== before.lastNumber || partitions.length > 0 || isRetyped
    ? { kind: 'extended', columns: source.columns.slice(pairs.length).map(({ name }) => name), partitions }
    : { kind: 'none' };
}

/** Whether changes that were sent with these columns come from between two definitions, the second extending the first. */
export function isBetween(
  sent: readonly Pick<SourceColumn, 'name' | 'typeOid'>[],
  before: SourceTable,
  after: SourceTable,
): boolean {
  const matches = ({ name, typeOid }: (typeof sent)[number], i: number): boolean =>
    [before, after].some(({ columns }) => columns[i]?.name === name && columns[i].typeOid === typeOid);
  return sent.length >= before.columns.length && sent.every(matches);
}
