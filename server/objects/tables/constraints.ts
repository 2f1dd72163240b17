/** Adding and dropping the keys and checks of a table that may have rows. */
import { SqlError } from '../../../parser/error.ts';
import type { Constraint } from '../../../parser/tree/ddl.ts';
import { type Catalog, uniqueKeys } from '../../../storage/catalog/catalog.ts';
import type { Check, Table } from '../../../storage/catalog/objects.ts';
import { liveTable, rebuildLive } from '../../../storage/layout/layout.ts';
import { inUserTerms } from '../../execution/constraint-errors.ts';
import type { StatementContext } from '../../execution/context.ts';
import { stillNeeded } from '../ddl/create.ts';
import { definitionBinder } from '../ddl/stored-expressions.ts';
import { withConstraint } from './definitions.ts';

/** Runs SQL that gives the physical table the shape of `changed`. */
export async function reshape({ transaction }: StatementContext, changed: Table, sql: string): Promise<void> {
  transaction.requireCurrent(changed.id);
  await transaction.run(sql).catch((error: unknown) => {
    throw inUserTerms(error, transaction.catalog.with(new Map([[changed.id, changed]])), changed);
  });
}

export async function validate({ transaction }: StatementContext, table: Table, { name, sql }: Check): Promise<void> {
  transaction.requireCurrent(table.id);
  const broken = await transaction.rows(`SELECT 1 FROM ${liveTable(table)} WHERE NOT (${sql}) LIMIT 1`);
  if (broken.length > 0)
    throw new SqlError(
      'check_violation',
      `check constraint "${name}" of relation "${table.name}" is violated by some row`,
    );
}

/** Streams pair their rows by the primary key, and refresh plans count on it. */
export function checkKeyUnused(catalog: Catalog, table: Table): void {
  const users = [...catalog.allDependents(table.id)].filter(
    ({ kind }) => kind === 'stream' || kind === 'sink' || kind === 'dynamic table',
  );
  if (users.length > 0)
    throw stillNeeded(catalog, `change the primary key of ${catalog.fullName(table)}`, users, 'Drop those first.');
}

export async function addConstraint(context: StatementContext, table: Table, constraint: Constraint): Promise<Table> {
  const { catalog } = context.transaction;
  const changed = await withConstraint(definitionBinder(context, catalog), table, constraint);
  if (constraint.kind === 'primary key') checkKeyUnused(catalog, table);
  const check = constraint.kind === 'check' ? changed.checks?.at(-1) : undefined;
  await (check ? validate(context, changed, check) : reshape(context, changed, rebuildLive(changed)));
  return changed;
}

export async function dropConstraint(
  context: StatementContext,
  table: Table,
  name: string,
  lenient = false,
): Promise<Table> {
  const others = <T extends { readonly name: string }>(all?: readonly T[]): T[] | undefined =>
    all?.filter((each) => each.name !== name);
  if (table.checks?.some((check) => check.name === name)) return { ...table, checks: others(table.checks) };
  const key = uniqueKeys(table).find((each) => each.name === name);
  if (!key) {
    const message = `constraint "${name}" of relation "${table.name}" does not exist`;
    if (!lenient) throw new SqlError('undefined_object', message);
    context.notice(`${message}, skipping`);
    return table;
  }
  const isPrimary = !table.uniques?.includes(key);
  if (isPrimary) checkKeyUnused(context.transaction.catalog, table);
  const changed = isPrimary ? { ...table, key: [], keyName: undefined } : { ...table, uniques: others(table.uniques) };
  await reshape(context, changed, rebuildLive(changed));
  return changed;
}
