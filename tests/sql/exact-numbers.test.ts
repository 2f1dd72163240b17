// Arithmetic on decimals of every width, against PostgreSQL's with decimals to spare. Single cases are in parity/numbers.sql.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import copyStreams from 'pg-copy-streams';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { seeded } from '../support/random.mjs';
import { startPostgres } from '../support/services.mjs';

/** By column, its type and how many digits that has before and after the point. */
const COLUMNS = {
  plain: ['numeric', 20, 18],
  price: ['numeric(12,2)', 10, 2],
  total: ['numeric(38,2)', 36, 2],
  rate: ['numeric(18,12)', 6, 12],
  fine: ['numeric(30,19)', 11, 19],
  count: ['bigint', 18, 0],
} as const;
const NAMES = Object.keys(COLUMNS);
const ROWS = Number(process.env.EXACT_ROWS ?? 400);

let client;
let postgres;

function randomNumber(random, mostWhole: number, mostScale: number): string {
  const digits = (most: number) => {
    const length = random.chance(0.15) ? most : random.between(0, Math.min(most, random.pick([2, 6, 20])));
    const pool = random.pick(['0123456789', '0123456789', '9', '05', '0001']);
    return Array.from({ length }, () => random.pick(pool)).join('');
  };
  const [whole, fraction] = [digits(mostWhole), digits(mostScale)];
  return `${random.chance(0.3) ? '-' : ''}${whole || 0}${fraction && '.'}${fraction}`;
}

beforeAll(async () => {
  [client, postgres] = await Promise.all([
    startPenstock().then((server) => server.connect()),
    startPostgres().then((server) => server.connect()),
  ]);
  const random = seeded(Number(process.env.EXACT_SEED ?? 1));
  const columns = Object.entries(COLUMNS).flatMap(([name, kind]) =>
    ['a', 'b'].map((side) => [`${name}_${side}`, ...kind] as const),
  );
  const rows = Array.from({ length: ROWS }, (_, id) => [
    id,
    random.between(-30, 60),
    ...columns.map(([, , whole, scale]) => (random.chance(0.02) ? 'NULL' : randomNumber(random, whole, scale))),
  ]);
  for (const each of [client, postgres])
    await each.query(`CREATE TABLE n (id int, times int, ${columns.map(([name, type]) => `${name} ${type}`)});
      INSERT INTO n VALUES ${rows.map((row) => `(${row})`)}`);
});
afterAll(cleanUp);

/** Expects `ours` to be within `margin` of `theirs` in each row where `where` holds and the result has room. */
async function expectSame(ours: string, theirs: string, { where = 'true', margin = '0.00000000000000000050001' } = {}) {
  const fitting = await postgres.rows(
    `SELECT id FROM n WHERE CASE WHEN ${where} THEN coalesce(abs(${theirs}) < 9e18, true) END`,
  );
  expect(fitting.length).toBeGreaterThan(ROWS / 10);
  const rows = await client.rows(`SELECT id, ${ours} FROM n WHERE id IN (${fitting})`);
  expect(rows.length).toBe(fitting.length);
  const wrong = await postgres.rows(
    `SELECT id, answer, ${theirs} FROM n JOIN unnest($1::int[], $2::numeric[]) AS ours (id, answer) USING (id)
      WHERE NOT coalesce(abs(answer - (${theirs})) <= ${margin}, answer IS NULL AND ${theirs} IS NULL) LIMIT 3`,
    [rows.map(([id]) => id), rows.map(([, answer]) => answer)],
  );
  expect(wrong, ours).toEqual([]);
}

