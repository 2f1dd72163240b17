/** Reads `sys.pipeline` and `sys.server`. Times and lags are in seconds. */
import { counted } from './format.ts';
import { MOST_ROWS, resultsOf, rowsIn, rowsOf, type TextRow } from './sql.ts';

export type ObjectKind =
  'connection' | 'volume' | 'pipe' | 'table' | 'view' | 'dynamic table' | 'stream' | 'task' | 'sink' | 'iceberg';
export type Health = 'ok' | 'paused' | 'late' | 'warning' | 'stalled';

export interface PipelineObject {
  readonly id: string;
  readonly kind: ObjectKind;
  readonly subkind?: string;
  readonly schema?: string;
  readonly name: string;
  readonly inputs: readonly string[];
  readonly isOwner: boolean;
  readonly health: Health;
  readonly state?: string;
  readonly cause?: string;
  readonly rate?: number;
  readonly lag?: number;
  readonly backlog?: number;
  readonly backlogFiles?: number;
  readonly warnings?: number;
}

export type ObjectsById = ReadonlyMap<string, PipelineObject>;

export interface PipelineStatus {
  /** The time of the poll, by the server's clock, which the history also uses. */
  readonly time: number;
  readonly server: TextRow;
  readonly objects: ObjectsById;
}

const SERVER = 'SELECT *, epoch(now()) AS time, epoch(started_at) AS started FROM sys.server';
const PAGE = `SELECT id, kind, subkind, schema_name, name, inputs, is_owner, health, state, cause, rows_per_second, epoch(lag) AS lag,
  backlog_rows, backlog_files, warnings FROM sys.pipeline WHERE id > $1::bigint ORDER BY id LIMIT ${MOST_ROWS}`;

function objectOf(row: TextRow): PipelineObject {
  const figure = (text: string | undefined): number | undefined => (text === undefined ? undefined : Number(text));
  return {
    id: row.id ?? '',
    kind: row.kind as ObjectKind,
    subkind: row.subkind,
    schema: row.schema_name,
    name: row.name ?? '',
    inputs: row.inputs?.match(/\d+/g) ?? [],
    isOwner: row.is_owner === 't',
    health: row.health as Health,
    state: row.state,
    cause: row.cause,
    rate: figure(row.rows_per_second),
    lag: figure(row.lag),
    backlog: figure(row.backlog_rows),
    backlogFiles: figure(row.backlog_files),
    warnings: figure(row.warnings),
  };
}

export async function readStatus(signal: AbortSignal): Promise<PipelineStatus> {
  const [facts, first] = await resultsOf({ sql: `${SERVER}; ${PAGE}`, parameters: ['-1'] }, signal);
  const [[server = {}], rows] = [rowsIn(facts), rowsIn(first)];
  for (let asked = MOST_ROWS; rows.length === asked; asked += MOST_ROWS)
    rows.push(...(await rowsOf({ sql: PAGE, parameters: [rows.at(-1)?.id ?? null] }, signal)));
  return { time: Number(server.time), server, objects: new Map(rows.map(objectOf).map((each) => [each.id, each])) };
}

export function inputsOf({ inputs }: PipelineObject, objects: ObjectsById): PipelineObject[] {
  return inputs.flatMap((id) => objects.get(id) ?? []);
}

/** Maps each object's id to the objects that it feeds. An object that feeds none has no entry. */
export function outputsIn(objects: ObjectsById): ReadonlyMap<string, readonly PipelineObject[]> {
  const outputs = new Map<string, PipelineObject[]>();
  for (const object of objects.values())
    for (const id of object.inputs) outputs.set(id, [...(outputs.get(id) ?? []), object]);
  return outputs;
}

/** Returns the given objects and all that can be reached from them through `next`. */
export function reach(
  from: readonly PipelineObject[],
  next: (object: PipelineObject) => readonly PipelineObject[],
): Set<PipelineObject> {
  const found = new Set(from);
  for (const object of found) for (const each of next(object)) found.add(each);
  return found;
}

/** Describes the rows or files that wait for an object, if there are any. */
export function backlogOf({ backlog, backlogFiles }: PipelineObject): string | undefined {
  const amount = backlog ? counted(backlog, 'row') : backlogFiles ? counted(backlogFiles, 'file') : undefined;
  return amount && `${amount} waiting`;
}

export function addressOf({ id }: PipelineObject): string {
  return `#/object/${id}`;
}
