import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';

afterAll(cleanUp);

let server;
let db;
beforeAll(async () => {
  server = await startPenstock();
  db = await server.connect();
});

const lines = (...records) =>
  records.map((each) => `${typeof each === 'string' ? each : JSON.stringify(each)}\n`).join('');
const rows = async (from) => (await db.rows(`SELECT * FROM ${from} ORDER BY ALL`)).map((row) => row.join('|'));
const rejects = async (table) =>
  (
    await db.rows(`SELECT record, reason FROM sys.rejects WHERE source LIKE '%/${table}/%' ORDER BY source, record`)
  ).map((row) => row.join(': '));

/** Makes a table, and a volume `name_in` for it. `copy` replaces one file and loads it. */
async function prepare(name, columns) {
  const folder = server.folder(name);
  await db.query(`CREATE TABLE ${name} (${columns}); CREATE EXTERNAL VOLUME ${name}_in LOCATION '${folder.url}'`);
  const copy = (records, options = 'WRITE_MODE = UPSERT', target = name) => {
    folder.put('data.json', lines(...records));
    return db.rows(`COPY INTO ${target} FROM VOLUME ${name}_in USING JSON ${options}`);
  };
  return { put: folder.put, copy };
}

describe('an upsert from files', () => {
  test('is refused where it could not be right', async () => {
    await prepare('refused', 'id int, name text');
    const failure = (rest, target = 'refused') => db.failure(`COPY INTO ${target} FROM VOLUME refused_in ${rest}`);
    expect(await failure('USING JSON WRITE_MODE = UPSERT')).toMatchObject({ code: '42P16', hint: /ADD PRIMARY KEY/ });
    await db.query('ALTER TABLE refused ADD CONSTRAINT pk PRIMARY KEY (id)');
    expect((await failure('USING JSON WRITE_MODE = UPSERT', 'refused (name)')).message).toMatch(/without column "id"/);
    expect((await failure('USING JSON WRITE_MODE = MERGE')).message).toMatch(/must be one of append, upsert/);
    expect((await failure('USING CSV ENVELOPE = DEBEZIUM')).message).toMatch(/JSON or Avro/);
    expect((await failure('USING JSON ENVELOPE = DEBEZIUM WRITE_MODE = APPEND')).message).toMatch(/must be UPSERT/);
    expect((await failure('USING JSON DECIMAL_HANDLING_MODE = STRING')).message).toMatch(/is for ENVELOPE/);

    await db.query(
      `CREATE PIPE refused_pipe AS COPY INTO refused FROM '@refused_in' FILE_FORMAT 'json' (ENVELOPE 'debezium')`,
    );
    const options = await db.value("SELECT copy_options FROM sys.pipes WHERE pipe_name = 'refused_pipe'");
    expect(JSON.parse(options)).toMatchObject({ write_mode: 'upsert', envelope: 'debezium' });
    for (const change of ['DROP CONSTRAINT pk', 'DROP COLUMN id', 'ALTER COLUMN id TYPE text'])
      expect((await db.failure(`ALTER TABLE refused ${change}`)).code).toBe('2BP01');
    expect(await db.failure('ALTER PIPE refused_pipe REPLAY REJECTS')).toMatchObject({ code: '0A000' });

    await db.query(
      'CREATE ROLE adder LOGIN; GRANT INSERT ON refused TO adder; GRANT READ ON VOLUME refused_in TO adder',
    );
    await db.query('SET ROLE adder');
    expect((await failure('USING JSON WRITE_MODE = UPSERT')).code).toBe('42501');
    await db.query('RESET ROLE');
  });

  test('updates rows in place, and leaves alone what it does not change', async () => {
    const { copy } = await prepare(
      'items',
      "id int PRIMARY KEY, name text, note text NOT NULL DEFAULT 'new', n serial",
    );
    const load = (...records) => copy(records, undefined, 'items (id, name)');
    await load({ id: 1, name: 'a' }, { id: 2, name: 'x' }, { id: 2, name: 'b' });
    await db.query(`UPDATE items SET note = 'mine';
      CREATE TABLE STREAM items_all ON TABLE items WITH PROPERTIES ('TABLE_STREAM_MODE' = 'STANDARD');
      CREATE TABLE STREAM items_new ON TABLE items WITH PROPERTIES ('TABLE_STREAM_MODE' = 'APPEND_ONLY')`);
    await load({ id: 1, name: 'a' }, { id: 2, name: 'B' }, { id: 3, name: 'c' });
    expect(await rows('items')).toEqual(['1|a|mine|1', '2|B|mine|2', '3|c|new|3']);
    expect(await rows('(SELECT id, __change_type FROM items_all)')).toEqual([
      '2|UPDATE_AFTER',
      '2|UPDATE_BEFORE',
      '3|INSERT',
    ]);
    expect(await rows('(SELECT id FROM items_new)')).toEqual(['3']);
    const history = await db.rows('DESC HISTORY items');
    await load({ id: 2, name: 'B' });
    expect(await db.rows('DESC HISTORY items')).toEqual(history);
  });

  test('takes files in order of path, whatever their layouts', async () => {
    const { put } = await prepare('ordered', 'id int PRIMARY KEY, name text');
    put('1.csv', 'id,name\n1,first\n2,first\n3,first\n');
    put('2.csv', 'name;id\nsecond;1\nsecond;2\n');
    put('3.csv', 'id,name\n1,third\n');
    await db.query(
      "COPY INTO ordered FROM VOLUME ordered_in USING CSV FILES ('3.csv', '2.csv', '1.csv') WRITE_MODE = UPSERT",
    );
    expect(await rows('ordered')).toEqual(['1|third', '2|second', '3|first']);
  });

  test('compares the numbers in paths by their values', async () => {
    const { put } = await prepare('numbered', 'id int PRIMARY KEY, n int');
    for (const n of [9, 10]) put(`part-${n}.json`, lines({ id: 1, n }));
    await db.query('COPY INTO numbered FROM VOLUME numbered_in USING JSON WRITE_MODE = UPSERT');
    expect(await rows('numbered')).toEqual(['1|10']);
  });

  test('loads a corrected file only if no later one has been loaded', async () => {
    const { put } = await prepare('mended', 'id int PRIMARY KEY, n int');
    const load = (files) => {
      for (const [name, record] of Object.entries(files)) put(`${name}.json`, lines(record));
      return db.query('ALTER PIPE mended_pipe REFRESH');
    };
    await db.query('CREATE PIPE mended_pipe AS COPY INTO mended FROM VOLUME mended_in USING JSON WRITE_MODE = UPSERT');
    await load({ a: { id: 1, n: 'x' }, b: { id: 1, n: 2 }, c: { id: 2, n: 'x' } });
    await load({ a: { id: 1, n: 1 }, c: { id: 2, n: 3 } });
    expect(await rows('mended')).toEqual(['1|2', '2|3']);
    expect(await rejects('mended')).toEqual([expect.stringMatching(/comes before b.json/)]);
  });

  test('keeps the other constraints, and falls back on the record before a rejected one', async () => {
    const { copy } = await prepare('users', 'id int PRIMARY KEY, mail text UNIQUE, age int NOT NULL CHECK (age > 0)');
    const user = (id, mail, age = 1) => ({ id, mail, age });
    await copy([user(1, 'a'), user(2, 'b'), user(3, 'c'), user(4, 'd')]);
    const records = [
      ...[user(1, 'b'), user(2, 'a')],
      ...[user(3, 'c', 2), user(3, 'd', 3), user(3, 'c', -1), user(3, 'c', null), user(3, 'c', 'old')],
      ...[user(5, 'e'), user(6, 'e'), user(null, 'f')],
    ];
    await expect(copy(records)).rejects.toThrow(/record 4: duplicate key \(d\)/);
    expect(await rows('users')).toEqual(['1|a|1', '2|b|1', '3|c|1', '4|d|1']);
    expect((await copy(records, 'WRITE_MODE = UPSERT ON_ERROR = CONTINUE'))[0].slice(1, 3)).toEqual([
      'PARTIALLY_LOADED',
      '4',
    ]);
    expect(await rows('users')).toEqual(['1|b|1', '2|a|1', '3|c|2', '4|d|1', '5|e|1']);
    expect((await rejects('users')).map((each) => each.slice(0, 16))).toEqual([
      '4: duplicate key',
      '5: new row for r',
      '6: null value vi',
      '7: invalid input',
      '9: duplicate key',
      '10: null value v',
    ]);
  });

  test('skips a bad file whole, and judges later files without it', async () => {
    const { put } = await prepare('skips', "id int PRIMARY KEY, mail text UNIQUE CHECK (mail <> '')");
    put('1.json', lines({ id: 1, mail: 'a' }));
    put('2.json', lines({ id: 1, mail: 'z' }, { id: 2, mail: 'b' }, { id: 3, mail: '' }));
    put('3.json', lines({ id: 4, mail: 'b' }));
    put('4.json', lines({ id: 1, mail: 'y' }, '{broken'));
    await db.query('CREATE PIPE skips_pipe AS COPY INTO skips FROM VOLUME skips_in USING JSON WRITE_MODE = UPSERT');
    await db.query('ALTER PIPE skips_pipe REFRESH');
    expect(await rows('skips')).toEqual(['1|a', '4|b']);
    expect(await rejects('skips')).toHaveLength(2);
  });

  test('adds columns for new fields, between files that update rows', async () => {
    const { put, copy } = await prepare('grown', 'id int PRIMARY KEY, a text');
    await copy([{ id: 1, a: 'old' }]);
    await db.query("ALTER TABLE grown SET PROPERTIES ('schema_evolution' = 'true')");
    put('data.json', lines({ id: 1, a: 'new' }, { id: 2, a: 'new' }));
    put('later.json', JSON.stringify([{ id: 2, a: 'new', b: 'added' }]));
    await db.query('COPY INTO grown FROM VOLUME grown_in USING JSON WRITE_MODE = UPSERT');
    expect(await rows('grown')).toEqual(['1|new|', '2|new|added']);
  });

  test("waits for a client's open write, and loses none of it", async () => {
    const { copy } = await prepare('shared', 'id int PRIMARY KEY, name text, hits int DEFAULT 0');
    await copy([{ id: 1, name: 'a' }]);
    const other = await server.connect();
    await other.query('BEGIN; UPDATE shared SET hits = hits + 1');
    const loading = copy([{ id: 1, name: 'b' }], undefined, 'shared (id, name)');
    const watcher = await server.connect();
    await until(
      () => watcher.value("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"),
      'the COPY to wait',
    );
    await other.query('COMMIT');
    await loading;
    expect(await rows('shared')).toEqual(['1|b|1']);
  });
});

