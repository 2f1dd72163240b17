// Installs the programs that the tests use, where apt or micromamba can, and says what must be skipped otherwise.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { environmentOf, findProgram, PROGRAMS } from './programs.mjs';

const run = (command, ...args) =>
  spawnSync(command, args, {
    stdio: ['ignore', 'ignore', 'inherit'],
    env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' },
  }).status === 0;

function withApt(name) {
  if (!findProgram('apt-get')) return 'apt is not available';
  const asRoot = process.getuid?.() === 0 ? run : (...command) => run('sudo', '-n', ...command);
  asRoot('apt-get', 'update', '-qq');
  return asRoot('apt-get', 'install', '-y', '-qq', name) ? undefined : `"apt-get install ${name}" failed or needs root`;
}

function withConda(packages, environment) {
  if (!findProgram('micromamba')) return 'micromamba is not installed';
  const verb = existsSync(join(environment, 'conda-meta')) ? 'install' : 'create';
  return run('micromamba', verb, '-q', '-y', '-p', environment, '-c', 'conda-forge', ...packages.split(' '))
    ? undefined
    : `micromamba could not install ${packages}`;
}

for (const [program, { apt, conda, use }] of Object.entries(PROGRAMS)) {
  if (findProgram(program)) continue;
  console.error(`Installing ${program} for the ${use} tests.`);
  const reasons = [apt && withApt(apt)];
  if (conda && !findProgram(program)) reasons.push(withConda(conda, environmentOf(program)));
  if (findProgram(program)) continue;
  const verdict = process.env.CI === 'true' ? 'Cannot run' : 'Skipping';
  console.error(`${verdict} the ${use} tests: ${program} is missing (${reasons.filter(Boolean).join('; ')}).`);
  if (process.env.CI === 'true') process.exitCode = 1;
}
