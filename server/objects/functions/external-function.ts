/** A user's HTTP endpoint is sent `{"data": [[0, arg, ...], ...]}`, and answers `{"data": [[0, result], ...]}`. */

import { failedWith, present } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import { cast } from '../../../parser/tree/build.ts';
import { AccessControl } from '../../../planner/catalog/access-control.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { ExternalFunction } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Store } from '../../../storage/transactions/store.ts';
import { checkCall, type RemoteFunction } from '../../execution/calls/remote-function.ts';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** The engine reads a JSON fraction as a double, but casts a string to a decimal with every digit. */
function withQuotedFractions(json: string): string {
  return json.replace(STRING_OR_NUMBER, (token) => (/^-?\d+\.\d+(e[+-]?\d+)?$/i.test(token) ? `"${token}"` : token));
}

export function externalFunction(
  catalog: Catalog,
  own: ExternalFunction,
  connectors: Connectors,
  store: Store,
): RemoteFunction {
  const { parameters, returns, batchSize, path } = own;
  const what = `call function ${catalog.fullName(own)}`;
  return {
    returns,
    batchSize,
    argumentsOf(call) {
      const args = call.args.slice(call.isQualified ? 1 : 0);
      const usage = `${own.name}(${parameters?.map(displayType).join(', ') ?? '...'})`;
      checkCall(call, call.argNames ? -1 : args.length, parameters?.length ?? 0, parameters?.length ?? Infinity, usage);
      return parameters ? args.map((arg, i) => cast(arg, present(parameters[i]))) : args;
    },
    async ask(questions, signal) {
      const api = connectors.api(
        new AccessControl(catalog, own.owner).require(catalog.get(own.connectionId, 'connection'), 'USAGE').endpoint,
      );
      // The texts are spliced and then taken apart by the engine, as JavaScript would round large integers.
      const rows = questions.map((question, i) =>
        /^\[\s*\]$/.test(question) ? `[${i}]` : `[${i},${question.slice(1)}`,
      );
      const answer = await api.post(what, path, () => `{"data":[${rows.join()}]}`, signal);
      const exact = returns.startsWith('DECIMAL') ? withQuotedFractions(answer) : answer;
      const pairs = await store
        .rows(
          `SELECT pair ->> 0 AS n, CAST(pair -> 1 AS VARCHAR) AS result FROM unnest(json_extract(${quoteText(exact)}, '$.data[*]')) AS pairs(pair)`,
        )
        .catch((error: unknown) =>
          failedWith(error, 'invalid_text_representation', 'character_not_in_repertoire') ? [] : Promise.reject(error),
        );
      const results = new Map(pairs.map(({ n, result }) => [n, result]));
      const ordered = questions.map((_, i) => results.get(String(i)));
      if (pairs.length !== questions.length || !ordered.every((each) => typeof each === 'string'))
        throw api.failure(
          what,
          `its answer is not {"data": [[0, result], ...]} with a row for each of the ${questions.length} sent: ${answer}`,
        );
      return ordered;
    },
  };
}
