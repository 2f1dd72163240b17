/** `sys.pipeline` shows every kind's state in the same columns, and `sys.pipeline_history` keeps samples of it. */

import { quoteText } from '../../../parser/quote.ts';
import { isDirectory, isFork } from '../../../storage/catalog/catalog.ts';
import { META } from '../../../storage/layout/layout.ts';
import { waitText } from '../ddl/background.ts';
import type { PipelineNode } from '../object-type.ts';
import { kindsIn, type ObjectTypes, typeOf } from '../registry.ts';
import {
  ID,
  rowsOf,
  rowsOfOwners,
  type SystemView,
  storedView,
  typesOf,
  type ViewColumns,
  type ViewContext,
  visible,
} from '../system-view.ts';

/** A node whose id and kind are filled in, and whose inputs are the ids of other nodes. */
type ResolvedNode = PipelineNode & Required<Pick<PipelineNode, 'id' | 'kind'>>;

/** The objects that rows flow through, and what feeds each. */
function nodesIn(types: ObjectTypes, context: ViewContext): ResolvedNode[] {
  const { catalog } = context;
  // A fork is shown as its table, and a directory as its volume.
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

const NODE: ViewColumns<ResolvedNode> = {
  id: ID,
  kind: ['VARCHAR', ({ kind }) => kind],
  schema_name: ['VARCHAR', ({ object }, { catalog }) => catalog.schemaName(object)],
  name: ['VARCHAR', ({ object }) => object.name],
  inputs: ['BIGINT[]', ({ inputs }) => JSON.stringify(inputs)],
  is_owner: ['BOOLEAN', ({ object }, { access }) => access.owns(object)],
  rows_per_second: ['DOUBLE', ({ rate }) => rate],
  last_duration: ['INTERVAL', ({ id }, { job }) => job(id)?.tookMs?.toFixed(3).concat(' milliseconds')],
};

/** A shorter wait is part of a job's normal work. */
const LONG_WAIT_MS = 1000;

const JOINED: ViewColumns<ResolvedNode> = {
  subkind: ['VARCHAR', ({ subkind }) => subkind],
  long_wait: ['VARCHAR', ({ id }, context) => waitText(id, context, LONG_WAIT_MS)],
};

/** A kind with a target lag states `is_late` and `late_cause`. Any other is late once its job has waited long. */
const HEALTH = `CASE WHEN state IN ('PAUSED', 'SUSPENDED') THEN 'paused' WHEN cause IS NOT NULL THEN 'stalled'
  WHEN coalesce(is_late, long_wait IS NOT NULL) THEN 'late' WHEN warnings > 0 THEN 'warning' ELSE 'ok' END`;
const CAUSE = `coalesce(cause, CASE WHEN ${HEALTH} <> 'paused' THEN coalesce(late_cause, long_wait) END, last_warning)`;

const NO_STATE = `SELECT '' AS kind, '' AS schema_name, '' AS name, '' AS state, '' AS cause, false AS is_late, '' AS late_cause,
  INTERVAL 0 SECOND AS lag, 0 AS backlog_rows, 0 AS backlog_files, 0 AS warnings, '' AS last_warning WHERE false`;

export const pipelineView = (types: ObjectTypes): SystemView =>
  storedView(
    {
      ...typesOf(NODE),
      state: 'VARCHAR',
      health: ['VARCHAR', HEALTH],
      cause: ['VARCHAR', CAUSE],
      lag: 'INTERVAL',
      backlog_rows: 'BIGINT',
      backlog_files: 'BIGINT',
      warnings: 'BIGINT',
      subkind: 'VARCHAR',
    },
    (context) => {
      const nodes = nodesIn(types, context);
      const states = [...new Map(nodes.flatMap(({ kind, state }) => (state ? [[kind, state] as const] : [])))].map(
        ([kind, [view, items]]) =>
          `SELECT ${quoteText(kind)} AS kind, schema_name, ${items} FROM (${view(() => context).sql()})`,
      );
      return `(${rowsOf(nodes, { ...NODE, ...JOINED }, context)}) LEFT JOIN (${[NO_STATE, ...states].map((each) => `(${each})`).join(' UNION ALL BY NAME ')})
      USING (kind, schema_name, name) ORDER BY id`;
    },
  );

export const pipelineHistoryView = (types: ObjectTypes): SystemView =>
  storedView(
    {
      time: 'TIMESTAMPTZ',
      id: ['BIGINT', 'object_id'],
      health: 'VARCHAR',
      rows_per_second: ['DOUBLE', 'rate'],
      lag: 'INTERVAL',
      last_duration: ['INTERVAL', 'duration'],
    },
    (context) => rowsOfOwners(META.samples, 'object_id', nodesIn(types, context)),
  );
