import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { tempFolder } from './processes.mjs';

/** The bytes of a Parquet file that holds a query's rows. */
export async function parquet(query) {
  const path = join(tempFolder(), 'rows.parquet');
  const connection = await (await DuckDBInstance.create()).connect();
  await connection.run(`COPY (${query}) TO '${path}'`);
  return readFileSync(path);
}
