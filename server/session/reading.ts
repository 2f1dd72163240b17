/** Each statement that only reads, as a bound query. */
import { select, text } from '../../parser/tree/build.ts';
import type { Query } from '../../parser/tree/query.ts';
import type { Request } from '../../parser/tree/statement.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { Snapshot } from '../../storage/transactions/snapshot.ts';
import { planRows } from '../execution/explain.ts';
import type { Settings } from '../execution/settings.ts';
import { explainQuery } from '../objects/dynamic-tables/commands.ts';
import type { Refresher } from '../objects/dynamic-tables/refresher.ts';
import { describeQuery, showCreateQuery, showQuery } from '../objects/statements/inspect.ts';
import type { ReadStatement } from './dispatch.ts';

export function isReading(statement: Request): statement is ReadStatement {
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
  statement: ReadStatement,
  settings: Settings,
  refresher: Refresher,
  head: Snapshot,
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
