/** The making of a `sys` view from things held in memory. */

import { type Literal, quoteName } from '../../parser/quote.ts';
import type { AccessControl } from '../../planner/catalog/access-control.ts';
import type { SuppliedRows } from '../../planner/relations/sources.ts';
import { type Catalog, isDirectory } from '../../storage/catalog/catalog.ts';
import type { CatalogObject, Kind, ObjectOf } from '../../storage/catalog/objects.ts';
import type { Snapshot, Write } from '../../storage/transactions/snapshot.ts';
import { resultOf } from '../execution/result-rows.ts';
import type { JobStatus } from '../scheduler/scheduler.ts';

/** What the views show. It is read when the query runs, inside its transaction. */
export interface ViewContext {
  readonly catalog: Catalog;
  readonly access: AccessControl;
  readonly temporary?: string;
  readonly snapshot: Snapshot;
  /** The session's own, which are yet to commit. */
  readonly writes: readonly Write[];
  job(id: number | undefined): JobStatus | undefined;
}

export type SystemView = (observed: () => ViewContext) => SuppliedRows;

/** Each column's type, and its value for an item. */
export type ViewColumns<Item> = Readonly<
  Record<string, readonly [type: string, value: (item: Item, observed: ViewContext) => Literal]>
>;

export function rowsOf<Item>(items: readonly Item[], columns: ViewColumns<Item>, observed: ViewContext): string {
  const entries = Object.entries(columns);
  const types = Object.fromEntries(entries.map(([name, [type]]) => [name, type]));
  return resultOf(
    types,
    items.map((item) => entries.map(([, [, value]]) => value(item, observed))),
  );
}

/** The objects of these kinds that the session may know of. Every view starts from these. */
export function visible<K extends Kind>({ catalog, access, temporary }: ViewContext, ...kinds: K[]): ObjectOf<K>[] {
  return catalog.all(...kinds).filter((object) => {
    if (isDirectory(object)) return false;
    const home = catalog.temporaryHome(object);
    return home === undefined ? access.sees(object) : home === temporary && object.kind !== 'schema';
  });
}

export function listView<Item>(
  items: (observed: ViewContext) => readonly Item[],
  columns: ViewColumns<Item>,
): SystemView {
  return (observe) => ({
    columns: Object.entries(columns).map(([name, [type]]) => ({ name, type })),
    sql: () => rowsOf(items(observe()), columns, observe()),
  });
}

/** A view over a stored table. Each column has its type and its SQL. */
export function storedView(
  columns: Readonly<Record<string, readonly [type: string, sql: string]>>,
  from: (observed: ViewContext) => string,
): SystemView {
  const entries = Object.entries(columns);
  return (observe) => ({
    columns: entries.map(([name, [type]]) => ({ name, type })),
    sql: () =>
      `SELECT ${entries.map(([name, [type, sql]]) => `CAST(${sql} AS ${type}) AS ${quoteName(name)}`).join(', ')} FROM ${from(observe())}`,
  });
}

/** For a `storedView` that joins the result of `rowsOf`: the same columns, read from that. */
export function asStored<Item>(columns: ViewColumns<Item>): Record<string, readonly [type: string, sql: string]> {
  return Object.fromEntries(Object.entries(columns).map(([name, [type]]) => [name, [type, quoteName(name)]]));
}

/** The rows that belong to some objects. Filtered by themselves, or a user's condition could be tried on the others' rows, and quote one in its error. */
export function rowsOfOwners(table: string, column: string, owners: readonly { readonly id: number }[]): string {
  return `(FROM ${table} WHERE ${among(column, owners)} OFFSET 0)`;
}

export function among(column: string, objects: readonly { readonly id: number }[]): string {
  return `${column} IN (${objects.map(({ id }) => id).join(', ') || 'NULL'})`;
}

export function timeOf(milliseconds: number | undefined): Date | undefined {
  return milliseconds ? new Date(milliseconds) : undefined;
}

export function nameOf(id: number | undefined, { catalog }: ViewContext): string | undefined {
  const object = catalog.find(id);
  return object && catalog.fullName(object);
}

export const SCHEMA_NAME = [
  'VARCHAR',
  (object: CatalogObject, { catalog }: ViewContext) => catalog.schemaName(object),
] as const;
export const NAME = ['VARCHAR', (object: CatalogObject) => object.name] as const;

/** The columns that close the view of every kind of object. */
export const PROVENANCE: ViewColumns<CatalogObject> = {
  creator: ['VARCHAR', (object) => object.owner],
  created_time: ['TIMESTAMPTZ', (object) => timeOf(object.createdAt)],
  last_modified_time: ['TIMESTAMPTZ', (object) => timeOf(object.modifiedAt)],
  comment: ['VARCHAR', (object) => object.comment],
};

/** A table function whose first argument names an object that the role can read. */
export interface SystemFunction {
  readonly kind: 'table' | 'stream';
  readonly most: number;
  /** `object` is absent while a statement is only being described. */
  view(object: ObjectOf<'table' | 'dynamic table' | 'stream'> | undefined, user: string, second?: string): SystemView;
}

/** The same columns, for a listing's `facts`. */
export const PROVENANCE_FACTS = Object.keys(PROVENANCE).join(', ');
