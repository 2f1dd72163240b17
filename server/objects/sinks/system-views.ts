import { labelName } from '../../../parser/quote.ts';
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import { columnById } from '../../../storage/catalog/catalog.ts';
import type { Sink } from '../../../storage/catalog/objects.ts';
import { META } from '../../../storage/layout/layout.ts';
import { openWarnings } from '../../../storage/records/warnings.ts';
import { hasData } from '../../execution/scans/changes.ts';
import { isSuspended } from '../ddl/background.ts';
import { consumerView, type ExtraColumns } from '../streams/system-views.ts';
import { JOB_ERROR, nameOf, rowsOfOwners, type ViewContext, visible } from '../system-view.ts';
import { targetOf } from './delivery.ts';
import { isOutdated } from './postgres/baseline.ts';

/** The word after INTO. */
export function destinationOf({ into }: Sink): string {
  return (into ?? 'kafka').toUpperCase();
}

export function bodyText(sink: Sink, { catalog }: Pick<ViewContext, 'catalog'>): string | undefined {
  if (sink.into !== 'webhook' || sink.body === undefined) return undefined;
  return labelName(columnById(catalog.stored(sink.tableId), sink.body).name);
}

/** A sink's rejects are rows of its table's past, so a role needs as much of that past as the sink's owner has. */
export function seesRejects(sink: Sink, { catalog, access }: ViewContext): boolean {
  const table = catalog.stored(sink.tableId);
  return (
    access.holds(table, 'SELECT') &&
    access.readsSince(table) <= new AccessControl(catalog, sink.owner).readsSince(table)
  );
}

/** The reason of a reject quotes the row's key, so it shows only to those who see the reject. */
const SINK_REJECTS: ExtraColumns<Sink> = {
  columns: {
    rows_rejected: ['BIGINT', 'coalesce(rejected, 0)'],
    warnings: ['BIGINT', 'coalesce(warnings, 0)'],
    last_warning: 'VARCHAR',
  },
  join(all, context) {
    const readable = all.filter((sink) => seesRejects(sink, context));
    return `LEFT JOIN (SELECT pipe_id AS own_id, count(*) AS rejected FROM ${rowsOfOwners(META.rejects, 'pipe_id', all)} GROUP BY 1) USING (own_id)
      LEFT JOIN (SELECT object_id AS own_id, warnings FROM (${openWarnings(all)})) USING (own_id)
      LEFT JOIN (SELECT object_id AS own_id, last_warning FROM (${openWarnings(readable)})) USING (own_id)`;
  },
};

export const sinks = consumerView(
  (context) => visible(context, 'sink'),
  {
    connection: ['VARCHAR', ({ connectionId }, context) => nameOf(connectionId, context)],
    destination: ['VARCHAR', destinationOf],
    target: ['VARCHAR', targetOf],
    topic: ['VARCHAR', (sink) => (sink.into ? undefined : sink.topic)],
    body_column: ['VARCHAR', bodyText],
    virtual_cluster: ['VARCHAR', ({ cluster }) => cluster],
    state: [
      'VARCHAR',
      (sink, { catalog, snapshot, job }) => {
        if (isSuspended(catalog, sink)) return 'SUSPENDED';
        if (job(sink.id)?.error) return 'FAILING';
        return hasData(snapshot, sink) || (sink.into === 'postgres' && isOutdated(snapshot, sink)) ? 'SENDING' : 'IDLE';
      },
    ],
    last_error: JOB_ERROR,
  },
  SINK_REJECTS,
);
