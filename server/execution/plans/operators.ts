/** Reads the JSON of the engine's EXPLAIN, with or without ANALYZE, as a tree of operators in the user's names. */

import { displayName } from '../../../parser/quote.ts';
import { selectiveColumnIds } from '../../../planner/relations/index-statistics.ts';
import { type Catalog, indexesOf, isStored, uniqueKeys } from '../../../storage/catalog/catalog.ts';
import type { Column } from '../../../storage/catalog/objects.ts';
import {
  columnName,
  historyTable,
  liveTable,
  META,
  readKeyFilter,
  readPhysicalTable,
  stateTable,
} from '../../../storage/layout/layout.ts';
import { readCopiedTable } from '../../../storage/layout/sorted-copy.ts';
import { type ColumnNames, readableExpression } from './expressions.ts';

export interface PlanOperator {
  /** Such as `Hash Left Join`. */
  readonly name: string;
  /** What it reads or defines, such as `public.orders` or `history of public.orders`. */
  readonly relation?: string;
  /** Its conditions and keys, by their labels. */
  readonly details: Readonly<Record<string, string>>;
  /** The columns that a scan gives. */
  readonly output?: readonly string[];
  readonly estimatedRows?: number;
  /** If it ran: the rows that it gave, and its own time on all threads together. */
  readonly actual?: { readonly rows: number; readonly ms?: number };
  readonly inputs: readonly PlanOperator[];
}

export interface EnginePlan {
  readonly root: PlanOperator;
  /** If it was profiled: how long the engine took to parse and plan it. */
  readonly planningMs?: number;
}

/** The names that a statement's own text gives. */
export interface WrittenNames {
  /** The user's name for each CTE, by its generated name. */
  readonly ctes?: ReadonlyMap<string, string>;
  readonly aliases?: readonly string[];
  /** The user's names for the columns of a refresh. If `areCertain`, no scanned column goes by one of these above its scan. */
  readonly columns?: { readonly names: ColumnNames; readonly areCertain: boolean };
}

/** An operator as the engine gives it. A plan has `name`, and a profile has `type` and the measures. */
interface EngineOperator {
  readonly name?: string;
  readonly type?: string;
  readonly children?: readonly EngineOperator[];
  readonly extra_info?: Readonly<Record<string, string | readonly string[] | undefined>>;
  readonly intermediate_rows?: number;
  readonly timing?: number;
  readonly row_groups_scanned?: number;
  readonly total_row_groups_to_scan?: number;
}

const PHASES = ['parser', 'planner', 'optimizer', 'physical_planner'] as const;

type Profile = { readonly operator?: readonly EngineOperator[] } & Partial<
  Record<(typeof PHASES)[number], { readonly total_time?: number }>
>;

/** These change no row count, so each is shown as a part of its input, as in Postgres. */
const FOLDED = ['PROJECTION', 'RESULT_COLLECTOR', 'EXPLAIN_ANALYZE'];
const NAMES: Readonly<Record<string, string>> = {
  DUMMY_SCAN: 'Result',
  COLUMN_DATA_SCAN: 'Values Scan',
  EXPRESSION_SCAN: 'Values Scan',
  INOUT_FUNCTION: 'Function Scan',
  HASH_GROUP_BY: 'Hash Aggregate',
  PERFECT_HASH_GROUP_BY: 'Hash Aggregate',
  UNGROUPED_AGGREGATE: 'Aggregate',
  ORDER_BY: 'Sort',
  TOP_N: 'Top-N Sort',
  STREAMING_LIMIT: 'Limit',
  UNION: 'Append',
  IE_JOIN: 'Range Join',
  BLOCKWISE_NL_JOIN: 'Nested Loop Join',
  BATCH_INSERT: 'Insert',
  DELETE_OPERATOR: 'Delete',
  CREATE_TABLE_AS: 'Store',
  BATCH_CREATE_TABLE_AS: 'Store',
};
const WRITERS = ['Insert', 'Update', 'Delete', 'Store'];
/** For each fact of the engine's that holds expressions: our label, and what goes between two of them. */
const EXPRESSIONS = [
  ['Conditions', 'Condition', ' AND '],
  ['Condition', 'Condition', ' AND '],
  ['Filters', 'Filter', ' AND '],
  ['Expression', 'Filter', ' AND '],
  ['Groups', 'Group Key', ', '],
  ['Order By', 'Sort Key', ', '],
] as const;

