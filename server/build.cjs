// Installs the dependencies if they are missing or out of date, then compiles. It needs nothing but Node and npm.
const { execFileSync, execSync } = require('node:child_process');
const { cpSync, existsSync, readdirSync, readFileSync, rmSync } = require('node:fs');
const { join } = require('node:path');

const root = join(__dirname, '..');
const read = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));

function isInstalled() {
  const { dependencies, devDependencies } = read('package.json');
  const locked = read('package-lock.json').packages;
  return Object.keys({ ...dependencies, ...devDependencies }).every((name) => {
    const folder = `node_modules/${name}`;
    return (
      existsSync(join(root, folder, 'package.json')) && read(folder, 'package.json').version === locked[folder].version
    );
  });
}

// To prepare a git dependency, npm runs "npm install" in a temporary clone and passes "global" on to it. That puts a link
// to the clone where the package is being unpacked, which nothing here can undo safely.
const { _PACOTE_NO_PREPARE_: gitSource, npm_config_global: isGlobal, npm_config_install_links: copies } = process.env;
if (gitSource && isGlobal === 'true' && copies !== 'true') {
  console.error('To install Penstock globally from git, run: npm install -g --install-links <git URL>');
  process.exit(1);
}

if (!isInstalled()) {
  // When npm prepares a git dependency for a global install, it passes "global" and its prefix on to this script.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_config_(global|location|prefix)$/i.test(name)),
  );
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund', { cwd: root, env, stdio: ['ignore', 2, 2] });
}
const dist = join(root, 'dist');
// An image takes seconds to make, so it stays until what it is made from changes.
for (const name of existsSync(dist) ? readdirSync(dist) : [])
  if (name !== 'images') rmSync(join(dist, name), { recursive: true, force: true });
const CONSOLE = 'server/http/console';
for (const project of ['.', CONSOLE])
  execFileSync(process.execPath, [join(root, 'node_modules/typescript/bin/tsc'), '-p', project], {
    cwd: root,
    stdio: ['ignore', 2, 2],
  });
cpSync(join(root, CONSOLE, 'static'), join(dist, CONSOLE), { recursive: true });
execFileSync(process.execPath, ['--liftoff-only', join(dist, 'server/pg-catalog/make-image.js')], {
  stdio: ['ignore', 2, 2],
});
