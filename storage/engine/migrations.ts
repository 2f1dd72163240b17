/** Brings an older data directory up to date. Steps spell out table names, since a past format never changes. */
import { quoteName, quoteRow } from '../../parser/quote.ts';
import type { CatalogObject, Column, Convention, Pipe, Table } from '../catalog/objects.ts';
import { canonicalJsonb, repeatsKeys } from '../layout/jsonb.ts';
import { FORMAT_VERSION } from '../layout/layout.ts';
import type { Engine } from './engine.ts';

/** Gives the statements that make the next format. */
type Migration = (engine: Engine) => Promise<string[]>;

function replacing(table: 'objects' | 'positions', id: number, value: unknown): string {
  return `DELETE FROM meta.${table} WHERE id = ${id}; INSERT INTO meta.${table} VALUES ${quoteRow([id, JSON.stringify(value)])}`;
}

/** Format 1 did not note where a type came from. Evolution can have added any column that is newer than a pipe. */
function withInferred(table: Table, pipes: readonly Pipe[]): Table {
  const after = Math.min(
    ...pipes.map(({ load }) => (load.tableId === table.id ? (load.openAfter ?? Infinity) : Infinity)),
  );
  return {
    ...table,
    columns: table.columns.map((column) => (column.id > after ? { ...column, inferred: true } : column)),
  };
}

/** Format 1 did not note declared field names. They were if the columns are listed and a field's name differs. */
function withDeclared(pipe: Pipe, table: CatalogObject | undefined): Pipe {
  const { load } = pipe;
  const columns = table?.kind === 'table' ? table.columns : [];
  const differs = load.fills.some(({ id, field }) => columns.find((each) => each.id === id)?.name !== field);
  return differs && load.openAfter === undefined ? { ...pipe, load: { ...load, declaresFields: true } } : pipe;
}

/** Format 1 kept conventions in each reject's layout. The pipe takes the latest, so a replay reads as the load did. */
async function conventionsOfRejects(engine: Engine, pipes: readonly Pipe[]): Promise<string[]> {
  const rows = await engine.rows(`SELECT id, arg_max(file_layout, time) AS layout, any_value(position) AS position
    FROM meta.rejects JOIN meta.positions ON id = pipe_id WHERE regexp_matches(file_layout, '"(decimalMark|evidentDates)":') GROUP BY id`);
  return pipes.flatMap(({ id, load }) => {
    const row = rows.find((each) => Number(each.id) === id);
    if (!row) return [];
    const { decimalMark, doubtsPoints, evidentDates } = JSON.parse(String(row.layout));
    const datePatterns = (evidentDates as string[] | undefined)?.filter((pattern) => !/:|%B/.test(pattern));
    const convention: Convention = { decimalMark, groupsDigits: decimalMark && !doubtsPoints, datePatterns };
    const keys = load.transform?.columns.map(({ name }) => `field ${name}`) ?? load.fills.map((fill) => fill.id);
    const conventions = Object.fromEntries(keys.map((key) => [key, convention]));
    return replacing('positions', id, { ...JSON.parse(String(row.position)), conventions });
  });
}

/**
 * Format 1 converted a retyped column's history in place, and did not note when. It was no later than the first commit
 * after the table's last change of definition.
 */
async function withRewritten(engine: Engine, object: CatalogObject): Promise<CatalogObject> {
  const table = object.kind === 'dropped table' ? object.table : object;
  if (table.kind !== 'table' || !table.columns.some(({ retyped }) => retyped)) return object;
  const [commit] = await engine.rows(`SELECT version, epoch_ms(time) AS time FROM meta.commits
    WHERE epoch_ms(time) >= ${table.modifiedAt} OR version = (SELECT max(version) FROM meta.commits) ORDER BY version LIMIT 1`);
  const rewrittenUntil = { version: Number(commit?.version), time: Number(commit?.time) };
  const columns = table.columns.map((column) => (column.retyped ? { ...column, rewrittenUntil } : column));
  return object.kind === 'dropped table' ? { ...object, table: { ...table, columns } } : { ...table, columns };
}

