// Installs the dependencies if they are missing or out of date, then compiles. It needs nothing but Node and npm.
const { execFileSync, execSync } = require('node:child_process');
const { cpSync, existsSync, readFileSync, rmSync } = require('node:fs');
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
rmSync(join(root, 'dist'), { recursive: true, force: true });
const CONSOLE = 'server/http/console';
for (const project of ['.', CONSOLE])
  execFileSync(process.execPath, [join(root, 'node_modules/typescript/bin/tsc'), '-p', project], {
    cwd: root,
    stdio: ['ignore', 2, 2],
  });
cpSync(join(root, CONSOLE, 'static'), join(root, 'dist', CONSOLE), { recursive: true });
