// Imports go in one direction, type imports included. The order of the rooms is read from docs/architecture.md.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { expect, test } from 'vitest';

const ROOT = join(import.meta.dirname, '../..');
const SOURCE = ['server', 'planner', 'storage', 'parser'];
const read = (path) => readFileSync(join(ROOT, path), 'utf8');

function filesIn(folder) {
  return readdirSync(join(ROOT, folder), { recursive: true })
    .map((path) => `${folder}/${path.replaceAll(sep, '/')}`)
    .filter((path) => /\.(ts|mjs)$/.test(path));
}

function importsOf(file) {
  return [...read(file).matchAll(/\b(?:from|import) ?\(?'(\.[^']+)'/g)].map(([, path]) => posix.join(file, '..', path));
}

/** Each import as an edge between two children of the folder where the paths part. */
const EDGES = SOURCE.flatMap(filesIn).flatMap((file) =>
  importsOf(file).map((target) => {
    const [own, other] = [file.split('/'), target.split('/')];
    const depth = own.findIndex((part, i) => part !== other[i]) + 1;
    return {
      from: own.slice(0, depth).join('/'),
      to: other.slice(0, depth).join('/'),
      text: `${file} imports ${target}`,
    };
  }),
);

/** The rows of a folder's table in the architecture page, each as the paths in its first cell. */
function layersOf(folder) {
  const section = read('docs/architecture.md').split(`\n### \`${folder}/\`\n`)[1].split('\n#')[0];
  return [...section.matchAll(/^\| (`.*?) \|/gm)].map(([, cell]) =>
    [...cell.matchAll(/`(.*?)\/?`/g)].map(([, name]) => `${folder}/${name}`),
  );
}

test.each(SOURCE)('%s/ imports only down the layers that the architecture page lists', (folder) => {
  const layers = layersOf(folder);
  const present = readdirSync(join(ROOT, folder)).filter((name) => !name.endsWith('.cjs'));
  expect(layers.flat().sort()).toEqual(present.map((name) => `${folder}/${name}`).sort());
  const layerOf = (path) => layers.findIndex((layer) => layer.includes(path));
  const upward = EDGES.filter(({ from, to }) => layerOf(from) > layerOf(to) && layerOf(to) >= 0);
  expect(upward.map(({ text }) => text)).toEqual([]);
});

test('no folders or files import each other in a circle, at any depth', () => {
  // An edge that nothing leads to, or that leads nowhere, is on no circle. Those that remain are.
  let edges = EDGES;
  for (let before = Infinity; edges.length < before; ) {
    before = edges.length;
    const [importers, imported] = [new Set(edges.map(({ from }) => from)), new Set(edges.map(({ to }) => to))];
    edges = edges.filter(({ from, to }) => imported.has(from) && importers.has(to));
  }
  expect(EDGES.length).toBeGreaterThan(1000);
  expect(edges.map(({ text }) => text)).toEqual([]);
});

test('the tests use nothing of the benchmarks', () => {
  expect(filesIn('tests').filter((file) => importsOf(file).some((path) => path.startsWith('bench/')))).toEqual([]);
});

test.each(['docs/architecture.md', 'CONTRIBUTING.md'])('every path that %s names exists', (page) => {
  const paths = [...read(page).matchAll(/`((?:server|planner|storage|parser|tests|docs|bench)\/[\w./-]*)`/g)];
  expect(paths.length).toBeGreaterThan(10);
  expect(paths.map(([, path]) => path).filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});
