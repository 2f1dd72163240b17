/**
 * Infers each column's convention: its decimal mark, the order of its dates, and the unit of its counts since 1970.
 * Once settled, a convention holds for all later input. An ambiguous value is rejected while no convention is settled,
 * and also in a part of the input whose other values contradict the convention.
 */
import type { Convention, Conventions, EpochUnit } from '../../storage/catalog/objects.ts';
import { EPOCH_DIGITS, NAMED_MONTHS, type NotationCounts, type NotationSurvey, pooled } from './notations.ts';

/** A convention as one conversion applies it. */
export interface ConventionRule extends Convention {
  /** The parts of the input in which values that could be read two ways are rejected. */
  readonly doubted?: 'all' | readonly number[];
}

export interface InferredConventions {
  /** The conventions that hold for all later input. */
  readonly conventions: Conventions;
  readonly rules: Readonly<Record<string, ConventionRule>>;
  /** By key, the parts of the input whose values contradict the convention, or each other. */
  readonly contradictions: Readonly<Record<string, readonly number[]>>;
}

interface SlotInference {
  readonly settled: Convention;
  readonly rule: ConventionRule;
  readonly doubted: readonly number[];
}

interface Observations {
  /** The notations of the column's own values, in each part of the input. */
  readonly own: ReadonlyMap<number, NotationCounts>;
  /** The notations of all columns together. */
  readonly all: NotationCounts;
  /** The conventions settled earlier: this column's, and those of all columns. */
  readonly known: Convention;
  readonly others: readonly Convention[];
}

const DATE_MARKS = ['/', '-', '.'];
const dayFirst = (mark: string): string => ['%d', '%m', '%Y'].join(mark);
const monthFirst = (mark: string): string => ['%m', '%d', '%Y'].join(mark);
export const DATE_PATTERNS = [...DATE_MARKS.map(dayFirst), ...DATE_MARKS.map(monthFirst), ...Object.keys(NAMED_MONTHS)];

export function decimalMarks(counts: NotationCounts): string[] {
  return [
    counts.point || counts['grouped point'] ? '.' : [],
    counts.comma || counts['grouped comma'] ? ',' : [],
  ].flat();
}

/** Whether decimal commas are evident enough to read 1.250 as 1250. One stray 3,5 is not enough. */
export function showsCommas({ comma = 0, unclear = 0, 'grouped comma': grouped = 0 }: NotationCounts): boolean {
  return grouped > 0 || comma > Math.max(1, unclear);
}

function only(answers: readonly (string | undefined)[]): string | undefined {
  const [first, other] = new Set(answers.filter(Boolean));
  return other === undefined ? first : undefined;
}

/**
 * Answers one question, such as whether the day or the month comes first. The answer is the one settled before, or else
 * that of the first part that gives just one. A column whose own values give none follows the others, if they agree.
 */
function decide(
  answersIn: (counts: NotationCounts) => string[],
  answerOf: (convention: Convention) => string | undefined,
  { own, all, known, others }: Observations,
): { answer?: string; isContested: boolean; doubted: number[] } {
  const given = [...own.values()].map(answersIn).filter((answers) => answers.length > 0);
  const answer =
    answerOf(known) ??
    (given.length > 0 ? given.map(only).find(Boolean) : only([...others.map(answerOf), ...answersIn(all)]));
  const doubted = [...own].flatMap(([part, counts]) => (answersIn(counts).some((each) => each !== answer) ? part : []));
  return { answer, isContested: given.length > 0 && answer === undefined, doubted };
}

function inferNumbers(observed: Observations): SlotInference {
  const { answer, isContested, doubted } = decide(decimalMarks, ({ decimalMark }) => decimalMark, observed);
  const counts = pooled(observed.own.values());
  const isGrouped = Object.keys(counts).some((notation) => notation !== 'point' && notation !== 'comma');
  if (answer === undefined) {
    // Numbers that need no convention still load. With only spaces between the digits, both marks give the same.
    const rule = { decimalMark: '.', groupsDigits: isGrouped, doubted: 'all' } as const;
    return { settled: {}, rule: isContested || counts.spaced ? rule : {}, doubted };
  }
  const groupsDigits =
    answer === '.'
      ? isGrouped || observed.known.groupsDigits
      : showsCommas(observed.all) || observed.others.some((each) => each.decimalMark === ',' && each.groupsDigits);
  return {
    settled: { decimalMark: answer === '.' ? '.' : ',', groupsDigits: groupsDigits || undefined },
    rule: doubted.length > 0 ? { doubted } : {},
    doubted,
  };
}

