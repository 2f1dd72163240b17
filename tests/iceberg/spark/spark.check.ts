// Spark as an outside reader, set up as docs/iceberg.md shows. `npm run test:spark` runs this.
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { withoutCredentials } from '../../support/clouds.mjs';
import { startPenstock } from '../../support/penstock.mjs';
import { cleanUp, launch, tempFolder } from '../../support/processes.mjs';
import { startS3 } from '../../support/services.mjs';
import { installSpark } from './install.mjs';

let [db, spark, lines] = [];
beforeAll(async () => {
  const { python, jars } = installSpark();
  const [server, s3] = await Promise.all([
    startPenstock({ env: { ...withoutCredentials(), PENSTOCK_PASSWORD: 'sesame' } }),
    startS3(),
  ]);
  db = await server.connect({ password: 'sesame' });
  await db.query(`CREATE STORAGE CONNECTION lake ${s3.connection};
    CREATE EXTERNAL VOLUME lake LOCATION 's3://lake/tables/' USING CONNECTION lake; CREATE USER spark PASSWORD 'its-own'`);
  for (const [name, location] of Object.entries({ in_folder: '', in_bucket: "LOCATION '@lake/trips'" }))
    await db.query(`CREATE TABLE ${name} (id bigint PRIMARY KEY, day date, fare numeric(12,2), note text)
      USING ICEBERG PARTITIONED BY (month(day), bucket(3, id)) ${location}; GRANT SELECT ON ${name} TO spark`);
  const keys = { AWS_ACCESS_KEY_ID: s3.keyId, AWS_SECRET_ACCESS_KEY: s3.secret };
  spark = launch(
    python,
    [join(import.meta.dirname, 'with_spark.py'), jars, `${server.http}/iceberg`, 'spark:its-own'],
    {
      stdio: 'pipe',
      cwd: tempFolder(),
      env: { ...withoutCredentials(), ...keys, SPARK_LOCAL_IP: '127.0.0.1', PYSPARK_PYTHON: python },
    },
  );
  lines = createInterface(spark.process.stdout)[Symbol.asyncIterator]();
});
afterAll(cleanUp);

/** Spark's rows, as text. */
async function ask(query) {
  spark.process.stdin.write(`${JSON.stringify(query)}\n`);
  const { rows, error } = JSON.parse((await lines.next()).value ?? JSON.stringify({ error: spark.output }));
  if (error) throw new Error(error);
  return rows;
}

describe.for(['in_folder', 'in_bucket'])('the table %s', (name) => {
  const theirs = `penstock.public.${name}`;
  async function agrees(more = '', ours = more) {
    await db.query(`ALTER TABLE ${name} PUBLISH`);
    const rows = await ask(`SELECT * FROM ${theirs} ${more} ORDER BY id`);
    expect(rows).toEqual(await db.rows(`SELECT * FROM ${name} ${ours} ORDER BY id`));
    return rows.length;
  }

  test('is read after each kind of change', async () => {
    expect(await agrees()).toBe(0);
    await db.query(`INSERT INTO ${name}
      SELECT i, date '2026-01-01' + (i % 80)::int, i * 1.25, nullif('né ' || i % 7, 'né 0') FROM range(3000) r(i)`);
    expect(await agrees()).toBe(3000);
    await db.query(`UPDATE ${name} SET fare = -1 WHERE id % 90 = 0; DELETE FROM ${name} WHERE id < 10`);
    expect(await agrees()).toBe(2990);
    expect(await ask(`SELECT count(*) > 0 FROM ${theirs}.delete_files`)).toEqual([['true']]);
    expect(await agrees('WHERE id = 77')).toBe(1);
    expect(await agrees("WHERE day = date '2026-02-03'")).toBeGreaterThan(0);
    await db.query(`ALTER TABLE ${name} ADD COLUMN n int; ALTER TABLE ${name} RENAME COLUMN note TO remark`);
    await agrees();
    await db.query(`OPTIMIZE TABLE ${name}`);
    expect(await agrees()).toBe(2990);
  });

  test('is read at a branch and at an old snapshot', async () => {
    const snapshot = await ask(`SELECT snapshot_id FROM ${theirs}.refs WHERE name = 'main'`);
    await db.query(`CREATE BRANCH ${name}; DELETE FROM ${name} AT BRANCH ${name} WHERE id = 77`);
    await db.query(`DELETE FROM ${name} WHERE id > 2000`);
    expect(await agrees(`VERSION AS OF '${name}'`, `AT BRANCH ${name}`)).toBe(2989);
    expect(await agrees(`VERSION AS OF ${snapshot}`, `AT SNAPSHOT '${snapshot}'`)).toBe(2990);
  });
});

test('each type keeps its value', async () => {
  await db.query(`CREATE TABLE kinds (a smallint, b boolean, c float8, d timestamp, e timestamptz, f uuid, g bytea, h int[],
      i jsonb, j numeric(38,10)) USING ICEBERG; GRANT SELECT ON kinds TO spark;
    INSERT INTO kinds VALUES (-3, true, 0.5, '2026-03-01 08:00:00.123456', '2026-03-01 08:00+02',
      '0f8fad5b-d9cb-469f-a165-70867728950e', 'abc', ARRAY[1, NULL], '[1]', '1234567890123456789012345678.0123456789')`);
  await db.query('ALTER TABLE kinds PUBLISH');
  expect(await ask('SELECT * FROM penstock.public.kinds')).toEqual([
    [
      ...['-3', 'true', '0.5', '2026-03-01 08:00:00.123456', '2026-03-01 06:00:00'],
      ...['0f8fad5b-d9cb-469f-a165-70867728950e', 'abc', '[1, null]', '[1]', '1234567890123456789012345678.0123456789'],
    ],
  ]);
});
