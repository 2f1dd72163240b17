/** A statement's parameter types and result columns, found without running it. */

import type { DuckDBType } from '@duckdb/node-api';
import { cast, NULL } from '../../parser/build.ts';
import { SqlError } from '../../parser/error.ts';
import { printQuery } from '../../parser/printer.ts';
import type { Expr } from '../../parser/query.ts';
import { type Signature, signatureOf } from '../../parser/scratch-database.ts';
import type { Dml, Request } from '../../parser/statement.ts';
import { resultOf } from '../commands/call.ts';
import { copyColumns } from '../commands/copy.ts';
import { UNLOAD_COLUMNS } from '../commands/unload.ts';
import { LIST_COLUMNS } from '../commands/volumes.ts';
import { planDml } from '../commands/write.ts';
import { isReading } from './reading.ts';
import type { Session } from './session.ts';

function isDml(statement: Request): statement is Dml {
  return statement.kind === 'insert' || statement.kind === 'modify' || statement.kind === 'merge';
}

/** By number from 1, the types that the statement implies for its parameters. */
export async function inferParameters(session: Session, statement: Request): Promise<ReadonlyMap<number, DuckDBType>> {
  const binder = session.binder('open');
  const types = new Map<number, DuckDBType>();
  try {
    const queries = isDml(statement)
      ? (await planDml(binder, statement)).queries
      : isReading(statement)
        ? [await session.bindReading(binder, statement)]
        : [];
    for (const query of queries)
      for (const [index, type] of (await signatureOf(printQuery(query))).parameters) types.set(index, type);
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
  statement: Request,
  parameters: readonly Expr[],
): Promise<Signature['columns']> {
  const report =
    statement.kind === 'copy'
      ? copyColumns(statement)
      : statement.kind === 'unload'
        ? UNLOAD_COLUMNS
        : statement.kind === 'volume command' && LIST_COLUMNS;
  if (report) return (await signatureOf(resultOf(report))).columns;
  const query = isReading(statement)
    ? await session.bindReading(session.binder(parameters), statement)
    : isDml(statement) && statement.returning && (await planDml(session.binder(parameters), statement)).returning;
  return query ? (await signatureOf(printQuery(query, { positions: true }))).columns : undefined;
}
