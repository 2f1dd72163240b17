/** The schema `sys`, and the table functions that stand beside it. */

import { SqlError } from '../../../parser/error.ts';
import type { BindContext } from '../../../planner/binder/context.ts';
import { type NameScope, nameInText, resolve } from '../../../planner/catalog/names.ts';
import { HAS_DATA } from '../../../planner/relations/streams.ts';
import type { ObjectOf } from '../../../storage/catalog/objects.ts';
import { hasData } from '../../execution/scans/changes.ts';
import { branches } from '../branches/type.ts';
import { vclusters } from '../clusters/type.ts';
import { connections } from '../connections/type.ts';
import { dynamicTables, refreshHistory } from '../dynamic-tables/system-views.ts';
import { functions } from '../functions/type.ts';
import { filesOf, icebergTables, snapshotsOf } from '../iceberg/system-views.ts';
import {
  copyErrorsHistory,
  copyErrorsOf,
  copyFileHistory,
  loadHistory,
  loadHistoryOf,
  rejects,
} from '../pipes/load-views.ts';
import { pipeSummary, pipes } from '../pipes/system-views.ts';
import { schemas } from '../schemas/type.ts';
import { sinks } from '../sinks/system-views.ts';
import { streams } from '../streams/system-views.ts';
import type { SystemView, ViewContext } from '../system-view.ts';
import { listView } from '../system-view.ts';
import { droppedTables } from '../tables/dropped.ts';
import { historyOf } from '../tables/history.ts';
import { columns, tables } from '../tables/system-views.ts';
import { taskHistory, tasks } from '../tasks/type.ts';
import { volumes } from '../volumes/type.ts';
import { definitions } from './definitions.ts';
import { pipeline, pipelineHistory } from './pipeline.ts';
import { server } from './server.ts';

const VIEWS = new Map<string, SystemView>(
  Object.entries({
    schemas,
    tables,
    columns,
    streams,
    connections,
    volumes,
    pipes,
    rejects,
    vclusters,
    definitions,
    sinks,
    tasks,
    functions,
    branches,
    server,
    pipeline,
    pipeline_history: pipelineHistory,
    iceberg_tables: icebergTables,
    iceberg_snapshots: snapshotsOf(),
    iceberg_files: filesOf(),
    task_history: taskHistory,
    dropped_tables: droppedTables,
    load_history: loadHistory,
    pipe_summary: pipeSummary,
    copy_file_history: copyFileHistory,
    copy_errors_history: copyErrorsHistory,
    dynamic_tables: dynamicTables,
    refresh_history: refreshHistory,
  }),
);

interface SystemFunction {
  readonly kind: 'table' | 'stream';
  readonly most: number;
  /** `object` is absent while a statement is only being described. */
  view(object: ObjectOf<'table' | 'dynamic table' | 'stream'> | undefined, user: string, second?: string): SystemView;
}

/** Each takes the name of an object that the role can read. */
const FUNCTIONS = new Map<string, SystemFunction>(
  Object.entries({
    load_history: { kind: 'table', most: 1, view: (table) => loadHistoryOf(table?.id ?? 0) },
    copy_errors: { kind: 'table', most: 2, view: (table, user, job) => copyErrorsOf(table?.id ?? 0, user, job) },
    table_history: { kind: 'table', most: 1, view: (table) => historyOf(table ?? { id: 0, owner: '' }) },
    table_snapshot: { kind: 'table', most: 1, view: (table) => snapshotsOf(table ?? { id: 0 }) },
    table_files: { kind: 'table', most: 1, view: (table) => filesOf(table ?? { id: 0 }) },
    [HAS_DATA]: {
      kind: 'stream',
      most: 1,
      view: (stream) =>
        listView(({ snapshot }) => [stream?.kind === 'stream' && hasData(snapshot, stream)], {
          has_data: ['BOOLEAN', (answer) => answer],
        }),
    },
  } satisfies Record<string, SystemFunction>),
);

export function systemSchema(
  names: NameScope,
  observe: () => ViewContext,
): Pick<BindContext, 'systemView' | 'systemFunction'> {
  const { access } = names;
  return {
    systemView: (name) => VIEWS.get(name)?.(observe),
    systemFunction({ name, args, at }) {
      const { kind, most = 0, view } = FUNCTIONS.get(name) ?? {};
      if (!view) return undefined;
      const written = args.map((argument) => (argument.kind === 'cast' ? argument.operand : argument));
      // While a statement is only being described, its parameters have no values yet.
      if (written.some((each) => each.kind === 'parameter' || (each.kind === 'literal' && each.type === 'null')))
        return view(undefined, access.user)(observe);
      const [first, second] = written.map((each) => (each.kind === 'literal' ? each.text : undefined));
      if (first === undefined || written.length > (second === undefined ? 1 : most))
        throw new SqlError('undefined_function', `${name} takes the name of a ${kind}`, {
          at,
          hint: `Write ${name}('schema.${kind}').`,
        });
      const object =
        kind === 'stream'
          ? resolve(names, nameInText(first, at), kind)
          : resolve(names, nameInText(first, at), 'table', 'dynamic table');
      return view(access.require(object, 'SELECT', at), access.user, second)(observe);
    },
  };
}
