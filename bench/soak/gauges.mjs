// Samples from the steady stretch, and whether they stay flat.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { median, report } from '../measure.mjs';

/** The most that each may grow, as a late median over an early one. Times are the noisiest. */
const GAUGES = {
  memory: { label: 'resident memory', unit: 'MB', atMost: 1.2 },
  disk: { label: 'data directory', unit: 'MB', atMost: 1.3 },
  read: { label: "a reader's check", unit: 'ms', atMost: 1.5 },
  write: { label: 'a transaction of three writes', unit: 'ms', atMost: 1.5 },
  lag: { label: 'from the topic to the foot of the diamond', unit: 'ms', atMost: 1.5 },
};

/** Without `volumes/`, which holds the soak's own input. A staged file may go while it is being counted. */
export function directoryMb(path) {
  let bytes = 0;
  for (const entry of readdirSync(path, { recursive: true }).filter((name) => !name.startsWith('volumes')))
    bytes += statSync(join(path, entry), { throwIfNoEntry: false })?.size ?? 0;
  return bytes / 2 ** 20;
}

export class Gauges {
  #samples = [];

  add(gauge, value) {
    this.#samples.push({ gauge, value, time: Date.now() });
  }

  /** Compares the last quarter of a span with the second, as the first is for settling. Gives what was not flat. */
  report(start, end) {
    const quarter = (gauge, index) =>
      median(
        this.#samples
          .filter((each) => each.gauge === gauge && Math.floor((4 * (each.time - start)) / (end - start)) === index)
          .map(({ value }) => value),
      ) ?? Number.NaN;
    return Object.entries(GAUGES).flatMap(([gauge, { label, unit, atMost }]) => {
      const quarters = [0, 1, 2, 3].map((index) => quarter(gauge, index));
      const ratio = quarters[3] / quarters[1];
      report(label, {
        ratio,
        atMost,
        detail: `by quarter: ${quarters.map((each) => each.toFixed(1)).join(', ')} ${unit}`,
      });
      return ratio <= atMost ? [] : [label];
    });
  }
}
