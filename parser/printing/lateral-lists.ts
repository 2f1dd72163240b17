/**
 * DuckDB joins the rows of `unnest(f(t.doc))` back to t by the document, and so copies the document for each element.
 * It needs no such join to unnest a column. So the list is first computed as a column, in a FROM item of its own.
 */
import { PRIVATE } from '../quote.ts';
import { column, crossJoin } from '../tree/build.ts';
import type { From, Select } from '../tree/query.ts';
import { contains } from '../tree/walk.ts';

const LIST = `${PRIVATE}list`;

function withListsAsColumns(from: From): From {
  if (from.kind !== 'join') return from;
  const [left, { right }] = [withListsAsColumns(from.left), from];
  const [list, extra] = right.kind === 'function' && right.call.name === 'unnest' ? right.call.args : [];
  const isInner = from.type === 'INNER' && (from.method === 'CROSS' || from.method === 'REGULAR');
  const isComputed = list && !extra && list.kind !== 'column' && contains(list, ({ kind }) => kind === 'column');
  if (right.kind !== 'function' || !right.alias || !isInner || !isComputed) return { ...from, left };
  const alias = `${LIST} of ${right.alias}`;
  const computed: From = { kind: 'derived', query: { kind: 'select', items: [{ expr: list, alias }] }, alias };
  const call = { ...right.call, args: [column(alias, alias)] };
  return { ...from, left: crossJoin(left, computed), right: { ...right, call } };
}

/** The FROM to print for a SELECT. It is left as it is under `*`, which would show the new column. */
export function printedFrom({ from, items, distinctOn = [], orderBy = [] }: Select): From | undefined {
  if (from?.kind !== 'join') return from;
  const showsAll = [...items.map(({ expr }) => expr), ...distinctOn, ...orderBy.map(({ expr }) => expr)].some((expr) =>
    contains(expr, (part) => part.kind === 'position' || (part.kind === 'star' && !part.relation)),
  );
  return showsAll ? from : withListsAsColumns(from);
}
