import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, test as anyTest, beforeAll, expect } from 'vitest';
import { kafkaPipes } from '../support/kafka-pipes.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { int8, int32, pack, sized, varint } from '../support/kafka-wire.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

const test = anyTest.runIf(available('kafka'));
/** A stand-in schema registry: its answers by path, and a status that replaces them all. */
const registry = { answers: new Map([['/subjects', []]]), status: undefined, url: '' };
let kafka;
let db;
let pipes;
beforeAll(async () => {
  const server = createServer(({ url, headers }, response) => {
    const answer = registry.answers.get(url);
    const known = headers.authorization === `Basic ${btoa('reader:open sesame')}`;
    response.writeHead(registry.status ?? (!known ? 401 : answer ? 200 : 404));
    response.end(JSON.stringify(answer ?? { error_code: 40403, message: 'Schema not found' }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  registry.url = `http://127.0.0.1:${server.address().port}`;
  kafka = await sharedKafka();
  db = await (await startPenstock()).connect();
  pipes = kafkaPipes(db);
  await db.query(connection('k', 'open sesame'));
  return () => {
    server.close();
    return kafka.disconnect();
  };
});
afterAll(cleanUp);

const connection = (
  name,
  password,
) => `CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']
  SCHEMA_REGISTRY_URL = '${registry.url}' SCHEMA_REGISTRY_USERNAME = 'reader' SCHEMA_REGISTRY_PASSWORD = '${password}'`;
const record = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});
const logical = (type, logicalType, more) => ({ type, logicalType, ...more });
const framed = (id, ...parts) => pack(int8(0), int32(id), parts);
const register = (id, schema, more) =>
  registry.answers.set(`/schemas/ids/${id}`, { schema: JSON.stringify(schema), ...more });
const avroPipe = (name, columns) => pipes.create(name, { columns, from: `${pipes.scan(name)} USING AVRO` });
const IDS = record('Row', { id: 'int' });

test('logical types and large numbers load exactly', async () => {
  const fields = [
    ['bigint', 'long', varint(9007199254740993n), '9007199254740993'],
    ['bigint', ['null', 'long'], [varint(1), varint(-(2n ** 63n))], '-9223372036854775808'],
    ['numeric(10,2)', logical('bytes', 'decimal', { precision: 10, scale: 2 }), sized(Buffer.from([0xfb])), '-0.05'],
    [
      'numeric(4,1)',
      logical('fixed', 'decimal', { name: 'D', size: 2, precision: 4, scale: 1 }),
      Buffer.from([1, 0]),
      '25.6',
    ],
    ['date', logical('int', 'date'), varint(-1), '1969-12-31'],
    ['time', logical('int', 'time-millis'), varint(3_723_004), '01:02:03.004'],
    ['time', logical('long', 'time-micros'), varint(5), '00:00:00.000005'],
    [
      'timestamptz',
      ['null', logical('long', 'timestamp-millis')],
      [varint(1), varint(-1)],
      '1969-12-31 23:59:59.999+00',
    ],
    ['timestamp', logical('long', 'timestamp-micros'), varint(1700000000123456n), '2023-11-14 22:13:20.123456'],
    ['timestamp', logical('long', 'local-timestamp-millis'), varint(1000), '1970-01-01 00:00:01'],
    ['bytea', 'bytes', sized(Buffer.from([0, 255])), '\\x00ff'],
    ['text', { type: 'enum', name: 'E', symbols: ['A', 'B'] }, varint(1), 'B'],
    ['text', ['null', 'int', 'string'], [varint(2), sized('é"')], 'é"'],
    ['text', ['string', 'null'], varint(1), null],
    ['numeric(3,1)', 'float', Buffer.from(Float32Array.of(0.1).buffer), '0.1'],
    ['text', 'float', Buffer.from(Float32Array.of(0.1).buffer), '0.1'],
    ['double precision', 'double', Buffer.from(Float64Array.of(-Infinity).buffer), '-Infinity'],
    ['boolean', 'boolean', int8(1), 't'],
    ['bigint[]', { type: 'array', items: 'long' }, [1, 7, -2, 2, 8, 9, 0].map(varint), '{7,8,9}'],
    [
      'json',
      { type: 'map', values: 'int' },
      [varint(2), sized('a'), varint(1), sized('__proto__'), varint(2), varint(0)],
      '{"a":1,"__proto__":2}',
    ],
    [
      'json',
      record('Node', { n: 'int', next: ['null', 'Node'] }),
      [1, 1, 2, 0].map(varint),
      '{"n":1,"next":{"n":2,"next":null}}',
    ],
  ];
  register(1, record('All', Object.fromEntries(fields.map(([, type], i) => [`c${i}`, type]))));
  await kafka.fill('typed', [
    framed(
      1,
      fields.map(([, , data]) => data),
    ),
  ]);
  await avroPipe('typed', fields.map(([type], i) => `c${i} ${type}`).join());
  await pipes.refresh('typed');
  expect(await pipes.rejects('typed', 'column_name, reason')).toEqual([]);
  expect(await db.rows('SELECT * FROM typed')).toEqual([fields.map((field) => field[3])]);
});

test('schemas may differ by record, have defaults and refer to others', async () => {
  const stamp = { name: 'at', type: logical('long', 'timestamp-millis'), default: 0 };
  registry.answers.set('/subjects/stamp/versions/2?deleted=true', {
    schema: JSON.stringify({ type: 'record', name: 'a.Stamp', fields: [stamp] }),
  });
  register(2, IDS);
  register(3, record('Row', { id: 'long', stamp: ['null', 'a.Stamp'] }), {
    references: [{ name: 'a.Stamp', subject: 'stamp', version: 2 }],
  });
  await kafka.fill('versions', [framed(2, varint(1)), null, framed(3, [2, 1, 1000].map(varint))]);
  expect(await db.rows(`SELECT * FROM ${pipes.scan('versions')} USING AVRO ORDER BY id`)).toEqual([
    ['1', null],
    ['2', '{"at":"1970-01-01T00:00:01.000Z"}'],
  ]);
  expect(
    await pipes.column(`SELECT value->>'id' FROM ${pipes.scan('versions', "VALUE_FORMAT => 'avro'")} ORDER BY offset`),
  ).toEqual(['1', null, '2']);
});

test('what cannot be decoded is rejected, and loads once its schema is known', async () => {
  register(4, IDS);
  register(5, {}, { schemaType: 'PROTOBUF' });
  register(6, { type: 'nonsense' });
  await kafka.fill('faulty', [
    framed(99, varint(1)),
    framed(5),
    framed(6),
    '{"id":1}',
    framed(4),
    framed(4, varint(1), varint(1)),
    framed(4, varint(2)),
  ]);
  await avroPipe('faulty');
  expect(await pipes.loaded('faulty')).toEqual([2]);
  expect((await pipes.rejects('faulty', 'reason')).flat()).toEqual([
    'the schema registry has no schema 99',
    'schema 5 is PROTOBUF, not Avro',
    expect.stringContaining('schema 6 is not valid Avro'),
    "the record lacks a schema registry's five-byte prefix",
    ...Array(2).fill(expect.stringContaining('not valid Avro under schema 4')),
  ]);
  register(99, IDS);
  await db.query('ALTER PIPE faulty REPLAY REJECTS');
  expect(await pipes.ids('faulty')).toEqual([1, 2]);
});

test('an outage of the registry is waited out, and loses nothing', async () => {
  register(7, IDS);
  await kafka.fill(
    'patient',
    [1, 2].map((id) => framed(7, varint(id))),
  );
  registry.status = 503;
  await avroPipe('patient');
  const message = await pipes.becomes('patient', 'UNHEALTHY');
  registry.status = undefined;
  expect(message).toContain(`schema registry at ${registry.url}: HTTP 503`);
  await pipes.reaches('patient', 2);
  await pipes.becomes('patient', 'RUNNING');
  expect([await pipes.ids('patient'), await pipes.rejects('patient', 'reason')]).toEqual([[1, 2], []]);
});

test('a wrong registry password is refused at CREATE', async () => {
  expect(await db.failure(connection('wrong', 'guess'))).toMatchObject({
    code: '42501',
    message: `could not read the schema registry at ${registry.url}: HTTP 401`,
  });
});

test('a damaged count, bad text or endless nesting is a quick reject', async () => {
  register(10, record('Row', { id: 'int', v: { type: 'array', items: 'int' } }));
  register(11, record('Row', { id: 'int', v: { type: 'map', values: 'int' } }));
  register(12, record('Row', { id: 'int', v: { type: 'array', items: 'null' } }));
  register(13, record('Row', { id: 'int', v: 'string' }));
  register(14, record('Row', { id: 'int', v: ['null', 'Row'] }));
  await kafka.fill('absurd', [
    ...[10, 11, 12].map((id) => framed(id, [1, 2 ** 31, 0].map(varint))),
    framed(13, varint(1), sized(Buffer.from([255]))),
    framed(14, Buffer.alloc(400_000, 2), [1, 0].map(varint)),
    framed(10, [2, 0].map(varint)),
  ]);
  await avroPipe('absurd');
  expect(await pipes.loaded('absurd')).toEqual([2]);
  expect((await pipes.rejects('absurd', 'reason')).flat()).toEqual(
    [/cut short/, /cut short/, /longer than 16 MB/, /UTF-8/, /nests more than 500/].map((each) =>
      expect.stringMatching(each),
    ),
  );
}, 20_000);
