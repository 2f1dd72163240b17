import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parquet } from './support/parquet.mjs';
import { startPenstock } from './support/penstock.mjs';
import { cleanUp } from './support/processes.mjs';

let db;
let folder;
beforeAll(async () => {
  const server = await startPenstock();
  db = await server.connect();
  folder = server.folder('in');
  await db.query(
    `CREATE TABLE t (id int, full_name text, at timestamp); CREATE EXTERNAL VOLUME v LOCATION '${folder.url}'`,
  );
});
afterAll(cleanUp);

async function load(contents, format, more = '') {
  folder.put('file', await contents);
  await db.query('TRUNCATE t');
  await db.query(`COPY INTO t FROM VOLUME v USING ${format} ${more}`);
  return db.rows('SELECT * FROM t ORDER BY id');
}

const ROWS = [
  ['1', 'Zoë, "Z"', '2024-01-01 08:00:00'],
  ['2', null, null],
];
const BODY = '1,"Zoë, ""Z""",2024-01-01T10:00:00+02:00\n2,,\n';
const CSV = `id,full_name,at\n${BODY}`;
const OBJECTS = [
  { id: 1, full_name: ROWS[0][1], at: '2024-01-01 08:00' },
  { ID: 2, extra: true },
];
const LINES = OBJECTS.map((object) => JSON.stringify(object)).join('\n');

test.for([
  ['no header', BODY, 'CSV'],
  ['a header', CSV, 'CSV'],
  ['a header of other names', `a,b,c\n${BODY}`, "CSV OPTIONS ('header' = 'true')"],
  ['a reordered, padded header', ' AT ,Full Name,ID,extra\n2024-01-01 08:00,"Zoë, ""Z""",1,x\n,,2,y', 'CSV'],
  ['a byte-order mark', `\ufeff${CSV}`, 'CSV'],
  ['UTF-16', Buffer.from(`\ufeff${CSV}`, 'utf16le'), 'CSV'],
  ['Windows-1252', Buffer.from(CSV, 'latin1'), 'CSV'],
  ['mixed line ends and blank lines', `\r\n${CSV.replace('\n', '\r\n')}\n\r\n`, 'CSV'],
  ['tabs', '1\t"Zoë, ""Z"""\t2024-01-01 08:00\n2\t\t\n', 'CSV'],
  ['backslash escapes', '1,"Zoë, \\"Z\\"",2024-01-01 08:00\n2,,\n', 'CSV'],
  [
    'stated marks',
    '1\x01\'Zoë, "Z"\'\x011704096000\n2\x01NULL\x01NULL\n',
    "CSV OPTIONS (sep = '\\001', quote = '''', nullValue = 'NULL')",
  ],
  ['two gzip members', Buffer.concat([gzipSync(CSV.slice(0, 30)), gzipSync(CSV.slice(30))]), 'CSV'],
  ['JSON Lines', `${LINES.replace('\n', '\r\n\n')}\n`, 'JSON'],
  ['a JSON array', JSON.stringify(OBJECTS, null, 2), 'JSON'],
  ['pretty JSON objects', OBJECTS.map((object) => JSON.stringify(object, null, 2)).join('\n'), 'JSON'],
  [
    'Parquet of other types',
    parquet(
      `FROM (VALUES ('Zoë, "Z"', 1.0, TIMESTAMPTZ '2024-01-01 10:00+02'), (NULL, 2, NULL)) t(full_name, "ID", "at")`,
    ),
    'PARQUET',
  ],
])('a file with %s gives the same rows', async ([, contents, format]) => {
  expect(await load(contents, format)).toEqual(ROWS);
});

test('a quoted line break and a quoted empty string are data', async () => {
  expect(await load('1,"a\r\nb",\r\n2,"",""\r\n', 'CSV')).toEqual([
    ['1', 'a\r\nb', null],
    ['2', '', null],
  ]);
});

test.for([
  ['a fraction for an integer', '1.7,a,\n', 'CSV', 'record 1, column "id": invalid input for type integer: "1.7"'],
  [
    'an ambiguous date',
    `${CSV}3,a,03/04/2026\n`,
    'CSV',
    'record 4, column "at": invalid input for type timestamp without time zone: "03/04/2026"; write dates year first',
  ],
  ['a number of unclear unit', '1,a,20240101\n', 'CSV', 'timestampUnit'],
  ['an unclear backslash', '1,"C:\\temp",\n2,"say \\"hi\\"",\n', 'CSV', 'record 2: malformed CSV'],
  ['too many fields', '1,a,,extra\n', 'CSV', 'record 1: malformed CSV'],
  ['a misspelt header', 'id,fulname,at\n1,a,\n', 'CSV', 'the file has "fulname" and lacks "full_name"'],
  [
    'another encoding',
    Buffer.from('1,\xcf\xf0\xe8\xe2\xe5\xf2,\n', 'latin1'),
    'CSV',
    "OPTIONS (encoding = 'windows-1251')",
  ],
  ['a cut-off gzip', gzipSync(CSV + BODY.repeat(500)).subarray(0, -12), 'CSV', 'damaged or cut off'],
  ['a broken line', `${LINES}\n{oops\n`, 'JSON', 'record 3: the record is not valid JSON'],
  ['a cut-off array', JSON.stringify(OBJECTS).slice(0, -5), 'JSON', 'Malformed JSON'],
  [
    'a cut-off Parquet file',
    parquet('SELECT 1 AS id').then((bytes) => bytes.subarray(0, -9)),
    'PARQUET',
    'magic bytes',
  ],
  ['a fraction in Parquet', parquet('SELECT 1.5 AS id'), 'PARQUET', 'invalid input for type integer: "1.5"'],
  ['the wrong format', parquet('SELECT 1 AS id'), 'JSON', 'the file is Parquet, not JSON'],
])('%s loads nothing, and says why', async ([, contents, format, reason]) => {
  await expect(load(contents, format)).rejects.toMatchObject({
    code: '22P04',
    message: expect.stringContaining(reason),
  });
  expect(await db.value('SELECT count(*) FROM t')).toBe('0');
  expect(await load(contents, format, 'ON_ERROR = SKIP_FILE')).toEqual([]);
  expect(await db.value('SELECT first_error_message FROM sys.load_history ORDER BY last_copy_time DESC')).toContain(
    reason,
  );
});

test('ON_ERROR = CONTINUE loads the good records and keeps the others', async () => {
  const before = await db.value('SELECT max(rejected_at) FROM sys.rejects');
  expect(await load('id,full_name,at\n1,a,\n2,short\nx,"b,c",\n3,d,\n', 'CSV', "ON_ERROR = 'continue'")).toEqual([
    ['1', 'a', null],
    ['3', 'd', null],
  ]);
  expect(
    await db.rows(
      "SELECT record, raw_text FROM sys.rejects WHERE rejected_at > coalesce($1::timestamptz, '-infinity') ORDER BY record",
      [before],
    ),
  ).toEqual([
    ['3', '2,short'],
    ['4', 'x,"b,c",'],
  ]);
});
