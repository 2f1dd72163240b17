// Text for the lexer and the parser.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const ROOT = join(import.meta.dirname, '../../..');
const PIECE = /'(?:[^']|'')*'|"[^"]*"|[\w$]+|::|=>|\S/g;
const ODD = [
  ...'\0\t\r\v\x7f\x85\xa0\xadéİß\u0301\u200b\u2028\u202e\u2019\u3000\ufeff\uffff\u{1f600}\u{10ffff}',
  '\ud800',
  ...String.raw`' " ${'`'} '' "" $$ $a$ /* */ -- ; \ ( ) [ ] { } , . : :: := => -> ->> #> #>> @> ? * < > = - @ # $ ^`.split(
    ' ',
  ),
  ...'$0 $1 $65536 $99999999999999999999 #1 #0 0 -1 1e999 1e .5. 0x 0xff 1_0 1__0 9223372036854775808'.split(' '),
  ...String.raw`E'\0' E'\xff' E'\ud800' E'\U00110000' E'\ U&'\0041' x'f' b'2' N'a' 'NaN' '%' '1e99 days'`.split(' '),
  ..."null default __proto__ constructor tostring \"__proto__\" '__proto__' 'constructor' __write".split(' '),
  '9'.repeat(400),
];

const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith(ending))
    .sort()
    .map((name) => readFileSync(join(ROOT, folder, name), 'utf8'));

/**
 * The statements of the test scripts, the examples and the manual, each as a list of pieces.
 * They are grouped by their first words, so that the many queries do not crowd out the rarer commands.
 */
export function corpus() {
  const blocks = filesIn('docs', '.md').flatMap((page) =>
    [...page.matchAll(/```sql\n(.*?)```/gs)].map(([, sql]) => sql),
  );
  const scripts = ['tests/sql/scripts', 'tests/postgres/parity', 'examples'].flatMap((folder) =>
    filesIn(folder, '.sql'),
  );
  const statements = [...blocks, ...scripts]
    .flatMap((script) => script.replace(/^--.*/gm, '').split(/;$/m))
    .map((statement) => statement.match(PIECE))
    .filter(Boolean);
  const groups = new Map();
  for (const pieces of statements) {
    const start = pieces
      .slice(0, /^(create|alter|drop|show)$/i.test(pieces[0]) ? 2 : 1)
      .join(' ')
      .toLowerCase();
    groups.set(start, [...(groups.get(start) ?? []), pieces]);
  }
  return { statements, groups: [...groups.values()] };
}

