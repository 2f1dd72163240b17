// Installs PySpark and Iceberg's jars beside the other test programs. They take 700 MB, which keeps them out of CI.
import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { TOOLS } from '../../support/programs.mjs';

const VERSION = '4.1.4';

const run = (command, ...args) => execFileSync(command, args, { stdio: 'inherit' });

/** Gives the Python that has PySpark, and the folder of the jars. */
export function installSpark() {
  const home = `${TOOLS}-spark-${VERSION}`;
  const [python, jars, done] = ['bin/python', 'jars', 'installed'].map((path) => join(home, path));
  if (!existsSync(done)) {
    run('python3', '-m', 'venv', home);
    run(python, '-m', 'pip', 'install', '--quiet', `pyspark==${VERSION}`);
    const pom = fileURLToPath(new URL('pom.xml', import.meta.url));
    run('mvn', '-q', '-B', '-f', pom, 'dependency:copy-dependencies', `-DoutputDirectory=${jars}`);
    writeFileSync(done, '');
  }
  return { python, jars };
}
