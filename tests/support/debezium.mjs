// Debezium's embedded engine, following a PostgreSQL on loopback.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { launch, tempFolder, until } from './processes.mjs';
import { environmentOf, findProgram } from './programs.mjs';

const RUNNER = fileURLToPath(new URL('DebeziumRunner.java', import.meta.url));
const QUICK_START = ['-Xmx256m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];

/**
 * Starts a connector on what `startPostgres` gave. `name` names its slot and its publication, and starts its topics.
 *
 * - `encodings` has any of 'json', 'bare' (JSON without schemas) and 'avro'. With none, events are only counted.
 * - With `brokers`, each event is sent in each encoding, to the topic `name.schema.table.encoding`.
 * - `settings` adds to the connector's properties, and `tuning` replaces the JVM's flags for a quick start.
 */
export function startDebezium(postgres, options = {}) {
  const { name = 'debezium', database = 'postgres', encodings = [], brokers = '', settings } = options;
  const file = join(tempFolder(), 'debezium.properties');
  const properties = {
    name,
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'offset.storage': 'org.apache.kafka.connect.storage.MemoryOffsetBackingStore',
    'database.hostname': '127.0.0.1',
    'database.port': postgres.port,
    'database.user': 'postgres',
    'database.dbname': database,
    'plugin.name': 'pgoutput',
    'slot.name': name,
    'publication.name': name,
    'topic.prefix': name,
    'poll.interval.ms': 50,
    'runner.encodings': encodings.join(','),
    'runner.brokers': brokers,
    ...settings,
  };
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${String(value).replaceAll('\\', '\\\\')}\n`);
  writeFileSync(file, lines.join(''));
  const child = launch(findProgram('java'), [
    ...(options.tuning ?? QUICK_START),
    ...['-XX:-UsePerfData', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'],
    ...['-cp', join(environmentOf('debezium'), '*'), RUNNER, file],
  ]);
  const last = (pattern) => [...child.output.matchAll(pattern)].at(-1)?.slice(1).map(Number) ?? [];

  /** The `events` so far, tombstones included, and when the engine started and had its first and its latest batch. */
  function progress() {
    const [events = 0, lastAt] = last(/^events (\d+) (\d+)\n/gm);
    return { events, startedAt: last(/^started (\d+)\n/gm)[0], firstAt: last(/^first (\d+)\n/gm)[0], lastAt };
  }

  return {
    child,
    progress,
    /** Waits for this many events, and gives the progress. */
    async reaches(count, timeoutMs) {
      await until(() => child.ended || progress().events >= count, `${count} events from Debezium`, timeoutMs);
      if (progress().events < count) throw new Error(`Debezium ended:\n${child.output}`);
      return progress();
    },
    /** The text of each Avro schema so far, by its id. */
    schemas: () =>
      new Map([...child.output.matchAll(/^schema (\d+) (.*)\n/gm)].map(([, id, text]) => [Number(id), text])),
    stop: () => child.stop('SIGKILL'),
  };
}
