/** Queries that reuse a few names at every level, so that each name has several things that it could mean. */
import { generated, type Probe, type Random, type Subject, times } from './subject.ts';

export const SCOPING_TABLES = `
  CREATE TABLE p (a int, b int); INSERT INTO p VALUES (1, 2), (3, 4), (3, NULL);
  CREATE TABLE q (b int, c int); INSERT INTO q VALUES (2, 30), (4, 10), (5, 20);
  CREATE TABLE r (c int, d int); INSERT INTO r VALUES (10, 300), (20, 100)`;

const TABLES: Readonly<Record<string, readonly string[]>> = { p: ['a', 'b'], q: ['b', 'c'], r: ['c', 'd'] };
const NAMES = ['a', 'b', 'c', 'd'];

interface Context {
  readonly random: Random;
  /** The columns in reach, with and without their table. */
  readonly columns: readonly string[];
  readonly tables: Readonly<Record<string, readonly string[]>>;
  readonly depth: number;
}

interface Rows {
  readonly sql: string;
  readonly names: readonly string[];
}

function value(context: Context): string {
  const { random, columns, depth } = context;
  if (depth > 0 && random.chance(0.3)) return scalar({ ...context, depth: depth - 1 });
  if (columns.length === 0 || random.chance(0.1)) return String(random.between(1, 5));
  return random.pick(columns) + random.pick(['', '', '', ' + 1', ' * -1']);
}

function item(context: Context, left: readonly string[], alias: string): Rows {
  const { random, tables, columns, depth } = context;
  if (depth === 0 || random.chance(0.55)) {
    const table = random.pick(Object.keys(tables));
    return { sql: `${table} ${alias}`, names: tables[table] ?? [] };
  }
  const isLateral = left.length > 0 && random.chance(0.3);
  const inner = { ...context, depth: depth - 1, columns: isLateral ? [...columns, ...left] : columns };
  const name = random.pick(NAMES);
  const { sql, names } = random.chance(0.2)
    ? { sql: `VALUES (${value({ ...inner, depth: 0 })})`, names: [name] }
    : select(inner);
  return { sql: `${isLateral ? 'LATERAL ' : ''}(${sql}) ${alias}(${names.join(', ')})`, names };
}

/** A FROM, if any, and the context inside it. */
function from(context: Context): [string, Context] {
  const { random } = context;
  const aliases = random
    .pick([
      ['x', 'y'],
      ['y', 'z'],
      ['z', 'x'],
    ])
    .slice(0, random.pick([0, 1, 1, 1, 2, 2]));
  let columns: string[] = [];
  const items = aliases.map((alias) => {
    const { sql, names } = item(context, columns, alias);
    const fresh = names.filter((name) => !columns.includes(name));
    columns = [
      ...columns.filter((name) => !names.includes(name)),
      ...fresh,
      ...names.map((name) => `${alias}.${name}`),
    ];
    return sql;
  });
  const sql = items.length > 0 ? ` FROM ${items.join(random.pick([', ', ' CROSS JOIN ']))}` : '';
  const outer = context.columns.filter((name) => !aliases.includes(name.split('.')[0] ?? ''));
  return [sql, { ...context, columns: [...outer, ...columns] }];
}

function where(context: Context): string {
  const { random } = context;
  return random.chance(0.4)
    ? ` WHERE ${value(context)} ${random.pick(['<', '>=', '<>'])} ${value({ ...context, depth: 0 })}`
    : '';
}

function scalar(context: Context): string {
  const { random } = context;
  const [source, inner] = from(context);
  const alias = random.pick(NAMES);
  if (random.chance(0.5))
    return `(SELECT ${random.pick(['max', 'min', 'count'])}(${value(inner)}) AS ${alias}${source}${where(inner)})`;
  return `(SELECT ${value(inner)} AS ${alias}${source}${where(inner)} ORDER BY ${random.pick(['', `${value({ ...inner, depth: 0 })} + 0, `])}1 LIMIT 1)`;
}

function select(context: Context): Rows {
  const { random, depth } = context;
  if (depth > 0 && random.chance(0.15)) {
    const [name, body] = [random.pick(Object.keys(TABLES)), select({ ...context, depth: depth - 1 })];
    const rest = select({ ...context, depth: depth - 1, tables: { ...context.tables, [name]: body.names } });
    // DuckDB does not check a WITH that nothing reads.
    const read = `(SELECT count(*) FROM ${name}) >= 0`;
    return { ...rest, sql: `WITH ${name} AS (${body.sql}) SELECT * FROM (${rest.sql}) w WHERE ${read}` };
  }
  const [source, inner] = from(context);
  const first = random.between(0, 3);
  const names = times(2, (i) => NAMES[(first + i) % 4] ?? '');
  const plain = (): string => value({ ...inner, depth: 0 });
  if (random.chance(0.2)) {
    const key = plain();
    const having = random.chance(0.4) ? ` HAVING ${random.pick([key, `max(${plain()})`])} > 1` : '';
    const by = random.pick([key, '1', names[0]]);
    return {
      names,
      sql: `SELECT ${key} AS ${names[0]}, max(${plain()}) AS ${names[1]}${source}${where(inner)} GROUP BY ${by}${having}`,
    };
  }
  const list = names.map((name) => `${value(inner)} AS ${name}`).join(', ');
  const order = random.chance(0.3) ? ` ORDER BY ${plain().replace(/^\d$/, '$& + 0')}, 1, 2 LIMIT 2` : '';
  return { names, sql: `SELECT ${list}${source}${where(inner)}${order}` };
}

function query(random: Random): Probe {
  const context = { random, columns: ['a', 'b', 'p.a'], tables: TABLES, depth: 1 };
  const sql = random.pick([
    () => select({ ...context, columns: [], depth: 2 }).sql,
    () => `SELECT ${scalar(context)} FROM p`,
    () => `SELECT * FROM p, LATERAL (${select(context).sql}) s`,
  ])();
  return { sql, isOrdinary: true, isUnordered: true };
}

export const SCOPING: Subject = generated('scoping', 150, query);
