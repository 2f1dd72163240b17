/** EXPLAIN ANALYZE of a refresh: runs a manual refresh, and reports its work in the user's names. */

import { present } from '../../../parser/error.ts';
import { printQuery } from '../../../parser/printing/printer.ts';
import { quoteText } from '../../../parser/quote.ts';
import type { ExplainOptions } from '../../../parser/tree/statement.ts';
import type { AccessControl } from '../../../planner/catalog/access-control.ts';
import { columnLabels, onOneLine } from '../../../planner/incremental/explain.ts';
import type { DynamicTable } from '../../../storage/catalog/objects.ts';
import { liveTable } from '../../../storage/layout/layout.ts';
import { allRuns, type RunEntry } from '../../../storage/layout/log-entries.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { Completion } from '../../execution/context.ts';
import { mayInspectTable, PLAN_HIDDEN, planRows, writtenNames } from '../../execution/explain.ts';
import { formatResult, planLines, planObject, rounded, type Summary } from '../../execution/plans/formats.ts';
import { type PlanOperator, readPlan } from '../../execution/plans/operators.ts';
import { type ProfiledStatement, type RefreshAttempt, RefreshProfile } from './refresh-profile.ts';
import type { Refresher } from './refresher.ts';

interface StatementReport {
  readonly purpose: string;
  readonly ms?: number;
  readonly sql?: string;
  readonly root?: PlanOperator;
}

interface RefreshReport {
  readonly run: RunEntry;
  readonly sources: readonly { readonly name: string; readonly inserted: number; readonly deleted: number }[];
  /** Undefined if the reader may not see them. */
  readonly statements?: readonly StatementReport[];
}

function purposeOf({ sql, stage }: ProfiledStatement, table: DynamicTable, name: string): string {
  if (!stage) return `prepare ${name}`;
  const writes = ['INSERT INTO', 'DELETE FROM', 'MERGE INTO'].some((verb) =>
    sql.includes(`${verb} ${liveTable(table)} `),
  );
  if (stage === 'result') return `${writes ? 'write' : 'find the changes to'} ${name}`;
  const [operator] = stage.strategy.split(':');
  return writes ? `${operator}, and write ${name}` : present(operator);
}

function reportOf(
  { transaction: { catalog, runs }, plan, windows, knowsChanges, statements }: RefreshAttempt,
  table: DynamicTable,
  reader: AccessControl,
  { verbose, timing }: ExplainOptions,
): RefreshReport {
  const run = present(runs.find(({ objectId }) => objectId === table.id));
  // A FULL refresh reads a table's history only to undo writes that came after its snapshot.
  const open = [...windows.values()].filter((window) =>
    mayInspectTable(window.table, run.mode === 'INCREMENTAL' || !!window.later?.deleted, reader),
  );
  const sources = (knowsChanges ? open : []).map(({ table: source, changed }) => ({
    name: catalog.fullName(source),
    inserted: changed?.inserted ?? 0,
    deleted: changed?.deleted ?? 0,
  }));
  // Even the SQL that ran, and how many statements there were, depend on the rows that were read.
  if (open.length < windows.size) return { run, sources };
  const columns = { names: columnLabels(table, plan, catalog), areCertain: run.mode === 'INCREMENTAL' };
  const names = { ...writtenNames(plan.bound.query, plan.bound.cteNames), columns };
  return {
    run,
    sources,
    statements: statements.map((statement) => ({
      purpose: purposeOf(statement, table, catalog.fullName(table)),
      ms: timing ? rounded(statement.ms) : undefined,
      sql: verbose ? onOneLine(statement.sql) : undefined,
      root: statement.stage && statement.profile ? readPlan(statement.profile, catalog, names).root : undefined,
    })),
  };
}

function reportLines({ run, sources, statements }: RefreshReport, options: ExplainOptions): string[] {
  const work = statements?.flatMap(({ purpose, ms, sql, root }, i) => [
    `Statement ${i + 1}: ${purpose}${ms === undefined ? '' : `  (time=${ms.toFixed(3)} ms)`}`,
    ...(sql ? [`  SQL: ${sql}`] : []),
    ...(root ? planLines(root, options, 1) : []),
  ]);
  return [
    `Mode: ${run.mode}`,
    `Reason: ${run.reason}`,
    ...sources.map(({ name, inserted, deleted }) => `Source ${name}: ${inserted} inserted, ${deleted} deleted`),
    ...(run.remoteIds ? [`Trino Queries: ${run.remoteIds}`] : []),
    ...(work ?? Object.entries(PLAN_HIDDEN).map((note) => note.join(': '))),
    `Rows Inserted: ${run.inserted}`,
    `Rows Deleted: ${run.deleted}`,
  ];
}

function reportFields({ run, sources, statements }: RefreshReport, options: ExplainOptions): object {
  const work = statements?.map(({ purpose, ms, sql, root }) => ({
    Purpose: purpose,
    Time: ms,
    SQL: sql,
    Plan: root && planObject(root, options),
  }));
  return {
    Mode: run.mode,
    Reason: run.reason,
    Sources: sources.map(({ name, inserted, deleted }) => ({
      'Relation Name': name,
      'Rows Inserted': inserted,
      'Rows Deleted': deleted,
    })),
    'Trino Queries': run.remoteIds,
    ...(work ? { Statements: work } : PLAN_HIDDEN),
    'Rows Inserted': run.inserted,
    'Rows Deleted': run.deleted,
  };
}

/** Only the history knows when a run's commit ended. It forgets the runs of a table that has been dropped since. */
async function timesOf(store: Store, { id, objectId, startedAt, waitedMs = 0, ranMs = 0 }: RunEntry): Promise<Summary> {
  const [row] = await store.rows(
    `SELECT epoch_ms(end_time) AS ended FROM (${allRuns(store.head)}) WHERE object_id = ${objectId} AND run_id = ${quoteText(id)}`,
  );
  return {
    'Waiting Time': waitedMs,
    'Running Time': ranMs,
    ...(row && { 'Committing Time': Number(row.ended) - startedAt - ranMs }),
  };
}

/** The caller must have checked that `reader` owns the table. */
export async function analyzeRefresh(
  refresher: Refresher,
  table: DynamicTable,
  reader: AccessControl,
  options: ExplainOptions,
  signal: AbortSignal,
): Promise<Completion> {
  const profile = new RefreshProfile();
  await refresher.refresh(table, signal, profile);
  const report = reportOf(profile.attempt, table, reader, options);
  const times = await timesOf(refresher.store, report.run);
  const lines = formatResult(reportLines(report, options), reportFields(report, options), times, options);
  return { tag: 'EXPLAIN', rows: printQuery(planRows(lines, options.format)) };
}
