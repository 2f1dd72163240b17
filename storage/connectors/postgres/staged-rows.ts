/**
 * Rows on their way to a table in PostgreSQL wait there in a temporary table, as text, so that no value can fail the
 * COPY. This is the form of that table, and the SQL that applies some of its rows. Applying a row twice has no
 * further effect, except in a table with no key.
 */
import { quoteName, quoteText } from '../../../parser/quote.ts';
import { quoteTarget, type TargetName } from './target-table.ts';

export interface WrittenColumn {
  readonly name: string;
  /** Its type in the target. */
  readonly type: string;
  readonly isKey: boolean;
  /** Set if an UPDATE may not name it. */
  readonly isFixed?: boolean;
}

/** A row to insert or update, or with `isGone` the key of one to delete. Its values are in Postgres's text format. */
export interface StagedRow {
  /** Null for the key of a row to leave as it is, even when the rows that are not staged are deleted. */
  readonly isGone: boolean | null;
  readonly values: readonly (string | null)[];
}

/**
 * Rows that one statement can apply. `nulls` has a 1 for each key column that is NULL in them, and a 0 for each other.
 * PostgreSQL uses neither an index nor a hash for IS NOT DISTINCT FROM, so each pattern has its own condition.
 */
export interface RowGroup {
  readonly isGone: boolean;
  readonly nulls: string;
}

/** Some of the staged rows, by their numbers. */
export type RowSet = { readonly low: number; readonly high: number } | readonly number[];

export const NO_ROWS: RowSet = { low: 1, high: 0 };

function among(set: RowSet): string {
  return 'low' in set ? `s.n BETWEEN ${set.low} AND ${set.high}` : `s.n IN (${set.join(', ')})`;
}

const ESCAPES: Readonly<Record<string, string>> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function copyField(value: string | null): string {
  return value === null ? '\\N' : value.replace(/[\\\n\r\t]/g, (character) => ESCAPES[character] ?? character);
}

export class StagedRows {
  readonly table: string;
  readonly target: string;
  /** The rows have the numbers from `first` to `last`. */
  first = 1;
  last = 0;
  private readonly groups = new Map<string, RowGroup>();
  /** Each column with its name in the target, its field here, and its value under the target's type. */
  private readonly all: readonly (WrittenColumn & { quoted: string; field: string; value: string })[];
  private readonly keys: StagedRows['all'];
  /** Set if the database lacks some characters. Values then wait as UTF-8 in hex, so that one of those fails only its row. */
  private readonly isHex: boolean;

  constructor(
    target: TargetName,
    readonly columns: readonly WrittenColumn[],
    /** The database's encoding. */
    private readonly encoding = 'UTF8',
  ) {
    this.isHex = encoding !== 'UTF8' && encoding !== 'SQL_ASCII';
    const textOf = (field: string): string => (this.isHex ? `convert_from(decode(${field}, 'hex'), 'UTF8')` : field);
    this.table = `pg_temp.penstock_rows_${columns.length}`;
    this.target = quoteTarget(target);
    this.all = columns.map((each, i) => ({
      ...each,
      quoted: quoteName(each.name),
      field: `c${i}`,
      value: `CAST(${textOf(`s.c${i}`)} AS ${each.type})`,
    }));
    this.keys = this.all.filter(({ isKey }) => isKey);
  }

  get hasKey(): boolean {
    return this.keys.length > 0;
  }

  /** Whether a text is too long for `varchar(limit)`. Under SQL_ASCII, each byte counts as a character. */
  exceeds(text: string, limit: number): boolean {
    if (this.encoding === 'SQL_ASCII') return Buffer.byteLength(text) > limit;
    return text.length > limit && [...text].length > limit;
  }

  addGroup(group: RowGroup): void {
    this.groups.set(`${group.isGone} ${group.nulls}`, group);
  }

  /** Counts the row in, and gives its line for COPY. No value may hold a NUL. */
  line({ isGone, values }: StagedRow): string {
    let nulls = '';
    for (const [i, { isKey }] of this.columns.entries()) if (isKey) nulls += values[i] === null ? '1' : '0';
    this.addGroup({ isGone: isGone === true, nulls });
    const fields = this.isHex ? values.map((value) => value && Buffer.from(value).toString('hex')) : values;
    return `${++this.last}\t${isGone ?? '\\N'}\t${nulls}\t${fields.map(copyField).join('\t')}`;
  }

