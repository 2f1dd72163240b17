/** The options that several kinds of object take. */

import { present } from '../../../parser/error.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import { type NameScope, resolveSpelled } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { StatementContext } from '../../execution/context.ts';
import { type Zone, zoneNamed } from '../../execution/time-zone.ts';

/** The cluster that an option names, or `otherwise`. */
export function clusterName(names: NameScope, written: string | undefined, otherwise: string): string {
  return resolveSpelled(names, written ?? otherwise, 'vcluster').name;
}

export function commentOf(options: readonly Option[], { notice }: StatementContext): string | undefined {
  return new Options(options, { known: ['comment'] }, notice).text('comment');
}

export function zoneOption(options: Pick<Options<'time_zone'>, 'text' | 'invalid'>): Zone | undefined {
  const text = options.text('time_zone');
  if (text === undefined) return undefined;
  // SET TIME ZONE reads '+08:00' as west of Greenwich, and a file format's option reads it as east.
  const zone = /^[+-]?\d+:/.test(text) ? undefined : zoneNamed(text);
  if (zone) return zone;
  throw options.invalid('time_zone', "must be a name such as 'Asia/Kolkata', or hours east of Greenwich such as '5.5'");
}

/** The zone if the statement names none. A new object takes the session's, and a replacement keeps the `old` one. */
export function impliedZone({ setting, notice }: StatementContext, old: Zone | undefined): Zone {
  const own = present(zoneNamed(setting('TimeZone')));
  if (old && old.engine !== own.engine)
    notice(`the time zone stays ${old.postgres}, which is not this session's. TIME_ZONE = '...' changes it`);
  return old ?? own;
}

/** ALTER ... SET for a kind whose only option is its comment. */
export function withComment<T>(context: StatementContext, object: T, options: readonly Option[]): T {
  return { ...object, comment: commentOf(options, context) };
}
