/** The console's files. They hold no data, so they need no login. */
import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import type { HttpResponse, Route } from './exchange.ts';

const FOLDER = new URL('console/', import.meta.url);
const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
};

/** By address, what the build left in the folder, and dagre. A request picks from this list, and never names a file. */
async function readPages(): Promise<ReadonlyMap<string, HttpResponse>> {
  const names = (await readdir(FOLDER)).filter((name) => extname(name) in TYPES);
  const files = new Map(names.map((name) => [name, new URL(name, FOLDER)]));
  files.set('dagre.js', new URL(import.meta.resolve('@dagrejs/dagre')));
  const pages = new Map<string, HttpResponse>();
  for (const [name, file] of files)
    pages.set(name === 'index.html' ? '' : `console/${name}`, {
      type: TYPES[extname(name)],
      body: await readFile(file),
    });
  return pages;
}

export function consolePages(): Route {
  let pages: ReadonlyMap<string, HttpResponse> | undefined;
  return async ({ method, path }) => {
    if (!['GET', 'HEAD'].includes(method) || (path.length > 0 && path[0] !== 'console')) return undefined;
    pages ??= await readPages();
    return pages.get(path.join('/'));
  };
}
