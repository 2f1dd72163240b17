// A value loads exactly, or is rejected with its cause: at any depth, in any format, and in a column that was inferred.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parquet } from '../support/parquet.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

let db;
let folder;
beforeAll(async () => {
  const server = await startPenstock();
  db = await server.connect();
  folder = server.folder('in');
  await db.query(`CREATE EXTERNAL VOLUME v LOCATION '${folder.url}'`);
});
afterAll(cleanUp);

const scan = (format) => `VOLUME v USING ${format} FILES ('f')`;
const types = async () => Object.fromEntries((await db.rows('DESC t')).map(([name, type]) => [name, type]));
const reason = (text) => expect.stringContaining(text);
/** Written by pyarrow, in types that DuckDB cannot write. See parquet/make.py. */
const sample = (name) => readFileSync(join(import.meta.dirname, 'parquet', `${name}.parquet`));

/** Loads a file into `t`, and gives for each record in turn its value of `v`, or why it was rejected. */
async function outcomes(contents, format, shown = 'v') {
  folder.put('f', await contents);
  await db.query(`TRUNCATE t; COPY INTO t FROM ${scan(format)} ON_ERROR = CONTINUE`);
  const rejects = await db.rows("SELECT row_number, error FROM TABLE(copy_errors('t'))");
  const rows = await db.rows(`SELECT id, ${shown} FROM t`);
  return [...rows, ...rejects].sort((a, b) => a[0] - b[0]).map(([, outcome]) => outcome);
}

const declared = (type) => db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v ${type})`);
const asJson = (values) => values.map((value, i) => `{"id":${i + 1},"v":${value}}\n`).join('');
const asCsv = (values, separator = ',') =>
  `id${separator}v\n${values.map((value, i) => `${i + 1}${separator}${value}\n`).join('')}`;

describe('JSON', () => {
  test.for([
    [
      'text',
      {
        '1.10': '1.10',
        '1e2': '1e2',
        '-0': '-0',
        '0.0000001': '0.0000001',
        '[1.50, "2.0"]': '[1.50,"2.0"]',
        '"1.10"': '1.10',
      },
    ],
    ['json', { '{"a":1.10,"b":[1E+2]}': '{"a":1.10,"b":[1E+2]}', '12345678901234567.89': '12345678901234567.89' }],
    ['bigint', { '1e2': '100', '1.0': '1', '1.00000000000000000001': reason('"1.00000000000000000001"') }],
    [
      'numeric(38,9)[]',
      {
        '[1234567890.123456789, null]': '{1234567890.123456789,NULL}',
        '[1,"x"]': reason('"x" is not valid for numeric'),
      },
    ],
    [
      'numeric[]',
      {
        '[0.1234567891]': '{0.1234567891}',
        '[1e-19]': reason('"1e-19" is not valid for numeric; the column cannot keep it: declare it numeric(38,19)'),
      },
    ],
    ['text[]', { '[1.10, "a", {"b":2.50}]': '{1.10,a,"{\\"b\\":2.50}"}', '"a"': reason('it is not a JSON array') }],
    ['int[]', { '[1.00000000000000000001]': reason('is not valid for integer'), '[1.0]': '{1}' }],
    [
      'struct<a: int, b: text>',
      {
        '{"A":1,"b":2.50,"c":null}': '{"a":1,"b":"2.50"}',
        '{"a":1,"c":2}': reason('the struct has no field "c"'),
        '{"a":1,"A":2}': reason('a field is given twice'),
      },
    ],
    ['map<int, text>', { '{"1":1.10}': '{"1":"1.10"}', '{"1":"a","01":"b"}': reason('a key is given twice') }],
    [
      'timestamp',
      {
        '"25/03/2026"': '2026-03-25 00:00:00',
        '"25 Mar 2026"': '2026-03-25 00:00:00',
        '"03/04/2026 10:00"': '2026-04-03 10:00:00',
      },
    ],
    [
      'interval',
      { '"01:00:00 2 days"': '2 days 01:00:00', 90000: reason('a number has no unit'), '"90 seconds"': '00:01:30' },
    ],
    ['double precision', { '"1e-400"': reason('invalid input'), 0: '0', '0.5': '0.5' }],
  ])('into %s', async ([type, cases]) => {
    await declared(type);
    expect(await outcomes(asJson(Object.keys(cases)), 'JSON')).toEqual(Object.values(cases));
  });

  test('a decimal keeps every digit at any depth, also from a CSV cell', async () => {
    await declared('struct<l: array<map<string, numeric(38,9)>>>');
    const [value, shown] = ['{"l":[{"k":1234567890.123456789}]}', "v.l[1]['k']"];
    expect(await outcomes(asJson([value]), 'JSON', shown)).toEqual(['1234567890.123456789']);
    expect(await outcomes(asCsv([`"${value.replaceAll('"', '""')}"`]), 'CSV', shown)).toEqual(['1234567890.123456789']);
  });

  test('counts since 1970 have one unit for a column, and for each part of a nested one', async () => {
    await declared('timestamp');
    const [ms, early] = ['1772442000000', '5097600000'];
    const refused = reason(
      "the column's other values count in ms; for a count since 1970, give OPTIONS (timestampUnit",
    );
    expect(await outcomes(asJson([ms, early]), 'JSON')).toEqual(['2026-03-02 09:00:00', refused]);
    expect(await outcomes(asJson([early, ms]), 'JSON')).toEqual([refused, '2026-03-02 09:00:00']);
    expect(await outcomes(asJson([ms, early]), "JSON OPTIONS (timestampUnit = 'ms')")).toEqual([
      '2026-03-02 09:00:00',
      '1970-03-01 00:00:00',
    ]);
    await declared('struct<s: timestamp, ms: timestamp[]>');
    const values = [`{"s":1772442000,"ms":[${ms}]}`, `{"ms":[${ms},${early}]}`];
    expect(await outcomes(asJson(values), 'JSON', "concat_ws(' ', v.s, v.ms[1])")).toEqual([
      '2026-03-02 09:00:00 2026-03-02 09:00:00',
      refused,
    ]);
  });
});

