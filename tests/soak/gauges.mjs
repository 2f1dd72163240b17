// Samples from the steady stretch, and whether they stay flat.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { median, report } from '../support/measure.mjs';

/** The most that each may grow, as a late median over an early one. Times are the noisiest. */
const GAUGES = {
  memory: { label: 'resident memory', unit: 'MB', atMost: 1.2 },
  disk: { label: 'data directory', unit: 'MB', atMost: 1.3 },
  read: { label: "a reader's check", unit: 'ms', atMost: 1.5 },
  write: { label: 'a transaction of three writes', unit: 'ms', atMost: 1.5 },
  lag: { label: 'from the topic to the foot of the diamond', unit: 'ms', atMost: 1.5 },
};

/** A staged file or folder may go while it is being counted. */
function bytesAt(path) {
  try {
    const stats = statSync(path);
    const inner = stats.isDirectory() ? readdirSync(path) : [];
    return inner.reduce((sum, name) => sum + bytesAt(join(path, name)), stats.size);
  } catch (error) {
    if (error.code === 'ENOENT') return 0;
    throw error;
  }
}

/** Without `volumes/`, which holds the soak's own input. */
export function directoryMb(path) {
  const names = readdirSync(path).filter((name) => name !== 'volumes');
  return names.reduce((sum, name) => sum + bytesAt(join(path, name)), 0) / 2 ** 20;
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
