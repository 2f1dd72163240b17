import { SqlError } from '../../../parser/error.ts';
import { functionTraits } from '../../../parser/queries/scratch-database.ts';
import type { CreateFunction } from '../../../parser/tree/ddl.ts';
import { resolve } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { isRewritten } from '../../../planner/postgres/meaning.ts';
import type { Completion } from '../../execution/context.ts';
import { create } from '../ddl/create.ts';
import type { DdlContext } from '../object-type.ts';
import { BUILT_IN } from './callees.ts';

const DEFAULT_BATCH_SIZE = 100;

export async function createFunction(context: DdlContext, statement: CreateFunction): Promise<Completion> {
  const options = new Options(
    statement.options,
    { known: ['batch_size', 'comment'], aliases: { max_batch_rows: 'batch_size' } },
    context.notice,
  );
  const { parameters, returns } = statement;
  const { names: builtIns } = await functionTraits();
  await create(context, statement, 'function', (catalog, identity) => {
    const { name } = identity;
    // A function with a built-in's name would be sent the arguments of queries that meant the built-in.
    if (builtIns.has(name) || isRewritten(name) || BUILT_IN.has(name) || name !== name.toLowerCase())
      throw new SqlError('reserved_name', `a function cannot be called "${name}"`, {
        at: statement.name.at,
        hint: 'Choose a name in lower case that no built-in function has.',
      });
    const names = context.names(catalog);
    const connection = names.access.require(resolve(names, statement.connection, 'connection'), 'USAGE');
    const base = connection.endpoint.settings.base_url;
    if (base === undefined)
      throw new SqlError('wrong_object_type', `connection ${connection.name} is not an API connection with a BASE_URL`);
    // The connection's key goes only to its own URL.
    const path = (
      `${statement.path}/`.startsWith(`${base}/`) ? statement.path.slice(base.length) : statement.path
    ).replace(/^\/+/, '');
    if (/:\/\/|[\s#]/.test(path) || !new URL(`${base}/${path}`).href.startsWith(new URL(`${base}/`).href))
      throw new SqlError(
        'invalid_parameter_value',
        `the function's path must lie under the BASE_URL of connection ${connection.name}`,
      );
    const batchSize = Math.floor(options.number('batch_size', 1, 100_000) ?? DEFAULT_BATCH_SIZE);
    return {
      object: {
        kind: 'function',
        ...identity,
        comment: options.text('comment'),
        parameters,
        returns,
        path,
        batchSize,
        connectionId: connection.id,
        dependsOn: [connection.id],
      } as const,
    };
  });
  return { tag: 'CREATE FUNCTION' };
}
