// Bytes for the wire decoder: a well-formed conversation, and then damage to it. The SQL comes from the few harmless
// statements here, which name nothing but the table `fuzzed`.
import { serialize } from 'pg-protocol/dist/serializer.js';

const hex = (text) => Buffer.from(text, 'hex');
const int16 = (value) => Buffer.of(value >> 8, value);
const int32 = (value) => Buffer.of(value >> 24, value >> 16, value >> 8, value);
const sized = (bytes) => Buffer.concat([int32(bytes.length), bytes]);
const EDGES = [0, 1, -1, -2, 2, 7, 255, 0x7fff, 0x8000, 0xffff, 0x7fffffff, -0x80000000];
const WORDS = String.raw`NULL NaN -infinity 1e999 { } {{ {} , " \ \. \x \N [ : - . é 99999999999999999999`.split(' ');

/** A type's name, its OID and its array's, and a value as text and in binary. */
const TYPES = [
  ['boolean', 16, 1000, 'true', hex('01')],
  ['bytea', 17, 1001, '\\x00ff', hex('00ff')],
  ['smallint', 21, 1005, '-7', hex('fff9')],
  ['int', 23, 1007, '42', hex('0000002a')],
  ['bigint', 20, 1016, '42', hex('000000000000002a')],
  ['text', 25, 1009, 'é"x', Buffer.from('é"x')],
  ['json', 114, 199, '{"a":[1]}', Buffer.from('{"a":[1]}')],
  ['jsonb', 3802, 3807, '{"a":[1.5]}', Buffer.from('\x01{"a":[1.5]}')],
  ['real', 700, 1021, '1.5', hex('3fc00000')],
  ['float8', 701, 1022, '1.5e3', hex('3ff8000000000000')],
  ['numeric', 1700, 1231, '12.50', hex('0002000000000002000c1388')],
  ['date', 1082, 1182, '2024-02-29', hex('00002279')],
  ['time', 1083, 1183, '12:00:01.5', hex('0000000a0eebb000')],
  ['timetz', 1266, 1270, '12:00:00+02', hex('0000000a0eebb000ffffe3e0')],
  ['timestamp', 1114, 1115, '2024-02-29 12:00:00', hex('0002b58cd3547000')],
  ['timestamptz', 1184, 1185, '2024-02-29 12:00:00+02', hex('0002b58cd3547000')],
  ['interval', 1186, 1187, '1 mon 2 days 03:00', hex('0000000283baec000000000200000001')],
  ['uuid', 2950, 2951, '00000000-0000-0000-0000-0000000000ff', hex('ff'.padStart(32, '0'))],
  ['bit', 1562, 1563, '101', hex('00000003a0')],
].flatMap(([name, oid, arrayOid, text, binary]) => [
  { name, oid, text, binary },
  {
    name: `${name}[]`,
    oid: arrayOid,
    text: `{${JSON.stringify(text)},NULL}`,
    binary: Buffer.concat([...[1, 1, oid, 2, 1].map(int32), sized(binary), int32(-1)]),
  },
]);

export const FUZZED_TABLE = `CREATE TABLE fuzzed (id int, ${TYPES.map(({ name }, i) => `c${i} ${name}`)})`;
export const STARTUP = serialize.startup({ user: 'penstock', database: 'penstock' });

function damaged(random, bytes) {
  const at = random.between(0, bytes.length);
  const put = (part, replaces = part.length) =>
    Buffer.concat([bytes.subarray(0, at), part, bytes.subarray(at + replaces)]);
  const result = random.pick([
    () => put(Buffer.of(random.between(0, 255))),
    () => put(Buffer.of(bytes[at] ^ (1 << random.between(0, 7)))),
    () => put(int16(random.pick(EDGES))),
    () => put(int32(random.pick(EDGES))),
    () => put(Buffer.from(random.pick(WORDS)), random.between(0, 2)),
    () => put(Buffer.alloc(0), random.pick([1, 4, bytes.length])),
    () => put(bytes.subarray(at, at + 8), 0),
    () => Buffer.from(random.pick([...WORDS, 'constructor', '__proto__'])),
    () => Buffer.from(bytes.map((_, i) => (i === 0 ? random.pick([0, 0x7f, 0x80, 0xff]) : random.pick([0, 0xff])))),
    () => Buffer.from(bytes.map(() => random.between(0, 255))),
  ])();
  return random.chance(0.25) ? damaged(random, result) : result;
}

/** Damages a message's body, and gives it the length to match. `start` is where the length stands. */
function reframed(random, message, start = 1) {
  const body = damaged(random, message.subarray(start + 4));
  return Buffer.concat([message.subarray(0, start), int32(body.length + 4), body]);
}

function startup(random) {
  const setting = random.pick(['options', 'TimeZone', 'DateStyle', 'client_encoding', 'search_path', '_pq_.x']);
  const value = random.pick(['-c statement_timeout=5s --search-path=a\\ b', 'Europe/Paris', 'ISO, MDY', ...WORDS]);
  const message = serialize.startup({ user: 'penstock', database: 'penstock', [setting]: value });
  return [reframed(random, random.pick([message, message, message, serialize.cancel(0, 0)]), 0)];
}

