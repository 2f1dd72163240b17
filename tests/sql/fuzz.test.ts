// Damaged and outsized input may draw any error that has a SQLSTATE, but no crash, hang or internal error, no
// stall of the event loop and no swollen process. Time is the server's own, so the machine's load cannot fail a test.
// SEED picks other input, and FUZZ=10 tries ten times as much.
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { serialize } from 'pg-protocol/dist/serializer.js';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { startIsolated } from '../support/clouds.mjs';
import {
  CONVERSATIONS,
  FUZZED_TABLE,
  longValue,
  misframed,
  STARTUP,
  underTimeLimit,
} from '../support/fuzz/conversations.mjs';
import { corpus, mutatedStatement, OUTSIZED, SWELLING, selfNested } from '../support/fuzz/statements.mjs';
import { longestTurn, overrun, peakMemory } from '../support/fuzz/vitals.mjs';
import { cleanUp, launch } from '../support/processes.mjs';
import { seeded } from '../support/random.mjs';
import { connectRaw } from '../support/raw-socket.mjs';

const [SEED, SCALE] = [Number(process.env.SEED ?? 1), Number(process.env.FUZZ ?? 1)];
const HANG_MS = 20_000;
/** The promise is half a second. CPU time too grows somewhat on a loaded machine, whose cores share their caches. */
const STALL_MS = 1500;
const [MEMORY_LIMIT, MOST_BYTES] = ['1GB', 2e9];
const FINDINGS_SHOWN = 10;
/** The second is an invalidated engine. */
const INTERNAL = ['XX000', '57P02'];
/** What pg-protocol makes of NegotiateProtocolVersion, which it does not know. */
const NEGOTIATION = 'received invalid response: 76';

vi.setConfig({ testTimeout: 900_000 * SCALE });
afterAll(cleanUp);

async function unlessHung({ process: { pid } }, work) {
  const watch = new AbortController();
  const fault = overrun(pid, { limitMs: HANG_MS, mostBytes: MOST_BYTES }, watch.signal);
  return Promise.race([work, fault.then((fault) => ({ fault, isFatal: true }))]).finally(() => watch.abort());
}

/** `start` gives a child process and a way to try an input on it. Gives the first input that showed each fault. */
async function findings(start, inputs, show) {
  const found = new Map();
  let subject = await start();
  for (const input of inputs) {
    const { fault, isFatal } = await unlessHung(subject.child, subject.attempt(input));
    if (fault && (isFatal || !found.has(fault))) found.set(isFatal ? found.size : fault, { fault, input: show(input) });
    if (found.size >= FINDINGS_SHOWN) break;
    if (!isFatal) continue;
    await subject.child.stop('SIGKILL');
    subject = await start();
  }
  await subject.child.stop('SIGKILL');
  return [...found.values()];
}

function* generated(count, make) {
  const random = seeded(SEED);
  for (let i = 0; i < count * SCALE; i++) yield make(random);
}

const crashOf = (child) => ({
  fault: `a crash: ${child.process.signalCode} ${child.output.slice(-500)}`,
  isFatal: true,
});

function startParser() {
  const child = launch(process.execPath, [join(import.meta.dirname, '../support/fuzz/parse-lines.mjs')], {
    stdio: 'pipe',
  });
  const lines = createInterface(child.process.stdout)[Symbol.asyncIterator]();
  async function attempt(text) {
    child.output = '';
    child.process.stdin.write(`${JSON.stringify(text)}\n`);
    const { value } = await lines.next();
    if (!value) return child.exited.then(() => crashOf(child));
    const { code, message } = JSON.parse(value);
    return { fault: INTERNAL.includes(code) && message };
  }
  return { child, attempt };
}

const isInternal = ({ name, code, message }) =>
  name === 'error' && (code ? INTERNAL.includes(code) : message !== NEGOTIATION);

/** With `hangsUp` the client leaves first, as the server may rightly be waiting for the rest of a message. */
async function startServer({ hangsUp = false } = {}) {
  const { server, db } = await startIsolated({ PENSTOCK_MEMORY_LIMIT: MEMORY_LIMIT });
  await db.query(FUZZED_TABLE);
  const { child } = server;
  async function attempt(packets) {
    child.output = '';
    const { socket, messages } = await connectRaw(server.port);
    const closed = new Promise((resolve) => socket.on('close', resolve));
    socket.write(Buffer.concat([...packets, serialize.end()]));
    if (hangsUp) await Promise.race([closed, sleep(30)]).then(() => socket.end());
    const health = () => fetch(`${server.http}/healthz`).then((answer) => answer.text(), String);
    const turnMs = await longestTurn(child.process.pid, health, closed);
    if (peakMemory(child.process.pid) > MOST_BYTES) return { fault: 'a swollen process', isFatal: true };
    if (turnMs > STALL_MS) return { fault: `a stall of the event loop for ${turnMs} ms` };
    // Another session must be none the worse.
    if ((await db.value('SELECT 1').catch(() => {})) !== '1') return sleep(200).then(() => crashOf(child));
    const internal = messages.find(isInternal);
    return { fault: /"level":[56]0,.{0,700}/.exec(child.output)?.[0].replace(/"time":\d+/, '') ?? internal?.message };
  }
  return { child, attempt };
}

