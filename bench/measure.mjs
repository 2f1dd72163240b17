import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { tempFolder } from '../tests/support/processes.mjs';

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** A DuckDB file with its default settings. `run` executes a statement to its end and drops the result. */
export async function bareDuckDb() {
  const instance = await DuckDBInstance.create(join(tempFolder(), 'bare.duckdb'));
  const connection = await instance.connect();
  return {
    run: async (sql) => (await connection.run(sql)).closeSync(),
    close() {
      connection.closeSync();
      instance.closeSync();
    },
  };
}

/** Prints a measured ratio beside its target, which is a floor unless `atMost` is given. */
export function report(name, { ratio, atLeast, atMost, detail }) {
  const met = atMost === undefined ? ratio >= atLeast : ratio <= atMost;
  const target = atMost === undefined ? `>= ${atLeast}` : `<= ${atMost}`;
  console.log(
    `${name.padEnd(52)} ${ratio.toFixed(2).padStart(7)}x  ${target.padEnd(7)} ${met ? 'met   ' : 'MISSED'}  ${detail}`,
  );
}
