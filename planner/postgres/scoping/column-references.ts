/**
 * Finds the column that a name means in Postgres. DuckDB looks in more places: the FROM items to the left of a subquery
 * that is not LATERAL, the aliases of a select list, a table's whole row, and names in another case. Where one of those
 * would capture a name, the name is qualified.
 */

import { present, SqlError, unsupported } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { number } from '../../../parser/tree/build.ts';
import type { Expr, Select, SelectItem, SetOperation } from '../../../parser/tree/query.ts';
import { childrenOf, contains, mapChildrenAsync, mapInTurn } from '../../../parser/tree/walk.ts';
import { isStoredQuery, leavesOf, outwards, type Scope } from '../../expressions/scope.ts';
import { withItsText } from './correlated-intervals.ts';
import { expandStars, type FromColumn, fromColumns, isSameName, nameOf, resultNames } from './from-columns.ts';

type ColumnRef = Extract<Expr, { kind: 'column' }>;

interface ResolvedColumn {
  /** The level whose FROM has the column. */
  readonly level: Scope;
  readonly expr: Expr;
}

/** The scope of a FROM item that is not LATERAL, or of a join's condition. */
export function withoutSiblings(scope: Scope): Scope {
  return scope.siblings
    ? { ...scope, siblings: 'hidden', parent: scope.parent && withoutSiblings(scope.parent) }
    : scope;
}

/** The columns of one level that DuckDB would match with a path. Undefined if the level's columns are unknown. */
async function candidates(
  path: readonly string[],
  level: Scope,
  describe: Describe,
): Promise<FromColumn[] | undefined> {
  const from = path.length === 1 ? level.from : leavesOf(level.from).find(({ alias }) => isSameName(alias, path[0]));
  const columns = from ? await fromColumns(from, level, describe) : [];
  return columns?.filter(({ name }) => isSameName(name, path.at(-1)));
}

function hidden({ path, at }: ColumnRef): SqlError {
  return unsupported(`a reference to "${path.join('.')}" past another column of that name`, {
    at,
    hint: 'Give each FROM item an alias of its own, and its columns names that differ in more than case.',
  });
}

/** Whether DuckDB would find a qualified reference in one of these levels. */
async function isShadowed(expr: Expr, levels: readonly Scope[], describe: Describe): Promise<boolean> {
  for (const part of childrenOf(expr)) if (await isShadowed(part, levels, describe)) return true;
  if (expr.kind !== 'column') return false;
  for (const level of levels) if ((await candidates(expr.path, level, describe))?.length) return true;
  return false;
}

/** Resolves a column as Postgres does. Undefined leaves it to DuckDB. `isCaptured` forces a qualified reference. */
export async function findColumn(
  written: ColumnRef,
  scope: Scope,
  describe: Describe,
  isCaptured = false,
): Promise<ResolvedColumn | undefined> {
  const path = written.path.slice(0, 2);
  const [first = '', second] = path;
  const passed: Scope[] = [];
  for (const level of outwards(scope)) {
    if (level.variables?.includes(first)) return undefined;
    const alike = await candidates(path, level, describe);
    if (!alike) return undefined;
    const leaves = leavesOf(level.from);
    const isInReach =
      level.siblings !== 'hidden' && (second === undefined || leaves.some(({ alias }) => alias === first));
    const [found, other] = isInReach ? alike.filter(({ name }) => name === path.at(-1)) : [];
    if (found) {
      if (other && !isStoredQuery(scope))
        throw new SqlError('ambiguous_column', `column reference "${path.join('.')}" is ambiguous`, { at: written.at });
      for (const { levelsRead } of passed) levelsRead?.add(level);
      const isCorrelated = written.path.length < 3 && (level.siblings || passed.some(({ outputs }) => outputs));
      const told = isCorrelated ? withItsText(found.expr, level) : undefined;
      if (told && !(await isShadowed(told, passed, describe))) return { level, expr: told };
      if (!isCaptured && !found.isConverted && (alike.length === 1 || other || (found === alike[0] && !alike[1]?.expr)))
        return { level, expr: written };
      if (!found.expr || (await isShadowed(found.expr, passed, describe))) throw hidden(written);
      return { level, expr: second === undefined ? found.expr : written };
    }
    const aliases = second === undefined ? [...(level.outputs ?? []), ...leaves.map(({ alias }) => alias)] : [];
    isCaptured ||= alike.length > 0 || aliases.some((alias) => isSameName(alias, first));
    passed.push(level);
  }
  return undefined;
}

