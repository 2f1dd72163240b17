import { SqlError, unsupported } from '../../../parser/error.ts';
import { parseCopyInto } from '../../../parser/statements/copy.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CopyInto } from '../../../parser/tree/copy.ts';
import type { CreatePipe } from '../../../parser/tree/ddl.ts';
import { Binder } from '../../../planner/binder/binder.ts';
import { detached } from '../../../planner/binder/context.ts';
import type { NameScope } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Pipe } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { planLoad } from '../../load/copy.ts';
import type { ScanPlan, Source } from '../../load/source.ts';
import { sourceOf } from '../../load/sources.ts';
import { makeForks } from '../branches/forks.ts';
import { create } from '../ddl/create.ts';
import { clusterName } from '../ddl/options.ts';
import type { DdlContext } from '../object-type.ts';
import { missingPrivilege, requireRunnable, sourceIdOf, stopReason } from './state.ts';

const SHARED = ['virtual_cluster', 'batch_interval_in_seconds', 'initial_delay_in_seconds', 'comment'] as const;
const PAUSING = ['pipe_execution_paused', 'pipe_execution_running'] as const;

type PipePlan = Pick<Pipe, 'source' | 'load' | 'statement' | 'dependsOn'> & { readonly scan: ScanPlan };

function pipeOptions(
  { notice }: StatementContext,
  given: readonly Option[],
  source: Source,
  more: readonly string[],
): Options<string> {
  // A batch that fails is tried until it loads, and is never skipped.
  return new Options<string>(
    given,
    {
      known: [...SHARED, ...source.options.alterable, ...more],
      aliases: { vcluster: 'virtual_cluster' },
      hints: ['copy_job_hint', 'max_skip_batch_count_on_error'],
    },
    notice,
  );
}

function withSettings(names: NameScope, pipe: Pipe, options: Options<string>): Pipe {
  return {
    ...sourceOf(pipe.source).withOptions(pipe, options),
    cluster: clusterName(names, options.text('virtual_cluster'), pipe.cluster),
    comment: options.text('comment') ?? pipe.comment,
    intervalSeconds: options.number('batch_interval_in_seconds', 0, 86_400) ?? pipe.intervalSeconds,
    delaySeconds: options.number('initial_delay_in_seconds', 0, 86_400) ?? pipe.delaySeconds,
  };
}

async function planPipe(
  context: StatementContext,
  catalog: Catalog,
  id: number,
  copy: CopyInto,
  options: Options<string>,
  connectors: Connectors,
  old?: Pipe['source'],
): Promise<PipePlan> {
  if (copy.overwrite) throw unsupported('COPY OVERWRITE in a pipe');
  const { scan, load, purge, dependsOn } = await planLoad(
    { ...context, binder: (each) => new Binder(detached(context.binder(each).context, 'a pipe')) },
    catalog,
    copy,
    connectors,
    sourceOf(copy.source).onError,
  );
  if (old && old.kind !== copy.source.kind)
    throw unsupported('changing a pipe between Kafka and files', { at: copy.source.at, hint: 'Create another pipe.' });
  const source = scan.pipeSettings(id, options, purge, old);
  const denied = missingPrivilege(catalog, context.names(catalog).access, { source, load });
  if (denied) throw denied;
  return { scan, source, load, statement: copy.text, dependsOn: [...dependsOn, sourceIdOf({ source }) ?? []].flat() };
}

export async function createPipe(
  context: DdlContext,
  statement: CreatePipe,
  connectors: Connectors,
): Promise<Completion> {
  const { copy } = statement;
  const source = sourceOf(copy.source);
  const options = pipeOptions(context, statement.options, source, source.options.atCreation);
  let start: Awaited<ReturnType<ScanPlan['start']>> | undefined;
  const created = await create(context, statement, 'pipe', async (catalog, identity) => {
    const { scan, ...planned } = await planPipe(context, catalog, identity.id, copy, options, connectors);
    const object = withSettings(
      context.names(catalog),
      { kind: 'pipe', ...identity, ...planned, cluster: context.cluster, paused: false },
      options,
    );
    start ??= await scan.start(options);
    return { object };
  });
  if (created) await start?.(context, created.object);
  return { tag: 'CREATE PIPE' };
}

/** ALTER PIPE ... AS. The pipe keeps its position in the topics and the files that it still reads. */
export async function withCopy(
  context: StatementContext,
  pipe: Pipe,
  copy: CopyInto,
  given: readonly Option[],
  connectors: Connectors,
): Promise<Pipe> {
  const { transaction } = context;
  await makeForks(transaction, context.names, [copy.table]);
  const { catalog } = transaction;
  const options = pipeOptions(context, given, sourceOf(pipe.source), []);
  const { scan, ...planned } = await planPipe(context, catalog, pipe.id, copy, options, connectors, pipe.source);
  if (planned.load.tableId !== pipe.load.tableId && catalog.find(pipe.load.tableId))
    throw unsupported("changing a pipe's table", { at: copy.table.at, hint: 'Create another pipe.' });
  await scan.carryOver?.(transaction, pipe);
  return withSettings(context.names(catalog), { ...pipe, ...planned }, options);
}

/** A pipe that has stopped looks up the names in its COPY again. */
export async function resumed(context: StatementContext, pipe: Pipe, connectors: Connectors): Promise<Pipe> {
  if (!stopReason(context.transaction.catalog, pipe)) return { ...pipe, paused: false };
  const copy = await parseCopyInto(new Cursor(pipe.statement, tokenize(pipe.statement)));
  return withCopy(context, { ...pipe, paused: false }, copy, [], connectors).catch((error: unknown) => {
    // The error's position is in the stored statement, which the client did not send.
    throw error instanceof SqlError
      ? new SqlError(error.condition, error.message, { ...error.fields, at: undefined })
      : error;
  });
}

export async function withPipeOptions(
  context: StatementContext,
  old: Pipe,
  given: readonly Option[],
  connectors: Connectors,
): Promise<Pipe> {
  const { transaction } = context;
  const options = pipeOptions(context, given, sourceOf(old.source), PAUSING);
  const paused = options.boolean('pipe_execution_paused');
  const running = paused === undefined ? options.boolean('pipe_execution_running') : !paused;
  const pipe = running ? await resumed(context, old, connectors) : { ...old, paused: old.paused || running === false };
  const reposition = sourceOf(pipe.source).repositioning?.(pipe, options);
  if (reposition) requireRunnable(transaction.catalog, pipe);
  await reposition?.(transaction, connectors);
  return withSettings(context.names(transaction.catalog), pipe, options);
}
