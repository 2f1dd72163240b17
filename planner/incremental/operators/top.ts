/**
 * The first n rows of each partition: LIMIT, DISTINCT ON, and a filter on a ranking. Only those rows are stored.
 *   new = top(stored + added)
 * except in a partition that lost a stored row, which is read again from the input.
 */
import { type Steps, stage } from '../../relations/steps.ts';
import { columnsOf, type RelOf } from '../algebra.ts';
import { gather, measuredKeys } from '../keys.ts';
import {
  type Delta,
  type Held,
  type Operator,
  type Planning,
  type RefreshRun,
  type Replacement,
  unionAll,
} from '../operator.ts';
import { partitionedState } from './window.ts';

export async function topOperator(rel: RelOf<'top'>, planning: Planning): Promise<Operator> {
  const [input, state] = [await planning.compile(rel.input), await partitionedState(rel, planning)];
  const columns = columnsOf(rel.input);
  const list = columns.join(', ');
  const same = (names: readonly string[]): string =>
    names.map((name) => `mine.${name} IS NOT DISTINCT FROM other.${name}`).join(' AND ') || 'true';

  function* replacement(input: Delta, held: Held, run: RefreshRun): Steps<Replacement | undefined> {
    const { added, removed } = input;
    const losses =
      removed &&
      (yield* stage(
        run.tempName,
        `SELECT ${list} FROM ${held.rows} AS mine SEMI JOIN (${removed}) AS other ON ${same(columns)}`,
      ));
    const lost = losses && losses.rows > 0 ? losses.name : undefined;
    const rescan = lost && (yield* measuredKeys(lost, state.keys));
    // The lost rows go in only to name their partitions.
    const touching = unionAll([added, lost && `FROM ${lost}`]);
    // Unless it is staged, DuckDB takes the change for a share of its whole source, and sizes the joins by partition to suit.
    const inline = held.isSmall && state.keys.length === 0;
    const touched = touching && (yield* gather(touching, state.keys, { inline, distinct: false }, run));
    if (!touched) return undefined;
    const fresh = (old: string): string => {
      const merged = `SELECT ${list} FROM ${old} UNION ALL FROM ${touched.name}`;
      return state.fill(
        rescan
          ? `(FROM (${merged}) AS mine ANTI JOIN ${lost} AS other ON ${same(rel.keys)}) UNION ALL (${rescan.restrict(input)})`
          : merged,
      );
    };
    return { change: touched, fresh };
  }

  return {
    strategy: `top ${rel.limit}${rel.keys.length > 0 ? ' of each partition' : ''}: merge added rows with the stored ones; rescan where a stored row went`,
    inputs: [input],
    state,
    replacement,
  };
}
