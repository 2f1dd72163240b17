// The two stretches of a soak: the same traffic, first under faults and then left in peace.
import assert from 'node:assert/strict';
import { setMaxListeners } from 'node:events';
import { residentMb, timed } from '../support/measure.mjs';
import { interruptRepeatedly, killRepeatedly, outagesOf } from './faults.mjs';
import { directoryMb, Gauges } from './gauges.mjs';
import { invariants } from './invariants.mjs';
import { shortenRetention } from './pipeline.mjs';
import { pause } from './target.mjs';

const READERS = 20;
/** In the steady stretch, both how long a row lives and how long its history is kept. */
const KEPT_SECONDS = 30;
const TRIM_SECONDS = 5;

/** Runs the traffic, and the loops that `more` adds, for as long as `main` takes. */
async function underTraffic({ target, feeds, ledger, bank, proxy, random, tally, failed }, { main, more, gauges }) {
  const done = new AbortController();
  const signal = AbortSignal.any([done.signal, failed]);
  setMaxListeners(0, signal);
  const paced = (ms, step) => {
    const own = random.fork();
    return async (db) => {
      await step(own, db);
      await pause(own.between(ms / 2, ms * 1.5), signal);
    };
  };
  const every = async (ms, step) => {
    for (const turn = paced(ms, step); !signal.aborted; ) await turn();
  };
  const client = (ms, step) => target.repeat(signal, paced(ms, step));
  const measured = (gauge, work) => timed(work).then((ms) => gauges?.add(gauge, ms));
  const checks = [...Object.values(invariants(feeds)), (db) => bank.check(db)];
  const reader = () =>
    client(2000, async (own, db) => {
      await measured('read', () => own.pick(checks)(db, own));
      tally.checks++;
    });
  const loops = [
    every(250, (own) => feeds.toTopic(own)),
    every(2000, (own) => feeds.toFolder(own)),
    every(2000, (own) => feeds.toBucket(own)),
    every(500, (own) => bank.transact(own)),
    every(10_000, () => proxy.requests.splice(0)),
    client(1000, (own, db) => measured('write', () => ledger.transact(db, own))),
    ...Array.from({ length: READERS }, reader),
    ...more({ signal, every, client }),
    main(signal).finally(() => done.abort()),
  ];
  await Promise.all(loops.map((loop) => loop.catch(target.fail)));
  failed.throwIfAborted();
}

export function underFaults(rig, minutes) {
  const { target, random, tally } = rig;
  return underTraffic(rig, {
    main: (signal) => killRepeatedly(target, { minutes, random: random.fork(), signal, tally }),
    more: ({ signal }) =>
      Object.entries(outagesOf(rig)).map(([name, begin]) =>
        interruptRepeatedly(begin, { random: random.fork(), signal, count: () => tally.outages[name]++ }),
      ),
  });
}

/** Gives the names of what did not stay flat. */
export async function steadily(rig, minutes) {
  const { target, feeds } = rig;
  const [gauges, marks, start] = [new Gauges(), [], Date.now()];
  const db = await target.connect();
  await shortenRetention(db, KEPT_SECONDS);
  await db.end();

  async function trim(_, db) {
    marks.push({ ...feeds.sent });
    if (marks.length > KEPT_SECONDS / TRIM_SECONDS) await feeds.trim(db, marks.shift());
  }
  async function lag(db, signal) {
    const [wanted, began] = [feeds.sent.topic, Date.now()];
    while (!signal.aborted && Number(await db.value('SELECT newest FROM totals')) < wanted) {
      assert(Date.now() - began < KEPT_SECONDS * 1000, `the diamond is more than ${KEPT_SECONDS} s behind`);
      await pause(100);
    }
    gauges.add('lag', Date.now() - began);
  }
  function sample() {
    gauges.add('memory', residentMb(target.server.child));
    gauges.add('disk', directoryMb(target.server.dataDir));
  }

  await underTraffic(rig, {
    gauges,
    main: (signal) => pause(minutes * 60_000, signal),
    more: ({ signal, every, client }) => [
      client(TRIM_SECONDS * 1000, trim),
      client(1500, (_, db) => lag(db, signal)),
      every(1000, sample),
    ],
  });
  return gauges.report(start, Date.now());
}
