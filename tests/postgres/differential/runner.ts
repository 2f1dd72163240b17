/** Asks both servers each probe, and keeps the score. */
import { type Batch, constant, type Pool, type Probe, quoted, textOf, type Value } from './subject.ts';
import { type Answer, type Failure, isSameAnswer, mayAnswer } from './tolerance.ts';

export interface Client {
  text(
    sql: string,
    values?: readonly unknown[],
  ): Promise<{ rows: (string | null)[][]; fields: { dataTypeID: number }[] }>;
  rows(sql: string): Promise<(string | null)[][]>;
}

export interface Clients {
  readonly penstock: Client;
  readonly postgres: Client;
}

const TIMED_OUT = '57014';

function isFailure(result: Answer | Failure): result is Failure {
  return 'code' in result;
}

/** A lost connection has no SQLSTATE, and ends the run. */
async function ask(
  client: Client,
  { sql, parameters, isUnordered }: Omit<Probe, 'isOrdinary'>,
): Promise<Answer | Failure> {
  try {
    const { rows, fields } = await client.text(sql, parameters);
    return { rows: isUnordered ? rows.toSorted() : rows, types: fields.map((field) => field.dataTypeID) };
  } catch (error) {
    const { code = '', message } = error as Partial<Failure> & Error;
    if (!/^[0-9][0-9A-Z]{4}$|^XX/.test(code)) throw new Error(`${message}, at: ${sql}`, { cause: error });
    return { code, message: message.split('\n')[0] ?? '' };
  }
}

function shown(result: Answer | Failure): string {
  return (isFailure(result) ? `${result.code} ${result.message}` : JSON.stringify(result.rows)).slice(0, 300);
}

/** Shows a query over the pools' tables with the values that it reads. */
function described({ sql, parameters, values = [] }: Probe): string {
  if (parameters) return `${sql} with ${parameters.map(quoted).join(', ')}`;
  const short = sql.replace(/\(VALUES [\d(), ]+\) k\([^)]*\)( JOIN \w+ a\d ON a\d\.id = k\.i\d)*/, '...');
  return short === sql ? sql : `${short} over ${values.map((value) => quoted(textOf(value))).join(', ')}`;
}

export class Score {
  /** Probes to which both servers gave the same answer, or both an error. */
  same = 0;
  bothFailed = 0;
  /** Probes that only Postgres answered, and that only Penstock did, as it may. */
  refused = 0;
  accepted = 0;
  different = 0;
  /** By subject. */
  readonly faults = new Map<string, string[]>();
  /** By subject and SQLSTATE, a refusal of ordinary values that Postgres answers. */
  readonly refusals = new Map<string, string>();

  fault(subject: string, text: string): void {
    this.different++;
    this.faults.set(subject, [...(this.faults.get(subject) ?? []), text]);
  }
}

export class Runner {
  /** By a pool's table, the ids of the values that both servers hold alike. */
  private readonly stored = new Map<string, Set<number>>();
  private zone = 'UTC';

  constructor(
    private readonly clients: Clients,
    private readonly score: Score,
  ) {}

  async setZone(zone: string): Promise<void> {
    if (zone !== this.zone)
      for (const client of Object.values(this.clients)) await client.text(`SET TimeZone = '${zone}'`);
    this.zone = zone;
  }

