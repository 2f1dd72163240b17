/**
 * A JSON record is regular if it has the keys of an earlier one in the same order, and only values that need no strict
 * conversion. One regular expression for each such layout proves that, so DuckDB may read the record straight into types.
 */
import { present } from '../../../parser/error.ts';
import { readType } from '../../../parser/syntax/types.ts';
import { fromEpoch } from '../../../planner/loads/instants.ts';
import type { ConvertedInput, RowShape } from '../../../planner/loads/load.ts';
import { EPOCH_DIGITS } from '../../../planner/loads/notations.ts';
import type { RecordField, Records } from '../../../planner/loads/records.ts';
import {
  claimsKey,
  ignoredPattern,
  isObject,
  isTimestamp,
  objectPattern,
  readerType,
  type ValueRules,
  valuePattern,
} from '../../../planner/loads/regular-values.ts';
import type { Conventions, EpochUnit, Format } from '../../../storage/catalog/objects.ts';
import { parseJson } from '../../../storage/connectors/json.ts';
import { nameFinder, spelling } from '../../../storage/formats/field-names.ts';

export interface RegularTarget {
  readonly shape: RowShape;
  readonly format: Format;
  readonly conventions: Conventions;
  /** Set if a field that no column takes would become a column. */
  readonly evolves: boolean;
}

interface RecordLayout {
  readonly pattern: RegExp;
  /** The indexes of the columns that it has keys for, and its other keys. */
  readonly filled: ReadonlySet<number>;
  readonly unknown: readonly string[];
  /** How many records have matched, by part. */
  readonly counts: number[];
}

/** A longer record is not matched, which bounds the memory and the time of one match. */
export const MAX_REGULAR_BYTES = 2 ** 19;
/** How much to turn into one string for matching. V8 maps fresh memory for each longer one, which doubles the cost. */
export const TEXT_BYTES = 2 ** 16;
const MAX_LAYOUTS = 16;
const MAX_PATTERN_LENGTH = 60_000;
/** Learning stops once it has read this many characters of records and patterns. An attempt counts for some by itself. */
const LEARNING = { budget: 400_000, attempt: 2000 };

export class RegularRecords {
  private readonly layouts: RecordLayout[] = [];
  private keys = new Map<string, string>();
  private budget = LEARNING.budget;

  /** `supplied` names the fields that a file's path gives to records that lack them. */
  private constructor(
    private readonly target: RegularTarget,
    private readonly supplied: ReadonlySet<number | undefined>,
  ) {}

  /** Undefined if the load's options change how any text is read. */
  static of(target: RegularTarget, supplied: readonly string[] = []): RegularRecords | undefined {
    const { trim, nullTexts, emptyIsNull, explodeArray } = target.format;
    const { names, aliases } = target.shape;
    const all = [...names, ...(aliases?.values() ?? [])];
    // The reader takes no two keys that differ only in case.
    const areDistinct = new Set(all.map(spelling)).size === all.length;
    if (trim || nullTexts?.length || emptyIsNull || explodeArray === false || !areDistinct) return undefined;
    return new RegularRecords(target, new Set(supplied.map(nameFinder(target.shape))));
  }

  /** Counts the record from `start` to the line feed at `end` if it is regular. `bytes` is valid UTF-8, read as Latin-1. */
  accepts(bytes: string, start: number, end: number, part: number): boolean {
    if (end - start > MAX_REGULAR_BYTES) return false;
    for (const layout of this.layouts) if (matches(layout, bytes, start, end, part)) return true;
    if (this.budget <= 0 || this.layouts.length === MAX_LAYOUTS) return false;
    const keys = new Map(this.keys);
    const layout = this.layoutOf(Buffer.from(bytes.slice(start, end), 'latin1').toString(), keys);
    if (!layout || !matches(layout, bytes, start, end, part)) return false;
    this.layouts.push(layout);
    this.keys = keys;
    return true;
  }

  /** Counts the whole lines from `start` on that have a known layout, and gives where they end. */
  skipLines(bytes: string, start: number, part: number): number {
    let [at, before] = [start, -1];
    while (at > before) {
      before = at;
      for (const { pattern, counts } of this.layouts) {
        let count = 0;
        for (pattern.lastIndex = at; pattern.test(bytes); at = pattern.lastIndex) count++;
        counts[part] = (counts[part] ?? 0) + count;
      }
    }
    return at;
  }

  private rulesFor(index: number, keys: Map<string, string>): Omit<ValueRules, 'gap'> {
    const { shape, format } = this.target;
    return { format, isInferred: shape.filled[index]?.inferred === true, keys, path: String(index) };
  }

  /** The unit of a column whose timestamps are known to be counts since 1970. Only such counts are then regular. */
  private epochUnit(index: number): EpochUnit | undefined {
    const { shape, format, conventions } = this.target;
    const { type, inferred } = present(shape.filled[index]);
    if (!isTimestamp(type) || inferred || format.timestampFormat) return undefined;
    return format.epochUnit ?? conventions[present(shape.keys[index])]?.epochUnit;
  }

