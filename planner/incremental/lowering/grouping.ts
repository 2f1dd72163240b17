/** GROUP BY. Several grouping sets become a UNION ALL of one aggregate for each. */

import { present } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import { call, cast, column, NULL, number } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { mapChildren, substitute } from '../../../parser/tree/walk.ts';
import { columnsOf, type NamedCall, NotIncremental, namesIn, type Rel } from '../algebra.ts';
import { passed, project } from '../build.ts';
import type { Lowering } from './resolve.ts';
import { RelExtender } from './subqueries.ts';

/** Gives the groups, and `exprs` as expressions over them. Each of `sets` lists indexes into `keys`. */
export function lowerGrouping(
  lowering: Lowering,
  input: Rel,
  keys: readonly Expr[],
  sets: readonly (readonly number[])[],
  exprs: readonly Expr[],
): { rel: Rel; exprs: Expr[] } {
  const rows = new RelExtender(lowering, input);
  const names = keys.map((key) => rows.key(rows.plain(key)));
  const keyOf = (expr: Expr): string | undefined => names[keys.findIndex((key) => printExpr(key) === printExpr(expr))];
  const calls = new Map<string, NamedCall>();
  const groupings: { name: string; keys: string[] }[] = [];
  const rewritten = exprs.map((expr) =>
    substitute(expr, (part) => {
      if (part.kind === 'form' && part.form === 'GROUPING') {
        groupings.push({ name: lowering.fresh(), keys: part.args.map((arg) => present(keyOf(arg))) });
        return column(present(groupings.at(-1)).name);
      }
      const key = part.kind === 'literal' ? undefined : keyOf(part);
      if (key || !lowering.isAggregate(part)) return key === undefined ? undefined : column(key);
      const plain = mapChildren(part, (child) => rows.plain(child));
      const read = namesIn(plain);
      if (read.length > 0 && !read.some((name) => columnsOf(rows.rel).includes(name)))
        throw new NotIncremental("an aggregate of an outer query's columns");
      const id = printExpr(plain);
      if (!calls.has(id) && plain.kind === 'call') calls.set(id, { name: lowering.fresh(), call: plain });
      return column(present(calls.get(id)).name);
    }),
  );

  const all = calls.size > 0 ? [...calls.values()] : [{ name: lowering.fresh(), call: call('count_star') }];
  const branches = sets.map((set) => {
    const own = [...new Set(set.map((index) => present(names[index])))];
    const mask = (of: readonly string[]): number => of.reduce((bits, key) => bits * 2 + Number(!own.includes(key)), 0);
    return project({ kind: 'aggregate', input: rows.rel, keys: own, calls: all }, [
      ...[...new Set(names)].map((name) => ({ name, expr: own.includes(name) ? column(name) : NULL })),
      ...passed(all.map(({ name }) => name)),
      ...groupings.map((each) => ({ name: each.name, expr: cast(number(mask(each.keys)), 'BIGINT') })),
    ]);
  });
  return { rel: branches.length === 1 ? present(branches[0]) : { kind: 'union', inputs: branches }, exprs: rewritten };
}
