import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kafkaPipes } from '../support/kafka-pipes.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { seeded } from '../support/random.mjs';

afterAll(cleanUp);

const UNCHANGED = '__debezium_unavailable_value';
const event = (op, after, before = null) => ({ before, after, source: { ts_ms: 1 }, op });
const tombstone = (key) => ({
  key: typeof key === 'object' && key?.constructor === Object ? JSON.stringify(key) : key,
  value: null,
});

describe.runIf(available('kafka'))('an upsert from Kafka', () => {
  let kafka;
  let server;
  let db;
  let pipes;
  async function connect(started) {
    server = await started;
    db = await server.connect();
    pipes = kafkaPipes(db);
  }
  beforeAll(async () => {
    kafka = await sharedKafka();
    await connect(startPenstock());
    await db.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}']`);
    return () => kafka.disconnect();
  });

  const rows = async (from) => (await db.rows(`SELECT * FROM ${from} ORDER BY ALL`)).map((row) => row.join('|'));
  async function create(name, columns, options, partitions = 1) {
    await kafka.createTopic(name, { partitions });
    await pipes.create(name, { columns, from: `${pipes.scan(name)} USING JSON ${options}` });
  }
  const load = (name, messages) => kafka.send(name, messages).then(() => pipes.refresh(name));
  const reasons = async (name) => (await pipes.rejects(name, 'reason')).flat();

  test('deletes by a key in any form, and rejects a tombstone whose key it cannot read', async () => {
    await create('up_keys', 'id bigint PRIMARY KEY, name text NOT NULL', 'WRITE_MODE = UPSERT');
    const ids = ['1', '2', '3', '4', '5', '6', '9007199254740992', '9007199254740993'];
    await load(
      'up_keys',
      ids.map((id) => ({ value: `{"id":${id},"name":"a"}` })),
    );
    await load('up_keys', [
      ...['1', '"2"', '{"id":9007199254740993}', { schema: { type: 'int64' }, payload: 3 }].map(tombstone),
      tombstone({ schema: { type: 'struct', fields: [{ field: 'id', type: 'int64' }] }, payload: { id: 4 } }),
      ...[tombstone('5'), { value: { id: 5, name: 'again' } }, { value: { id: 7, name: 'gone' } }, tombstone('7')],
      ...[null, 'six', Buffer.from([0, 0, 0, 6]), { other: 6 }].map(tombstone),
    ]);
    expect(await rows('up_keys')).toEqual(['5|again', '6|a', '9007199254740992|a']);
    expect(await reasons('up_keys')).toEqual(
      [/has no key/, /invalid input for type bigint/, /neither text/, /no field/].map((each) =>
        expect.stringMatching(each),
      ),
    );
    expect(await pipes.status('up_keys', 'tombstones')).toBe('11');
  });

  test('refuses a replay, and names the reset that loads the rejects in their order', async () => {
    await create('up_rewind', 'id int PRIMARY KEY, n int', 'WRITE_MODE = UPSERT');
    const values = [{ id: 1, n: 1 }, ...[1, 2, 3].map((id) => ({ id, n: 2 ** 40 })), { id: 1, n: 2 }];
    await load('up_rewind', [...values.map((value) => ({ value })), tombstone('2')]);
    await db.query('ALTER TABLE up_rewind ALTER COLUMN n TYPE bigint');
    const { hint } = await db.failure('ALTER PIPE up_rewind REPLAY REJECTS');
    await db.query(/ALTER PIPE \S+ SET .*?'up_rewind:0:1'/.exec(hint)[0]);
    await pipes.refresh('up_rewind');
    expect(await rows('up_rewind')).toEqual(['1|2', `3|${2 ** 40}`]);
  });

  test('sends tombstones through a query, of decoded or of raw records', async () => {
    await kafka.createTopic('up_query');
    await kafka.send('up_query', [
      ...['a', 'b', 'c'].map((code) => ({ key: code, value: { code, n: 1 } })),
      { key: 'c', value: '{"code":"c","n":2}\n{"code":"c","n":3}' },
      tombstone('a'),
    ]);
    const scan = pipes.scan('up_query');
    await db.query(`CREATE TABLE decoded (id text PRIMARY KEY, n int NOT NULL); CREATE TABLE raw (id text PRIMARY KEY, at bigint);
      COPY INTO decoded FROM (SELECT upper(code), n * 2 FROM ${scan} (code text, n int) USING JSON) WRITE_MODE = UPSERT;
      COPY INTO raw FROM (SELECT decode(key), "offset" FROM ${scan}) WRITE_MODE = UPSERT`);
    expect(await rows('decoded')).toEqual(['B|2', 'C|6']);
    expect(await rows('raw')).toEqual(['b|1', 'c|3']);
  });

  test('carries an unchanged value over a change of key whose halves arrive apart, in either order', async () => {
    await create('up_moves', 'id int PRIMARY KEY, body text', 'ENVELOPE = DEBEZIUM', 2);
    await load('up_moves', [{ partition: 1, value: event('c', { id: 1, body: 'large' }) }]);
    const halves = (from, to) => [
      { partition: from % 2, headers: { '__debezium.newkey': `{"id":${to}}` }, value: event('d', null, { id: from }) },
      {
        partition: to % 2,
        headers: { '__debezium.oldkey': `{"id":${from}}` },
        value: event('c', { id: to, body: UNCHANGED }),
      },
    ];
    for (const half of [...halves(1, 2), ...halves(2, 3).reverse()]) await kafka.send('up_moves', [half]);
    await load('up_moves', [{ value: event('t', null) }, { value: event('u', { id: 8, body: UNCHANGED }) }]);
    expect(await rows('up_moves')).toEqual(['3|large']);
    expect((await reasons('up_moves')).sort()).toEqual([
      expect.stringMatching(/^a truncate has no order/),
      expect.stringMatching(/no earlier row has it/),
    ]);
  });

  test.each([
    { name: 'up_model', options: 'WRITE_MODE = UPSERT', partitions: 3, seed: 1 },
    { name: 'up_model_events', options: 'ENVELOPE = DEBEZIUM', partitions: 1, seed: 2 },
  ])('equals a model through a kill, with $options', async ({ name, options, partitions, seed }) => {
    const [random, model, hasEnvelope] = [seeded(seed), new Map(), partitions === 1];
    await kafka.createTopic(name, { partitions });
    await db.query(`CREATE TABLE ${name} (id int PRIMARY KEY, n int CHECK (n >= 0), body text, hits int DEFAULT 0);
      CREATE PIPE ${name} BATCH_SIZE_PER_KAFKA_PARTITION = 60 AS COPY INTO ${name} (id, n, body) FROM ${pipes.scan(name)} USING JSON ${options}`);
    let [bad, hits, count] = [0, 0, 0];
    // The keys whose last body was rejected, so that an event which leaves it out is rejected too.
    const behind = new Set();
    // Key 0 is never deleted, so it must keep every hit that a client has given it.
    function change() {
      const [id, n, newId] = [random.between(0, 25), ++count, random.between(1, 25)];
      const [old, key] = [model.get(id), JSON.stringify({ id })];
      const put = (row, op = 'u') => ({ key, value: hasEnvelope ? event(op, row) : row });
      const removal = { key, value: hasEnvelope ? event('d', null, { id }) : null };
      if (random.chance(0.1)) {
        if (hasEnvelope) behind.add(id);
        return ++bad && [put({ id, n: random.pick([-1, 'x']), body: 'bad' })];
      }
      const isBehind = behind.delete(id);
      if (id > 0 && random.chance(0.2)) {
        model.delete(id);
        if (!hasEnvelope || !old || model.has(newId) || newId === id) return [removal];
        if (isBehind || behind.has(newId)) bad++;
        else model.set(newId, { n, body: old.body });
        return [
          { ...removal, headers: { '__debezium.newkey': JSON.stringify({ id: newId }) } },
          tombstone(key),
          { ...put({ id: newId, n, body: UNCHANGED }, 'c'), headers: { '__debezium.oldkey': key } },
        ];
      }
      const keepsBody = hasEnvelope && old && random.chance(0.6);
      if (keepsBody && isBehind) {
        bad++;
        behind.add(id);
      } else model.set(id, { n, body: keepsBody ? old.body : `body ${n}` });
      return [put({ id, n, body: keepsBody ? UNCHANGED : `body ${n}` })];
    }
    const send = () => kafka.send(name, Array.from({ length: 200 }, change).flat());
    const loaded = () => db.value(`SELECT rows_loaded FROM sys.pipes WHERE pipe_name = '${name}'`);
    for (let round = 0; round < 5; round++) {
      const before = await loaded();
      await send();
      await until(async () => {
        hits += (await db.query(`UPDATE ${name} SET hits = hits + 1 WHERE id = 0`)).rowCount;
        return (await loaded()) !== before;
      });
      if (round === 2) await connect(server.restart('SIGKILL'));
    }
    await pipes.refresh(name);
    const expected = [...model]
      .sort(([a], [b]) => a - b)
      .map(([id, { n, body }]) => `${id}|${n}|${body}|${id ? 0 : hits}`);
    expect(await rows(name)).toEqual(expected);
    expect(await reasons(name)).toHaveLength(bad);
  });
});
