// A sink against a topic's limits, and against a broker that refuses or loses things.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { kafkaPipes, withIds } from '../support/kafka-pipes.mjs';
import { startKafkaProxy } from '../support/kafka-proxy.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startTampering } from '../support/kafka-tampering.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';

afterAll(cleanUp);

const INIT_PRODUCER_ID = 22;
const range = (count) => Array.from({ length: count }, (_, i) => i);

describe.runIf(available('kafka'))('a sink', () => {
  let kafka;
  let tampering;
  let server;
  let db;
  const connect = (name, { address }) =>
    db.query(`CREATE STORAGE CONNECTION ${name} TYPE KAFKA BOOTSTRAP_SERVERS = ['${address}']`);
  beforeAll(async () => {
    [kafka, server] = await Promise.all([sharedKafka(), startPenstock({ args: ['--maintenance-interval', '0.5'] })]);
    tampering = await startTampering(kafka.address);
    db = await server.connect();
    await connect('k', kafka);
    await connect('tampered', tampering);
    return () => kafka.disconnect();
  });

  /** A topic, and a table and a sink of the same name. */
  async function create(name, { connection = 'k', more = '', ...topic } = {}) {
    await kafka.createTopic(name, topic);
    await db.query(`CREATE TABLE ${name} (id int PRIMARY KEY, v text);
      CREATE SINK ${name} FROM ${name} INTO KAFKA (CONNECTION => '${connection}', TOPIC => '${name}'${more})`);
  }
  const status = (name, column) => db.value(`SELECT ${column} FROM sys.sinks WHERE name = $1`, [name]);
  async function deliveredIds(name) {
    await until(async () => (await status(name, 'state')) === 'IDLE');
    return (await kafka.read(name)).map(({ key }) => JSON.parse(key).id).sort((a, b) => a - b);
  }

  test("splits to the topic's limit, also after that is lowered", async () => {
    await create('small_batches', { configs: { 'max.message.bytes': 262_144 } });
    await db.query("INSERT INTO small_batches SELECT range, repeat('x', 300) FROM range(2000)");
    expect(await deliveredIds('small_batches')).toEqual(range(2000));
    await kafka.configureTopic('small_batches', { 'max.message.bytes': 10_000 });
    await db.query("INSERT INTO small_batches SELECT range, repeat('x', 300) FROM range(2000, 4000)");
    expect(await deliveredIds('small_batches')).toEqual(range(4000));
  });

  test('sends no row that came and went while its owner lacked the table, until it changes hands', async () => {
    await create('regranted');
    await db.query(`CREATE USER sender; GRANT SELECT ON regranted TO sender; GRANT USAGE ON CONNECTION k TO sender;
      ALTER SINK regranted OWNER TO sender`);
    for (const sql of [
      'REVOKE SELECT ON regranted FROM sender',
      "INSERT INTO regranted VALUES (1, 'meanwhile')",
      'DELETE FROM regranted',
      'GRANT SELECT ON regranted TO sender',
    ])
      await db.query(sql);
    await until(async () => (await status('regranted', 'last_error'))?.includes('before it was granted'));
    expect(await kafka.read('regranted')).toEqual([]);
    await db.query('ALTER SINK regranted OWNER TO penstock');
    expect(await deliveredIds('regranted')).toEqual([1, 1]);
  });

  test("chooses the partition that Java's client would", async () => {
    await create('hashed', { partitions: 7, more: ", KEY => 'v'" });
    await kafka.createTopic('hashed_by_kcat', { partitions: 7 });
    await db.query("INSERT INTO hashed SELECT range, repeat('é', range::int) || range FROM range(40)");
    await deliveredIds('hashed');
    const places = async (topic) =>
      (await kafka.read(topic)).map(({ key, partition }) => `${key}\t${partition}`).sort();
    const args = ['-b', kafka.address, '-P', '-t', 'hashed_by_kcat', '-K', '\t', '-X', 'partitioner=murmur2'];
    execFileSync(findProgram('kcat'), args, { input: (await places('hashed')).join('\n') });
    expect(await places('hashed')).toEqual(await places('hashed_by_kcat'));
  });

  test('stops at a row that is too large, repeats nothing, and goes on once it may set the row aside', async () => {
    await create('oversized', { partitions: 3 });
    await db.query(
      "INSERT INTO oversized SELECT range, repeat('x', CASE range WHEN 20 THEN 1100000 ELSE 1 END) FROM range(40)",
    );
    const error = await until(() => status('oversized', 'last_error'));
    expect(error).toMatch(/key \{"id":20\}.*takes 1100\d{3} bytes.*max.message.bytes is 1048588/);
    await server.child.prints(/a row cannot be sent to topic ..oversized/);
    expect(server.child.output).not.toContain('with key');
    server = await server.restart('SIGKILL');
    db = await server.connect();
    const [remedy] = /ALTER SINK .* CONTINUE/.exec(await until(() => status('oversized', 'last_error')));
    await db.query(remedy);
    expect(await deliveredIds('oversized')).toEqual(range(40).filter((id) => id !== 20));
    expect(await db.value('SHOW CREATE SINK oversized')).toContain("ON_ERROR => 'continue'");
    expect(
      await db.rows(`SELECT sink_name, pipe_name, table_name, source, decode(kafka_key), length(raw_text::json ->> 'v')
        FROM sys.rejects WHERE source = 'oversized'`),
    ).toEqual([['public.oversized', null, 'public.oversized', 'oversized', '{"id":20}', '1100000']]);
    expect(await status('oversized', "rows_rejected || ' ' || last_warning")).toMatch(
      /^1 the row with key \{"id":20\}/,
    );
    const health = () => db.value("SELECT health FROM sys.pipeline WHERE kind = 'sink' AND name = 'oversized'");
    expect(await health()).toBe('warning');
    await db.query('ALTER SINK oversized DISMISS REJECTS');
    expect([await health(), await status('oversized', 'rows_rejected')]).toEqual(['ok', '1']);
  });

  test('sends a row that stopped it once the limit is raised, though its table was altered meanwhile', async () => {
    await create('raised', { configs: { 'max.message.bytes': 1000 } });
    await db.query("INSERT INTO raised VALUES (0, 'a'), (1, repeat('x', 2000)), (2, 'b')");
    await until(() => status('raised', 'last_error'));
    await db.query("ALTER TABLE raised ADD COLUMN w int; INSERT INTO raised VALUES (3, 'c', 1)");
    await kafka.configureTopic('raised', { 'max.message.bytes': 5000 });
    expect(await deliveredIds('raised')).toEqual(range(4));
    expect(await status('raised', 'rows_rejected')).toBe('0');
  });

  test("keeps the rejects of a dynamic table's initial rows, for those who may read its past", async () => {
    await kafka.createTopic('derived', { configs: { 'max.message.bytes': 1000 } });
    await db.query(`CREATE TABLE sizes AS SELECT range::int AS id FROM range(4); CREATE ROLE outsider LOGIN;
      CREATE DYNAMIC TABLE derived TARGET_LAG = '1 minute' AS SELECT id, repeat('x', id % 2 * 2000) AS v FROM sizes`);
    await db.query(`CREATE SINK derived FROM derived
      INTO KAFKA (CONNECTION => 'k', TOPIC => 'derived', KEY => 'id', SHOW_INITIAL_ROWS => true, ON_ERROR => 'continue')`);
    expect(await deliveredIds('derived')).toEqual([0, 2]);
    // Clean-up has run once it has purged a dropped table.
    await db.query("CREATE TABLE fleeting (id int) WITH PROPERTIES ('data_retention_days' = '0'); DROP TABLE fleeting");
    await until(async () => (await db.value('SELECT count(*) FROM sys.dropped_tables')) === '0');
    const keys = "SELECT decode(kafka_key) FROM sys.rejects WHERE sink_name = 'public.derived' ORDER BY 1";
    const outsider = await server.connect({ user: 'outsider' });
    expect(await outsider.rows(keys)).toEqual([]);
    await db.query('GRANT SELECT ON derived TO outsider');
    // They are rows from before the grant.
    expect(await outsider.rows(keys)).toEqual([]);
    await db.query('GRANT USAGE ON CONNECTION k TO outsider; ALTER SINK derived OWNER TO outsider');
    expect(await outsider.rows(keys)).toEqual([['{"id":1}'], ['{"id":3}']]);
    await db.query('ALTER SINK derived SET ON_ERROR = ABORT; INSERT INTO sizes VALUES (5)');
    await db.query('REFRESH DYNAMIC TABLE derived');
    expect(await until(() => status('derived', 'last_error'))).toContain('{"id":5}');
    expect((await db.failure('ALTER SINK derived SET ON_ERROR = SKIP_FILE')).message).toContain('abort, continue');
  });

  test("holds the names of its key's columns, and no others", async () => {
    await create('held', { partitions: 4, configs: { 'max.message.bytes': 5000 } });
    await db.query(
      "INSERT INTO held SELECT range, repeat('x', CASE range WHEN 1 THEN 9000 ELSE 1 END) FROM range(400)",
    );
    await until(() => status('held', 'last_error'));
    const refused = async (statement) => expect((await db.failure(statement)).code).toBe('2BP01');
    await refused('ALTER TABLE held RENAME COLUMN id TO order_id');
    await db.query('ALTER TABLE held RENAME COLUMN v TO w; ALTER SINK held SET ON_ERROR = CONTINUE');
    expect(await deliveredIds('held')).toEqual(range(400).filter((id) => id !== 1));

    const define = (key, count = 'n') => `CREATE OR REPLACE DYNAMIC TABLE held_counts TARGET_LAG = '1 minute'
      AS SELECT id AS ${key}, count(*) AS ${count} FROM held GROUP BY 1`;
    const sink = (more) =>
      db.query(`DROP SINK IF EXISTS counts;
        CREATE SINK counts FROM held_counts INTO KAFKA (CONNECTION => 'k', TOPIC => 'held_counts'${more})`);
    await db.query(define('a'));
    await sink('');
    await refused(define('b'));
    await refused('ALTER DYNAMIC TABLE held_counts RENAME COLUMN a TO b');
    await db.query(define('a', 'm'));
    await sink(", KEY => 'm'");
    await refused('ALTER DYNAMIC TABLE held_counts RENAME COLUMN m TO n');
    await db.query(define('b', 'm'));
  });

  test('takes one producer id for all its batches and partitions', async () => {
    await create('steady', { partitions: 3, connection: 'tampered' });
    const earlier = tampering.connections.length;
    for (const id of range(6)) {
      await db.query(`INSERT INTO steady VALUES (${id})`);
      await until(async () => (await status('steady', 'state')) === 'IDLE');
    }
    expect(await deliveredIds('steady')).toEqual(range(6));
    const requests = tampering.connections.slice(earlier).flat();
    expect(requests.filter((request) => request.readInt16BE(4) === INIT_PRODUCER_ID)).toHaveLength(1);
  });

  async function proxied(name) {
    const proxy = await startKafkaProxy(kafka.address);
    onTestFinished(() => proxy.stop());
    await connect(name, proxy);
    return proxy;
  }

  test('and a pipe leave their place to others while the broker stalls', async () => {
    const proxy = await proxied('stalling');
    await db.query('CREATE VCLUSTER narrow MAX_CONCURRENCY = 1');
    await create('stalled', { connection: 'stalling' });
    await db.query('ALTER SINK stalled SET VCLUSTER = narrow');
    await db.query(`CREATE DYNAMIC TABLE beside TARGET_LAG = '1 second' VCLUSTER = narrow AS SELECT id FROM stalled`);
    const pipes = kafkaPipes(db);
    await proxy.atOnce(async () => {
      const from = `${pipes.scan('stalled', '', 'stalling')} USING JSON`;
      await pipes.create('stalled_in', { from, properties: "VIRTUAL_CLUSTER = 'narrow'" });
      await db.query('INSERT INTO stalled VALUES (1)');
      await until(async () => (await db.value('SELECT count(*) FROM beside')) === '1', 'a refresh', 7000);
    });
    await pipes.reaches('stalled_in', 1);
    expect(await deliveredIds('stalled')).toEqual([1]);
    await db.query('DROP PIPE stalled_in');
  });

  test('dates a batch afresh after a stall, for a topic that takes no old times', async () => {
    const proxy = await proxied('delaying');
    await create('punctual', { connection: 'delaying', configs: { 'message.timestamp.before.max.ms': 1000 } });
    await db.query('INSERT INTO punctual VALUES (0)');
    await deliveredIds('punctual');
    await proxy.atOnce(async () => {
      await db.query('INSERT INTO punctual VALUES (1)');
      const insertedAt = Date.now();
      await until(() => Date.now() > insertedAt + 1500, 'the batch to age');
    });
    expect(await deliveredIds('punctual')).toEqual([0, 1]);
    expect(server.child.output).not.toContain('clock');
  });

  test('repeats nothing when it is suspended in the middle of a batch', async () => {
    await create('halted');
    await db.query('INSERT INTO halted (id) FROM range(100000)');
    await until(() => kafka.offset('halted', 0, 'end'));
    await db.query('ALTER SINK halted SUSPEND');
    await db.query('ALTER SINK halted RESUME');
    await until(async () => (await status('halted', 'state')) === 'IDLE');
    expect(await kafka.offset('halted', 0, 'end')).toBe(100_000);
  });

  test('finds the one record of a batch that the broker calls invalid', async () => {
    await create('picky', { connection: 'tampered', more: ", ON_ERROR => 'continue'" });
    await db.query("INSERT INTO picky SELECT range, CASE range WHEN 13 THEN 'invalid' END FROM range(30)");
    expect(await deliveredIds('picky')).toEqual(range(30).filter((id) => id !== 13));
    expect(await status('picky', 'last_warning')).toMatch(/\{"id":13\}.*refuses the record as invalid/);
  });

  test('stores a batch once when its acknowledgement is lost', async () => {
    await create('doubtful', { connection: 'tampered' });
    await db.query("INSERT INTO doubtful VALUES (0, 'unacknowledged'), (1, 'b')");
    expect(await deliveredIds('doubtful')).toEqual([0, 1]);
    expect(tampering.tries).toBe(2);
  });

  test('goes on when its topic is created again with fewer partitions', async () => {
    await create('remade', { partitions: 4 });
    await db.query('INSERT INTO remade (id) FROM range(20)');
    await deliveredIds('remade');
    await kafka.deleteTopic('remade');
    await kafka.createTopic('remade');
    await db.query('DELETE FROM remade');
    expect([...new Set(await deliveredIds('remade'))]).toEqual(range(20));
  });

  // kafkajs's request queue would wake the process every millisecond, which is a thousand times for each long poll.
  test.runIf(existsSync('/proc/self/status'))('and an idle pipe leave the server asleep between polls', async () => {
    const [proxy, own] = await Promise.all([startKafkaProxy(kafka.address), startPenstock()]);
    onTestFinished(() => proxy.stop());
    const client = await own.connect();
    await kafka.fill('asleep', withIds(1));
    await client.query(`CREATE STORAGE CONNECTION k TYPE KAFKA BOOTSTRAP_SERVERS = ['${proxy.address}']`);
    await kafkaPipes(client).create('asleep');
    await client.query("CREATE SINK asleep FROM asleep INTO KAFKA (CONNECTION => 'k', TOPIC => 'asleep_out')");
    await kafkaPipes(client).refresh('asleep');
    async function wakeUpsAfter(polls) {
      for (let i = 0; i < polls; i++) {
        const { lastFetch } = proxy;
        await until(() => proxy.lastFetch !== lastFetch);
      }
      const status = readFileSync(`/proc/${own.child.process.pid}/status`, 'utf8');
      return Number(/^voluntary_ctxt_switches:\s*(\d+)/m.exec(status)[1]);
    }
    const before = await wakeUpsAfter(5);
    expect((await wakeUpsAfter(4)) - before).toBeLessThan(400);
  });
});