describe.for(NAMES)('a %s', (left) => {
  const a = `${left}_a`;
  const others = [
    ...NAMES.filter((name) => name !== 'count' || left !== 'count').map((name) => `${name}_b`),
    '1.19',
    '2.5',
    '3.0',
    '1e-7',
  ];

  test('is multiplied', async () => {
    for (const b of others) await expectSame(`${a} * ${b}`, `${a} * ${b}`);
  });

  test('is divided', async () => {
    for (const b of others) {
      const where = `coalesce(${b} <> 0, true) AND coalesce(abs(${a}) < 1e19 AND abs(${b}) < 1e19, true)`;
      await expectSame(`${a} / ${b}`, `${a}::numeric(99,60) / ${b}`, { where });
      await expectSame(`${a} % ${b}`, `${a} % ${b}`, { where, margin: '0' });
      await expectSame(`div(${a}, ${b})`, `div(${a}, ${b})`, { where, margin: '0' });
    }
    for (const b of ['1.0834567812345678901234567891', 'plain_b']) {
      const where = `coalesce(abs(${b}) BETWEEN 1 AND 1e19 AND abs(${a} / ${b}) < 1e12, true)`;
      await expectSame(`${a} / ${b}`, `${a}::numeric(99,60) / ${b}`, { where, margin: '6e-19' });
    }
  });

  test('is rounded', async () => {
    const where = `coalesce(abs(${a}) < 1e18, true)`;
    for (const places of ['0', '2', '9', '15', '-1', 'times % 7'])
      for (const name of ['round', 'trunc'])
        await expectSame(`${name}(${a}, ${places})`, `${name}(${a}, ${places})`, { where, margin: '0' });
  });

  test('is raised to whole powers', async () => {
    const base = left === 'count' ? `${a}::numeric` : a;
    for (const exponent of ['0', '1', '2', '3', '12', '(-2)', 'times'])
      await expectSame(`power(${base}, ${exponent})`, `power(${a}::numeric(999,200), ${exponent})`, {
        where: `coalesce(abs(${a}) BETWEEN 1e-9 AND 1e19, true) AND coalesce(ln(abs(${a})) * ${exponent} < 30, true)`,
        margin: '1e-18',
      });
  });

  test('is averaged', async () => {
    const window = (value: string) => `avg(${value}) OVER (PARTITION BY id % 7)`;
    const read = (value: string) => `(SELECT id, ${window(value)} AS mean FROM n WHERE abs(${a}) < 1e17)`;
    for (const [each, value] of [
      [client, a],
      [postgres, `${a}::numeric(99,60)`],
    ])
      await each.query(`CREATE TABLE means_${left} AS ${read(value)}`);
    const mean = `(SELECT mean FROM means_${left} m WHERE m.id = n.id)`;
    await expectSame(mean, mean);
  });
});

test('a dynamic table keeps quotients and averages exact', async () => {
  const query = `SELECT id % 5 AS g, avg(count_a) AS mean, sum(price_a / 3) AS thirds, sum(price_a * 1.19 * (1 - times / 100.0)) AS net,
    sum(price_a) / sum(price_b) AS ratio FROM lines GROUP BY 1`;
  await client.query(`CREATE TABLE lines AS SELECT * FROM n WHERE id % 2 = 0;
    CREATE DYNAMIC TABLE kept TARGET_LAG = DOWNSTREAM REFRESH_MODE = INCREMENTAL AS ${query}`);
  await client.query('INSERT INTO lines SELECT * FROM n WHERE id % 2 = 1; DELETE FROM lines WHERE id % 3 = 0');
  await client.query('REFRESH DYNAMIC TABLE kept');
  const { fields, rows } = await client.text('SELECT * FROM kept ORDER BY g');
  expect(fields.slice(1).map(({ dataTypeID }) => dataTypeID)).toEqual([1700, 1700, 1700, 1700]);
  expect(rows).toEqual(await client.rows(`${query} ORDER BY g`));
});

test('a parameter of type numeric keeps its digits', async () => {
  const values = ['1.50', '1e-20', '{1e-20,1}'];
  const { rows } = await client.text('SELECT $1, $2, $3[1]', values, {
    types: Object.assign([1700, 1700, 1231], { getTypeParser: () => String }),
  });
  expect(rows).toEqual([['1.50', '0.00000000000000000001', '0.00000000000000000001']]);
});

