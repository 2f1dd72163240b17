// Stands between a client and one broker, to note what is sent, lose an acknowledgement or make a record invalid.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { crc32c } from '@node-rs/crc32';

const HOST = '127.0.0.1';
const CONTROL = 0x20;
/** A batch to be produced has the base offset 0, a length, the leader epoch -1 and the format 2. */
const BATCH_START = /\0{8}.{4}\xff{4}.(?=.{40})/s;

/** A broker answers INVALID_RECORD to a client that writes control records. */
function invalidate(request) {
  const batch = request.subarray(request.toString('latin1').search(BATCH_START));
  batch[22] |= CONTROL;
  batch.writeUInt32BE(crc32c(batch.subarray(21)), 17);
}

/**
 * A request that holds the text `unacknowledged` reaches the broker, and the first time its answer is lost. One that
 * holds `invalid` is refused. Requests must be small enough to arrive whole, and be for one partition. `connections`
 * has the requests of every connection that was made.
 */
export async function startTampering(brokerAddress) {
  const brokerPort = Number(brokerAddress.split(':')[1]);
  const server = createServer((client) => {
    const broker = connect(brokerPort, HOST);
    let losesAnswer = false;
    const sent = [];
    tampering.connections.push(sent);
    client.on('error', () => {}).on('close', () => broker.destroy());
    broker.on('error', () => {}).on('close', () => client.destroy());
    client.on('data', (request) => {
      sent.push(request);
      losesAnswer = request.includes('unacknowledged') && tampering.tries++ === 0;
      if (request.includes('invalid')) invalidate(request);
      broker.write(request);
    });
    broker.on('data', (answer) => {
      const host = answer.indexOf(HOST);
      if (host >= 0) answer.writeInt32BE(server.address().port, host + HOST.length);
      if (losesAnswer) client.destroy();
      else client.write(answer);
    });
  });
  await once(server.listen(0, HOST).unref(), 'listening');
  const tampering = { address: `${HOST}:${server.address().port}`, tries: 0, connections: [] };
  return tampering;
}
