/** Work that a user asks of a pipe, a volume's directory or a task. It takes a turn of that job, even one that is paused. */
import { present, SqlError } from '../../parser/error.ts';
import type { RunJob } from '../../parser/statement.ts';
import { directoryOf, type Names, resolve } from '../../planner/names.ts';
import { stoppage } from '../ingest/pipe-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

export function jobTag({ objectKind }: RunJob): string {
  return objectKind === 'task' ? 'EXECUTE TASK' : `ALTER ${objectKind.toUpperCase()}`;
}

/** Gives a notice of what it did. */
export function runJob(
  names: Names,
  { name, objectKind, action }: RunJob,
  scheduler: Scheduler,
  signal: AbortSignal,
): Promise<string> {
  const object = names.rights.requireOwner(resolve(names, name, objectKind));
  const stopped = object.kind === 'pipe' && stoppage(names.catalog, object);
  if (stopped) throw new SqlError('object_not_in_prerequisite_state', `the pipe has stopped: ${stopped.message}`);
  if (object.kind === 'volume') directoryOf(names, name);
  return scheduler.takeTurn(object.id, signal, (job, stop) => present(job.perform).call(job, action, stop));
}
