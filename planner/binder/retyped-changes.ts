/** Reads changes that span a change of column type. The reader must get the old values unaltered beside the new. */

import { printExpr } from '../../parser/printing/printer.ts';
import { quoteText, raise } from '../../parser/quote.ts';
import {
  decimalType,
  digitsOf,
  displayType,
  MAX_PRECISION,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
} from '../../parser/syntax/types.ts';
import { cast, column as columnRef } from '../../parser/tree/build.ts';
import type { Relation, TypedColumn } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { columnById } from '../../storage/catalog/catalog.ts';
import type { Column, Stream } from '../../storage/catalog/objects.ts';
import { presentValue, storedForms } from '../../storage/layout/past-values.ts';
import { losslessly } from '../postgres/casts/lossless.ts';
import { streamColumns } from '../relations/streams.ts';
import type { QueryBinder } from './context.ts';

function commonType(types: readonly string[]): string {
  const digits = types.map((type) => digitsOf(type) ?? { whole: Infinity, scale: 0 });
  const [whole, scale] = [Math.max(...digits.map((each) => each.whole)), Math.max(...digits.map((each) => each.scale))];
  if (scale <= PLAIN_NUMERIC.scale && whole <= PLAIN_NUMERIC.whole) return PLAIN_DECIMAL;
  return whole + scale <= MAX_PRECISION ? decimalType({ whole, scale }) : 'VARCHAR';
}

/**
 * The type and SQL of a column of a stream whose position is `version`. If the stream has yet to consume a retype whose
 * old values do not fit the new type, the column gets a type that holds both.
 */
async function streamValue(
  binder: QueryBinder,
  column: Column,
  version: number,
): Promise<{ type: string; sql: string }> {
  const forms = storedForms(column, version);
  if (forms.length === 1) return { type: column.type, sql: presentValue(column) };
  const type = commonType(forms.map((form) => form.type));
  const from = { kind: 'relation', slot: -1, alias: 'image', columns: forms } as const;
  const values = await mapInTurn(forms, async ({ name }) =>
    printExpr(await binder.expr(cast(columnRef(name), type), { from })),
  );
  return { type, sql: `coalesce(${values.join(', ')})` };
}

/** `columns` are those that the query knows the stream by. */
export async function streamRelation(
  binder: QueryBinder,
  stream: Stream,
  columns: readonly Pick<Column, 'id' | 'name'>[],
  alias: string,
  since: number,
): Promise<Relation> {
  const { catalog, streamVersion } = binder.context;
  const [table, version] = [catalog.stored(stream.tableId), streamVersion?.(stream) ?? Infinity];
  const shown = await mapInTurn(columns, async ({ id, name }) => ({
    name,
    ...(await streamValue(binder, columnById(table, id), version)),
  }));
  const [columnIds, values] = [columns.map(({ id }) => id), shown.map(({ sql }) => sql)];
  return binder.relation({ kind: 'stream', stream, table, columnIds, values, since }, alias, streamColumns(shown));
}

/** SQL for a column of a subscription, whose client was told its type at the start. It fails for a value that does not fit. */
export function subscribedValue(column: Column, { name, type }: TypedColumn): string {
  const message = `column "${name}" was retyped, and has a value that ${displayType(type)} cannot hold: subscribe again`;
  const cases = storedForms(column).map(
    (form) =>
      `WHEN ${form.name} IS NOT NULL THEN coalesce(${losslessly(form, type, false)}, ${raise('feature_not_supported', quoteText(message))})`,
  );
  return column.type === type && cases.length === 1 ? presentValue(column) : `CASE ${cases.join(' ')} END`;
}
