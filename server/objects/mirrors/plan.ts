/** Finds and checks the source's tables that a statement names. It changes nothing at the source, as the statement may roll back. */

import { present, SqlError } from '../../../parser/error.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { mirroredColumns } from '../../../planner/mirrors/columns.ts';
import type { SourceName, SourceTable } from '../../../storage/catalog/mirrors.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { PostgresClient } from '../../../storage/connectors/postgres/client.ts';
import { readPublication } from '../../../storage/connectors/postgres/slots.ts';
import {
  type FoundTable,
  findTables,
  listTables,
  sourceName,
} from '../../../storage/connectors/postgres/source-tables.ts';
import type { StatementContext } from '../../execution/context.ts';
import type { MirrorArguments } from './arguments.ts';
import { checkServer, publicationFault, tableFault } from './checks.ts';

export interface PlannedTable {
  /** Its name here. */
  readonly name: string;
  readonly source: SourceTable;
  readonly textColumns: readonly string[];
  /** What the user should know of how it is mirrored. */
  readonly notices: readonly string[];
}

async function namedTables(
  client: PostgresClient,
  { tables, publication }: MirrorArguments,
  signal: AbortSignal | undefined,
): Promise<(SourceName & { readonly alias?: string })[]> {
  const listed = async (schema?: string): Promise<SourceName[]> => {
    const all = await listTables(client, { publication, schema }, signal);
    if (all.length > 0) return all;
    const what = schema === undefined ? `publication "${publication}"` : `schema "${schema}"`;
    throw new SqlError('undefined_table', `${what} has no tables to mirror at the source`);
  };
  if (tables.length === 0) return listed();
  const named = tables.flatMap(({ name, ...rest }) => (name === undefined ? [] : { name, ...rest }));
  const others = await mapInTurn(tables, async ({ schema, name }) => (name === undefined ? listed(schema) : []));
  return [...named, ...others.flat().filter((each) => !named.some((own) => sourceName(own) === sourceName(each)))];
}

function noticesOf(
  { table, generated = [], hasChildren, isFull }: FoundTable,
  textColumns: readonly string[],
): string[] {
  const name = sourceName(table);
  const asText = mirroredColumns(table, textColumns).flatMap(({ type }, i) => {
    const { name, declared, base = '' } = present(table.columns[i]);
    const isNews =
      type.startsWith('VARCHAR') && !/^(text|varchar|bpchar|name)$/.test(base) && !textColumns.includes(name);
    return isNews ? `"${name}" (${declared} as ${displayType(type)})` : [];
  });
  return [
    asText.length > 0 && `${name} has columns that arrive as text: ${asText.join(', ')}`,
    generated.length > 0 && `${name} has generated columns, which are not replicated: "${generated.join('", "')}"`,
    table.filter !== undefined &&
      !isFull &&
      `${name} is copied again whenever a row with a large value moves into its row filter, unless it has REPLICA IDENTITY FULL`,
    hasChildren && `${name} is mirrored without the rows of the tables that inherit from it`,
  ].filter((each) => each !== false);
}

function checkDistinctTables(tables: readonly PlannedTable[]): void {
  for (const [i, { name, source }] of tables.entries()) {
    const earlier = tables.slice(0, i);
    const names = source.columns.map((column) => column.name.toLowerCase());
    const twin = source.columns.find((column, place) => names.indexOf(column.name.toLowerCase()) !== place);
    if (twin)
      throw new SqlError(
        'duplicate_column',
        `column "${twin.name}" of ${sourceName(source)} differs from another only in case`,
        {
          hint: "Rename one at the source, or leave it out of a PUBLICATION's list of columns.",
        },
      );
    const overlap = earlier.find(
      (each) => each.source.oid === source.oid || Object.keys(source.files).some((oid) => oid in each.source.files),
    );
    if (overlap)
      throw new SqlError(
        'duplicate_table',
        `${sourceName(overlap.source)} and ${sourceName(source)} have the same rows`,
        {
          hint: 'Name each table once, and no partition beside its parent.',
        },
      );
    const namesake = earlier.find((each) => each.name === name);
    if (namesake)
      throw new SqlError(
        'duplicate_table',
        `${sourceName(namesake.source)} and ${sourceName(source)} would both be named "${name}"`,
        {
          hint: `Give one another name in TABLES, as in '${sourceName(source)} AS other_name'.`,
        },
      );
  }
}

/** `slot` is given for a pipe that exists already. */
export async function planTables(
  { transaction: { signal } }: StatementContext,
  connectors: Connectors,
  given: MirrorArguments,
  slot?: string,
): Promise<PlannedTable[]> {
  const {
    connection: { endpoint },
    publication,
  } = given;
  const client = await connectors.postgres(endpoint, { signal });
  try {
    await checkServer(client, { slot: slot === undefined, ownPublication: publication === undefined }, signal);
    (await connectors.postgres(endpoint, { signal, isReplication: true })).close();
    const unusable =
      publication !== undefined && publicationFault(publication, await readPublication(client, publication, signal));
    if (unusable) throw unusable;
    const names = await namedTables(client, given, signal);
    const found = await findTables(client, names, publication ?? slot ?? '', signal);
    const tables = names.map((each, i): PlannedTable => {
      const fault = tableFault(each, found[i], present(endpoint.settings.user), publication);
      if (fault) throw fault;
      const textColumns = given.textColumns.flatMap((text) =>
        sourceName(text) === sourceName(each) ? text.column : [],
      );
      const own = present(found[i]);
      return { name: each.alias ?? each.name, source: own.table, textColumns, notices: noticesOf(own, textColumns) };
    });
    checkDistinctTables(tables);
    for (const text of given.textColumns)
      if (
        !tables.some(
          ({ source }) =>
            sourceName(source) === sourceName(text) && source.columns.some(({ name }) => name === text.column),
        )
      )
        throw new SqlError(
          'undefined_column',
          `TEXT_COLUMNS names "${text.column}" of ${sourceName(text)}, which is not mirrored`,
        );
    return tables;
  } finally {
    client.close();
  }
}
