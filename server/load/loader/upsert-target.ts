import type { LoadTarget } from '../../../planner/loads/copy.ts';
import { keyFields } from '../../../planner/loads/field-use.ts';
import type { RowShape } from '../../../planner/loads/load.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Load } from '../../../storage/catalog/objects.ts';

/** What a source must know of an upsert to give it deletes and events. */
export interface UpsertTarget {
  readonly load: Load;
  /** The fields that the input is read into. The lists below are indexes of these. */
  readonly input: RowShape;
  /** The fields that the primary key is made from, and all that a delete needs to reach its row. */
  readonly keyFields: readonly number[];
  readonly neededFields: readonly number[];
  /** Why a truncate cannot be applied, if it cannot. */
  readonly truncateFault?: string;
}

/** `pipeId` is given if a pipe runs the load. Its truncate must not take the rows that another pipe has loaded. */
export function upsertTarget(target: LoadTarget, catalog: Catalog, pipeId?: number): UpsertTarget {
  const { load, shape, transform, table } = target;
  const { key, needed } = keyFields(target);
  const sharer =
    pipeId !== undefined &&
    !load.fixed &&
    catalog
      .dependents(table.id)
      .find((each) => each.kind === 'pipe' && each.id !== pipeId && each.load?.tableId === table.id);
  return {
    load,
    input: transform?.input ?? shape,
    keyFields: key,
    neededFields: needed,
    truncateFault: sharer
      ? `the truncate was not applied, as pipe ${catalog.fullName(sharer)} loads the table too; delete the rows by hand, or give each pipe a PARTITION`
      : undefined,
  };
}
