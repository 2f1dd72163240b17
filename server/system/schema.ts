/** The schema `sys`, and the table functions that stand beside it. */

import { Cursor } from '../../parser/cursor.ts';
import { SqlError } from '../../parser/error.ts';
import { tokenize } from '../../parser/lexer.ts';
import type { BindContext } from '../../planner/binder.ts';
import { type Names, resolve } from '../../planner/names.ts';
import { definitions } from './definitions.ts';
import { dynamicTables, refreshHistory, vclusters } from './dynamic-tables.ts';
import { connections, pipeSummary, pipes, volumes } from './ingestion.ts';
import { copyErrorsHistory, copyErrorsOf, copyFileHistory, loadHistory, loadHistoryOf, rejects } from './loads.ts';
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
    pipe_summary: pipeSummary,
    copy_file_history: copyFileHistory,
    copy_errors_history: copyErrorsHistory,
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
    systemFunction({ name, args, at }) {
      if (name !== 'load_history' && name !== 'copy_errors') return undefined;
      const view = (id: number, job?: string): SystemView =>
        name === 'load_history' ? loadHistoryOf(id) : copyErrorsOf(id, names.rights.user, job);
      const written = args.map((argument) => (argument.kind === 'cast' ? argument.operand : argument));
      // While a statement is only being described, its parameters have no values yet.
      if (written.some((each) => each.kind === 'parameter' || (each.kind === 'literal' && each.type === 'null')))
        return view(0)(observe);
      const [table, job] = written.map((each) => (each.kind === 'literal' ? each.text : undefined));
      if (table === undefined || written.length > (name === 'copy_errors' && job !== undefined ? 2 : 1))
        throw new SqlError('undefined_function', `${name} takes the name of a table`, {
          at,
          hint: `Write ${name}('schema.table').`,
        });
      const cursor = new Cursor(table, tokenize(table));
      const { path } = cursor.name();
      cursor.expectEnd();
      return view(names.rights.require(resolve(names, { path, at }, 'table'), 'SELECT', at).id, job)(observe);
    },
  };
}