  /** The table lasts as long as the connection, as making one for each batch would bloat PostgreSQL's catalog. */
  creation(): string {
    const fields = this.all.map(({ field }) => `${field} text`);
    return `CREATE TEMP TABLE IF NOT EXISTS ${this.table} (n bigint, gone boolean, nulls text, ${fields.join(', ')}) ON COMMIT DELETE ROWS`;
  }

  /** Takes the result of `row`. */
  decoded({ isGone, values }: StagedRow): StagedRow {
    return { isGone, values: this.isHex ? values.map((hex) => hex && Buffer.from(hex, 'hex').toString()) : values };
  }

  /** A query of one row. */
  row(n: number): string {
    return `SELECT gone AS "isGone", ARRAY[${this.all.map(({ field }) => field).join(', ')}] AS "values" FROM ${this.table} WHERE n = ${n}`;
  }

  private matching({ nulls }: RowGroup): string {
    const conditions = this.keys.map(
      ({ quoted, value }, i) => `t.${quoted} ${nulls[i] === '1' ? 'IS NULL' : `= ${value}`}`,
    );
    return conditions.join(' AND ');
  }

  /** A statement that fails if a key in the set is not a value of the target's type. */
  keyCheck(chosen: RowSet): string {
    return `SELECT count(ROW(${this.keys.map(({ value }) => value).join(', ')})) FROM ${this.table} s WHERE ${among(chosen)}`;
  }

  /**
   * Stages a delete for each row of the target whose key is not staged, and gives the `nulls` and the `count` of each
   * group of them. They are numbered downwards from 0, so that they come first.
   */
  surplus(): string {
    const absent = [...this.groups.values()].map(
      (group) =>
        `NOT EXISTS (SELECT FROM ${this.table} s WHERE s.nulls = ${quoteText(group.nulls)} AND ${this.matching(group)})`,
    );
    const nulls = this.keys.map(({ quoted }) => `(t.${quoted} IS NULL)::int::text`).join(' || ');
    const fields = this.keys.map(({ quoted }) =>
      this.isHex ? `encode(convert_to(t.${quoted}::text, 'UTF8'), 'hex')` : `t.${quoted}::text`,
    );
    return `WITH surplus AS (INSERT INTO ${this.table} (n, gone, nulls, ${this.keys.map(({ field }) => field).join(', ')})
      SELECT 1 - row_number() OVER (), true, ${nulls}, ${fields.join(', ')}
      FROM ${this.target} t WHERE ${['true', ...absent].join(' AND ')} RETURNING nulls)
      SELECT nulls, count(*) FROM surplus GROUP BY 1`;
  }

  /**
   * The statements that apply a set: deletes, updates and then inserts. A row that already has its values is left
   * alone, so it fires no trigger and reaches no subscriber. Rows are compared as text, which tells 0 from -0.
   */
  application(chosen: RowSet): string {
    const { table, target, all } = this;
    const rowsOf = ({ isGone, nulls }: RowGroup): string =>
      `${among(chosen)} AND s.gone = ${isGone} AND s.nulls = ${quoteText(nulls)}`;
    const [gone, kept] = [true, false].map((side) => [...this.groups.values()].filter(({ isGone }) => isGone === side));
    const set = this.hasKey ? all.filter(({ isFixed }) => !isFixed) : [];
    const differs = `ROW(${set.map(({ quoted }) => `t.${quoted}`).join(', ')})::text <> ROW(${set.map(({ value }) => value).join(', ')})::text`;
    const deletion = (group: RowGroup): string =>
      `DELETE FROM ${target} t USING ${table} s WHERE ${rowsOf(group)} AND ${this.matching(group)}`;
    const update = (group: RowGroup): string =>
      `UPDATE ${target} t SET ${set.map(({ quoted, value }) => `${quoted} = ${value}`).join(', ')}
       FROM ${table} s WHERE ${rowsOf(group)} AND ${this.matching(group)} AND ${differs}`;
    const insertion = (group: RowGroup): string =>
      `INSERT INTO ${target} (${all.map(({ quoted }) => quoted).join(', ')}) OVERRIDING SYSTEM VALUE
       SELECT ${all.map(({ value }) => value).join(', ')} FROM ${table} s WHERE ${rowsOf(group)}
       ${this.hasKey ? `AND NOT EXISTS (SELECT FROM ${target} t WHERE ${this.matching(group)})` : ''}`;
    return [gone?.map(deletion), set.length > 0 ? kept?.map(update) : [], kept?.map(insertion)].flat().join('; ');
  }
}
