// Kills and outages.
import { pause } from './target.mjs';

const KILLS_A_MINUTE = 4;

/** Kills until the time has passed and the count is reached, so a slow machine runs longer and gets no fewer. */
export async function killRepeatedly(target, { minutes, random, signal, tally }) {
  const end = Date.now() + minutes * 60_000;
  for (let round = 0; !signal.aborted && (Date.now() < end || tally.kills < minutes * KILLS_A_MINUTE); round++) {
    // Just after a start, the jobs are working off what piled up.
    const isRecovering = round % 4 === 2;
    await pause(isRecovering ? random.between(0, 1000) : random.between(2000, 20_000), signal);
    await target.kill();
    tally.kills++;
    if (isRecovering) tally.killsInRecovery++;
    if (round % 3 === 0) {
      // The first half of a start only loads code. The second opens the file and replays its log.
      if (await target.killWhileStarting((target.startMs * random.between(50, 99)) / 100)) tally.killsInStart++;
      tally.kills++;
    }
    await target.start();
  }
}

/** Each outage begins, and gives the way to end it. */
export function outagesOf({ kafka, proxy, bank }) {
  const restore = () => {
    proxy.rule = undefined;
  };
  return {
    broker(random) {
      const nodes = random.chance(0.5) ? kafka.nodes : [random.pick(kafka.nodes)];
      const signal = random.pick(['SIGTERM', 'SIGKILL']);
      const stopped = Promise.all(nodes.map((node) => node.stop(signal)));
      return () => stopped.then(() => Promise.all(nodes.map((node) => node.start())));
    },
    postgres() {
      const stopped = bank.postgres.stop('SIGQUIT');
      return () => stopped.then(bank.postgres.start);
    },
    bucket(random) {
      const rule = random.pick([
        undefined,
        () => [503, 'SlowDown'],
        ({ method }) => method !== 'GET' && [500, 'InternalError'],
        () => random.chance(0.3) && 'cut',
      ]);
      if (rule) proxy.rule = rule;
      else proxy.cut();
      return restore;
    },
  };
}

export async function interruptRepeatedly(begin, { random, signal, count }) {
  for (await pause(random.between(3000, 20_000), signal); !signal.aborted; ) {
    const end = begin(random.fork());
    count();
    await pause(random.between(1000, 15_000), signal);
    await end();
    await pause(random.between(15_000, 60_000), signal);
  }
}
