/** A query's result as a client sees it: each `char(n)` is filled with its blanks. */
import type { Query, Select } from '../../parser/query.ts';
import type { Describe } from '../../parser/scratch-database.ts';
import { mapInTurn } from '../../parser/walk.ts';
import { findColumn } from '../column-references.ts';
import { expandStars, nameOf } from '../from-columns.ts';
import type { Scope } from '../scope.ts';
import { Characters } from './characters.ts';
import { isPadding, kindOf, resultKinds, type StringKind } from './paddings.ts';
import { numberOf } from './template.ts';

async function shownSelect(
  query: Select,
  parent: Scope,
  describe: Describe,
  common?: readonly StringKind[],
): Promise<Select> {
  const scope: Scope = { parent, from: query.from };
  const characters = new Characters(scope, describe);
  const written = await expandStars(query.items, scope, describe);
  if (!written) return query;
  const items = await mapInTurn(written, async (item, i) => {
    // A grouped value cannot be taken apart into the values that it chose from.
    const kind = common?.[i] ?? (query.groupBy ? await kindOf(item.expr, scope, describe) : undefined);
    const expr = await (isPadding(kind) ? characters.filled(item.expr, kind) : characters.padded(item.expr));
    return expr === item.expr ? item : { expr, alias: nameOf(item) };
  });
  if (items.every((item, i) => item === written[i])) return query;
  const { groupBy } = query;
  if (typeof groupBy !== 'object') return { ...query, items };
  // A key that points to a result column keeps its meaning.
  const keys = await mapInTurn(groupBy.keys, async (key) => {
    const isAlias = key.kind === 'column' && key.path.length === 1 && !(await findColumn(key, scope, describe));
    const place = isAlias ? written.findIndex(({ alias }) => alias === key.path[0]) : (numberOf(key) ?? 0) - 1;
    return items[place] === written[place] ? key : (written[place]?.expr ?? key);
  });
  return { ...query, items, groupBy: { ...groupBy, keys } };
}

/** `query` is bound. `common` is set below an operation that compares rows, whose inputs must all be filled alike. */
export async function withBlanks(
  query: Query,
  parent: Scope,
  describe: Describe,
  common?: readonly StringKind[],
): Promise<Query> {
  const scope: Scope = { parent, with: query.with };
  if (query.kind === 'select') return shownSelect(query, scope, describe, common);
  const isAppend = query.operator === 'UNION' && query.all;
  const kinds = common ?? (isAppend ? undefined : await resultKinds(query, parent, describe));
  return { ...query, inputs: await mapInTurn(query.inputs, (input) => withBlanks(input, scope, describe, kinds)) };
}