function parameter(random) {
  const { name, oid, text, binary } = random.pick(TYPES);
  const isBinary = random.chance(0.6);
  const bytes = damaged(random, isBinary ? binary : Buffer.from(text));
  const declared = random.pick([oid, oid, oid, oid, 0, random.pick(TYPES).oid]);
  const bind = Buffer.concat([
    hex('00000001'),
    int16(+isBinary),
    int16(1),
    sized(bytes),
    int16(1),
    int16(random.between(0, 1)),
  ]);
  return [
    serialize.parse({ text: random.pick(['SELECT $1', `SELECT $1::${name}`]), types: [declared] }),
    Buffer.concat([Buffer.from('B'), int32(bind.length + 4), bind]),
    serialize.describe({ type: 'P' }),
    serialize.execute(),
    serialize.sync(),
  ];
}

function copy(random) {
  const format = random.pick(['text', 'csv', 'binary']);
  const index = random.between(0, TYPES.length - 1);
  const { text, binary } = TYPES[index];
  const cell = damaged(random, format === 'binary' ? binary : Buffer.from(text));
  const data = {
    text: [`1\t${text.replaceAll('\\', '\\\\')}\n2\t`, cell, '\n3\t\\N\n'],
    csv: [
      `1,"${text.replaceAll('"', '""')}"\r\n2,"`,
      Buffer.from(cell.toString('latin1').replaceAll('"', '""'), 'latin1'),
      '"\r\n3,\r\n',
    ],
    binary: ['PGCOPY\n', hex('ff0d0a0000000000000000000002'), sized(int32(1)), sized(cell), hex('ffff')],
  }[format];
  const whole = Buffer.concat(data.map((part) => Buffer.from(part)));
  const bytes = random.chance(0.4) ? damaged(random, whole) : whole;
  const cut = random.between(0, bytes.length);
  return [
    serialize.query(`COPY fuzzed (id, c${index}) FROM STDIN (FORMAT ${format})`),
    serialize.copyData(bytes.subarray(0, cut)),
    serialize.copyData(bytes.subarray(cut)),
    serialize.copyDone(),
  ];
}

const STATEMENTS = [
  ...['', 'BEGIN', 'COMMIT', 'ROLLBACK', 'SAVEPOINT s', 'ROLLBACK TO s', 'DEALLOCATE ALL', 'CLOSE a', 'FETCH 1 FROM a'],
  ...[
    'SELECT 1; SELECT 2',
    'SELECT 1 / 0',
    'SELECT * FROM range(5)',
    'SELECT $1::int, $2',
    'SHOW TimeZone',
    'EXECUTE a',
  ],
  ...[
    'INSERT INTO fuzzed (id) VALUES (1), (2) RETURNING id',
    'COPY fuzzed (id) FROM STDIN',
    'COPY (SELECT 1) TO STDOUT',
  ],
];

/** Messages that mostly come in a sensible order. */
function messages(random) {
  const name = () => random.pick(['', '', 'a']);
  const execute = (portal) => serialize.execute({ portal, rows: random.pick([0, 1, 2, 2 ** 32 - 1]) });
  const steps = [
    () => {
      const [text, statement, portal] = [random.pick(STATEMENTS), name(), name()];
      const values = text.includes('$') ? ['1', null] : [];
      return [
        serialize.parse({ name: statement, text }),
        serialize.bind({ statement, portal, values, binary: random.chance(0.3) }),
        execute(portal),
      ];
    },
    () => serialize.query(random.pick(STATEMENTS)),
    () => serialize.bind({ statement: name(), portal: name() }),
    () => execute(name()),
    () => serialize[random.pick(['describe', 'close'])]({ type: random.pick('SP'), name: name() }),
    () => serialize.sync(),
    () =>
      random.pick([serialize.flush(), serialize.copyData(hex('310a')), serialize.copyDone(), serialize.copyFail('no')]),
  ];
  return Array.from({ length: random.between(2, 10) }, () => random.pick([steps[0], ...steps])())
    .flat()
    .map((message) => (random.chance(0.08) ? reframed(random, message) : message));
}

/** By name, what a client sends before it says goodbye. Every length is true, so the server has no cause to wait. */
export const CONVERSATIONS = {
  'start-up': startup,
  'simple and extended messages': (random) => [STARTUP, ...messages(random)],
  parameters: (random) => [STARTUP, ...Array.from({ length: 5 }, () => parameter(random)).flat()],
  'COPY data': (random) => [STARTUP, ...copy(random)],
};

/** A value that is one short run many times over, which is what makes a pattern backtrack. */
export function longValue(random) {
  const { name, oid, text } = random.pick(TYPES);
  const run = random.pick(['9', '0', ' ', '11:', '1 ', '1.', '{', '[', '{"a":', '"', '\\', 'é']);
  const value =
    text.slice(0, random.pick([0, 0, 1, text.length])) + run.repeat(200_000 / run.length) + random.pick(['', '!']);
  const query = random.pick(['SELECT $1', `SELECT $1::${name}`, 'SELECT 1 + $1']);
  const parse = serialize.parse({ text: query, types: [query === 'SELECT $1' ? oid : 0] });
  return [STARTUP, parse, serialize.bind({ values: [value] }), serialize.execute(), serialize.sync()];
}

/** A statement that may take long, but must then heed its time limit. */
export function underTimeLimit(text) {
  return [STARTUP, serialize.query("SET statement_timeout = '100ms'"), serialize.query(text)];
}

/** A conversation in which types and lengths may be false too. */
export function misframed(random) {
  const packets = random.pick(Object.values(CONVERSATIONS))(random);
  const at = random.between(0, packets.length - 1);
  return packets.with(at, Buffer.concat([damaged(random, packets[at].subarray(0, 5)), packets[at].subarray(5)]));
}
