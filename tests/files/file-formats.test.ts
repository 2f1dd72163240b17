import { deflateSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parquet } from '../support/parquet.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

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
  await db.query(`COPY INTO t FROM VOLUME v USING ${format} FILES ('file') ${more}`);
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
  ['UTF-16', Buffer.from(`\ufeff${CSV}`, 'utf16le'), "CSV OPTIONS (encoding = 'utf-16')"],
  ['Windows-1252', Buffer.from(CSV, 'latin1'), "CSV OPTIONS (encoding = 'windows-1252')"],
  ['mixed line ends and blank lines', `\r\n${CSV.replace('\n', '\r\n')}\n\r\n`, 'CSV'],
  ['tabs', '1\t"Zoë, ""Z"""\t2024-01-01 08:00\n2\t\t\n', 'CSV'],
  ['backslash escapes', '1,"Zoë, \\"Z\\"",2024-01-01 08:00\n2,,\n', 'CSV'],
  [
    'stated marks',
    '1\x01\'Zoë, "Z"\'\x011704096000\n2\x01NULL\x01NULL\n',
    "CSV OPTIONS (sep = '\\001', quote = '''', nullValue = 'NULL')",
  ],
  ['a title, and rows of empty cells', `Report,,\n"two\nlines"\n,,\n${CSV},,\n \n`, 'CSV'],
  ['a sep= line and semicolons', 'sep=;\nid;full_name;at\n1;"Zoë, ""Z""";01.01.2024 08:00\n2;;NULL\n', 'CSV'],
  ['a space after each comma', 'id, full_name, at\n1,"Zoë, ""Z""", 1 Jan 2024 8:00 AM\n2, , \n', 'CSV'],
  ['its header repeated', CSV.replace('2,,', 'id,full_name,at\n2,,'), 'CSV'],
  ['lines to skip', `a,b,c\nd,e,f\n${BODY}`, 'CSV OPTIONS (skip_lines = 2)'],
  ['another end of record', BODY.replaceAll('\n', '~~'), "CSV OPTIONS (lineSep = '~~')"],
  [
    'a stated zone and format',
    '1,"Zoë, ""Z""",01/01/2024 16:00\n2,,\n',
    "CSV OPTIONS (timeZone = 'Asia/Shanghai', timestampFormat = 'dd/MM/yyyy HH:mm')",
  ],
  ['zlib', deflateSync(CSV), "CSV OPTIONS (compression = 'zlib')"],
  ['JSON objects on one line', LINES.replace('\n', ''), 'JSON'],
  ['JSON keys with spaces', LINES.replace('full_name', 'Full Name'), 'JSON'],
  ['two gzip members', Buffer.concat([gzipSync(CSV.slice(0, 30)), gzipSync(CSV.slice(30))]), 'CSV'],
  ['two zlib streams', Buffer.concat([deflateSync(CSV.slice(0, 30)), deflateSync(CSV.slice(30))]), 'CSV'],
  ['zeros after its gzip', Buffer.concat([gzipSync(CSV), Buffer.alloc(512)]), 'CSV'],
  ['a header in camel case', CSV.replace('full_name', 'fullName'), 'CSV'],
  ['a second export joined on', `\ufeff${CSV.replace('2,,', '\ufeff"id","full_name","at"\r\n2,,')}`, 'CSV'],
  ['a second export without a header', `\ufeff${BODY.replace('2,,', '\ufeff"2",,')}`, 'CSV'],
  ['a second JSON export joined on', `\ufeff${LINES.replace('\n', '\n\ufeff')}`, 'JSON'],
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
  ['Windows-1250', Buffer.from('1,Wroc\xb3aw,\n', 'latin1'), 'CSV', 'not valid UTF-8. Name its encoding'],
  ['UTF-16', Buffer.from(`\ufeff${CSV}`, 'utf16le'), 'CSV', 'not valid UTF-8. Name its encoding'],
  ['UTF-16 without a mark', Buffer.from('1,a,\n', 'utf16le'), 'CSV', 'not valid UTF-8. Name its encoding'],
  [
    'UTF-16 the other way round',
    Buffer.from(`\ufeff${CSV}`, 'utf16le').swap16(),
    "CSV OPTIONS (encoding = 'utf-16')",
    'not valid utf-16le',
  ],
  [
    "UTF-8's mark under another encoding",
    `\ufeff${CSV}`,
    "CSV OPTIONS (encoding = 'latin1')",
    'not valid windows-1252',
  ],
  [
    'bytes outside the stated encoding',
    Buffer.from('1,\x81,\n', 'latin1'),
    "CSV OPTIONS (encoding = 'shift_jis')",
    'not valid shift_jis. Name its encoding',
  ],
  ['text after a zlib stream', Buffer.concat([deflateSync(CSV), Buffer.from('3,c,\n')]), 'CSV', 'damaged or cut off'],
  ['text after padded gzip', Buffer.concat([gzipSync(CSV), Buffer.from('\0\x003,c,\n')]), 'CSV', 'damaged or cut off'],
  ['a gzip inside a gzip', gzipSync(gzipSync(CSV)), 'CSV', 'compressed twice'],
  ['a joined export of other columns', `${CSV}\ufeffid,at,full_name\n3,,c\n`, 'CSV', 'another file starts here'],
  [
    'a joined export of other columns under sep=',
    `sep=,\n${CSV}\ufeffsep=,\nid,at,b\n3,,c\n`,
    'CSV',
    'with other columns',
  ],
  ['a joined export of another separator', `${CSV}\ufeffsep=;\nid;full_name;at\n`, 'CSV', 'with another separator'],
  ['a header that is half known', 'at,customer\n2024-01-01,Acme\n', 'CSV', 'the file has "customer" and lacks'],
  ['a field twice', '{"id":1,"id":2}', 'JSON', 'the record has the same field twice'],
  ['two spellings of a field', '{"full-name":"a","Full Name":"b"}', 'JSON', 'would fill the same column'],
  ['a cut-off gzip', gzipSync(CSV + BODY.repeat(500)).subarray(0, -12), 'CSV', 'damaged or cut off'],
  ['a line over the limit', `1,a,\n2,${'x'.repeat(2 ** 24)},\n`, 'CSV', 'a line longer than 16 MB'],
  ['a quote left open', '1,a,\n2,"b,\n3,c,\n', 'CSV', 'record 2: malformed CSV: a quote is never closed'],
  ['an ambiguous number', '"1,234",a,\n', 'CSV', "OPTIONS (decimalSeparator = ',')"],
  ['days and months in both orders', '1,a,25/03/2026\n2,b,03/25/2026\n', 'CSV', 'timestampFormat'],
  ['a workbook', Buffer.from('PK\x03\x04...'), 'CSV', 'an Excel workbook'],
  ['nesting over the limit', `{"id":1,"x":${'['.repeat(500)}${']'.repeat(500)}}`, 'JSON', 'nests more than 500 levels'],
  ['a broken line', `${LINES}\n{oops\n`, 'JSON', 'record 3: the record is not valid JSON'],
  ['an array cut off between records', '[{"id":1},\n', 'JSON', 'its array is never closed'],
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