function typeOf({ name, type }: EngineOperator): string {
  return (type ?? name ?? '').trim();
}

function facts(operator: EngineOperator | undefined, key: string): string[] {
  return [operator?.extra_info?.[key] ?? []].flat().filter(Boolean);
}

function titled(words: string): string {
  return words
    .split('_')
    .map((word) => (word === 'CTE' ? word : word.slice(0, 1) + word.slice(1).toLowerCase()))
    .join(' ');
}

function nameOf(operator: EngineOperator): string {
  const type = typeOf(operator);
  if (facts(operator, 'Function').length > 0) return 'Function Scan';
  const name = NAMES[type] ?? titled(type);
  const [join = 'INNER'] = facts(operator, 'Join Type');
  return join === 'INNER' ? name : name.replace(/Join$/, `${titled(join)} Join`);
}

/** The engine calls every scan sequential until it runs, and then uses an index if the only filter allows. */
function scanName(operator: EngineOperator, catalog: Catalog): string {
  const table = catalog.find(readPhysicalTable(String(facts(operator, 'Table')[0])));
  const [filter, ...others] = facts(operator, 'Filters');
  const id = filter === undefined || others.length > 0 ? undefined : readKeyFilter(filter);
  const usesIndex =
    operator.timing === undefined
      ? isStored(table) && id !== undefined && selectiveColumnIds(table).includes(id)
      : facts(operator, 'Type')[0] === 'Index Scan';
  if (!usesIndex) return 'Seq Scan';
  const all = isStored(table) && id !== undefined ? [...uniqueKeys(table), ...indexesOf(table)] : [];
  const index =
    all.find(({ columnIds }) => String(columnIds) === String(id)) ??
    all.findLast(({ columnIds }) => columnIds.some((each) => each === id));
  return `Index Scan${index ? ` using ${displayName(index.name)}` : ''}`;
}

/** What a scan reads, and those of its columns that the user knows. */
function scanned(operator: EngineOperator, catalog: Catalog): { name: string; columns: readonly Column[] } | undefined {
  const physical = facts(operator, 'Table')[0]?.replaceAll('"', '').split('.').slice(-2).join('.');
  if (physical === undefined) return undefined;
  const copied = catalog.find(readCopiedTable(physical));
  if (isStored(copied)) return { name: `sorted copy of ${catalog.fullName(copied)}`, columns: copied.columns };
  const [id = 0, index = 0] = physical.match(/\d+/g)?.map(Number) ?? [];
  const table = catalog.find(id);
  if (table?.kind === 'table' || table?.kind === 'dynamic table') {
    const [name, { columns }] = [catalog.fullName(table), table];
    if (physical === liveTable(table)) return { name, columns };
    if (physical === historyTable(table)) return { name: `history of ${name}`, columns };
    if (physical === stateTable(id, index)) return { name: `state of ${name}`, columns: [] };
  }
  return { name: Object.values<string>(META).includes(physical) ? 'system records' : 'temporary rows', columns: [] };
}

/**
 * The engine counts no rows for the operators that only pass on those of their inputs. For one that writes it counts the
 * row of its report, so the rows that it was given are shown instead. A merge's actions follow its input.
 */
function rowsOf(operator: EngineOperator, inputs: readonly PlanOperator[]): number {
  const type = typeOf(operator);
  const total = (some: readonly PlanOperator[]): number =>
    some.reduce((sum, { actual }) => sum + (actual?.rows ?? 0), 0);
  if (type === 'CTE') return total(inputs.slice(-1));
  if (type === 'MERGE_INTO') return total(inputs.slice(1));
  return type === 'UNION' || WRITERS.includes(nameOf(operator)) ? total(inputs) : (operator.intermediate_rows ?? 0);
}

/** Merges names. One that stands for two different columns maps to the empty text, and so counts as unknown. */
function merged(pairs: Iterable<readonly [string, string]>): ColumnNames {
  const names = new Map<string, string>();
  for (const [name, column] of pairs) names.set(name, (names.get(name) ?? column) === column ? column : '');
  return names;
}

class PlanReader {
  /** The name shown for each CTE, by the engine's index for it. */
  private readonly ctes = new Map<string | undefined, string>();
  /** The columns that each CTE's scans give. */
  private readonly cteColumns = new Map<string | undefined, ColumnNames>();
  private unnamedCtes = 0;

  constructor(
    private readonly catalog: Catalog,
    private readonly written: WrittenNames,
  ) {}

