// Letters beyond ASCII. The server that postgres/parity/ is compared with has the C locale, where they belong to no class.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';
import { startPostgres } from '../support/services.mjs';

let clients: Awaited<ReturnType<Awaited<ReturnType<typeof startPenstock>>['connect']>>[];

beforeAll(async () => {
  const [ours, theirs] = await Promise.all([startPenstock(), startPostgres()]);
  await (await theirs.connect()).query("CREATE DATABASE letters TEMPLATE template0 LC_CTYPE 'C.UTF-8'");
  clients = await Promise.all([ours.connect(), theirs.connect({ database: 'letters' })]);
});
afterAll(cleanUp);

test.for([
  ...'alpha alnum word upper lower space cntrl print graph punct blank digit'
    .split(' ')
    .map((name) => `array_agg(i ORDER BY i) FROM generate_series(1, 600) i WHERE chr(i) ~ '[[:${name}:]]'`),
  String.raw`array_agg(i ORDER BY i) FROM generate_series(1, 13000) i WHERE chr(i) ~ '\s'`,
  String.raw`'é' ~ '\W', 'é' ~* '[[:upper:]]', 'é' ~ '[^\W\d]', '-' ~ '[\w-]', 'k' ~* '\W', 'हिन्दी' ~ '^\w+$'`,
  String.raw`regexp_replace('José Müller', '\W', '', 'g'), substring('Müller x' FROM '\w+')`,
  String.raw`'éa' ~ '\ya', 'un café noir' ~ '\ycafé\y', 'cafés' ~ '\mcafé\M', regexp_like('où', '\yoù\y')`,
  String.raw`x ~ '^[\w.]{1,64}$', x ~ '\W{2}', x ~ '[^\S]{1}' FROM (VALUES ('a.b'), ('aé'), ('a -'), ('«»'), (NULL)) v(x)`,
  String.raw`x ~ p, regexp_replace(x, p, '_', 'g'), upper(x) ~ p FROM (VALUES ('é b', '\w'), ('é-', '[^\w]'),
    ('É', '[[:upper:]]'), ('a', '\w'), ('é]', '[]\s]'), (NULL, '\w'), ('\w é', '\\w'), ('é-', '[\w-]')) v(x, p)`,
  "initcap('élan ßa o''neil'), upper('straße ÿ'), lower('İ ΣΑΣ'), 'É' ILIKE 'é', reverse('añb😀')",
])('%s', async (query) => {
  const [ours, theirs] = await Promise.all(clients.map((client) => client.rows(`SELECT ${query}`)));
  expect(ours).toEqual(theirs);
});