/**
 * Format 1 did not date privileges. SELECT on a table is dated now, or at the oldest position of the table's streams
 * and sinks or of any branch, so that those keep working. Other privileges and memberships are dated at version 0.
 */
async function withDatedGrants(
  engine: Engine,
  object: CatalogObject,
  all: readonly CatalogObject[],
): Promise<CatalogObject> {
  if (object.kind === 'role') return { ...object, joined: object.memberOf.map((role) => ({ role, since: 0 })) };
  if (object.kind === 'dropped table')
    return { ...object, table: (await withDatedGrants(engine, object.table, all)) as Table };
  if (!object.grants?.some(({ privilege }) => privilege === 'SELECT')) return object;
  const readers = all.filter((each) => (each.kind === 'stream' || each.kind === 'sink') && each.tableId === object.id);
  const positions = await engine.rows(
    `SELECT position FROM meta.positions WHERE id IN (${[-1, ...readers.map(({ id }) => id)]})`,
  );
  const [latest] = await engine.rows('SELECT max(version) AS version FROM meta.commits');
  const earliest = Math.min(
    Number(latest?.version),
    ...positions.map(({ position }) => JSON.parse(String(position)).feed.version),
    ...all.flatMap((each) => (each.kind === 'branch' ? each.base : [])),
  );
  const since = object.kind === 'table' || object.kind === 'dynamic table' ? earliest : 0;
  return {
    ...object,
    grants: object.grants.map((grant) => (grant.privilege === 'SELECT' ? { ...grant, since } : grant)),
  };
}

/**
 * Plain `numeric` was `DECIMAL(38,9)` in format 1. Such a column keeps its type and goes on rounding what is computed,
 * but alters no input. `DECIMAL(38,18)` was a declared scale.
 */
function withRounding(object: CatalogObject): CatalogObject {
  if (object.kind === 'dropped table') return { ...object, table: withRounding(object.table) as typeof object.table };
  if (object.kind !== 'table') return object;
  const marked = (column: Column): Column => {
    const scale = /^DECIMAL\(38,(9|18)\)/.exec(column.type)?.[1];
    return scale ? { ...column, rounds: scale === '9' ? 'computed' : 'all' } : column;
  };
  return { ...object, columns: object.columns.map(marked) };
}

/**
 * Format 1 left repeated keys, exponents, a negative zero and escapes in upper case in jsonb that it made from text.
 * Those documents get the layout of all others. Their values are the same, so no change is recorded.
 */
async function jsonbLayouts(engine: Engine): Promise<string[]> {
  const columns =
    await engine.rows(`SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE database_name = current_database()
    AND schema_name = 'data' AND regexp_full_match(data_type, 'STRUCT\\("penstock:jsonb" \\w+\\)(\\[\\])?')`);
  const textOf = (value: string): string => `CAST(struct_extract(${value}, 'penstock:jsonb') AS VARCHAR)`;
  const mayDiffer = (
    json: string,
  ): string => String.raw`(regexp_matches(${json}, '\d[eE][-+]?\d+(?:[,\]}]|$)|-0(?:\.0+)?(?:[,\]}]|$)|\\u00')
    OR ${repeatsKeys(json)})`;
  const mended = (value: string): string =>
    `CASE WHEN ${mayDiffer(textOf(value))} THEN {'penstock:jsonb': CAST(coalesce(${canonicalJsonb(textOf(value))}, ${textOf(value)}) AS JSON)} ELSE ${value} END`;
  return columns.map(({ table_name, column_name, data_type }) => {
    const name = quoteName(String(column_name));
    const change = String(data_type).endsWith(']')
      ? `list_transform(${name}, lambda item: ${mended('item')}) WHERE list_bool_or(list_transform(${name}, lambda item: ${mayDiffer(textOf('item'))}))`
      : `${mended(name)} WHERE ${mayDiffer(textOf(name))}`;
    return `UPDATE data.${quoteName(String(table_name))} SET ${name} = ${change}`;
  });
}