  /** Gives an operator, and the names under which the columns of the scans below it may appear above it. */
  read(operator: EngineOperator): [PlanOperator, ColumnNames] {
    const [[cte], [defined], [used]] = [
      facts(operator, 'CTE Name'),
      facts(operator, 'Table Index'),
      facts(operator, 'CTE Index'),
    ];
    const written = cte && this.written.ctes?.get(cte);
    if (cte) this.ctes.set(defined, written ? displayName(written) : `subquery ${++this.unnamedCtes}`);
    const below = (operator.children ?? []).map((child, i) => {
      const input = this.read(child);
      if (cte && i === 0) this.cteColumns.set(defined, input[1]);
      return input;
    });
    const inputs = below.map(([input]) => input);
    const ms = operator.timing === undefined ? undefined : operator.timing * 1000;
    const [only] = below;
    if (only && FOLDED.includes(typeOf(operator))) {
      const [{ actual, ...input }, names] = only;
      return [{ ...input, actual: actual && { ...actual, ms: (actual.ms ?? 0) + (ms ?? 0) } }, names];
    }

    const table = scanned(operator, this.catalog);
    const stored = new Map(table?.columns.map((column) => [columnName(column), column.name]));
    const given = facts(operator, 'Projections').flatMap((name) => {
      const column = stored.get(name);
      return column === undefined ? [] : [[name, column] as const];
    });
    const names = merged([
      ...given,
      ...given.map(([, column]) => [column, column] as const),
      ...below.flatMap(([, each]) => [...each]),
      ...((used && this.cteColumns.get(used)) || []),
    ]);
    const aliases = (this.written.aliases ?? []).map((alias) => [alias, alias] as const);
    const { names: own = new Map<string, string>(), areCertain } = this.written.columns ?? {};
    const known = [...names, ...aliases].filter(([name]) => !areCertain || !own.has(name));
    const [estimate] = facts(operator, 'Estimated Cardinality').map(Number);
    const shown: PlanOperator = {
      name: table ? scanName(operator, this.catalog) : nameOf(operator),
      relation:
        table?.name ??
        (cte || used ? this.ctes.get(cte ? defined : used) : facts(operator, 'Function')[0]?.toLowerCase()),
      details: detailsOf(operator, table ? stored : merged([...known, ...own])),
      output: given.length > 0 ? given.map(([, column]) => displayName(column)) : undefined,
      estimatedRows: estimate || undefined,
      actual: ms === undefined ? undefined : { rows: rowsOf(operator, inputs), ms },
      inputs,
    };
    return [shown, names];
  }
}

function detailsOf(operator: EngineOperator, names: ColumnNames): PlanOperator['details'] {
  const [input, other] = operator.children ?? [];
  // `#0` is the first column of the input.
  const projected = input && !other && typeOf(input) === 'PROJECTION' ? facts(input, 'Projections') : [];
  const readable = (text: string): string =>
    readableExpression(
      text.replace(/^#(\d+)(?= |$)/, (position, place: string) => projected[Number(place)] ?? position),
      names,
    );
  const details: Record<string, string> = {};
  for (const [key, label, separator] of EXPRESSIONS) {
    const texts = facts(operator, key).map(readable);
    if (texts.length > 0) details[label] = texts.join(separator);
  }
  const { row_groups_scanned: read = 0, total_row_groups_to_scan: all = 0 } = operator;
  return all > 1 ? { ...details, 'Row Groups': `${read} of ${all}` } : details;
}

/**
 * Reads what `EXPLAIN (FORMAT JSON)` or `EXPLAIN (ANALYZE, FORMAT JSON)` gave for any statement, or its profile. The
 * caller must check that its reader may know all the rows that are scanned.
 */
export function readPlan(json: string, catalog: Catalog, written: WrittenNames = {}): EnginePlan {
  const parsed = JSON.parse(json) as EngineOperator[] | Profile;
  const [first] = Array.isArray(parsed) ? parsed : (parsed.operator ?? []);
  // The engine keeps no profile of a statement whose rows were all known when it was planned.
  if (!first) return { root: { name: 'Values Scan', details: {}, inputs: [] } };
  const [root] = new PlanReader(catalog, written).read(first);
  if (Array.isArray(parsed)) return { root };
  return { root, planningMs: PHASES.reduce((sum, phase) => sum + (parsed[phase]?.total_time ?? 0) * 1000, 0) };
}
