// A client's transactions on `accounts`, and its own copy of what they must leave.
import assert from 'node:assert/strict';
import { OPENING_BALANCE, SLOTS } from './pipeline.mjs';

export class Ledger {
  /** The number of the last transaction known to have committed. */
  turn = 0;
  #accounts = Array.from({ length: SLOTS }, (_, id) => ({ id, balance: OPENING_BALANCE, turn: 0 }));
  /** What the accounts become if the transaction that got no answer did commit. */
  #inDoubt;

  /** Learns the fate of a transaction that a kill cut off, and checks that no acknowledged one is lost. */
  async settle(db) {
    const stored = Number(await db.value('SELECT max(turn) FROM accounts'));
    if (this.#inDoubt && stored === this.turn + 1) [this.#accounts, this.turn] = [this.#inDoubt, stored];
    this.#inDoubt = undefined;
    assert.equal(stored, this.turn, `the last transaction stored is ${stored}, but ${this.turn} was acknowledged`);
  }

  /** Closes one account, and shares its money between a new one and another. The count and the sum stay the same. */
  async transact(db, random) {
    if (this.#inDoubt) await this.settle(db);
    const [from, step, amount] = [random.between(0, SLOTS - 1), random.between(1, SLOTS - 1), random.between(1, 99)];
    const [to, turn] = [(from + step) % SLOTS, this.turn + 1];
    const [closed, paid] = [this.#accounts[from], this.#accounts[to]];
    const opened = { id: closed.id + SLOTS, balance: closed.balance - amount, turn };
    this.#inDoubt = this.#accounts.with(from, opened).with(to, { ...paid, balance: paid.balance + amount, turn });
    await db.query('BEGIN');
    await db.query('DELETE FROM accounts WHERE id = $1', [closed.id]);
    await db.query('UPDATE accounts SET balance = balance + $1, turn = $2 WHERE id = $3', [amount, turn, paid.id]);
    await db.query('INSERT INTO accounts VALUES ($1, $2, $3)', [opened.id, opened.balance, turn]);
    await db.query('COMMIT');
    [this.#accounts, this.turn, this.#inDoubt] = [this.#inDoubt, turn, undefined];
  }

  /** A query for the rows that `accounts` must hold. */
  get rows() {
    return `VALUES ${this.#accounts.map(({ id, balance, turn }) => `(${id}, ${balance}, ${turn})`)}`;
  }
}
