/** Plans a COPY INTO as a load that can be run now or stored in a pipe, and binds such a load to its table. */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { emptyRows, printExpr } from '../../parser/printing/printer.ts';
import { parseStoredQuery } from '../../parser/queries/queries.ts';
import { functionTraits } from '../../parser/queries/scratch-database.ts';
import { column, text } from '../../parser/tree/build.ts';
import type { CopyInto } from '../../parser/tree/copy.ts';
import type { Query, TypedColumn } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { columnById, lastColumnId, uniqueKeys } from '../../storage/catalog/catalog.ts';
import type { Binding, Column, Format, InputColumn, Load, Table } from '../../storage/catalog/objects.ts';
import { METADATA_NAMES } from '../../storage/formats/path-fields.ts';
import { Binder, storedQuery } from '../binder/binder.ts';
import type { BindContext } from '../binder/context.ts';
import { resolveTarget } from '../catalog/names.ts';
import { Options } from '../catalog/options.ts';
import type { Computation } from '../expressions/overflow.ts';
import type { RelationSource } from '../relations/sources.ts';
import { assigned, checkDistinct, fitted, namedColumns } from '../writes/columns.ts';
import { checkMessage } from '../writes/new-rows.ts';
import type { RowShape } from './load.ts';
import { PLACE, planTransform, type Transform } from './transform.ts';
import { checkUpsertKey, privilegesOf, readWriteMode, WRITE_OPTIONS } from './write-mode.ts';

type Notice = (message: string) => void;

export interface BoundTransform extends Transform {
  /** What the query reads: the input, in `slot`, and any tables that it looks things up in. */
  readonly sources: readonly RelationSource[];
  readonly slot: number;
  readonly input: RowShape;
  readonly outputs: readonly TypedColumn[];
  readonly computations: readonly Computation[];
}

export interface LoadTarget {
  readonly table: Table;
  readonly load: Load;
  readonly shape: RowShape;
  readonly transform?: BoundTransform;
}

/** The key under which a pipe stores what it has learned of a field that its transform reads. */
export function fieldKey(name: string): string {
  return `field ${name}`;
}

/** The shape in which a query reads its input. */
export function inputShape(typed: readonly InputColumn[], keepsRaw: boolean): RowShape {
  const columns = typed.map((each, i) => ({ ...each, id: i + 1 }));
  const defaults = new Map(columns.map(({ id, type }) => [id, `CAST(NULL AS ${type})`]));
  return {
    columns,
    filled: columns,
    names: columns.map(({ name }) => name),
    keys: columns.map(({ name }) => fieldKey(name)),
    expected: columns.length,
    defaults,
    keepsRaw,
  };
}

async function bindTransform(
  context: BindContext,
  query: Query,
  columns: readonly InputColumn[],
  bindings?: readonly Binding[],
): Promise<{ transform: BoundTransform; binder: Binder }> {
  const binder = new Binder({
    ...context,
    isStored: true,
    systemView: undefined,
    systemFunction: undefined,
    // Dremio writes $1 for a file's first column.
    parameters: columns.map(({ name }) => column(name)),
    scan: async () => ({
      columns: [...columns, { name: PLACE, type: 'BIGINT' }],
      read: async () => emptyRows(columns),
    }),
  });
  const bound = await binder.query(query, { bindings });
  await binder.columnsOf(bound);
  const { sources } = binder;
  if (sources.some(({ kind }) => kind === 'stream' || kind === 'past'))
    throw unsupported('reading a stream or the past in a COPY INTO');
  const slot = sources.findIndex(({ kind }) => kind === 'external');
  const hidden = columns.map(({ name }) => name).filter((name) => METADATA_NAMES.includes(name));
  const planned = planTransform(bound, slot, hidden, await functionTraits());
  const outputs = (await binder.columnsOf(planned.query)).slice(0, -1);
  return {
    binder,
    transform: {
      ...planned,
      sources,
      slot,
      outputs,
      computations: binder.context.computations ?? [],
      input: inputShape(columns, true),
    },
  };
}

/** The columns to fill, by position. If fewer are given than the table has, their names must pick the columns. */
function targetColumns(
  copy: CopyInto,
  columns: readonly Column[],
  given: readonly { name: string }[],
  what: string,
): readonly Column[] {
  if (given.length === columns.length) return columns;
  const named = given.flatMap(({ name }) => columns.filter((each) => each.name === name));
  const isSubset = !copy.columns && named.length === given.length;
  if (isSubset && (!copy.transform || named.every((each, i) => each === columns[i]))) return named;
  throw new SqlError(
    'syntax_error',
    `${what} ${given.length} ${given.length === 1 ? 'column' : 'columns'}, and ${columns.length} ${columns.length === 1 ? 'is' : 'are'} to be filled`,
    {
      hint: "List the columns to fill after the table's name.",
      at: copy.source.at,
    },
  );
}

