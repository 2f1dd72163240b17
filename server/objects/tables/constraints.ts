/** Adding and dropping the keys and checks of a table that may have rows. */

import { SqlError } from '../../../parser/error.ts';
import type { Constraint } from '../../../parser/tree/ddl.ts';
import { keyConstraints } from '../../../storage/catalog/catalog.ts';
import type { Check, Table } from '../../../storage/catalog/objects.ts';
import { liveTable, rebuildLive } from '../../../storage/layout/layout.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import { inUserTerms } from '../../execution/constraint-errors.ts';
import { checkKeyUnused } from '../ddl/dependents.ts';
import { definitionBinder } from '../ddl/stored-expressions.ts';
import type { DdlContext } from '../object-type.ts';
import { withConstraint } from './definitions.ts';

/** Runs SQL that gives the physical table the shape of `changed`. */
export async function reshape({ transaction }: DdlContext, changed: Table, sql: string): Promise<void> {
  transaction.requireCurrent(changed.id);
  await transaction.run(sql).catch((error: unknown) => {
    throw inUserTerms(error, transaction.catalog.with(new Map([[changed.id, changed]])), changed);
  });
}

export async function validate({ transaction }: DdlContext, table: Table, { name, sql }: Check): Promise<void> {
  transaction.requireCurrent(table.id);
  const broken = await transaction.rows(`SELECT 1 FROM ${liveTable(table)} WHERE NOT (${sql}) LIMIT 1`);
  if (broken.length > 0)
    throw new SqlError(
      'check_violation',
      `check constraint "${name}" of relation "${table.name}" is violated by some row`,
    );
}

export async function addConstraint(context: DdlContext, table: Table, constraint: Constraint): Promise<Table> {
  const { catalog } = context.transaction;
  const changed = await withConstraint(definitionBinder(context, catalog), table, constraint);
  if (constraint.kind === 'primary key') checkKeyUnused(context, table);
  const check = constraint.kind === 'check' ? changed.checks?.at(-1) : undefined;
  await (check ? validate(context, changed, check) : reshape(context, changed, rebuildLive(changed)));
  return changed;
}

export async function dropConstraint(context: DdlContext, table: Table, name: string, lenient = false): Promise<Table> {
  const others = <T extends { readonly name: string }>(all?: readonly T[]): T[] | undefined =>
    all?.filter((each) => each.name !== name);
  if (table.checks?.some((check) => check.name === name)) return { ...table, checks: others(table.checks) };
  const key = keyConstraints(table).find((each) => each.name === name);
  if (!key) {
    const message = `constraint "${name}" of relation "${table.name}" does not exist`;
    if (!lenient) throw new SqlError('undefined_object', message);
    context.notice(`${message}, skipping`);
    return table;
  }
  const isPrimary = !table.uniques?.includes(key);
  if (isPrimary) checkKeyUnused(context, table);
  const changed = isPrimary ? { ...table, key: [], keyName: undefined } : { ...table, uniques: others(table.uniques) };
  await reshape(context, changed, rebuildLive(changed));
  return changed;
}

/** Hands a table to a mirror, or takes it back. Its key is enforced here only while it is not mirrored. */
export async function setMirroring(context: DdlContext, table: Table, mirror: Table['mirror']): Promise<void> {
  const changed = { ...table, mirror, modifiedAt: Date.now() };
  await context.transaction.prepare(() => ({ locks: [redefining(table)] }));
  if (table.key.length > 0) await reshape(context, changed, rebuildLive(changed));
  context.transaction.define(table.id, changed);
}
