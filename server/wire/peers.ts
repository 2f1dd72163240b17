/** Which system user is at the other end of a loopback connection. Linux lists each TCP socket with its owner. */
import { readFile } from 'node:fs/promises';
import { isIPv4, type Socket, SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { SqlError } from '../../parser/error.ts';

/** The kernel's socket table is not read atomically, so one reading can miss a socket while others come and go. */
const READINGS = 3;
const ROOT = 0;

export type SocketAddresses = Partial<Pick<Socket, 'localAddress' | 'localPort' | 'remoteAddress' | 'remotePort'>>;

/** One spelling for an end of a connection, whichever family of socket it belongs to. */
function endpoint(address = '', port = 0): string {
  const family = isIPv4(address) ? 'ipv4' : 'ipv6';
  return `${address && new SocketAddress({ address, family }).address.replace(/^::ffff:/, '')} ${port}`;
}

/** The kernel prints an address as 32-bit words in the machine's byte order. */
function listedEndpoint(text: string): string {
  const [hex = '', port = ''] = text.split(':');
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  const address = bytes.length === 4 ? bytes.join('.') : bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  return endpoint(address, Number.parseInt(port, 16));
}

/** Reading a table takes milliseconds, and more with each socket, so the connections that wait for one share it. */
class SocketTable {
  private current: Promise<unknown> = Promise.resolve();
  private next?: Promise<string>;

  constructor(private readonly path: string) {}

  /** The reading starts after this call, so it cannot show an earlier connection between the same ports. */
  read(): Promise<string> {
    this.next ??= this.current.then(() => {
      this.next = undefined;
      return readFile(this.path, 'latin1').catch((error: NodeJS.ErrnoException) => {
        if (['ENOENT', 'EACCES', 'EPERM'].includes(error.code ?? '')) return '';
        throw error;
      });
    });
    this.current = Promise.allSettled([this.next]).then(() => {});
    return this.next;
  }
}

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'].map((path) => new SocketTable(path));

function* linesWith(text: string, part: string): Generator<string> {
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + 1))
    yield text.slice(text.lastIndexOf('\n', at) + 1, text.indexOf('\n', at));
}

/** Undefined if no process of this machine holds the other end. */
async function peerOf({
  localAddress,
  localPort,
  remoteAddress,
  remotePort = 0,
}: SocketAddresses): Promise<number | undefined> {
  const [ours, theirs] = [endpoint(localAddress, localPort), endpoint(remoteAddress, remotePort)];
  const port = `:${remotePort.toString(16).toUpperCase().padStart(4, '0')} `;
  for (let reading = 0; reading < READINGS; reading++)
    for (const table of TABLES)
      for (const line of linesWith(await table.read(), port)) {
        const [, local = '', remote = '', , , , , uid, , inode] = line.trim().split(/\s+/);
        // A socket that its process has closed has no inode, and is listed as root's.
        if (inode !== '0' && listedEndpoint(local) === theirs && listedEndpoint(remote) === ours) return Number(uid);
      }
  return undefined;
}

/** Stands in for a password where none is set: only those who could read the data directory get in without one. */
export class PeerAuthentication {
  private readonly uids = new WeakMap<SocketAddresses, Promise<number | undefined>>();
  private listsSockets?: Promise<boolean>;

  /** The server is listening by now, so tables with no socket mean a system that does not list them. */
  private canTell(): Promise<boolean> {
    this.listsSockets ??= Promise.all(TABLES.map((table) => table.read())).then(
      (tables) => tables.some((text) => text.trim().includes('\n')),
      (error: unknown) => {
        this.listsSockets = undefined;
        throw error;
      },
    );
    return this.listsSockets;
  }

  async check(socket: SocketAddresses, role: string): Promise<void> {
    if (!(await this.canTell())) return;
    const asked = this.uids.get(socket) ?? peerOf(socket);
    this.uids.set(socket, asked);
    const uid = await asked;
    if (uid !== undefined && (uid === ROOT || uid === process.geteuid?.())) return;
    throw new SqlError('invalid_authorization_specification', `peer authentication failed for user "${role}"`, {
      detail: "Without a password, only the server's own system user and root may connect.",
      hint: 'Connect as that system user, start the server with PENSTOCK_PASSWORD, or use a role that has a password.',
    });
  }
}
