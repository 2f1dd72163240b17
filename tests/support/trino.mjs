// Trino on loopback: one node, or a coordinator and a worker.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, launch, tempFolder, until } from './processes.mjs';
import { environmentOf, findProgram } from './programs.mjs';

async function startNode(discovery, port, settings, { catalog, env, memory, isQuick }) {
  const [folder, home] = [tempFolder(), findProgram('trino')];
  for (const each of ['etc/catalog', 'plugin', 'data']) mkdirSync(join(folder, each), { recursive: true });
  symlinkSync(join(home, 'plugin', 'iceberg'), join(folder, 'plugin', 'iceberg'));
  const all = {
    'node.environment': 'test',
    'node.id': `node${port}`,
    'node.bind-ip': '127.0.0.1',
    'node.internal-address': '127.0.0.1',
    'http-server.http.port': port,
    'http-server.log.enabled': false,
    'discovery.uri': discovery,
    'plugin.dir': join(folder, 'plugin'),
    'query.remote-task.max-error-duration': '10s',
    'exchange.max-error-duration': '10s',
    ...settings,
  };
  writeFileSync(
    join(folder, 'etc/config.properties'),
    Object.entries(all)
      .map((pair) => pair.join('='))
      .join('\n'),
  );
  writeFileSync(join(folder, 'etc/catalog/penstock.properties'), catalog);
  // Without the optimizing compiler it starts in half the time, and runs long queries slowly.
  const flags = [`-Xmx${memory}`, '-Djdk.attach.allowAttachSelf=true', ...(isQuick ? ['-XX:TieredStopAtLevel=1'] : [])];
  const java = join(environmentOf('trino'), 'bin', 'java');
  const child = launch(
    java,
    [...flags, '-Dconfig=etc/config.properties', '-cp', join(home, 'lib', '*'), 'io.trino.server.TrinoServer'],
    {
      cwd: folder,
      env: { AWS_EC2_METADATA_DISABLED: 'true', ...env },
    },
  );
  await until(() => child.ended || child.output.includes('SERVER STARTED'), 'Trino to start', 240_000);
  if (child.ended) throw new Error(child.output);
  return child;
}

/** `catalog` is the text of penstock.properties. */
export async function startTrino(catalog, { hasWorker = false, env = {}, memory = '2g', isQuick = true } = {}) {
  const port = await freePort();
  const [url, common] = [`http://127.0.0.1:${port}`, { catalog, env, memory, isQuick }];
  const [coordinator, worker] = await Promise.all([
    startNode(url, port, { coordinator: true, 'node-scheduler.include-coordinator': !hasWorker }, common),
    hasWorker ? startNode(url, await freePort(), { coordinator: false }, common) : undefined,
  ]);
  const headers = { 'X-Trino-User': 'test', 'X-Trino-Catalog': 'penstock', 'X-Trino-Schema': 'public' };

  /** Asks Trino itself, with no Penstock between. */
  async function rows(sql) {
    const all = [];
    let answer = await (await fetch(`${url}/v1/statement`, { method: 'POST', headers, body: sql })).json();
    for (; ; answer = await (await fetch(answer.nextUri, { headers })).json()) {
      if (answer.error) throw new Error(answer.error.message);
      all.push(...(answer.data ?? []));
      if (!answer.nextUri) return all;
    }
  }
  await until(
    async () =>
      (await rows("SELECT 1 FROM system.runtime.nodes WHERE state = 'active'").catch(() => [])).length ===
      (hasWorker ? 2 : 1),
    "Trino's nodes",
  );
  return { url, coordinator, worker, rows };
}

/** Declares the vcluster `big`, starts Trino with the file that DESC prints, and has the server check it. */
export async function withTrino(db, options) {
  await db.query("CREATE VCLUSTER big TYPE = TRINO URL = 'http://127.0.0.1:1' CATALOG = 'penstock' VALIDATE = false");
  const [, file] = (await db.rows('DESC VCLUSTER big')).find(([name]) => name === 'catalog_file');
  const trino = await startTrino(file, options);
  await db.query(`ALTER VCLUSTER big SET URL = '${trino.url}'`);
  return trino;
}
