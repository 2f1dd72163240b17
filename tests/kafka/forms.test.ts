import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';

let kafka;
let db;
let pipes;
beforeAll(async () => {
  kafka = await sharedKafka();
  db = await (await startPenstock()).connect();
  pipes = kafkaPipes(db);
  await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']`);
  return () => kafka.disconnect();
});
afterAll(cleanUp);

const TIME = 1_700_000_000_123;
const positional = (topic, { group = '', range = "'','','',''", bad = 0, value = 'raw', map = '' } = {}) =>
  `read_kafka('${kafka.address}', '${topic}', '', '${group}', ${range}, 'raw', '${value}', ${bad}, map(${map}))`;
const idOf = (scan) => `(SELECT parse_json(value::string)['id']::int AS id FROM ${scan})`;
const replay = async (name) => {
  await db.query(`ALTER PIPE ${name} REPLAY REJECTS`);
  return db.notices.at(-1).message;
};

describe.runIf(available('kafka'))('a query', () => {
  test('gives raw records in either form, and moves no offset', async () => {
    await kafka.createTopic('plain', { partitions: 2 });
    const headers = { h: ['old', 'new'], 'a.b': Buffer.from([255]) };
    await kafka.send('plain', [{ partition: 1, key: 'a', value: 'one', timestamp: TIME, headers }]);
    await kafka.configureTopic('plain', { 'message.timestamp.type': 'LogAppendTime' });
    const [{ logAppendTime }] = await kafka.send('plain', [{ partition: 1, key: 'b', value: null, timestamp: TIME }]);
    const appended = new Date(Number(logAppendTime))
      .toISOString()
      .replace('T', ' ')
      .replace(/\.?0*Z/, '+00');
    const columns =
      "topic, partition, offset, timestamp, timestamp_type, headers['h']::string, headers['a.b'], cardinality(headers), key::string, value";
    for (const scan of [pipes.scan('plain', "GROUP_ID => 'onlooker'"), positional('plain', { group: 'onlooker' })])
      expect(await db.rows(`SELECT ${columns} FROM ${scan} ORDER BY offset`)).toEqual([
        ['plain', '1', '0', '2023-11-14 22:13:20.123+00', 'CreateTime', 'new', '\\xff', '2', 'a', '\\x6f6e65'],
        ['plain', '1', '1', appended, 'LogAppendTime', null, null, '0', 'b', null],
      ]);
    expect(await kafka.groupOffsets('onlooker', 'plain')).toEqual({ 0: -1, 1: -1 });
  });

  test('gives a header that has no value as NULL', async () => {
    await kafka.createTopic('bare');
    execFileSync(findProgram('kcat'), ['-b', kafka.address, '-P', '-t', 'bare', '-H', 'none'], { input: 'one' });
    for (const scan of [pipes.scan('bare'), positional('bare')])
      expect(await db.rows(`SELECT cardinality(headers), headers['none'] FROM ${scan}`)).toEqual([['1', null]]);
  });

  test('takes a range of times and a number of bad records by position', async () => {
    await kafka.createTopic('ranged');
    await kafka.send(
      'ranged',
      [{ id: 1 }, { id: 2 }, '{oops', { id: 4 }].map((value, i) => ({ value, timestamp: TIME + i })),
    );
    const range = `'','','${TIME + 1}','${TIME + 3}'`;
    const query = (bad) => `SELECT value->>'id' FROM ${positional('ranged', { range, bad, value: 'json' })}`;
    expect((await db.failure(query(0))).message).toContain('offset 2 of partition 0 of topic "ranged"');
    expect(await pipes.column(query(1))).toEqual(['2']);
    expect(db.notices.at(-1).message).toBe('1 bad record was passed over');
  });

  test('makes a table with inferred columns', async () => {
    await kafka.fill('inferred', [{ id: 1, at: '2026-03-02', n: 1 }, null, { id: 2, n: 1.5, tags: ['a'] }]);
    await db.query(`CREATE TABLE inferred AS SELECT * FROM ${pipes.scan('inferred')} USING JSON`);
    expect(await db.rows("SELECT column_name, data_type FROM sys.columns WHERE table_name = 'inferred'")).toEqual([
      ['id', 'bigint'],
      ['at', 'date'],
      ['n', 'double precision'],
      ['tags', 'json'],
    ]);
    expect(await db.rows('SELECT * FROM inferred ORDER BY id')).toEqual([
      ['1', '2026-03-02', '1', null],
      ['2', null, '1.5', '["a"]'],
    ]);
    await kafka.createTopic('void');
    expect((await db.failure(`SELECT * FROM ${pipes.scan('void')} USING JSON`)).message).toContain('no record');
    expect(await db.rows(`SELECT * FROM ${pipes.scan('void')}`)).toEqual([]);
  });
});