test('an interval loads whole, or not at all', async () => {
  const loaded = {
    '1 year 2 mons -3 days +04:05:06.5': '1 year 2 mons -3 days +04:05:06.5',
    '-1 years -2 mons +3 days -04:05:06': '-1 years -2 mons +3 days -04:05:06',
    '@ 1 day ago': '-1 days',
    '@ 1 mon -3 days 4 hours 6.5 secs ago': '-1 mons +3 days -04:00:06.5',
    '1 day 01:00:00 ago': '-1 days -01:00:00',
    '01:00:00.000001 2 days AGO': '-2 days -01:00:00.000001',
    '-00:30:00 +2 days': '2 days -00:30:00',
    '100:30': '100:30:00',
  };
  const rejected = [
    '01:00:00 PM',
    '01:00:00 junk',
    '01:00:00Z',
    '01:00:00-02:00:00',
    '01:00:00 -02',
    '01:00:00 2 days junk',
    '1 day 01:00:00 02:00:00',
    '1:02:03:04',
    '01:00:00.5.5',
    '5-01:00:00 2 days',
  ];
  await declared('interval');
  expect(await outcomes(asCsv([...Object.keys(loaded), ...rejected]), 'CSV')).toEqual([
    ...Object.values(loaded),
    ...rejected.map((text) => reason(`invalid input for type interval: "${text}"`)),
  ]);
});