test.for([
  ['n;d\n1.204,5;25/03/2026\n1,234;03/04/2026\n', '', ['1204.500', '2026-03-25', '1.234', '2026-04-03']],
  ['n,d\n"1,204.5",03/25/2026\n"1,234",03/04/2026\n', '', ['1204.500', '2026-03-25', '1234.000', '2026-03-04']],
  ['n;d\n1 204;Mar 25, 2026\n-0,5;2026-04-03\n', '', ['1204.000', '2026-03-25', '-0.500', '2026-04-03']],
  ['n;d\n1.234;03/04/2026\n', "decimalSeparator = ',', dateFormat = 'DD/MM/YYYY'", ['1234.000', '2026-04-03']],
])('numbers and dates follow the evidence of their file, or an option: %j', async ([contents, options, values]) => {
  folder.put('local', contents);
  const scan = `VOLUME v (n numeric(10,3), d date) USING CSV OPTIONS (${options}) FILES ('local')`;
  expect((await db.rows(`SELECT * FROM ${scan}`)).flat()).toEqual(values);
});

test.for([
  ['windows-1252', '\x93a\x94 \x80', '“a” €'],
  ['windows-1250', 'Wroc\xb3aw', 'Wrocław'],
  ['gbk', '\xc3\xfb\xb3\xc6', '名称'],
])('text in %s loads under that encoding', async ([encoding, bytes, text]) => {
  const contents = Buffer.from(`1,${bytes},\n`, 'latin1');
  expect(await load(contents, `CSV OPTIONS (encoding = '${encoding}')`)).toEqual([['1', text, null]]);
});

test('a header of text columns is never a row', async () => {
  const scan = (fields) => `FROM VOLUME v (${fields}) USING CSV FILES ('words')`;
  folder.put('words', 'city,customer\nLyon,Acme\n');
  expect((await db.failure(scan('name, city'))).message).toContain('the file has "customer" and lacks "name"');
  folder.put('words', 'firstName,lastName\nAnn,Lee\n');
  expect(await db.rows(scan('last_name, first_name'))).toEqual([['Lee', 'Ann']]);
  folder.put('words', '\ufeffname\nAnn\n\ufeffname\nBob\n');
  expect(await db.rows(scan('name'))).toEqual([['Ann'], ['Bob']]);
});

test('a second header in another order spoils its file, even under CONTINUE', async () => {
  expect(await load(`${CSV}full_name,id,at\n7,8,\n`, 'CSV', 'ON_ERROR = CONTINUE')).toEqual([]);
});

test.for([10, 40_000])('backslash escapes are found after %i lines', async (count) => {
  const filler = '0,"plain",\n'.repeat(count);
  const contents = `1,"c:\\\\x",\r\n${filler}2,"say \\"hi\\"",\n`;
  const names = async (text) => (await load(text, 'CSV', 'ON_ERROR = CONTINUE')).slice(count).map(([, name]) => name);
  expect(await names(contents)).toEqual(['c:\\x', 'say "hi"']);
  expect(await load(`${contents}3,"stray"quote,\n`, 'CSV', 'ON_ERROR = CONTINUE')).toEqual([]);
});

