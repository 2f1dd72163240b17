import { SKIPPED } from '../../../storage/records/runs.ts';
import { isSuspended } from '../ddl/background.ts';
import { JOB_ERROR, nameOf, objectView, QUALIFIED_NAME, runsOf, storedView, timeOf, visible } from '../system-view.ts';

export const tasks = objectView('task', {
  ...QUALIFIED_NAME,
  schedule: ['VARCHAR', ({ schedule }) => schedule?.text],
  predecessor: ['VARCHAR', ({ parentId }, context) => nameOf(parentId, context)],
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
  last_error: JOB_ERROR,
  definition: ['VARCHAR', ({ statement }) => statement],
  time_zone: ['VARCHAR', ({ settings }) => settings.TimeZone],
});

export const taskHistory = storedView(
  {
    schema_name: 'VARCHAR',
    name: 'VARCHAR',
    start_time: 'TIMESTAMPTZ',
    end_time: 'TIMESTAMPTZ',
    duration: ['INTERVAL', 'end_time - start_time'],
    state: [
      'VARCHAR',
      `CASE WHEN error IS NOT NULL THEN 'FAILED' WHEN mode = '${SKIPPED}' THEN mode ELSE 'SUCCEEDED' END`,
    ],
    run_trigger: ['VARCHAR', 'trigger'],
    result: ['VARCHAR', `nullif(mode, '${SKIPPED}')`],
    error_code: 'VARCHAR',
    error_message: ['VARCHAR', 'error'],
    warnings: ['VARCHAR', 'reason'],
    job_id: ['VARCHAR', 'run_id'],
  },
  (context) => `${runsOf(visible(context, 'task'), context)} ORDER BY start_time DESC`,
);
