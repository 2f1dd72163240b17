/** A dynamic table's plan: how to refresh it in full and, where its query allows, incrementally. */

import { createHash } from 'node:crypto';
import { failedWith, present, SqlError } from '../../parser/error.ts';
import { printQuery } from '../../parser/printing/printer.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { engineType } from '../../parser/syntax/types.ts';
import type { Query, TypedColumn } from '../../parser/tree/query.ts';
import type { DynamicTable } from '../../storage/catalog/objects.ts';
import { rowsNow } from '../../storage/layout/feed.ts';
import { columnNames, findStateTables, liveTable, stateTable } from '../../storage/layout/layout.ts';
import type { Binder } from '../binder/binder.ts';
import type { Computation } from '../expressions/overflow.ts';
import { retyped } from '../postgres/values/common-types.ts';
import type { RelationSource } from '../relations/sources.ts';
import type { Steps } from '../relations/steps.ts';
import { columnsOf, NotIncremental, type Rel } from './algebra.ts';
import { applyChange, NOTHING, type RowCounts } from './apply.ts';
import { uniqueKey } from './build.ts';
import { allOperators, buildState, compile, propagate } from './compile.ts';
import { buildInPlace, type InPlacePlan, InPlaceTable, planInPlace, refreshInPlace } from './in-place.ts';
import { isTime } from './keys.ts';
import { findVolatile, lower } from './lowering/lower.ts';
import { type DeltaOperator, hasChanged, type OperatorState, type RefreshRun } from './operator.ts';
import { overwrite } from './overwrite.ts';
import { shapeOf } from './shapes.ts';
import { treeSql } from './sql.ts';

export interface IncrementalPlan {
  readonly rel: Rel;
  readonly root: DeltaOperator;
  /** Set if the last operator keeps its state in the dynamic table itself. */
  readonly inPlace?: InPlacePlan;
  /** The state that has tables of its own. */
  readonly states: readonly OperatorState[];
  /** A hash of the plan. It differs whenever the state tables would, so that stale state is rebuilt. */
  readonly signature: string;
  /** Indexes of the result columns that identify a row. */
  readonly key: readonly number[];
  /**
   * For DISTINCT aggregates grouped by time: a plan that keeps no count for each value, and reads the changed groups
   * again. It is quicker and far smaller while changes fall in a few recent groups.
   */
  readonly light?: IncrementalPlan;
}

export interface RefreshPlan {
  readonly columns: readonly TypedColumn[];
  readonly sourceIds: readonly number[];
  /** Whether the result can change while the sources do not. */
  readonly volatile: boolean;
  /** The plan, or the construct that prevents one. */
  readonly incremental: IncrementalPlan | string;
  /** The query as written, over the ends of the windows. */
  readonly query: (run: RefreshRun) => string;
  readonly bound: {
    readonly query: Query;
    readonly sources: readonly RelationSource[];
    readonly computations: readonly Computation[];
    readonly cteNames: ReadonlyMap<string, string>;
  };
}

function statesOf(root: DeltaOperator): OperatorState[] {
  return allOperators(root).flatMap(({ state }) => state ?? []);
}

async function incrementalPlan(
  { context: { describe, catalog } }: Binder,
  rel: Rel,
  tableId: number,
): Promise<IncrementalPlan> {
  const root = await compile(
    rel,
    describe,
    (index) => stateTable(tableId, index),
    (id) => catalog.fullName(catalog.stored(id)),
  );
  const inPlace = await planInPlace(rel, root, describe);
  const states = statesOf(root).filter((state) => state !== inPlace?.operator.state);
  const text = JSON.stringify([
    treeSql(rel, (node) => (node.kind === 'scan' ? JSON.stringify(node) : undefined)),
    statesOf(root).map((state) => [state.table, state.fill('')]),
    inPlace?.columns,
  ]);
  const key = uniqueKey(rel)?.map((name) => columnsOf(rel).indexOf(name)) ?? [];
  return { rel, root, key, states, inPlace, signature: createHash('sha256').update(text).digest('hex').slice(0, 16) };
}

