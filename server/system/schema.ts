/** The schema `sys`, and the table functions that stand beside it. */

import { Cursor } from '../../parser/cursor.ts';
import { SqlError } from '../../parser/error.ts';
import { tokenize } from '../../parser/lexer.ts';
import type { BindContext } from '../../planner/binder.ts';
import { type Names, resolve } from '../../planner/names.ts';
import { definitions } from './definitions.ts';
import { dynamicTables, refreshHistory, vclusters } from './dynamic-tables.ts';
import { connections, loadHistory, loadHistoryOf, pipes, rejects, volumes } from './ingestion.ts';
import { columns, schemas, streams, tables } from './tables.ts';
import type { Observed, SystemView } from './view.ts';

const VIEWS = new Map<string, SystemView>(
  Object.entries({
    schemas,
    tables,
    columns,
    streams,
    connections,
    volumes,
    pipes,
    rejects,
    vclusters,
    definitions,
    load_history: loadHistory,
    dynamic_tables: dynamicTables,
    refresh_history: refreshHistory,
  }),
);

export function systemSchema(
  names: Names,
  observe: () => Observed,
): Pick<BindContext, 'systemView' | 'systemFunction'> {
  return {
    systemView: (name) => VIEWS.get(name)?.(observe),
    systemFunction({ name, args: [argument, ...others], at }) {
      if (name !== 'load_history') return undefined;
      const written = argument?.kind === 'cast' ? argument.operand : argument;
      // While a statement is only being described, its parameters have no values yet.
      if (written?.kind === 'parameter' || (written?.kind === 'literal' && written.type === 'null'))
        return loadHistoryOf(0)(observe);
      if (written?.kind !== 'literal' || others.length > 0) {
        throw new SqlError('undefined_function', 'load_history takes the name of a table', {
          at,
          hint: "Write load_history('schema.table').",
        });
      }
      const cursor = new Cursor(written.text, tokenize(written.text));
      const { path } = cursor.name();
      cursor.expectEnd();
      return loadHistoryOf(resolve(names, { path, at }, 'table').id)(observe);
    },
  };
}
