/**
 * The first half of every load. Records are converted into a temporary table, where each row is either good or carries
 * its fault. That needs no transaction.
 */

import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { displayType, readType } from '../../parser/syntax/types.ts';
import type { Column, Conventions, Format } from '../../storage/catalog/objects.ts';
import { columnName, columnNames } from '../../storage/layout/layout.ts';
import { type Steps, stage } from '../relations/steps.ts';
import { adviceFor } from './advice.ts';
import { type ConventionRule, type InferredConventions, inferConventions } from './conventions.ts';
import { type Conversion, confirmsCast } from './conversions.ts';
import { convert, faultIn, slotsOf } from './nested.ts';
import { type ConventionSlot, mayNeedConvention, survey } from './notations.ts';
import { scaleOf } from './numbers.ts';
import { isText, type RecordField, type Records } from './records.ts';
import { type ConversionSummary, summarize } from './summary.ts';
import { isOneOf, shown } from './text-sql.ts';

/** What records are converted into: a table's columns, or those that a query reads. */
export interface RowShape {
  readonly columns: readonly Column[];
  /** The columns that the input fills, and the input's name for each. */
  readonly filled: readonly Column[];
  readonly names: readonly string[];
  /** For each of them, the key under which a pipe stores what it has learned of that column. */
  readonly keys: readonly string[];
  /** The new name of each renamed column, by its index in `names`. A field of either name fills the column. */
  readonly aliases?: ReadonlyMap<number, string>;
  /** How many of the names the input is expected to have. The rest were added to the table later. */
  readonly expected: number;
  /** By column id, the SQL of the value that it takes when the input gives none. */
  readonly defaults: ReadonlyMap<number, string>;
  /** Conditions over the physical columns, each with the reason for a row that fails it. */
  readonly conditions?: readonly { readonly sql: string; readonly reason: string }[];
  /** Set where a row that converts may yet be rejected. */
  readonly keepsRaw: boolean;
  /** Set for an upsert, whose rows may yet take values from others. NOT NULL and the conditions are tested after that. */
  readonly isPartial?: boolean;
}

/** What records are to be converted into, and where their temporary tables go. */
export interface ConversionTarget {
  readonly shape: RowShape;
  /** The conventions that earlier input has settled. */
  readonly conventions: Conventions;
  /** For the appended part of a file: the keys of the conventions that its earlier parts contradict. */
  readonly doubts?: readonly string[];
  /** Whether to infer conventions from the first records before converting. That can save a second conversion. */
  readonly samples: boolean;
  readonly tempName: () => string;
}

export interface ConvertedInput
  extends Pick<ConversionSummary, 'counts' | 'unknown'>,
    Partial<Pick<InferredConventions, 'contradictions'>> {
  /** A table, or a query in brackets, of the shape's columns, `part`, `column_name`, `reason` and `raw`. */
  readonly name: string;
  readonly skip: number;
  /** Set if the table has a column `record`. A record may then have any number of rows. */
  readonly numbered?: boolean;
  /** The conventions that this input and all earlier input have settled. */
  readonly conventions: Conventions;
}

/** One way in which a row may be faulty. All members are SQL, and only `test` is evaluated for good rows. */
interface RowCheck {
  readonly test: string;
  readonly column: string;
  readonly reason: string;
  /** Whether a convention might have read its value. */
  readonly mayBeLocal?: string;
}

const SAMPLE_RECORDS = 2048;

/** A field's text once the options for blanks and NULLs are applied. The CSV reader has seen to unquoted NULLs. */
function prepared({ sql, form }: RecordField, format: Format): string {
  if (form !== 'text' || format.type === 'parquet') return sql;
  const stated = format.type !== 'csv' || format.dialect || format.trim ? (format.nullTexts ?? []) : [];
  const text = format.trim ? `trim(${sql}, ${quoteText(' \t')})` : sql;
  const nulls = [...stated, ...(format.emptyIsNull ? [''] : [])];
  return nulls.length > 0 ? `CASE WHEN NOT ${isOneOf(text, nulls)} THEN ${text} END` : text;
}

/** Whether the input holds a value. In CSV, a blank, NULL or \N means NULL in a column that is not text. */
function isMeant(input: string, { form }: RecordField, type: string, format: Format): string {
  const spellsNull = form === 'text' && format.type === 'csv' && !isText(type);
  return spellsNull
    ? `${input} IS NOT NULL AND NOT ${isOneOf(`trim(${input})`, ['', 'NULL', 'null', '\\N'])}`
    : `${input} IS NOT NULL`;
}

/** The converted rows that meet a condition, each with its `place` in the table and its `record`: its number in its part. */
export function numberedRows({ name, skip, numbered }: ConvertedInput, condition: string): string {
  const chosen = `SELECT *, rowid AS place FROM ${name} WHERE ${condition}`;
  // A temporary table keeps the input's order and is never checkpointed, so its rowids count the records.
  return numbered
    ? chosen
    : `SELECT * EXCLUDE (start), place - start + ${1 + skip} AS record FROM (${chosen}) JOIN (SELECT part, min(rowid) AS start FROM ${name} GROUP BY part) USING (part)`;
}

