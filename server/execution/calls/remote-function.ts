import { SqlError } from '../../../parser/error.ts';
import type { Call } from '../../../parser/tree/query.ts';
import type { Callee } from '../../../planner/relations/sources.ts';

/** One outside function. `ask` gives a JSON text for each JSON array of arguments, and is given `batchSize` at most. */
export interface RemoteFunction extends Pick<Callee, 'returns' | 'argumentsOf'> {
  readonly batchSize: number;
  ask(questions: readonly string[], signal: AbortSignal): Promise<readonly string[]>;
}

/** Refuses a call with another number of arguments, or with the trappings of an aggregate. */
export function checkCall(call: Call, count: number, least: number, most: number, usage: string): void {
  if (count < least || count > most || call.distinct || call.filter || call.orderBy || call.over)
    throw new SqlError('undefined_function', `function ${call.name} does not take these arguments`, {
      at: call.at,
      hint: `Write ${usage}.`,
    });
}
