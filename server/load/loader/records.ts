/** Loads Kafka records, or rejects that are being replayed. */
import { SqlError } from '../../../parser/error.ts';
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

/** Records that have been converted together. */
export interface ConvertedRecords<Result = ConvertedRows> {
  readonly records: readonly InputRecord[];
  readonly result: Result;
  /** Says where the record with this index lies in its source. */
  originOf(index: number): string;
}

export function describeRecordError(
  { record, column, reason }: RecordError,
  { originOf }: ConvertedRecords<unknown>,
): string {
  return `${originOf(record - 1)}${column === undefined ? '' : `, column "${column}"`}: ${reason}`;
}

/** The loader must have begun. */
export async function writeRecords(loader: Loader, converted: ConvertedRecords): Promise<LoadCounts> {
  let counts: LoadCounts = { loaded: 0, rejected: 0 };
  await loader.write(converted.result, async ({ parts, rejects }) => {
    const { loaded = 0, rejected = 0, first } = parts.get(0) ?? {};
    counts = { loaded, rejected, error: first && describeRecordError(first, converted) };
    if (first && loader.load.onError === 'abort')
      throw new SqlError('data_exception', `could not load ${counts.error}`, {
        hint: 'With ON_ERROR = CONTINUE it would go to sys.rejects.',
      });
    if (rejects) await recordMessageRejects(loader.transaction, loader.job, rejects, converted.records);
  });
  return counts;
}
