/** AI_COMPLETE, through the chat completions API that OpenAI defined and most servers of models offer. */

import { SqlError } from '../../../parser/error.ts';
import { cast, call as functionCall, NULL, number } from '../../../parser/tree/build.ts';
import type { NameScope } from '../../../planner/catalog/names.ts';
import type { Connection } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { parseJson } from '../../../storage/connectors/json.ts';
import { checkCall, type RemoteFunction } from './remote-function.ts';
import { imageUrl } from './volume-files.ts';

const PARAMETERS = ['model', 'prompt', 'image', 'model_parameters', 'response_format', 'show_details'];
const USAGE =
  "ai_complete('connection:model', prompt [, image] [, model_parameters] [, response_format] [, show_details])";

interface ChatCompletion {
  readonly choices?: readonly ({
    readonly message?: { readonly content?: unknown; readonly refusal?: unknown };
  } | null)[];
}

function invalid(message: string, hint?: string): SqlError {
  return new SqlError('invalid_parameter_value', message, { hint });
}

function objectOf(value: unknown, name: string): object | undefined {
  const object = typeof value === 'string' ? parseJson(value) : value;
  if (value !== null && (typeof object !== 'object' || object === null || Array.isArray(object)))
    throw invalid(`the ${name} of ai_complete must be a JSON object`);
  return value === null ? undefined : (object as object);
}

/** A driver's parameter arrives as text. */
function wantsDetails(value: unknown): boolean {
  const text = String(value ?? false).toLowerCase();
  if (!['true', 't', 'false', 'f'].includes(text))
    throw invalid('the show_details of ai_complete must be true or false');
  return text.startsWith('t');
}

/** Reads the prompt from a JSON array of one value. A non-string stays JSON text, as JavaScript would round numbers. */
function promptIn(array: string): string | null {
  const [value] = JSON.parse(array) as [unknown];
  return value === null || typeof value === 'string' ? value : array.slice(1, -1);
}

/** Resolves `connection:model`, a connection that has a MODEL, or a bare model if the role can use just one API. */
function modelNamed({ catalog, access }: NameScope, written: string): { connection: Connection; model: string } {
  const apis = catalog.all('connection').filter(({ endpoint }) => endpoint.settings.base_url !== undefined);
  const named = (name: string): Connection | undefined =>
    apis.find((each) => each.name === name) ?? apis.find((each) => each.name === name.toLowerCase());
  const [head = '', ...rest] = written.split(':');
  const usable = apis.filter((each) => access.holds(each, 'USAGE'));
  const own = named(head) ?? (head === 'endpoint' ? named(rest.join(':')) : undefined);
  // A mistyped connection must not send the prompt to another one, so only a bare model is left to the default.
  const isBare = rest.length === 0 || head === 'endpoint';
  const connection = own ?? (isBare && usable.length === 1 ? usable[0] : undefined);
  const model =
    own && (own !== named(head) || rest.length === 0) ? own.endpoint.settings.model : rest.join(':') || head;
  if (!connection)
    throw new SqlError('undefined_object', `"${written}" names no API connection`, {
      hint: "Make one with CREATE API CONNECTION, and write 'connection:model'.",
    });
  if (!model) throw invalid(`connection ${connection.name} has no MODEL`, `Write '${connection.name}:model'.`);
  return { connection: access.require(connection, 'USAGE'), model };
}

export function aiComplete(names: NameScope, connectors: Connectors): RemoteFunction {
  const complete = async (question: string, signal: AbortSignal): Promise<unknown> => {
    const [count, written, wrapped, ...rest] = JSON.parse(question) as [number, unknown, string, ...unknown[]];
    const prompt = promptIn(wrapped);
    // The image may be left out, and then the arguments that were given by position move up.
    const hasNoImage = count > 2 && rest[0] !== null && (typeof rest[0] !== 'string' || /^\s*\{/.test(rest[0]));
    if (hasNoImage) rest.splice(0, count - 1, null, ...rest.slice(0, count - 2));
    const [image, parameters, format, details] = rest;
    const showsDetails = wantsDetails(details);
    if (written === null || prompt === null) return null;
    const { connection, model } = modelNamed(names, String(written));
    const [api, what] = [connectors.api(connection.endpoint), `get a completion from connection ${connection.name}`];
    const body = async (): Promise<string> => {
      const picture =
        image === null
          ? undefined
          : { type: 'image_url', image_url: { url: await imageUrl(names, connectors, String(image), signal) } };
      const messages = [{ role: 'user', content: picture ? [{ type: 'text', text: prompt }, picture] : prompt }];
      const given = objectOf(parameters, 'model_parameters');
      const taken = ['model', 'messages', 'stream'].find((name) => given && name in given);
      if (taken) throw invalid(`the model_parameters of ai_complete cannot set "${taken}"`);
      return JSON.stringify({
        model,
        messages,
        ...given,
        ...(format !== null && { response_format: objectOf(format, 'response_format') }),
      });
    };
    const answer = await api.post(what, 'chat/completions', body, signal);
    const { content, refusal } = parseJson<ChatCompletion>(answer)?.choices?.[0]?.message ?? {};
    if (typeof content !== 'string')
      throw api.failure(
        what,
        typeof refusal === 'string' ? `the model refused: ${refusal}` : `its answer has no text: ${answer}`,
      );
    return showsDetails ? answer : Buffer.from(content).toString();
  };
  return {
    returns: 'VARCHAR',
    batchSize: 1,
    argumentsOf(call) {
      const places = call.args.map((_, i) => (call.argNames?.[i] ? PARAMETERS.indexOf(call.argNames[i]) : i));
      const isSound =
        places.includes(0) && places.includes(1) && !places.includes(-1) && new Set(places).size === places.length;
      checkCall(call, isSound ? places.length : 0, 2, PARAMETERS.length, USAGE);
      const positional = call.args.filter((_, i) => !call.argNames?.[i]).length;
      const [model = NULL, prompt = NULL, ...rest] = PARAMETERS.map((_, i) => call.args[places.indexOf(i)] ?? NULL);
      return [number(positional), model, cast(functionCall('json_build_array', prompt), 'VARCHAR'), ...rest];
    },
    ask: (questions, signal) =>
      Promise.all(questions.map(async (each) => JSON.stringify(await complete(each, signal)))),
  };
}
