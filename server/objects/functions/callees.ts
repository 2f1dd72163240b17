/** Resolves one statement's calls of external functions, and caches their results across the statement's attempts. */
import pLimit from 'p-limit';
import { present, SqlError } from '../../../parser/error.ts';
import type { Call } from '../../../parser/tree/query.ts';
import { lookUp, type NameScope } from '../../../planner/catalog/names.ts';
import type { Callee } from '../../../planner/relations/sources.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { inGroupsOf } from '../../../storage/connectors/queues/queue.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { aiComplete } from '../../execution/calls/ai-complete.ts';
import type { RemoteFunction } from '../../execution/calls/remote-function.ts';
import { presignedUrl } from '../../execution/calls/volume-files.ts';
import { externalFunction } from './external-function.ts';

export const BUILT_IN = new Map([
  ['ai_complete', aiComplete],
  ['get_presigned_url', presignedUrl],
]);

/** This limit bounds the queued requests. Each connection has its own, lower limit on those in flight. */
const MOST_AT_ONCE = 256;

const functionNames = new WeakMap<Catalog, ReadonlySet<string>>();

function isFunctionName(catalog: Catalog, name: string): boolean {
  const names = functionNames.get(catalog) ?? new Set(catalog.all('function').map((each) => each.name));
  functionNames.set(catalog, names);
  return names.has(name);
}

export class Callees {
  /** The cached results, by function and then by arguments. */
  private readonly known = new Map<string, Map<string, string>>();

  constructor(
    private readonly store: Store,
    private readonly connectors: Connectors,
  ) {}

  /** The first failure stops the requests that are still under way. */
  private remembering(key: string, { returns, argumentsOf, batchSize, ask }: RemoteFunction): Callee {
    const known = this.known.get(key) ?? new Map<string, string>();
    this.known.set(key, known);
    const answer: Callee['answer'] = async (questions, signal) => {
      const stop = new AbortController();
      const either = AbortSignal.any([signal, stop.signal]);
      const batches = inGroupsOf(
        batchSize,
        questions.filter((each) => !known.has(each)),
      );
      await pLimit(MOST_AT_ONCE)
        .map(batches, async (batch) => {
          either.throwIfAborted();
          const results = await ask(batch, either);
          for (const [i, question] of batch.entries()) known.set(question, present(results[i]));
        })
        .finally(() => stop.abort(new SqlError('query_canceled', 'another call has failed')));
      return questions.map((each) => present(known.get(each)));
    };
    return { returns, argumentsOf, answer };
  }

  /** Returns undefined if the call is not of an external function. */
  find(names: NameScope, call: Call): Callee | undefined {
    const builtIn = BUILT_IN.get(call.name);
    if (builtIn) return this.remembering(call.name, builtIn(names, this.connectors));
    if (!isFunctionName(names.catalog, call.name)) return undefined;
    const schema = call.isQualified && call.args[0]?.kind === 'column' ? call.args[0].path : [];
    const found = lookUp(names, { path: [...schema, call.name], at: call.at }, 'function');
    if (found?.kind !== 'function') return undefined;
    names.access.require(found, 'EXECUTE', call.at);
    return this.remembering(
      `${found.id} ${found.createdAt}`,
      externalFunction(names.catalog, found, this.connectors, this.store),
    );
  }
}
