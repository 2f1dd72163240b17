// A proxy in front of one broker, for what a broker will not do on request: be older, stall, or hang up.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { int32, pack } from './kafka-wire.mjs';
import { until } from './processes.mjs';

export const API = { FETCH: 1, METADATA: 3, FIND_COORDINATOR: 10, API_VERSIONS: 18, SASL_AUTHENTICATE: 36 };
const HOST = '127.0.0.1';

/** Each request or response on a socket, with the length that precedes it. */
async function* frames(socket) {
  let input = pack();
  for await (const chunk of socket) {
    input = pack(input, chunk);
    while (input.length >= 4 && input.length >= 4 + input.readInt32BE()) {
      const frame = input.subarray(0, 4 + input.readInt32BE());
      input = input.subarray(frame.length);
      yield frame;
    }
  }
}

/** Every version of a response writes the port straight after the host. */
function replacePort(response, from, to) {
  const [old, replacement] = [from, to].map((port) => pack(Buffer.from(HOST), int32(port)));
  for (let at = response.indexOf(old); at >= 0; at = response.indexOf(old, at + 1)) replacement.copy(response, at);
}

/** ApiVersions lists a key, a lowest and a highest version for each API. From version 3 on, the list is compact. */
function limitFetchVersion(response, version, limit) {
  const [count, first, step] = version >= 3 ? [response[10] - 1, 11, 7] : [response.readInt32BE(10), 14, 6];
  for (let at = first; at < first + count * step; at += step)
    if (response.readInt16BE(at) === API.FETCH) response.writeInt16BE(limit, at + 4);
}

/** `fetchVersion` is the newest version of Fetch that clients are offered. `hangsUpOn` is a key of `API`. */
export async function startKafkaProxy(brokerAddress, { fetchVersion, hangsUpOn } = {}) {
  const brokerPort = Number(brokerAddress.split(':')[1]);
  /** By client, the requests that the broker has yet to answer. */
  const clients = new Map();
  let held;

  async function forwardRequests(client, broker, asked) {
    for await (const request of frames(client)) {
      const [key, version] = [request.readInt16BE(4), request.readInt16BE(6)];
      if (key === hangsUpOn) return;
      while (held) await held;
      if (key === API.FETCH) proxy.lastFetch = { version, time: Date.now() };
      asked.push({ key, version });
      broker.write(request);
    }
  }

  async function forwardResponses(client, broker, asked) {
    for await (const response of frames(broker)) {
      const { key, version } = asked.shift();
      if (key === API.METADATA || key === API.FIND_COORDINATOR) replacePort(response, brokerPort, port);
      if (key === API.API_VERSIONS && fetchVersion) limitFetchVersion(response, version, fetchVersion);
      client.write(response);
    }
  }

  const server = createServer({ noDelay: true }, async (client) => {
    const [broker, asked] = [connect({ host: HOST, port: brokerPort, noDelay: true }), []];
    for (const socket of [client, broker]) socket.on('error', () => {});
    clients.set(client, asked);
    await Promise.race(
      [forwardRequests, forwardResponses].map((forward) => forward(client, broker, asked).catch(() => {})),
    );
    clients.delete(client);
    client.destroySoon();
    broker.destroy();
  });
  await once(server.listen(0, HOST), 'listening');
  const { port } = server.address();
  const proxy = {
    address: `${HOST}:${port}`,
    /** The version and the time of the latest Fetch. */
    lastFetch: undefined,
    connections: () => clients.size,
    /** Holds requests back while `change` runs, so that clients see all of its steps happen at once. */
    async atOnce(change) {
      let release;
      held = new Promise((resolve) => (release = resolve));
      try {
        await until(() => [...clients.values()].every((asked) => asked.length === 0), 'the last answers');
        await change();
      } finally {
        held = undefined;
        release();
      }
    },
    hangUp() {
      for (const client of clients.keys()) client.destroy();
    },
    stop() {
      server.close();
      proxy.hangUp();
    },
  };
  return proxy;
}
