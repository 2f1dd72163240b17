import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { type Duplex, duplexPair } from 'node:stream';
import { messageOf, SqlError } from '../../parser/error.ts';
import { ClientConnection, type ConnectionOptions } from './connection.ts';

/** Sockets beyond the limit on sessions, for clients that are logging in, cancelling, or being told that there is no room. */
const SPARE_SOCKETS = 1000;

export interface Listener {
  readonly port: number;
  /** Stops accepting, ends every connection, and returns once their transactions are rolled back. */
  close(): Promise<void>;
}

/** Opens a connection from within this process, for a role that needs no further proof. Gives the client's end. */
export type OpenLocalConnection = (user: string, remoteAddress?: string) => Duplex;

export async function listen(
  host: string,
  port: number,
  options: Omit<ConnectionOptions, 'cancel'>,
): Promise<Listener & { readonly attach: OpenLocalConnection }> {
  const connections = new Map<number, { connection: ClientConnection; served: Promise<unknown> }>();
  let lastId = 0;
  const cancel = (processId: number, secret: number): void => {
    const connection = connections.get(processId)?.connection;
    if (connection?.secret === secret) connection.cancel();
  };
  const accept = (socket: Duplex, user?: string): void => {
    lastId = (lastId % (2 ** 31 - 1)) + 1;
    const id = lastId;
    const connection = new ClientConnection(socket, id, { ...options, cancel }, user);
    connections.set(id, { connection, served: connection.serve().finally(() => connections.delete(id)) });
  };
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) =>
    accept(socket),
  );
  server.maxConnections = options.maxConnections + SPARE_SOCKETS;
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new SqlError('io_error', `could not listen on ${host}:${port}: ${messageOf(error)}`, {
      hint: 'Choose another --port or --host.',
    });
  });
  server.on('error', (error) => options.log.error({ err: error }, 'could not accept a connection'));
  return {
    port: (server.address() as AddressInfo).port,
    attach(user, remoteAddress) {
      const [ours, theirs] = duplexPair();
      ours.on('close', () => theirs.destroy());
      theirs.on('close', () => ours.destroy());
      accept(Object.assign(ours, { remoteAddress }), user);
      return theirs;
    },
    async close() {
      server.close();
      const open = [...connections.values()];
      for (const { connection } of open)
        connection.end(new SqlError('admin_shutdown', 'terminating connection because the server is stopping'));
      await Promise.all(open.map(({ served }) => served));
    },
  };
}
