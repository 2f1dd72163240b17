import { quoteText } from '../../../parser/quote.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { JobDefinition } from '../../scheduler/scheduler.ts';
import { isSuspended, jobOf, quiesceBySuspending, withSuspended } from '../ddl/background.ts';
import { commentText } from '../ddl/definition-text.ts';
import { rateOf } from '../node-figures.ts';
import type { ObjectType, StateQuery } from '../object-type.ts';
import { CONSUMER_LAG, EXPIRED_CAUSE, keyText } from '../streams/system-views.ts';
import { createSink, withSinkOptions } from './commands.ts';
import { SinkJob, sinkKeyShape } from './job.ts';
import { sinks } from './system-views.ts';

const STATE: StateQuery = [
  sinks,
  `name, state, coalesce(last_error, ${EXPIRED_CAUSE}) AS cause, ${CONSUMER_LAG} AS lag, backlog_rows, warnings, last_warning`,
];

export function sinkType(store: Store, connectors: Connectors): ObjectType<'sink'> {
  return {
    create: createSink,
    setOptions: withSinkOptions,
    suspend: withSuspended,
    definition(sink, catalog) {
      const given = {
        connection: catalog.get(sink.connectionId, 'connection').name,
        topic: sink.topic,
        key: keyText(sink, { catalog }),
        on_error: sink.onError,
        vcluster: sink.cluster,
      };
      const options = Object.entries(given).flatMap(([option, value]) =>
        value === undefined ? [] : `${option.toUpperCase()} => ${quoteText(value)}`,
      );
      return `CREATE SINK ${catalog.fullName(sink)} FROM ${catalog.fullName(catalog.stored(sink.tableId))} INTO KAFKA (${options.join(', ')})${commentText(sink)}`;
    },
    listing: {
      from: 'sys.sinks',
      show: 'schema_name, name, table_name, topic, state, backlog_rows, last_error',
      facts: `table_name, connection, topic, key, virtual_cluster, state, offset_version, backlog_rows, stale_after, last_error,
        rows_rejected, warnings, last_warning`,
    },
    views: { sinks },
    nodes: (object, { snapshot }) => [
      { object, inputs: [object.tableId], rate: rateOf(snapshot, object.tableId), state: STATE },
    ],
    uses: (sink) => ({
      tableId: sink.tableId,
      key: sink.key,
      readsChanges: true,
      needsPrimaryKey: true,
      keyShape: (table) => sinkKeyShape(sink, table),
    }),
    runsAsOwner: false,
    background: {
      jobs(sink, catalog) {
        const create: JobDefinition['create'] = (_, waitAside) => new SinkJob(store, connectors, sink, waitAside);
        return isSuspended(catalog, sink) ? [] : [jobOf(sink, catalog, { on: sink, reads: sink.connectionId, create })];
      },
      quiesce: quiesceBySuspending,
    },
  };
}
