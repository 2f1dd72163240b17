import { quoteText } from '../../../parser/quote.ts';
import { UTC } from '../../../storage/engine/engine.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import type { OpenSession } from '../../execution/context.ts';
import { isSuspended, jobOf, quiesceBySuspending, withSuspended } from '../ddl/background.ts';
import { commentText } from '../ddl/definition-text.ts';
import { rateOf } from '../node-figures.ts';
import type { ObjectType, StateQuery } from '../object-type.ts';
import { createTask, withTaskOptions } from './commands.ts';
import { TaskJob } from './job.ts';
import { taskHistory, tasks } from './system-views.ts';

const STATE: StateQuery = [tasks, 'name, state, last_error AS cause'];

export function taskType(store: Store, openSession: OpenSession): ObjectType<'task'> {
  return {
    create: createTask,
    setOptions: withTaskOptions,
    suspend: withSuspended,
    definition(task, catalog) {
      const { schedule, parentId, condition } = task;
      const after = parentId ? ` AFTER ${catalog.sqlName(catalog.get(parentId, 'task'))}` : '';
      const start = schedule ? ` SCHEDULE = ${quoteText(schedule.text)}` : after;
      return `CREATE TASK ${catalog.sqlName(task)}${start} VCLUSTER = ${quoteText(task.cluster)} TIME_ZONE = ${quoteText(task.settings.TimeZone ?? UTC)}${commentText(task)}${condition ? ` WHEN ${condition}` : ''} AS ${task.statement}`;
    },
    listing: {
      from: 'sys.tasks',
      show: 'schema_name, name, schedule, predecessor, condition, state, next_run, last_error',
      facts: 'schedule, predecessor, condition, virtual_cluster, time_zone, state, next_run, last_error, definition',
    },
    views: { tasks, task_history: taskHistory },
    nodes(object, { snapshot }) {
      const { id, reads, writes, dependsOn } = object;
      const inputs = [...reads.filter((each) => !writes.includes(each)), ...dependsOn];
      const rate = writes.reduce((sum, tableId) => sum + rateOf(snapshot, tableId, id), 0);
      return [{ object, inputs, outputs: writes, rate, state: STATE }];
    },
    // A task's names are looked up at each run, so it blocks no change to a column.
    uses: undefined,
    runsAsOwner: true,
    background: {
      // The job exists while the task is suspended too, for EXECUTE TASK.
      jobs(task, catalog) {
        const create = () => new TaskJob(store, openSession, task, isSuspended(catalog, task));
        return [{ ...jobOf(task, catalog, { on: task, create }), isOpenEnded: true }];
      },
      quiesce: quiesceBySuspending,
    },
  };
}
