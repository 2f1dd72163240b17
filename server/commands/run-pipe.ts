/** ALTER PIPE ... REFRESH and REPLAY REJECTS. Each takes a turn of the pipe's own job, even while the pipe is paused. */
import { present, SqlError } from '../../parser/error.ts';
import type { RunPipe } from '../../parser/statement.ts';
import { type Names, resolve } from '../../planner/names.ts';
import { stoppage } from '../ingest/pipe-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

/** Gives a notice of what it did. */
export async function runPipe(
  names: Names,
  { name, action }: RunPipe,
  scheduler: Scheduler,
  signal: AbortSignal,
): Promise<string> {
  const pipe = names.rights.requireOwner(resolve(names, name, 'pipe'));
  const stopped = stoppage(names.catalog, pipe);
  if (stopped) throw new SqlError('object_not_in_prerequisite_state', `the pipe has stopped: ${stopped.message}`);
  const { loaded, rejected, missing } = await scheduler.takeTurn(pipe.id, signal, (job, stop) =>
    present(job.perform).call(job, action, stop),
  );
  return `${loaded} ${action === 'refresh' ? 'more ' : ''}${loaded === 1 ? 'row' : 'rows'} loaded, ${rejected} rejected${missing ? `; ${missing} of the skipped files can no longer be found` : ''}`;
}