/** The result may name any host or folder, so it must never be run. */
export function mutatedStatement(random, { statements, groups }) {
  const choose = () => random.pick(random.chance(0.6) ? random.pick(groups) : statements);
  const pieces = [...choose()];
  for (let edits = random.pick([1, 1, 1, 2, 2, 5]); edits > 0; edits--) {
    const [at, other] = [random.between(0, pieces.length), choose()];
    const [from, length, piece = ''] = [random.between(0, other.length - 1), random.between(1, 6), pieces[at]];
    const inside = random.between(0, piece.length);
    random.pick([
      () => pieces.splice(at, 1),
      () => pieces.splice(at, length),
      () => pieces.splice(at),
      () => pieces.splice(at, 1, other[from]),
      () => pieces.splice(at, random.between(0, 1), random.pick(ODD)),
      () => pieces.splice(at, 0, ...other.slice(from, from + length)),
      () => pieces.splice(at, 0, ...pieces.slice(at, at + length)),
      () => pieces.splice(at, Infinity, ...other.slice(from)),
      () => pieces.splice(at, 1, piece.slice(0, inside) + random.pick(ODD) + piece.slice(inside)),
    ])();
  }
  // Operators of several characters are joined up again.
  return pieces.join(' ').replace(/(?<=[-<>=!|#@~&?]) (?=[<>=|~&*])/g, '');
}

const nest = (open, core, close, depth) => open.repeat(depth) + core + close.repeat(depth);
const series = (count, item, separator) => Array.from({ length: count }, (_, i) => item(i)).join(separator);

/** By name, a statement of any size. None names anything outside the server, so these may be run. */
export const OUTSIZED = {
  parentheses: (n) => `SELECT ${nest('(', '1', ')', n)}`,
  'unclosed parentheses': (n) => `SELECT ${'('.repeat(n)}`,
  'unclosed brackets': (n) => `SELECT ${'['.repeat(n)}`,
  'unclosed calls': (n) => `SELECT ${'abs('.repeat(n)}`,
  'unclosed cases': (n) => `SELECT ${'CASE WHEN '.repeat(n)}`,
  calls: (n) => `SELECT ${nest('abs(', '1', ')', n)}`,
  casts: (n) => `SELECT ${nest('CAST(', '1', ' AS int)', n)}`,
  cases: (n) => `SELECT ${nest('CASE WHEN true THEN ', '1', ' END', n)}`,
  arrays: (n) => `SELECT ${nest('ARRAY[', '1', ']', n)}`,
  structs: (n) => `SELECT ${nest("{'a': ", '1', '}', n)}`,
  subqueries: (n) => `SELECT ${nest('(SELECT ', '1', ')', n)}`,
  'derived tables': (n) => nest('SELECT * FROM (', 'SELECT 1', ') t', n),
  'nested WITH': (n) => nest('WITH t AS (', 'SELECT 1', ') SELECT * FROM t', n),
  'joins in parentheses': (n) => `SELECT 1 FROM ${nest('(', 'a JOIN b ON true', ')', n)}`,
  'array types': (n) => `SELECT NULL::${nest('ARRAY<', 'int', '>', n)}`,
  'struct types': (n) => `SELECT NULL::${nest('STRUCT(a ', 'int', ')', n)}`,
  dimensions: (n) => `SELECT NULL::int${'[]'.repeat(n)}`,
  comments: (n) => `SELECT ${nest('/*', '', '*/', n)} 1`,
  EXPLAIN: (n) => `${'EXPLAIN '.repeat(n)}SELECT 1`,
  PREPARE: (n) => `${'PREPARE p AS '.repeat(n)}SELECT 1`,
  tasks: (n) => `${'CREATE TASK t AS '.repeat(n)}SELECT`,
  signs: (n) => `SELECT ${'- '.repeat(n)}1`,
  negations: (n) => `SELECT ${'NOT '.repeat(n)}true`,
  sums: (n) => `SELECT 1${' + 1'.repeat(n)}`,
  'chained casts': (n) => `SELECT 1${'::int'.repeat(n)}`,
  subscripts: (n) => `SELECT x${'[1]'.repeat(n)}`,
  'JSON paths': (n) => `SELECT x${" #> '{a}'".repeat(n)}`,
  'dotted names': (n) => `SELECT a${'.a'.repeat(n)}`,
  unions: (n) => series(n, () => 'SELECT x', ' UNION ALL '),
  'IN lists': (n) => `SELECT 1 IN (${series(n, String, ',')})`,
  'column lists': (n) => `CREATE TABLE nowhere.t (${series(n, (i) => `c${i} int`, ',')})`,
  semicolons: (n) => ';'.repeat(50 * n),
  digits: (n) => `SELECT ${'9'.repeat(50 * n)}`,
  'digit groups': (n) => `SELECT 1${'_1'.repeat(50 * n)}`,
  names: (n) => `SELECT ${'é'.repeat(50 * n)}`,
  quotes: (n) => `SELECT '${"''".repeat(50 * n)}'`,
  escapes: (n) => `SELECT E'${'\\x41'.repeat(50 * n)}'`,
  'dollar signs': (n) => `SELECT ${'$a'.repeat(n)}`,
};

/** Expressions of an integer that give an integer. Most name it more than once when they are expanded. */
const WRAPPERS = [
  'nullif(@, 1)',
  'coalesce(@, 1)',
  'greatest(@, 1)',
  'CASE @ WHEN 1 THEN 2 WHEN 2 THEN 3 END',
  '(@ BETWEEN 1 AND 2)::int',
  '(@ IN (1, 2, i))::int',
  '((@, 1) IN ((1, 2), (i, 1)))::int',
  '(@ * 1.5 / 3)::int',
  'fmod(@, 3)::int',
  "split_part((@)::text, ',', 1)::int",
  'length(upper(trim((@)::text)))',
  "(nullif(to_jsonb(@), '1') ->> 0)::int",
  'list_transform([1], lambda x: @)[1]',
  '(SELECT @)',
];

/** One or two kinds of expression, nested in each other. */
export function selfNested(random) {
  const wrappers = [random.pick(WRAPPERS), random.pick(WRAPPERS)];
  let expr = 'i';
  for (let depth = random.pick([8, 24, 40]); depth > 0; depth--) expr = random.pick(wrappers).replace('@', () => expr);
  return `SELECT ${expr} FROM generate_series(1, 3) i`;
}

/** Short statements that build values of about a given size, once and for each row of a batch. */
export const SWELLING = [
  (n) => `range(${n})`,
  (n) => `repeat('x', ${n})`,
  (n) => `lpad('x', ${n})`,
  (n) => `array_fill(1, ARRAY[${n}])`,
  (n) => `list_resize([1], ${n})`,
  (n) => `printf('%*d', ${n}, 1)`,
  (n) => `format('%*s', ${n}, 1)`,
  (n) => `replace(repeat('x', 1000), 'x', repeat('y', ${n} / 1000))`,
].flatMap((value) => [
  (n) => `SELECT len(${value(n)})`,
  (n) => `SELECT sum(len(${value(`(${n} + i)`)})) FROM generate_series(1, 2048) i`,
]);
