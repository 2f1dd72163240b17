/** Binds the two ways to read a table's history: AS OF, and `table_changes`. */

import { SqlError } from '../../parser/error.ts';
import { isInteger } from '../../parser/syntax/types.ts';
import { call, cast, select } from '../../parser/tree/build.ts';
import type { Call, Expr, PointInTime, Query, Relation } from '../../parser/tree/query.ts';
import { visibleColumns } from '../../storage/catalog/catalog.ts';
import { nameInText, resolve } from '../catalog/names.ts';
import type { BoundPointInTime } from '../relations/sources.ts';
import { streamColumns } from '../relations/streams.ts';
import type { QueryBinder } from './context.ts';

/** Binds a point in time. It is evaluated once, before the query, so it cannot read the query's columns. */
export async function bindPoint(
  binder: QueryBinder,
  { unit, expr }: PointInTime,
  since: number,
  bind = (query: Query) => binder.query(query),
): Promise<BoundPointInTime> {
  const value = unit === 'VERSION' ? cast(expr, 'BIGINT') : call('epoch_us', cast(expr, 'TIMESTAMPTZ'));
  return { unit, since, query: await bind(select([value])) };
}

function constantOf(expr: Expr | undefined): string | undefined {
  if (expr?.kind === 'cast') return constantOf(expr.operand);
  return expr?.kind === 'literal' && expr.type !== 'null' ? expr.text : undefined;
}

/** `table_changes('t', from [, to] [, map('TABLE_STREAM_MODE', mode)])`. A whole number is a version, and anything else a time. */
export async function tableChanges(binder: QueryBinder, { args, at }: Call, alias: string): Promise<Relation> {
  const { context } = binder;
  const last = args.at(-1);
  const settings =
    last?.kind === 'call' && last.name === 'map' ? last.args.map((each) => constantOf(each)?.toUpperCase()) : undefined;
  const [written, from, to, extra] = settings ? args.slice(0, -1) : args;
  const name = written && constantOf(await binder.expr(written));
  const mode = (['STANDARD', 'APPEND_ONLY', 'ORIGINAL'] as const).find(
    (each) => String(settings ?? ['TABLE_STREAM_MODE', 'STANDARD']) === `TABLE_STREAM_MODE,${each}`,
  );
  if (name === undefined || !from || extra || !mode)
    throw new SqlError(
      'invalid_parameter_value',
      "table_changes takes a table's name in quotes, and one or two times or versions",
      {
        at,
        hint: "Write table_changes('t', from [, to] [, map('TABLE_STREAM_MODE', 'ORIGINAL')]).",
      },
    );
  const table = context.access.require(resolve(context, nameInText(name, at), 'table', 'dynamic table'), 'SELECT', at);
  const point = async (expr: Expr): Promise<BoundPointInTime> => {
    const bound = await binder.query(select([expr]));
    const [{ type = '' } = {}] = context.parameters === 'open' ? [] : await binder.columnsOf(bound);
    const isVersion =
      isInteger(type) || /^\d+$/.test(constantOf(bound.kind === 'select' ? bound.items[0]?.expr : undefined) ?? '');
    return bindPoint(binder, { unit: isVersion ? 'VERSION' : 'TIMESTAMP', expr }, context.access.readsSince(table));
  };
  const columns = visibleColumns(table);
  const columnIds = columns.map(({ id }) => id);
  const range = { from: await point(from), to: to && (await point(to)) };
  return binder.relation({ kind: 'changes', table, columnIds, mode, ...range }, alias, streamColumns(columns));
}
