/** What the lowerings of INSERT, UPDATE, DELETE and MERGE share. Each becomes appends and moves to history. */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { PRIVATE } from '../../parser/quote.ts';
import { column } from '../../parser/tree/build.ts';
import type { Assignment, DmlTarget } from '../../parser/tree/dml.ts';
import type { Expr, Query, Relation, TypedColumn } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import type { Table } from '../../storage/catalog/objects.ts';
import { BORN, columnNames, liveTable, ROW, rowLockName } from '../../storage/layout/layout.ts';
import type { Binder } from '../binder/binder.ts';
import type { LockStep, Steps } from '../relations/steps.ts';
import { assigned, isDefault, namedColumns } from './columns.ts';

export interface WriteRun {
  readonly writeId: number;
  readonly tempName: () => string;
  /** Prints a bound query against the stored tables. */
  readonly print: (query: Query) => string;
}

export interface WriteOutcome {
  /** The count for the command tag. */
  readonly rows: number;
  readonly inserted: number;
  readonly deleted: number;
  /** Stream rows that a MERGE consumed without any clause applying. */
  readonly unhandled?: number;
}

export interface WritePlan {
  readonly table: Table;
  /** Its bound queries, from which the types of parameters can be inferred. */
  readonly queries: readonly Query[];
  /** The query of its RETURNING, which is to be printed once the steps have run. */
  readonly returning?: Query;
  steps(run: WriteRun): Steps<WriteOutcome>;
}

/** An internal column, under a name that none of the columns `beside` it has. */
export function privateColumn(purpose: string, beside: readonly TypedColumn[]): TypedColumn {
  let name = PRIVATE + purpose;
  while (beside.some((each) => each.name.toLowerCase() === name)) name += '_';
  return { name, type: 'BIGINT' };
}

interface TargetRows {
  readonly relation: Relation;
  /** References to the table's columns, and to each row's identity. */
  readonly values: readonly Expr[];
  readonly identity: readonly Expr[];
}

/** The target as a FROM item whose rows also show their identity. */
export function targetRows(
  binder: Binder,
  table: Table,
  target: DmlTarget,
  from: () => string = () => liveTable(table),
): TargetRows {
  const alias = target.alias ?? table.name;
  // A fork holds rows of main's past, which the role may not have been granted.
  if (table.fork)
    binder.sources.push({ kind: 'table', table, columnIds: [], since: binder.context.access.readsSince(table) });
  const identity = [privateColumn('born', table.columns), privateColumn('row', table.columns)];
  const sql = (): string => `SELECT ${columnNames(table.columns)}, ${BORN}, ${ROW} FROM ${from()}`;
  return {
    relation: binder.relation({ kind: 'supplied', sql }, alias, [...table.columns, ...identity]),
    values: table.columns.map(({ name }) => column(alias, name)),
    identity: identity.map(({ name }) => column(alias, name)),
  };
}

/** The new value of every column under a SET list. */
export function newValues(table: Table, assignments: readonly Assignment[], current: readonly Expr[]): Promise<Expr[]> {
  const changed = namedColumns(
    table,
    assignments.map((assignment) => assignment.column),
  );
  for (const [i, { name, numbering }] of changed.entries()) {
    const assignment = present(assignments[i]);
    const { at } = assignment.column;
    if (numbering && isDefault(assignment.value))
      throw unsupported('updating a serial or identity column to DEFAULT', { at });
    if (numbering?.form === 'always')
      throw new SqlError('generated_always', `column "${name}" can only be updated to DEFAULT`, { at });
  }
  return mapInTurn(table.columns, (each, i) => assigned(each, assignments[changed.indexOf(each)]?.value ?? current[i]));
}

/** The step that locks the rows whose identities a query gives. */
export function lockingRows(identities: string): LockStep {
  return {
    lock: 'rows',
    query: `SELECT ${rowLockName('born', 'ordinal')} AS name FROM (${identities}) AS chosen(born, ordinal)`,
  };
}

/** SQL for the name of a key's lock, or NULL if any of its values is. Keys that share a name merely take turns. */
export function keyLockName(values: readonly string[]): string {
  return `CASE WHEN ${values.map((value) => `${value} IS NOT NULL`).join(' AND ')} THEN CAST(hash(${values.join(', ')}) AS VARCHAR) END`;
}
