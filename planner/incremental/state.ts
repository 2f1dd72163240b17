/** State tables: an operator's rows, stored by key and replaced a key at a time. They keep no history. */
import { present } from '../../parser/error.ts';
import { WRITE } from '../../storage/layout.ts';
import { type Steps, stage } from '../steps.ts';
import { type Gathered, gather, leadingKey } from './keys.ts';
import { type Delta, type RefreshRun, type State, unchanged, unionAll } from './operator.ts';

export function stateRows(state: State): string {
  return state.read(state.table);
}

export function createState({ table, keys, fill }: State, input: string, run: RefreshRun): string {
  const key = leadingKey(keys);
  return `CREATE TABLE ${table} AS SELECT *, CAST(${run.writeId} AS BIGINT) AS ${WRITE} FROM (${fill(input)})${key ? ` ORDER BY ${key.name}` : ''}`;
}

export function putState(state: State, rows: string, run: RefreshRun): string {
  return `INSERT INTO ${state.table} SELECT *, ${run.writeId} FROM (${rows})`;
}

export interface Replaced {
  /** The table of the rows that were taken out, even if there are none. */
  readonly old: string;
  /** The operator's delta, once the new rows are in. */
  readonly delta: Delta;
}

/** Takes the changed keys' rows out and, in the same statement, puts in those that `fresh` makes from them. */
export function* replaceKeys(
  state: State,
  { prefix, keys }: Gathered,
  run: RefreshRun,
  fresh?: (old: string) => string,
): Steps<Replaced> {
  const { table, read } = state;
  const isOld = `${WRITE} <> ${run.writeId}`;
  const put = fresh ? `, put AS (${putState(state, fresh('gone'), run)})` : '';
  const { name, rows } = yield* stage(
    run.tempName,
    `WITH ${prefix}gone AS MATERIALIZED (DELETE FROM ${table} AS target ${keys.deleting} AND ${isOld} RETURNING *)${put} FROM gone`,
  );
  return {
    old: name,
    delta: {
      now: stateRows(state),
      kept: read(`${table} WHERE ${isOld}`),
      added: read(`${table} WHERE ${WRITE} = ${run.writeId}`),
      removed: rows > 0 ? read(name) : undefined,
    },
  };
}

/** The rule that serves any keyed operator: compute it again for the keys that its input's change touches. */
export function* recomputeKeys(state: State, input: Delta, run: RefreshRun): Steps<Delta> {
  const names = state.keys.map((key) => key.name).join(', ') || 'true';
  const touched = yield* gather(
    `SELECT DISTINCT ${names} FROM (${present(unionAll([input.added, input.removed]))})`,
    state.keys,
    { inline: false, distinct: true },
    run,
  );
  if (!touched) return unchanged(stateRows(state));
  return (yield* replaceKeys(state, touched, run, () => state.fill(touched.keys.restrict(input)))).delta;
}
