// The records sent to the three pipes. Each follows from its source and its number, so SQL can say what must be there.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { SLOTS } from './pipeline.mjs';

export const PARTITIONS = 4;
/** A purging pipe keeps a file that had a bad record, so the bucket gets none and must end empty. */
const BAD_EVERY = { topic: 101, folder: 53, bucket: undefined };

const isBad = (source, seq) => seq % BAD_EVERY[source] === 7;

function record(source, seq) {
  const amount = isBad(source, seq) ? `bad-${source}-${seq}` : seq % 997;
  return { source, seq, slot: (seq * 7) % SLOTS, amount, note: `é, №${seq}` };
}

/** Half the bad messages are not even JSON. */
const message = (each) => JSON.stringify(each).slice(0, isBad(each.source, each.seq) && each.seq % 2 ? -3 : undefined);
const csvLine = ({ source, seq, slot, amount, note }) => `${source},${seq},${slot},${amount},"${note}"\n`;

export class Feeds {
  /** By source, the next number, and the lowest that has not been trimmed. */
  sent = { topic: 0, folder: 0, bucket: 0 };
  floor = { topic: 0, folder: 0, bucket: 0 };
  #files = [];

  constructor({ append, folder, s3 }) {
    Object.assign(this, { append, folder, s3 });
  }

  #next(source, count) {
    return Array.from({ length: count }, () => record(source, this.sent[source]++));
  }

  async toTopic(random) {
    await this.append(random.between(0, PARTITIONS - 1), this.#next('topic', random.between(20, 80)).map(message));
  }

  toFolder(random) {
    const records = this.#next('folder', random.between(20, 200));
    const name = `${records[0].seq}.csv`;
    this.folder.put(name, `source,seq,slot,amount,note\n${records.map(csvLine).join('')}`);
    this.#files.push({ name, end: this.sent.folder });
  }

  async toBucket(random) {
    const records = this.#next('bucket', random.between(20, 200));
    await this.s3.put(`inbox/${records[0].seq}.json`, records.map(message).join('\n'));
  }

  /** Deletes the rows and files below `marks`, an earlier copy of `sent`. */
  async trim(db, marks) {
    this.floor = marks;
    const old = Object.entries(marks).map(([source, seq]) => `(source = '${source}' AND seq < ${seq})`);
    await db.query(`DELETE FROM events WHERE ${old.join(' OR ')}`);
    while (this.#files[0]?.end <= marks.folder) rmSync(join(this.folder.path, this.#files.shift().name));
  }

  #numbers(bad) {
    const ranges = Object.entries(this.sent).map(([source, end]) => {
      const test = BAD_EVERY[source] ? `range % ${BAD_EVERY[source]} = 7` : 'false';
      return `SELECT '${source}' AS source, range AS seq FROM range(${this.floor[source]}, ${end}) WHERE (${test}) = ${bad}`;
    });
    return `(${ranges.join(' UNION ALL ')})`;
  }

  /** A query for the rows that `events` must hold. */
  get goodRecords() {
    return `SELECT source, seq, seq * 7 % ${SLOTS}, seq % 997, 'é, №' || seq FROM ${this.#numbers(false)}`;
  }

  /** A query for the mark that each bad record carries. */
  get badMarks() {
    return `SELECT 'bad-' || source || '-' || seq FROM ${this.#numbers(true)}`;
  }
}
