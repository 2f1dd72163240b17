/** Gives a mirror the tables that its statement names: creates new ones, takes over others, and releases the rest. */

import { randomBytes } from 'node:crypto';
import { present, SqlError, unsupported } from '../../../parser/error.ts';
import type { MirrorCopy } from '../../../parser/tree/copy.ts';
import type { Name } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { lookUp, wrongKind } from '../../../planner/catalog/names.ts';
import { mirroredColumns } from '../../../planner/mirrors/columns.ts';
import {
  columnById,
  isMirrored,
  type MirroredTable,
  tableIdsOf,
  uniqueKeys,
} from '../../../storage/catalog/catalog.ts';
import type { Mirroring } from '../../../storage/catalog/mirrors.ts';
import type { CatalogObject, MirrorPipe, Table } from '../../../storage/catalog/objects.ts';
import { sourceName } from '../../../storage/connectors/postgres/source-tables.ts';
import { createTables } from '../../../storage/layout/layout.ts';
import { redefining } from '../../../storage/transactions/transaction.ts';
import { create } from '../ddl/create.ts';
import { checkKeyUnused, checkNoDependents } from '../ddl/dependents.ts';
import { withFormat } from '../iceberg/properties.ts';
import type { DdlContext } from '../object-type.ts';
import { setMirroring } from '../tables/constraints.ts';
import type { PlannedTable } from './plan.ts';
import { keyIds } from './reshape.ts';

export function newSlotName(): string {
  return `penstock_${randomBytes(8).toString('hex')}`;
}

async function created(context: DdlContext, name: Name, owner: string, mirror: Mirroring): Promise<number> {
  const columns = mirroredColumns(mirror.source, mirror.textColumns).map((column, i) => ({ id: i + 1, ...column }));
  const drafted = await create(
    context,
    { name, ifNotExists: false, orReplace: false },
    'table',
    async (catalog, identity) => {
      const key = keyIds(columns, mirror.source);
      const table: Table = { kind: 'table', ...identity, owner, columns, key, mirror, dependsOn: [] };
      return { object: await withFormat(context, catalog, table, []) };
    },
  );
  const { object } = present(drafted);
  await context.transaction.run(createTables(object));
  return object.id;
}

/** The table keeps its rows and its columns until the first copy replaces them. */
async function takenOver(
  context: DdlContext,
  table: CatalogObject,
  copy: MirrorCopy,
  mirror: Mirroring,
): Promise<number> {
  const { catalog } = context.transaction;
  const [names, name] = [context.names(catalog), catalog.fullName(table)];
  if (table.kind !== 'table') throw wrongKind(names, table, 'table');
  if (!copy.overwrite)
    throw new SqlError('duplicate_table', `table ${name} already exists`, {
      at: copy.schema.at,
      hint: `Choose another schema, or another name with '${sourceName(mirror.source)} AS other_name'. COPY OVERWRITE SCHEMA replaces its rows by the source's.`,
    });
  names.access.requireOwner(table);
  const writers = [
    ...catalog.all('pipe').filter((pipe) => tableIdsOf(pipe).includes(table.id)),
    ...catalog.forks(table.id),
  ];
  checkNoDependents(catalog, `mirror into table ${name}`, writers, 'Drop those first.');
  const hasRules = table.columns.some((column) => column.default !== undefined || column.numbering);
  if (hasRules || table.checks?.length || uniqueKeys(table).length > Math.sign(table.key.length))
    throw unsupported(`mirroring into ${name}, which has defaults, checks or unique keys,`, {
      hint: 'Drop those first.',
    });
  if (String(table.key.map((id) => columnById(table, id).name)) !== String(mirror.source.key))
    checkKeyUnused(context, table);
  await setMirroring(context, table, mirror);
  return table.id;
}

/** Gives the pipe with the ids of its tables. One that it had already stays where it is, even if it was renamed. */
export async function withTables(
  context: DdlContext,
  pipe: MirrorPipe,
  copy: MirrorCopy,
  planned: readonly PlannedTable[],
): Promise<MirrorPipe> {
  const { transaction, notice } = context;
  const old = pipe.source.tableIds.map((id) => transaction.catalog.find(id)).filter(isMirrored);
  const keptFor = ({ source }: PlannedTable): MirroredTable | undefined =>
    old.find(({ mirror }) => sourceName(mirror.source) === sourceName(source));
  await transaction.prepare(() => ({ locks: old.map(redefining) }));
  for (const table of old.filter((each) => !planned.some((wanted) => keptFor(wanted) === each))) {
    await setMirroring(context, table, undefined);
    notice(`table ${transaction.catalog.fullName(table)} is no longer mirrored, and keeps its rows`);
  }
  const tableIds = await mapInTurn(planned, async (each) => {
    const [{ source, textColumns }, kept] = [each, keptFor(each)];
    if (kept && String(kept.mirror.textColumns) !== String(textColumns))
      transaction.define(kept.id, { ...kept, mirror: { ...kept.mirror, textColumns } });
    const { schema } = copy;
    if (kept && (kept.name !== each.name || transaction.catalog.schemaName(kept) !== schema.path.at(-1)))
      notice({
        severity: 'NOTICE',
        message: `${sourceName(source)} stays in table ${transaction.catalog.fullName(kept)}`,
        hint: 'ALTER TABLE can rename or move it.',
      });
    if (kept) return kept.id;
    if (!lookUp(context.names(transaction.catalog), schema, 'schema')) {
      const statement = {
        kind: 'create schema',
        name: schema,
        ifNotExists: false,
        orReplace: false,
        options: [],
      } as const;
      await context.typeOf({ kind: 'schema' }).create?.(context, statement);
      notice(`schema "${schema.path.join('.')}" is created`);
    }
    for (const message of each.notices) notice(message);
    const [name, mirror] = [
      { path: [...schema.path, each.name], at: schema.at },
      { pipeId: pipe.id, source, textColumns },
    ];
    const existing = lookUp(context.names(transaction.catalog), name, 'table');
    return existing ? takenOver(context, existing, copy, mirror) : created(context, name, pipe.owner, mirror);
  });
  return { ...pipe, source: { ...pipe.source, tableIds }, dependsOn: [pipe.source.connectionId, ...tableIds] };
}
