/** Dynamic tables. */

import { quoteText } from '../../../parser/quote.ts';
import type { Schedule } from '../../../storage/catalog/objects.ts';

export function scheduleText(schedule: Schedule): string {
  if (schedule.kind === 'manual') return '';
  if (schedule.kind === 'downstream' || schedule.kind === 'lag')
    return ` TARGET_LAG = ${schedule.kind === 'lag' ? quoteText(schedule.text) : 'DOWNSTREAM'}`;
  const start =
    schedule.startAt === undefined ? '' : ` START WITH ${quoteText(new Date(schedule.startAt).toISOString())}`;
  return ` REFRESH${start}${schedule.kind === 'interval' ? ` INTERVAL ${quoteText(schedule.text)}` : ''}`;
}
