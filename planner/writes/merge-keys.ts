/** The values by which a MERGE looks for its target rows. It locks them, so that no two MERGEs insert the same row. */

import { isExact } from '../../parser/syntax/types.ts';
import { column, conjuncts, select } from '../../parser/tree/build.ts';
import type { Merge } from '../../parser/tree/dml.ts';
import type { Expr, Query, Relation, TypedColumn } from '../../parser/tree/query.ts';
import type { Table } from '../../storage/catalog/objects.ts';
import type { Binder } from '../binder/binder.ts';
import { keyLockName } from './plan.ts';

export interface MergeKeys {
  /** Names the target's columns that they are compared with. */
  readonly shape: string;
  /** A query of the names of their locks. */
  names(print: (query: Query) => string): string;
}

/** The types whose equal values have equal hashes, once they are cast to the column's type. */
function isHashable(type: string): boolean {
  return isExact(type) || /^(VARCHAR(\(\d+\))?|UUID|DATE|BOOLEAN|BLOB|TIMESTAMP|TIMESTAMPTZ)$/.test(type);
}

/** Undefined unless ON compares some column of the target for equality with a plain column of the source. */
export async function mergeKeys(
  binder: Binder,
  { on, target }: Merge,
  table: Table,
  source: Relation,
): Promise<MergeKeys | undefined> {
  const columnOf = <C extends TypedColumn>(
    expr: Expr | undefined,
    alias: string,
    columns: readonly C[],
  ): C | undefined =>
    expr?.kind === 'column' && expr.path.length <= 2 && (expr.path.at(-2) ?? alias) === alias
      ? columns.find(({ name }) => name === expr.path.at(-1))
      : undefined;
  const pairs = conjuncts(on)
    .flatMap((part) => (part.kind === 'operator' && part.operator === '=' ? [part.args, part.args.toReversed()] : []))
    .flatMap(([left, right]) => {
      const [own, other] = [
        columnOf(left, target.alias ?? table.name, table.columns),
        columnOf(right, source.alias, source.columns),
      ];
      return own && other && isHashable(own.type) && isHashable(other.type) ? { own, other } : [];
    })
    .sort((a, b) => a.own.id - b.own.id);
  if (pairs.length === 0) return undefined;
  const query = await binder.query(
    select(
      pairs.map(({ other }) => column(source.alias, other.name)),
      source,
    ),
  );
  const values = pairs.map(({ own }, i) => `TRY_CAST(k${i} AS ${own.type})`);
  return {
    shape: String(pairs.map(({ own }) => own.id)),
    names: (print) =>
      `SELECT ${keyLockName(values)} AS name FROM (${print(query)}) AS keys(${pairs.map((_, i) => `k${i}`)})`,
  };
}
