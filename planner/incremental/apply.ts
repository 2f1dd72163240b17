/** Writes a change to the dynamic table itself. Rows that cancel are dropped first, so its own feed stays a true difference. */
import { BORN, byIdentity, columnName, insertRows, liveTable, ROW, retireRows } from '../../storage/layout.ts';
import type { DynamicTable } from '../../storage/objects.ts';
import { exactForms } from '../equality.ts';
import { type Steps, stage, written } from '../steps.ts';
import { keySet } from './keys.ts';
import { type RefreshRun, unionAll } from './operator.ts';

export interface Applied {
  readonly inserted: number;
  readonly deleted: number;
}

/** The table lacks a row that its sources say it has. Only a FULL refresh can put that right. */
export class Diverged extends Error {}

/** `added` and `removed` give the table's columns in order. */
export function* applyChange(
  table: DynamicTable,
  added: string | undefined,
  removed: string | undefined,
  run: RefreshRun,
): Steps<Applied> {
  const { writeId, tempName } = run;
  if (!removed) return { inserted: added ? yield* written(insertRows(table, writeId, added)) : 0, deleted: 0 };

  const columns = table.columns.map((column) => ({ name: columnName(column), type: column.type }));
  const names = columns.map((column) => column.name).join(', ');
  const exact = (prefix: string): string[] => columns.flatMap(({ name, type }) => exactForms(prefix + name, type));
  const weighted = (rows: string | undefined, weight: number): string | undefined =>
    rows && `SELECT *, ${weight} AS weight FROM (${rows}) AS part(${names})`;
  const net = yield* stage(
    tempName,
    `SELECT ${names}, CAST(sum(weight) AS BIGINT) AS copies FROM (${unionAll([weighted(added, 1), weighted(removed, -1)])})
     GROUP BY ${exact('').join(', ')} HAVING sum(weight) <> 0`,
  );
  if (net.rows === 0) return { inserted: 0, deleted: 0 };

  const gone = `FROM ${net.name} WHERE copies < 0`;
  const key = columns.filter((_, i) => table.key.includes(table.columns[i]?.id ?? 0));
  const keys = yield* keySet(gone, key.length > 0 ? key : columns);
  let deleted = 0;
  if (!keys.isEmpty && key.length > 0)
    deleted = yield* written(retireRows(table, writeId, `USING ${keys.from} WHERE ${keys.match()}`));
  else if (!keys.isEmpty) {
    // Equal rows are legitimate, and only as many of them go as the change removed.
    const same = exact('mine.').map((form, i) => `${form} IS NOT DISTINCT FROM ${exact('gone.')[i]}`);
    const chosen = yield* stage(
      tempName,
      `SELECT ${BORN}, ${ROW} FROM (${keys.restrict(`FROM ${liveTable(table)}`)}) AS mine JOIN (${gone}) AS gone ON ${same.join(' AND ')}
       QUALIFY row_number() OVER (PARTITION BY ${exact('mine.').join(', ')} ORDER BY ${BORN} DESC, ${ROW} DESC) <= -copies`,
    );
    const [expected] = yield `SELECT -sum(copies) AS n ${gone}`;
    if (chosen.rows < Number(expected?.n)) throw new Diverged();
    deleted = yield* written(retireRows(table, writeId, byIdentity(`FROM ${chosen.name}`)));
  }
  const copies =
    key.length > 0
      ? `SELECT ${names} FROM ${net.name} WHERE copies > 0`
      : `SELECT ${names} FROM (SELECT *, unnest(range(copies)) FROM ${net.name} WHERE copies > 0)`;
  return { inserted: yield* written(insertRows(table, writeId, copies)), deleted };
}
