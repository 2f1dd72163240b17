import { isIPv4 } from 'node:net';

export function isLoopback(host: string): boolean {
  const address = host.replace(/^::ffff:/, '');
  return host === 'localhost' || host === '::1' || (isIPv4(address) && address.startsWith('127.'));
}

/** What to put in a URL, on this machine, for a server that listens on `host`. */
export function reachedAt(host: string): string {
  return host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host.includes(':') ? `[${host}]` : host;
}
