import { setMaxListeners } from 'node:events';
import { Command, InvalidArgumentError, Option } from 'commander';
import { explain } from '../parser/error.ts';
import { ADMINISTRATOR, DATABASE } from '../storage/catalog/catalog.ts';
import { openLog } from './log.ts';
import { VERSION } from './version.ts';

interface ServeFlags {
  readonly dataDir: string;
  readonly host: string;
  readonly port: number;
  readonly httpHost?: string;
  readonly httpPort?: number;
  readonly volumeRoot?: readonly string[];
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly maxConnections: number;
  readonly loginTimeout: number;
  readonly catalogIdle: number;
  readonly memoryLimit?: string;
  /** These three are in bytes. */
  readonly tempTableLimit?: number;
  readonly spillLimit?: number;
  readonly spoolLimit?: number;
  readonly maintenanceInterval: number;
  readonly logLevel: string;
  readonly demo?: boolean;
}

function numberIn(least: number, most: number, pattern: RegExp): (text: string) => number {
  return (text) => {
    if (!pattern.test(text) || Number(text) < least || Number(text) > most)
      throw new InvalidArgumentError(`Give a number from ${least} to ${most}.`);
    return Number(text);
  };
}

function size(text: string): string {
  if (!/^\d+(\.\d+)? ?[KMGT]i?B$/i.test(text)) throw new InvalidArgumentError('Give a size such as 512MB or 4GB.');
  return text;
}

function bytes(text: string): number {
  const [, unit = '', binary] = /([KMGT])(i?)B$/i.exec(size(text)) ?? [];
  const count = Math.round(
    Number.parseFloat(text) * (binary ? 1024 : 1000) ** ('KMGT'.indexOf(unit.toUpperCase()) + 1),
  );
  if (count < 1e6 || count > 1e15) throw new InvalidArgumentError('Give a size from 1MB to 1000TB.');
  return count;
}