  private columnPattern(index: number, sample: unknown, rules: ValueRules): string | undefined {
    const { type, notNull } = present(this.target.shape.filled[index]);
    const unit = this.epochUnit(index);
    const value = unit ? String.raw`[1-8]\d{${EPOCH_DIGITS[unit] - 1}}` : valuePattern(readType(type), sample, rules);
    return notNull ? value && `(?:${value})` : `(?:${value ? `${value}|` : ''}null)`;
  }

  /** The reader gives NULL for an absent key too. Where that differs from null, all layouts must agree on the key. */
  private mayFill(filled: ReadonlySet<number>): boolean {
    const [first] = this.layouts;
    return this.target.shape.filled.every((column, i) =>
      column.default || this.supplied.has(i)
        ? !first || first.filled.has(i) === filled.has(i)
        : filled.has(i) || !column.notNull || column.numbering || this.target.shape.isPartial,
    );
  }

  private layoutOf(text: string, keys: Map<string, string>): RecordLayout | undefined {
    const { shape, evolves } = this.target;
    this.budget -= LEARNING.attempt + text.length;
    const sample = parseJson(text);
    if (!isObject(sample)) return undefined;
    const gap = /^\{ |": |, "/.test(text) ? ' *' : '';
    const [find, filled, unknown] = [nameFinder(shape), new Set<number>(), [] as string[]];
    const members = Object.entries(sample).map(([key, value]): [string, string | undefined] => {
      const index = find(key);
      if (index === undefined) {
        unknown.push(key);
        return [key, evolves ? undefined : ignoredPattern(value, gap)];
      }
      filled.add(index);
      const rules = { ...this.rulesFor(index, keys), gap };
      return [key, claimsKey(rules, key) ? this.columnPattern(index, value, rules) : undefined];
    });
    const source = filled.size > 0 && this.mayFill(filled) ? objectPattern(members, gap) : undefined;
    this.budget -= source?.length ?? 0;
    if (!source || source.length > MAX_PATTERN_LENGTH) return undefined;
    return { pattern: new RegExp(`${source}\\n`, 'y'), filled, unknown, counts: [] };
  }

  /** The keys and types for the reader, which is to name each column as given. */
  get columns(): { name: string; key: string; type: string }[] {
    return this.target.shape.filled.flatMap(({ type }, i) => {
      const key = this.keys.get(String(i));
      if (key === undefined) return [];
      const read = this.epochUnit(i) ? 'BIGINT' : readerType(readType(type), this.rulesFor(i, this.keys));
      return { name: `regular${i}`, key, type: read };
    });
  }

  private valueOf(index: number): string | undefined {
    if (!this.keys.has(String(index))) return undefined;
    const [unit, name] = [this.epochUnit(index), `regular${index}`];
    return `CAST(${unit ? `make_timestamp(${fromEpoch(name, unit)})` : name} AS ${this.target.shape.filled[index]?.type})`;
  }

  /** For input of regular records alone. `query` gives `part` and the `columns`. */
  alone(query: string, { filled }: RowShape): Records {
    const fields = filled.map((_, i): RecordField | undefined => {
      const sql = this.valueOf(i);
      return sql ? { sql, form: 'exact' } : undefined;
    });
    return { query, fields, raw: 'NULL', fault: 'NULL' };
  }

  /** Adds the regular records to `others`, whose query also gives the `columns` and `is_regular`. Their `json` is NULL. */
  among(others: Records): Records {
    const fields = others.fields.map((field, i) => {
      const converted = this.valueOf(i);
      return field && { ...field, converted, absent: converted ? field.absent : `(is_regular OR ${field.absent})` };
    });
    return { ...others, fields, fault: `CASE WHEN NOT is_regular THEN ${others.fault} END` };
  }

  /** Adds to a conversion's counts what the SQL cannot see: the keys that regular records lacked, or had to spare. */
  counted(input: ConvertedInput): ConvertedInput {
    const unknown = new Map(input.unknown);
    for (const { unknown: keys, counts } of this.layouts)
      for (const key of keys)
        unknown.set(
          key,
          counts.reduce((sum, count) => sum + count, unknown.get(key) ?? 0),
        );
    const counts = [...input.counts].map(([part, own]) => {
      const lacking = (i: number): number =>
        this.layouts.reduce((sum, { filled, counts }) => sum + (filled.has(i) ? 0 : (counts[part] ?? 0)), 0);
      const received = own.received.map((all, i) => (this.supplied.has(i) ? all : Math.max(0, all - lacking(i))));
      return [part, { ...own, received }] as const;
    });
    const commonestFirst = [...unknown].sort(([a, ofA], [b, ofB]) => ofB - ofA || (a < b ? -1 : 1));
    return { ...input, counts: new Map(counts), unknown: new Map(commonestFirst) };
  }
}

function matches({ pattern, counts }: RecordLayout, bytes: string, start: number, end: number, part: number): boolean {
  pattern.lastIndex = start;
  if (!pattern.test(bytes) || pattern.lastIndex !== end + 1) return false;
  counts[part] = (counts[part] ?? 0) + 1;
  return true;
}
