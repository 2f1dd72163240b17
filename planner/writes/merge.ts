/**
 * MERGE. The source is read once and numbered. Each source row, alone or paired with a target row, picks its first
 * applicable clause, as does a target row with no pair. All new values are worked out before the target changes.
 */

import { present, SqlError, unsupported } from '../../parser/error.ts';
import { quoteName } from '../../parser/quote.ts';
import { column, NULL, number, operator, select } from '../../parser/tree/build.ts';
import type { Merge } from '../../parser/tree/dml.ts';
import type { Expr, From, Join, Query, Relation, TypedColumn } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import {
  byIdentity,
  columnNames,
  insertImages,
  insertRows,
  retireRows,
  rowsOfWrite,
} from '../../storage/layout/layout.ts';
import type { Binder } from '../binder/binder.ts';
import { checkNoCalls } from '../binder/calls.ts';
import { resolveTarget } from '../catalog/names.ts';
import { aliasesIn } from '../expressions/scope.ts';
import { type Steps, stage, written } from '../relations/steps.ts';
import { CHANGE_TYPE } from '../relations/streams.ts';
import { filledColumns, wholeRow } from './insert.ts';
import { chooseClause, type ExpandedClause, expandStars, expressionsOf, privilegesFor } from './merge-clauses.ts';
import { mergeKeys } from './merge-keys.ts';
import { fittedRows, newRows } from './new-rows.ts';
import { lockingRows, newValues, privateColumn, targetRows, type WritePlan } from './plan.ts';
import { isMergeAction, planReturning, type Returning } from './returning.ts';

function aliasOf(source: From): string {
  if (source.kind === 'join')
    throw unsupported('a join as the source of MERGE', { hint: 'Write it as a subquery with an alias.' });
  return aliasesIn(source)[0] ?? 'source';
}

function join(left: From, right: From, on: Expr): Join {
  return { kind: 'join', type: 'INNER', method: 'REGULAR', left, right, on };
}

