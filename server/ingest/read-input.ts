/** Converts one file, or one batch of Kafka records, into a temporary table of good and faulty rows. */
import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { failedWith, SqlError } from '../../parser/error.ts';
import { printType, readType } from '../../parser/types.ts';
import { type Converted, convertJson, convertRecords, type LoadTarget } from '../../planner/loads/load.ts';
import { csvRecords, parquetRecords, parquetScan } from '../../planner/loads/records.ts';
import { csvScan, detectCsv, matchByName } from '../../storage/formats/csv.ts';
import { isJsonLines, jsonDocumentScan, jsonLinesScan } from '../../storage/formats/json.ts';
import { badFile, normalize, readHead, unifyLineEnds } from '../../storage/formats/staging.ts';
import type { FileEntry, FileSource } from '../../storage/sources/files.ts';
import type { KafkaRecord } from '../../storage/sources/topic.ts';
import type { Transaction } from '../../storage/transaction.ts';
import { runSteps } from '../run-steps.ts';

function readJson(transaction: Transaction, target: LoadTarget, source: string): Promise<Converted> {
  return runSteps(transaction, convertJson(target, source, transaction.tempName));
}

/** The records keep their order, and none may be a tombstone. */
export async function readMessages(
  transaction: Transaction,
  target: LoadTarget,
  records: readonly KafkaRecord[],
): Promise<Converted> {
  const staged = transaction.tempName();
  await transaction.run(`CREATE TEMP TABLE ${staged} (bytes BLOB)`);
  await transaction.append(staged, (appender) => {
    for (const { value } of records) {
      const hasMark = value?.[0] === 0xef && value[1] === 0xbb && value[2] === 0xbf;
      appender.appendBlob((hasMark ? value.subarray(3) : value) ?? Buffer.alloc(0));
      appender.endRow();
    }
  });
  return readJson(transaction, target, `SELECT TRY(decode(bytes)) AS json FROM ${staged}`);
}

async function readStaged(transaction: Transaction, target: LoadTarget, path: string): Promise<Converted> {
  const { signal, tempName } = transaction;
  const { format } = target.load;
  const { hasReturns } = await normalize(path, format, signal);
  if (format.type === 'parquet') {
    const described = await transaction.rows(`DESCRIBE FROM ${parquetScan(path)}`);
    const found = described.map((row) => ({
      name: String(row.column_name),
      type: printType(readType(String(row.column_type))),
    }));
    const positions = matchByName(
      found.map((column) => column.name),
      target.names,
    );
    return runSteps(
      transaction,
      convertRecords(target, parquetRecords(path, found, positions, target.columns), tempName),
    );
  }
  const head = (await readHead(path)).toString();
  if (format.type === 'json') {
    if (!isJsonLines(head)) return readJson(transaction, target, jsonDocumentScan(path, head));
    if (hasReturns) await unifyLineEnds(path, { separator: '', quote: '', escape: '' }, signal);
    return readJson(transaction, target, jsonLinesScan(path));
  }
  const layout = detectCsv(head, format, target.names);
  if (hasReturns) await unifyLineEnds(path, layout, signal);
  const malformed = tempName();
  const records = csvRecords(
    csvScan(path, layout, format, malformed, tempName()),
    layout.columns,
    layout.separator,
    target.columns,
  );
  return {
    ...(await runSteps(transaction, convertRecords(target, records, tempName))),
    malformed,
    skipped: layout.skip,
  };
}

/**
 * Gives undefined if that version of the file is gone. A fault in the contents that spoils the whole file is error
 * 22P04; any other error is ours or the source's, and the file is to be tried again.
 */
export async function readFile(
  transaction: Transaction,
  target: LoadTarget,
  source: FileSource,
  file: FileEntry,
  stagingDir: string,
): Promise<Converted | undefined> {
  if (file.fault) throw badFile(`the file cannot be read: ${file.fault}`);
  // The name is ours, as DuckDB would take brackets or stars in the file's own for a pattern.
  const path = join(stagingDir, randomUUID());
  let fetched = false;
  try {
    fetched = await source.fetch(file, path, transaction.signal);
    return fetched ? await readStaged(transaction, target, path) : undefined;
  } catch (error) {
    const isOurs = failedWith(
      error,
      'query_canceled',
      'admin_shutdown',
      'crash_shutdown',
      'out_of_memory',
      'disk_full',
      'io_error',
      'bad_copy_file_format',
    );
    if (!fetched || isOurs || !(error instanceof SqlError)) throw error;
    throw badFile(error.message.replaceAll(path, file.path));
  } finally {
    await Promise.all([rm(path, { force: true }), rm(`${path}.next`, { force: true })]);
  }
}