test.for(['{"id":2,\n', '{"id":\n', '{"id":2,"full_name":"a\n', 'title\nsubtitle\n', '{"x":[1,\n}\n'])(
  'a first line that is broken costs only itself: %j',
  async (start) => {
    const rows = await load(`${start}{"id":3}\n{"id":4}\n`, 'JSON', 'ON_ERROR = CONTINUE');
    expect(rows.map(([id]) => id)).toEqual(['3', '4']);
  },
);

test('a broken line costs only itself, whatever the types of the columns', async () => {
  folder.put('mixed', `{"j":{"a":1},"l":[1],"d":0.12345678901234567891}\n{oops\n{"j":[${Array(600).fill('["["]')}]}\n`);
  await db.query(`CREATE TABLE mixed (j json, l int[], d numeric(30,20));
    COPY INTO mixed FROM VOLUME v USING JSON FILES ('mixed') ON_ERROR = CONTINUE`);
  expect(await db.rows('SELECT left(j, 7), l, d FROM mixed')).toEqual([
    ['{"a":1}', '{1}', '0.12345678901234567891'],
    ['[["["],', null, null],
  ]);
});

test('a file that unpacks without end is refused', async () => {
  const member = gzipSync(Buffer.alloc(2 ** 24, '1,a,\n'));
  await expect(load(Buffer.concat(Array(40).fill(member)), 'CSV')).rejects.toThrow(/unpacks to more than \d+ MB/);
});

// Each text gives its value, or null where it is rejected.
test.for([
  [
    'timestamp',
    '',
    {
      '2026-01-01 10:00:00 EST': '2026-01-01 15:00:00',
      '2026-01-01T10:00:00Z': '2026-01-01 10:00:00',
      '2026-01-01 10:00:00-05': '2026-01-01 15:00:00',
    },
  ],
  [
    'timestamp',
    '',
    {
      '2026-01-01 10:00:00 PM': null,
      '2026-01-01 10:00:00PM': null,
      '2026-01-01T10:00:00EST': null,
      '2026-01-01 10:00 banana': null,
      epoch: null,
    },
  ],
  [
    'timestamp',
    "timeZone = 'Asia/Tokyo'",
    { '2026-01-01 10:00:00 America/New_York': '2026-01-01 15:00:00', '2026-01-01 10:00': '2026-01-01 01:00:00' },
  ],
  [
    'date',
    '',
    { '2026-01-02 00:00:00': '2026-01-02', '2026-01-02T15:30:00Z': null, '99/01/2026': null, '03/04/2026': null },
  ],
  [
    'numeric',
    '',
    {
      '1e-05': '0.00001',
      '1.5E-8': '0.000000015',
      '1.2345678e-5': '0.000012345678',
      '0.930066191781': '0.930066191781',
      '1.2345678e-15': null,
      '1e-19': null,
      '0.1234567890123456789': null,
      '0.12345678901234567800': '0.123456789012345678',
    },
  ],
  ['numeric(10,3)', '', { '1.250': null, '2.500': null, '3,5': '3.500' }],
  ['int', '', { '1,5': null, '1.250': null, 2: '2' }],
])('a %s column alters no value (%s) %j', async ([type, options, cases]) => {
  folder.put(
    'values',
    Object.keys(cases)
      .map((text, i) => `${i};${text}\n`)
      .join(''),
  );
  await db.query(`DROP TABLE IF EXISTS one; CREATE TABLE one (i int, v ${type});
    COPY INTO one FROM VOLUME v USING CSV OPTIONS (sep = ';'${options && `, ${options}`}) FILES ('values') ON_ERROR = CONTINUE`);
  const loaded = new Map(await db.rows('SELECT * FROM one'));
  expect(Object.fromEntries(Object.keys(cases).map((text, i) => [text, loaded.get(String(i)) ?? null]))).toEqual(cases);
  expect(loaded.size).toBe(Object.values(cases).filter(Boolean).length);
});

test('rows with empty cells are never taken for titles', async () => {
  folder.put('ragged', 'ann,30,\nbob,n/a,left\ndee,25,new\n');
  expect(await db.value("SELECT count(*) FROM VOLUME v USING CSV FILES ('ragged')")).toBe('3');
  folder.put('ragged', 'Bob,b@x,\nname,email,phone\nC,c@x,5\n');
  expect(await db.value("SELECT min(name) FROM VOLUME v (name, email, phone) USING CSV FILES ('ragged')")).toBe('Bob');
});

test.for(['{"id":1,"items":[\n{"id":7}\n]}\n{"id":2}', '{"id":1}{"id":2}\n', '{"id":1} {"id":2,\n"x":0}'])(
  'records need not keep to lines: %j',
  async (contents) => {
    expect((await load(contents, 'JSON', 'ON_ERROR = CONTINUE')).map(([id]) => id)).toEqual(['1', '2']);
  },
);
