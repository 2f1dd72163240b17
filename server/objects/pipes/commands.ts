import { concurrentUpdate, SqlError, unsupported } from '../../../parser/error.ts';
import { parsePipeCopy } from '../../../parser/statements/ingestion.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CopyInto, MirrorCopy, PipeCopy } from '../../../parser/tree/copy.ts';
import type { CreatePipe } from '../../../parser/tree/ddl.ts';
import { Binder } from '../../../planner/binder/binder.ts';
import { detached } from '../../../planner/binder/context.ts';
import { creationTarget, type NameScope } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { type Catalog, isMirror } from '../../../storage/catalog/catalog.ts';
import type { AnyPipe, MirrorPipe, Pipe } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { planLoad } from '../../load/copy.ts';
import type { PipeSource, ScanPlan } from '../../load/source.ts';
import { sourceOf } from '../../load/sources.ts';
import { makeForks } from '../branches/forks.ts';
import { create } from '../ddl/create.ts';
import { clusterName } from '../ddl/options.ts';
import { readArguments } from '../mirrors/arguments.ts';
import { planTables } from '../mirrors/plan.ts';
import { mirrorSource } from '../mirrors/source.ts';
import { newSlotName, withTables } from '../mirrors/tables.ts';
import type { DdlContext } from '../object-type.ts';
import { missingPrivilege, pipeSourceOf, requireRunnable, sourceIdOf, stopReason } from './state.ts';

const SHARED = ['virtual_cluster', 'batch_interval_in_seconds', 'initial_delay_in_seconds', 'comment'] as const;
const PAUSING = ['pipe_execution_paused', 'pipe_execution_running'] as const;

type PipePlan = Pick<Pipe, 'source' | 'load' | 'statement' | 'dependsOn'> & { readonly scan: ScanPlan };

