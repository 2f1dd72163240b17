// AUTO's choices, from given times: a real refresh's time depends on the machine's load.
import { expect, test } from 'vitest';
import {
  afterFull,
  afterIncremental,
  afterLight,
  whyFullIsQuicker,
} from '../../server/objects/dynamic-tables/costs.ts';

const ROWS = 1_000_000;
const count = (rows) => async () => rows;
/** A table whose first refresh took `first` ms, and whose later ones took `later` for 100 changed rows each. */
const measured = (first, later, rows = ROWS) =>
  later.reduce((costs, took) => afterIncremental(costs, took, 100), afterFull(undefined, first, rows, true));

test('a small change is recomputed only after two slow refreshes in a row', async () => {
  const why = (...later) => whyFullIsQuicker(measured(200, later), 100, count(ROWS));
  for (const later of [[], [900], [900, 20], [20, 900], [900, 20, 900], [99, 99]])
    expect(await why(...later), String(later)).toBeUndefined();
  expect(await why(900, 300)).toBe('recomputing takes about 100 ms, and applying 100 changed rows about 300 ms');
});

test('the times of a small table, or of one that has since grown tenfold, decide nothing', async () => {
  expect(await whyFullIsQuicker(measured(2, [900, 900], 40_000), 100, count(40_000))).toBeUndefined();
  expect(await whyFullIsQuicker(measured(2, [900, 900]), 100, count(ROWS * 11))).toBeUndefined();
});

test('the incremental mode is tried again after 50 FULL refreshes', async () => {
  let [costs, refreshes] = [measured(200, [900, 900]), 0];
  for (; refreshes < 100 && (await whyFullIsQuicker(costs, 100, count(ROWS))); refreshes++)
    costs = afterFull(costs, 100, ROWS, true);
  expect(refreshes).toBe(50);
});

test('the light plan is given up only when it is slow twice running on a large source', async () => {
  const givenUp = async (later, rows = ROWS) =>
    (await afterLight(measured(4000, later, rows), count(rows))).outgrewLight === true;
  expect(await givenUp([200, 200])).toBe(true);
  for (const later of [[200], [200, 30], [140, 140]]) expect(await givenUp(later), String(later)).toBe(false);
  expect(await givenUp([200, 200], 300_000)).toBe(false);
});
