/** The views of the schema `sys`, and the system table functions. */

import { SqlError } from '../../../parser/error.ts';
import type { BindContext } from '../../../planner/binder/context.ts';
import { type NameScope, nameInText, resolve } from '../../../planner/catalog/names.ts';
import { kindsIn, type ObjectTypes, typeOf } from '../registry.ts';
import { listView, QUALIFIED_NAME, type SystemView, type ViewContext, visible } from '../system-view.ts';
import { pipelineHistoryView, pipelineView } from './pipeline.ts';

function definitionsView(types: ObjectTypes): SystemView {
  const kinds = kindsIn(types).filter((kind) => types[kind].definition);
  return listView((context) => visible(context, ...kinds), {
    kind: ['VARCHAR', (object) => object.kind],
    ...QUALIFIED_NAME,
    statement: ['VARCHAR', (object, { catalog }) => typeOf(types, object).definition?.(object, catalog)],
  });
}

/** Gives one statement's binder the views and the functions. `getContext` is called only when one of them runs. */
export type SystemSchema = (
  names: NameScope,
  getContext: () => ViewContext,
) => Pick<BindContext, 'systemView' | 'systemFunction'>;

export function systemSchema(types: ObjectTypes): SystemSchema {
  const all = Object.values(types);
  const overall = {
    definitions: definitionsView(types),
    pipeline: pipelineView(types),
    pipeline_history: pipelineHistoryView(types),
  };
  const views = new Map([overall, ...all.map(({ views }) => views)].flatMap((each) => Object.entries(each)));
  const functions = new Map(all.flatMap(({ functions = {} }) => Object.entries(functions)));
  return (names, getContext) => ({
    systemView: (name) => views.get(name)?.(getContext),
    systemFunction({ name, args, at }) {
      const { kind, maxArguments = 0, view } = functions.get(name) ?? {};
      if (!view) return undefined;
      const written = args.map((argument) => (argument.kind === 'cast' ? argument.operand : argument));
      // While a statement is only being described, its parameters have no values yet.
      if (written.some((each) => each.kind === 'parameter' || (each.kind === 'literal' && each.type === 'null')))
        return view(undefined, names.access.user)(getContext);
      const [first, second] = written.map((each) => (each.kind === 'literal' ? each.text : undefined));
      if (first === undefined || written.length > (second === undefined ? 1 : maxArguments))
        throw new SqlError('undefined_function', `${name} takes the name of a ${kind}`, {
          at,
          hint: `Write ${name}('schema.${kind}').`,
        });
      const object =
        kind === 'stream'
          ? resolve(names, nameInText(first, at), kind)
          : resolve(names, nameInText(first, at), 'table', 'dynamic table');
      return view(names.access.require(object, 'SELECT', at), names.access.user, second)(getContext);
    },
  });
}
