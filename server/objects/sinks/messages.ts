/**
 * A batch of changes as messages, in a fixed order. Every commit's changes are given, not their net effect: a row that
 * was sent, and then changed back, must be sent again.
 */
import { present } from '../../../parser/error.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { call, cast, column, form, NULL, operator, select, text } from '../../../parser/tree/build.ts';
import type { Expr, TypedColumn } from '../../../parser/tree/query.ts';
import { CHANGE_COLUMNS, CHANGE_TYPE } from '../../../planner/relations/streams.ts';
import { columnById, visibleColumns } from '../../../storage/catalog/catalog.ts';
import type { Column, Sink, StoredTable } from '../../../storage/catalog/objects.ts';
import type { StreamPosition } from '../../../storage/catalog/positions.ts';
import { BORN, ROW } from '../../../storage/layout/layout.ts';
import { storedForms } from '../../../storage/layout/past-values.ts';
import { nextBatch } from '../../execution/scans/changes.ts';
import { printerFor } from '../../execution/scans/scans.ts';
import type { TableReading } from './delivery.ts';

/** The name under which a row's identity goes out, for a table that has no key. */
export const ROW_KEY = '__row';
/** SQL for that identity, over a stored image. */
export const ROW_IDENTITY = `${BORN} || ':' || ${ROW}`;

const IDENTITY: TypedColumn = { name: `${PRIVATE}row`, type: 'VARCHAR' };
const SORT_KEY: TypedColumn = { name: `${PRIVATE}order`, type: 'VARCHAR' };

export type JsonField = readonly [name: string, value: Expr];

/** What a message is made of. Each of these is an expression over one change. */
export interface MessageForm {
  readonly value: Expr;
  /** The changes that have a message. By default, all but the old rows of updates. */
  readonly where?: Expr;
}

/** The key is JSON. The sort key is never the same for two changes of a table, and is the same each time one is read. */
export type Message = readonly [key: string, value: string, sortKey: string];

/** The columns that tell one row from another. If there are none, the row's identity does. */
export function sinkKeyColumns({ key }: Sink, table: StoredTable): Column[] {
  return (key ?? table.key).map((id) => columnById(table, id));
}

export function structOf(fields: readonly JsonField[]): Expr {
  return { ...call('struct_pack', ...fields.map(([, value]) => value)), argNames: fields.map(([name]) => name) };
}

export function jsonOf(fields: readonly JsonField[]): Expr {
  return cast(call('to_json', structOf(fields)), 'VARCHAR');
}

/** A value from before a retype goes out under the type that it had, if the new one cannot hold it. */
export function fieldOf(each: Column, { position }: TableReading): JsonField {
  const forms = storedForms(each, position.feed.version).map(({ name }) => column(name));
  const cases = forms.flatMap((value) => [form('IS NOT NULL', value), call('to_json', value)]);
  return [each.name, forms.length > 1 ? form('CASE', ...cases, NULL) : present(forms[0])];
}

export function rowFields(reading: TableReading): JsonField[] {
  return visibleColumns(reading.table).map((each) => fieldOf(each, reading));
}

/**
 * Adds to each change a text that orders it: by commit, deletes first, and then by the row's identity, which `changes`
 * has last. No column's value is part of it, so it stays the same whatever is altered. Initial rows have no commit.
 */
function withSortKey(changes: string, columns: number, isInitial: boolean): string {
  const step = isInitial ? '0' : "2 * #2 + CAST(#1 <> 'DELETE' AS BIGINT)";
  const part = (i: number): string => `CAST(split_part(#${CHANGE_COLUMNS.length + columns}, ':', ${i}) AS BIGINT)`;
  return `SELECT *, printf('%012x%012x%012x', ${step}, ${part(1)}, ${part(2)}) FROM (${changes})`;
}

/** Hands the next batch's messages to `take`, some at a time, and gives the position after the batch. */
export async function readMessages(
  reading: TableReading,
  sink: Sink,
  { value, where = operator('<>', column(CHANGE_TYPE), text('UPDATE_BEFORE')) }: MessageForm,
  take: (messages: readonly Message[]) => Promise<void>,
): Promise<StreamPosition> {
  const { transaction, binder, table, position: from } = reading;
  const forms = visibleColumns(table).flatMap((each) => storedForms(each, from.feed.version));
  const columns = [...forms.map(({ name }) => name), ROW_IDENTITY];
  const { sql, position } = await nextBatch(transaction, {
    ...reading,
    mode: { mode: 'STEPS', key: sink.key },
    columns,
  });
  if (!sql) return position;
  const changes = binder.relation(
    { kind: 'supplied', sql: () => withSortKey(sql, columns.length, from.initial === true) },
    'changes',
    [...CHANGE_COLUMNS, ...forms, IDENTITY, SORT_KEY],
  );
  const keyFields = sinkKeyColumns(sink, table).map((each) => fieldOf(each, reading));
  const key = jsonOf(keyFields.length > 0 ? keyFields : [[ROW_KEY, column(IDENTITY.name)]]);
  const query = await binder.query({
    ...select([key, value, column(SORT_KEY.name)], changes, where),
    orderBy: [{ expr: column(SORT_KEY.name), descending: false, nullsFirst: false }],
  });
  const rows = await transaction.stream((await printerFor(transaction, binder.sources))(query));
  try {
    for (let chunk = await rows.next(); chunk; chunk = await rows.next())
      await take(chunk.getRows() as [string, string, string][]);
  } finally {
    rows.close();
  }
  return position;
}
