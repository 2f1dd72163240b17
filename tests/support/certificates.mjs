import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from './processes.mjs';
import { findProgram } from './programs.mjs';

/** A self-signed certificate for an address such as `IP:127.0.0.1`, and its key. `folder` has them as `cert` and `key`. */
export function certificate(address, folder = tempFolder()) {
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -keyout key -out cert -subj /CN=test -addext subjectAltName=${address}`;
  execFileSync(findProgram('openssl'), request.split(' '), { cwd: folder, stdio: 'ignore' });
  return { key: readFileSync(join(folder, 'key'), 'utf8'), cert: readFileSync(join(folder, 'cert'), 'utf8') };
}
