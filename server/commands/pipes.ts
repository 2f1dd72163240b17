/** Creating and altering pipes. */

import { SqlError, unsupported } from '../../parser/error.ts';
import type { CopySource, CreatePipe, Option } from '../../parser/statement.ts';
import { planCopy } from '../../planner/loads/copy.ts';
import { type Names, resolve, resolveSpelled } from '../../planner/names.ts';
import { Options } from '../../planner/options.ts';
import type { Catalog } from '../../storage/catalog.ts';
import type { Pipe, PipeSource, Volume } from '../../storage/objects.ts';
import type { Transaction } from '../../storage/transaction.ts';
import { openTopic, storedOffsets, storeOffsets } from '../ingest/kafka-pipe.ts';
import type { Call, Completion } from './call.ts';
import { clusterName } from './clusters.ts';
import { create } from './create.ts';

const DEFAULT_BATCH_SIZE = 500_000;
const DEFAULT_LOOKBACK_DAYS = 7;
const SHARED = ['virtual_cluster', 'batch_interval_in_seconds', 'comment'] as const;
const KAFKA = ['batch_size_per_kafka_partition', 'reset_kafka_group_offsets'] as const;
const PAUSING = ['pipe_execution_paused', 'pipe_execution_running'] as const;
const RULES = {
  hints: ['copy_job_hint'],
  missing: ['alicloud_mns_queue', 'aws_sqs_queue', 'max_skip_batch_count_on_error', 'initial_delay_in_seconds'],
};

type PipeOptions = Options<(typeof SHARED | typeof KAFKA | typeof PAUSING)[number] | 'ingest_mode'>;

function withSettings(names: Names, pipe: Pipe, options: PipeOptions): Pipe {
  const { source } = pipe;
  const batchSize = options.number('batch_size_per_kafka_partition', 1, 1e9);
  return {
    ...pipe,
    cluster: clusterName(names, options.text('virtual_cluster'), pipe.cluster),
    comment: options.text('comment') ?? pipe.comment,
    intervalSeconds:
      options.number('batch_interval_in_seconds', source.kind === 'kafka' ? 0 : 0.05, 86_400) ?? pipe.intervalSeconds,
    source: source.kind === 'kafka' && batchSize ? { ...source, batchSize: Math.floor(batchSize) } : source,
  };
}

/** Moves a Kafka pipe's offsets as RESET_KAFKA_GROUP_OFFSETS asks. 'valid' moves only those that have expired. */
async function resetOffsets(transaction: Transaction, pipe: Pipe, options: PipeOptions): Promise<void> {
  const reset = options.choice('reset_kafka_group_offsets', ['none', 'valid', 'earliest', 'latest']) ?? 'none';
  if (reset === 'none' || pipe.source.kind !== 'kafka') return;
  const topic = openTopic(transaction.catalog, pipe.source);
  const bounds = await topic.bounds().finally(() => topic.close());
  const stored = storedOffsets(transaction.moment, pipe.id);
  const offsets = [...bounds].map(([partition, { start, end }]): [number, bigint] => {
    const offset = stored.get(partition) ?? start;
    if (reset === 'valid' && offset >= start) return [partition, offset];
    return [partition, reset === 'latest' ? end : start];
  });
  storeOffsets(transaction, pipe.id, new Map(offsets));
}

function kafkaSource(names: Names, source: Extract<CopySource, { kind: 'kafka' }>, { notice }: Call): PipeSource {
  const options = new Options(source.arguments, { known: ['connection', 'topic'], missing: ['group_id'] }, notice);
  const [name, topic] = [options.required('connection'), options.required('topic')];
  const at = source.arguments.find((argument) => argument.name === 'connection')?.at;
  const connection = resolveSpelled(names, name, 'connection', at);
  if (connection.endpoint.type !== 'KAFKA')
    throw new SqlError('wrong_object_type', `connection ${name} is not of TYPE KAFKA`, { at });
  if (!/^[\w.-]{1,249}$/.test(topic))
    throw options.invalid('topic', 'must be one topic name, of letters, digits, dots, dashes and underscores');
  return { kind: 'kafka', connectionId: connection.id, topic, batchSize: DEFAULT_BATCH_SIZE };
}

