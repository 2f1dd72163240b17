import type { FileScan } from '../../../parser/tree/copy.ts';
import type { FileSourceSettings } from '../../../storage/catalog/objects.ts';
import type { Source } from '../source.ts';
import { FilePipeJob } from './job.ts';
import { FILE_MODES } from './pipe-settings.ts';
import { planFileScan } from './scan.ts';

export const fileSource: Source<FileScan, FileSourceSettings> = {
  plan: planFileScan,
  follow: (pipe, runtime) => new FilePipeJob(pipe, runtime),
  terms: { pipeKind: 'VOLUME', object: 'volume', unit: 'file' },
  copyRules: { options: ['on_error', 'purge'], onError: ['abort', 'skip_file', 'continue'] },
  onError: 'skip_file',
  rejectStreak: 3,
  options: { alterable: ['dedupe_lookback_period', 'listing_interval_in_seconds'], atCreation: FILE_MODES },

  withOptions(pipe, options) {
    const { source } = pipe;
    if (!source.queue && options.text('listing_interval_in_seconds') !== undefined)
      throw options.invalid('listing_interval_in_seconds', 'is for a pipe with a queue; set BATCH_INTERVAL_IN_SECONDS');
    // Without a queue, the batch interval is the time between listings, which cannot be 0.
    if (!source.queue) options.number('batch_interval_in_seconds', 0.05, 86_400);
    const lookbackDays = options.number('dedupe_lookback_period', 0, 90) ?? source.lookbackDays;
    const listingSeconds = options.number('listing_interval_in_seconds', 0.05, 86_400) ?? source.listingSeconds;
    return { ...pipe, source: { ...source, lookbackDays, listingSeconds } };
  },

  objectId: ({ volumeId }) => volumeId,
  // A queue is reached with the connection's keys, and is no part of the volume.
  privileges: ({ purge, queue }, volume, catalog) => [
    [volume, 'READ'],
    [purge ? volume : undefined, 'WRITE'],
    [queue && catalog.connectionOf(volume), 'USAGE'],
  ],
  hasMoved: ({ volumeUrl }, volume) => volume.kind === 'volume' && volume.url !== volumeUrl,

  summary({ volumeId, volumeUrl, folder, queue, purge, listingSeconds, lookbackDays }, catalog) {
    const volume = catalog.find(volumeId);
    const properties = {
      ingest_mode: queue ? 'EVENT_NOTIFICATION' : purge ? 'LIST_PURGE' : 'LIST',
      [`${queue?.provider.toLowerCase()}_queue`]: queue?.name,
      listing_interval_in_seconds: listingSeconds,
      dedupe_lookback_period: lookbackDays,
    };
    const path = (volumeUrl ?? `@${volume ? catalog.fullName(volume) : ''}/`) + folder;
    return { path, properties, lookbackDays, queue, purge };
  },
};
