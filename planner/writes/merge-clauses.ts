/** The clauses of a MERGE, with their stars spelled out. */

import { SqlError } from '../../parser/error.ts';
import { column, form, NULL, number, TRUE } from '../../parser/tree/build.ts';
import type { MergeAction, MergeClause } from '../../parser/tree/dml.ts';
import type { Expr, TypedColumn } from '../../parser/tree/query.ts';
import type { Privilege, Table } from '../../storage/catalog/objects.ts';
import { oneValue } from '../binder/functions.ts';

type ExpandedAction = Exclude<MergeAction, { kind: 'update all' | 'insert all' }>;
export type ExpandedClause = Omit<MergeClause, 'action'> & { readonly action: ExpandedAction };

export function privilegesFor({ action: { kind } }: MergeClause): Privilege[] {
  return kind === 'nothing' ? [] : [kind === 'delete' ? 'DELETE' : kind.startsWith('insert') ? 'INSERT' : 'UPDATE'];
}

/** Expands a star: each column takes the source column of its name. Only a serial or identity column may lack one. */
export function expandStars(
  { action, ...clause }: MergeClause,
  table: Table,
  alias: string,
  source: readonly TypedColumn[],
): ExpandedClause {
  if (!('at' in action)) return { ...clause, action };
  const { at } = action;
  const has = (name: string): boolean => source.some((each) => each.name === name);
  const missing = table.columns.find(({ name, numbering }) => !has(name) && !numbering);
  if (missing)
    throw new SqlError('undefined_column', `the source has no column "${missing.name}" for the star to take`, {
      at,
      hint: 'Name the columns instead.',
    });
  const columns = table.columns.filter(({ name }) => has(name)).map(({ name }) => ({ name, at }));
  const values = columns.map(({ name }) => column(alias, name));
  if (action.kind === 'insert all') return { ...clause, action: { kind: 'insert', columns, values } };
  return {
    ...clause,
    action: { kind: 'update', assignments: columns.map((each) => ({ column: each, value: column(alias, each.name) })) },
  };
}

export function expressionsOf({ condition, action }: ExpandedClause): Expr[] {
  const test = condition ?? TRUE;
  if (action.kind === 'insert') return [...action.values, test];
  return action.kind === 'update' ? [...action.assignments.map(({ value }) => value), test] : [test];
}

/** The number of the first clause for such rows whose condition holds, or NULL. */
export function chooseClause(clauses: readonly ExpandedClause[], rows: ExpandedClause['rows']): Expr {
  const cases = clauses.flatMap((clause, i) =>
    clause.rows === rows ? [oneValue(clause.condition ?? TRUE), number(i)] : [],
  );
  return { kind: 'cast', operand: cases.length > 0 ? form('CASE', ...cases, NULL) : NULL, type: 'BIGINT' };
}
