/** Counts what a table of converted records holds. */
import { quoteText } from '../../parser/quote.ts';
import type { Column } from '../../storage/catalog/objects.ts';
import { columnName } from '../../storage/layout/layout.ts';
import type { Steps } from '../relations/steps.ts';
import { MALFORMED, NO_ROW, REORDERED, type Records } from './records.ts';
import { textList } from './text-sql.ts';

export interface PartCounts {
  /** How many rows are good, and how many records are not. */
  readonly good: number;
  readonly bad: number;
  /** Set if one of its faults makes even the good rows doubtful. */
  readonly isSpoiled: boolean;
  /** For each column to fill, how many of the good rows had its field. */
  readonly received: readonly number[];
}

export interface ConversionSummary {
  readonly counts: ReadonlyMap<number, PartCounts>;
  /** The fields that no column takes, and how many records have each. */
  readonly unknown: ReadonlyMap<string, number>;
  /** Whether a value failed that a convention might have read. */
  readonly mayBeLocal: boolean;
  /** The columns among `numbers` that hold a number which is not whole. */
  readonly withFractions: readonly Column[];
}

const MAX_UNKNOWN_FIELDS = 10_000;

function* unknownFields(name: string): Steps<Map<string, number>> {
  const rows = yield `SELECT field, count(*) AS records
    FROM (SELECT unnest(others) AS field FROM ${name} WHERE reason IS NULL OR NOT (reason = ${NO_ROW} OR starts_with(reason, '${MALFORMED}')))
    WHERE field IS NOT NULL AND NOT contains(field, chr(0)) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${MAX_UNKNOWN_FIELDS}`;
  return new Map(rows.map((row) => [String(row.field), Number(row.records)]));
}

/** Counts the good records that have each key, by part. Only records that lack some field list their keys. */
function* keyCounts(name: string, keys: readonly string[]): Steps<Map<string, number>> {
  const rows =
    yield `SELECT part, key, count(*) AS records FROM (SELECT part, unnest(own_keys) AS key FROM ${name} WHERE reason IS NULL)
    GROUP BY ALL HAVING list_contains(${textList(keys)}, key)`;
  return new Map(rows.map((row) => [`${row.part} ${row.key}`, Number(row.records)]));
}

export function* summarize(
  name: string,
  filled: readonly Column[],
  { others, keys, fields, isComputed, separator }: Records,
  hasSlots: boolean,
  numbers: readonly Column[],
): Steps<ConversionSummary> {
  const good = (value: string): string => `count(CASE WHEN ${value} IS NOT NULL AND reason IS NULL THEN 1 END)`;
  const items = [
    'count(*) - count(reason) AS good',
    `count(nullif(reason, ${NO_ROW})) AS bad`,
    ...(others ? ['count(nullif(len(others), 0)) AS others'] : []),
    ...(keys ? [`${good('own_keys')} AS sparse`] : []),
    ...(hasSlots ? ['bool_or(may_be_local) AS may_be_local'] : []),
    ...(separator || isComputed ? [`bool_or(reason = ${quoteText(REORDERED)}) AS is_spoiled`] : []),
    ...numbers
      .map(columnName)
      .map((value, i) => `bool_or(reason IS NULL AND ${value} <> trunc(${value})) AS fraction${i}`),
    ...(isComputed ? filled.map((column, i) => `${good(columnName(column))} AS given${i}`) : []),
  ];
  const rows = yield `SELECT part, ${items.join(', ')} FROM ${name} GROUP BY part ORDER BY part`;
  const some = (item: string): boolean => rows.some((row) => Number(row[item]) > 0);
  const withKey = keys && some('sparse') ? yield* keyCounts(name, keys.spellings.flat()) : new Map<string, number>();
  const counts = rows.map((row): [number, PartCounts] => {
    const all = Number(row.good);
    const received = fields.map((field, i) => {
      if (!field) return 0;
      if (isComputed) return Number(row[`given${i}`]);
      if (!keys || field.isSupplied) return all;
      const having = keys.spellings[i]?.reduce((sum, key) => sum + (withKey.get(`${row.part} ${key}`) ?? 0), 0) ?? 0;
      return Math.min(all, all - Number(row.sparse) + having);
    });
    return [Number(row.part), { good: all, bad: Number(row.bad), isSpoiled: row.is_spoiled === true, received }];
  });
  return {
    counts: new Map(counts),
    unknown: some('others') ? yield* unknownFields(name) : new Map(),
    mayBeLocal: some('may_be_local'),
    withFractions: numbers.filter((_, i) => some(`fraction${i}`)),
  };
}
