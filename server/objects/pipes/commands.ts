/** Creating and altering pipes. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import { parseCopyInto } from '../../../parser/statements/copy.ts';
import { Cursor } from '../../../parser/syntax/cursor.ts';
import { tokenize } from '../../../parser/syntax/lexer.ts';
import { HIDDEN, PASSWORD_KEY } from '../../../parser/syntax/scans.ts';
import type { Option } from '../../../parser/tree/clauses.ts';
import type { CopyInto } from '../../../parser/tree/copy.ts';
import type { CreatePipe } from '../../../parser/tree/ddl.ts';
import { Binder } from '../../../planner/binder/binder.ts';
import { detached } from '../../../planner/binder/context.ts';
import type { NameScope } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import type { Catalog } from '../../../storage/catalog/catalog.ts';
import type { Pipe } from '../../../storage/catalog/objects.ts';
import { type Connectors, endpointOf } from '../../../storage/connectors/connectors.ts';
import { splitTopicPartition } from '../../../storage/connectors/kafka/topic.ts';
import { liveTable } from '../../../storage/layout/layout.ts';
import { readLoadedFiles } from '../../../storage/records/loads.ts';
import { raiseWarnings } from '../../../storage/records/warnings.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import type { Completion, StatementContext } from '../../execution/context.ts';
import { planLoad } from '../../load/copy.ts';
import { FILE_MODES, fileSource } from '../../load/files/pipe-settings.ts';
import type { TopicPositions } from '../../load/kafka/positions.ts';
import { firstOffsets, RESET, resetOffsets } from '../../load/kafka/positions.ts';
import { movePipe } from '../../load/loader/pipe-stats.ts';
import type { ScanReader } from '../../load/scan.ts';
import type { ScanPlan } from '../../load/scan-plan.ts';
import { makeForks } from '../branches/forks.ts';
import { create } from '../ddl/create.ts';
import { clusterName } from '../ddl/options.ts';
import { lackingRight, sourceIdOf, stoppage } from './state.ts';

const DEFAULT_BATCH_SIZE = 500_000;
const SHARED = ['virtual_cluster', 'batch_interval_in_seconds', 'initial_delay_in_seconds', 'comment'] as const;
const OWN = {
  kafka: ['batch_size_per_kafka_partition', RESET],
  files: ['dedupe_lookback_period', 'listing_interval_in_seconds'],
} as const;
const PAUSING = ['pipe_execution_paused', 'pipe_execution_running'] as const;

type Name = (typeof SHARED | (typeof OWN)['kafka' | 'files'] | typeof PAUSING | typeof FILE_MODES)[number];
type Planned = Pick<Pipe, 'source' | 'load' | 'statement' | 'dependsOn'> & { readonly scan: ScanPlan };

function pipeOptions(
  { notice }: StatementContext,
  given: readonly Option[],
  kind: 'kafka' | 'files',
  more: readonly Name[],
): Options<Name> {
  // A batch that fails is tried until it loads, and is never skipped.
  return new Options<Name>(
    given,
    {
      known: [...SHARED, ...OWN[kind], ...more],
      aliases: { vcluster: 'virtual_cluster' },
      hints: ['copy_job_hint', 'max_skip_batch_count_on_error'],
    },
    notice,
  );
}

function withSettings(names: NameScope, pipe: Pipe, options: Options<Name>): Pipe {
  const { source } = pipe;
  const isListed = source.kind === 'files' && !source.queue;
  if (isListed && options.text('listing_interval_in_seconds') !== undefined)
    throw options.invalid('listing_interval_in_seconds', 'is for a pipe with a queue; set BATCH_INTERVAL_IN_SECONDS');
  return {
    ...pipe,
    cluster: clusterName(names, options.text('virtual_cluster'), pipe.cluster),
    comment: options.text('comment') ?? pipe.comment,
    intervalSeconds: options.number('batch_interval_in_seconds', isListed ? 0.05 : 0, 86_400) ?? pipe.intervalSeconds,
    delaySeconds: options.number('initial_delay_in_seconds', 0, 86_400) ?? pipe.delaySeconds,
    source:
      source.kind === 'kafka'
        ? {
            ...source,
            batchSize: Math.floor(options.number('batch_size_per_kafka_partition', 1, 1e9) ?? source.batchSize),
          }
        : {
            ...source,
            lookbackDays: options.number('dedupe_lookback_period', 0, 90) ?? source.lookbackDays,
            listingSeconds: options.number('listing_interval_in_seconds', 0.05, 86_400) ?? source.listingSeconds,
          },
  };
}

async function planPipe(
  context: StatementContext,
  catalog: Catalog,
  id: number,
  copy: CopyInto,
  options: Options<Name>,
  reader: ScanReader,
  old?: Pipe['source'],
): Promise<Planned> {
  if (copy.overwrite) throw unsupported('COPY OVERWRITE in a pipe');
  const { scan, load, purge, dependsOn } = await planLoad(
    { ...context, binder: (each) => new Binder(detached(context.binder(each).context, 'a pipe')) },
    catalog,
    copy,
    reader,
    copy.source.kind === 'kafka' ? 'continue' : 'skip_file',
  );
  if (old && old.kind !== scan.kind)
    throw unsupported('changing a pipe between Kafka and files', { at: copy.source.at, hint: 'Create another pipe.' });
  if (scan.kind === 'kafka' && scan.end !== undefined)
    throw new SqlError('invalid_parameter_value', 'a pipe has no end offset or time', {
      at: copy.source.at,
      hint: 'COPY INTO, run by hand, loads a range.',
    });
  if (scan.kind === 'kafka' && scan.tolerated > 0)
    context.notice('the number of bad rows to tolerate has no effect in a pipe, which keeps each one in sys.rejects');
  // The stored text has no password, so a COPY that is planned again from it keeps the one that it had.
  const isHidden =
    copy.source.kind === 'kafka' &&
    copy.source.arguments.some(({ name, value }) => name === PASSWORD_KEY && value === HIDDEN);
  const source =
    scan.kind === 'kafka'
      ? {
          batchSize: DEFAULT_BATCH_SIZE,
          ...(old?.kind === 'kafka' && old),
          ...scan.input,
          ...(old?.kind === 'kafka' && isHidden && { via: old.via }),
        }
      : fileSource(catalog, id, scan, options, purge, old?.kind === 'files' ? old : undefined);
  const denied = lackingRight(catalog, context.names(catalog).access, { source, load });
  if (denied) throw denied;
  return { scan, source, load, statement: copy.text, dependsOn: [...dependsOn, sourceIdOf({ source }) ?? []].flat() };
}

/** A new pipe knows nothing of what an earlier pipe, or a COPY INTO, has put in its table. */
async function warnOfReloading(
  { transaction, notice }: StatementContext,
  { id, load, source }: Pipe,
  connectors: Connectors,
): Promise<void> {
  if (source.kind !== 'files') return;
  const { catalog, signal } = transaction;
  const [table, loaded] = [catalog.stored(load.tableId), await readLoadedFiles(transaction, load.tableId)];
  if (loaded.size === 0 || (await transaction.rows(`SELECT 1 FROM ${liveTable(table)} LIMIT 1`)).length === 0) return;
  const files = await connectors.files(catalog, catalog.get(source.volumeId, 'volume'), source);
  // A volume that cannot be listed now may still have all of them.
  const listing = await files
    .list(signal)
    .catch(() => undefined)
    .finally(() => files.close());
  const urls = listing?.map(({ path }) => files.url + path) ?? [...loaded].filter((url) => url.startsWith(files.url));
  const again = urls.filter((url) => loaded.has(url));
  if (again.length === 0) return;
  const cause = `${again.length} of the pipe's files had given rows to ${catalog.fullName(table)} before it was created, such as ${again[0]}, and it loads them again`;
  await raiseWarnings(transaction, id, [{ kind: 'reloaded', subject: files.url, count: again.length, cause }]);
  notice({ severity: 'WARNING', message: `${cause}. To change a pipe and keep its position, use ALTER PIPE ... AS` });
}

