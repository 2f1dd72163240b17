// Deeply nested values load by the same rules as shallow ones, and a type too deep to plan is refused.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

let db;
let folder;
beforeAll(async () => {
  const server = await startPenstock();
  db = await server.connect();
  folder = server.folder('in');
  await db.query(`CREATE EXTERNAL VOLUME v LOCATION '${folder.url}'`);
});
afterAll(cleanUp);

/** How each level wraps a type and a value, and the step that leads back into it. */
const LEVELS = {
  struct: { type: (of) => `struct(a ${of}, b int)`, json: (of) => `{"b":1,"A":${of}}`, step: '.a' },
  list: { type: (of) => `${of}[]`, json: (of) => `[null,${of}]`, step: '[2]' },
  map: { type: (of) => `map(text, ${of})`, json: (of) => `{"k":${of}}`, step: "['k']" },
};
const BOTTOM = 'struct(n numeric(38,9), s text, t timestamp)';

/** Loads one record for each of `bottoms`, inside the levels, which are named from the outside in. */
async function load(levels, bottoms) {
  const wrapped = (form, inner) => levels.reduceRight((of, level) => LEVELS[level][form](of), inner);
  await db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (v ${wrapped('type', BOTTOM)})`);
  folder.put('f', bottoms.map((bottom) => `{"v":${wrapped('json', bottom)}}\n`).join(''));
  await db.query("COPY INTO t FROM VOLUME v USING JSON FILES ('f') ON_ERROR = CONTINUE");
}

test.for([
  'list struct list struct list struct list',
  'struct struct map struct struct list map',
  'struct struct struct struct struct struct struct struct struct struct struct',
])('a value loads exactly, and a fault at its bottom is named: %s', async (shape) => {
  const levels = shape.split(' ');
  const faults = {
    '{"n":"x"}': '"x" is not valid for numeric',
    '{"n":1,"z":2}': 'the struct has no field "z"',
    '{"n":1,"N":2}': 'a field is given twice',
    '[7]': '"[7]" is not a JSON object',
  };
  await load(levels, ['{"n":1234567890.123456789,"S":1.10,"t":"25/03/2026"}', ...Object.keys(faults)]);
  expect(await db.rows("SELECT error FROM TABLE(copy_errors('t')) ORDER BY row_number")).toEqual(
    Object.values(faults).map((fault) => [expect.stringContaining(fault)]),
  );
  const bottom = levels.reduce((path, level) => `(${path})${LEVELS[level].step}`, 'v');
  expect(await db.rows(`SELECT (${bottom}).n, (${bottom}).s, (${bottom}).t FROM t`)).toEqual([
    ['1234567890.123456789', '1.10', '2026-03-25 00:00:00'],
  ]);
});

test('a type with more than eight levels of arrays and maps is refused', async () => {
  await db.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (v map(text, int${'[]'.repeat(8)}))`);
  folder.put('f', '{"v":{}}\n');
  await expect(db.query("COPY INTO t FROM VOLUME v USING JSON FILES ('f')")).rejects.toThrow(
    'nests arrays and maps 9 levels deep; the limit is 8: load the field as json',
  );
});
