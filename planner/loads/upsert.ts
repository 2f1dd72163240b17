/**
 * The second half of a load that upserts. The last change of each key is what counts. A rejected record is as if it had
 * never come, so the change before it counts instead, and the changes are judged again until none is rejected.
 */

import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { uniqueKeys } from '../../storage/catalog/catalog.ts';
import type { Column, Load, Table } from '../../storage/catalog/objects.ts';
import {
  BORN,
  byIdentity,
  columnName,
  columnNames,
  insertImages,
  insertRows,
  liveTable,
  ROW,
  retireRows,
} from '../../storage/layout/layout.ts';
import { type Steps, stage, written } from '../relations/steps.ts';
import { newRows } from '../writes/new-rows.ts';
import { keyLockName, lockingRows } from '../writes/plan.ts';
import type { RowChanges } from './changes.ts';
import type { ConvertedInput, RowShape } from './load.ts';
import { missedChanges } from './missed-changes.ts';
import { MALFORMED } from './records.ts';
import type { PartCounts } from './summary.ts';
import {
  firstNull,
  lastRows,
  mayBeNulled,
  mergedRows,
  NOT_NULL,
  nulledArrays,
  orderedChanges,
  primaryKey,
  withUnchanged,
} from './upsert-rows.ts';
import { firstFaults, type PartResult, type ValidationResult } from './validate.ts';

const NO_EARLIER_VALUE =
  "'the event leaves this value out as unchanged, and no earlier row has it for certain; take a new snapshot of the row, or give the source table REPLICA IDENTITY FULL'";
const OUTDATED_VALUE =
  "'the event leaves this value out as unchanged, but an earlier event of the row was not applied and may have changed it; load the input again from that event, or take a new snapshot of the row'";
const NULLED_ARRAY =
  "'Debezium sends NULL both for a large array that is unchanged and for one that was set to NULL; give the source table REPLICA IDENTITY FULL, and take a new snapshot of the row'";

export interface UpsertInput {
  /** The table with any columns that the load is to add, and as it is stored. */
  readonly table: Table;
  readonly stored: Table;
  readonly load: Load;
  readonly shape: RowShape;
  readonly converted: ConvertedInput;
  readonly changes?: RowChanges;
}

export interface UpsertResult extends Pick<ValidationResult, 'parts' | 'rejects'> {
  /** For each part that gives rows, the counts of those rows alone. */
  readonly counts: readonly PartCounts[];
  /** Absent if every record was rejected. */
  readonly apply?: (writeId: number) => Steps<{ inserted: number; deleted: number }>;
}

/** The outcome of the changes that are left. */
interface NetChanges {
  /** Tables of `mergedRows` and of `lastRows`. */
  readonly merged: string;
  readonly last: string;
  readonly truncates: boolean;
  /** The SQL that stores which rows have missed a change. */
  readonly record: readonly string[];
}

class Upsert {
  private readonly key: string;
  /** The changes, the table's rows that have their keys, and the faults found so far. */
  private rows = '';
  private held = '';
  private faults = '';

  constructor(
    private readonly input: UpsertInput,
    private readonly tempName: () => string,
    /** The condition for the parts to take. */
    private readonly scope: string,
  ) {
    this.key = primaryKey(input.table);
  }

  /** The stored rows, with NULL in the columns that are yet to be added. */
  private get live(): string {
    const { table, stored } = this.input;
    const values = table.columns.map((column) =>
      stored.columns.some(({ id }) => id === column.id)
        ? columnName(column)
        : `CAST(NULL AS ${column.type}) AS ${columnName(column)}`,
    );
    return `(SELECT ${values.join(', ')}, ${BORN} AS born, ${ROW} AS ordinal FROM ${liveTable(table)})`;
  }

  /** The condition for the rows that a truncate removes: those of the load's PARTITION, or else all. */
  private get truncated(): string {
    const { load, shape } = this.input;
    const ids = Object.keys(load.fixed ?? {}).map(Number);
    const tests = ids.map((id) => `${columnName({ id })} IS NOT DISTINCT FROM ${shape.defaults.get(id)}`);
    return tests.join(' AND ') || 'true';
  }

