// The statements of Singdata's pipeline guide, unchanged, typed into psql and sent through node-postgres.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CONSUMERS, MERGE, PATTERN_1, PATTERN_3 } from '../support/guide-statements.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, until } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';

afterAll(cleanUp);

describe.runIf(available('kafka', 'psql')).for(['psql', 'node-postgres'])('through %s', (via) => {
  let kafka;
  let server;
  let run;
  beforeAll(async () => {
    [kafka, server] = await Promise.all([sharedKafka(), startPenstock()]);
    await kafka.createTopic('app_events', { partitions: 4 });
    const client = await server.connect();
    run = via === 'psql' ? server.psql : async (sql) => (await client.rows(sql)).map((row) => row.join('|')).join('\n');
    await run(
      `CREATE SCHEMA ods; CREATE SCHEMA dwd; CREATE STORAGE CONNECTION kafka_conn TYPE KAFKA BOOTSTRAP_SERVERS = ['${kafka.address}'];`,
    );
    return async () => {
      await server.child.stop();
      await kafka.deleteTopic('app_events');
    };
  });

  test('Kafka feeds a table, and two dynamic tables follow by themselves', async () => {
    const event = (user_id, second) => ({
      event_id: `e${second}`,
      user_id,
      event_type: 'click',
      page: '/',
      ts: `2026-01-01T10:00:${second}Z`,
    });
    const modes = async () =>
      (await run(`SHOW DYNAMIC TABLE REFRESH HISTORY WHERE name = 'event_stats';`))
        .split('\n')
        .map((line) => line.split('|')[10]);
    await run(PATTERN_1);
    await kafka.produce('app_events', [event(1, 10), event(1, 20), event(2, 30)]);
    await until(async () => (await run('SELECT * FROM dwd.event_stats;')) === '2026-01-01 10:00:00|click|3|2');
    expect(await modes()).toEqual(['INCREMENTAL', 'FULL']);

    await run(
      `CREATE DYNAMIC TABLE dwd.daily TARGET_LAG = '1 second' AS SELECT minute::date AS day, sum(event_cnt) AS events, max(uv) AS peak FROM dwd.event_stats GROUP BY 1;`,
    );
    await kafka.produce('app_events', [event(3, 40)]);
    await until(async () => (await run('SELECT * FROM dwd.daily;')) === '2026-01-01|4|3');
    await run(`ALTER DYNAMIC TABLE dwd.event_stats SET TARGET_LAG = '1 second';`);
    await until(async () => (await modes())[0] === 'NO_DATA');
    expect(await modes()).toEqual(['NO_DATA', 'INCREMENTAL', 'INCREMENTAL', 'FULL']);
  });

  test.for(['', 'PRIMARY KEY'])(
    'the MERGE keeps the replica in step (order_id %s)',

    async (key) => {
      await run(`DROP TABLE IF EXISTS ods.orders, dwd.orders_replica CASCADE;
      CREATE TABLE ods.orders (order_id BIGINT ${key}, customer_id BIGINT, product STRING, amount DECIMAL(10,2), status STRING, order_date DATE);`);
      await run(PATTERN_3);
      const order = (id, status) => `INSERT INTO ods.orders VALUES (${id}, 7, 'pump', 9.5, '${status}', '2026-01-01');`;
      const changes = [
        order(1, 'new') + order(2, 'new') + order(3, 'new'),
        `UPDATE ods.orders SET status = 'paid', amount = 10 WHERE order_id = 1; DELETE FROM ods.orders WHERE order_id = 2; ${order(4, 'new')}`,
        'UPDATE ods.orders SET amount = amount + 1;',
        ...(key
          ? [
              `DELETE FROM ods.orders WHERE order_id = 3; ${order(3, 'again')} UPDATE ods.orders SET order_id = 40 WHERE order_id = 4;`,
            ]
          : []),
      ];
      for (const change of changes) {
        await run(change);
        const waiting = await run('SELECT count(*) FROM orders_sync_stream;');
        await run(`BEGIN; ${MERGE} ROLLBACK;`);
        expect(await run('SELECT count(*) FROM orders_sync_stream;')).toBe(waiting);
        await run(MERGE);
        expect(await run('SELECT * FROM dwd.orders_replica ORDER BY 1;')).toBe(
          await run('SELECT * FROM ods.orders ORDER BY 1;'),
        );
        expect([waiting === '0', await run('SELECT count(*) FROM orders_sync_stream;')]).toEqual([false, '0']);
      }
    },
  );

  test('each consumer has an offset of its own', async () => {
    await run('CREATE TABLE orders (id INT, status STRING); CREATE TABLE notified (id INT);');
    await run(CONSUMERS);
    await run(`INSERT INTO orders VALUES (1, 'new');`);
    await run(`UPDATE orders SET status = 'paid';`);
    expect(await run('SELECT status FROM orders_stream_for_notify;')).toBe('new');
    await run('INSERT INTO notified SELECT id FROM orders_stream_for_notify;');
    expect(await run('SELECT count(*) FROM orders_stream_for_notify;')).toBe('0');
    expect(await run('SELECT __change_type, status FROM orders_stream_for_dw;')).toBe('INSERT|paid');
  });
});
