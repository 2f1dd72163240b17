/**
 * Makes the catalog process's image. The build runs this, so that no server has to: initdb takes seconds and 700 MB.
 * The last build's image is kept if it was made from the same overlay, by the same script and the same PGlite.
 */
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { IMAGE } from './image.ts';
import { OVERLAY } from './overlay.ts';

const STAMP = new URL('pg-catalog.sha256', IMAGE);
/** The folders of template1 and template0, which the overlay has taken out of the catalog. */
const TEMPLATES = ['base/1', 'base/4'];

const { dependencies } = createRequire(import.meta.url)('#package') as { dependencies: Record<string, string> };

/** Covers the image as well as its sources, so that a damaged image is made again. */
function stamp(): string {
  return createHash('sha256')
    .update(`${dependencies['@electric-sql/pglite']} ${OVERLAY}`)
    .update(readFileSync(new URL(import.meta.url)))
    .update(readFileSync(IMAGE))
    .digest('hex');
}

/** Every byte of the image is unpacked at each start and stays in memory, so it leaves out all that it can. */
async function makeImage(): Promise<Buffer> {
  const { PGlite } = await import('@electric-sql/pglite');
  const postgres = await PGlite.create({ initDbStartParams: ['--wal-segsize=1'] });
  await postgres.exec(OVERLAY);
  const [{ home = '' } = {}] = (
    await postgres.query<{ home?: string }>(`SELECT penstock_current_setting('data_directory') AS home`)
  ).rows;
  const { FS } = postgres.Module;
  for (const folder of TEMPLATES.map((each) => `${home}/${each}`))
    for (const name of FS.readdir(folder)) if (!name.startsWith('.')) FS.unlink(`${folder}/${name}`);
  return Buffer.from(await (await postgres.dumpDataDir('gzip')).arrayBuffer());
}

if (!existsSync(IMAGE) || !existsSync(STAMP) || readFileSync(STAMP, 'utf8') !== stamp()) {
  rmSync(STAMP, { force: true });
  mkdirSync(new URL('.', IMAGE), { recursive: true });
  writeFileSync(IMAGE, await makeImage());
  writeFileSync(STAMP, stamp());
}
process.exit(0);
