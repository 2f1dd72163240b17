/** The functions that read the clock. A refresh replaces them with its own timestamp. */
import { cast, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { contains, substitute } from '../../parser/tree/walk.ts';

const CLOCKS = new Map([
  ['now', 'TIMESTAMPTZ'],
  ['get_current_timestamp', 'TIMESTAMPTZ'],
  ['transaction_timestamp', 'TIMESTAMPTZ'],
  ['current_localtimestamp', 'TIMESTAMP'],
  ['today', 'DATE'],
  ['current_date', 'DATE'],
]);

export function isClock(name: string): boolean {
  return CLOCKS.has(name);
}

export function readsClock(expr: Expr): boolean {
  return contains(expr, (part) => part.kind === 'call' && isClock(part.name));
}

/** Fixes the clock at `time`, in milliseconds since 1970 or as text. Dates follow the evaluating session's zone. */
export function atTime(expr: Expr, time: number | string): Expr {
  const instant = cast(text(typeof time === 'string' ? time : new Date(time).toISOString()), 'TIMESTAMPTZ');
  return substitute(expr, (part) => {
    const type = part.kind === 'call' ? CLOCKS.get(part.name) : undefined;
    return type === undefined ? undefined : type === 'TIMESTAMPTZ' ? instant : cast(instant, type);
  });
}
