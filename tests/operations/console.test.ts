// The console in Chromium. Every test also fails on a script error, a CSP violation or a request to another origin.
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startPenstock } from '../support/penstock.mjs';
import { cleanUp, freePort } from '../support/processes.mjs';
import { available, findProgram } from '../support/programs.mjs';
import { startPostgres } from '../support/services.mjs';

const MARKUP = `<img src=x onerror="document.title='run'">`;
const ODD = `"${MARKUP.replaceAll('"', '""')}"`;

let browser;
let server;
let db;
let inbox;

const soon = (read) => expect.poll(read, { timeout: 20_000, interval: 100 });
const textOf = (locator) => soon(async () => (await locator.allTextContents()).join('\n'));
const cardOf = (page, name, kind = '') =>
  page.locator('.card').filter({ has: page.getByText(name, { exact: true }), hasText: kind });
const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const healthOf = (name, kind) =>
  db.value('SELECT health FROM sys.pipeline WHERE name = $1 AND kind = $2', [name, kind]);

/** Chromium itself logs each refused or failed request. `expected` matches those that the test brings about. */
async function visit({ http } = server, { expected = /^$/, before = async (_page) => {} } = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, reducedMotion: 'reduce' });
  const faults = [];
  page.setDefaultTimeout(20_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => line.type() === 'error' && !expected.test(line.text()) && faults.push(line.text()));
  page.on('request', (request) => request.url().startsWith(`${http}/`) || faults.push(request.url()));
  await page.addInitScript(() =>
    addEventListener('securitypolicyviolation', (event) => console.error(event.violatedDirective)),
  );
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await before(page);
  await page.goto(http);
  return page;
}

async function open(page, name, kind) {
  await page.getByRole('link', { name: 'Pipeline', exact: true }).click();
  await cardOf(page, name, kind).click();
  await page.getByRole('heading', { name, exact: true }).waitFor();
}

async function logIn(page, role, password) {
  await page.getByLabel('Role').fill(role);
  await page.getByLabel('Password').fill(password);
  await press(page, 'Log in');
}

async function runSql(page, sql) {
  await page.getByRole('textbox', { name: 'SQL' }).fill(sql);
  await page.keyboard.press('Control+Enter');
}