describe('a value that a column cannot keep', () => {
  beforeAll(() =>
    client.query(`CREATE TABLE narrow (rate numeric, rates numeric[], price numeric(5,2), count int);
      CREATE TABLE computed AS SELECT price_a, price_a * 2 AS twice, coalesce(price_a, price_b) AS filled FROM n LIMIT 0;
      CREATE TABLE given AS SELECT 0.1234567890123456789::numeric(20,19) AS fine, 1e-25::float8 AS tiny,
        '123456789012345678901.5' AS long, 1000.00 AS large`),
  );

  test.for([
    ['narrow (rate) VALUES (0.1234567890123456789)', 'rate', 'numeric(38,19)'],
    ["narrow (rate) VALUES ('1e-30')", 'rate', 'numeric(38,30)'],
    ['narrow (rate) VALUES (1e20)', 'rate', 'numeric(38,17)'],
    ['narrow (rate) VALUES (1e-300)', 'rate', 'text'],
    ["narrow (rates) VALUES ('{1e-19}')", 'rates', 'numeric(38,19)'],
    ['narrow (rate) SELECT fine FROM given', 'rate', 'numeric(38,19)'],
    ['narrow (rates) SELECT ARRAY[fine] FROM given', 'rates', 'numeric(38,19)'],
    ['narrow (rate) SELECT tiny FROM given', 'rate', 'numeric(38,25)'],
    ['narrow (rate) SELECT tiny::numeric FROM given', 'rate', 'numeric(38,25)'],
    ['computed (filled) VALUES (1.005)', 'filled', 'numeric(38,3)'],
    ['narrow (rate) SELECT long FROM given', 'rate', 'numeric(38,17)'],
    ['narrow (price) VALUES (999.999)', 'price', 'numeric(38,2)'],
    ['narrow (price) SELECT large FROM given', 'price', 'numeric(38,2)'],
    ['narrow (count) SELECT large * 1e7 FROM given', 'count', 'numeric(38,0)'],
    ['computed (twice) VALUES (1.005)', 'twice', 'numeric(38,3)'],
  ])('is refused: %s', async ([insert, column, declaration]) => {
    const { code, message } = await client.failure(`INSERT INTO ${insert}`);
    expect(code).toBe('22003');
    expect(message).toContain(`column "${column}"`);
    expect(message).toContain(`needs ${declaration}`);
  });

  test('is refused by COPY', async () => {
    const copying = client.query(copyStreams.from('COPY narrow (rate) FROM STDIN'));
    await expect(pipeline(Readable.from(['0.1234567890123456789\n']), copying)).rejects.toMatchObject({
      code: '22003',
      detail: expect.stringContaining('column rate'),
      hint: expect.stringContaining('numeric(38,19)'),
    });
  });

  test('is NULL in TRY_CAST, which otherwise casts alike', async () => {
    const casts =
      "TRY_CAST('1e-20' AS numeric), TRY_CAST(1.005::float8 AS numeric(10,2)), TRY_CAST(123.456::real AS numeric), TRY_CAST(1e30::float8 AS numeric)";
    expect(await client.rows(`SELECT ${casts}`)).toEqual([[null, '1.01', '123.456', null]]);
  });

  test('is rounded only to a scale that was declared', async () => {
    expect(await client.value('INSERT INTO narrow (price) VALUES (1.005) RETURNING price')).toBe('1.01');
    expect(await client.value('INSERT INTO computed (price_a) VALUES (1.005) RETURNING price_a')).toBe('1.01');
  });
});

describe('an overflow', () => {
  beforeAll(() =>
    client.query(`CREATE TABLE orders (n int, price numeric(12,2), rate numeric);
      INSERT INTO orders VALUES (2000000000, 9999999999.99, 1e19), (2000000000, 1, 9e19), (1, 1, 9e19);
      CREATE VIEW cubes AS SELECT rate * rate * rate AS cube FROM orders`),
  );

  test.for([
    ['SELECT n - 1, n * 2, price * 2 FROM orders', 'integer out of range in n * 2'],
    ['SELECT price + 1, rate * price FROM orders', 'numeric out of range in rate * price'],
    ['SELECT rate / 0.003 FROM orders', 'numeric out of range in rate / 0.003'],
    ['SELECT power(price, 30) FROM orders', 'numeric out of range in power(price, 30)'],
    ['SELECT sum(rate) FROM orders', 'numeric out of range in sum(rate)'],
    ['SELECT sum(rate) FROM (VALUES (9e19::numeric), (1e19)) t (rate)', 'numeric out of range in sum(rate)'],
    ['SELECT * FROM cubes', 'numeric out of range in (rate * rate) * rate'],
    ['UPDATE orders SET n = n + n', 'integer out of range in n + n'],
    [
      'CREATE DYNAMIC TABLE worth TARGET_LAG = DOWNSTREAM AS SELECT sum(rate * n) AS total FROM orders',
      'numeric out of range in rate * n',
    ],
  ])('names its expression: %s', async ([sql, message]) => {
    expect(await client.failure(sql)).toMatchObject({ code: '22003', message });
  });

  test('is named in the reason for a rejected record', async () => {
    await client.query(`CREATE VOLUME outbox; COPY INTO VOLUME outbox FROM orders FILE_FORMAT = (TYPE = PARQUET);
      CREATE TABLE doubled (n int)`);
    await client.query('COPY INTO doubled FROM (SELECT n * 2 FROM VOLUME outbox USING PARQUET) ON_ERROR = CONTINUE');
    expect(await client.value('SELECT min(reason) FROM sys.rejects')).toContain('integer out of range in n * 2');
  });

  test('of 64 bits is no failure, though a sum of products was small before', async () => {
    const total = 'SELECT sum(price * price) FROM squares';
    await client.query('CREATE TABLE squares (price numeric(12,2)); INSERT INTO squares VALUES (2)');
    for (let i = 0; i < 3; i++) expect(await client.value(total)).toBe('4.0000');
    await client.query('INSERT INTO squares VALUES (9999999999.99)');
    for (let i = 0; i < 3; i++) expect(await client.value(total)).toBe('99999999999800000004.0001');
    const others = 'SELECT max(price * price), min(price * price), count(*) FROM squares WHERE price * price > 1';
    for (const start of ['BEGIN', 'COMMIT']) {
      await client.query(start);
      expect(await client.value(total)).toBe('99999999999800000004.0001');
      expect(await client.rows(others)).toEqual([['99999999999800000000.0001', '4.0000', '2']]);
    }
  });
});
