/** Binds the SQL that a definition keeps. */

import { unsupported } from '../../../parser/error.ts';
import { emptyRows, printExpr } from '../../../parser/printing/printer.ts';
import { form, select } from '../../../parser/tree/build.ts';
import type { Expr, Select } from '../../../parser/tree/query.ts';
import { Binder } from '../../../planner/binder/binder.ts';
import { oneValue } from '../../../planner/binder/functions.ts';
import { overOwnColumns } from '../../../planner/writes/columns.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Check, Table } from '../../../storage/catalog/objects.ts';
import type { StatementContext } from '../../execution/context.ts';

/**
 * A stored query outlives the statement, so it can hold no parameters and no table name inside a string. `detachedAs`
 * names what is being defined, if that will run in no session.
 */
export function definitionBinder(statement: StatementContext, catalog: Catalog, detachedAs?: string): Binder {
  const { context } = statement.binder(catalog);
  return new Binder({
    ...context,
    facts: { ...context.facts, configure: undefined, detached: detachedAs },
    isStored: true,
    parameters: [],
    systemFunction: undefined,
    scan: undefined,
    streamVersion: undefined,
  });
}

/** The SQL, over the physical table, of an expression that may read only its own row. `what` names it in errors. */
export async function rowExpression(
  binder: Binder,
  table: Pick<Table, 'name' | 'columns'>,
  expr: Expr,
  what: string,
): Promise<Omit<Check, 'name' | 'text'>> {
  const rows = binder.relation({ kind: 'supplied', sql: () => emptyRows(table.columns) }, table.name, table.columns);
  const query = (await binder.query(select([oneValue(expr)], rows))) as Select;
  const [item] = query.items;
  const own = item && overOwnColumns(table, table.name, item.expr);
  await binder.columnsOf(query);
  if (!own) throw unsupported(`a subquery in ${what}`);
  await binder.columnsOf(select([item.expr], rows, form('IS NULL', item.expr)));
  const canTry = await binder.columnsOf(select([form('TRY', item.expr)], rows)).then(
    () => true,
    () => false,
  );
  return { sql: printExpr(own.expr), columnIds: own.columnIds, canTry };
}