export async function createPipe(
  context: StatementContext,
  statement: CreatePipe,
  reader: ScanReader,
): Promise<Completion> {
  const { copy } = statement;
  const { transaction } = context;
  const kind = copy.source.kind === 'kafka' ? 'kafka' : 'files';
  const options = pipeOptions(context, statement.options, kind, kind === 'files' ? FILE_MODES : []);
  let offsets: TopicPositions | undefined;
  const created = await create(context, statement, 'pipe', async (catalog, identity) => {
    const { scan, ...planned } = await planPipe(context, catalog, identity.id, copy, options, reader);
    const object = withSettings(
      context.names(catalog),
      { kind: 'pipe', ...identity, ...planned, cluster: context.cluster, paused: false },
      options,
    );
    if (scan.kind === 'kafka' && !offsets) {
      const first = await firstOffsets(reader.connectors, scan);
      offsets = (await resetOffsets(reader.connectors, scan.endpoint, scan.input, options, first)) ?? first;
    }
    return { object };
  });
  if (created && offsets) movePipe(transaction, created.object.id, undefined, offsets);
  if (created) await warnOfReloading(context, created.object, reader.connectors);
  return { tag: 'CREATE PIPE' };
}

/** ALTER PIPE ... AS. The pipe keeps its place in the topics and the files that it still reads. */
export async function withCopy(
  context: StatementContext,
  pipe: Pipe,
  copy: CopyInto,
  given: readonly Option[],
  reader: ScanReader,
): Promise<Pipe> {
  const { transaction } = context;
  await makeForks(transaction, context.names, [copy.table]);
  const { catalog } = transaction;
  const options = pipeOptions(context, given, pipe.source.kind, []);
  const { scan, ...planned } = await planPipe(context, catalog, pipe.id, copy, options, reader, pipe.source);
  if (planned.load.tableId !== pipe.load.tableId && catalog.find(pipe.load.tableId))
    throw unsupported("changing a pipe's table", { at: copy.table.at, hint: 'Create another pipe.' });
  if (scan.kind === 'kafka' && pipe.source.kind === 'kafka') {
    const { offsets = {}, marks = {} } = positionOf(transaction.snapshot, pipe.id, 'pipe') ?? {};
    const kept = <T>(byPlace: Readonly<Record<string, T>>): [string, T][] =>
      Object.entries(byPlace).filter(([identity]) => scan.input.topics.includes(splitTopicPartition(identity).topic));
    const { topics: before } = pipe.source;
    const topics = scan.input.topics.filter((topic) => !before.includes(topic));
    const fresh =
      topics.length > 0 ? await firstOffsets(reader.connectors, { ...scan, input: { ...scan.input, topics } }) : {};
    movePipe(transaction, pipe.id, undefined, {
      offsets: { ...Object.fromEntries(kept(offsets)), ...fresh.offsets },
      marks: { ...Object.fromEntries(kept(marks)), ...fresh.marks },
    });
  }
  return withSettings(context.names(catalog), { ...pipe, ...planned }, options);
}

