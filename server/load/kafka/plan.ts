/** READ_KAFKA's arguments, checked. */

import { SqlError, unsupported } from '../../../parser/error.ts';
import type { KafkaScan } from '../../../parser/tree/copy.ts';
import { readSettings } from '../../../planner/catalog/endpoints.ts';
import { type NameScope, resolveSpelled } from '../../../planner/catalog/names.ts';
import { Options } from '../../../planner/catalog/options.ts';
import { FORMAT_OPTIONS, readFormat, type SourceFormats } from '../../../planner/loads/format-options.ts';
import { type OffsetSpec, readOffsetSpec } from '../../../planner/loads/offsets.ts';
import type { Endpoint, Format, KafkaInput } from '../../../storage/catalog/objects.ts';
import { type Connectors, endpointOf } from '../../../storage/connectors/connectors.ts';

export interface KafkaPlan {
  readonly scan: KafkaScan;
  readonly endpoint: Endpoint;
  readonly input: KafkaInput;
  readonly format: Format;
  readonly start?: OffsetSpec;
  readonly end?: OffsetSpec;
  /** Where a pipe of the positional form starts if its group has no offset. */
  readonly fallback: 'earliest' | 'latest';
  /** How many bad records a query may pass over. */
  readonly tolerated: number;
}

const { VALUES, CELLS } = FORMAT_OPTIONS;
const FORMATS: SourceFormats = {
  noun: 'a topic',
  usual: 'raw',
  options: { csv: [...VALUES, ...CELLS], json: VALUES, avro: ['timestampunit'], raw: [] },
};
const SHARED = ['topic', 'group_id', 'start', 'end', 'value_format'] as const;

const POSITIONAL = [
  ...SHARED,
  'start_time',
  'end_time',
  'key_format',
  'max_errors',
  'kafka.auto.offset.reset',
] as const;

/** The positional form's names for a connection's settings. */
const SETTINGS =
  /^(?:bootstrap_servers|kafka\.(security\.protocol|sasl\.(?:mechanism|username|password)|ssl\.ca)|(schema\.registry\.url))$/;

const RETRIES = ['enable', 'times', 'intervalms'].map((name) => `cz.kafka.fetch.retry.${name}`);

export function planKafka(
  names: NameScope,
  scan: KafkaScan,
  connectors: Connectors,
  notice: (message: string) => void,
): KafkaPlan {
  const spelled = scan.arguments.filter(({ name }) => scan.positional && SETTINGS.test(name));
  const options = new Options<(typeof POSITIONAL)[number] | 'connection'>(
    scan.arguments.filter((each) => !spelled.includes(each)),
    {
      known: scan.positional ? POSITIONAL : ['connection', ...SHARED],
      aliases: { topics: 'topic' },
      missing: ['topic_pattern'],
      hints: scan.positional ? RETRIES : [],
    },
    notice,
  );
  const topics = [...new Set(options.list('topic'))];
  if (topics.length === 0 || !topics.every((topic) => /^[\w.-]{1,249}$/.test(topic)))
    throw options.invalid('topic', 'must name topics, each of letters, digits, dots, dashes and underscores');
  const settings = spelled.map((each) => ({ ...each, name: each.name.replace(/^kafka\./, '').replaceAll('.', '_') }));
  if (scan.positional)
    names.access.requireSuperuser('name brokers in READ_KAFKA', 'Use READ_KAFKA(connection => ...).');
  const via = scan.positional
    ? connectors.seal({ type: 'KAFKA', settings: readSettings('KAFKA', settings, {}, notice) })
    : names.access.require(
        resolveSpelled(names, options.required('connection'), 'connection', scan.at),
        'USAGE',
        scan.at,
      ).id;
  const endpoint = endpointOf(names.catalog, via);
  if (endpoint.type !== 'KAFKA')
    throw new SqlError('wrong_object_type', `connection ${options.text('connection')} is not of TYPE KAFKA`, {
      at: scan.at,
    });
  options.choice('key_format', ['raw']);
  const value = options.choice('value_format', ['raw', 'json', 'avro']);
  const format: Format = { ...readFormat(scan, FORMATS, notice), valueType: value === 'raw' ? undefined : value };
  if (format.valueType && format.type !== 'raw') throw options.invalid('value_format', 'and USING exclude each other');
  if (format.type === 'raw' && scan.columns) throw unsupported('declaring the columns of raw records', { at: scan.at });
  if ((format.valueType ?? format.type) === 'avro' && !endpoint.settings.schema_registry_url)
    throw new SqlError('invalid_parameter_value', 'Avro needs a schema registry', {
      at: scan.at,
      hint: 'Give the connection a SCHEMA_REGISTRY_URL.',
    });
  const bound = (name: 'start' | 'end'): OffsetSpec | undefined => {
    const [spec, time] = [
      readOffsetSpec(options, name, topics),
      options.number(`${name}_time`, 0, Number.MAX_SAFE_INTEGER),
    ];
    if (spec !== undefined && time !== undefined)
      throw options.invalid(name, `and ${name.toUpperCase()}_TIME exclude each other`);
    return spec ?? time;
  };
  return {
    scan,
    endpoint,
    format,
    input: { kind: 'kafka', via, topics, groupId: options.text('group_id') },
    start: bound('start'),
    end: bound('end'),
    fallback: options.choice('kafka.auto.offset.reset', ['earliest', 'latest']) ?? 'latest',
    tolerated: options.number('max_errors', 0, 100_000) ?? 0,
  };
}