  /** Gives the number of changes that are faulty by themselves. */
  *begin(): Steps<number> {
    const { table, converted, changes } = this.input;
    const ordered = `FROM (${orderedChanges(table, converted, changes)}) WHERE ${this.scope}`;
    const needed = `action <> 'vacate' OR NOT bool_or(action = 'upsert') OVER (PARTITION BY part, record, ${this.key})`;
    this.rows = changes ? (yield* stage(this.tempName, `${ordered} QUALIFY ${needed}`)).name : `(${ordered})`;
    const keys = `SELECT ${this.key} FROM ${this.rows} WHERE reason IS NULL`;
    yield { lock: 'upsert keys', query: `SELECT ${keyLockName(this.key.split(', '))} AS name FROM (${keys})` };
    const held = `SELECT *, -row_number() OVER () AS place FROM ${this.live} SEMI JOIN (${keys}) USING (${this.key})`;
    this.held = (yield* stage(this.tempName, held)).name;
    const reason = `CASE WHEN action = 'tombstone' THEN 'the tombstone''s key cannot be read: ' ELSE '' END || reason AS reason`;
    const faults = yield* stage(
      this.tempName,
      `SELECT part, record, place, column_name, ${reason} FROM ${this.rows} WHERE reason IS NOT NULL`,
    );
    this.faults = faults.name;
    return faults.rows;
  }

  /** `query` gives `part`, `record`, `place`, `column_name` and `reason`. True if it gave any. */
  private *reject(query: string): Steps<boolean> {
    return (yield* written(`INSERT INTO ${this.faults} ${query}`)) > 0;
  }

  private *rejectBroken(merged: string): Steps<boolean> {
    const { table, shape } = this.input;
    const required = table.columns.filter(({ notNull, numbering }) => notNull && !numbering);
    const checks = (shape.conditions ?? []).map(({ sql, reason }) => `WHEN NOT (${sql}) THEN ${quoteText(reason)}`);
    if (checks.length === 0 && required.every(({ id }) => table.key.includes(id))) return false;
    const reason = `CASE WHEN action <> 'upsert' THEN NULL WHEN column_name IS NOT NULL THEN ${NOT_NULL} ${checks.join(' ')} END`;
    return yield* this.reject(`FROM (SELECT part, record, place, column_name, ${reason} AS reason
      FROM (SELECT *, ${firstNull(required)} AS column_name FROM ${merged})) WHERE reason IS NOT NULL`);
  }

