/** `SELECT *` over a join with USING: Postgres puts the shared columns first, and DuckDB leaves them in place. */
import { unsupported } from '../../../parser/error.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import type { From, SelectItem } from '../../../parser/tree/query.ts';
import { leavesOf, type Scope } from '../../expressions/scope.ts';
import { fromColumns, isPlainStar } from './from-columns.ts';

function sharesColumns(from: From | undefined): boolean {
  if (from?.kind !== 'join') return false;
  return (
    from.method === 'NATURAL' || Boolean(from.using?.length) || sharesColumns(from.left) || sharesColumns(from.right)
  );
}

export async function withStarsOrdered(
  items: readonly SelectItem[],
  scope: Scope,
  describe: Describe,
): Promise<readonly SelectItem[]> {
  const { from } = scope;
  const isBare = ({ expr }: SelectItem): boolean => isPlainStar(expr) && !expr.relation;
  const columns =
    from && items.some(isBare) && sharesColumns(from) ? await fromColumns(from, scope, describe) : undefined;
  if (!columns || leavesOf(from).some(({ alias }) => !alias)) return items;
  const expanded = columns.map(({ name, expr }): SelectItem => {
    if (expr) return { expr, alias: name };
    throw unsupported(`a star over USING with two columns "${name}" in one subquery`, {
      hint: 'Give each column a name of its own.',
    });
  });
  return items.flatMap((item) => (isBare(item) ? expanded : [item]));
}
