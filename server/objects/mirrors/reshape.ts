/** Gives a mirrored table the columns and the key of its source, in the transaction that then brings its rows in line. */

import { present } from '../../../parser/error.ts';
import { NULL } from '../../../parser/tree/build.ts';
import { type MirroredColumn, mirroredColumns } from '../../../planner/mirrors/columns.ts';
import { deleteAll } from '../../../planner/mirrors/writes.ts';
import { isWidening } from '../../../planner/writes/retype.ts';
import type { MirroredTable } from '../../../storage/catalog/catalog.ts';
import type { SourceTable } from '../../../storage/catalog/mirrors.ts';
import type { Column, Table } from '../../../storage/catalog/objects.ts';
import { rebuildLive } from '../../../storage/layout/layout.ts';
import { runSteps } from '../../execution/run-steps.ts';
import { checkKeyShapes, checkKeyUnused } from '../ddl/dependents.ts';
import type { DdlContext } from '../object-type.ts';
import { alteredColumns, widened, withColumns, withPastNulls } from '../tables/columns.ts';
import { reshape } from '../tables/constraints.ts';

export function keyIds(columns: readonly Column[], { key }: SourceTable): number[] {
  return key.map((name) => present(columns.find((column) => column.name === name)).id);
}

/** By the id of each column that stays, what it is to be. A column is known by its number, or failing that by its name. */
function successors({ columns, mirror }: MirroredTable, source: SourceTable): Map<number, MirroredColumn> {
  const wanted = mirroredColumns(source, mirror.textColumns);
  const numbers = new Map(
    source.oid === mirror.source.oid ? mirror.source.columns.map(({ name, number }) => [name, number]) : [],
  );
  const found = new Map<number, MirroredColumn>();
  for (const { id, name } of columns) {
    const same = wanted[source.columns.findIndex(({ number }) => number === numbers.get(name))];
    if (same) found.set(id, same);
  }
  for (const { id, name } of columns) {
    const namesake = wanted.find((each) => each.name === name && ![...found.values()].includes(each));
    if (namesake && !found.has(id)) found.set(id, namesake);
  }
  return found;
}

/** The columns that `withSourceShape` will widen. The objects that read them must follow. */
export function widenedColumnIds(table: MirroredTable, source: SourceTable): number[] {
  const next = successors(table, source);
  return table.columns.flatMap(({ id, type }) => {
    const wanted = next.get(id)?.type ?? type;
    return wanted !== type && isWidening(type, wanted) ? id : [];
  });
}

/** Only a key's columns are NOT NULL. */
async function withKey(context: DdlContext, table: Table, key: readonly number[]): Promise<Table> {
  const columns = table.columns.map((column) => ({ ...column, notNull: key.includes(column.id) || undefined }));
  const changed = { ...table, key, columns };
  if (columns.some(({ notNull }, i) => !notNull !== !table.columns[i]?.notNull))
    await reshape(context, changed, rebuildLive(changed));
  return changed;
}

/** If the key changes, or a type in a way that its values may not survive, the table is emptied for a new copy. */
export async function withSourceShape(
  context: DdlContext,
  before: MirroredTable,
  source: SourceTable,
): Promise<MirroredTable> {
  const { transaction } = context;
  const [next, wanted] = [successors(before, source), mirroredColumns(source, before.mirror.textColumns)];
  const widenedIds = widenedColumnIds(before, source);
  const retyped = before.columns.filter(({ id, type }) => (next.get(id)?.type ?? type) !== type);
  const keepsKey = JSON.stringify(before.key.map((id) => next.get(id)?.name)) === JSON.stringify(source.key);
  if (!keepsKey) checkKeyUnused(context, before);
  if (!keepsKey || retyped.length > widenedIds.length) {
    const write = await transaction.newWrite(before.id, 'COPY');
    Object.assign(write, await runSteps(transaction, deleteAll(before, write.id)));
  }

  let table: Table = await withKey(context, before, keepsKey ? before.key : []);
  for (const { name } of before.columns.filter(({ id }) => !next.has(id)))
    table = await alteredColumns(context, table, {
      kind: 'drop column',
      column: { name, at: 0 },
      lenient: false,
      cascade: false,
    });
  const renamed = withColumns(
    context,
    table,
    table.columns.map((column) => ({ ...column, name: present(next.get(column.id)).name })),
  );
  checkKeyShapes(context, table, renamed);
  table = renamed;
  for (const { id } of retyped) {
    const { name, type, rounds } = present(next.get(id));
    const change = { kind: 'retype column', column: { name, at: 0 }, type, rounds } as const;
    table = await (widenedIds.includes(id)
      ? widened(context, table, change)
      : alteredColumns(context, table, { ...change, using: NULL }));
  }
  for (const column of wanted.filter(({ name }) => !table.columns.some((each) => each.name === name))) {
    const definition = { ...column, notNull: false, at: 0 };
    table = await alteredColumns(context, table, {
      kind: 'add column',
      column: definition,
      lenient: false,
      constraints: [],
    });
  }
  table = await withKey(context, table, keyIds(table.columns, source));
  return { ...withPastNulls(before, table), mirror: { ...before.mirror, source }, modifiedAt: Date.now() };
}
