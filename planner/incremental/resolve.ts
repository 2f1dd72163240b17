/** From the names in a query to the algebra's columns. DuckDB has already accepted the query, so nothing is ambiguous. */
import { form, text } from '../../parser/build.ts';
import type { Expr, SelectItem, Star } from '../../parser/query.ts';
import { NotIncremental } from './algebra.ts';

/** A column as the query can name it. */
export interface Visible {
  readonly table?: string;
  readonly name: string;
  readonly expr: Expr;
  /** One side's copy of a USING column: it answers only to its qualified name. */
  readonly qualifiedOnly?: boolean;
}

export function sameName(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && a.toLowerCase() === b?.toLowerCase();
}

export function findColumn(visible: readonly Visible[], path: readonly string[]): Expr | undefined {
  const fields = (base: Visible | undefined, from: number): Expr | undefined =>
    base && path.slice(from).reduce((struct, field) => form('FIELD', struct, text(field)), base.expr);
  const qualified = visible.find((each) => sameName(each.table, path[0]) && sameName(each.name, path[1]));
  return (
    fields(qualified, 2) ??
    fields(
      visible.find((each) => !each.qualifiedOnly && sameName(each.name, path[0])),
      1,
    )
  );
}

function matches(path: readonly string[], column: Visible): boolean {
  return sameName(path.at(-1), column.name) && (path.length === 1 || sameName(path[0], column.table));
}

/** The select items that a star stands for. `resolved` wraps a column so that it is not looked up again. */
export function expandStar(star: Star, visible: readonly Visible[], resolved: (expr: Expr) => Expr): SelectItem[] {
  if (star.columns) throw new NotIncremental('COLUMNS(...)');
  const columns = visible.filter((each) => (star.relation ? sameName(each.table, star.relation) : !each.qualifiedOnly));
  if (columns.length === 0) throw new NotIncremental('a star over a struct');
  return columns
    .filter((each) => !star.exclude?.some((path) => matches(path, each)))
    .map((each) => ({
      expr: star.replace?.find((item) => sameName(item.name, each.name))?.expr ?? resolved(each.expr),
      alias: star.rename?.find((item) => matches(item.path, each))?.name ?? each.name,
    }));
}
