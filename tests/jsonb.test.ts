// jsonb where it enters and leaves the server. Its operators and functions are in parity/json.sql.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from './support/penstock.mjs';
import { cleanUp } from './support/processes.mjs';

const WRITTEN = '{"bb":[1,2],  "c":"x,y"}';
const PRINTED = '{"c": "x,y", "bb": [1, 2]}';

let server: Awaited<ReturnType<typeof startPenstock>>;
let client: Awaited<ReturnType<typeof server.connect>>;

beforeAll(async () => {
  server = await startPenstock();
  client = await server.connect();
});
afterAll(cleanUp);

test('a parameter is put in order, and the type outlasts a restart', async () => {
  await client.query('CREATE TABLE sent (body jsonb)');
  await client.query('INSERT INTO sent VALUES ($1)', [WRITTEN]);
  server = await server.restart();
  client = await server.connect();
  const { fields, rows } = await client.text('SELECT body FROM sent WHERE body @> $1 AND body = $2', [
    '{"bb":[2]}',
    WRITTEN,
  ]);
  expect([fields[0].dataTypeID, rows]).toEqual([3802, [[PRINTED]]]);
});

test('its binary form starts with a version', async () => {
  const { rows } = await client.text('SELECT $1::text::jsonb', [WRITTEN], { binary: true });
  expect(String(rows[0][0])).toBe(`\x01${PRINTED}`);
});

test('a load puts it in order, and rejects the record that is not JSON', async () => {
  const folder = server.folder('in');
  folder.put('a.csv', `body\n"${WRITTEN.replaceAll('"', '""')}"\n{broken\n`);
  await client.query(`CREATE EXTERNAL VOLUME inbox LOCATION '${folder.url}'`);
  const sources = [
    'VOLUME inbox USING CSV',
    '(SELECT body::jsonb FROM VOLUME inbox (body text) USING CSV OPTIONS (header = true))',
  ];
  for (const [i, source] of sources.entries()) {
    await client.query(`CREATE TABLE loaded${i} (body jsonb); COPY INTO loaded${i} FROM ${source} ON_ERROR = CONTINUE`);
    expect(await client.rows(`SELECT body FROM loaded${i}`), source).toEqual([[PRINTED]]);
  }
});

test.for(['CSV', 'JSON', 'PARQUET'])('it comes back from a %s file as it went in', async (format) => {
  await client.query(`CREATE VOLUME out_${format}; CREATE TABLE back_${format} (id int, body jsonb)`);
  await client.query(
    `COPY INTO VOLUME out_${format} FROM (SELECT 1 AS id, '${WRITTEN}'::jsonb AS body) FILE_FORMAT = (TYPE = ${format})`,
  );
  await client.query(`COPY INTO back_${format} FROM VOLUME out_${format} USING ${format}`);
  expect(await client.rows(`SELECT body FROM back_${format}`)).toEqual([[PRINTED]]);
});
