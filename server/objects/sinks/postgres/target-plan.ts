/** Decides how a table in PostgreSQL must be created or altered to take ours, or says why it cannot. */
import { type Condition, present, SqlError } from '../../../../parser/error.ts';
import { parseStoredQuery } from '../../../../parser/queries/queries.ts';
import { functionTraits } from '../../../../parser/queries/scratch-database.ts';
import { displayName, quoteName, quoteText } from '../../../../parser/quote.ts';
import { contains } from '../../../../parser/tree/walk.ts';
import { columnById } from '../../../../storage/catalog/catalog.ts';
import type { PostgresSink, StoredTable } from '../../../../storage/catalog/objects.ts';
import type { SinkBaseline } from '../../../../storage/catalog/positions.ts';
import type { WrittenColumn } from '../../../../storage/connectors/postgres/staged-rows.ts';
import {
  quoteTarget,
  type TargetColumn,
  type TargetTable,
} from '../../../../storage/connectors/postgres/target-table.ts';
import { targetOf } from '../delivery.ts';
import { ROW_KEY } from '../messages.ts';
import { shapeOf } from './baseline.ts';
import { holds, lengthLimit, widens } from './column-types.ts';

/** PostgreSQL cuts a longer name without an error. */
export const NAME_BYTES = 63;
/** The comment on a column that a sink has added. After a crash, only it tells that column from one of the target's own. */
const ADDED = 'Written by a Penstock sink';

export interface PlannedColumn extends WrittenColumn {
  /** Our column's id. Absent for `__row`. */
  readonly id?: number;
  readonly maxLength?: number;
}

export interface TargetPlan {
  /** These add columns. They commit ahead of the rows, as their lock would keep the target's readers waiting for those. */
  readonly additions: readonly string[];
  /** The columns that ours has gained, and that the target has had for reasons of its own. */
  readonly adopted: readonly string[];
  /** These create the table or widen its columns, in the transaction that writes the rows. */
  readonly statements: readonly string[];
  /** If none is a key, the target's rows are all replaced each time. */
  readonly columns: readonly PlannedColumn[];
}

/** A column as the sink would create it. */
type WantedColumn = Pick<PlannedColumn, 'id' | 'name' | 'type' | 'isKey'>;

const ROW_COLUMN: WantedColumn = { name: ROW_KEY, type: 'text', isKey: true };

/** Whether the table is an aggregate with no GROUP BY, whose one row needs no key. */
async function isTotal(table: StoredTable): Promise<boolean> {
  if (table.kind !== 'dynamic table') return false;
  const [query, { aggregates }] = await Promise.all([parseStoredQuery(table.query.text), functionTraits()]);
  if (query.kind !== 'select' || query.groupBy) return false;
  return query.items.some(({ expr }) =>
    contains(expr, (part) => part.kind === 'call' && !part.over && aggregates.has(part.name)),
  );
}

/**
 * A key that may hold NULLs cannot be a primary key. A table without one needs REPLICA IDENTITY FULL, or a publication
 * FOR ALL TABLES would make its updates and deletes fail.
 */
function creation(sink: PostgresSink, table: StoredTable, columns: readonly WantedColumn[]): TargetPlan {
  const target = quoteTarget(sink.target);
  const keys = columns.filter(({ isKey }) => isKey);
  const isNotNull = (id: number | undefined): boolean =>
    id === undefined || (table.kind === 'table' && (table.key.includes(id) || columnById(table, id).notNull === true));
  const isPrimary = keys.length > 0 && keys.every(({ id }) => isNotNull(id));
  const order = shapeOf(sink, table).key;
  const names = keys
    .toSorted((a, b) => order.indexOf(a.id ?? 0) - order.indexOf(b.id ?? 0))
    .map(({ name }) => quoteName(name));
  const parts = columns.map(({ name, type }) => `${quoteName(name)} ${type}`);
  if (keys.length > 0) parts.push(`${isPrimary ? 'PRIMARY KEY' : 'UNIQUE'} (${names.join(', ')})`);
  return {
    additions: [],
    adopted: [],
    statements: [
      `CREATE TABLE ${target} (${parts.join(', ')})`,
      ...(isPrimary ? [] : [`ALTER TABLE ${target} REPLICA IDENTITY FULL`]),
    ],
    columns: columns.map((column) => ({ ...column, maxLength: lengthLimit(column.type) })),
  };
}

