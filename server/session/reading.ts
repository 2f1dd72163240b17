/** The statements that only read. */

import { select, text } from '../../parser/tree/build.ts';
import type { Query } from '../../parser/tree/query.ts';
import type { ClientStatement, Statement } from '../../parser/tree/statement.ts';
import type { Settings } from '../execution/settings.ts';

export function isReading(statement: ClientStatement): statement is ReadStatement {
  return ['query', 'explain', 'show', 'describe', 'show setting', 'show create', 'explain refresh'].includes(
    statement.kind,
  );
}

export function settingsQuery(settings: Settings, name: string | undefined): Query {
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

export type ReadStatement = Extract<
  Statement,
  { kind: 'query' | 'explain' | 'show' | 'describe' | 'show setting' | 'show create' | 'explain refresh' }
>;