async function planIncremental(
  binder: Binder,
  query: Query,
  columns: readonly TypedColumn[],
  tableId: number,
): Promise<IncrementalPlan | string> {
  try {
    const { plain, counted } = lower(query, binder.sources, await functionTraits());
    const planned = await binder.context.describe(shapeOf(counted));
    if (planned.length !== columns.length || planned.some(({ type }, i) => type !== columns[i]?.type))
      return 'an expression whose type depends on its place';
    const general = await incrementalPlan(binder, counted, tableId);
    const light = statesOf(general.root).length > 1 ? await incrementalPlan(binder, plain, tableId) : general;
    const [only, ...others] = statesOf(light.root);
    return light !== general && others.length === 0 && only?.keys.some(isTime) ? { ...general, light } : general;
  } catch (error) {
    if (error instanceof NotIncremental) return error.message;
    if (!(error instanceof SqlError) || failedWith(error, 'out_of_memory', 'crash_shutdown')) throw error;
    return `a form that could not be planned (${error.message})`;
  }
}

/** `stored` has an existing table's columns. It keeps their types, even if a later release would infer others. */
export async function planRefresh(
  binder: Binder,
  bound: Query,
  tableId: number,
  stored: readonly TypedColumn[] = [],
): Promise<RefreshPlan> {
  const tables = binder.sources.map((source) => {
    if (source.kind === 'table') return source;
    const what =
      source.kind === 'stream' ? 'a stream' : source.kind === 'past' ? 'a table AS OF a past moment' : 'a system view';
    throw new SqlError('invalid_object_definition', `a dynamic table cannot read ${what}`, {
      hint: 'It reads tables, views and other dynamic tables.',
    });
  });
  const query = retyped(
    bound,
    await binder.columnsOf(bound),
    stored.map(({ type }) => engineType(type)),
  );
  const columns = await binder.columnsOf(query);
  return {
    columns,
    bound: {
      query,
      sources: binder.sources,
      computations: binder.context.computations ?? [],
      cteNames: binder.cteNames,
    },
    sourceIds: [...new Set(tables.map((source) => source.table.id))],
    volatile: findVolatile(query, await functionTraits(), true) !== undefined,
    incremental: await planIncremental(binder, query, columns, tableId),
    query: (run) =>
      printQuery(query, {
        scan({ slot }) {
          const { table, columnIds } = present(tables[slot]);
          return rowsNow(run.window(table.id), columnNames(columnIds.map((id) => ({ id }))));
        },
      }),
  };
}

export function* dropState(tableId: number): Steps<void> {
  for (const { name } of yield findStateTables(tableId)) yield `DROP TABLE ${name}`;
}

/**
 * Computes everything again. With `incremental`, it also builds the state from which later refreshes go on. `keyed`
 * says that the rows now in the table obey its key, as they do unless its query has just been replaced.
 */
export function* fullRefresh(
  table: DynamicTable,
  plan: RefreshPlan,
  incremental: IncrementalPlan | undefined,
  keyed: boolean,
  run: RefreshRun,
): Steps<RowCounts> {
  const [any] = yield `SELECT 1 FROM ${liveTable(table)} LIMIT 1`;
  if (incremental?.inPlace)
    return yield* buildInPlace(table, incremental.inPlace, !any ? 'none' : keyed ? 'keyed' : 'any', run);
  const built = incremental && (yield* buildState(incremental.root, run));
  const added = run.fetched?.get('result') ?? built ?? plan.query(run);
  return yield* applyChange(
    table,
    { added, removed: any && `SELECT ${columnNames(table.columns)} FROM ${liveTable(table)}` },
    keyed,
    run,
  );
}

export function* incrementalRefresh(
  table: DynamicTable,
  { root, inPlace }: IncrementalPlan,
  run: RefreshRun,
): Steps<RowCounts> {
  if (!inPlace) return yield* applyChange(table, yield* propagate(root, run), true, run);
  const input = yield* propagate(present(inPlace.operator.inputs[0]), run);
  if (!hasChanged(input)) return NOTHING;
  run.onStage?.(inPlace.operator);
  const layout = new InPlaceTable(table, inPlace);
  return (run.mayOverwrite && (yield* overwrite(layout, input, run))) || (yield* refreshInPlace(layout, input, run));
}
