/** Each statement that only reads, as a bound query. */
import { select, text } from '../../parser/build.ts';
import type { Query } from '../../parser/query.ts';
import type { Request } from '../../parser/statement.ts';
import type { Binder } from '../../planner/binder.ts';
import type { Moment } from '../../storage/moment.ts';
import type { Reading } from '../commands/dispatch.ts';
import { planRows } from '../commands/explain.ts';
import { describeQuery, explainQuery, showCreateQuery, showQuery } from '../commands/inspect.ts';
import type { Refresher } from '../refresh/refresher.ts';
import type { Settings } from './settings.ts';

export function isReading(statement: Request): statement is Reading {
  return ['query', 'explain', 'show', 'describe', 'show setting', 'show create', 'explain refresh'].includes(
    statement.kind,
  );
}

function settingsQuery(settings: Settings, name: string | undefined): Query {
  if (name === undefined) {
    const rows = settings.all.map((each) => [each.name, each.value, ''].map(text));
    return select([{ kind: 'star' }], {
      kind: 'values',
      rows,
      alias: 'settings',
      columnAliases: ['name', 'setting', 'description'],
    });
  }
  const shown = settings.show(name);
  return { ...select([]), items: [{ expr: text(shown.value), alias: shown.name }] };
}

/** For EXPLAIN, only the shape of its result. */
export async function bindReading(
  binder: Binder,
  statement: Reading,
  settings: Settings,
  refresher: Refresher,
  head: Moment,
): Promise<Query> {
  const { context } = binder;
  switch (statement.kind) {
    case 'query':
      return binder.result(statement.query);
    case 'explain':
      return planRows(['']);
    case 'show':
      return binder.query(await showQuery(context, statement));
    case 'describe':
      return binder.query(await describeQuery(context, statement));
    case 'show create':
      return binder.query(await showCreateQuery(context, statement.objectKind, statement.name));
    case 'explain refresh':
      return explainQuery(context, statement.name, refresher, head);
    case 'show setting':
      return settingsQuery(settings, statement.name);
  }
}
