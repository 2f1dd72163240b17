/** `sys.streams`, and the columns that `sys.sinks` shares with it. */

import { labelName } from '../../../parser/quote.ts';
import { columnById } from '../../../storage/catalog/catalog.ts';
import type { Sink, Stream } from '../../../storage/catalog/objects.ts';
import type { StreamPosition } from '../../../storage/catalog/positions.ts';
import { liveTable, META } from '../../../storage/layout/layout.ts';
import { retentionMs } from '../../../storage/retention.ts';
import { horizonOf, positionOf } from '../../../storage/transactions/snapshot.ts';
import { waitingSince } from '../node-figures.ts';
import {
  ID,
  nameOf,
  PROVENANCE,
  QUALIFIED_NAME,
  rowsOf,
  type StoredColumns,
  type SystemView,
  storedView,
  typesOf,
  type ViewColumns,
  type ViewContext,
  visible,
} from '../system-view.ts';

type Consumer = Stream | Sink;

function positionIn({ id }: Consumer, { snapshot }: ViewContext): StreamPosition {
  return positionOf(snapshot, id, 'stream') ?? { kind: 'stream', feed: { version: snapshot.version } };
}

export function keyText({ key, tableId }: Consumer, { catalog }: Pick<ViewContext, 'catalog'>): string | undefined {
  return key?.map((id) => labelName(columnById(catalog.stored(tableId), id).name)).join();
}

const TABLE_NAME: ViewColumns<Consumer>[string] = ['VARCHAR', ({ tableId }, context) => nameOf(tableId, context)];
const POSITION: ViewColumns<Consumer> = {
  key: ['VARCHAR', keyText],
  offset_version: ['BIGINT', (each, context) => positionIn(each, context).feed.version],
  is_stale: [
    'BOOLEAN',
    (each, context) => positionIn(each, context).feed.version < horizonOf(context.snapshot, each.tableId).version,
  ],
};
const JOINED: ViewColumns<Consumer> = {
  own_id: ID,
  own_table: ['BIGINT', ({ tableId }) => tableId],
  kept_ms: ['BIGINT', ({ tableId }, { catalog }) => Math.round(retentionMs(catalog.stored(tableId)))],
  appends_only: ['BOOLEAN', (each) => each.kind === 'stream' && each.mode === 'APPEND_ONLY'],
  has_initial: ['BOOLEAN', (each, context) => positionIn(each, context).initial === true],
};

/** Columns for the end of a view, and the join by `own_id` that gives them. */
export interface ExtraColumns<T> {
  readonly columns: StoredColumns;
  join(items: readonly T[], context: ViewContext): string;
}

/** The backlog counts rows as they were written, before any cancel out. */
export function consumerView<T extends Consumer>(
  items: (context: ViewContext) => T[],
  own: ViewColumns<T>,
  extension?: ExtraColumns<T>,
): SystemView {
  const leading = { ...QUALIFIED_NAME, table_name: TABLE_NAME, ...own, ...POSITION };
  return storedView(
    {
      ...typesOf(leading),
      backlog_rows: [
        'BIGINT',
        'CASE WHEN has_initial THEN coalesce(total, 0) - coalesce(growth, 0) ELSE 0 END + coalesce(CASE WHEN appends_only THEN appended ELSE changed END, 0)',
      ],
      oldest_change_time: ['TIMESTAMPTZ', 'oldest'],
      stale_after: ['TIMESTAMPTZ', 'oldest + to_milliseconds(kept_ms)'],
      ...typesOf(PROVENANCE),
      ...extension?.columns,
    },
    (context) => {
      const all = items(context);
      const counted = new Set(all.filter((each) => positionIn(each, context).initial).map(({ tableId }) => tableId));
      const totals = [...counted].map((id) => ` UNION ALL SELECT ${id}, count(*) FROM ${liveTable({ id })}`);
      return `(${rowsOf(all, { ...leading, ...PROVENANCE, ...JOINED }, context)})
        LEFT JOIN (SELECT 0 AS own_table, 0 AS total${totals.join('')}) USING (own_table)
        ${extension?.join(all, context) ?? ''},
        LATERAL (SELECT sum(inserted + deleted) AS changed, sum(inserted - deleted) AS growth, sum(inserted) FILTER (WHERE operation NOT IN ('UPDATE', 'ALTER')) AS appended, min(time) AS oldest
          FROM ${META.commits} WHERE table_id = own_table AND version > offset_version AND write_id IS NOT NULL)`;
    },
  );
}

export const streams = consumerView((context) => visible(context, 'stream'), {
  mode: ['VARCHAR', (stream) => stream.mode],
});

/** For `sys.pipeline`: SQL over either view for why a consumer is stalled, and for its lag. */
export const EXPIRED_CAUSE = "CASE WHEN is_stale THEN 'changes that it had yet to deliver have expired' END";
export const CONSUMER_LAG = waitingSince('oldest_change_time');
