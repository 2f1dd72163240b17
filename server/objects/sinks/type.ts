import { quoteText } from '../../../parser/quote.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Sink } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { JobDefinition, WaitAside } from '../../scheduler/scheduler.ts';
import { isSuspended, jobOf, quiesceBySuspending, withSuspended } from '../ddl/background.ts';
import { commentText } from '../ddl/definition-text.ts';
import { rateOf } from '../node-figures.ts';
import type { ObjectType, StateQuery, TableDependency } from '../object-type.ts';
import { CONSUMER_LAG, EXPIRED_CAUSE, keyText } from '../streams/system-views.ts';
import { createSink, withSinkOptions } from './commands.ts';
import { Delivery, type Destination, targetOf } from './delivery.ts';
import { SinkJob } from './job.ts';
import { KafkaDestination, sinkKeyShape } from './kafka.ts';
import { PostgresDestination } from './postgres/destination.ts';
import { bodyText, destinationOf, sinks } from './system-views.ts';
import { WebhookDestination } from './webhook.ts';

const STATE: StateQuery = [
  sinks,
  `name, state, coalesce(last_error, ${EXPIRED_CAUSE}) AS cause, ${CONSUMER_LAG} AS lag, backlog_rows, warnings, last_warning`,
];

function definitionOf(sink: Sink, catalog: Catalog): string {
  const text = (value: string | undefined): string | undefined => value && quoteText(value);
  const given = {
    connection: text(catalog.get(sink.connectionId, 'connection').name),
    [sink.into === 'postgres' ? 'table' : 'topic']: text(targetOf(sink)),
    body: text(bodyText(sink, { catalog })),
    key: text(keyText(sink, { catalog })),
    // For the other destinations it says only where the sink began.
    show_initial_rows: sink.into === 'postgres' ? String(!sink.changesOnly) : undefined,
    on_error: text(sink.onError),
    vcluster: text(sink.cluster),
  };
  const options = Object.entries(given).flatMap(([option, value]) =>
    value ? `${option.toUpperCase()} => ${value}` : [],
  );
  return `CREATE SINK ${catalog.sqlName(sink)} FROM ${catalog.sqlName(catalog.stored(sink.tableId))} INTO ${destinationOf(sink)} (${options.join(', ')})${commentText(sink)}`;
}

function dependencyOf(sink: Sink): TableDependency {
  const { tableId, key = [] } = sink;
  switch (sink.into) {
    case undefined:
      return {
        tableId,
        key,
        readsChanges: true,
        needsPrimaryKey: true,
        keyShape: (table) => sinkKeyShape(sink, table),
      };
    case 'postgres':
      // The sink compares all rows after a change of columns or key, so it need not stand in the way of one.
      return { tableId, filled: key, readsChanges: true };
    case 'webhook':
      return { tableId, key: [key, sink.body ?? []].flat(), readsChanges: true, needsPrimaryKey: true };
  }
}

function jobFor(store: Store, connectors: Connectors, sink: Sink, waitAside: WaitAside): SinkJob {
  const sending = <S extends Sink>(
    to: S,
    Kind: new (delivery: Delivery<S>, connectors: Connectors) => Destination,
  ): SinkJob => {
    const delivery = new Delivery(store, to, waitAside);
    return new SinkJob(delivery, new Kind(delivery, connectors));
  };
  switch (sink.into) {
    case undefined:
      return sending(sink, KafkaDestination);
    case 'postgres':
      return sending(sink, PostgresDestination);
    case 'webhook':
      return sending(sink, WebhookDestination);
  }
}

export function sinkType(store: Store, connectors: Connectors): ObjectType<'sink'> {
  return {
    create: (context, statement) => createSink(context, statement, connectors),
    setOptions: withSinkOptions,
    suspend: withSuspended,
    definition: definitionOf,
    listing: {
      from: 'sys.sinks',
      // A program may read these by position, so new ones go last.
      show: 'schema_name, name, table_name, topic, state, backlog_rows, last_error, destination, connection, target',
      facts: `table_name, connection, topic, key, virtual_cluster, state, offset_version, backlog_rows, stale_after, last_error,
        rows_rejected, warnings, last_warning, destination, target, body_column`,
    },
    views: { sinks },
    nodes: (object, { snapshot }) => [
      { object, inputs: [object.tableId], rate: rateOf(snapshot, object.tableId), state: STATE },
    ],
    uses: dependencyOf,
    runsAsOwner: false,
    background: {
      jobs(sink, catalog) {
        const create: JobDefinition['create'] = (_, waitAside) => jobFor(store, connectors, sink, waitAside);
        return isSuspended(catalog, sink) ? [] : [jobOf(sink, catalog, { on: sink, reads: sink.connectionId, create })];
      },
      quiesce(sink, transaction) {
        const position = positionOf(transaction.snapshot, sink.id, 'stream');
        // The original may have taken a table in PostgreSQL past the backup, so nothing is known of its rows.
        if (position?.baseline)
          transaction.setPosition(sink.id, { ...position, baseline: { ...position.baseline, target: undefined } });
        return quiesceBySuspending(sink);
      },
    },
  };
}
