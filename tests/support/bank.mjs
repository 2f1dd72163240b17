// An application on PostgreSQL in which each transaction keeps three tables at the same total: one with a key and TOAST
// values, one that is partitioned, and one with no key. A mirror that showed part of a transaction would break that.
export const BANK = `
  CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, label varchar(8), notes text);
  CREATE TABLE entries (id bigserial, book int, amount numeric(10,2), PRIMARY KEY (id, book)) PARTITION BY LIST (book);
  CREATE TABLE book0 PARTITION OF entries FOR VALUES IN (0);
  CREATE TABLE other_books PARTITION OF entries DEFAULT;
  CREATE TABLE tape (amount int);
  ALTER TABLE tape REPLICA IDENTITY FULL`;
export const BANK_TABLES = ['accounts', 'entries', 'tape'];

/** A query of three totals, which must be equal. */
export const totalsIn = (schema) =>
  `SELECT * FROM (SELECT coalesce(sum(balance), 0)::bigint AS held FROM ${schema}.accounts) a,
    (SELECT coalesce(sum(amount), 0)::bigint AS entered FROM ${schema}.entries) e,
    (SELECT coalesce(sum(amount), 0)::bigint AS taped FROM ${schema}.tape) t`;

const book = (amounts) => `INSERT INTO entries (book, amount) SELECT abs(n) % 2, n FROM ${amounts} AS amounts(n)`;
const tape = (amounts) => `INSERT INTO tape (amount) SELECT n FROM ${amounts} AS amounts(n)`;

/** Books whatever `removal` gives back from the accounts or the entries, so that the totals agree again. */
const reversing = (removal, ...others) =>
  `WITH gone(n) AS (${removal}), ${others.map((each, i) => `step${i} AS (${each('gone')})`)} SELECT`;

function statement({ between, pick }) {
  const [id, amount] = [between(1, 40), between(-9, 9)];
  const deposit = (
    amounts,
  ) => `INSERT INTO accounts (id, balance) SELECT ${id}, coalesce(sum(n), 0) FROM ${amounts} AS amounts(n)
    ON CONFLICT (id) DO UPDATE SET balance = accounts.balance + excluded.balance`;
  const deposits = (count) =>
    [deposit, book, tape].map((each) => each(`(SELECT ${amount} FROM generate_series(1, ${count}))`)).join(';');
  return pick([
    deposits(1),
    deposits(1),
    deposits(between(2, 300)),
    `UPDATE accounts SET notes = (SELECT string_agg(md5(n || '${amount}'), '') FROM generate_series(1, 200) n) WHERE id = ${id}`,
    `UPDATE accounts SET id = ${between(1, 40)}, label = '${amount}' WHERE id = ${id}`,
    `UPDATE entries SET book = 1 - book WHERE id % 50 = ${id}`,
    reversing(`DELETE FROM accounts WHERE id = ${id} RETURNING -balance`, book, tape),
    reversing(`DELETE FROM entries WHERE id % 40 < ${id} RETURNING -amount::int`, deposit, (gone) =>
      tape(`(SELECT coalesce(sum(n), 0) FROM ${gone})`),
    ),
    `WITH gone AS (DELETE FROM tape WHERE ctid IN (SELECT ctid FROM tape WHERE amount = ${amount} LIMIT ${between(1, 200)}) RETURNING amount)
     INSERT INTO tape (amount) SELECT coalesce(sum(amount), 0) FROM gone`,
    `SAVEPOINT s; UPDATE accounts SET balance = 1000 WHERE id = ${id}; ROLLBACK TO s`,
  ]);
}

/** Runs one random transaction, a statement at a time, so that those of several clients interleave. */
export async function transactAtRandom(client, random) {
  const statements = Array.from({ length: random.between(1, 4) }, () => statement(random));
  const ending = random.chance(0.1) ? 'ROLLBACK' : 'COMMIT';
  try {
    for (const each of ['BEGIN', ...statements, ending]) await client.query(each);
  } catch (error) {
    // A key may be taken already, and two clients may deadlock or move the same row.
    if (!['23505', '40P01', '40001'].includes(error.code)) throw error;
    await client.query('ROLLBACK');
  }
}

/** A change of definition, or of rows behind replication's back, that a mirror follows by itself. `n` is new each time. */
export function alteration({ pick }, n) {
  const table = pick(BANK_TABLES);
  return pick([
    `ALTER TABLE ${table} ADD c${n} ${pick(['int', 'text DEFAULT 1', 'float8 DEFAULT random()', 'int NOT NULL DEFAULT 7'])}`,
    `ALTER TABLE ${table} ADD c${n} text; UPDATE ${table} SET c${n} = 'set'`,
    `ALTER TABLE accounts ALTER label TYPE varchar(${8 + n})`,
    'ALTER TABLE accounts ALTER id TYPE bigint, ALTER balance TYPE bigint',
    `ALTER TABLE entries ALTER amount TYPE numeric(${Math.min(10 + n, 30)},2)`,
    `CREATE TABLE book${n + 1} PARTITION OF entries FOR VALUES IN (${n + 1})`,
    `LOCK entries; INSERT INTO entries (book, amount) SELECT 1, coalesce(sum(amount), 0) FROM book0; TRUNCATE book0`,
    `LOCK accounts, entries, tape; ALTER TABLE tape ALTER amount TYPE int USING -amount;
     UPDATE accounts SET balance = -balance; UPDATE entries SET amount = -amount`,
    `TRUNCATE ${BANK_TABLES}`,
    `VACUUM FULL ${table}`,
  ]);
}