export function mismatch(sink: PostgresSink, condition: Condition, fault: string, hint: string): SqlError {
  return new SqlError(condition, `table ${targetOf(sink)} in PostgreSQL ${fault}`, { hint });
}

/** Only a column that our table has gained is added. One that was missing from the start suggests the wrong table. */
function addition(
  sink: PostgresSink,
  { id, name, type }: WantedColumn,
  baseline: SinkBaseline,
  found: TargetTable,
): string {
  const known = baseline.columns.find((each) => each.id === id);
  const [target, column] = [quoteTarget(sink.target), quoteName(name)];
  if (!known)
    return `ALTER TABLE ${target} ADD COLUMN ${column} ${type}; COMMENT ON COLUMN ${target}.${column} IS ${quoteText(ADDED)}`;
  const isRenamed = found.columns.some((each) => each.name === known.name);
  const remedy = isRenamed
    ? `RENAME COLUMN ${displayName(known.name)} TO ${displayName(name)}`
    : `ADD COLUMN ${displayName(name)} ${type}`;
  throw mismatch(
    sink,
    'undefined_column',
    `has no column "${name}"`,
    `Run this there: ALTER TABLE ${targetOf(sink)} ${remedy}.`,
  );
}

/** Whether the target has this column, but not on the sink's account. One that was renamed on both sides is the sink's. */
function isAdopted({ id, name }: WantedColumn, baseline: SinkBaseline, found: TargetTable): boolean {
  if (id === undefined || baseline.columns.some((each) => each.name === name)) return false;
  const known = baseline.columns.find((each) => each.id === id);
  if (known && !found.columns.some((each) => each.name === known.name)) return false;
  return found.columns.some((each) => each.name === name && each.comment !== ADDED);
}

function checkWritable(sink: PostgresSink, ours: WantedColumn, theirs: TargetColumn): void {
  const alter = `ALTER TABLE ${targetOf(sink)} ALTER COLUMN ${displayName(ours.name)}`;
  if (theirs.isGenerated || (theirs.isIdentity && !ours.isKey))
    throw mismatch(
      sink,
      'generated_always',
      `generates column "${ours.name}" itself`,
      `Leave it out of the sink's table, or run this there: ${alter} ${theirs.isGenerated ? 'DROP EXPRESSION' : 'SET GENERATED BY DEFAULT'}.`,
    );
  if (!holds(theirs.baseType, ours.type))
    throw mismatch(
      sink,
      'datatype_mismatch',
      `has column "${ours.name}" as ${theirs.type}, which cannot hold values of ${ours.type} exactly`,
      `Give our column that type, or run this there: ${alter} TYPE ${ours.type} USING ${displayName(ours.name)}::text::${ours.type}.`,
    );
}

function checkRest(sink: PostgresSink, columns: readonly WantedColumn[], found: TargetTable): void {
  const target = targetOf(sink);
  const unfilled = found.columns.find(
    ({ name, isRequired }) => isRequired && !columns.some((each) => each.name === name),
  );
  if (unfilled)
    throw mismatch(
      sink,
      'not_null_violation',
      `needs a value for column "${unfilled.name}", which the sink's table lacks`,
      `Give it a default, or run this there: ALTER TABLE ${target} ALTER COLUMN ${displayName(unfilled.name)} DROP NOT NULL.`,
    );
  const key = columns.filter(({ isKey }) => isKey).map(({ name }) => name);
  if (key.length === 0) {
    // Deleting rows that have a key would lose their other columns, and cascade to the rows that refer to them.
    if (found.uniqueKeys.length === 0) return;
    const usable = found.uniqueKeys.find((names) => names.every((name) => columns.some((each) => each.name === name)));
    throw mismatch(
      sink,
      'invalid_column_reference',
      "has a key, but the sink's table has none, so all its rows would be deleted and inserted at each change",
      usable ? `Create the sink with KEY => ${quoteText(usable.map(displayName).join(', '))}.` : rowKeyAdvice(sink),
    );
  }
  if (found.uniqueKeys.some((names) => names.every((name) => key.includes(name)))) return;
  const list = key.map(displayName).join(', ');
  throw mismatch(
    sink,
    'invalid_column_reference',
    `has no unique index on the sink's key, (${list})`,
    `Name its own key with KEY => '...', or run this there: CREATE UNIQUE INDEX ON ${target} (${list}).`,
  );
}

