// A connection that sends any bytes, with pg-protocol's client half to read the answers.
import { once } from 'node:events';
import { connect } from 'node:net';
import { Parser } from 'pg-protocol/dist/parser.js';
import { until } from './processes.mjs';

export async function connectRaw(port) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  const [parser, messages] = [new Parser(), []];
  socket.on('data', (chunk) => parser.parse(chunk, (message) => messages.push(message)));
  await once(socket, 'connect');
  const exchange = async (packets, last = 'readyForQuery') => {
    socket.write(Buffer.concat(packets));
    await until(() => messages.at(-1)?.name === last || socket.destroyed, last);
    return messages.splice(0);
  };
  return { socket, messages, exchange };
}
