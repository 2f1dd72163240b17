// Runs every benchmark, or those named: npm run bench -- refresh

import { cpus } from 'node:os';
import { cleanUp } from '../tests/support/processes.mjs';
import { streams, writes } from './changes.mjs';
import { clickhouse } from './clickhouse.mjs';
import { crowd, indexes, queries, smallStatements, transfer } from './clients.mjs';
import { files, large } from './files.mjs';
import { growth } from './growth.mjs';
import { iceberg } from './iceberg.mjs';
import { kafka } from './kafka.mjs';
import { idle, lag } from './lag.mjs';
import { manyTables } from './many-tables.mjs';
import { mirror } from './mirror.mjs';
import { nexmark } from './nexmark/compare.mjs';
import { numbers } from './numbers.mjs';
import { auto, postgres, refresh, scale, tpch } from './refresh.mjs';
import { besideRelease, lookups } from './small-changes.mjs';
import { trino } from './trino.mjs';

const BENCHMARKS = {
  refresh,
  postgres,
  tpch,
  auto,
  scale,
  release: besideRelease,
  lookups,
  lag,
  many: manyTables,
  idle,
  kafka,
  mirror,
  files,
  large,
  transfer,
  queries,
  indexes,
  numbers,
  crowd,
  small: smallStatements,
  growth,
  streams,
  writes,
  iceberg,
  trino,
  clickhouse,
  nexmark,
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". Choose from: ${Object.keys(BENCHMARKS).join(', ')}.`);
  process.exit(1);
}

console.log(`${cpus().length} cores (${cpus()[0].model}), Node ${process.versions.node}. Times are medians.`);
for (const name of names) await BENCHMARKS[name]().finally(cleanUp);
