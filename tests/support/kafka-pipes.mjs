// Makes and watches Kafka pipes through a client. A pipe, its table and its topic share one name.
import { until } from './processes.mjs';

export function kafkaPipes(db) {
  const scan = (topic, more = '', connection = 'k') =>
    `READ_KAFKA(CONNECTION => '${connection}', TOPIC => '${topic}'${more && `, ${more}`})`;
  const status = (name, column) => db.value(`SELECT ${column} FROM sys.pipes WHERE pipe_name = $1`, [name]);
  const column = async (query) => (await db.rows(query)).flat();
  const ids = async (from) => (await column(`SELECT id FROM ${from} ORDER BY id`)).map(Number);
  const refresh = (name) => db.query(`ALTER PIPE ${name} REFRESH`);
  return {
    scan,
    status,
    column,
    ids,
    refresh,
    create: (name, { columns = 'id int', properties = '', from = `${scan(name)} USING JSON` } = {}) =>
      db.query(
        `CREATE TABLE ${name} (${columns}); CREATE PIPE ${name} ${properties} AS COPY INTO ${name} FROM ${from}`,
      ),
    /** The table's ids, once the pipe has caught up. */
    loaded: (name) => refresh(name).then(() => ids(name)),
    /** Waits for the pipe to get this many rows by itself. */
    reaches: (name, count) => until(async () => (await ids(name)).length >= count, `${count} rows in ${name}`),
    /** Waits for a status, and gives its message. */
    async becomes(name, wanted) {
      await until(async () => (await status(name, 'pipe_status')) === wanted, `${name} to be ${wanted}`);
      return status(name, 'error_message');
    },
    rejects: (name, columns) =>
      db.rows(`SELECT ${columns} FROM sys.rejects WHERE source = $1 ORDER BY kafka_offset`, [name]),
  };
}

export const withIds = (...ids) => ids.map((id) => ({ id }));