  /** Of two rows that end with the same unique value, the one that had it already keeps it, and otherwise the first. */
  private *rejectDuplicates({ merged, last, truncates }: NetChanges): Steps<boolean> {
    const { key } = this;
    const staying = `FROM ${this.live} ANTI JOIN ${last} USING (${key}) WHERE NOT (${truncates ? this.truncated : 'false'})`;
    for (const { name, columnIds } of uniqueKeys(this.input.table).slice(1)) {
      const columns = columnIds.map((id) => columnName({ id }));
      const both = [...new Set([...key.split(', '), ...columns])].join(', ');
      const rows = `FROM ${last} WHERE action = 'upsert' AND ${columns.map((each) => `${each} IS NOT NULL`).join(' AND ')}`;
      const owners = `SELECT ${both}, true AS is_owner FROM ${this.held}`;
      const tests = [
        `SEMI JOIN (${staying}) USING (${columns})`,
        `LEFT JOIN (${owners}) USING (${both}) QUALIFY row_number() OVER (PARTITION BY ${columns} ORDER BY is_owner NULLS LAST, place) > 1`,
      ];
      const reason = `'duplicate key (' || concat_ws(', ', ${columns}) || ${quoteText(`) violates unique constraint "${name}"`)}`;
      // The key's earlier changes to the same value go too, as each would otherwise cost a round of its own.
      for (const test of tests)
        if (
          yield* this.reject(`SELECT part, record, place, NULL, ${reason}
            FROM ${merged} SEMI JOIN (FROM (${rows}) ${test}) USING (${both}) WHERE action = 'upsert'`)
        )
          return true;
    }
    return false;
  }

  /** Gives undefined if it has rejected events that would take an outdated value, and otherwise `NetChanges.record`. */
  private *followMissed(applied: string): Steps<readonly string[] | undefined> {
    const [{ table, load, changes }, { scope, rows }] = [this.input, this];
    if (!load.envelope || !changes) return [];
    const { outdated, record } = yield* missedChanges(table, changes, { scope, rows, applied });
    if (outdated.length === 0) return record;
    const list = `from_json(${quoteText(JSON.stringify(outdated))}, '[{"entry": "BIGINT", "field": "VARCHAR"}]')`;
    yield* this.reject(`SELECT part, record, place, field, ${OUTDATED_VALUE}
      FROM ${rows} JOIN (SELECT unnest(${list}, recursive := true)) USING (entry)`);
    return undefined;
  }

  private *rejectNulledArrays(rows: string): Steps<boolean> {
    const { table, load, shape } = this.input;
    for (const column of load.envelope ? shape.filled.filter(mayBeNulled) : [])
      if (
        yield* this.reject(`SELECT part, record, place, ${quoteText(column.name)}, ${NULLED_ARRAY}
          FROM (${nulledArrays(table, column, rows, this.held)})`)
      )
        return true;
    return false;
  }

  /** Takes the parts that meet `unskipped`. Gives undefined if it has rejected more records. */
  *net(unskipped: string): Steps<NetChanges | undefined> {
    const [{ table, load, shape, changes }, { held, tempName }] = [this.input, this];
    const good = `FROM ${this.rows} ANTI JOIN ${this.faults} USING (part, record) WHERE ${unskipped}`;
    const record = yield* this.followMissed(good);
    if (!record) return undefined;
    const { rows, unknown } = yield* withUnchanged(table, good, held, changes?.kept ?? [], tempName);
    if (unknown) {
      yield* this.reject(`SELECT part, record, place, unknown.column_name, ${NO_EARLIER_VALUE}
        FROM ${this.rows} JOIN (${unknown}) AS unknown USING (place)`);
      return undefined;
    }
    if (yield* this.rejectNulledArrays(rows)) return undefined;
    const isWritten = (column: Column): boolean => shape.filled.includes(column) || column.id in (load.fixed ?? {});
    const { name: merged } = yield* stage(tempName, mergedRows(table, rows, held, isWritten, changes !== undefined));
    if (yield* this.rejectBroken(merged)) return undefined;
    const [truncate] = changes
      ? yield `SELECT max(place) AS place FROM ${merged} WHERE action = 'truncate' HAVING count(*) > 0`
      : [];
    const last = yield* stage(tempName, lastRows(table, merged, held, truncate ? `place > ${truncate.place}` : 'true'));
    const net = { merged, last: last.name, truncates: truncate !== undefined, record };
    return (yield* this.rejectDuplicates(net)) ? undefined : net;
  }

  /** A table of the first fault of each rejected record, as `ValidationResult` has it. */
  *rejects(): Steps<string> {
    const texts = this.input.changes?.texts;
    const raw = texts ? `(${texts}) USING (part, record)` : `(SELECT place, raw FROM ${this.rows}) USING (place)`;
    const query = `SELECT part, record, column_name, reason, raw, NOT starts_with(reason, '${MALFORMED}') AS is_record
      FROM ${this.faults} LEFT JOIN ${raw} QUALIFY row_number() OVER (PARTITION BY part, record ORDER BY place) = 1`;
    return (yield* stage(this.tempName, query)).name;
  }

  *faultyParts(): Steps<number[]> {
    return (yield `SELECT DISTINCT part FROM ${this.faults}`).map(({ part }) => Number(part));
  }

  /** Rows are removed before any is appended, so that a unique value may pass from one row to another. */
  *apply({ last, truncates }: NetChanges, writeId: number): Steps<{ inserted: number; deleted: number }> {
    const { table } = this.input;
    const [found] =
      yield `SELECT count(held_born) AS gone, count(born) AS updated, count(*) FILTER (WHERE action = 'upsert' AND born IS NULL) AS fresh
      FROM ${last} WHERE NOT is_same`;
    const replaced = `SELECT held_born, ordinal FROM ${last} WHERE held_born IS NOT NULL AND NOT is_same`;
    const gone = truncates
      ? `${replaced} UNION SELECT born, ordinal FROM ${this.live} WHERE ${this.truncated}`
      : replaced;
    let [inserted, deleted] = [0, 0];
    if (truncates || Number(found?.gone) > 0) {
      yield lockingRows(gone);
      deleted = yield* written(retireRows(table, writeId, byIdentity(gone)));
    }
    const values = `SELECT ${columnNames(table.columns)}`;
    if (Number(found?.updated) > 0)
      inserted += yield* written(
        insertImages(table, writeId, `${values}, born, ordinal FROM ${last} WHERE born IS NOT NULL AND NOT is_same`),
      );
    if (Number(found?.fresh) > 0) {
      const rows = `${values}, place FROM ${last} WHERE action = 'upsert' AND born IS NULL ORDER BY place`;
      const isNumbered = table.columns.some(({ numbering }) => numbering);
      const numbered = isNumbered ? yield* newRows(table, rows, this.tempName, ['place']) : rows;
      inserted += yield* written(insertRows(table, writeId, numbered, 'place'));
    }
    return { inserted, deleted };
  }
}

