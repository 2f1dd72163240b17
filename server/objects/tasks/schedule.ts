import { Cron } from 'croner';
import { messageOf, type SqlError } from '../../../parser/error.ts';
import { readDuration } from '../../../planner/catalog/options.ts';
import type { Task, TaskSchedule } from '../../../storage/catalog/objects.ts';
import { DAY_MS } from '../../../storage/retention.ts';

function cronAfter({ cron, zone }: Extract<TaskSchedule, { cron: string }>, time: number): number | undefined {
  return new Cron(cron, { timezone: zone }).nextRun(new Date(time))?.getTime();
}

/** Reads `'5 MINUTE'`, or `'USING CRON 0 9 * * MON Europe/Paris'`. A sixth field, in front, is for seconds. */
export function readSchedule(text: string, invalid: (rule: string) => SqlError): TaskSchedule {
  const words = text.trim().split(/\s+/);
  if (words.slice(0, 2).join(' ').toUpperCase() !== 'USING CRON') {
    const milliseconds = readDuration(text.trim()) ?? 0;
    if (milliseconds < 1000 || milliseconds > 366 * DAY_MS)
      throw invalid("must be a time from 1 second to 366 days, such as '1 MINUTE', or 'USING CRON expression zone'");
    return { text, milliseconds };
  }
  if (words.length !== 8 && words.length !== 9)
    throw invalid("takes five fields and a zone, as in 'USING CRON 0 9 * * * UTC'");
  const schedule = { text, cron: words.slice(2, -1).join(' '), zone: words.at(-1) ?? '' };
  try {
    new Intl.DateTimeFormat('en', { timeZone: schedule.zone });
    if (cronAfter(schedule, Date.now()) !== undefined) return schedule;
  } catch (error) {
    throw invalid(`is not valid: ${messageOf(error).replace(/^CronPattern: /, '')}`);
  }
  throw invalid('names no time that will ever come');
}

/** The first scheduled run after a time. Intervals are counted from the task's creation, so they do not drift. */
export function turnAfter({ createdAt }: Task, schedule: TaskSchedule, time: number): number | undefined {
  if ('cron' in schedule) return cronAfter(schedule, time);
  return createdAt + (Math.floor(Math.max(0, time - createdAt) / schedule.milliseconds) + 1) * schedule.milliseconds;
}