export async function planMerge(binder: Binder, statement: Merge): Promise<WritePlan> {
  const table = resolveTarget(
    binder.context,
    statement.target.name,
    'SELECT',
    ...statement.clauses.flatMap(privilegesFor),
  );
  // A MERGE locks the table even if it changes nothing, and SELECT alone must not allow that.
  if (statement.clauses.every(({ action }) => action.kind === 'nothing'))
    binder.context.access.require(table, 'UPDATE');
  const bind = (query: Query): Promise<Query> => binder.query({ ...query, with: statement.with });
  const alias = aliasOf(statement.source);
  const sourceQuery = await bind(select([{ kind: 'star' }], statement.source));
  const sourceColumns = await binder.columnsOf(sourceQuery);
  const { on } = statement;
  const clauses = statement.clauses.map((each) => expandStars(each, table, alias, sourceColumns));
  checkNoCalls(binder, clauses.flatMap(expressionsOf));
  const readsStream =
    binder.sources.some((source) => source.kind === 'stream') && sourceColumns.some(({ name }) => name === CHANGE_TYPE);
  const taken = [...sourceColumns, ...table.columns];
  const [serial, clause] = [privateColumn('serial', taken), privateColumn('clause', taken)];
  const [SERIAL, CLAUSE] = [quoteName(serial.name), quoteName(clause.name)];

  const temps = { source: '', pairs: '', lone: '' };
  const staged = (name: string, columns: readonly TypedColumn[], sql: () => string): Relation =>
    binder.relation({ kind: 'supplied', sql }, name, columns);
  const source = staged(alias, [...sourceColumns, serial], () => `FROM ${temps.source}`);
  const target = targetRows(binder, table, statement.target);
  const keys = await mergeKeys(binder, statement, table, source);
  const targetAlias = target.relation.alias;
  const pairColumns = [...target.relation.columns, serial, clause];
  const pairs = staged(targetAlias, pairColumns, () => `FROM ${temps.pairs}`);
  const unmatched = staged(
    alias,
    source.columns,
    () => `FROM ${temps.source} ANTI JOIN ${temps.pairs} USING (${SERIAL})`,
  );
  const lone = staged(alias, [...source.columns, clause], () => `FROM ${temps.lone}`);

  const pairValues = [
    ...target.values,
    ...target.identity,
    column(alias, serial.name),
    chooseClause(clauses, 'matched'),
  ];
  const pairsQuery = await bind({
    kind: 'select',
    items: pairValues.map((expr, i) => ({ expr, alias: pairColumns[i]?.name })),
    from: join(target.relation, source, on),
  });
  const orphansQuery = clauses.some(({ rows }) => rows === 'target')
    ? await bind(
        select([...target.values, ...target.identity, NULL, chooseClause(clauses, 'target')], {
          ...join(target.relation, source, on),
          type: 'ANTI',
        }),
      )
    : undefined;
  const loneQuery = await bind({
    kind: 'select',
    items: [{ expr: { kind: 'star' } }, { expr: chooseClause(clauses, 'source'), alias: clause.name }],
    from: unmatched,
  });
  const rowsFor = async ({ action, rows }: ExpandedClause, index: number): Promise<Query | undefined> => {
    const chosen = operator('=', column(clause.name), number(index));
    if (action.kind === 'insert') {
      const filled = filledColumns(table, action.columns, action.values.length);
      const values = await wholeRow(table, filled, action.values, action.overriding);
      return bind(select([...values, column(serial.name)], lone, chosen));
    }
    if (action.kind !== 'update') return undefined;
    const from =
      rows === 'target'
        ? pairs
        : join(pairs, source, operator('=', column(targetAlias, serial.name), column(alias, serial.name)));
    return bind(
      select([...(await newValues(table, action.assignments, target.values)), ...target.identity], from, chosen),
    );
  };
  const results = await mapInTurn(clauses, rowsFor);
  const [updates, inserts] = [true, false].map((matched) =>
    results.filter((query, i): query is Query => query !== undefined && (clauses[i]?.rows !== 'source') === matched),
  );
  /** SQL for whether a row's chosen clause has one of these actions. */
  const takes = (...kinds: string[]): string => {
    const indexes = clauses.flatMap(({ action }, i) => (kinds.includes(action.kind) ? [i] : []));
    return `${CLAUSE} IN (${indexes.join(', ') || 'NULL'})`;
  };
  const identity = pairColumns.slice(-4, -2).map(({ name }) => quoteName(name));

  const returning = await planReturning(
    binder,
    statement,
    table,
    staged(alias, sourceColumns, () => `FROM ${temps.source}`),
  );
  const carriedQuery =
    returning &&
    (await bind(
      select([column(serial.name), ...returning.carried.map((each) => (isMergeAction(each) ? NULL : each))], source),
    ));
  const queries = [sourceQuery, pairsQuery, orphansQuery, loneQuery, ...results, returning?.query].filter(
    (query) => query !== undefined,
  );
  // An empty source skips the clauses, so they are checked now rather than when data first arrives.
  if (binder.context.parameters !== 'open') await mapInTurn(queries, (query) => binder.columnsOf(query));

  function* countUnhandled(): Steps<number> {
    const handled = `SELECT ${SERIAL} FROM (FROM ${temps.pairs} UNION ALL BY NAME SELECT ${SERIAL}, ${CLAUSE} FROM ${temps.lone}) WHERE ${CLAUSE} IS NOT NULL AND ${SERIAL} IS NOT NULL`;
    const [row] =
      yield `SELECT count(*) AS n FROM ${temps.source} WHERE ${quoteName(CHANGE_TYPE)} <> 'UPDATE_BEFORE' AND ${SERIAL} NOT IN (${handled})`;
    return Number(row?.n);
  }

  /** The rows for RETURNING. A new row's ordinal is the number of its source row. */
  function affected({ carried, names }: Returning, writeId: number, carriedRows: string): string {
    const acted = `(SELECT ${identity}, ${SERIAL}, ${takes('delete')} FROM ${temps.pairs} WHERE ${takes('update', 'delete')}) AS acted(born, ordinal, place, deletes)`;
    const values = names.map((name, i) => (isMergeAction(present(carried[i])) ? `action AS ${name}` : name));
    return `SELECT ${[columnNames(table.columns), ...values]} FROM (
        SELECT * EXCLUDE (place), CASE WHEN born = ${writeId} THEN ordinal ELSE place END AS place, CASE WHEN born = ${writeId} THEN 'INSERT' ELSE 'UPDATE' END AS action
        FROM (${rowsOfWrite(table, writeId)}) LEFT JOIN ${acted} USING (born, ordinal)
        UNION ALL BY NAME SELECT *, 'DELETE' AS action FROM (${rowsOfWrite(table, writeId, true)}) JOIN ${acted} USING (born, ordinal) WHERE deletes)
      LEFT JOIN (${carriedRows}) AS carried(${['place', ...names]}) USING (place) ORDER BY place, born, ordinal`;
  }

  return {
    table,
    queries,
    returning: returning?.query,
    *steps({ writeId, print, tempName }) {
      const all = (parts: readonly Query[]): string => parts.map((query) => `(${print(query)})`).join(' UNION ALL ');
      const numbered = yield* stage(
        tempName,
        `SELECT *, row_number() OVER () AS ${SERIAL} FROM (${print(sourceQuery)})`,
      );
      if (numbered.rows === 0 && !orphansQuery && !returning) return { rows: 0, inserted: 0, deleted: 0 };
      temps.source = numbered.name;
      if (clauses.some(({ action }) => action.kind === 'insert'))
        yield { lock: 'merge keys', keys: keys && { shape: keys.shape, query: keys.names(print) } };
      const orphans =
        orphansQuery &&
        `UNION ALL FROM (${print(orphansQuery)}) AS orphans(${pairColumns.map(({ name }) => quoteName(name))}) WHERE ${CLAUSE} IS NOT NULL`;
      temps.pairs = (yield* stage(tempName, `(${print(pairsQuery)}) ${orphans ?? ''}`)).name;
      if (carriedQuery) returning.feed(affected(returning, writeId, print(carriedQuery)));
      temps.lone = (yield* stage(tempName, print(loneQuery))).name;
      const touched = `SELECT ${identity} FROM ${temps.pairs} WHERE ${takes('update', 'delete')}`;
      const [counts] = yield `SELECT count(*) AS touches, count(DISTINCT (${identity})) AS targets FROM (${touched})`;
      if (counts?.touches !== counts?.targets) {
        const hint = 'Ensure that not more than one source row acts on any one target row.';
        throw new SqlError('cardinality_violation', 'MERGE command cannot affect row a second time', { hint });
      }
      const images = updates?.length
        ? yield* stage(tempName, fittedRows(table, all(updates), ['born', 'ordinal']))
        : undefined;
      const fresh = inserts?.length
        ? yield* stage(tempName, yield* newRows(table, all(inserts), tempName, ['place']))
        : undefined;
      if (Number(counts?.touches) > 0) yield lockingRows(touched);
      const deleted = Number(counts?.touches) > 0 ? yield* written(retireRows(table, writeId, byIdentity(touched))) : 0;
      if (images?.rows) yield insertImages(table, writeId, `FROM ${images.name}`);
      if (fresh?.rows) yield insertRows(table, writeId, `FROM ${fresh.name}`, 'place');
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
