/** Reads a range of some topics, for a query, a COPY INTO or the start of a pipe. */

import { SqlError } from '../../../parser/error.ts';
import { HIDDEN, PASSWORD_KEY } from '../../../parser/syntax/scans.ts';
import type { KafkaScan } from '../../../parser/tree/copy.ts';
import type { NameScope } from '../../../planner/catalog/names.ts';
import type { ObservedField } from '../../../planner/loads/infer.ts';
import type { OffsetSpec } from '../../../planner/loads/offsets.ts';
import type { RecordError } from '../../../planner/loads/validate.ts';
import type { KafkaSourceSettings } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { movePipe } from '../loader/pipe-stats.ts';
import { describeRecordError, type LoadCounts, sumOf, writeRecords } from '../loader/records.ts';
import { type Converter, type ScanPlan, sampler } from '../source.ts';
import { awaitsKeyChange } from './events-input.ts';
import { convertTopicRecords, rawColumns } from './inputs.ts';
import { planKafka } from './plan.ts';
import { carriedOver, firstOffsets, resetOffsets } from './positions.ts';
import { readRange } from './range.ts';

const DEFAULT_BATCH_SIZE = 500_000;
const SAMPLE_RECORDS = 100_000;

export function planKafkaScan(
  scan: KafkaScan,
  names: NameScope,
  connectors: Connectors,
  notice: (message: string) => void,
): ScanPlan<KafkaSourceSettings> {
  const plan = planKafka(names, scan, connectors, notice);
  const { endpoint, input, format, start, end, tolerated } = plan;

  async function* batches<Result>(converter: Converter<Result>, from: OffsetSpec | undefined) {
    const registry = await connectors.registry(endpoint);
    const brokers = await connectors.brokers(endpoint, input.topics);
    const needsMore = converter.upsertTarget?.load.envelope && awaitsKeyChange;
    const range = readRange(brokers, from, end, converter.transaction.signal, needsMore);
    for await (const { records: fetched, partitions } of range) {
      const converted = await convertTopicRecords(converter, fetched, { format, registry, partitions });
      const describe = (error: RecordError): string => describeRecordError(error, converted);
      yield { ...converted, describe, fetched: fetched.length };
    }
  }

  return {
    scan,
    format,
    tolerated,
    fixedColumns: format.type === 'raw' ? rawColumns(format) : undefined,
    batches: (converter) => batches(converter, start),

    async sample(transaction) {
      const fields: ObservedField[] = [];
      let count = 0;
      for await (const { result, fetched } of batches(sampler(transaction), start === 'latest' ? undefined : start)) {
        fields.push(...result);
        count += fetched;
        if (count >= SAMPLE_RECORDS) break;
      }
      return fields;
    },

    checkLoad({ fills, transform }) {
      if (format.type !== 'raw' || transform) return;
      const columns = rawColumns(format).map(({ name }) => name);
      if (fills.length === columns.length || fills.some(({ field }) => field === 'value')) return;
      throw new SqlError(
        'datatype_mismatch',
        `the table has no column "value" for raw records, whose columns are ${columns.join(', ')}`,
        { hint: 'Add USING JSON, CSV or AVRO after READ_KAFKA(...), or pick the columns with FROM (SELECT ...).' },
      );
    },

    /** Each batch is written as it comes, so that only one is in memory. */
    async copy({ loader, begin, progress }) {
      let total: LoadCounts = { loaded: 0, rejected: 0 };
      for await (const converted of batches(loader, start)) {
        await begin();
        const counts = await writeRecords(loader, converted);
        total = { ...sumOf([total, counts]), error: total.error ?? counts.error };
        progress(`stored ${total.loaded} rows`);
        await loader.transaction.dropTemps();
      }
      await begin();
      const status = !total.error ? 'LOADED' : total.loaded > 0 ? 'PARTIALLY_LOADED' : 'LOAD_FAILED';
      return [{ ...total, name: input.topics.join(','), status }];
    },

    pipeSettings(_pipeId, _options, _purge, old) {
      if (end !== undefined)
        throw new SqlError('invalid_parameter_value', 'a pipe has no end offset or time', {
          at: scan.at,
          hint: 'COPY INTO, run by hand, loads a range.',
        });
      if (tolerated > 0)
        notice('the number of bad rows to tolerate has no effect in a pipe, which keeps each one in sys.rejects');
      // The stored text has no password, so a COPY that is planned again from it keeps the one that it had.
      const isHidden = scan.arguments.some(({ name, value }) => name === PASSWORD_KEY && value === HIDDEN);
      return { batchSize: DEFAULT_BATCH_SIZE, ...old, ...input, ...(old && isHidden && { via: old.via }) };
    },

    async start(options) {
      const first = await firstOffsets(connectors, plan);
      const position = (await resetOffsets(connectors, endpoint, input, options, first)) ?? first;
      return async ({ transaction }, pipe) => movePipe(transaction, pipe.id, undefined, position);
    },

    async carryOver(transaction, { id, source }) {
      const stored = positionOf(transaction.snapshot, id, 'pipe');
      movePipe(transaction, id, undefined, await carriedOver(connectors, plan, source, stored));
    },
  };
}