describe.runIf(available('chromium'))('the console', () => {
  beforeAll(async () => {
    [server, browser] = await Promise.all([
      startPenstock(),
      chromium.launch({
        executablePath: findProgram('chromium'),
        args: ['--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
      }),
    ]);
    db = await server.connect();
    inbox = server.folder('inbox');
    await db.query(`CREATE EXTERNAL VOLUME inbox LOCATION '${inbox.url}' DIRECTORY = (ENABLE = true);
      CREATE TABLE raw (n int); CREATE TABLE copied (n numeric); CREATE TABLE alone (n int); CREATE TABLE parts (n int);
      CREATE PIPE loader BATCH_INTERVAL_IN_SECONDS = 3600 AS COPY INTO raw FROM VOLUME inbox USING CSV OPTIONS ('header' = 'false') ON_ERROR = CONTINUE;
      CREATE TABLE STREAM news ON TABLE raw; CREATE TASK mover AS INSERT INTO copied SELECT n FROM news;
      CREATE STORAGE CONNECTION brokers TYPE KAFKA BOOTSTRAP_SERVERS = ['127.0.0.1:${await freePort()}'] VALIDATE = false;
      CREATE TABLE quiet (n int); CREATE SINK feed FROM quiet INTO KAFKA (CONNECTION => 'brokers', TOPIC => 'feed');
      CREATE SCHEMA "o'dd"; CREATE TABLE "o'dd".source (${ODD} text);
      CREATE DYNAMIC TABLE shares TARGET_LAG = '200 milliseconds' AS SELECT 10 / n AS share FROM parts;
      CREATE DYNAMIC TABLE total PROPERTIES ('table_format' = 'iceberg', 'publish_interval' = '1 hour') AS SELECT count(*) AS n FROM parts;
      CREATE DYNAMIC TABLE "o'dd".${ODD} AS SELECT *, ${ODD}::int AS n FROM "o'dd".source WHERE ${ODD} <> 'skip'`);
  });
  afterAll(async () => {
    await browser?.close();
    await cleanUp();
  });

  test('draws the pipeline, follows it in place, and names the cause of a stall', async () => {
    const page = await visit();
    const shares = cardOf(page, 'shares');
    await textOf(shares).toMatch(/dynamic table.*Idle.*lag 0 s.*0 rows\/s/);
    const lefts = [];
    for (const name of ['inbox', 'loader', 'raw', 'news', 'mover', 'copied'])
      lefts.push((await cardOf(page, name).boundingBox()).x);
    expect(lefts).toEqual([...new Set(lefts)].toSorted((a, b) => a - b));
    await textOf(page.locator('.lone .chip')).toContain('public.alone');
    const moving = () => page.locator('[data-flow=moving]').count();
    const movingAtRest = await moving();

    await shares.focus();
    const focused = await shares.elementHandle();
    await db.query('INSERT INTO parts SELECT 1 FROM range(300); CREATE VIEW seen AS SELECT * FROM parts');
    await textOf(shares).toContain('10 rows/s');
    await cardOf(page, 'seen').waitFor();
    expect(await moving()).toBeGreaterThan(movingAtRest);

    await db.query('INSERT INTO parts VALUES (0)');
    await textOf(page.getByRole('list', { name: 'Stalled objects' })).toContain('public.sharesdivision by zero');
    await textOf(shares).toMatch(/Failing.*division by zero/);
    expect(await page.title()).toBe('1 stalled · Penstock');
    expect(await focused.evaluate((element) => element === document.activeElement)).toBe(true);

    await page.keyboard.press('Enter');
    await textOf(page.locator('.stall')).toBe('division by zero');
    await textOf(page.getByRole('region', { name: 'Definition' })).toContain('SELECT 10 / n AS share');
    await textOf(page.getByRole('region', { name: 'Refreshes' })).toMatch(/FAILED.*division by zero/);
    await press(page, '1 day');
    for (const name of [/^Lag: at most [1-9]/, /^Rows a second: at most [1-9]/, /^Refresh time: at most [1-9]/])
      await page.getByRole('img', { name }).waitFor();
    await press(page, 'Refresh plan');
    await textOf(page.getByRole('region', { name: 'Refresh plan' })).toContain('Mode: INCREMENTAL');
    await db.query('DELETE FROM parts WHERE n = 0');
    await page.locator('.stall').waitFor({ state: 'hidden' });
    await db.query('DROP DYNAMIC TABLE shares');
    await page.getByRole('heading', { name: 'No such object' }).waitFor();
  });

  test('pauses and resumes each kind', async () => {
    const page = await visit();
    for (const [name, kind] of Object.entries({ inbox: 'volume', loader: 'pipe', mover: 'task', feed: 'sink' }).concat([
      ['total', 'dynamic table'],
      ['total', 'iceberg'],
    ])) {
      await open(page, name, kind);
      await press(page, 'Pause');
      await soon(() => healthOf(name, kind)).toBe('paused');
      await press(page, 'Resume');
      await soon(() => healthOf(name, kind)).toBe('ok');
      expect(await page.locator('.object .fault:visible').count(), kind).toBe(0);
    }
  });

  test('refreshes, replays, runs and publishes', async () => {
    const page = await visit();
    const act = async (name, kind, action) => {
      await open(page, name, kind);
      await press(page, action);
      await textOf(page.locator('.object [role=status]')).toMatch(/^Done/);
    };
    inbox.put('1.csv', '1\n2.5\n');
    await act('inbox', 'volume', 'Refresh');
    expect(await db.value('SELECT count(*) FROM DIRECTORY(VOLUME inbox)')).toBe('1');
    await act('loader', 'pipe', 'Refresh');
    await textOf(page.getByRole('region', { name: 'Loads' })).toContain('1.csvPARTIALLY_LOADED');
    await press(page, 'Rejects');
    await textOf(page.getByRole('region', { name: 'Rejects' })).toContain('2.5');
    await db.query('DROP TASK mover; DROP STREAM news; ALTER TABLE raw ALTER COLUMN n TYPE numeric(4,1)');
    await press(page, 'Replay rejects');
    await textOf(page.locator('.object [role=status]')).toContain('1 row loaded, 0 rejected');
    await textOf(page.getByRole('region', { name: 'Rejects' })).toBe('No rejects to show.');
    await open(page, 'raw');
    await textOf(page.getByRole('region', { name: 'Commits' })).toContain('CREATE');

    await db.query('CREATE TASK copier AS INSERT INTO copied SELECT n FROM raw; INSERT INTO parts VALUES (1)');
    await act('copier', 'task', 'Run');
    await textOf(page.getByRole('region', { name: 'Runs' })).toMatch(/SUCCEEDED.*INSERT 0 2/);
    await act('total', 'dynamic table', 'Refresh');
    expect(await db.value('FROM total')).toBe(await db.value('SELECT count(*) FROM parts'));
    await act('total', 'iceberg', 'Publish');
    expect(await db.value('SELECT state FROM sys.iceberg_tables')).toBe('CURRENT');
    await page.getByRole('region', { name: 'Snapshots' }).getByRole('table').waitFor();
  });

  test("shows a pipe's warnings until they are dismissed, and what waits for a paused one", async () => {
    const page = await visit();
    const [card, listed] = [cardOf(page, 'loader'), page.getByRole('list', { name: 'Warnings' })];
    inbox.put('word.csv', 'seven\n');
    await db.query('ALTER PIPE loader REFRESH');
    await textOf(page.getByRole('heading', { level: 1 })).toContain('1 with warnings');
    await textOf(listed).toMatch(/public.loader1 warning: .*word.csv was skipped/);
    await textOf(card).toMatch(/1 warning.*word.csv was skipped/);
    await open(page, 'loader', 'pipe');
    await press(page, 'Dismiss warnings');
    await page.locator('.stall').waitFor({ state: 'hidden' });
    inbox.put('later.csv', '8\n');
    await press(page, 'Pause');
    await page.getByRole('link', { name: 'Pipeline', exact: true }).click();
    await textOf(card).toMatch(/Paused.*1 file waiting/);
    await textOf(listed).toMatch(/public.loaderPaused1 file waiting/);
    await db.query('ALTER PIPE loader RESUME');
    await textOf(listed).toBe('');
  });

  test('names and values stay text, in the page and in SQL', async () => {
    const page = await visit();
    await db.query(`INSERT INTO "o'dd".source VALUES ($1)`, [MARKUP]);
    await page.getByLabel('Schema').selectOption("o'dd");
    await soon(() => page.locator('.card .name').allTextContents()).toEqual(['source', MARKUP]);
    await open(page, MARKUP);
    await textOf(page.getByRole('region', { name: 'Definition' })).toContain(ODD);
    await press(page, 'Refresh');
    await textOf(page.locator('.object [role=status]')).toMatch(/ERROR 22P02.*<img src=x/);
    await textOf(page.getByRole('region', { name: 'Refreshes' })).toContain('<img src=x');
    await page.getByRole('link', { name: `"o'dd".source` }).click();
    await textOf(page.getByRole('region', { name: 'Commits' })).toContain('INSERT_INTO');
    await press(page, 'Sample rows');
    await textOf(page.locator('th, td')).toBe(`${MARKUP}\n${MARKUP}`);
    expect(await page.locator('main img').count()).toBe(0);
    await db.query(`DROP SCHEMA "o'dd" CASCADE`);
  });

  test('the editor shows results, notices and errors, and cancels', async () => {
    const page = await visit();
    const output = page.locator('.output');
    await page.getByRole('link', { name: 'SQL', exact: true }).click();
    await runSql(page, `DROP TABLE IF EXISTS absent; SELECT '<b>😀</b>' AS a, NULL AS b;\nSELECT '😀', nn FROM raw`);
    await textOf(output.locator('td')).toBe('<b>😀</b>\nNULL');
    await textOf(output).toMatch(/NOTICE: .*absent/);
    await textOf(output.getByRole('alert')).toMatch(/ERROR 42703.*LINE 2: SELECT '😀', nn FROM raw\n {20}\^Hint/s);
    await runSql(page, 'FROM range(1500)');
    await textOf(output).toContain('The first 1,000 rows');

    await runSql(page, 'CREATE TABLE started (n int); SUBSCRIBE started');
    await soon(() => healthOf('started', 'table')).toBe('ok');
    await press(page, 'Cancel');
    await textOf(page.locator('.editor [role=status]')).toContain('Cancelled');
    await soon(() => db.value('SELECT sessions FROM sys.server')).toBe('1');
  });

  test('logs in, renews its token, and shows a role only what it may see', async () => {
    const locked = await startPenstock({ env: { PENSTOCK_PASSWORD: 'sésame' } });
    const admin = await locked.connect({ password: 'sésame' });
    const page = await visit(locked, { expected: /status of 401/, before: (page) => page.clock.install() });
    await logIn(page, 'penstock', 'wrong');
    await textOf(page.getByRole('alert')).toContain('password authentication failed');
    await logIn(page, 'penstock', 'sésame');
    await page.getByRole('heading', { name: 'No pipeline yet' }).waitFor();

    await admin.query(`CREATE TABLE secrets (n int); CREATE TABLE inbound (n int); CREATE ROLE ann LOGIN PASSWORD 'a';
      CREATE DYNAMIC TABLE counts AS SELECT count(*) AS n FROM secrets;
      GRANT SELECT ON counts TO ann; GRANT INSERT ON inbound TO ann`);
    const stored = () => page.evaluate(() => JSON.stringify(sessionStorage));
    const first = await stored();
    expect(first).not.toContain('sésame');
    await page.clock.fastForward('40:00');
    await soon(stored).not.toBe(first);
    await page.reload();
    await cardOf(page, 'secrets').waitFor();

    const tokens = [first, await stored()].map((text) => JSON.parse(JSON.parse(text)['penstock.login']).token);
    await press(page, 'Log out');
    await soon(stored).toBe('{}');
    for (const token of tokens) {
      const headers = { authorization: `Bearer ${token}` };
      expect((await fetch(new URL('/metrics', page.url()), { headers })).status).toBe(401);
    }
    await logIn(page, 'ann', 'a');
    await soon(() => page.locator('.chip .name').allTextContents()).toEqual(['public.inbound', 'public.counts']);
    await page.getByRole('link', { name: 'public.counts' }).click();
    await press(page, 'Refresh plan');
    await textOf(page.getByRole('region', { name: 'Refresh plan' })).toContain('This role may not read this');
    await press(page, 'Sample rows');
    await textOf(page.locator('td')).toBe('0');
    expect(await page.locator('.actions button').count()).toBe(0);

    await admin.query("ALTER ROLE ann PASSWORD 'b'");
    await textOf(page.locator('.login')).toContain('The login has ended');
    await locked.child.stop();
  });

  test('rests while hidden, and says so while the server is away', async () => {
    const own = await startPenstock({ args: ['--http-port', String(await freePort())] });
    const page = await visit(own, { expected: /net::ERR_/, before: (page) => page.clock.install() });
    const setHidden = (value) =>
      page.evaluate((value) => {
        Object.defineProperty(document, 'hidden', { value, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'));
      }, value);
    await textOf(page.locator('.pulse')).toBe('Live');
    await setHidden(true);
    await page.evaluate(() => {
      const { fetch } = window;
      window.requests = 0;
      window.fetch = (...request) => ++window.requests && fetch(...request);
    });
    await page.clock.runFor(9000);
    expect(await page.evaluate(() => window.requests)).toBe(0);

    await own.child.stop();
    await setHidden(false);
    await textOf(page.getByRole('alert')).toContain('The server is not answering');
    const back = await own.restart();
    await textOf(page.getByRole('alert')).toBe('');
    await back.child.stop();
  });

  test('reads more objects than one result holds, and filters and fits them', async () => {
    const views = Array.from({ length: 100 }, (_, i) => `CREATE VIEW many.v${i} AS FROM many.t${i}`);
    const tables = Array.from({ length: 901 }, (_, i) => `CREATE TABLE many.t${i} (n int)`);
    await db.query(['CREATE SCHEMA many', ...tables, ...views].join(';'));
    const page = await visit();
    await page.getByLabel('Schema').selectOption('many');
    await soon(() => page.locator('.card').count()).toBe(200);
    await textOf(page.locator('.lone h2')).toBe('In no pipeline (801)');
    const isWhole = () =>
      page
        .locator('.viewport')
        .evaluate((box) => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight);
    expect(await isWhole()).toBe(false);
    await press(page, 'Fit');
    await soon(isWhole).toBe(true);
    await page.getByLabel('Filter by name').fill('V99');
    await soon(() => page.locator('.card .name').allTextContents()).toEqual(['t99', 'v99']);
  });

  test('serves only its own files', async () => {
    for (const path of ['console/absent.js', 'console/..%2Fpages.js', 'console'])
      expect((await fetch(`${server.http}/${path}`)).status, path).toBe(404);
  });

  test.runIf(available('initdb'))(
    'shows a mirror with its tables and its sink, and copies again after a lost slot',
    async () => {
      const [postgres, own] = await Promise.all([startPostgres('wal_level=logical'), startPenstock()]);
      const [source, client] = [await postgres.connect(), await own.connect()];
      await source.query('CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE lines (id int PRIMARY KEY)');
      await client.query(`CREATE STORAGE CONNECTION shop ${postgres.connection()};
      CREATE PIPE shop_in AS COPY INTO SCHEMA ods FROM READ_POSTGRES(CONNECTION => 'shop', TABLES => 'orders, lines');
      CREATE SINK back FROM ods.orders INTO POSTGRES (CONNECTION => 'shop', TABLE => 'returned')`);
      await client.query('ALTER PIPE shop_in REFRESH');
      const page = await visit(own);
      await soon(() => page.locator('.card').count()).toBe(5);
      await open(page, 'shop_in');
      await textOf(page.locator('.details')).toMatch(/public\.orders, public\.lines.*penstock_\w+.*WAL held/is);
      await textOf(page.locator('table')).toMatch(/public\.lines.*COPIED.*public\.orders/s);
      await press(page, 'Pause');
      await soon(() =>
        source.query('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots').catch(() => {}),
      ).toBeDefined();
      await press(page, 'Resume');
      await press(page, 'Copy again');
      await textOf(page.locator('table')).toContain('RESYNC');
    },
  );
});
