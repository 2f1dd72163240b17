import { isIPv4 } from 'node:net';

export function isLoopback(host: string): boolean {
  const address = host.replace(/^::ffff:/, '');
  return host === 'localhost' || host === '::1' || (isIPv4(address) && address.startsWith('127.'));
}
