// Whatever is wrong with the lines around it, each record of a CSV file is loaded as it was written, or rejected.
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp } from '../support/processes.mjs';

afterAll(cleanUp);

const text = fc.string({ unit: fc.constantFrom('a', 'é', ' ', ',', '"', '\n', '\r\n', ';', '\\', '7'), maxLength: 6 });
const line = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ kind: fc.constant('good'), value: text, padding: fc.constantFrom('', '', ',', ',,') }),
  },
  fc.record({
    kind: fc.constant('bad'),
    written: fc.constantFrom('9', '9,a,b', '9,"a"b', '9,"a\nb",c', 'x,a', '"9" 9,a'),
  }),
  fc.record({ kind: fc.constant('blank'), written: fc.constantFrom('', ' ', ',', ',,,') }),
);
const file = fc.record({
  lines: fc.array(line, { maxLength: 8 }),
  end: fc.constantFrom('\n', '\r\n'),
  last: fc.constantFrom('', '', '\n', '\n', '\n9,"open\n9,a\n'),
});

function written({ lines, end, last }) {
  const quoted = (value) => (/^[aé7;\\]+$/.test(value) ? value : `"${value.replaceAll('"', '""')}"`);
  return (
    ['id,v', ...lines.map((each, i) => each.written ?? `${i},${quoted(each.value)}${each.padding}`)].join(end) + last
  );
}

test('every record is loaded or rejected, and a file with an open quote loads nothing', async () => {
  const server = await startPenstock();
  const [db, folder] = [await server.connect(), server.folder('in')];
  await db.query(`CREATE EXTERNAL VOLUME v LOCATION '${folder.url}'; CREATE TABLE t (id int, v text)`);
  const holds = async (files, begun) => {
    for (const [i, each] of files.entries()) folder.put(`${10 + i}`, written(each));
    await db.query(`TRUNCATE t; BEGIN; ${begun ? 'SELECT 1' : ''}`);
    const names = files.map((_, i) => `'${10 + i}'`);
    const result = await db.rows(
      `COPY INTO t FROM VOLUME v USING CSV OPTIONS (escape = '"') FILES (${names}) ON_ERROR = CONTINUE`,
    );
    await db.query('COMMIT');
    const isWhole = ({ last }) => !last.includes('open');
    const rows = files.map((each) =>
      isWhole(each) ? each.lines.flatMap(({ kind, value }, i) => (kind === 'good' ? [[String(i), value]] : [])) : [],
    );
    expect(result.map(([, , loaded]) => Number(loaded))).toEqual(rows.map(({ length }) => length));
    expect((await db.rows('SELECT * FROM t')).sort()).toEqual(rows.flat().sort());
    const rejected = files.map((each) => (isWhole(each) ? each.lines.filter(({ kind }) => kind === 'bad').length : 1));
    expect(Number(await db.value("SELECT count(*) FROM copy_errors('t')"))).toBe(rejected.reduce((a, b) => a + b));
  };
  await fc.assert(fc.asyncProperty(fc.array(file, { minLength: 1, maxLength: 12, size: 'max' }), fc.boolean(), holds), {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.SCENARIOS ?? 40),
    includeErrorInReport: true,
  });
});