/** How to give a table with no key the column that identifies its rows. */
export function rowKeyAdvice(sink: PostgresSink): string {
  return `Name unique columns with KEY => '...', or run this there: ALTER TABLE ${targetOf(sink)} ADD COLUMN ${ROW_KEY} text UNIQUE.`;
}

/** `baseline` tells the columns that our table has gained, renamed or retyped. `found` is the target, if there is one. */
export async function planTarget(
  sink: PostgresSink,
  table: StoredTable,
  baseline: SinkBaseline,
  found: TargetTable | undefined,
): Promise<TargetPlan> {
  const shape = shapeOf(sink, table);
  const tooLong = shape.columns.find(({ name }) => Buffer.byteLength(name) > NAME_BYTES);
  if (tooLong)
    throw new SqlError('program_limit_exceeded', `the name of column "${tooLong.name}" is too long for PostgreSQL`, {
      hint: `Give it a name of at most ${NAME_BYTES} bytes.`,
    });
  const wanted: WantedColumn[] = shape.columns.map(({ id, name, type }) => ({
    id,
    name,
    type,
    isKey: shape.key.includes(id),
  }));
  if (!found) {
    const needsRowKey = shape.key.length === 0 && (sink.changesOnly || !(await isTotal(table)));
    return creation(sink, table, needsRowKey ? [...wanted, ROW_COLUMN] : wanted);
  }
  if (!found.isTable)
    throw new SqlError('wrong_object_type', `${targetOf(sink)} in PostgreSQL is not a table`, {
      hint: 'Give TABLE another name.',
    });
  if (shape.key.length === 0) {
    if (found.columns.some(({ name }) => name === ROW_KEY)) wanted.push(ROW_COLUMN);
    else if (sink.changesOnly)
      throw mismatch(
        sink,
        'undefined_column',
        "cannot take single changes, as the sink's table has no key",
        rowKeyAdvice(sink),
      );
  }
  const [additions, statements]: [string[], string[]] = [[], []];
  const columns = wanted.map((ours): PlannedColumn => {
    const theirs = found.columns.find(({ name }) => name === ours.name);
    const known = baseline.columns.find(({ id }) => id === ours.id);
    const isRetyped = known !== undefined && known.type !== ours.type;
    if (!theirs) additions.push(addition(sink, ours, baseline, found));
    else if (isRetyped && widens(theirs.type, ours.type))
      statements.push(`ALTER TABLE ${quoteTarget(sink.target)} ALTER COLUMN ${quoteName(ours.name)} TYPE ${ours.type}`);
    else {
      checkWritable(sink, ours, theirs);
      return { ...ours, type: theirs.type, maxLength: lengthLimit(theirs.baseType), isFixed: theirs.isIdentity };
    }
    return { ...ours, maxLength: lengthLimit(ours.type), isFixed: theirs?.isIdentity };
  });
  checkRest(sink, wanted, found);
  const adopted = wanted.filter((ours) => isAdopted(ours, baseline, found)).map(({ name }) => name);
  return { additions, adopted, statements, columns };
}

/** A text that changes whenever the target may have lost rows or values that the sink had written. */
export function fingerprintOf(found: TargetTable | undefined, { columns }: TargetPlan): string | undefined {
  const written = found?.columns.filter(({ name }) => columns.some((each) => each.name === name));
  return found && [found.incarnation, ...present(written).map(({ number }) => number)].join(' ');
}