/** Queries may now give other values, so each dynamic table is made due. Its state is kept if its plan is unchanged. */
async function refreshesDue(engine: Engine): Promise<string[]> {
  const rows = await engine.rows("SELECT id, position FROM meta.positions WHERE position ->> 'kind' = 'refresh'");
  return rows.map(({ id, position }) =>
    replacing('positions', Number(id), { ...JSON.parse(String(position)), volatile: true }),
  );
}

/** Marks the objects that hold SQL. `server/upgrade.ts` finishes their upgrade. */
function outdated(object: CatalogObject): CatalogObject {
  return /table|view|pipe|task/.test(object.kind) ? { ...object, outdated: true } : object;
}

const toFormat2: Migration = async (engine) => {
  const stored = (await engine.rows('SELECT definition FROM meta.objects')).map(
    ({ definition }): CatalogObject => JSON.parse(String(definition)),
  );
  const objects: CatalogObject[] = [];
  for (const object of stored)
    objects.push(outdated(await withDatedGrants(engine, withRounding(await withRewritten(engine, object)), stored)));
  const pipes = objects.filter((object): object is Pipe => object.kind === 'pipe');
  const changed = [
    ...objects.filter((object) => !stored.includes(object)),
    ...objects.flatMap((object) => (object.kind === 'table' && object.evolves ? withInferred(object, pipes) : [])),
    ...pipes.map((pipe) =>
      withDeclared(
        pipe,
        objects.find(({ id }) => id === pipe.load.tableId),
      ),
    ),
  ];
  return [
    'ALTER TABLE meta.seen_files ADD COLUMN extent VARCHAR',
    'ALTER TABLE meta.rejects ADD COLUMN file_time BIGINT',
    ...['entry_of BIGINT', 'entry VARCHAR', 'previous_ms BIGINT'].map(
      (each) => `ALTER TABLE meta.commits ADD COLUMN ${each}`,
    ),
    ...['waited_ms', 'ran_ms'].map((name) => `ALTER TABLE meta.runs ADD COLUMN ${name} BIGINT`),
    'CREATE TABLE meta.missed_keys (table_id BIGINT, source_key VARCHAR, current_fields VARCHAR)',
    'CREATE TABLE meta.warnings (object_id BIGINT, time TIMESTAMPTZ, kind VARCHAR, subject VARCHAR, count BIGINT, cause VARCHAR)',
    `INSERT INTO meta.warnings SELECT pipe_id, max(time), 'file', path, 1,
        path || CASE arg_max(status, time) WHEN 'DUPLICATE' THEN ' was written again, and passed over' ELSE ' was skipped' END
      FROM meta.seen_files GROUP BY pipe_id, path HAVING arg_max(status, time) IN ('DUPLICATE', 'LOAD_FAILED')`,
    ...changed.map((object) => replacing('objects', object.id, object)),
    ...(await conventionsOfRejects(engine, pipes)),
    ...(await jsonbLayouts(engine)),
    ...(await refreshesDue(engine)),
  ];
};

/** The migrations, by the format that each starts from. */
const MIGRATIONS: Readonly<Record<number, Migration>> = { 1: toFormat2 };

/** Each step commits together with its format's number, so a crash leaves one format or the next. */
export async function migrate(engine: Engine, from: number): Promise<void> {
  for (let format = from; format < FORMAT_VERSION; format++) {
    const statements = (await MIGRATIONS[format]?.(engine)) ?? [];
    await engine.rows(`BEGIN; ${statements.join('; ')};
      DELETE FROM meta.counters WHERE name = 'format'; INSERT INTO meta.counters VALUES ('format', ${format + 1}); COMMIT`);
  }
}
