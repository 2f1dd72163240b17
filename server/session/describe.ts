/** A statement's parameter types and result columns, found without running it. */

import type { DuckDBType } from '@duckdb/node-api';
import { SqlError } from '../../parser/error.ts';
import { printQuery } from '../../parser/printing/printer.ts';
import { type Signature, signatureOf } from '../../parser/queries/scratch-database.ts';
import { cast, NULL } from '../../parser/tree/build.ts';
import type { Dml } from '../../parser/tree/dml.ts';
import type { Expr, Query } from '../../parser/tree/query.ts';
import type { ClientStatement } from '../../parser/tree/statement.ts';
import { allParts } from '../../parser/tree/walk.ts';
import { resultOf } from '../execution/result-rows.ts';
import { planDml } from '../execution/write.ts';
import { copyColumns } from '../load/copy.ts';
import { BACKUP_COLUMNS } from '../objects/database/backup.ts';
import { MAINTENANCE_COLUMNS } from '../objects/iceberg/maintenance.ts';
import { subscribedColumns } from '../objects/streams/subscription.ts';
import { LIST_COLUMNS } from '../objects/volumes/directory.ts';
import { UNLOAD_COLUMNS } from '../objects/volumes/unload.ts';
import { isReading } from './dispatch.ts';
import type { Session } from './session.ts';

function isDml(statement: ClientStatement): statement is Dml {
  return statement.kind === 'insert' || statement.kind === 'modify' || statement.kind === 'merge';
}

/** The most parameters that are inferred one by one, as each costs another binding of the whole query. */
const MOST_RETRIES = 32;

/** DuckDB gives up at the first parameter that it cannot settle, so each one left is tried with NULL for the others. */
async function impliedTypes(query: Query): Promise<Map<number, DuckDBType>> {
  const ask = async (isAsked: (index: number) => boolean): Promise<Signature['parameters']> =>
    (await signatureOf(printQuery(query, { parameter: (index) => (isAsked(index) ? `$p${index}` : 'NULL') })))
      .parameters;
  const types = new Map(await ask(() => true));
  const left = new Set(
    allParts(query).flatMap((part) => (part.kind === 'parameter' && !types.has(part.index) ? part.index : [])),
  );
  for (const wanted of left.size > 1 ? [...left].slice(0, MOST_RETRIES) : []) {
    const type = (await ask((index) => index === wanted).catch(() => undefined))?.get(wanted);
    if (type) types.set(wanted, type);
  }
  return types;
}

/** By number from 1, the types that the statement implies for its parameters. */
export async function inferParameters(
  session: Session,
  statement: ClientStatement,
): Promise<ReadonlyMap<number, DuckDBType>> {
  const binder = session.binder('open');
  const types = new Map<number, DuckDBType>();
  try {
    const queries = isDml(statement)
      ? (await planDml(binder, statement)).queries
      : isReading(statement)
        ? [await session.bindReading(binder, statement)]
        : [];
    for (const query of queries) for (const [index, type] of await impliedTypes(query)) types.set(index, type);
  } catch (error) {
    // What cannot be inferred is text. A statement that is really at fault fails when it is bound with values.
    if (!(error instanceof SqlError)) throw error;
  }
  return types;
}

export function placeholder(type: string | undefined): Expr {
  return type ? cast(NULL, type) : NULL;
}

/** Undefined for a statement that returns no rows. */
export async function resultColumns(
  session: Session,
  statement: ClientStatement,
  parameters: readonly Expr[],
): Promise<Signature['columns']> {
  const report =
    statement.kind === 'copy'
      ? copyColumns(statement)
      : statement.kind === 'unload'
        ? UNLOAD_COLUMNS
        : statement.kind === 'iceberg maintenance'
          ? MAINTENANCE_COLUMNS[statement.action]
          : statement.kind === 'backup'
            ? BACKUP_COLUMNS
            : statement.kind === 'volume command' && LIST_COLUMNS;
  if (report) return (await signatureOf(resultOf(report))).columns;
  if (statement.kind === 'subscribe')
    return (await signatureOf(subscribedColumns(session.binder([]).context, statement))).columns;
  const query = isReading(statement)
    ? await session.bindReading(session.binder(parameters), statement)
    : isDml(statement) && statement.returning && (await planDml(session.binder(parameters), statement)).returning;
  return query ? (await signatureOf(printQuery(query, { positions: true }))).columns : undefined;
}
