/** `sys.pipeline` puts the states of the other views into common terms, and `sys.pipeline_history` keeps samples of it. */
import { quoteText } from '../../../parser/quote.ts';
import { META } from '../../../storage/layout/layout.ts';
import { dynamicTables } from '../dynamic-tables/system-views.ts';
import { icebergTables } from '../iceberg/system-views.ts';
import { ONLY_REJECTING } from '../pipes/state.ts';
import { pipes } from '../pipes/system-views.ts';
import { sinks } from '../sinks/system-views.ts';
import { streams } from '../streams/system-views.ts';
import { asStored, rowsOf, rowsOfOwners, type SystemView, storedView, type ViewColumns } from '../system-view.ts';
import { tasks } from '../tasks/type.ts';
import { volumes } from '../volumes/type.ts';
import { nodesIn, type PipelineNode } from './graph.ts';

const NODE: ViewColumns<PipelineNode> = {
  id: ['BIGINT', ({ id }) => id],
  kind: ['VARCHAR', ({ kind }) => kind],
  schema_name: ['VARCHAR', ({ object }, { catalog }) => catalog.schemaName(object)],
  name: ['VARCHAR', ({ object }) => object.name],
  inputs: ['BIGINT[]', ({ inputs }) => JSON.stringify(inputs)],
  is_owner: ['BOOLEAN', ({ object }, { access }) => access.owns(object)],
  rows_per_second: ['DOUBLE', ({ rate }) => rate],
  last_duration: ['INTERVAL', ({ id }, { job }) => job(id)?.tookMs?.toFixed(3).concat(' milliseconds')],
};

const waiting = (since: string): string => `coalesce(greatest(now(), ${since}) - ${since}, INTERVAL 0 SECOND)`;
const WAITING = waiting('oldest_change_time');
const EXPIRED = "CASE WHEN is_stale THEN 'changes that it had yet to deliver have expired' END";

/** For each kind: its own view, and what it selects from that. There is a `cause` here exactly when the object is stalled. */
const STATES: Readonly<Record<string, readonly [SystemView, string]>> = {
  volume: [
    volumes,
    "name, CASE WHEN is_suspended THEN 'SUSPENDED' WHEN last_error IS NOT NULL THEN 'FAILING' END AS state, last_error AS cause",
  ],
  pipe: [
    pipes,
    `pipe_name AS name, pipe_status AS state, CASE WHEN NOT starts_with(error_message, ${quoteText(ONLY_REJECTING)}) THEN error_message END AS cause,
      warnings, last_warning, offset_lag AS backlog_rows, pending_files AS backlog_files,
      CASE WHEN offset_lag IS NOT NULL THEN to_milliseconds(greatest(CAST(pipe_latency ->> '$.kafka.timeLag' AS BIGINT), 0))
        WHEN pending_files IS NOT NULL THEN ${waiting('oldest_pending_time')} END AS lag`,
  ],
  'dynamic table': [
    dynamicTables,
    `name, state, lag, NOT within_target_lag AS is_late,
      CASE state WHEN 'BLOCKED' THEN 'held back by ' || held_back_by WHEN 'FAILING' THEN last_error END AS cause`,
  ],
  stream: [
    streams,
    `name, CASE WHEN is_stale THEN 'STALE' WHEN backlog_rows > 0 THEN 'HAS_DATA' ELSE 'EMPTY' END AS state, ${EXPIRED} AS cause, ${WAITING} AS lag, backlog_rows`,
  ],
  task: [tasks, 'name, state, last_error AS cause'],
  sink: [
    sinks,
    `name, state, coalesce(last_error, ${EXPIRED}) AS cause, ${WAITING} AS lag, backlog_rows, warnings, last_warning`,
  ],
  iceberg: [icebergTables, 'table_name AS name, state, last_error AS cause, lag'],
};

const NO_STATE = `SELECT '' AS kind, '' AS schema_name, '' AS name, '' AS state, '' AS cause, false AS is_late,
  INTERVAL 0 SECOND AS lag, 0 AS backlog_rows, 0 AS backlog_files, 0 AS warnings, '' AS last_warning WHERE false`;

export const pipeline = storedView(
  {
    ...asStored(NODE),
    state: ['VARCHAR', 'state'],
    health: [
      'VARCHAR',
      "CASE WHEN state IN ('PAUSED', 'SUSPENDED') THEN 'paused' WHEN cause IS NOT NULL THEN 'stalled' WHEN warnings > 0 THEN 'warning' WHEN is_late THEN 'late' ELSE 'ok' END",
    ],
    cause: ['VARCHAR', 'coalesce(cause, last_warning)'],
    lag: ['INTERVAL', 'lag'],
    backlog_rows: ['BIGINT', 'backlog_rows'],
    backlog_files: ['BIGINT', 'backlog_files'],
    warnings: ['BIGINT', 'warnings'],
  },
  (observed) => {
    const nodes = nodesIn(observed);
    const states = Object.entries(STATES)
      .filter(([kind]) => nodes.some((node) => node.kind === kind))
      .map(
        ([kind, [view, items]]) =>
          `SELECT ${quoteText(kind)} AS kind, schema_name, ${items} FROM (${view(() => observed).sql()})`,
      );
    return `(${rowsOf(nodes, NODE, observed)}) LEFT JOIN (${[NO_STATE, ...states].map((each) => `(${each})`).join(' UNION ALL BY NAME ')})
      USING (kind, schema_name, name) ORDER BY id`;
  },
);

export const pipelineHistory = storedView(
  {
    time: ['TIMESTAMPTZ', 'time'],
    id: ['BIGINT', 'object_id'],
    health: ['VARCHAR', 'health'],
    rows_per_second: ['DOUBLE', 'rate'],
    lag: ['INTERVAL', 'lag'],
    last_duration: ['INTERVAL', 'duration'],
  },
  (observed) => rowsOfOwners(META.samples, 'object_id', nodesIn(observed)),
);
