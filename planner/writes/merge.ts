/**
 * MERGE. The source is read once and numbered. Each source row, alone or paired with a target row, picks its first
 * applicable clause. All new values are worked out before the target changes.
 */

import { column, form, NULL, number, operator, select, TRUE } from '../../parser/build.ts';
import { present, SqlError, unsupported } from '../../parser/error.ts';
import type { Expr, From, Query, Relation, TypedColumn } from '../../parser/query.ts';
import { quoteName } from '../../parser/quote.ts';
import type { Merge, MergeAction, MergeClause } from '../../parser/statement.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { byIdentity, insertImages, insertRows, retireRows } from '../../storage/layout.ts';
import type { Binder } from '../binder.ts';
import { oneValue } from '../functions.ts';
import { resolveTarget } from '../names.ts';
import { type Steps, stage, written } from '../steps.ts';
import { CHANGE_TYPE } from '../streams.ts';
import { filledColumns, wholeRow } from './insert.ts';
import { fittedRows, newRows } from './new-rows.ts';
import { newValues, privateColumn, targetRows, type WritePlan } from './plan.ts';

const NEEDS = { insert: ['INSERT'], update: ['UPDATE'], delete: ['DELETE'], nothing: [] } as const;

function aliasOf(source: From): string {
  if (source.kind === 'join')
    throw unsupported('a join as the source of MERGE', { hint: 'Write it as a subquery with an alias.' });
  return source.alias ?? (source.kind === 'table' ? present(source.name.path.at(-1)) : 'source');
}

/** The number of the first clause of one kind whose condition holds, or NULL. */
function chooseClause(clauses: readonly MergeClause[], matched: boolean): Expr {
  const cases = clauses.flatMap((clause, i) =>
    clause.matched === matched ? [oneValue(clause.condition ?? TRUE), number(i)] : [],
  );
  return { kind: 'cast', operand: cases.length > 0 ? form('CASE', ...cases, NULL) : NULL, type: 'BIGINT' };
}

function join(left: From, right: From, on: Expr): From {
  return { kind: 'join', type: 'INNER', method: 'REGULAR', left, right, on };
}

