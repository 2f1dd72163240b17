// The package, installed outside the checkout, runs the demo. No registry is reached: dependencies are linked from the
// checkout. Packing happens in a copy, as it may rebuild dist/, which other tests are running from.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { connect } from '../support/penstock.mjs';
import { cleanUp, launch, tempFolder, until } from '../support/processes.mjs';

const ROOT = join(import.meta.dirname, '../..');
const MODULES = join(ROOT, 'node_modules');

afterAll(cleanUp);

/** Runs without the GIT_ variables that a hook sets, which would point git at the checkout. */
function run(cwd, command, args, variables = {}) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_')));
  return promisify(execFile)(command, args, { cwd, env: { ...env, ...variables } });
}

function copyOfCheckout() {
  const copy = tempFolder();
  const filter = (path) => !['.git', 'node_modules', 'penstock-data'].includes(relative(ROOT, path));
  cpSync(ROOT, copy, { recursive: true, filter });
  return copy;
}

/** Packs a folder, and lays the tarball out as npm would, with only the dependencies that it declares. */
async function install(source, packFlags = []) {
  const prefix = tempFolder();
  symlinkSync(MODULES, join(source, 'node_modules'));
  const offline = { npm_config_offline: 'true', npm_config_update_notifier: 'false', npm_config_cache: tempFolder() };
  await run(source, 'npm', ['pack', '--pack-destination', prefix, ...packFlags], offline);
  await run(prefix, 'tar', ['-xzf', ...readdirSync(prefix)]);
  const { bin, dependencies } = JSON.parse(readFileSync(join(prefix, 'package/package.json'), 'utf8'));
  for (const name of Object.keys(dependencies)) {
    const link = join(prefix, 'package/node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(MODULES, name), link);
  }
  symlinkSync(join(prefix, 'package', bin.penstock), join(prefix, 'penstock'));
  return join(prefix, 'penstock');
}

/** Fetches the page, each file that it names, and each module that those import. */
async function expectConsoleAt(address) {
  const urls = new Set([`${address}/`]);
  for (const url of urls) {
    const response = await fetch(url);
    expect(response.status, url).toBe(200);
    for (const [, name] of (await response.text()).matchAll(/(?:href=|src=|from )["']((?:\.|console)\/.*?)["']/g))
      urls.add(new URL(name, url).href);
  }
  for (const name of ['main.js', 'dagre.js', 'base.css']) expect(urls).toContain(`${address}/console/${name}`);
}

async function expectDemoToMove(penstock) {
  const child = launch(process.execPath, [penstock, 'serve', '--demo', '--port', '0'], { cwd: tempFolder() });
  const db = await connect(Number((await child.prints(/psql -h \S+ -p (\d+)/))[1]));
  const total = async () => Number(await db.value('SELECT sum(events) FROM demo.totals'));
  const first = await until(total);
  await until(async () => (await total()) > first);
  await expectConsoleAt((await child.prints(/The console is at (\S+)/))[1]);
  expect(await child.stop()).toBe(0);
}

test('from npm pack', async () => {
  await expectDemoToMove(await install(copyOfCheckout(), ['--ignore-scripts']));
});

// npm clones the URL, installs its dependencies and packs it. A clone has no dist/, so the prepare script must build it.
test('from a git URL', async () => {
  const [origin, clone] = [copyOfCheckout(), tempFolder()];
  const git = (...args) => run(origin, 'git', args, { GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' });
  await git('init');
  await git('add', '.');
  await git('-c', 'user.name=test', '-c', 'user.email=test@localhost', 'commit', '-m', 'Snapshot');
  await git('clone', pathToFileURL(origin).href, clone);
  expect(readdirSync(clone)).not.toContain('dist');
  await expectDemoToMove(await install(clone));
});

test('a global install from git that npm would break names the flag that it needs', async () => {
  const copy = copyOfCheckout();
  symlinkSync(MODULES, join(copy, 'node_modules'));
  const preparing = { _PACOTE_NO_PREPARE_: 'git+file:///penstock', npm_config_global: 'true' };
  await expect(run(copy, process.execPath, ['server/build.cjs'], preparing)).rejects.toThrow('--install-links');
});
