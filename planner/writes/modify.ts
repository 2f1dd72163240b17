/** UPDATE, DELETE and TRUNCATE: the old images go to history, and UPDATE appends new ones under the same identity. */
import { column, crossJoin, select } from '../../parser/build.ts';
import { printExpr } from '../../parser/printer.ts';
import type { Expr, Select } from '../../parser/query.ts';
import type { Modify } from '../../parser/statement.ts';
import { contains, substitute } from '../../parser/walk.ts';
import { byIdentity, columnName, insertImages, RETIRED, retireRows, retiring } from '../../storage/layout.ts';
import type { Column, Table } from '../../storage/objects.ts';
import type { Binder } from '../binder.ts';
import { resolveTarget } from '../names.ts';
import { stage, written } from '../steps.ts';
import { fittedRows, newValues, targetRows, type WritePlan } from './plan.ts';

const IDENTITY = ['born', 'ordinal'];

/** The condition over the physical table, if it reads nothing but the row's own columns. */
function ownCondition(table: Table, alias: string, where: Expr | undefined): string | undefined {
  if (!where) return '';
  const own = (expr: Expr): Column | undefined => {
    const path = expr.kind === 'column' ? expr.path : [];
    return path.length === 1 || (path.length === 2 && path[0] === alias)
      ? table.columns.find((each) => each.name === path.at(-1))
      : undefined;
  };
  const foreign = (expr: Expr): boolean =>
    ['subquery', 'lambda', 'star', 'position'].includes(expr.kind) || (expr.kind === 'column' && !own(expr));
  if (contains(where, foreign)) return undefined;
  const physical = substitute(where, (expr) => {
    const found = own(expr);
    return found && column(columnName(found));
  });
  return `WHERE ${printExpr(physical, { positions: true })}`;
}

export function planTruncate(table: Table): WritePlan {
  return {
    table,
    queries: [],
    *steps({ writeId }) {
      return { rows: 0, inserted: 0, deleted: yield* written(retireRows(table, writeId, '')) };
    },
  };
}

export async function planModify(binder: Binder, statement: Modify): Promise<WritePlan> {
  const { assignments, from } = statement;
  const table = resolveTarget(binder.context, statement.target.name);
  const target = targetRows(binder, table, statement.target);
  const values = assignments ? await newValues(table, assignments, target.values) : [];
  const rows = select(
    [...values, ...target.identity],
    from ? crossJoin(target.relation, from) : target.relation,
    statement.where,
  );
  // A row that joins several others is changed once, as in Postgres.
  const query = (await binder.query({ ...rows, with: statement.with, distinctOn: from && target.identity })) as Select;
  const readsOthers = from || query.items.some((item) => contains(item.expr, (part) => part.kind === 'subquery'));
  const condition = readsOthers ? undefined : ownCondition(table, target.relation.alias, query.where);
  const retired = targetRows(binder, table, statement.target, () => RETIRED).relation;
  return {
    table,
    queries: [query],
    *steps({ writeId, print, tempName }) {
      let count: number;
      if (condition !== undefined) {
        const images = assignments && fittedRows(table, print({ ...query, from: retired, where: undefined }), IDENTITY);
        count = yield* written(
          images
            ? `WITH ${retiring(table, writeId, condition)} ${insertImages(table, writeId, images)}`
            : retireRows(table, writeId, condition),
        );
      } else {
        // Anything that reads other rows must see the table as it was, so the changes are worked out first.
        const changes = assignments
          ? fittedRows(table, print(query), IDENTITY)
          : `FROM (${print(query)}) AS gone(${IDENTITY})`;
        const { name } = yield* stage(tempName, changes);
        count = yield* written(retireRows(table, writeId, byIdentity(`SELECT ${IDENTITY} FROM ${name}`)));
        if (assignments) yield insertImages(table, writeId, `FROM ${name}`);
      }
      return { rows: count, inserted: assignments ? count : 0, deleted: count };
    },
  };
}