/** A pipe that has stopped looks up the names in its COPY again. */
export async function resumed(context: StatementContext, pipe: Pipe, reader: ScanReader): Promise<Pipe> {
  if (!stoppage(context.transaction.catalog, pipe)) return { ...pipe, paused: false };
  const copy = await parseCopyInto(new Cursor(pipe.statement, tokenize(pipe.statement)));
  return withCopy(context, { ...pipe, paused: false }, copy, [], reader).catch((error: unknown) => {
    // Its positions are in the stored text, which the client did not send.
    throw error instanceof SqlError
      ? new SqlError(error.condition, error.message, { ...error.fields, at: undefined })
      : error;
  });
}

export async function withPipeOptions(
  context: StatementContext,
  old: Pipe,
  given: readonly Option[],
  reader: ScanReader,
): Promise<Pipe> {
  const { transaction } = context;
  const options = pipeOptions(context, given, old.source.kind, PAUSING);
  const paused = options.boolean('pipe_execution_paused');
  const running = paused === undefined ? options.boolean('pipe_execution_running') : !paused;
  const pipe = running ? await resumed(context, old, reader) : { ...old, paused: old.paused || running === false };
  if (pipe.source.kind === 'kafka' && options.text(RESET) !== undefined) {
    const stopped = stoppage(transaction.catalog, pipe);
    if (stopped) throw new SqlError('object_not_in_prerequisite_state', `the pipe has stopped: ${stopped.message}`);
    const stored = positionOf(transaction.snapshot, pipe.id, 'pipe');
    const offsets = await resetOffsets(
      reader.connectors,
      endpointOf(transaction.catalog, pipe.source.via),
      pipe.source,
      options,
      stored,
    );
    if (offsets) movePipe(transaction, pipe.id, undefined, offsets);
  }
  return withSettings(context.names(transaction.catalog), pipe, options);
}