/** A column that the input fills. Its text stands in the records as `input`. */
interface FilledColumn {
  readonly column: Column;
  readonly field: RecordField;
  readonly key: string;
  readonly input: string;
  /** The options under which its text is read. Absent if the field is only cast. */
  readonly format?: Format;
  readonly slots: readonly ConventionSlot[];
}

function filledBy({ fields }: Records, { filled, keys }: RowShape, format: Format): FilledColumn[] {
  return filled.flatMap((column, i) => {
    const [field, key, input] = [fields[i], present(keys[i]), `in${column.id}`];
    if (!field) return [];
    // Postgres's COPY runs in the session's zone, which a plain timestamp must not pass through.
    if (field.form === 'value' || field.form === 'exact' || (format.postgres && /^TIMESTAMP(_\w+)?$/.test(column.type)))
      return { column, field, key, input, slots: [] };
    const { epochUnit, dialect, postgres } = format;
    const own = field.form === 'text' ? format : { epochUnit, dialect, postgres };
    const slots = postgres ? [] : slotsOf(`[${input}]`, readType(column.type), { format: own, key });
    return { column, field, key, input, format: own, slots };
  });
}

/** SQL for a column's value, the cast that it needs beforehand, and the check that its text converted. */
function converting(
  { column, field, key, input, format, slots }: FilledColumn,
  rules: InferredConventions['rules'],
  fileFormat: Format,
): { value: string; cast?: string; check?: RowCheck } {
  const [type, cast] = [readType(column.type), `TRY_CAST(${input} AS ${column.type})`];
  const check = (advice: string): RowCheck => ({
    test: `CASE WHEN ${columnName(column)} IS NULL THEN ${isMeant(input, field, column.type, fileFormat)} END`,
    column: quoteText(column.name),
    reason: `${quoteText(`invalid input for type ${displayType(column.type)}: `)} || ${shown(input)} || ${advice}`,
    mayBeLocal: slots.length > 0 ? mayNeedConvention(input) : undefined,
  });
  if (!format) return field.form === 'exact' ? { value: input } : { value: cast, check: check("''") };
  const conversion: Conversion = {
    format,
    rules,
    key,
    isInferred: column.inferred === true,
    rounds: column.rounds,
  };
  const strict = convert(input, type, conversion);
  if (strict === input) return { value: input };
  const advice =
    type.kind === 'scalar'
      ? adviceFor(input, column.type, conversion)
      : `coalesce('; ' || ${faultIn(input, type, conversion)}, '')`;
  const confirmed = confirmsCast(input, `cast${column.id}`, column.type, conversion);
  return confirmed
    ? {
        value: `CASE WHEN ${confirmed} THEN cast${column.id} WHEN ${input} IS NOT NULL THEN ${strict} END`,
        cast: `${cast} AS cast${column.id}`,
        check: check(advice),
      }
    : { value: strict, check: check(advice) };
}

/**
 * While a column's decimal mark is not settled, 1.234 is read with a decimal point. It is rejected as ambiguous if
 * semicolons separate the fields, if another column has decimal commas, or if the separator is not a comma and the
 * column has fewer than three decimals.
 */
function withDoubts(
  { rules }: InferredConventions,
  open: readonly FilledColumn[],
  { separator = ',' }: Records,
): InferredConventions['rules'] {
  const isLocal = separator === ';' || Object.values(rules).some(({ decimalMark }) => decimalMark === ',');
  const doubted = open
    .filter(
      ({ key, column }) => !rules[key]?.decimalMark && (isLocal || (separator !== ',' && scaleOf(column.type) < 3)),
    )
    .map(({ key }): [string, ConventionRule] => [key, { doubted: 'all' }]);
  return { ...rules, ...Object.fromEntries(doubted) };
}

