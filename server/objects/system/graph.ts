/** The objects that rows flow through, what feeds each, and how fast. */
import { isDirectory, isFork } from '../../../storage/catalog/catalog.ts';
import type { CatalogObject, ObjectOf } from '../../../storage/catalog/objects.ts';
import { RECENT_WRITES, type Snapshot } from '../../../storage/transactions/snapshot.ts';
import { sourceIdOf } from '../pipes/state.ts';
import { type ViewContext, visible } from '../system-view.ts';

/** A rate is the mean over this long. */
export const RATE_WINDOW_MS = 30_000;

export interface PipelineNode {
  readonly id: number;
  readonly kind: string;
  /** For the Iceberg form of a table, that table. */
  readonly object: CatalogObject;
  readonly inputs: readonly number[];
  readonly rate?: number;
}

/** Rows written each second. Only a table's last writes are remembered, so a busy one's mean is over less time. */
function rateOf({ recent }: Snapshot, tableId: number, by?: number): number {
  const [now, writes] = [Date.now(), recent.get(tableId)?.writes ?? []];
  const [first] = writes;
  const isCut = first !== undefined && writes.length >= RECENT_WRITES && first.time > now - RATE_WINDOW_MS;
  const from = isCut ? first.time : now - RATE_WINDOW_MS;
  const counted = writes.filter((write) => write.time > from && (by === undefined || write.by.includes(by)));
  const rows = counted.reduce((sum, { inserted, deleted }) => sum + Math.max(inserted, deleted), 0);
  return Math.round((rows * 100_000) / Math.max(now - from, 1)) / 100;
}

export function nodesIn(observed: ViewContext): PipelineNode[] {
  const { catalog, snapshot } = observed;
  // A fork stands for its table, and a directory for its volume.
  const shown = (id: number): number => {
    const object = catalog.find(id);
    return isFork(object) ? object.fork.tableId : object && isDirectory(object) ? (object.volumeId ?? id) : id;
  };
  const writtenBy = (job: ObjectOf<'pipe' | 'task'>): readonly number[] =>
    job.kind === 'pipe' ? [job.load.tableId] : job.writes;
  const jobs = visible(observed, 'pipe', 'task');
  const sources = new Set(jobs.map((job) => job.kind === 'pipe' && sourceIdOf(job)));
  const flowOf = (object: CatalogObject): Pick<PipelineNode, 'inputs' | 'rate'> | undefined => {
    switch (object.kind) {
      case 'connection':
      case 'volume':
        return sources.has(object.id) || (object.kind === 'volume' && object.directory) ? { inputs: [] } : undefined;
      case 'pipe':
      case 'task':
        return {
          inputs:
            object.kind === 'task'
              ? [...object.reads.filter((id) => !object.writes.includes(id)), ...object.dependsOn]
              : [sourceIdOf(object) ?? -1, ...(object.load.transform?.query.bindings ?? []).map(({ id }) => id)],
          rate: writtenBy(object).reduce((sum, id) => sum + rateOf(snapshot, id, object.id), 0),
        };
      case 'table':
        return {
          inputs: jobs.filter((job) => writtenBy(job).map(shown).includes(object.id)).map(({ id }) => id),
          rate: rateOf(snapshot, object.id),
        };
      case 'dynamic table':
        return { inputs: object.dependsOn, rate: rateOf(snapshot, object.id) };
      case 'stream':
      case 'sink':
        return { inputs: [object.tableId], rate: rateOf(snapshot, object.tableId) };
      default:
        return { inputs: object.dependsOn };
    }
  };
  const nodes = visible(
    observed,
    'connection',
    'volume',
    'pipe',
    'table',
    'view',
    'dynamic table',
    'stream',
    'task',
    'sink',
  )
    .filter((object) => !catalog.temporaryHome(object))
    .flatMap((object): PipelineNode[] => {
      const flow = flowOf(object);
      const iceberg = 'iceberg' in object && observed.access.holds(object, 'SELECT') ? object.iceberg : undefined;
      return [
        ...(flow ? [{ id: object.id, kind: object.kind, object, ...flow }] : []),
        ...(iceberg ? [{ id: iceberg.id, kind: 'iceberg', object, inputs: [object.id], rate: flow?.rate }] : []),
      ];
    });
  const ids = new Set(nodes.map(({ id }) => id));
  return nodes.map((node) => ({ ...node, inputs: [...new Set(node.inputs.map(shown))].filter((id) => ids.has(id)) }));
}
