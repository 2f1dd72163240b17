import { SqlError } from '../../../parser/error.ts';
import type { Call } from '../../../parser/tree/query.ts';
import type { Callee } from '../../../planner/relations/sources.ts';

/** An external function. `ask` takes at most `batchSize` JSON arrays of arguments, and gives a JSON text for each. */
export interface RemoteFunction extends Pick<Callee, 'returns' | 'argumentsOf'> {
  readonly batchSize: number;
  ask(questions: readonly string[], signal: AbortSignal): Promise<readonly string[]>;
}

/** Refuses a call with the wrong number of arguments, or with DISTINCT, FILTER, ORDER BY or OVER. */
export function checkCall(call: Call, count: number, least: number, most: number, usage: string): void {
  if (count < least || count > most || call.distinct || call.filter || call.orderBy || call.over)
    throw new SqlError('undefined_function', `function ${call.name} does not take these arguments`, {
      at: call.at,
      hint: `Write ${usage}.`,
    });
}
