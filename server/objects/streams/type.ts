import { quoteText } from '../../../parser/quote.ts';
import { HAS_DATA } from '../../../planner/relations/streams.ts';
import { DATABASE, isDirectory } from '../../../storage/catalog/catalog.ts';
import { hasData } from '../../execution/scans/changes.ts';
import { commentText } from '../ddl/definition-text.ts';
import { withComment } from '../ddl/options.ts';
import { rateOf } from '../node-figures.ts';
import type { ObjectType, StateQuery } from '../object-type.ts';
import { listView } from '../system-view.ts';
import { createStream } from './commands.ts';
import { CONSUMER_LAG, EXPIRED_CAUSE, keyText, streams } from './system-views.ts';

const STATE: StateQuery = [
  streams,
  `name, CASE WHEN is_stale THEN 'STALE' WHEN backlog_rows > 0 THEN 'HAS_DATA' ELSE 'EMPTY' END AS state, ${EXPIRED_CAUSE} AS cause, ${CONSUMER_LAG} AS lag, backlog_rows`,
];

export const streamType: ObjectType<'stream'> = {
  create: createStream,
  setOptions: withComment,
  suspend: undefined,
  definition(stream, catalog) {
    const [table, key] = [catalog.stored(stream.tableId), keyText(stream, { catalog })];
    const on = isDirectory(table)
      ? `VOLUME ${catalog.sqlName(catalog.get(table.volumeId, 'volume'))}`
      : `TABLE ${catalog.sqlName(table)}`;
    return `CREATE TABLE STREAM ${catalog.sqlName(stream)} ON ${on}${commentText(stream)} WITH PROPERTIES ('TABLE_STREAM_MODE' = '${stream.mode}'${key ? `, 'KEY' = ${quoteText(key)}` : ''})`;
  },
  listing: {
    from: 'sys.streams',
    show: 'created_time AS create_time, schema_name, name, table_name, mode, comment',
    facts: `${quoteText(DATABASE)} AS workspace, table_name AS source_name, mode, key, offset_version, is_stale, backlog_rows, stale_after`,
  },
  views: { streams },
  functions: {
    [HAS_DATA]: {
      kind: 'stream',
      maxArguments: 1,
      view: (stream) =>
        listView(({ snapshot }) => [stream?.kind === 'stream' && hasData(snapshot, stream)], {
          has_data: ['BOOLEAN', (answer) => answer],
        }),
    },
  },
  nodes: (object, { snapshot }) => [
    { object, inputs: [object.tableId], rate: rateOf(snapshot, object.tableId), state: STATE },
  ],
  uses: ({ tableId, key }) => ({ tableId, key, readsChanges: true, needsPrimaryKey: true }),
  runsAsOwner: false,
  background: undefined,
};
