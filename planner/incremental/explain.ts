/** A plan in words, and on request the SQL that it would run. */

import { present } from '../../parser/error.ts';
import { type Catalog, columnById } from '../../storage/catalog/catalog.ts';
import type { DynamicTable, StoredTable } from '../../storage/catalog/objects.ts';
import type { ChangeWindow } from '../../storage/layout/feed.ts';
import { columnName } from '../../storage/layout/layout.ts';
import { columnsOf, inputsOf } from './algebra.ts';
import type { DeltaOperator, RefreshRun } from './operator.ts';
import { fullRefresh, type IncrementalPlan, incrementalRefresh, type RefreshPlan } from './refresh.ts';

/** `verbose` names each state table, as the SQL does. */
function outline(operator: DeltaOperator, inPlace: DeltaOperator | undefined, verbose: boolean, depth = 1): string[] {
  const place = operator === inPlace ? 'the table itself' : verbose ? operator.state?.table : 'a hidden table';
  return [
    `${'  '.repeat(depth)}${operator.strategy}${operator.state ? ` [state in ${place}]` : ''}`,
    ...operator.inputs.flatMap((input) => outline(input, inPlace, verbose, depth + 1)),
  ];
}

export function onOneLine(sql: string): string {
  return sql.replace(/\n\s*/g, ' ');
}

/** The SQL is for a refresh in which write 1 has added and removed rows in every source, and the refresh is write 2. */
function sqlLines(
  table: DynamicTable,
  plan: RefreshPlan,
  incremental: IncrementalPlan | undefined,
  sources: readonly StoredTable[],
): string[] {
  const changed = { low: 1, high: 1, members: '1', inserted: 1, deleted: 1 };
  let temps = 0;
  const run: RefreshRun = {
    writeId: 2,
    tempName: () => `temp${++temps}`,
    window: (id): ChangeWindow => ({ table: present(sources.find((source) => source.id === id)), changed }),
    clock: { now: Date.now(), before: Date.now() - 1000 },
    isSmall: () => false,
    hasSmallSources: false,
    mayOverwrite: false,
  };
  const steps = incremental
    ? incrementalRefresh(table, incremental, run)
    : fullRefresh(table, plan, undefined, true, run);
  const statements: string[] = [];
  // Every step is told that it found a row, so that none is skipped.
  for (let step = steps.next(); !step.done; step = steps.next([{ Count: 1, total: 1, n: 1 }])) {
    const { value } = step;
    const sql = typeof value === 'string' ? value : 'tally' in value ? value.tally : undefined;
    statements.push(`  ${statements.length + 1}. ${onOneLine(present(sql, 'the SQL of a step'))}`);
  }
  return ['SQL, when every source has gained and lost rows:', ...statements];
}

export function explainRefresh(
  table: DynamicTable,
  plan: RefreshPlan,
  incremental: IncrementalPlan | undefined,
  sources: readonly StoredTable[],
  verbose: boolean,
): string[] {
  const reason = typeof plan.incremental === 'string' ? `the query uses ${plan.incremental}` : 'REFRESH_MODE is FULL';
  const mode = !incremental
    ? `FULL, because ${reason}`
    : table.refreshMode === 'AUTO'
      ? 'INCREMENTAL, unless so much has changed that FULL is quicker'
      : 'INCREMENTAL';
  return [
    `Mode: ${mode}`,
    ...(incremental ? ['Operators:', ...outline(incremental.root, incremental.inPlace?.operator, verbose)] : []),
    ...(verbose ? sqlLines(table, plan, incremental, sources) : []),
  ];
}

/** The user's name for each column of a refresh's SQL that is a source's column, or becomes one of the table's. */
export function columnLabels(table: DynamicTable, { incremental }: RefreshPlan, catalog: Catalog): Map<string, string> {
  const labels = new Map(table.columns.map((column) => [columnName(column), column.name]));
  if (typeof incremental === 'string') return labels;
  const label = (name: string, given: string | undefined): void => {
    if (given !== undefined && !labels.has(name)) labels.set(name, given);
  };
  // A set also visits what is added to it meanwhile, so each node comes after one that reads it.
  const nodes = new Set([incremental.rel]);
  for (const rel of nodes) for (const input of inputsOf(rel)) nodes.add(input);
  const copies = [...nodes].flatMap((rel) =>
    rel.kind === 'project'
      ? rel.outputs.flatMap(({ name, expr }) => (expr.kind === 'column' ? { name, of: String(expr.path) } : []))
      : [],
  );
  for (const rel of nodes)
    if (rel.kind === 'scan')
      for (const { id, name } of rel.columns) label(name, columnById(catalog.stored(rel.tableId), id).name);
  for (const { name, of } of copies.toReversed()) label(name, labels.get(of));
  for (const [i, name] of columnsOf(incremental.rel).entries()) label(name, table.columns[i]?.name);
  for (const { name, of } of copies) label(of, labels.get(name));
  return labels;
}