function outside(parts: readonly number[]): string {
  return parts.length > 0 ? `part NOT IN (${parts.join(', ')})` : 'true';
}

/**
 * Validates every part, or `only` one. It gives the list of the parts if they must be taken one at a time, because
 * whether a file is skipped may depend on the files before it.
 */
export function* validateUpsert(
  input: UpsertInput,
  tempName: () => string,
  only?: number,
): Steps<UpsertResult | number[]> {
  const { load, converted, changes } = input;
  const listed = changes ? (yield `SELECT DISTINCT part FROM ${changes.actions}`).map(({ part }) => Number(part)) : [];
  const all = [...new Set([...converted.counts.keys(), ...listed])].filter((part) => (only ?? part) === part);
  const upsert = new Upsert(input, tempName, only === undefined ? 'true' : `part = ${only}`);
  let hasFaults = (yield* upsert.begin()) > 0;
  const spoiled = all.filter((part) => converted.counts.get(part)?.isSpoiled);
  let net: NetChanges | undefined;
  while (!net) {
    const skipped = hasFaults && load.onError === 'skip_file' ? yield* upsert.faultyParts() : spoiled;
    net = yield* upsert.net(outside(skipped));
    if (!net && load.onError === 'skip_file' && all.length > 1) return all.sort((a, b) => a - b);
    hasFaults ||= !net;
  }
  for (const sql of net.record) yield sql;
  const rejects = hasFaults ? yield* upsert.rejects() : undefined;
  const faults = rejects ? yield* firstFaults(rejects) : undefined;
  const applied = yield `SELECT part, count(*) FILTER (WHERE action = 'upsert') AS upserts,
    count(*) FILTER (WHERE action NOT IN ('tombstone', 'vacate')) AS loaded FROM ${net.merged} GROUP BY part ORDER BY part`;
  const loaded = new Map(applied.map((row) => [Number(row.part), Number(row.loaded)]));
  const parts = all.map((part): [number, PartResult] => [
    part,
    { rejected: 0, ...faults?.get(part), loaded: loaded.get(part) ?? 0 },
  ]);
  const counts = applied.flatMap((row): PartCounts[] => {
    const [own, good] = [converted.counts.get(Number(row.part)), Number(row.upserts)];
    return own && good > 0 ? [{ ...own, good, received: own.received.map((count) => Math.min(count, good)) }] : [];
  });
  const apply = applied.length > 0 ? (writeId: number) => upsert.apply(present(net), writeId) : undefined;
  return { parts: new Map(parts), rejects, counts, apply };
}