describe('the lexer and the parser', () => {
  const outsized = (...sizes) => Object.keys(OUTSIZED).flatMap((name) => sizes.map((size) => ({ name, size })));
  const through = (start, expand) => async () => {
    const { child, attempt } = await start();
    return { child, attempt: (input) => attempt(expand(input)) };
  };

  test('take mutated statements', async () => {
    const samples = corpus();
    expect(samples.statements.length).toBeGreaterThan(1000);
    const inputs = generated(3000, (random) => mutatedStatement(random, samples));
    expect(await findings(startParser, inputs, JSON.stringify)).toEqual([]);
  });

  test('take deep and long statements', async () => {
    const start = through(startParser, ({ name, size }) => OUTSIZED[name](size));
    expect(await findings(start, outsized(10_000), JSON.stringify)).toEqual([]);
  });

  test('hand the planner nothing that it cannot finish or give up', async () => {
    const start = through(startServer, ({ name, size }) => underTimeLimit(OUTSIZED[name](size)));
    expect(await findings(start, outsized(190, 900), JSON.stringify)).toEqual([]);
  });

  test('hand it no nest of expressions that it cannot finish or give up', async () => {
    const start = through(startServer, underTimeLimit);
    expect(await findings(start, generated(40, selfNested), String)).toEqual([]);
  });

  test('hand the engine nothing that swells the process', async () => {
    const start = through(startServer, underTimeLimit);
    const inputs = generated(60, (random) => random.pick(SWELLING)(random.pick([1e3, 1e5, 1e7, 2e9])));
    expect(await findings(start, inputs, String)).toEqual([]);
  });
});

describe('the wire decoder', () => {
  const show = (packets) => packets.map((packet) => JSON.stringify(packet.toString('latin1', 0, 300))).join(' ');

  test.for(Object.keys(CONVERSATIONS))('takes damaged %s', async (name) => {
    expect(await findings(startServer, generated(100, CONVERSATIONS[name]), show)).toEqual([]);
  });

  test('takes long values', async () => {
    expect(await findings(startServer, generated(40, longValue), show)).toEqual([]);
  });

  test('takes false types and lengths', async () => {
    expect(await findings(() => startServer({ hangsUp: true }), generated(60, misframed), show)).toEqual([]);
  });
});

describe('what fuzzing has found', () => {
  let [server, db] = [];
  beforeAll(async () => {
    ({ server } = await startIsolated());
  });
  beforeEach(async () => {
    db = await server.connect();
  });

  test.for([
    ['EXECUTE a', '0A000'],
    ['FETCH 1 FROM a', '55000'],
  ])('describing %s, which is itself named a, is an error', async ([text, code]) => {
    const { exchange } = await connectRaw(server.port);
    await exchange([STARTUP]);
    const answer = exchange([
      serialize.parse({ name: 'a', text }),
      serialize.bind({ statement: 'a', portal: 'a' }),
      serialize.describe({ type: 'P', name: 'a' }),
      serialize.sync(),
    ]);
    expect(await unlessHung(server.child, answer)).toContainEqual(expect.objectContaining({ code }));
  });

  test('long text that is nearly a number or a time is refused without holding up the server', async () => {
    const nearly = (run) => [`${run.repeat(500_000)}!`];
    expect((await db.failure('SELECT 1 + $1', nearly('9'))).code).toBe('42883');
    expect((await db.failure('SELECT $1::date', nearly('11:'))).code).toMatch(/^22/);
    const asNumeric = { text: 'SELECT $1', types: Object.assign([1700], { getTypeParser: () => String }) };
    expect((await db.failure(asNumeric, nearly('9'))).code).toBe('22P02');
  });

  test('numbers and names have a greatest length', async () => {
    expect(await db.value(`SELECT ${'9'.repeat(1000)}`)).toBe('9'.repeat(1000));
    expect((await db.failure(OUTSIZED.digits(100_000))).code).toBe('22003');
    expect((await db.failure(OUTSIZED['dotted names'](10_000))).code).toBe('54001');
  });

  test('a time limit stops the search for the types in a long chain', async () => {
    await db.query("SET statement_timeout = '100ms'");
    expect((await db.failure(OUTSIZED['JSON paths'](900))).code).toBe('57014');
  });

  test("the names of JavaScript's own properties are no booleans", async () => {
    for (const word of ['constructor', '__proto__'])
      expect((await db.failure('SELECT $1::boolean', [word])).code).toBe('22P02');
  });
});
