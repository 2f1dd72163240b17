/** Loads Kafka records, or rejects that are being replayed. */
import { present, SqlError } from '../../../parser/error.ts';
import type { RecordError } from '../../../planner/loads/validate.ts';
import { type InputRecord, recordMessageRejects } from '../../../storage/records/rejects.ts';
import type { ConvertedRows, Loader } from './loader.ts';

export interface LoadCounts {
  readonly loaded: number;
  readonly rejected: number;
  readonly error?: string;
}

export function sumOf(all: readonly LoadCounts[]): LoadCounts {
  return {
    loaded: all.reduce((sum, { loaded }) => sum + loaded, 0),
    rejected: all.reduce((sum, { rejected }) => sum + rejected, 0),
  };
}

export function describeRecordError({ record, column, reason }: RecordError, records: readonly InputRecord[]): string {
  const input = present(records[record - 1]);
  const origin =
    'layout' in input
      ? `record ${input.record} of ${input.source}`
      : `offset ${input.offset} of partition ${input.partition} of topic "${input.topic}"`;
  return `${origin}${column === undefined ? '' : `, column "${column}"`}: ${reason}`;
}

/** The loader must have begun. */
export async function writeRecords(
  loader: Loader,
  rows: ConvertedRows,
  records: readonly InputRecord[],
): Promise<LoadCounts> {
  let counts: LoadCounts = { loaded: 0, rejected: 0 };
  await loader.write(rows, async ({ parts, rejects }) => {
    const { loaded = 0, rejected = 0, first } = parts.get(0) ?? {};
    counts = { loaded, rejected, error: first && describeRecordError(first, records) };
    if (first && loader.load.onError === 'abort')
      throw new SqlError('data_exception', `could not load ${counts.error}`, {
        hint: 'With ON_ERROR = CONTINUE it would go to sys.rejects.',
      });
    if (rejects) await recordMessageRejects(loader.transaction, loader.job, rejects, records);
  });
  return counts;
}
