/** State tables: an operator's rows, stored by key and replaced a key at a time. They keep no history. */
import { present } from '../../parser/error.ts';
import { WRITE } from '../../storage/layout.ts';
import { type Steps, stage } from '../steps.ts';
import { type Gathered, gather, leadingKey } from './keys.ts';
import { type Delta, type RefreshRun, type State, unchanged, unionAll } from './operator.ts';

function stored(table: string, condition?: string): string {
  return `SELECT * EXCLUDE (${WRITE}) FROM ${table}${condition ? ` WHERE ${condition}` : ''}`;
}

export function stateRows(state: State): string {
  return state.read(stored(state.table));
}

export function createState({ table, keys, fill }: State, input: string, run: RefreshRun): string {
  const key = leadingKey(keys);
  return `CREATE TABLE ${table} AS SELECT *, CAST(${run.writeId} AS BIGINT) AS ${WRITE} FROM (${fill(input)})${key ? ` ORDER BY ${key}` : ''}`;
}

export function putState(state: State, rows: string, run: RefreshRun): string {
  return `INSERT INTO ${state.table} SELECT *, ${run.writeId} FROM (${rows})`;
}

export interface Replaced {
  /** A query of the rows that were taken out, even if there are none. */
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
  const put = fresh ? `, put AS (${putState(state, fresh(stored('gone')), run)})` : '';
  const taken = yield* stage(
    run.tempName,
    `WITH ${prefix}gone AS MATERIALIZED (DELETE FROM ${table} AS target ${keys.deleting} AND ${isOld} RETURNING *)${put} ${stored('gone')}`,
  );
  const old = `FROM ${taken.name}`;
  return {
    old,
    delta: {
      now: stateRows(state),
      kept: read(stored(table, isOld)),
      added: read(stored(table, `${WRITE} = ${run.writeId}`)),
      removed: taken.rows > 0 ? read(old) : undefined,
    },
  };
}

/** The rule that serves any keyed operator: compute it again for the keys that its input's change touches. */
export function* recomputeKeys(state: State, input: Delta, run: RefreshRun): Steps<Delta> {
  const names = state.keys.map((key) => key.name).join(', ') || 'true';
  const touched = yield* gather(
    `SELECT DISTINCT ${names} FROM (${present(unionAll([input.added, input.removed]))})`,
    state.keys,
    false,
    run,
  );
  if (!touched) return unchanged(stateRows(state));
  return (yield* replaceKeys(state, touched, run, () => state.fill(touched.keys.restrict(input.now)))).delta;
}