function fixedValues(
  table: Table,
  { partition, columns, overwrite }: CopyInto,
  notice: Notice,
): Record<number, string> {
  if (overwrite && partition.length > 0)
    throw unsupported('COPY OVERWRITE of a PARTITION', {
      hint: 'DELETE those rows and COPY INTO, in one transaction.',
    });
  checkDistinct([...partition, ...(columns ?? [])]);
  const options = new Options(partition, { known: partition.map(({ name }) => name) }, notice);
  return Object.fromEntries(namedColumns(table, partition).map(({ id, name }) => [id, present(options.text(name))]));
}

/** The options that COPY takes for a source, and the values of ON_ERROR. */
export interface CopyRules {
  readonly options: readonly ('on_error' | 'purge')[];
  readonly onError: readonly Load['onError'][];
}

/** `input` has the columns that the statement's query reads, if it has one. */
export async function planCopy(
  context: BindContext,
  copy: CopyInto,
  { format, input, rules }: { format: Format; input?: readonly InputColumn[]; rules: CopyRules },
  defaultOnError: Load['onError'],
  notice: Notice,
): Promise<{ load: Load; purge?: boolean; dependsOn: readonly number[] }> {
  const options = new Options<string>(copy.options, { known: [...rules.options, ...WRITE_OPTIONS] }, notice);
  const mode = readWriteMode(options, copy, format);
  const needs = [...privilegesOf(mode), ...(copy.overwrite ? ['TRUNCATE' as const] : [])];
  const table = resolveTarget(context, copy.table, ...needs);
  const onError = options.choice('on_error', rules.onError) ?? defaultOnError;
  const fixed = fixedValues(table, copy, notice);
  const columns = namedColumns(table, copy.columns).filter(({ id }) => !(id in fixed));
  if (columns.length === 0) throw new SqlError('syntax_error', 'PARTITION leaves no column for the input to fill');
  const base = { tableId: table.id, format, onError, fixed: copy.partition.length > 0 ? fixed : undefined };
  const planned = (
    more: Pick<Load, 'fills' | 'declaresFields' | 'openAfter' | 'transform'>,
    reads: readonly number[] = [],
  ) => {
    const load = { ...base, ...mode, ...more };
    if (load.writeMode) checkUpsertKey(table, load, copy.table.at);
    return { load, purge: options.boolean('purge'), dependsOn: [...new Set([table.id, ...reads])] };
  };
  const ownNames = (some: readonly Column[]): Load['fills'] => some.map(({ id, name }) => ({ id, field: name }));
  if (copy.transform) {
    const { transform, binder } = await bindTransform(context, copy.transform.query, present(input));
    const { query, dependsOn } = storedQuery(copy.transform, binder);
    const fills = ownNames(targetColumns(copy, columns, transform.outputs, 'the query gives'));
    return planned({ fills, transform: { query, columns: present(input) } }, dependsOn);
  }
  const declared = copy.source.columns;
  if (!declared)
    return planned({ fills: ownNames(columns), openAfter: copy.columns ? undefined : lastColumnId(table) });
  checkDistinct(declared);
  const fills = targetColumns(copy, columns, declared, 'the input declares').map((each, i) => {
    const { name, type = each.type } = present(declared[i]);
    if (type !== each.type) notice(`"${name}" is read as the type of column "${each.name}", not as the type declared`);
    return { id: each.id, field: name };
  });
  return planned({ fills, declaresFields: true });
}

/** `table` may have columns that the catalog lacks as yet. */
export async function loadTarget(binder: Binder, load: Load, table: Table): Promise<LoadTarget> {
  if (load.writeMode) checkUpsertKey(table, load);
  const later = table.columns.filter(({ id }) => id > (load.openAfter ?? Infinity));
  const defaults = await mapInTurn(table.columns, async (each): Promise<[number, string]> => {
    const value = load.fixed?.[each.id];
    return [
      each.id,
      fitted(each, printExpr(await binder.expr(await assigned(each, value === undefined ? undefined : text(value))))),
    ];
  });
  const filled = [...load.fills.map(({ id }) => columnById(table, id)), ...later];
  const names = [...load.fills.map(({ field }) => field), ...later.map(({ name }) => name)];
  const shape: RowShape = {
    columns: table.columns,
    filled,
    names,
    keys: filled.map(({ id }) => String(id)),
    aliases: load.declaresFields
      ? undefined
      : new Map(filled.flatMap(({ name }, i) => (names.includes(name) ? [] : [[i, name]]))),
    expected: load.fills.length,
    defaults: new Map(defaults),
    // The raw text is kept, since any row may yet be rejected for a duplicate key.
    keepsRaw: uniqueKeys(table).length > 0,
    isPartial: load.writeMode !== undefined,
    conditions: table.checks?.map((check) => ({
      sql: check.canTry ? `coalesce(TRY(coalesce(${check.sql}, true)), false)` : check.sql,
      reason: checkMessage(table, check),
    })),
  };
  if (!load.transform) return { table, load, shape };
  const { query, columns } = load.transform;
  const { transform } = await bindTransform(
    binder.context,
    await parseStoredQuery(query.text),
    columns,
    query.bindings,
  );
  return { table, load, shape, transform };
}
