/** A query's result as a client sees it: each `char(n)` is filled with its blanks. */
import { unsupported } from '../../../parser/error.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import type { Query, Select } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { Scope } from '../../expressions/scope.ts';
import { numberOf } from '../../expressions/template.ts';
import { findColumn } from '../scoping/column-references.ts';
import { expandStars, isSameName, nameOf } from '../scoping/from-columns.ts';
import { isPadding, kindOf, resultKinds, type StringKind } from '../scoping/paddings.ts';
import { BpcharRewriter } from './characters.ts';

/** The string kinds of a set operation's columns. If the operation compares rows, every input must be padded alike. */
interface ColumnKinds {
  readonly kinds: readonly StringKind[];
  readonly areCompared: boolean;
}

async function shownSelect(query: Select, parent: Scope, describe: Describe, columns?: ColumnKinds): Promise<Select> {
  const scope: Scope = { parent, from: query.from };
  const characters = new BpcharRewriter(scope, describe);
  const written = await expandStars(query.items, scope, describe);
  if (!written) return query;
  const items = await mapInTurn(written, async (item, i) => {
    if (columns && !isPadding(columns.kinds[i])) return item;
    // A grouped expression must stay whole to match its key, so it cannot be padded branch by branch.
    const own = query.groupBy ? await kindOf(item.expr, scope, describe) : undefined;
    const kind = columns?.areCompared ? columns.kinds[i] : own;
    const expr = await (isPadding(kind) ? characters.filled(item.expr, kind) : characters.padded(item.expr, true));
    return expr === item.expr ? item : { expr, alias: nameOf(item) };
  });
  if (items.every((item, i) => item === written[i])) return query;
  const hidden = written.find(
    (item) =>
      !query.items.includes(item) &&
      item.expr.kind === 'column' &&
      !item.expr.path[1] &&
      written.some((other) => other !== item && isSameName(other.alias, item.alias)),
  );
  if (hidden)
    throw unsupported(`* over a char(n) and two columns named "${hidden.alias}"`, {
      hint: 'Give each column a name of its own.',
    });
  const { groupBy } = query;
  if (typeof groupBy !== 'object') return { ...query, items };
  // A key that refers to a padded result column must still group by the unpadded expression.
  const keys = await mapInTurn(groupBy.keys, async (key) => {
    const isAlias = key.kind === 'column' && key.path.length === 1 && !(await findColumn(key, scope, describe));
    const place = isAlias ? written.findIndex(({ alias }) => alias === key.path[0]) : (numberOf(key) ?? 0) - 1;
    return items[place] === written[place] ? key : (written[place]?.expr ?? key);
  });
  return { ...query, items, groupBy: { ...groupBy, keys } };
}

/** Pads each `char(n)` in the result of a bound query. `columns` is set for an input of a set operation. */
export async function withBlanks(
  query: Query,
  parent: Scope,
  describe: Describe,
  columns?: ColumnKinds,
): Promise<Query> {
  const scope: Scope = { parent, with: query.with };
  if (query.kind === 'select') return shownSelect(query, scope, describe, columns);
  const own: ColumnKinds = {
    kinds: columns?.kinds ?? (await resultKinds(query, parent, describe)),
    areCompared: columns?.areCompared || query.operator !== 'UNION' || !query.all,
  };
  return { ...query, inputs: await mapInTurn(query.inputs, (input) => withBlanks(input, scope, describe, own)) };
}
