import { SqlError } from '../../../parser/error.ts';
import type { KafkaScan } from '../../../parser/tree/copy.ts';
import type { KafkaSourceSettings } from '../../../storage/catalog/objects.ts';
import { endpointOf } from '../../../storage/connectors/connectors.ts';
import { positionOf } from '../../../storage/transactions/snapshot.ts';
import { movePipe } from '../loader/pipe-stats.ts';
import type { Source } from '../source.ts';
import { KafkaPipeJob } from './job.ts';
import { partitionLabel, RESET, resetOffsets } from './positions.ts';
import { planKafkaScan } from './scan.ts';

export const kafkaSource: Source<KafkaScan, KafkaSourceSettings> = {
  plan: planKafkaScan,
  follow: (pipe, runtime) => new KafkaPipeJob(pipe, runtime),
  terms: { pipeKind: 'KAFKA', object: 'connection', unit: 'record' },
  copyRules: { options: ['on_error'], onError: ['abort', 'continue'] },
  onError: 'continue',
  rejectStreak: 10,
  options: { alterable: ['batch_size_per_kafka_partition', RESET], atCreation: [] },

  withOptions(pipe, options) {
    const batchSize = Math.floor(options.number('batch_size_per_kafka_partition', 1, 1e9) ?? pipe.source.batchSize);
    return { ...pipe, source: { ...pipe.source, batchSize } };
  },

  repositioning({ id, source }, options) {
    if (options.text(RESET) === undefined) return undefined;
    return async (transaction, connectors) => {
      const endpoint = endpointOf(transaction.catalog, source.via);
      const stored = positionOf(transaction.snapshot, id, 'pipe');
      const position = await resetOffsets(connectors, endpoint, source, options, stored);
      if (position) movePipe(transaction, id, undefined, position);
    };
  },

  checkRequest({ action, name: { at } }) {
    if (action === 'load')
      throw new SqlError('wrong_object_type', 'only a pipe that reads files passes over duplicates', { at });
  },

  objectId: ({ via }) => (typeof via === 'number' ? via : undefined),
  privileges: (_, connection) => [[connection, 'USAGE']],
  summary: ({ topics, batchSize }) => ({
    path: topics.join(','),
    properties: { batch_size_per_kafka_partition: batchSize },
  }),

  /** `timeLag` is the age of the last record loaded from any partition that has more waiting. */
  latency({ source, createdAt }, position, lags) {
    const all = [...lags];
    const ages = all.map(([tp, lag]) => (lag > 0 ? Date.now() - (position?.marks?.[tp]?.[1] ?? createdAt) : 0));
    return {
      kafka: {
        lags: Object.fromEntries(all.map(([tp, lag]) => [partitionLabel(source, tp), lag])),
        lastConsumeTimestamp: position?.tally.at ?? -1,
        offsetLag: all.length > 0 ? all.reduce((sum, [, lag]) => sum + lag, 0) : -1,
        timeLag: Math.max(-1, ...ages),
      },
    };
  },
};
