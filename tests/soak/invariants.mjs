// What the readers check while everything runs.
import assert from 'node:assert/strict';
import { OPENING_BALANCE, SLOTS } from './pipeline.mjs';

const numbers = async (db, query) => ((await db.rows(query))[0] ?? []).map(Number);

/** Each check takes a client. Counts may fall only once `feeds` has begun to trim. */
export function invariants(feeds) {
  const highest = new Map();

  /** No reader may get less than any reader had got before it asked, even from a server that has since been killed. */
  async function neverFalls(what, read, isExcused = () => false) {
    const before = highest.get(what) ?? 0;
    const value = await read();
    assert(value >= before || isExcused(), `${what} went back from ${before} to ${value}`);
    highest.set(what, Math.max(value, highest.get(what) ?? 0));
  }
  const trims = () => feeds.floor.topic > 0;

  const balanced = (table) => (db) =>
    neverFalls(`the last transaction in ${table}`, async () => {
      const [count, sum, turn] = await numbers(db, `SELECT count(*), sum(balance), max(turn) FROM ${table}`);
      assert(count === SLOTS && sum === SLOTS * OPENING_BALANCE, `${table} has ${count} rows that sum to ${sum}`);
      return turn;
    });

  async function diamond(db) {
    const row = await numbers(db, 'SELECT left_rows, right_rows, left_amount, right_amount FROM totals');
    assert(row.length > 0 && row[0] === row[1] && row[2] === row[3], `the diamond mixes two moments: ${row}`);
    return row[0];
  }

  const count = async (db) => Number(await db.value('SELECT count(*) FROM events'));

  return {
    diamond: (db) => neverFalls('the count in totals', () => diamond(db), trims),
    count: (db) => neverFalls('the count of events', () => count(db), trims),
    accounts: balanced('accounts'),
    replica: balanced('replica'),
    async exposure(db) {
      const [rows, sum] = await numbers(db, 'SELECT count(*), sum(balance) FROM exposure');
      assert(rows === SLOTS && sum === SLOTS * OPENING_BALANCE, `exposure has ${rows} rows that sum to ${sum}`);
    },
    async duplicates(db, random) {
      const [source, sent] = random.pick(Object.entries(feeds.sent));
      const twice = await db.rows(
        'SELECT seq FROM events WHERE source = $1 AND seq > $2 GROUP BY seq HAVING count(*) > 1 LIMIT 3',
        [source, sent - 5000],
      );
      assert(twice.length === 0, `records of the ${source} were loaded twice: ${twice}`);
    },
    async snapshot(db) {
      await db.query('BEGIN ISOLATION LEVEL REPEATABLE READ');
      const [first, derived, second] = [await count(db), await diamond(db), await count(db)];
      await db.query('COMMIT');
      assert(first === second, `one transaction counted ${first} events and then ${second}`);
      assert(derived <= first || trims(), `totals counts ${derived} events, but there are ${first}`);
    },
    async pipes(db) {
      const stopped = await db.rows("SELECT pipe_name, error_message FROM sys.pipes WHERE pipe_status LIKE 'STOPPED%'");
      assert(stopped.length === 0, `a pipe has stopped: ${stopped}`);
    },
  };
}
