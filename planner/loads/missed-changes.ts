/**
 * An event that is rejected, skipped with its file or filtered out leaves its row behind the source. A later event that
 * leaves a value out as unchanged must not take it from that row. So the keys of such rows are stored, each with the
 * fields that are still current: those that every missed event left unchanged. The next event that applies clears the key.
 */

import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import type { Table } from '../../storage/catalog/objects.ts';
import { META } from '../../storage/layout/layout.ts';
import type { Steps } from '../relations/steps.ts';
import type { RowChanges } from './changes.ts';

/** By source key, the fields that are current. Undefined if the whole row is. */
type CurrentFields = Map<string, readonly string[] | undefined>;

interface KeyedChange {
  readonly entry: number;
  readonly key: string;
  readonly isUpsert: boolean;
  readonly isApplied: boolean;
  readonly isFiltered: boolean;
  readonly unchanged: readonly string[];
  readonly keyChange?: string;
}

export interface MissedChanges {
  /** The entries that would take an outdated value, each with its field. */
  readonly outdated: readonly { readonly entry: number; readonly field: string }[];
  /** The SQL that stores what is now known. */
  readonly record: readonly string[];
}

/** Brings `current` up to the end of `changes`, which are in order. */
function follow(changes: readonly KeyedChange[], current: CurrentFields): MissedChanges['outdated'] {
  const outdated: { entry: number; field: string }[] = [];
  const isOutdated = ({ entry, unchanged }: KeyedChange, fields: readonly string[] | undefined): boolean => {
    const field = fields && unchanged.find((each) => !fields.includes(each));
    if (field !== undefined) outdated.push({ entry, field });
    return field !== undefined;
  };
  const moved: CurrentFields = new Map();
  for (const change of changes) {
    const { key, isUpsert, isApplied, isFiltered, unchanged, keyChange } = change;
    const fields = current.get(key);
    if (!isUpsert && keyChange && fields) moved.set(keyChange, fields);
    const catchesUp = isApplied ? !isOutdated(change, fields) : isFiltered && !isUpsert;
    current.set(key, catchesUp ? undefined : unchanged.filter((each) => fields?.includes(each) ?? true));
  }
  // The delete of the old key may lie in a partition that comes later.
  for (const change of changes)
    if (change.isApplied && change.keyChange) isOutdated(change, moved.get(change.keyChange));
  return outdated;
}

/** A branch reads main's keys behind its own, so it stores those that it has cleared too. */
function storedKeys({ id, fork }: Table): string {
  return `FROM ${META.missedKeys} WHERE table_id IN (${id}, ${fork?.tableId ?? id})
    QUALIFY row_number() OVER (PARTITION BY source_key ORDER BY table_id <> ${id}) = 1`;
}

function recording({ id, fork }: Table, current: CurrentFields): string[] {
  const list = JSON.stringify([...current].map(([key, fields]) => [key, fields && JSON.stringify(fields)]));
  const rows = `(SELECT unnest(from_json(${quoteText(list)}, '[["VARCHAR"]]')) AS pair)`;
  return [
    `DELETE FROM ${META.missedKeys} WHERE table_id = ${id} AND source_key IN (SELECT pair[1] FROM ${rows})`,
    `INSERT INTO ${META.missedKeys} SELECT ${id}, pair[1], pair[2] FROM ${rows} WHERE ${fork ? 'true' : 'pair[2] IS NOT NULL'}`,
  ];
}

/** Of the entries that meet `scope`, `rows` has those that no query filtered out, and `applied` gives those that count. */
export function* missedChanges(
  table: Table,
  { actions, unchanged }: RowChanges,
  { scope, rows, applied }: { scope: string; rows: string; applied: string },
): Steps<MissedChanges> {
  const found = yield `WITH entries AS (
      SELECT *, entry IN (SELECT entry FROM (${applied})) AS is_applied, entry NOT IN (SELECT entry FROM ${rows}) AS is_filtered
      FROM ${actions} LEFT JOIN (${storedKeys(table)}) USING (source_key)
      WHERE source_key IS NOT NULL AND ${scope}),
    behind AS (FROM entries WHERE source_key IN (SELECT source_key FROM entries WHERE NOT is_applied OR current_fields IS NOT NULL))
    FROM behind UNION FROM entries WHERE key_change IN (SELECT key_change FROM behind) ORDER BY entry`;
  if (found.length === 0) return { outdated: [], record: [] };
  const current: CurrentFields = new Map(
    found.map((row) => [
      String(row.source_key),
      row.current_fields ? JSON.parse(String(row.current_fields)) : undefined,
    ]),
  );
  const changes = found.map((row) => ({
    entry: Number(row.entry),
    key: String(row.source_key),
    isUpsert: row.action === 'upsert',
    isApplied: row.is_applied === true,
    isFiltered: row.is_filtered === true,
    unchanged: row.unchanged === null ? [] : present(unchanged[Number(row.unchanged)]),
    keyChange: row.key_change === null ? undefined : String(row.key_change),
  }));
  const outdated = follow(changes, current);
  return { outdated, record: recording(table, current) };
}
