// Each file in examples/, typed into psql.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { API_KEY, PNG, startApi } from '../support/apis.mjs';
import { startMoto } from '../support/clouds.mjs';
import { sharedKafka } from '../support/kafka-shared.mjs';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { available } from '../support/programs.mjs';
import { startPostgres } from '../support/services.mjs';

afterAll(cleanUp);

describe.runIf(available('psql'))('the example', () => {
  let server;
  beforeAll(async () => {
    server = await startPenstock();
  });

  function follow(name, variables = {}) {
    const settings = Object.entries(variables).map(([key, value]) => `\\set ${key} '''${value}'''\n`);
    return server.psql(settings.join('') + readFileSync(new URL(`../../examples/${name}.sql`, import.meta.url)));
  }
  const eventually = (sql) => expect.poll(() => server.psql(sql), { timeout: 30_000 });

  test.runIf(available('kafka'))('kafka-to-aggregate', async () => {
    const kafka = await sharedKafka();
    await kafka.createTopic('clicks', { partitions: 4 });
    await follow('kafka-to-aggregate', { brokers: kafka.address });
    await kafka.produce(
      'clicks',
      [1, 1, 2].map((user_id) => ({ user_id, event_type: 'view', ts: '2026-01-01 10:00:05' })),
    );
    await eventually('TABLE clicks.per_minute').toBe('2026-01-01 10:00:00|view|3|2');
  });

  test.runIf(available('moto_server'))('files-to-clean-table', async () => {
    const moto = await startMoto();
    const bucket = await moto.bucket('readings');
    await bucket.announce();
    const [key_id, secret] = [...moto.keys.matchAll(/'(.*?)'/g)].map(([, value]) => value);
    await follow('files-to-clean-table', {
      endpoint: moto.endpoint,
      key_id,
      secret,
      location: 's3://readings/',
      queue: 'readings',
    });
    await bucket.put(
      'day/1.csv',
      'device,celsius,taken_at\nA1 ,20.5,2026-01-01\na1,20.5,2026-01-01\nb,n/a,2026-01-01\nc,999,2026-01-01\n',
    );
    await eventually('TABLE sensors.clean').toBe('a1|20.5|2026-01-01 00:00:00');
  });

  test.runIf(available('initdb'))('postgres-to-totals', async () => {
    const postgres = await startPostgres('wal_level=logical');
    const source = await postgres.connect();
    await source.query(readFileSync(new URL('../../examples/shop.sql', import.meta.url), 'utf8'));
    await follow('postgres-to-totals', {
      host: '127.0.0.1',
      port: postgres.port,
      database: 'postgres',
      password: 'unused',
    });
    await source.query('UPDATE orders SET customer_id = 2 WHERE id = 2');
    await expect
      .poll(() => source.rows('TABLE spending ORDER BY 1').catch(String), { timeout: 30_000 })
      .toEqual([
        ['acme', '1', '20.00'],
        ['globex', '2', '17.50'],
      ]);
  });

  test('stream-to-replica', async () => {
    await follow('stream-to-replica');
    await server.psql("INSERT INTO shop.orders VALUES (1, 'new', 5), (2, 'new', 6)");
    await eventually('SELECT count(*) FROM shop.replica').toBe('2');
    await server.psql("UPDATE shop.orders SET status = 'paid' WHERE id = 1; DELETE FROM shop.orders WHERE id = 2");
    await eventually('TABLE shop.replica').toBe('1|paid|5.00');
  });

  test('images-to-captions', async () => {
    const [api, folder] = [await startApi(), server.folder('uploads')];
    await follow('images-to-captions', {
      folder: folder.url,
      base_url: `${api.url}/v1`,
      api_key: API_KEY,
      model: 'eye',
    });
    folder.put('notes.txt', 'not an image');
    folder.put('dam.png', PNG);
    await eventually('TABLE gallery.captions').toBe('dam.png|Caption this: data:image/png;base64,');
    expect(api.requests.map(({ body }) => body.model)).toEqual(['eye']);
  });
});
