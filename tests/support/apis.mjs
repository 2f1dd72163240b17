// An HTTP API on loopback: chat completions as OpenAI documents them, and a batch endpoint for external functions.
import { json } from 'node:stream/consumers';
import { serve } from './clouds.mjs';

export const API_KEY = 'sk-test-secret';

function completion({ model, messages: [{ content }] }) {
  const [prompt, image] = typeof content === 'string' ? [content] : [content[0].text, content[1].image_url.url];
  const message = {
    role: 'assistant',
    content: image ? `${prompt}: ${image.slice(0, 22)}` : prompt.toUpperCase(),
    refusal: null,
  };
  return {
    id: 'chatcmpl-1',
    object: 'chat.completion',
    model,
    choices: [{ index: 0, message, finish_reason: 'stop' }],
    usage: { total_tokens: 3 },
  };
}

/** `intercept` may hold a request up, or give `[status, body, headers]` to answer it with. */
export async function startApi() {
  const api = { requests: [], open: 0, mostOpen: 0, intercept: undefined };
  api.url = await serve(async (request, response) => {
    const body = await json(request);
    api.requests.push({ path: request.url, body, at: Date.now() });
    api.mostOpen = Math.max(api.mostOpen, ++api.open);
    const usual =
      request.url === '/v1/chat/completions'
        ? completion(body)
        : { data: body.data?.map(([n, ...args]) => [n, args]).reverse() };
    const isKnown = request.headers.authorization === `Bearer ${API_KEY}`;
    const refusal = [401, { error: { message: `Incorrect API key provided: ${request.headers.authorization}` } }];
    const [status, answer, headers] = (await api.intercept?.(body)) ?? (isKnown ? [200, usual] : refusal);
    api.open--;
    response.writeHead(status, headers).end(typeof answer === 'string' ? answer : JSON.stringify(answer));
  });
  api.connection = `TYPE ai_function BASE_URL = '${api.url}/v1' API_KEY = '${API_KEY}'`;
  api.prompts = () =>
    api.requests
      .splice(0)
      .map(({ body }) => body.messages[0].content)
      .sort();
  return api;
}

export const PNG = Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex');