function inferDates(observed: Observations): SlotInference {
  const counts = pooled(observed.own.values());
  const patterns = new Set([
    ...(observed.known.datePatterns ?? []),
    ...Object.keys(NAMED_MONTHS).filter((each) => counts[each]),
  ]);
  const [open, doubted]: [string[], number[]] = [[], []];
  for (const mark of DATE_MARKS) {
    const orders = [dayFirst(mark), monthFirst(mark)];
    if (![mark, ...orders].some((notation) => counts[notation])) continue;
    const order = decide(
      (some) => orders.filter((each) => some[each]),
      ({ datePatterns }) => orders.find((each) => datePatterns?.includes(each)),
      observed,
    );
    doubted.push(...order.doubted);
    // Where dates are written with dots, the day comes first.
    const answer = order.answer ?? (mark === '.' && !order.isContested ? dayFirst(mark) : undefined);
    if (answer) patterns.add(answer);
    else if (!order.isContested) open.push(dayFirst(mark));
  }
  const settled = patterns.size > 0 ? { datePatterns: [...patterns] } : {};
  // While the order is open, a date such as 01/01/2026 still loads.
  if (open.length > 0) return { settled, doubted, rule: { datePatterns: [...patterns, ...open], doubted: 'all' } };
  return { settled, doubted, rule: doubted.length > 0 ? { doubted } : {} };
}

/** Whether a column's own dates leave one reading. */
export function hasEvidentDates(counts: NotationCounts): boolean {
  return inferDates({ own: new Map([[0, counts]]), all: counts, known: {}, others: [] }).rule.doubted === undefined;
}

/** Picks the unit of most values. A tie goes to the finer unit, since a short count may just be an early time. */
function inferEpochUnit({ own, known }: Observations): Convention {
  const counts = pooled(own.values());
  const units = (Object.keys(EPOCH_DIGITS) as EpochUnit[]).filter((unit) => counts[unit]);
  const epochUnit = known.epochUnit ?? units.sort((a, b) => (counts[a] ?? 0) - (counts[b] ?? 0)).at(-1);
  return epochUnit ? { epochUnit } : {};
}

export function inferConventions(known: Conventions, found: NotationSurvey = new Map()): InferredConventions {
  const [conventions, rules]: [Record<string, Convention>, Record<string, ConventionRule>] = [
    { ...known },
    { ...known },
  ];
  const contradictions: Record<string, readonly number[]> = {};
  const all = pooled([...found.values()].flatMap((parts) => [...parts.values()]));
  for (const [{ key, kind }, own] of found) {
    if (own.size === 0) continue;
    const observed = { own, all, known: known[key] ?? {}, others: Object.values(known) };
    const { settled, rule, doubted } =
      kind === 'integer' || kind === 'fraction' ? inferNumbers(observed) : inferDates(observed);
    conventions[key] = { ...known[key], ...settled, ...inferEpochUnit(observed) };
    rules[key] = { ...conventions[key], ...rule };
    if (doubted.length > 0) contradictions[key] = doubted;
  }
  return { conventions, rules, contradictions };
}

/** Gives the key `to`, and the keys of what is nested in it, the conventions of `from` where they have none. */
export function inherited(known: Conventions, from: string, to: string): Conventions {
  const own = Object.entries(known).filter(
    ([key]) => key.startsWith(from) && /^($|[.[{])/.test(key.slice(from.length)),
  );
  return own.length > 0
    ? { ...Object.fromEntries(own.map(([key, each]) => [to + key.slice(from.length), each])), ...known }
    : known;
}
