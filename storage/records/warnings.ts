/**
 * Warnings report what a pipe or a sink has skipped, until someone deals with it. A rejected record counts as one while
 * it is in the rejects table, unless it is older than the last dismissal. Every other warning has a row of its own.
 */
import { quoteText, quoteValue } from '../../parser/quote.ts';
import { META } from '../layout/layout.ts';
import type { Transaction } from '../transactions/transaction.ts';
import { tempTableOf } from './loads.ts';

export interface Warning {
  /** A file that was skipped or passed over, a folder that was not read, or files that a new pipe loads again. */
  readonly kind: 'file' | 'folder' | 'reloaded';
  /** What the warning is about, such as a file's URL. A later warning of the same kind and subject replaces it. */
  readonly subject: string;
  readonly count?: number;
  readonly cause: string;
}

export async function clearWarnings(
  transaction: Transaction,
  id: number,
  ended: readonly Pick<Warning, 'kind' | 'subject'>[],
): Promise<void> {
  if (ended.length === 0) return;
  const table = await tempTableOf(
    transaction,
    ['kind', 'subject'],
    ended.map(({ kind, subject }) => [kind, subject]),
  );
  await transaction.run(`DELETE FROM ${META.warnings} WHERE object_id = ${id} AND (kind, subject) IN (FROM ${table})`);
}

export async function raiseWarnings(transaction: Transaction, id: number, warnings: readonly Warning[]): Promise<void> {
  if (warnings.length === 0) return;
  await clearWarnings(transaction, id, warnings);
  const rows = warnings.map(({ kind, subject, count = 1, cause }) => [kind, subject, count, cause]);
  const table = await tempTableOf(transaction, ['kind', 'subject', 'count', 'cause'], rows);
  await transaction.run(`INSERT INTO ${META.warnings} SELECT ${id}, ${quoteValue(new Date())}, * FROM ${table}`);
}

export async function dismissWarnings(transaction: Transaction, id: number): Promise<void> {
  await transaction.run(`DELETE FROM ${META.warnings} WHERE object_id = ${id};
    INSERT INTO ${META.warnings} (object_id, time, kind) VALUES (${id}, ${quoteValue(new Date())}, 'dismissed')`);
}

/** SQL for where a pipe's reject came from. A sink's reject needs none, since its reason names the row. */
const ORIGIN = `concat_ws(', ', 'record ' || record || ' of ' || source, 'offset ' || kafka_offset || ' of partition ' || kafka_partition || ' of topic "' || source || '"',
  'column "' || column_name || '"')`;

/** A query of `object_id`, `time`, `count` and `cause`, for the undismissed rejects that meet a condition. */
function openRejects(condition: string): string {
  return `SELECT object_id, time, count, CASE WHEN is_input THEN ${ORIGIN} || ': ' ELSE '' END || reason AS cause FROM (
    SELECT pipe_id AS object_id, max(time) AS time, count(*) AS count,
      unnest(arg_max(struct_pack(is_input := file_header IS NOT NULL OR file_layout IS NOT NULL OR kafka_offset IS NOT NULL, source, record, kafka_partition, kafka_offset, column_name, reason), (time, coalesce(record, kafka_offset))))
    FROM ${META.rejects} LEFT JOIN (SELECT object_id AS pipe_id, time AS dismissed FROM ${META.warnings} WHERE kind = 'dismissed') USING (pipe_id)
    WHERE pipe_id IS NOT NULL AND file_skipped IS NOT TRUE AND time > coalesce(dismissed, '-infinity') AND ${condition} GROUP BY pipe_id)`;
}

/** A statement that leaves a warning for rejects that are about to expire with nobody having dealt with them. */
export function keepExpiringRejects(condition: string): string {
  return `INSERT INTO ${META.warnings} SELECT object_id, time, 'expired', '', count, ${quoteText('a reject has expired unloaded: ')} || cause
    FROM (${openRejects(condition)})`;
}

/** A query of `object_id`, the number of its `warnings`, and the cause of the `last_warning`. */
export function openWarnings(objects: readonly { readonly id: number }[]): string {
  const ids = objects.map(({ id }) => id).join(', ') || 'NULL';
  return `SELECT object_id, sum(count) AS warnings, arg_max(cause, (time, cause)) AS last_warning FROM (
    SELECT object_id, time, count, cause FROM ${META.warnings} WHERE object_id IN (${ids}) AND kind <> 'dismissed'
    UNION ALL ${openRejects(`pipe_id IN (${ids})`)}) GROUP BY object_id`;
}
