// The way from an application's database to a live total and back.
//
//   PostgreSQL --mirror--> ods.accounts, ods.entries, ods.tape --> ods.totals
//   ods.accounts --sink--> PostgreSQL's returned.accounts, and ods.totals --sink--> returned.totals
import assert from 'node:assert/strict';
import { BANK, BANK_TABLES, totalsIn, transactAtRandom } from '../support/bank.mjs';
import { sortedRows } from '../support/penstock.mjs';
import { startPostgres } from '../support/services.mjs';

const RETURNED = ['accounts', 'totals'];
/** The sink adds a key to this table. */
const RETURNED_TOTALS = 'SELECT held, entered, taped FROM returned.totals';

function checkWhole(what, rows) {
  for (const totals of rows) assert(new Set(totals).size === 1, `${what} shows part of a transaction: ${totals}`);
}

export class Bank {
  transactions = 0;
  #client;

  constructor(postgres) {
    this.postgres = postgres;
  }

  static async start() {
    const bank = new Bank(await startPostgres('wal_level=logical', 'shared_buffers=128MB'));
    await bank.#use((client) => client.query(`${BANK}; CREATE SCHEMA returned`));
    return bank;
  }

  /** Passes over a connection that is lost to an outage. */
  async #use(work) {
    try {
      this.#client ??= await this.postgres.connect();
      await work(this.#client);
    } catch (error) {
      if (error.code === 'ERR_ASSERTION' || (error.severity && !error.code.startsWith('57P'))) throw error;
      await this.#client?.end();
      this.#client = undefined;
    }
  }

  async mirrorInto(db) {
    await db.query(`CREATE STORAGE CONNECTION bank ${this.postgres.connection()}`);
    await db.query(
      "CREATE PIPE bank AS COPY INTO SCHEMA ods FROM READ_POSTGRES(CONNECTION => 'bank', TABLES => 'public.*')",
    );
    await db.query(
      `CREATE DYNAMIC TABLE ods.totals TARGET_LAG = '3 seconds' REFRESH_MODE = INCREMENTAL AS ${totalsIn('ods')}`,
    );
    for (const table of RETURNED)
      await db.query(
        `CREATE SINK ods.${table} FROM ods.${table} INTO POSTGRES (CONNECTION => 'bank', TABLE => 'returned.${table}')`,
      );
  }

  transact(random) {
    return this.#use(async (client) => {
      await transactAtRandom(client, random);
      this.transactions++;
      if ((await client.value("SELECT to_regclass('returned.totals')")) === null) return;
      const rows = await client.rows(RETURNED_TOTALS);
      assert(rows.length <= 1, `the sink's target has ${rows.length} totals`);
      checkWhole("the sink's target", rows);
    });
  }

  async check(db) {
    checkWhole('the mirror', await db.rows(`${totalsIn('ods')} UNION ALL TABLE ods.totals`));
  }

  /** The tables that differ from their sources, or that were copied again, which would hide a lost change. */
  async differences(db) {
    const source = await this.postgres.connect();
    const pairs = [
      ...BANK_TABLES.map((table) => [`TABLE ods.${table}`, `TABLE ${table}`]),
      ['TABLE ods.totals', totalsIn('public')],
      ['TABLE ods.accounts', 'TABLE returned.accounts'],
      ['TABLE ods.totals', RETURNED_TOTALS],
    ];
    const wrong = await db.rows(
      "SELECT table_name, last_copy_reason FROM sys.mirrored_tables WHERE last_copy_reason <> 'first copy'",
    );
    for (const [ours, theirs] of pairs)
      if (String(await sortedRows(db, ours)) !== String(await sortedRows(source, theirs))) wrong.push([ours, theirs]);
    await source.end();
    return wrong;
  }
}
