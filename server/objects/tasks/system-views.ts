/** The `sys` views of tasks and their runs. */

import { META } from '../../../storage/layout/layout.ts';
import { SKIPPED } from '../../../storage/records/runs.ts';
import { isSuspended } from '../ddl/background.ts';
import {
  listView,
  NAME,
  nameOf,
  PROVENANCE,
  rowsOf,
  rowsOfOwners,
  SCHEMA_NAME,
  storedView,
  timeOf,
  visible,
} from '../system-view.ts';

export const tasks = listView((observed) => visible(observed, 'task'), {
  schema_name: SCHEMA_NAME,
  name: NAME,
  schedule: ['VARCHAR', ({ schedule }) => schedule?.text],
  predecessor: ['VARCHAR', ({ parentId }, observed) => nameOf(parentId, observed)],
  condition: ['VARCHAR', ({ condition }) => condition],
  virtual_cluster: ['VARCHAR', ({ cluster }) => cluster],
  state: [
    'VARCHAR',
    (task, { catalog, job }) => {
      const { running, error } = job(task.id) ?? {};
      return isSuspended(catalog, task) ? 'SUSPENDED' : error ? 'FAILING' : running ? 'RUNNING' : 'IDLE';
    },
  ],
  next_run: ['TIMESTAMPTZ', ({ id }, { job }) => timeOf(job(id)?.nextRun)],
  last_error: ['VARCHAR', ({ id }, { job }) => job(id)?.error],
  definition: ['VARCHAR', ({ statement }) => statement],
  time_zone: ['VARCHAR', ({ settings }) => settings.TimeZone],
  ...PROVENANCE,
});

export const taskHistory = storedView(
  {
    schema_name: ['VARCHAR', 'schema_name'],
    name: ['VARCHAR', 'name'],
    start_time: ['TIMESTAMPTZ', 'start_time'],
    end_time: ['TIMESTAMPTZ', 'end_time'],
    duration: ['INTERVAL', 'end_time - start_time'],
    state: [
      'VARCHAR',
      `CASE WHEN error IS NOT NULL THEN 'FAILED' WHEN mode = '${SKIPPED}' THEN mode ELSE 'SUCCEEDED' END`,
    ],
    run_trigger: ['VARCHAR', 'trigger'],
    result: ['VARCHAR', `nullif(mode, '${SKIPPED}')`],
    error_code: ['VARCHAR', 'error_code'],
    error_message: ['VARCHAR', 'error'],
    warnings: ['VARCHAR', 'reason'],
    job_id: ['VARCHAR', 'run_id'],
  },
  (observed) => {
    const own = visible(observed, 'task');
    const names = rowsOf(
      own,
      { object_id: ['BIGINT', ({ id }) => id], schema_name: SCHEMA_NAME, name: NAME },
      observed,
    );
    return `${rowsOfOwners(META.runs, 'object_id', own)} JOIN (${names}) USING (object_id) ORDER BY start_time DESC`;
  },
);