function pipeOptions(
  { notice }: StatementContext,
  given: readonly Option[],
  source: PipeSource,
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

function withSettings<P extends AnyPipe>(names: NameScope, pipe: P, options: Options<string>): P {
  return {
    ...(pipeSourceOf(pipe.source).withOptions(pipe, options) as P),
    cluster: clusterName(names, options.text('virtual_cluster'), pipe.cluster),
    comment: options.text('comment') ?? pipe.comment,
    intervalSeconds: options.number('batch_interval_in_seconds', 0, 86_400) ?? pipe.intervalSeconds,
    delaySeconds: options.number('initial_delay_in_seconds', 0, 86_400) ?? pipe.delaySeconds,
  };
}

function otherSource(at: number): SqlError {
  return unsupported('changing a pipe between Kafka, files and PostgreSQL', { at, hint: 'Create another pipe.' });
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
  if (old && old.kind !== copy.source.kind) throw otherSource(copy.source.at);
  const source = scan.pipeSettings(id, options, purge, old);
  const denied = missingPrivilege(catalog, context.names(catalog).access, { source, load });
  if (denied) throw denied;
  return { scan, source, load, statement: copy.text, dependsOn: [...dependsOn, sourceIdOf({ source }) ?? []].flat() };
}

async function createMirror(
  context: DdlContext,
  statement: CreatePipe,
  copy: MirrorCopy,
  connectors: Connectors,
): Promise<void> {
  const { transaction } = context;
  const [names, options] = [
    context.names(transaction.catalog),
    pipeOptions(context, statement.options, mirrorSource, []),
  ];
  const given = readArguments(names, copy, context.notice);
  // The source is asked before any lock is taken, and only if the pipe can be made.
  const { schemaId, name } = creationTarget(names, statement, 'pipe');
  const tables = names.catalog.named('pipe', schemaId, name) ? [] : await planTables(context, connectors, given);
  const created = await create(context, statement, 'pipe', (catalog, identity) => {
    const { connection, publication } = given;
    const source = {
      kind: 'postgres',
      connectionId: connection.id,
      slot: newSlotName(),
      publication,
      tableIds: [],
    } as const;
    const pipe: MirrorPipe = {
      kind: 'pipe',
      ...identity,
      source,
      statement: copy.text,
      cluster: context.cluster,
      paused: false,
      dependsOn: [],
    };
    return { object: withSettings(context.names(catalog), pipe, options) };
  });
  if (created && tables.length === 0) throw concurrentUpdate();
  if (created) transaction.define(created.object.id, await withTables(context, created.object, copy, tables));
}

async function withMirrorCopy(
  context: DdlContext,
  old: MirrorPipe,
  copy: MirrorCopy,
  connectors: Connectors,
): Promise<MirrorPipe> {
  const given = readArguments(context.names(context.transaction.catalog), copy, context.notice);
  // A slot reads a publication as it was at each change, so it could not read one that was made later.
  if (given.publication !== old.source.publication)
    throw unsupported("changing a mirror's PUBLICATION", {
      at: copy.at,
      hint: 'Drop the pipe, and create it again with COPY OVERWRITE SCHEMA.',
    });
  if (given.connection.id !== old.source.connectionId && context.transaction.catalog.find(old.source.connectionId))
    throw unsupported("changing a mirror's CONNECTION", {
      at: copy.at,
      hint: 'Change its settings with ALTER CONNECTION. For another database, drop the pipe and create it again with COPY OVERWRITE SCHEMA.',
    });
  const pipe = { ...old, source: { ...old.source, connectionId: given.connection.id }, statement: copy.text };
  return withTables(context, pipe, copy, await planTables(context, connectors, given, old.source.slot));
}

export async function createPipe(
  context: DdlContext,
  statement: CreatePipe,
  connectors: Connectors,
): Promise<Completion> {
  const { copy } = statement;
  if (copy.kind === 'mirror') {
    await createMirror(context, statement, copy, connectors);
    return { tag: 'CREATE PIPE' };
  }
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
  context: DdlContext,
  pipe: AnyPipe,
  copy: PipeCopy,
  given: readonly Option[],
  connectors: Connectors,
): Promise<AnyPipe> {
  const { transaction } = context;
  const options = pipeOptions(context, given, pipeSourceOf(pipe.source), []);
  if (copy.kind === 'mirror' && isMirror(pipe))
    return withSettings(
      context.names(transaction.catalog),
      await withMirrorCopy(context, pipe, copy, connectors),
      options,
    );
  if (copy.kind === 'mirror' || isMirror(pipe)) throw otherSource(copy.kind === 'mirror' ? copy.at : copy.source.at);
  await makeForks(transaction, context.names, [copy.table]);
  const { catalog } = transaction;
  const { scan, ...planned } = await planPipe(context, catalog, pipe.id, copy, options, connectors, pipe.source);
  if (planned.load.tableId !== pipe.load.tableId && catalog.find(pipe.load.tableId))
    throw unsupported("changing a pipe's table", { at: copy.table.at, hint: 'Create another pipe.' });
  await scan.carryOver?.(transaction, pipe);
  return withSettings(context.names(catalog), { ...pipe, ...planned }, options);
}

/** A pipe that has stopped looks up the names in its COPY again. */
export async function resumed(context: DdlContext, pipe: AnyPipe, connectors: Connectors): Promise<AnyPipe> {
  if (!stopReason(context.transaction.catalog, pipe)) return { ...pipe, paused: false };
  const copy = await parsePipeCopy(new Cursor(pipe.statement, tokenize(pipe.statement)));
  return withCopy(context, { ...pipe, paused: false }, copy, [], connectors).catch((error: unknown) => {
    // The error's position is in the stored statement, which the client did not send.
    throw error instanceof SqlError
      ? new SqlError(error.condition, error.message, { ...error.fields, at: undefined })
      : error;
  });
}

export async function withPipeOptions(
  context: DdlContext,
  old: AnyPipe,
  given: readonly Option[],
  connectors: Connectors,
): Promise<AnyPipe> {
  const { transaction } = context;
  const options = pipeOptions(context, given, pipeSourceOf(old.source), PAUSING);
  const paused = options.boolean('pipe_execution_paused');
  const running = paused === undefined ? options.boolean('pipe_execution_running') : !paused;
  const pipe = running ? await resumed(context, old, connectors) : { ...old, paused: old.paused || running === false };
  const reposition = pipeSourceOf(pipe.source).repositioning?.(pipe, options);
  if (reposition) requireRunnable(transaction.catalog, pipe);
  await reposition?.(transaction, connectors);
  return withSettings(context.names(transaction.catalog), pipe, options);
}
