// Schemas and framings that Confluent's own reader takes, although the Avro specification is stricter.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { serve } from '../support/clouds.mjs';
import { kafkaPipes } from '../support/kafka-pipes.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { int8, int32, pack, sized, varint } from '../support/kafka-wire.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

const GUID = '0f8fad5b-d9cb-469f-a165-70867728950e';
const record = (name, fields, more) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  ...more,
});
const byNumber = (id, ...parts) => pack(int8(0), int32(id), parts);
const byGuid = (guid, ...parts) => pack(int8(1), Buffer.from(guid.replaceAll('-', ''), 'hex'), parts);

describe.runIf(available('kafka', 'java'))('Avro from a schema registry', () => {
  /** The registry's answers by path. */
  const answers = new Map([['/subjects', []]]);
  const register = (path, schema, more) => answers.set(path, { schema: JSON.stringify(schema), ...more });
  let [kafka, db, pipes] = [];

  beforeAll(async () => {
    const registry = await serve(({ url }, response) => {
      const { pathname, searchParams } = new URL(url, registry);
      const found = answers.get(pathname);
      const isShown = found && (!found.deleted || searchParams.get('deleted') === 'true');
      response.writeHead(isShown ? 200 : 404).end(JSON.stringify(isShown ? found : { error_code: 40403 }));
    });
    [kafka, db] = await Promise.all([sharedKafka(), startPenstock().then((server) => server.connect())]);
    pipes = kafkaPipes(db);
    await db.query(
      `CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}'] SCHEMA_REGISTRY_URL = '${registry}'`,
    );
    return () => kafka.disconnect();
  });
  afterAll(cleanUp);

  async function send(topic, messages) {
    await kafka.createTopic(topic);
    await kafka.send(
      topic,
      messages.map((each) => (Buffer.isBuffer(each) ? { value: each } : each)),
    );
  }
  const values = async (topic) =>
    (await pipes.column(`SELECT value FROM ${pipes.scan(topic, "VALUE_FORMAT => 'avro'")} ORDER BY offset`)).map(
      (text) => JSON.parse(text),
    );
  const avroPipe = (name, columns) => pipes.create(name, { columns, from: `${pipes.scan(name)} USING AVRO` });

  test('any text is a name or a symbol', async () => {
    const state = { type: 'enum', name: 'order-state', symbols: ['in-progress', 'said "no"\\'] };
    const fields = {
      'order-id': 'int',
      名称: 'string',
      'a":1,"b\n': state,
      short: 'order-state',
      full: { type: 'my-server.public.orders.order-state' },
    };
    register('/schemas/ids/1', record('Value', fields, { namespace: 'my-server.public.orders' }));
    await send('names', [byNumber(1, varint(7), sized('茶'), [1, 0, 0].map(varint))]);
    expect(await values('names')).toEqual([
      { 'order-id': 7, 名称: '茶', 'a":1,"b\n': 'said "no"\\', short: 'in-progress', full: 'in-progress' },
    ]);
    await avroPipe('names', '"order-id" int, "名称" text, short text');
    await pipes.refresh('names');
    expect(await db.rows('SELECT * FROM names')).toEqual([['7', '茶', 'in-progress']]);
  });

  test('a short name means the type in the nearest namespace, or else in none', async () => {
    const letter = (symbol, more) => ({ type: 'enum', name: 'E', symbols: [symbol], ...more });
    const inner = record('b.Inner', { own: letter('b'), near: 'E', far: 'a.E', bare: 'Bare' });
    const bare = letter('none', { name: 'Bare', namespace: '' });
    register('/schemas/ids/2', record('a.Outer', { own: letter('a'), bare, inner, near: 'E' }));
    await send('scopes', [byNumber(2, Buffer.alloc(7))]);
    expect(await values('scopes')).toEqual([
      { own: 'a', bare: 'none', inner: { own: 'b', near: 'b', far: 'a', bare: 'none' }, near: 'a' },
    ]);
  });

  test('a reference to a soft-deleted subject is followed', async () => {
    register('/subjects/old%2Fmoney/versions/3', record('x.Money', { cents: 'long' }), { deleted: true });
    register('/schemas/ids/3', record('Row', { price: 'x.Money' }), {
      references: [{ name: 'x.Money', subject: 'old/money', version: 3 }],
    });
    await send('referring', [byNumber(3, varint(250))]);
    expect(await values('referring')).toEqual([{ price: { cents: 250 } }]);
  });

  test('a value that is only bytes has no length, and bytes within a value have one', async () => {
    register('/schemas/ids/4', 'bytes');
    register('/schemas/ids/5', { type: 'bytes', logicalType: 'decimal', precision: 5, scale: 2 });
    register('/schemas/ids/6', ['null', 'bytes']);
    const bytes = Buffer.from([2, 255]);
    await send('blobs', [byNumber(4, bytes), byNumber(4), byNumber(5, bytes), byNumber(6, varint(1), sized(bytes))]);
    expect(await values('blobs')).toEqual(['\\x02ff', '\\x', '7.67', '\\x02ff']);
  });

  test('a schema is named by its number or its GUID, in a header or a prefix, and a reject keeps its header', async () => {
    const [row, later] = [record('Row', { id: 'int' }), GUID.replace('0f', 'aa')];
    register('/schemas/ids/7', row);
    register(`/schemas/guids/${GUID}`, row);
    const headed = (header, ...value) => ({ value: pack(value), headers: { other: 'x', __value_schema_id: header } });
    await send('headed', [
      headed(byGuid(GUID), varint(0)),
      headed(byNumber(7), varint(1)),
      headed([byNumber(99), byGuid(GUID)], varint(2)),
      byGuid(GUID, varint(3)),
      { value: byNumber(7, varint(4)), headers: { __key_schema_id: byNumber(99) } },
      headed(byGuid(later), varint(5)),
      headed('seven', varint(6)),
    ]);
    await avroPipe('headed');
    expect(await pipes.loaded('headed')).toEqual([0, 1, 2, 3, 4]);
    expect((await pipes.rejects('headed', 'reason')).flat()).toEqual([
      `the schema registry has no schema ${later}`,
      "the record's __value_schema_id header is not a schema id",
    ]);
    register(`/schemas/guids/${later}`, row);
    await db.query('ALTER PIPE headed REPLAY REJECTS');
    expect(await pipes.ids('headed')).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test('a schema that cannot be read is named with its fault', async () => {
    const twice = { name: 'id', type: 'int' };
    const faults = [
      [record('Row', { id: 'Missing' }), 'the type Missing is not defined'],
      [{ type: 'record', name: 'Row', fields: [twice, twice] }, 'a record has two fields named "id"'],
      [{ type: 'record', name: 'Row' }, "a record's fields are not a list"],
      [{ type: 'fixed', name: 'F' }, 'a fixed type has no size'],
      [{ type: 'array' }, 'a type is missing'],
    ];
    for (const [i, [schema]] of faults.entries()) register(`/schemas/ids/${20 + i}`, schema);
    await send(
      'unreadable',
      faults.map((_, i) => byNumber(20 + i, varint(1))),
    );
    await avroPipe('unreadable');
    await pipes.refresh('unreadable');
    expect((await pipes.rejects('unreadable', 'reason')).flat()).toEqual(
      faults.map(([, fault], i) => `schema ${20 + i} is not valid Avro: ${fault}`),
    );
  });
});