/** `texts` is the query of the records with their fields' texts. */
function* convertUnder(
  inferred: InferredConventions,
  {
    filled,
    texts,
    records,
    format,
  }: { filled: readonly FilledColumn[]; texts: string; records: Records; format: Format },
  { shape, doubts = [], tempName }: ConversionTarget,
): Steps<ConvertedInput & Pick<ConversionSummary, 'mayBeLocal'>> {
  const { columns, defaults, keepsRaw, isPartial, conditions = [] } = shape;
  const open = filled.filter(
    ({ key, slots: [slot] }) =>
      (slot?.kind === 'fraction' || slot?.kind === 'integer') && !inferred.conventions[key]?.decimalMark,
  );
  const rules = { ...withDoubts(inferred, open, records) };
  for (const key of doubts) rules[key] = { ...rules[key], doubted: 'all' };
  const byColumn = new Map(filled.map((each) => [each.column, each]));
  const [casts, values]: [string[], string[]] = [[], []];
  const checks: RowCheck[] = [
    { test: 'unreadable IS NOT NULL', column: records.numbered ? 'fault_column' : 'NULL', reason: 'unreadable' },
  ];
  for (const column of columns) {
    const [own, fallback] = [byColumn.get(column), present(defaults.get(column.id))];
    const { value: strict, cast, check } = own ? converting(own, rules, format) : { value: fallback };
    const value = own?.field.converted ? `coalesce(${own.field.converted}, ${strict})` : strict;
    const absent = column.default && own?.field.absent;
    values.push(
      `${absent ? `CASE WHEN ${absent} THEN ${fallback} ELSE ${value} END` : value} AS ${columnName(column)}`,
    );
    if (cast) casts.push(`, ${cast}`);
    if (check) checks.push(check);
    if (column.notNull && !column.numbering && !isPartial)
      checks.push({
        test: `${columnName(column)} IS NULL`,
        column: quoteText(column.name),
        reason: "'null value violates not-null constraint'",
      });
  }
  for (const { sql, reason } of isPartial ? [] : conditions)
    checks.push({ test: `NOT (${sql})`, column: 'NULL', reason: quoteText(reason) });
  const byFault = (part: Exclude<keyof RowCheck, 'test'>, type: string): string =>
    `CAST(CASE WHEN fault IS NOT NULL THEN CASE fault ${checks.flatMap((check, i) => (check[part] ? `WHEN ${i} THEN ${check[part]}` : [])).join(' ')} END END AS ${type})`;
  const isInfallible = records.place !== undefined && checks.length === 1 && !keepsRaw;
  const hasSlots = checks.some(({ mayBeLocal }) => mayBeLocal);
  const more = [
    ...(isInfallible ? [`${records.place} AS rowid`] : []),
    ...(records.numbered ? ['record'] : []),
    ...(records.others ? [`${records.others} AS others`] : []),
    ...(records.keys ? [`${records.keys.sql} AS own_keys`] : []),
    ...(hasSlots ? [`${byFault('mayBeLocal', 'BOOLEAN')} AS may_be_local`] : []),
  ];
  const query = `SELECT ${[columnNames(columns), ...more].join(', ')}, CAST(part AS INTEGER) AS part, ${byFault('column', 'VARCHAR')} AS column_name, ${byFault('reason', 'VARCHAR')} AS reason,
       CAST(${keepsRaw ? records.raw : `CASE WHEN fault IS NOT NULL THEN ${records.raw} END`} AS VARCHAR) AS raw
     FROM (SELECT *, CASE ${checks.map(({ test }, i) => `WHEN ${test} THEN ${i}`).join(' ')} END AS fault
       FROM (SELECT *, ${values.join(', ')} FROM (SELECT *${casts.join('')} FROM (${texts}))))`;
  const name = isInfallible ? `(${query})` : (yield* stage(tempName, query)).name;
  const fractions = open.filter(({ column }) => scaleOf(column.type) > 0);
  const { withFractions, ...summary } = yield* summarize(
    name,
    shape.filled,
    records,
    hasSlots,
    fractions.map(({ column }) => column),
  );
  // Once a fraction has been loaded with a decimal point, the point is settled as its column's decimal mark.
  const points = fractions
    .filter(({ column }) => withFractions.includes(column))
    .map(({ key }) => [key, { decimalMark: '.' }]);
  const conventions = { ...inferred.conventions, ...Object.fromEntries(points) };
  const { contradictions } = inferred;
  return { name, numbered: records.numbered, skip: records.skip ?? 0, conventions, contradictions, ...summary };
}

/** Input in the standard forms is converted once. Only values that fail lead to a survey of all, and a second conversion. */
export function* convertRecords(records: Records, format: Format, target: ConversionTarget): Steps<ConvertedInput> {
  const filled = filledBy(records, target.shape, format);
  const slots = filled.flatMap((each) => each.slots);
  const inputs = filled.map(({ field, input }) => `${prepared(field, format)} AS ${input}`);
  const texts = `SELECT *, ${[`CAST(${records.fault} AS VARCHAR) AS unreadable`, ...inputs].join(', ')} FROM (${records.query})`;
  function* surveyed(limit: string): Steps<InferredConventions> {
    return inferConventions(
      target.conventions,
      yield* survey(slots, `FROM (${texts} ${limit}) WHERE unreadable IS NULL`),
    );
  }
  const first =
    target.samples && slots.length > 0
      ? yield* surveyed(`LIMIT ${SAMPLE_RECORDS}`)
      : inferConventions(target.conventions);
  const converted = yield* convertUnder(first, { filled, texts, records, format }, target);
  if (!converted.mayBeLocal) return converted;
  const second = yield* surveyed('');
  if (JSON.stringify(second) === JSON.stringify(first)) return converted;
  yield `DROP TABLE ${converted.name}`;
  return yield* convertUnder(second, { filled, texts, records, format }, target);
}
