/** The objects that rows flow through, and what feeds each. */

import { isDirectory, isFork } from '../../../storage/catalog/catalog.ts';
import type { PipelineNode } from '../object-type.ts';
import { kindsIn, type ObjectTypes, typeOf } from '../registry.ts';
import { type ViewContext, visible } from '../system-view.ts';

/** A node whose id and kind are filled in, and whose inputs are the ids of other nodes. */
export type LinkedNode = PipelineNode & Required<Pick<PipelineNode, 'id' | 'kind'>>;

export function nodesIn(types: ObjectTypes, context: ViewContext): LinkedNode[] {
  const { catalog } = context;
  // A fork stands for its table, and a directory for its volume.
  const shown = (id: number): number => {
    const object = catalog.find(id);
    return isFork(object) ? object.fork.tableId : object && isDirectory(object) ? object.volumeId : id;
  };
  const all = visible(context, ...kindsIn(types))
    .filter((object) => !catalog.temporaryHome(object))
    .flatMap((object) => typeOf(types, object).nodes?.(object, context) ?? [])
    .map((node) => ({ id: node.object.id, kind: node.object.kind, ...node }));
  const read = new Set(all.flatMap(({ inputs }) => inputs));
  const nodes = all.filter(({ id, isOptional }) => !isOptional || read.has(id));
  const [ids, writers] = [new Set(nodes.map(({ id }) => id)), nodes.filter(({ outputs }) => outputs)];
  return nodes.map((node) => {
    const writtenBy = writers.filter(({ outputs }) => outputs?.map(shown).includes(node.id)).map(({ id }) => id);
    return { ...node, inputs: [...new Set([...node.inputs.map(shown), ...writtenBy])].filter((id) => ids.has(id)) };
  });
}
