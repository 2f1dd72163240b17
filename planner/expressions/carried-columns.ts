/** Private columns that the planner adds to a FROM item, and that stars leave out. */

import { PRIVATE } from '../../parser/quote.ts';
import type { Expr, From, Join, SelectItem } from '../../parser/tree/query.ts';
import { leavesOf } from './scope.ts';

const CARRIED = `${PRIVATE}carried `;

/** The name includes the alias, so that a NATURAL join never matches the carried columns of two FROM items. */
function carriedName(alias: string | undefined, purpose: string): string {
  return `${CARRIED}${purpose} of ${alias}`;
}

function namesCarried(leaf: From | undefined): string[] {
  if (leaf?.kind !== 'derived' || leaf.query.kind !== 'select') return [];
  const own = leaf.query.items.flatMap(({ alias }) => (alias?.startsWith(CARRIED) ? alias : []));
  return own.length > 0 ? [...namesCarried(leaf.query.from), ...own] : [];
}

/** The FROM item under the same alias, with one more column for each purpose, and without those that are `hidden`. */
export function withCarriedColumns(
  leaf: Exclude<From, Join>,
  alias: string,
  values: ReadonlyMap<string, Expr>,
  hidden: readonly { readonly name: string }[] = [],
): Exclude<From, Join> {
  const added = [...values].map(([purpose, expr]) => ({ expr, alias: carriedName(alias, purpose) }));
  const items = [
    { expr: { kind: 'star', ...(hidden.length > 0 && { exclude: hidden.map(({ name }) => [name]) }) } as const },
    ...added,
  ];
  const isLateral = leaf.kind === 'derived' && leaf.isLateral;
  return { kind: 'derived', query: { kind: 'select', items, from: leaf }, alias, isLateral };
}

/** Undefined if the FROM item carries no column for this purpose. */
export function carriedColumn(leaf: Exclude<From, Join>, purpose: string): Expr | undefined {
  const name = carriedName(leaf.alias, purpose);
  return leaf.alias && namesCarried(leaf).includes(name) ? { kind: 'column', path: [leaf.alias, name] } : undefined;
}

/** Rewrites a bound select list so that its stars leave out the carried columns. */
export function withoutCarriedColumns(items: readonly SelectItem[], from: From | undefined): SelectItem[] {
  return items.flatMap((item) => {
    const { expr } = item;
    if (expr.kind === 'column' && expr.path.at(-1)?.startsWith(CARRIED)) return [];
    if (expr.kind !== 'star') return [item];
    const names = leavesOf(from)
      .filter(({ alias }) => (expr.relation ?? alias) === alias)
      .flatMap(namesCarried);
    const exclude = [...(expr.exclude ?? []), ...names.map((name) => [name])];
    return [names.length > 0 ? { ...item, expr: { ...expr, exclude } } : item];
  });
}