/** A pipe that purges would delete files before another pipe on them had loaded them. */
function checkOverlap(catalog: Catalog, volume: Volume, purge: boolean): void {
  const store = ({ connectionId }: Volume): string | undefined => {
    const endpoint = connectionId === undefined ? undefined : catalog.get(connectionId, 'connection').endpoint;
    return endpoint?.type === 'S3' ? endpoint.url : undefined;
  };
  const covers = (a: Volume, b: Volume): boolean =>
    store(a) === store(b) && (a.url === b.url || (a.recursive && b.url.startsWith(a.url)));
  for (const pipe of catalog.all('pipe')) {
    if (pipe.source.kind !== 'files' || !(purge || pipe.source.purge)) continue;
    const other = catalog.get(pipe.source.volumeId, 'volume');
    if (!covers(volume, other) && !covers(other, volume)) continue;
    const hint = 'A LIST_PURGE pipe needs its files to itself. Use another folder, or INGEST_MODE = LIST for both.';
    throw new SqlError('object_in_use', `pipe ${catalog.fullName(pipe)} already reads ${other.url}`, { hint });
  }
}

function fileSource(
  names: Names,
  source: Extract<CopySource, { kind: 'volume' }>,
  options: PipeOptions,
  purgeOption: boolean | undefined,
): PipeSource {
  if (source.files || source.subdirectory !== undefined || source.pattern !== undefined) {
    throw unsupported('FILES, SUBDIRECTORY or REGEXP in a pipe', {
      hint: 'Create a volume for the folder that the pipe should read.',
    });
  }
  const mode =
    options.choice('ingest_mode', ['LIST', 'LIST_PURGE', 'EVENT_NOTIFICATION']) ??
    (purgeOption ? 'LIST_PURGE' : 'LIST');
  if (mode === 'EVENT_NOTIFICATION')
    throw unsupported('INGEST_MODE EVENT_NOTIFICATION', { hint: 'Use LIST or LIST_PURGE.' });
  const purge = mode === 'LIST_PURGE';
  if (purgeOption === !purge) throw options.invalid('ingest_mode', `${mode} contradicts PURGE = ${purgeOption}`);
  const volume = resolve(names, source.volume, 'volume');
  checkOverlap(names.catalog, volume, purge);
  return { kind: 'files', volumeId: volume.id, purge, lookbackDays: DEFAULT_LOOKBACK_DAYS };
}

export async function createPipe(call: Call, statement: CreatePipe): Promise<Completion> {
  const { copy } = statement;
  const isKafka = copy.source.kind === 'kafka';
  const options: PipeOptions = new Options(
    statement.options,
    { ...RULES, known: [...SHARED, ...(isKafka ? KAFKA : (['ingest_mode'] as const))] },
    call.notice,
  );
  const created = await create(call, statement, 'pipe', (catalog, place) => {
    const names = call.names(catalog);
    const { load, purge } = planCopy(names, copy, isKafka ? 'continue' : 'skip_file', call.notice);
    const source =
      copy.source.kind === 'kafka'
        ? kafkaSource(names, copy.source, call)
        : fileSource(names, copy.source, options, purge);
    const dependsOn = [load.tableId, source.kind === 'kafka' ? source.connectionId : source.volumeId];
    return {
      object: withSettings(
        names,
        { kind: 'pipe', ...place, source, load, statement: copy.text, cluster: call.cluster, paused: false, dependsOn },
        options,
      ),
    };
  });
  if (created) await resetOffsets(call.transaction, created.object, options);
  return { tag: 'CREATE PIPE' };
}

export async function withPipeOptions(call: Call, pipe: Pipe, given: readonly Option[]): Promise<Pipe> {
  const options: PipeOptions = new Options(
    given,
    { ...RULES, known: [...SHARED, ...PAUSING, ...(pipe.source.kind === 'kafka' ? KAFKA : [])] },
    call.notice,
  );
  const running = options.boolean('pipe_execution_running');
  await resetOffsets(call.transaction, pipe, options);
  return {
    ...withSettings(call.names(call.transaction.catalog), pipe, options),
    paused: options.boolean('pipe_execution_paused') ?? (running === undefined ? pipe.paused : !running),
  };
}