export async function planMerge(binder: Binder, statement: Merge): Promise<WritePlan> {
  const { clauses } = statement;
  const table = resolveTarget(
    binder.context,
    statement.target.name,
    'SELECT',
    ...clauses.flatMap(({ action }) => NEEDS[action.kind]),
  );
  // It locks the table, which is not for a mere reader to do.
  if (clauses.every(({ action }) => action.kind === 'nothing')) binder.context.rights.require(table, 'UPDATE');
  if (statement.returning) throw unsupported('RETURNING in a MERGE');
  const bind = (query: Query): Promise<Query> => binder.query({ ...query, with: statement.with });
  const alias = aliasOf(statement.source);
  const sourceQuery = await bind(select([{ kind: 'star' }], statement.source));
  const sourceColumns = await binder.columnsOf(sourceQuery);
  const readsStream =
    binder.sources.some((source) => source.kind === 'stream') && sourceColumns.some(({ name }) => name === CHANGE_TYPE);
  const [serial, clause] = [
    privateColumn('serial', [...sourceColumns, ...table.columns]),
    privateColumn('clause', [...sourceColumns, ...table.columns]),
  ];
  const [SERIAL, CLAUSE] = [quoteName(serial.name), quoteName(clause.name)];

  const temps = { source: '', pairs: '', lone: '' };
  const staged = (name: string, columns: readonly TypedColumn[], sql: () => string): Relation =>
    binder.relation({ kind: 'supplied', sql }, name, columns);
  const source = staged(alias, [...sourceColumns, serial], () => `FROM ${temps.source}`);
  const target = targetRows(binder, table, statement.target);
  const targetAlias = target.relation.alias;
  const pairColumns = [...target.relation.columns, serial, clause];
  const pairs = staged(targetAlias, pairColumns, () => `FROM ${temps.pairs}`);
  const unmatched = staged(
    alias,
    source.columns,
    () => `FROM ${temps.source} ANTI JOIN ${temps.pairs} USING (${SERIAL})`,
  );
  const lone = staged(alias, [...source.columns, clause], () => `FROM ${temps.lone}`);

  const pairValues = [...target.values, ...target.identity, column(alias, serial.name), chooseClause(clauses, true)];
  const pairsQuery = await bind({
    kind: 'select',
    items: pairValues.map((expr, i) => ({ expr, alias: pairColumns[i]?.name })),
    from: join(target.relation, source, statement.on),
  });
  const loneQuery = await bind({
    kind: 'select',
    items: [{ expr: { kind: 'star' } }, { expr: chooseClause(clauses, false), alias: clause.name }],
    from: unmatched,
  });
  const rowsFor = async (action: MergeAction, index: number): Promise<Query | undefined> => {
    const chosen = operator('=', column(clause.name), number(index));
    if (action.kind === 'insert') {
      return bind(
        select(
          await wholeRow(table, filledColumns(table, action.columns, action.values.length), action.values),
          lone,
          chosen,
        ),
      );
    }
    if (action.kind !== 'update') return undefined;
    const from = join(pairs, source, operator('=', column(targetAlias, serial.name), column(alias, serial.name)));
    return bind(
      select([...(await newValues(table, action.assignments, target.values)), ...target.identity], from, chosen),
    );
  };
  const results = await mapInTurn(clauses, ({ action }, i) => rowsFor(action, i));
  const [updates, inserts] = [true, false].map((matched) =>
    results.filter((query, i): query is Query => query !== undefined && clauses[i]?.matched === matched),
  );
  const acting = clauses.flatMap(({ action }, i) => (action.kind === 'update' || action.kind === 'delete' ? [i] : []));
  const identity = pairColumns.slice(-4, -2).map(({ name }) => quoteName(name));

  const queries = [sourceQuery, pairsQuery, loneQuery, ...results.filter((query) => query !== undefined)];
  // With an empty source nothing runs, and a faulty clause should not wait for data to be found out.
  if (binder.context.parameters !== 'open') await mapInTurn(queries, (query) => binder.columnsOf(query));

  function* countUnhandled(): Steps<number> {
    const handled = `SELECT ${SERIAL} FROM (FROM ${temps.pairs} UNION ALL BY NAME SELECT ${SERIAL}, ${CLAUSE} FROM ${temps.lone}) WHERE ${CLAUSE} IS NOT NULL`;
    const [row] =
      yield `SELECT count(*) AS n FROM ${temps.source} WHERE ${quoteName(CHANGE_TYPE)} <> 'UPDATE_BEFORE' AND ${SERIAL} NOT IN (${handled})`;
    return Number(row?.n);
  }

  return {
    table,
    queries,
    *steps({ writeId, print, tempName }) {
      const all = (parts: readonly Query[]): string => parts.map((query) => `(${print(query)})`).join(' UNION ALL ');
      const numbered = yield* stage(
        tempName,
        `SELECT *, row_number() OVER () AS ${SERIAL} FROM (${print(sourceQuery)})`,
      );
      if (numbered.rows === 0) return { rows: 0, inserted: 0, deleted: 0 };
      temps.source = numbered.name;
      temps.pairs = (yield* stage(tempName, print(pairsQuery))).name;
      temps.lone = (yield* stage(tempName, print(loneQuery))).name;
      const touched = `SELECT ${identity} FROM ${temps.pairs} WHERE ${CLAUSE} IN (${acting.join(', ') || 'NULL'})`;
      const [counts] = yield `SELECT count(*) AS touches, count(DISTINCT (${identity})) AS targets FROM (${touched})`;
      if (counts?.touches !== counts?.targets) {
        const hint = 'Ensure that not more than one source row acts on any one target row.';
        throw new SqlError('cardinality_violation', 'MERGE command cannot affect row a second time', { hint });
      }
      const images = updates?.length
        ? yield* stage(tempName, fittedRows(table, all(updates), ['born', 'ordinal']))
        : undefined;
      const fresh = inserts?.length ? yield* stage(tempName, yield* newRows(table, all(inserts), tempName)) : undefined;
      const deleted = Number(counts?.touches) > 0 ? yield* written(retireRows(table, writeId, byIdentity(touched))) : 0;
      if (images?.rows) yield insertImages(table, writeId, `FROM ${images.name}`);
      if (fresh?.rows) yield insertRows(table, writeId, `FROM ${fresh.name}`);
      const added = fresh?.rows ?? 0;
      return {
        rows: deleted + added,
        inserted: (images?.rows ?? 0) + added,
        deleted,
        unhandled: readsStream ? yield* countUnhandled() : 0,
      };
    },
  };
}
