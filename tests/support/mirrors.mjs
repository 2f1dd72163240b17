// A real PostgreSQL and a Penstock, with a database and a schema of their own for each test.
import { expect } from 'vitest';
import { sortedRows, startPenstock } from './penstock.mjs';
import { until } from './processes.mjs';
import { startPostgres } from './services.mjs';

export const LOGICAL = ['wal_level=logical', 'max_replication_slots=40', 'max_wal_senders=40'];

export async function startBoth(...args) {
  const [postgres, server] = await Promise.all([startPostgres(...LOGICAL, 'fsync=off'), startPenstock({ args })]);
  const admin = await postgres.connect();
  let count = 0;

  /** Runs `script` in a new database. The pipe is to be `p`, and the connection and the schema have the database's name. */
  async function shop(script, user = 'postgres') {
    const name = `shop${++count}`;
    await admin.query(`CREATE DATABASE ${name}`);
    const [source, db] = [await postgres.connect({ database: name }), await server.connect()];
    await source.query(script);
    await db.query(`CREATE STORAGE CONNECTION ${name} ${postgres.connection(name, user)}; CREATE SCHEMA ${name}`);
    await db.query(`SET search_path = ${name}`);
    const copy = (given, verb = 'INTO') =>
      `COPY ${verb} SCHEMA ${name} FROM READ_POSTGRES(CONNECTION => '${name}', ${given})`;
    const status = async () => (await db.query(`FROM sys.pipes WHERE schema_name = '${name}'`)).rows[0];
    const refresh = () => db.query('ALTER PIPE p REFRESH');
    return {
      name,
      source,
      db,
      copy,
      status,
      refresh,
      async mirror(given = "TABLES => 'public.*'") {
        await db.query(`CREATE PIPE p AS ${copy(given)}`);
        await refresh();
      },
      /** Refreshes the pipe, and compares the tables' names of columns and their rows. */
      async expectEqual(...tables) {
        await refresh();
        for (const table of tables) {
          const namesIn = async (client) =>
            (await client.query(`TABLE ${table} LIMIT 0`)).fields.map((field) => `"${field.name}"`).sort();
          const names = await namesIn(source);
          expect(await namesIn(db)).toEqual(names);
          const query = `SELECT ${names} FROM ${table}`;
          expect(await sortedRows(db, query), table).toEqual(await sortedRows(source, query));
        }
      },
      /** Waits for a status, and gives its message. */
      async stopped(wanted) {
        await refresh().catch(() => {});
        await until(async () => (await status()).pipe_status === wanted, wanted);
        return (await status()).error_message;
      },
      copyReason: (table) =>
        db.value(
          `SELECT last_copy_reason FROM sys.mirrored_tables WHERE schema_name = '${name}' AND table_name = '${table}'`,
        ),
      slots: async () =>
        (await source.rows('SELECT slot_name FROM pg_replication_slots WHERE database = current_database()')).flat(),
    };
  }
  return { postgres, server, admin, shop };
}
