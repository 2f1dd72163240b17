// The real Debezium follows a real PostgreSQL, and each table that its events load must equal the source's.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startDebezium } from '../support/debezium.mjs';
import { kafkaPipes } from '../support/kafka-pipes.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startPostgres } from '../support/services.mjs';

afterAll(cleanUp);

const TABLES = {
  typed: `id bigint PRIMARY KEY, price numeric(12,2), free numeric, f float8, r real, ok boolean, name text, day date, clock time,
    clock3 time(3), zoned timetz, at timestamp, at3 timestamp(3), instant timestamptz, span interval, bytes bytea, doc jsonb,
    spaced json, uid uuid, bits bit(10), prices numeric(6,2)[], days date[], names text[], docs jsonb[]`,
  large:
    'id int PRIMARY KEY, n int NOT NULL, body text NOT NULL, bytes bytea, doc jsonb, ns int[], names text[], uids uuid[], days date[], tags hstore',
  whole: 'code text, day date, n int',
};
const OURS = {
  typed: TABLES.typed.replace('time(3)', 'time'),
  large: TABLES.large.replace('hstore', 'jsonb'),
  whole: `${TABLES.whole}, PRIMARY KEY (code, day)`,
};
const EDGES = ['infinity', '-infinity', '0044-03-15 BC', '9999-12-31'];

const typedRows = (first) => `
  INSERT INTO typed VALUES (9007199254740993 + ${first}, -12.5, 12345678901234567.890123456789, 0.1, 0.1, true, 'é"\\', '2024-02-03',
    '13:14:15.678901', '01:02:03.456', '01:02:03.5+00', '2024-02-03 01:02:03.456789', '1969-12-31 23:59:59.999', '2024-02-03 01:02:03.456789+02',
    '-04:05:06.7', '\\x00ff', '{"a": [12345678901234567890, null]}', '{ "b" : 1.50 }', gen_random_uuid(), '0000000011', '{1.5,NULL,-2}',
    '{2024-02-03}', '{a,NULL}', ARRAY['{"c": 1}'::jsonb]);
  INSERT INTO typed (id, price, f, clock, doc, names) VALUES (${first} + 1, 0, 'NaN', '24:00', 'null', '{}');
  INSERT INTO typed (id, day, at, at3, instant) SELECT ${first} + 1 + i, edge::date, edge::timestamp, edge::timestamp, edge::timestamptz
    FROM unnest(ARRAY['${EDGES.join("', '")}']) WITH ORDINALITY AS edges(edge, i)`;
const many = (value) => `array_fill(${value}, ARRAY[600])`;
const largeRows = `INSERT INTO large SELECT i, 0, repeat(i::text, 3000), repeat(i::text, 3000)::bytea, to_jsonb(repeat(i::text, 3000)),
  ${many('i')}, ${many('i::text')}, ${many('gen_random_uuid()')}, ${many("DATE '2024-01-01' + i")}, hstore('a', repeat(i::text, 3000))
  FROM generate_series(1, 6) AS i`;