  /** Postgres is asked first, so that Penstock is spared what takes even Postgres too long. */
  async run(subject: string, { probes, combined }: Batch): Promise<void> {
    const asked: { index: number; probe: Probe; theirs: Answer | Failure }[] = [];
    for (const [index, probe] of probes.entries())
      if (await this.holds(probe.values ?? []))
        asked.push({ index, probe, theirs: await ask(this.clients.postgres, probe) });
    const answered = asked.flatMap(({ theirs, ...rest }) => (isFailure(theirs) ? [] : [{ ...rest, theirs }]));
    const [first] = answered;
    let singles = answered;
    let together: (() => void) | undefined;
    if (combined && first) {
      const isApproximate = answered.some(({ probe }) => probe.isApproximate);
      const probe = { sql: combined(answered.map(({ index }) => index)), isOrdinary: false, isApproximate };
      const theirs = { types: first.theirs.types, rows: answered.flatMap((each) => each.theirs.rows) };
      const ours = await ask(this.clients.penstock, probe);
      if (isFailure(ours)) {
        // What cannot be planned is refused whatever the rows hold.
        if (/^(42|0A)/.test(ours.code)) singles = [first];
      } else if (isSameAnswer(ours.rows, theirs)) {
        this.score.same += answered.length;
        singles = [];
      } else if (!isSameAnswer(ours.rows, theirs, isApproximate))
        together = () => this.judge(subject, probe, ours, theirs);
    }
    const failed = asked.filter(({ theirs }) => isFailure(theirs) && theirs.code !== TIMED_OUT);
    const before = this.score.faults.get(subject)?.length;
    for (const { probe, theirs } of [...singles, ...(combined ? failed.slice(0, 2) : failed)])
      this.judge(subject, probe, await ask(this.clients.penstock, probe), theirs);
    if (before === this.score.faults.get(subject)?.length) together?.();
  }

  private judge(subject: string, probe: Probe, ours: Answer | Failure, theirs: Answer | Failure): void {
    const { score } = this;
    const zone = this.zone === 'UTC' ? '' : ` in ${this.zone}`;
    const fault = (): void =>
      score.fault(subject, `${described(probe)}${zone}\n    Penstock: ${shown(ours)}\n    Postgres: ${shown(theirs)}`);
    if (isFailure(ours)) {
      if (ours.code.startsWith('XX') || ours.code === TIMED_OUT) fault();
      else if (isFailure(theirs)) score.bothFailed++;
      else {
        score.refused++;
        if (probe.isOrdinary) score.refusals.set(`${subject}: ${ours.code}`, `${described(probe)}\n    ${shown(ours)}`);
      }
    } else if (isFailure(theirs)) {
      if (probe.hasIdleParts || (!probe.isAmbiguous && mayAnswer(ours, theirs))) score.accepted++;
      else fault();
    } else if (isSameAnswer(ours.rows, theirs, probe.isApproximate)) score.same++;
    else fault();
  }

  private async holds(values: readonly Value[]): Promise<boolean> {
    for (const { pool } of values)
      if (!this.stored.has(pool.table)) this.stored.set(pool.table, await this.store(pool));
    return values.every(({ pool, id }) => this.stored.get(pool.table)?.has(id));
  }

  /** Makes a pool's table, and checks that each value comes back as it does from Postgres. */
  private async store(pool: Pool): Promise<Set<number>> {
    const { penstock, postgres } = this.clients;
    const subject = `column ${pool.type}`;
    const insert = (ids: readonly number[]): string =>
      `INSERT INTO ${pool.table} VALUES ${ids.map((id) => `(${id}, ${constant({ pool, id })})`).join(', ')}`;
    const ids = [...pool.values.keys()];
    const create = `CREATE TABLE ${pool.table} (id int, v ${pool.type})`;
    await postgres.text(`${create}; ${insert(ids)}`);
    if (isFailure(await ask(penstock, { sql: create }))) return new Set();
    if (isFailure(await ask(penstock, { sql: insert(ids) })))
      for (const id of ids) await ask(penstock, { sql: insert([id]) });
    const read = { sql: `SELECT id, v FROM ${pool.table}` };
    const [ours, theirs] = (await Promise.all([ask(penstock, read), ask(postgres, read)])) as [Answer, Answer];
    const only = ({ rows, types }: Answer, id: number): Answer => ({
      types,
      rows: rows.filter(([n]) => n === String(id)),
    });
    return new Set(
      ids.filter((id) => {
        const [a, b] = [only(ours, id), only(theirs, id)];
        const probe = { sql: insert([id]), isOrdinary: id < pool.ordinaryCount };
        this.judge(subject, probe, a.rows.length > 0 ? a : { code: '22000', message: 'not stored' }, b);
        return isSameAnswer(a.rows, b);
      }),
    );
  }
}