/**
 * A bare name in ORDER BY, DISTINCT ON or GROUP BY, which can mean a result column. In GROUP BY a column of the query's
 * own FROM comes first. Undefined if the key is to be bound as any other expression.
 */
export async function keyReference(
  key: Expr,
  list: readonly SelectItem[],
  isGroupKey: boolean,
  scope: Scope,
  describe: Describe,
): Promise<Expr | undefined> {
  if (
    key.kind === 'collate' &&
    key.operand.kind === 'column' &&
    list.map(({ alias }) => alias).includes(key.operand.path[0])
  ) {
    // In Postgres this is an expression, and so reads the FROM.
    const operand = (await findColumn(key.operand, scope, describe, true))?.expr;
    return operand && { ...key, operand };
  }
  if (key.kind !== 'column' || key.path.length > 1) return undefined;
  const [name] = key.path;
  const items = await expandStars(list, scope, describe);
  if (!items) return isGroupKey ? undefined : key;
  const alike = items.filter((item) => isSameName(nameOf(item), name));
  if (alike.length === 0) return undefined;
  if (isGroupKey && (await candidates(key.path, scope, describe))?.some((each) => each.name === name)) return undefined;
  const exact = alike.filter((item) => nameOf(item) === name);
  if (exact.length === 0) return (await findColumn(key, scope, describe, true))?.expr ?? key;
  const meanings = new Set<string>();
  for (const { expr } of exact.length > 1 ? exact : []) {
    const qualified = expr.kind === 'column' && (await findColumn(expr, scope, describe, true))?.expr;
    meanings.add(printExpr(qualified || expr));
  }
  if (meanings.size > 1 && !isStoredQuery(scope))
    throw new SqlError('ambiguous_column', `${isGroupKey ? 'GROUP' : 'ORDER'} BY "${name}" is ambiguous`, {
      at: key.at,
    });
  if (alike.length === exact.length) return key;
  return number(items.indexOf(present(exact[0])) + 1);
}

/** A name in the ORDER BY of a UNION, where it can only mean a result column. */
export async function setKeyReference(
  key: ColumnRef,
  query: SetOperation,
  scope: Scope,
  describe: Describe,
): Promise<Expr> {
  const [name] = key.path;
  const names = (await resultNames(query, scope, describe)) ?? [];
  const place = key.path.length === 1 && name !== undefined ? names.indexOf(name) : -1;
  return place >= 0 && names.some((each) => each !== name && isSameName(each, name)) ? number(place + 1) : key;
}

/**
 * Qualifies the columns in each copy of a group key in HAVING and ORDER BY. DuckDB would resolve such a name to the
 * result column of that name, because the column itself is not a key.
 */
export async function withKeysQualified(query: Select, scope: Scope, describe: Describe): Promise<Select> {
  const { groupBy, items, having, orderBy } = query;
  if (typeof groupBy !== 'object') return query;
  const isOutput = (expr: Expr): expr is ColumnRef =>
    expr.kind === 'column' && expr.path.length === 1 && items.some(({ alias }) => isSameName(alias, expr.path[0]));
  const meant = (key: Expr): Expr | undefined => {
    if (key.kind === 'literal') return items[Number(key.text) - 1]?.expr;
    return isOutput(key) ? items.find(({ alias }) => alias === key.path[0])?.expr : key;
  };
  const keys = groupBy.keys
    .flatMap((key) => meant(key) ?? [])
    .filter((key) => key.kind !== 'column' && contains(key, isOutput));
  if (keys.length === 0) return query;
  const texts = new Set(keys.map((key) => printExpr(key)));
  const qualified = async (expr: Expr): Promise<Expr> =>
    isOutput(expr) && (await candidates(expr.path, scope, describe))?.some((each) => each.expr)
      ? ((await findColumn(expr, scope, describe, true))?.expr ?? expr)
      : mapChildrenAsync(expr, qualified);
  const visit = (expr: Expr): Promise<Expr> =>
    texts.has(printExpr(expr)) ? qualified(expr) : mapChildrenAsync(expr, visit);
  return {
    ...query,
    having: having && (await visit(having)),
    orderBy: orderBy && (await mapInTurn(orderBy, async (order) => ({ ...order, expr: await visit(order.expr) }))),
  };
}