describe('what only the engine takes for JSON', () => {
  const lax = reason('JSON has no NaN, Infinity or trailing comma');

  test.for(['json', 'jsonb'])('is rejected by %s', async (type) => {
    await declared(type);
    const bad = ['NaN', '[NaN]', '{"a":-Infinity}', '[1.50,"\\\\",inf]'];
    const good = ['"NaN"', '["\\"Infinity,]"]', '[null]', 'false'];
    expect(await outcomes(asJson([...bad, ...good]), 'JSON')).toEqual([...bad.map(() => lax), ...good]);
    expect(await outcomes(asCsv(['nan', '"[1, ]"', '[1]']), 'CSV')).toEqual([lax, lax, '[1]']);
    expect(await outcomes(parquet("SELECT 1 AS id, ['nan'::double] AS v"), 'PARQUET')).toEqual([lax]);
    await declared(`${type}[]`);
    expect(await outcomes(asJson(['[[NaN]]']), 'JSON')).toEqual([lax]);
  });

  test.for(['[NaN]', 'NaN'])('is inferred as text: %s', async (value) => {
    folder.put('f', asJson(['[1]', value]));
    await db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t AS FROM ${scan('JSON')}`);
    expect(await types()).toMatchObject({ v: 'text' });
    expect(await db.rows('SELECT v FROM t ORDER BY id')).toEqual([['[1]'], [value]]);
  });
});

describe('CSV', () => {
  test('an inferred number that reads two ways names the option that settles it', async () => {
    folder.put('f', 'a;b\nx;1.234\ny;2.500\n');
    await db.query('DROP TABLE IF EXISTS t');
    expect((await db.failure(`CREATE TABLE t AS FROM ${scan('CSV')}`)).message).toContain('decimalSeparator');
    const under = (mark) => db.rows(`SELECT b FROM ${scan(`CSV OPTIONS (decimalSeparator = '${mark}')`)} ORDER BY a`);
    expect(await under('.')).toEqual([['1.234'], ['2.5']]);
    expect(await under(',')).toEqual([['1234'], ['2500']]);
  });

  test.for(['\ufeff', ''])('the sep= line of a joined export is no row %#', async (mark) => {
    await db.query('DROP TABLE IF EXISTS t; CREATE TABLE t (id text, v text)');
    const joined = [1, 2].map((id) => `${mark}sep=;\r\nid;v\r\n${id};a\r\n`).join('');
    expect(await outcomes(joined, 'CSV')).toEqual(['a', 'a']);
  });

  test('a zone in a timestamp_ns is applied', async () => {
    await declared('timestamp_ns');
    const values = ['09:00:00.123456789', '11:00:00.123456789+02', '01:00:00.1234567 PST'];
    expect(await outcomes(asCsv(values.map((time) => `2026-03-02 ${time}`)), 'CSV', 'epoch_ns(v)')).toEqual([
      '1772442000123456789',
      '1772442000123456789',
      '1772442000123456700',
    ]);
    const inParis = "CSV OPTIONS (timeZone = 'Europe/Paris')";
    expect(await outcomes(asCsv(['2026-03-02 10:00:00.123456789', '2500-01-01']), inParis, 'epoch_ns(v)')).toEqual([
      '1772442000123456789',
      reason('invalid input'),
    ]);
    const stated = "CSV OPTIONS (timestampFormat = 'DD.MM.YYYY HH24:MI')";
    expect(await outcomes(asCsv(['02.03.2026 09:00']), stated, 'epoch_ns(v)')).toEqual(['1772442000000000000']);
  });

  test.for(['timestamp', 'timestamptz'])('a zone in a %s means what it means to a cast', async (type) => {
    const hours = {
      BST: '08',
      AST: '13',
      PST: '17',
      PDT: '16',
      EDT: '13',
      CEST: '07',
      UTC: '09',
      '-0800': '17',
      '+02:00': '07',
    };
    await declared(type);
    const values = [...Object.keys(hours), 'Europe/London', 'XYZ'].map((zone) => `2026-07-02 09:00:00.000 ${zone}`);
    expect(await outcomes(asCsv(values), 'CSV', "to_char(v, 'HH24')")).toEqual([
      ...Object.values(hours),
      '08',
      reason('its zone may be unknown'),
    ]);
    const stated = `CSV OPTIONS (timestampFormat = 'DD.MM.YYYY HH24:MI TZD')`;
    expect(
      await outcomes(asCsv(['02.07.2026 09:00 BST', '02.07.2026 09:00 Asia/Tokyo']), stated, "to_char(v, 'HH24')"),
    ).toEqual(['08', '00']);
  });

  const unclear = reason('decimalSeparator');
  test.for([
    ['numeric(14,2)', ';', ['1.234', '12.500'], [unclear, unclear]],
    ['int', ';', ['1.234', '12.000', '7'], [unclear, unclear, '7']],
    ['double precision', ';', ['1.234', '0.5'], ['1.234', '0.5']],
    ['int', ';', ['1.234', '1.234.567'], ['1234', '1234567']],
    ['numeric(14,2)', '\t', ['1.234'], [unclear]],
    ['numeric(14,3)', '\t', ['1.234'], ['1.234']],
    ['numeric(14,3)', ',', ['1.234'], ['1.234']],
    ['numeric(14,3)', ';', ['1.5', '2,5', '1.234'], ['1.500', unclear, unclear]],
  ])('%s between %j: %j', async ([type, separator, values, expected]) => {
    await declared(type);
    expect(await outcomes(asCsv(values, separator), 'CSV')).toEqual(expected);
  });

  test('the evidence for a reading counts wherever it lies in the file', async () => {
    const many = (value) => Array(5000).fill(value);
    const distinct = async (values, separator) => [...new Set(await outcomes(asCsv(values, separator), 'CSV'))];
    await declared('date');
    expect(await distinct([...many('03/04/2026'), '03/25/2026'])).toEqual(['2026-03-04', '2026-03-25']);
    expect(await distinct(['25/03/2026', ...many('03/04/2026'), '03/25/2026'])).toEqual(
      Array(2).fill(reason('do not keep to one order')),
    );
    expect(await db.value('SELECT count(*) FROM t')).toBe('0');
    await declared('numeric(10,3)');
    expect(await distinct([...many('1.234'), '1.204,5'], ';')).toEqual(['1234.000', '1204.500']);
  });

  test.for([
    ['$1,234.50', '$', '1234.50'],
    ['($45.00)', '$', '-45.00'],
    ['1.234,50 €', '€', '1234.50'],
  ])('the reject of %s names its sign, and shows a transform that works', async ([value, sign, loaded]) => {
    await declared('numeric(10,2)');
    const [advice] = await outcomes(asCsv([`"${value}"`]), 'CSV');
    expect(advice).toContain(`the sign ${sign}`);
    const [transform] = /translate\(.*\)$/.exec(advice);
    await db.query(
      `COPY INTO t FROM (SELECT id, ${transform} FROM VOLUME v (id, field) USING CSV OPTIONS (header = true) FILES ('f'))`,
    );
    expect(await db.value('SELECT v FROM t')).toBe(loaded);
  });
});

describe('Parquet', () => {
  test.for(['wide-decimal', 'wide-decimal-list'])('%s is refused unless a double is asked for', async (name) => {
    const list = name.endsWith('list') ? '[]' : '';
    folder.put('f', sample(name));
    await declared(`numeric(38,2)${list}`);
    for (const sql of [`COPY INTO t FROM ${scan('PARQUET')}`, `FROM ${scan('PARQUET')}`])
      expect((await db.failure(sql)).message).toContain('column "v" of the file has a decimal of more than 38 digits');
    await db.query(`COPY INTO t (id) FROM ${scan('PARQUET')}`);
    await declared(`double precision${list}`);
    expect((await db.query(`COPY INTO t FROM ${scan('PARQUET')}`)).rowCount).toBe(1);
  });

  test('a duration is no count of seconds', async () => {
    await declared('interval');
    expect(await outcomes(sample('duration'), 'PARQUET')).toEqual([reason('to_milliseconds(field)')]);
    await db.query(`COPY INTO t FROM (SELECT id, to_milliseconds(v) FROM ${scan('PARQUET')})`);
    expect(await db.value('SELECT v FROM t')).toBe('00:01:30');
  });

  test("pandas's timestamps and a geometry load, or are left out", async () => {
    await db.query(
      'DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v timestamptz, nested struct<at: timestamptz>, shape text)',
    );
    expect(await outcomes(sample('foreign-types'), 'PARQUET', "concat_ws(' ', v, nested.at, shape)")).toEqual([
      '2026-03-02 09:00:00.123456+00 2026-03-02 09:00:00.123456+00 POINT (1 2)',
    ]);
    await db.query(`COPY INTO t (id) FROM ${scan('PARQUET')}; DROP TABLE t; CREATE TABLE t AS FROM ${scan('PARQUET')}`);
    expect(await types()).toMatchObject({ v: 'timestamp with time zone', shape: 'text' });
  });

  test.for(['timestamp', 'timestamptz'])('nanoseconds with a zone are cut for a declared %s', async (type) => {
    await db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v ${type}, nested ${type}[])`);
    for (const shown of ['v', 'nested[1]'])
      expect(await outcomes(sample('nanoseconds'), 'PARQUET', `epoch_us(${shown})`)).toEqual([
        '1772442000123456',
        '-1',
        null,
      ]);
  });

  test('nanoseconds with a zone are kept by an inferred column, or rejected', async () => {
    const inferFrom = (name) => {
      folder.put('f', sample(name));
      return db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT * FROM ${scan('PARQUET')}`);
    };
    await inferFrom('nanoseconds');
    expect(await db.rows('SELECT epoch_ns(v), epoch_ns(nested[1]) FROM t ORDER BY id')).toEqual(
      ['1772442000123456789', '-1', null].map((count) => [count, count]),
    );
    await inferFrom('foreign-types');
    await db.query('ALTER TABLE t DROP COLUMN nested; ALTER TABLE t DROP COLUMN shape');
    const refused = reason('keeps microseconds');
    expect(await outcomes(sample('nanoseconds'), 'PARQUET')).toEqual([refused, refused, null]);
  });

  test('a file loads if its folder gives the only column', async () => {
    folder.put('id=1/f', await parquet("SELECT 'a' AS v"));
    await db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (id int); ALTER TABLE t SET PROPERTIES ('schema_evolution' = 'true');
      COPY INTO t FROM VOLUME v USING PARQUET FILES ('id=1/f')`);
    expect(await db.rows('SELECT id, v FROM t')).toEqual([['1', 'a']]);
  });

  test('bytes and floats in a list keep their values in another type', async () => {
    await declared('struct<b: bytea, f: numeric(12,10), more: int>');
    const file = parquet("SELECT 1 AS id, {'b': '\\xFF\\x00'::blob, 'f': 0.1::float} AS v");
    expect(await outcomes(file, 'PARQUET', "concat_ws(' ', hex(v.b), v.f)")).toEqual(['FF00 0.1000000000']);
  });
});