describe.runIf(available('kafka', 'debezium'))('events from Debezium', () => {
  let kafka;
  let postgres;
  let source;
  let server;
  let db;
  let debezium;
  beforeAll(async () => {
    [kafka, postgres, server] = await Promise.all([
      sharedKafka(),
      startPostgres('wal_level=logical', 'shared_buffers=32MB', 'fsync=off'),
      startPenstock(),
    ]);
    [source, db] = [await postgres.connect(), await server.connect()];
    await source.query('CREATE EXTENSION hstore');
    for (const [name, columns] of Object.entries(TABLES)) await source.query(`CREATE TABLE ${name} (${columns})`);
    for (const column of ['body', 'bytes', 'doc', 'ns', 'names', 'uids', 'days', 'tags'])
      await source.query(`ALTER TABLE large ALTER ${column} SET STORAGE EXTERNAL`);
    await source.query(`ALTER TABLE whole REPLICA IDENTITY FULL; ${typedRows(0)}; ${largeRows}`);
    // A stand-in schema registry, with the schemas that the Avro converter has made.
    const registry = createServer(({ url }, response) => {
      const schema = debezium?.schemas().get(Number(/^\/schemas\/ids\/(\d+)$/.exec(url)?.[1]));
      response.writeHead(schema || url === '/subjects' ? 200 : 503).end(JSON.stringify(schema ? { schema } : []));
    });
    await once(registry.listen(0, '127.0.0.1'), 'listening');
    await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']
      SCHEMA_REGISTRY_URL = 'http://127.0.0.1:${registry.address().port}'`);
    return () => {
      registry.close();
      return kafka.disconnect();
    };
  });

  async function expectSame(ours, table, columns = '*') {
    const theirs = table === 'large' ? 'id, n, body, bytes, doc, ns, names, uids, days, tags::jsonb' : columns;
    expect(await db.rows('SELECT source, column_name, reason FROM sys.rejects')).toEqual([]);
    expect(await db.rows(`SELECT ${columns} FROM ${ours} ORDER BY 1, 2`), ours).toEqual(
      await source.rows(`SELECT ${theirs} FROM ${table} ORDER BY 1, 2`),
    );
  }

  test('keep tables equal to the source, as JSON with and without schemas and as Avro', async () => {
    const pipes = kafkaPipes(db);
    const encodings = { json: 'JSON', avro: 'AVRO', bare: 'JSON DECIMAL_HANDLING_MODE = PRECISE' };
    // Without schemas, the other columns hold values whose unit or length cannot be told.
    const clear =
      'id, price, free, f, r, ok, name, day, clock, zoned, at, at3, instant, span, bytes, doc, spaced, uid, prices, days, names, docs';
    const loads = Object.keys(TABLES).flatMap((table) =>
      Object.keys(encodings).map((encoding) => {
        const columns = `${table}_${encoding}` === 'typed_bare' ? clear : undefined;
        return { table, encoding, columns, name: `${table}_${encoding}`, topic: `shop.public.${table}.${encoding}` };
      }),
    );
    await Promise.all(
      loads.map(({ table, topic }) => kafka.createTopic(topic, { partitions: table === 'large' ? 3 : 1 })),
    );
    const settings = { 'skipped.operations': 'none' };
    debezium = startDebezium(postgres, {
      name: 'shop',
      brokers: kafka.address,
      encodings: Object.keys(encodings),
      settings,
    });
    for (const { table, encoding, columns, name, topic } of loads)
      await db.query(`CREATE TABLE ${name} (${OURS[table]}); CREATE PIPE ${name} AS COPY INTO ${name} ${columns ? `(${columns})` : ''}
        FROM ${pipes.scan(topic)} USING ${encodings[encoding]} ENVELOPE = DEBEZIUM`);
    async function compareAt(events) {
      await debezium.reaches(events);
      for (const { name } of loads) await pipes.refresh(name);
      for (const { table, columns, name } of loads) await expectSame(name, table, columns);
    }
    await compareAt(12);

    await source.query(`TRUNCATE typed; ${typedRows(10)}; DELETE FROM typed WHERE id = 15;
      UPDATE large SET n = 1; UPDATE large SET body = repeat('new', 1000) WHERE id = 1;
      UPDATE large SET id = id + 10 WHERE id <= 4; UPDATE large SET id = id + 10 WHERE id = 11; UPDATE large SET n = 2 WHERE id = 21;
      DELETE FROM large WHERE id = 6;
      INSERT INTO whole VALUES ('a', '2024-01-01', 1), ('b', '2024-01-01', 1), ('', '1970-01-01', 1);
      UPDATE whole SET day = day + 1 WHERE code = 'a'; UPDATE whole SET n = 2 WHERE code = 'b'; DELETE FROM whole WHERE code = ''`);
    await compareAt(12 + 9 + 25 + 7);
    expect((await kafka.read('shop.public.large.json')).some(({ value }) => value?.includes('_unavailable_'))).toBe(
      true,
    );

    const added = 'id, price, free, name, day, clock, at, instant, span, bytes, spaced, uid';
    for (const encoding of ['json', 'avro']) {
      await db.query(`CREATE TABLE grown_${encoding} (id bigint PRIMARY KEY);
        ALTER TABLE grown_${encoding} SET PROPERTIES ('schema_evolution' = 'true');
        COPY INTO grown_${encoding} FROM ${pipes.scan(`shop.public.typed.${encoding}`)} USING ${encoding} ENVELOPE = DEBEZIUM`);
      await expectSame(`grown_${encoding}`, 'typed', added);
    }

    // A file has no headers, so the halves of a key change are told by their position in the source's log.
    const folder = server.folder('events');
    const events = (await kafka.read('shop.public.large.json')).flatMap(({ value }) => value ?? []);
    const timeOf = (text) => BigInt(/"ts_ns":(\d+)\}\}$/.exec(text)[1]);
    folder.put('large.json', events.sort((a, b) => Number(timeOf(a) - timeOf(b))).join('\n'));
    await db.query(`CREATE EXTERNAL VOLUME events LOCATION '${folder.url}'; CREATE TABLE from_file (${OURS.large});
      COPY INTO from_file FROM VOLUME events USING JSON ENVELOPE = DEBEZIUM`);
    await expectSame('from_file', 'large');

    // The keys of tombstones alone, as compaction leaves them, still delete.
    await kafka.createTopic('shop.compacted');
    const keys = await db.rows(
      `SELECT encode(key, 'hex') FROM ${pipes.scan('shop.public.large.avro')} WHERE value IS NOT NULL`,
    );
    await kafka.send(
      'shop.compacted',
      keys.map(([key]) => ({ key: Buffer.from(key, 'hex'), value: null })),
    );
    await db.query(`COPY INTO from_file FROM ${pipes.scan('shop.compacted')} USING AVRO WRITE_MODE = UPSERT;
      COPY INTO large_avro FROM ${pipes.scan('shop.compacted')} USING AVRO ENVELOPE = DEBEZIUM`);
    expect(await db.rows('FROM from_file UNION ALL FROM large_avro')).toEqual([]);
    await debezium.stop();
  });

  test.each([
    { name: 'strings', decimals: 'string', times: 'nanoseconds', columns: 'price, free, prices' },
    { name: 'doubles', decimals: 'double', times: 'connect', columns: 'price, prices' },
  ])('load with $decimals decimals and $times times', async ({ name, decimals, times, columns }) => {
    await source.query(`CREATE TABLE ${name} (LIKE typed INCLUDING ALL);
      INSERT INTO ${name} (id, price, free, prices, day, clock, at, span)
      VALUES (1, -12.5, 1234, '{1.5}', '1969-12-31', '01:02:03.456', '2024-02-03 01:02:03.456', '1 year 2 mons -3 days -04:05:06.7')`);
    const topic = `${name}.public.${name}.json`;
    await kafka.createTopic(topic);
    const settings = {
      'table.include.list': `public.${name}`,
      'decimal.handling.mode': decimals,
      'time.precision.mode': times,
      'interval.handling.mode': 'string',
    };
    const connector = startDebezium(postgres, { name, brokers: kafka.address, encodings: ['json'], settings });
    await connector.reaches(1);
    await connector.stop();
    await db.query(`CREATE TABLE ${name} (${OURS.typed});
      COPY INTO ${name} FROM ${kafkaPipes(db).scan(topic)} USING JSON ENVELOPE = DEBEZIUM`);
    await expectSame(name, name, `id, day, clock, at, span, ${columns}`);
  });
});