describe.runIf(available('kafka'))('a COPY by hand', () => {
  test('aborts on a bad record unless told to go on, and stores no offset', async () => {
    await kafka.fill('manual', [{ id: 1 }, '{oops', null, { id: 2 }]);
    await db.query('CREATE TABLE manual (id int)');
    const copy = `COPY INTO manual FROM ${pipes.scan('manual')} USING JSON`;
    expect((await db.failure(copy)).message).toContain('offset 1 of partition 0 of topic "manual"');
    expect(await pipes.ids('manual')).toEqual([]);
    await db.query(`${copy} ON_ERROR = CONTINUE`);
    await db.query(`COPY INTO manual FROM ${idOf(positional('manual'))} ON_ERROR = CONTINUE`);
    expect(await pipes.ids('manual')).toEqual([1, 1, 2, 2]);
  });
});

describe.runIf(available('kafka'))('a pipe', () => {
  test.each(['named', 'unnamed'])('transforms raw records under %s arguments', async (name) => {
    await kafka.createTopic(name, { partitions: 2 });
    const scan = name === 'named' ? pipes.scan(name) : positional(name, { group: name });
    await pipes.create(name, {
      columns: 'id int NOT NULL, k text, trace text, part int, place bigint, sent timestamptz, at timestamp, day text',
      from: `(SELECT j['id']::int, key::string, headers['trace']::string, partition, offset, timestamp,
          timestamp_millis(j['at']::bigint), date_format(timestamp_millis(j['at']::bigint), 'yyyy/MM/dd HH:mm')
        FROM (SELECT *, parse_json(value::string) AS j FROM ${scan}))`,
    });
    const values = [{ id: 1, at: TIME }, '{oops', null, { id: 'x' }, Buffer.from([255]), { id: 2 }];
    await kafka.send(
      name,
      values.map((value, i) => ({
        value,
        partition: 1,
        key: `k${i}`,
        timestamp: TIME,
        headers: i ? {} : { trace: 'é' },
      })),
    );
    await pipes.refresh(name);
    expect(await db.rows(`SELECT * FROM ${name} ORDER BY id`)).toEqual([
      ['1', 'k0', 'é', '1', '0', '2023-11-14 22:13:20.123+00', '2023-11-14 22:13:20.123', '2023/11/14 22:13'],
      ['2', 'k5', null, '1', '5', '2023-11-14 22:13:20.123+00', null, null],
    ]);
    expect((await pipes.rejects(name, 'kafka_offset')).flat()).toEqual(['1', '2', '3', '4']);
  });

  test('counts a tombstone for which its query gives only NULLs, and rejects other such records', async () => {
    await kafka.fill('graves', [{ id: 1 }, null, '{oops', { id: 2 }]);
    await pipes.create('graves', { from: idOf(pipes.scan('graves')) });
    expect(await pipes.loaded('graves')).toEqual([1, 2]);
    expect(await pipes.rejects('graves', 'kafka_offset, raw')).toEqual([['2', '\\x7b6f6f7073']]);
    expect(await pipes.status('graves', 'tombstones')).toBe('1');
  });

  test('goes on from its group, or else from the latest offset, and tells the group', async () => {
    await kafka.fill('grouped', withIds(1, 2), withIds(3));
    await kafka.setGroupOffset('readers', 'grouped', 0, 1);
    await pipes.create('grouped', { from: idOf(positional('grouped', { group: 'readers' })) });
    await kafka.produce('grouped', withIds(4), 1);
    expect(await pipes.loaded('grouped')).toEqual([2, 4]);
    await until(async () => (await kafka.groupOffsets('readers', 'grouped'))[1] === 2, 'the group', 5000);
    expect(await kafka.groupOffsets('readers', 'grouped')).toEqual({ 0: 2, 1: 2 });
    const map = "'kafka.auto.offset.reset', 'earliest'";
    await pipes.create('fresh', { from: idOf(positional('grouped', { group: 'fresh', map })) });
    expect(await pipes.loaded('fresh')).toEqual([1, 2, 3, 4]);
  });

  test('reads several topics, each from its own offset', async () => {
    await kafka.fill('east.1', withIds(1, 2));
    await kafka.fill('west', [{ id: 3 }, '{oops']);
    await pipes.create('sides', { from: `${pipes.scan('east.1, west', "START => 'east.1:0:1'")} USING JSON` });
    expect(await pipes.loaded('sides')).toEqual([2, 3]);
    await db.query("ALTER PIPE sides SET RESET_KAFKA_GROUP_OFFSETS = 'east.1:0:0'");
    expect(await pipes.loaded('sides')).toEqual([1, 2, 2, 3]);
    expect(await pipes.status('sides', 'rows_rejected')).toBe('1');
  });

  test('reads CSV', async () => {
    await kafka.fill('lines', ['1;"a;""b"""', '\ufeff2;\r\n', '3;"x\ny"', '4', '5;a;b', 'six;a', null, '7;""']);
    await pipes.create('lines', {
      columns: 'id int, v text',
      from: `${pipes.scan('lines')} USING CSV OPTIONS (sep = ';')`,
    });
    await pipes.refresh('lines');
    expect(await db.rows('SELECT * FROM lines ORDER BY id')).toEqual([
      ['1', 'a;"b"'],
      ['2', null],
      ['3', 'x\ny'],
      ['7', ''],
    ]);
    expect((await pipes.rejects('lines', 'reason')).flat()).toEqual([
      'malformed CSV: expected 2 fields, found 1',
      'malformed CSV: expected 2 fields, found 3',
      'invalid input for type integer: "six"',
    ]);
    expect(
      await pipes.column(`SELECT f1 FROM ${pipes.scan('lines', "END => '0:1'")} USING CSV OPTIONS (sep = ';')`),
    ).toEqual(['a;"b"']);
  });

  test('keeps raw records, with their values as JSON if asked', async () => {
    const framed = Buffer.from('\0\0\0\0\x07{"id":2}');
    const spaced = Buffer.from('\0\0\0\0\x07\n {"id":3}');
    await kafka.createTopic('kept');
    await kafka.send('kept', [
      { key: 'a', value: '[1]' },
      { key: 'b', value: null },
    ]);
    await kafka.produce('kept', ['{oops', framed, spaced]);
    await pipes.create('kept', {
      columns: '"offset" bigint, key bytea, value json',
      from: pipes.scan('kept', "VALUE_FORMAT => 'json'"),
    });
    await pipes.refresh('kept');
    expect(await db.rows('SELECT "offset", key::string, value IS NULL, value->>\'id\' FROM kept ORDER BY 1')).toEqual([
      ['0', 'a', 'f', null],
      ['1', 'b', 't', null],
      ['3', null, 'f', '2'],
      ['4', null, 'f', '3'],
    ]);
    expect(await pipes.rejects('kept', 'kafka_offset, reason')).toEqual([['2', 'the record is not valid JSON']]);
  });

  test('takes the unit of a timestamp from an option', async () => {
    await kafka.fill('units', [{ ts: 1_700_000_000 }]);
    await pipes.create('units', {
      columns: 'ts timestamp',
      from: `${pipes.scan('units')} USING JSON OPTIONS (TIMESTAMP_UNIT = 'ms')`,
    });
    await pipes.refresh('units');
    expect(await pipes.column('SELECT ts FROM units')).toEqual(['1970-01-20 16:13:20']);
  });

  test('is unhealthy while it rejects everything, and replays each reject once', async () => {
    await kafka.fill('mended', [{ id: 1.5 }, { id: 2.5 }, '{oops']);
    await pipes.create('mended');
    expect(await pipes.becomes('mended', 'UNHEALTHY')).toMatch(
      /last 3 records.*ALTER PIPE public.mended REPLAY REJECTS/,
    );
    expect(await replay('mended')).toBe('0 rows loaded, 3 rejected');
    await db.query('ALTER TABLE mended ALTER COLUMN id TYPE numeric(12,1)');
    expect([await replay('mended'), await replay('mended')]).toEqual([
      '2 rows loaded, 1 rejected',
      '0 rows loaded, 1 rejected',
    ]);
    expect(await pipes.loaded('mended')).toEqual([1.5, 2.5]);
    expect(await pipes.status('mended', "concat_ws(' ', pipe_status, rows_loaded, rows_rejected)")).toBe('RUNNING 2 1');
  });

  test('keeps its position under a new COPY, which sees all of a replayed record', async () => {
    await kafka.fill('altered', [{ id: 1 }]);
    await kafka.send('altered', [{ key: 'k', value: { n: 2 }, timestamp: TIME, headers: { h: 'v' } }]);
    await pipes.create('altered', { columns: 'id int, origin text' });
    expect(await pipes.loaded('altered')).toEqual([1]);
    await db.query(`ALTER PIPE altered AS COPY INTO altered FROM (
      SELECT value['n']::int, concat_ws(' ', topic, offset, key::string, headers['h']::string, epoch_ms(timestamp))
      FROM ${pipes.scan('altered', "VALUE_FORMAT => 'json'")})`);
    await kafka.produce('altered', [{ n: 3 }]);
    expect(await pipes.loaded('altered')).toEqual([1, 3]);
    expect(await replay('altered')).toBe('1 row loaded, 0 rejected');
    expect(await db.value('SELECT origin FROM altered WHERE id = 2')).toBe(`altered 1 k v ${TIME}`);
  });

  test('counts unknown fields, and with schema evolution adds them', async () => {
    await kafka.fill('evolving', [
      { id: 1, note: 'a' },
      { id: 2, note: 'b', n: 1 },
    ]);
    await pipes.create('evolving');
    await pipes.refresh('evolving');
    expect(JSON.parse(await pipes.status('evolving', 'unknown_fields'))).toEqual({ note: 2, n: 1 });
    await db.query("ALTER TABLE evolving SET PROPERTIES ('schema_evolution' = 'true')");
    await kafka.produce('evolving', [{ id: 3, 'Unit Price': 1.5 }]);
    await pipes.refresh('evolving');
    expect(await db.rows('SELECT id, unit_price FROM evolving ORDER BY id')).toEqual([
      ['1', null],
      ['2', null],
      ['3', '1.5'],
    ]);
  });
});