describe("files of Debezium's events", () => {
  const UNCHANGED = '__debezium_unavailable_value';
  const event = (op, after, before = null, source = {}) => ({ before, after, source, op });
  const DEBEZIUM = 'ENVELOPE = DEBEZIUM ON_ERROR = CONTINUE';

  test('apply each kind of event, and keep a rejected one whole', async () => {
    const { copy } = await prepare('kinds', 'id int PRIMARY KEY, body text NOT NULL');
    const lacking = event('u', { id: 9, body: UNCHANGED });
    await db.query("INSERT INTO kinds VALUES (9, 'truncated')");
    await copy(
      [
        ...[event('r', { id: 1, body: 'truncated' }), event('t', null), lacking],
        ...[{ ts_ms: 1 }, { op: 'm', message: {} }, { status: 'BEGIN', id: '1', data_collections: null }, 'null'],
        ...[
          event('c', { id: 2, body: 'b' }),
          event('c', { id: 3, body: 'c' }),
          event('d', null, { id: 3, body: null }),
        ],
        ...[event('u', { id: 4, body: 'moved' }, { id: 2, body: 'b' }), event('x', {}), { id: 5 }, event('d', null)],
      ],
      DEBEZIUM,
    );
    expect(await rows('kinds')).toEqual(['4|moved']);
    expect(await rejects('kinds')).toEqual([
      expect.stringMatching(/^3: .*no earlier row has it/),
      '12: the event\'s op, "x", is not known',
      expect.stringMatching(/^13: the record is not a Debezium event/),
      '14: the event has no "before" row',
    ]);
    const raw = await db.value("SELECT decode(raw) FROM sys.rejects WHERE source LIKE '%/kinds/%' AND record = 3");
    expect(JSON.parse(raw)).toEqual(lacking);
  });

  test('are not guessed at where they have no schema', async () => {
    const { copy } = await prepare('bare', 'id int PRIMARY KEY, price numeric(8,2), at timestamp, clock time');
    const records = [
      { price: '+x4=' },
      { price: '1234' },
      { at: 1706922123456 },
      { clock: 3723456 },
      { price: '12.50' },
    ];
    const events = records.map((fields, i) => event('c', { id: i + 1, ...fields }));
    await copy(events, DEBEZIUM);
    expect(await rows('bare')).toEqual(['5|12.50||']);
    expect((await rejects('bare')).filter((reason) => /without a schema/.test(reason))).toHaveLength(4);
    await copy(events.slice(1), `OPTIONS (timestampUnit = 'ms') ${DEBEZIUM} DECIMAL_HANDLING_MODE = STRING`);
    await copy(events.slice(0, 1), `${DEBEZIUM} DECIMAL_HANDLING_MODE = PRECISE`);
    expect(await rows('bare')).toEqual([
      '1|-12.50||',
      '2|1234.00||',
      '3||2024-02-03 01:02:03.456|',
      '4|||01:02:03.456',
      '5|12.50||',
    ]);
  });

  test('pass through a query, which never sees the placeholder', async () => {
    const { put } = await prepare('shaped', 'id int PRIMARY KEY, n int, loud text, label text');
    const load = (...events) => {
      put('data.json', lines(...events));
      return db.query(`COPY INTO shaped FROM (SELECT id * 10, n, upper(body), title || n
        FROM VOLUME shaped_in (id int, n int, body text, title text) USING JSON WHERE n < 100) ${DEBEZIUM}`);
    };
    const row = (id, n, body = 'b', title = 't') => ({ id, n, body, title });
    await load(...[1, 2, 3, 4].map((id) => event('c', row(id, 1))));
    await load(
      event('u', row(1, 2, UNCHANGED)),
      event('u', row(1, 3, 'b', UNCHANGED)),
      event('u', row(2, 100), row(2, 1)),
      event('d', null, row(3, 1)),
      event('d', null, { id: 4 }),
    );
    expect(await rows('shaped')).toEqual(['10|2|B|t2', '40|1|B|t1']);
    expect(await rejects('shaped')).toEqual([
      expect.stringMatching(/^2: .*unchanged value of "title"/),
      expect.stringMatching(/^5: the query gives no row for this delete/),
    ]);
  });

  test('never take an unchanged value from a row that has missed a change of it', async () => {
    const { copy } = await prepare('missed', 'id int PRIMARY KEY, n int CHECK (n > 0), body text, day date');
    const change = (id, n, body, more) => event('u', { id, n, body, ...more });
    const move = (from, to) => [
      event('d', null, { id: from }, { lsn: from }),
      event('c', { id: to, n: 2, body: UNCHANGED }, null, { lsn: from }),
    ];
    await copy(
      [1, 2, 3, 4, 5, 6].map((id) => change(id, 1, 'old')),
      DEBEZIUM,
    );
    const missed = [
      ...[change(1, -1, 'new'), change(1, 2, UNCHANGED), change(2, 'x', 'new'), change(3, 1, 'new', { day: 1.5 })],
      ...[change(4, -1, UNCHANGED), change(5, -1, 'new'), change(6, -1, 'new')],
    ];
    await copy(missed, DEBEZIUM);
    const later = [...[1, 2, 3, 4].map((id) => change(id, 2, UNCHANGED)), ...move(5, 15), change(6, 1, 'newer')];
    await copy(later, DEBEZIUM);
    await copy([change(6, 2, UNCHANGED)], DEBEZIUM);
    expect(await rows('missed')).toEqual(['1|1|old|', '2|1|old|', '3|1|old|', '4|2|old|', '6|2|newer|']);
    expect((await rejects('missed')).filter((each) => /earlier event of the row/.test(each))).toHaveLength(5);
    await copy([change(1, 1, 'new'), change(1, 3, UNCHANGED)], 'ENVELOPE = DEBEZIUM');
    expect(await rows('missed WHERE id = 1')).toEqual(['1|3|new|']);
  });

  test('count an event that was filtered out, or skipped with its file, as missed', async () => {
    const { put, copy } = await prepare('passed', 'id int PRIMARY KEY, n int, body text');
    const change = (id, n, body) => event('u', { id, n, body });
    await copy([change(1, 1, 'old'), change(2, 1, 'old')], DEBEZIUM);
    put('data.json', lines(change(1, 0, 'new')));
    await db.query(`COPY INTO passed FROM (SELECT * FROM VOLUME passed_in (id int, n int, body text) USING JSON WHERE n > 0)
      ENVELOPE = DEBEZIUM`);
    await copy([change(2, 1, 'new'), change(3, 'x', '')], 'ENVELOPE = DEBEZIUM ON_ERROR = SKIP_FILE');
    for (const id of [1, 2])
      await expect(copy([change(id, 2, UNCHANGED)], 'ENVELOPE = DEBEZIUM')).rejects.toThrow(/earlier event of the row/);
  });

  test('know on a branch what main has missed, and catch up apart from it', async () => {
    const { copy } = await prepare('forked', 'id int PRIMARY KEY, n int, body text');
    const load = (n, body, at = '') => copy([event('u', { id: 1, n, body })], DEBEZIUM, `forked ${at}`);
    await load(1, 'old');
    await load('x', 'new');
    await db.query('CREATE BRANCH fix');
    await load(2, UNCHANGED, 'AT BRANCH fix');
    expect(await rows('forked AT BRANCH fix')).toEqual(['1|1|old']);
    await load(2, 'new', 'AT BRANCH fix');
    await load(3, UNCHANGED, 'AT BRANCH fix');
    await load(3, UNCHANGED);
    expect([await rows('forked AT BRANCH fix'), await rows('forked')]).toEqual([['1|3|new'], ['1|1|old']]);
    await db.query('DROP BRANCH fix FORCE');
  });

  test('do not move a newer row when a change of key is read again', async () => {
    const { copy } = await prepare('again', 'id int PRIMARY KEY, body text');
    await copy([event('c', { id: 1, body: 'moved' })], DEBEZIUM);
    const events = [
      event('d', null, { id: 1 }, { lsn: 1 }),
      event('c', { id: 2, body: UNCHANGED }, null, { lsn: 1 }),
      event('c', { id: 1, body: 'newer' }, null, { lsn: 2 }),
    ];
    await copy(events, DEBEZIUM);
    await copy(events, DEBEZIUM);
    expect(await rows('again')).toEqual(['1|newer', '2|moved']);
  });

  test('are rejected where NULL may stand for an unchanged array', async () => {
    const { copy } = await prepare('arrays', 'id int PRIMARY KEY, fs float8[]');
    const from = (lsn) => ({ connector: 'postgresql', lsn });
    const large = Array(300).fill(1.5);
    const create = (id, fs, lsn = id) => event('c', { id, fs }, null, from(lsn));
    const clear = (id, before = null) => event('u', { id, fs: null }, before, from(0));
    await copy([create(1, large), create(2, [1]), create(3, large), create(4, large)], DEBEZIUM);
    await copy(
      [
        ...[clear(1), clear(1), clear(2), clear(3, { id: 3, fs: large }), clear(3)],
        ...[event('d', null, { id: 4 }, from(9)), create(14, null, 9), create(5, large), clear(5), create(4, null)],
      ],
      DEBEZIUM,
    );
    expect(await rows('(SELECT id, cardinality(fs) FROM arrays)')).toEqual(['1|300', '2|', '3|', '4|', '5|300']);
    expect((await rejects('arrays')).map((each) => /^(\d+): Debezium sends NULL/.exec(each)?.[1])).toEqual([
      '1',
      '2',
      '7',
      '9',
    ]);
  });

  test('may have a placeholder of their own', async () => {
    const { copy } = await prepare('custom', 'id int PRIMARY KEY, body text, bytes bytea, uids uuid[], ns bigint[]');
    await db.query("INSERT INTO custom VALUES (1, 'a', 'b', '{}', '{1}')");
    // Debezium 3.7.1 sent these values with unavailable.value.placeholder=N/A.
    const after = {
      id: 1,
      body: 'N/A',
      bytes: 'Ti9B',
      uids: ['382b0f51-8577-3fa0-b67a-8ed8056c7759'],
      ns: [78, 47, 65],
    };
    const before = await rows('custom');
    await copy([event('u', after)], "ENVELOPE = DEBEZIUM UNAVAILABLE_VALUE_PLACEHOLDER = 'N/A'");
    expect(await rows('custom')).toEqual(before);
  });

  test('are skipped by a pipe that has loaded a later file of their series', async () => {
    const { put } = await prepare('late', 'id int PRIMARY KEY');
    put('a-10.json', lines(event('d', null, { id: 1 })));
    await db.query('CREATE PIPE late_pipe AS COPY INTO late FROM VOLUME late_in USING JSON ENVELOPE = DEBEZIUM');
    await db.query('ALTER PIPE late_pipe REFRESH');
    put('a-9.json', lines(event('c', { id: 1 })));
    put('0-9.json', lines(event('c', { id: 2 })));
    await db.query('ALTER PIPE late_pipe REFRESH');
    expect(await rows('late')).toEqual(['2']);
    expect(await rejects('late')).toEqual([expect.stringMatching(/comes before a-10.json/)]);
  });

  test('do not truncate a table that pipes share', async () => {
    const { put } = await prepare('pooled', 'id int PRIMARY KEY');
    await db.query('INSERT INTO pooled VALUES (1)');
    for (const name of ['pooled_a', 'pooled_b'])
      await db.query(`CREATE PIPE ${name} AS COPY INTO pooled FROM VOLUME pooled_in USING JSON ${DEBEZIUM}`);
    put('1.json', lines(event('t', null)));
    await db.query('ALTER PIPE pooled_a REFRESH');
    expect(await rows('pooled')).toEqual(['1']);
    expect(await rejects('pooled')).toContainEqual(expect.stringMatching(/pooled_b loads the table too/));
  });

  test('truncate only their own PARTITION', async () => {
    const { copy } = await prepare('regions', 'region text, id int, PRIMARY KEY (region, id)');
    await copy([event('c', { id: 1 })], DEBEZIUM, "regions PARTITION (region = 'east')");
    await copy([event('c', { id: 1 }), event('c', { id: 2 })], DEBEZIUM, "regions PARTITION (region = 'west')");
    await copy([event('t', null)], DEBEZIUM, "regions PARTITION (region = 'west')");
    expect(await rows('regions')).toEqual(['east|1']);
  });
});