describe.each(['inference', 'evolution'])('a column typed by %s', (way) => {
  async function typedBy(contents, format) {
    folder.put('f', await contents);
    await db.query(
      way === 'inference'
        ? `DROP TABLE IF EXISTS t; CREATE TABLE t AS FROM ${scan(format)}`
        : `DROP TABLE IF EXISTS t; CREATE TABLE t (id int); ALTER TABLE t SET PROPERTIES ('schema_evolution' = 'true'); COPY INTO t FROM ${scan(format)}`,
    );
  }
  const inferred = reason('only inferred');
  const one = (value) => parquet(`SELECT 1 AS id, ${value} AS v`);

  test.for([
    ['CSV', asCsv(['10001']), asCsv(['02134', '+4420', '7']), [inferred, inferred, '7']],
    [
      'CSV',
      asCsv(['1.5']),
      asCsv(['9007199254740993', '0.12345678901234567891', '01.5', '2.50']),
      [inferred, inferred, inferred, '2.5'],
    ],
    [
      'JSON',
      asJson(['1.5']),
      asJson(['9007199254740993', '0.12345678901234567891', '0.1']),
      [inferred, inferred, '0.1'],
    ],
    ['CSV', asCsv(['true']), asCsv(['N', 'FALSE']), [inferred, 'f']],
    ['CSV', asCsv(['2026-01-01 10:00']), asCsv(['2026-01-01 10:00:00.123456789']), [inferred]],
    ['PARQUET', one('1.25::decimal(10,2)'), one('1.2345'), [inferred]],
    ['PARQUET', one('[1.25::decimal(10,2)]'), one('[1.2345]'), [inferred]],
    ['PARQUET', one('1.5::float'), one('0.123456789::double'), [inferred]],
    ['PARQUET', one("{'a': 1}"), one("{'a': 1, 'b': 2}"), [reason('the struct has no field "b"')]],
  ])('alters no later value: %s %#', async ([format, first, later, expected]) => {
    await typedBy(first, format);
    expect(await outcomes(later, format)).toEqual(expected);
  });

  test('takes what its type takes, once that is declared', async () => {
    await typedBy(asCsv(['10001']), 'CSV');
    await db.query('ALTER TABLE t ALTER COLUMN v TYPE bigint');
    expect(await outcomes(asCsv(['02134']), 'CSV')).toEqual(['2134']);
  });

  test('keeps every digit, and reads the dates and numbers that a typed load reads', async () => {
    await typedBy(
      '{"id":1,"dec":12345678901234567.89,"fine":0.12345678901234567891,"day":"25/03/2026","open":"03/04/2026","named":"25 Mar 2026","at":"2026-03-02 09:00:00.000 -0800"}',
      'JSON',
    );
    expect(await db.rows('SELECT dec::numeric(38,2), fine, day, open, named, at FROM t')).toEqual([
      [
        '12345678901234567.89',
        '0.12345678901234567891',
        '2026-03-25',
        '03/04/2026',
        '2026-03-25',
        '2026-03-02 17:00:00+00',
      ],
    ]);
    await typedBy('id;amount;phone\n1;1.204,5;555 123\n2;2,25;555 124\n', 'CSV');
    expect(await db.rows('SELECT amount, phone FROM t')).toEqual([
      ['1204.5', '555 123'],
      ['2.25', '555 124'],
    ]);
  });

  test.for(['{"id":1,"t":7,"T":8}', '{"id":1,"a-b":7,"a_b":8}'])('drops no field of %s', async (record) => {
    await expect(typedBy(record, 'JSON')).rejects.toThrow('would fill the same column');
  });
});

test('a field that loses to the exact name of its column is counted', async () => {
  await declared('int');
  expect(await outcomes('{"id":1,"v":7,"V":8}', 'JSON')).toEqual(['7']);
  expect(db.notices.at(-1).message).toContain('"V" (1)');
});