/** Every flag is also the variable PENSTOCK_ and its name. */
function flag(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`PENSTOCK_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

async function serve(flags: ServeFlags, command: Command): Promise<void> {
  const log = openLog(flags.logLevel);
  // An exit would wait for the running statements, which may never end. All that was committed survives a kill.
  process.on('uncaughtException', (error) => {
    log.fatal({ err: error }, 'ending after an internal error');
    process.kill(process.pid, 'SIGKILL');
  });
  // The parallel requests of a statement or a job all listen to its signal. Node would report more than ten as a leak.
  setMaxListeners(1000);
  // The engine is loaded only now, so that --help answers at once.
  const [{ startServer }, { DEMO_QUERIES, startDemo }] = await Promise.all([
    import('./server.ts'),
    import('./demo.ts'),
  ]);
  const { host } = flags;
  const options = { ...flags, volumeRoots: flags.volumeRoot ?? [], maintenanceSeconds: flags.maintenanceInterval };
  const diskLimits = { temporaryTables: flags.tempTableLimit, spill: flags.spillLimit, spools: flags.spoolLimit };
  const server = await startServer({ ...options, diskLimits, password: process.env.PENSTOCK_PASSWORD }, log);
  // To commander, a variable that is set at all turns a switch on.
  const isOff =
    command.getOptionValueSource('demo') === 'env' && /^(|0|false|no|off)$/i.test(process.env.PENSTOCK_DEMO ?? '');
  const stopDemo = flags.demo && !isOff ? await startDemo(server, log) : undefined;

  let stopping = false;
  const stop = async (signal: string): Promise<void> => {
    if (stopping) return;
    stopping = true;
    log.info({ signal }, 'stopping');
    stopDemo?.();
    await server.stop();
    log.info('stopped');
    process.exit(0);
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  log.info({ version: VERSION, host, port: server.port, http: server.httpUrl, dataDir: server.dataDir }, 'ready');
  const address = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  const page = server.httpUrl ? `\nThe console is at ${server.httpUrl}\n` : '';
  const tips = stopDemo
    ? `\nA sample pipeline is running. Try:\n\n${DEMO_QUERIES.map((query) => `  ${query}\n`).join('')}`
    : '';
  process.stdout.write(
    `Penstock ${VERSION} is ready. Connect with:\n\n  psql -h ${address} -p ${server.port} -U ${ADMINISTRATOR} ${DATABASE}\n${page}${tips}\n`,
  );
}

/** What it prints is a script for psql. */
async function restore({ from, dataDir }: { readonly from: string; readonly dataDir: string }): Promise<void> {
  const { version, time, resuming } = await (await import('./restore.ts')).restoreBackup(from, dataDir);
  const advice =
    resuming.length > 0 ? ['-- These are paused. If this copy is to replace the original, run:', ...resuming] : [];
  process.stdout.write([`-- Restored version ${version}, of ${time}.`, ...advice, ''].join('\n'));
  process.exit(0);
}

const program = new Command('penstock')
  .description('Real-time SQL pipelines over the Postgres wire protocol.')
  .version(VERSION);
program
  .command('serve')
  .description('start the server')
  .addOption(flag('--data-dir <dir>', 'where data is kept').default('penstock-data'))
  .addOption(flag('--host <host>', 'address to listen on').default('127.0.0.1'))
  .addOption(
    flag('--port <port>', 'port to listen on; 0 picks a free one')
      .default(5454)
      .argParser(numberIn(0, 65_535, /^\d+$/)),
  )
  .addOption(
    flag('--http-host <host>', 'address for the HTTP port (default: --host with a certificate, and else loopback)'),
  )
  .addOption(
    flag(
      '--http-port <port>',
      'port for the console, metrics and the Iceberg catalog; 0 picks a free one (default: 5455, or 0 with --port 0)',
    ).argParser(numberIn(0, 65_535, /^\d+$/)),
  )
  .addOption(flag('--tls-cert <file>', 'certificate chain for TLS, in PEM'))
  .addOption(flag('--tls-key <file>', "the certificate's private key, in PEM"))
  .addOption(
    flag('--max-connections <count>', 'most sessions at once')
      .default(200)
      .argParser(numberIn(1, 10_000, /^\d+$/)),
  )
  .addOption(
    flag('--login-timeout <seconds>', 'time that a client has to log in')
      .default(60)
      .argParser(numberIn(0.1, 600, /^[\d.]*\d$/)),
  )
  .addOption(
    flag('--catalog-idle <seconds>', 'idle time after which the process that answers pg_catalog stops')
      .default(300)
      .argParser(numberIn(0.1, 86_400, /^[\d.]*\d$/)),
  )
  .addOption(
    flag('--volume-root <dir>', 'a folder under which file:// volumes may lie; may be repeated').argParser(
      (dir, before: string[] = []) => (dir ? [...before, dir] : before),
    ),
  )
  .addOption(
    flag(
      '--memory-limit <size>',
      "limit on the engine's memory, such as 4GB (default: 80% of the machine's)",
    ).argParser(size),
  )
  .addOption(
    flag(
      '--temp-table-limit <size>',
      'limit on all temporary tables (default: 8GB, or a quarter of the free disk if less)',
    ).argParser(bytes),
  )
  .addOption(
    flag(
      '--spill-limit <size>',
      'limit on what statements spill to disk (default: 64GB, or half of the free disk if less)',
    ).argParser(bytes),
  )
  .addOption(
    flag(
      '--spool-limit <size>',
      'limit on unread results and COPY FROM STDIN data on disk (default: 16GB, or a quarter of the free disk if less)',
    ).argParser(bytes),
  )
  .addOption(
    flag('--maintenance-interval <seconds>', 'time between clean-ups of expired history and dead rows')
      .default(30)
      .argParser(numberIn(0.1, 86_400, /^[\d.]*\d$/)),
  )
  .addOption(
    flag('--log-level <level>', 'least severe level to log')
      .choices(['debug', 'info', 'warn', 'error', 'silent'])
      .default('info'),
  )
  .addOption(flag('--demo', 'keep a sample pipeline moving, in the schema demo'))
  .addHelpText(
    'after',
    '\nPENSTOCK_PASSWORD sets the password. Without one, the server listens on loopback only,\nand on Linux admits only its own system user and root.',
  )
  .action(serve);
program
  .command('restore')
  .description('make a data directory from a backup, with everything paused that reaches outside')
  .requiredOption('--from <dir>', 'a folder that BACKUP TO has filled')
  .addOption(flag('--data-dir <dir>', 'a new or empty directory').makeOptionMandatory())
  .action(restore);

await program.parseAsync().catch((error: unknown) => {
  process.stderr.write(`penstock: ${explain(error)}\n`);
  process.exit(1);
});
