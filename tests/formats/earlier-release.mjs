// Runs an earlier release, given its launcher, and stores the data directory that `fill` leaves as <name>.tar.gz.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder } from '../support/processes.mjs';

export async function archiveFrom(launcher, name, fill) {
  try {
    const root = tempFolder();
    const server = launch(process.execPath, [launcher, 'serve', '--data-dir', join(root, 'data'), '--port', '0']);
    await fill(await connect(Number((await server.prints(/psql -h \S+ -p (\d+)/))[1])), root);
    await server.stop();
    for (const each of ['cache', 'staging']) rmSync(join(root, 'data', each), { recursive: true, force: true });
    writeFileSync(join(root, 'made.json'), `${JSON.stringify({ time: new Date() })}\n`);
    const flags = ['--sort=name', '--owner=0', '--group=0', '--numeric-owner', '--format=posix'];
    execFileSync('tar', [
      '-czf',
      join(import.meta.dirname, `${name}.tar.gz`),
      ...flags,
      '-C',
      root,
      'made.json',
      'data',
    ]);
  } finally {
    await cleanUp();
  }
}
