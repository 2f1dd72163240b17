/** A LogMark is stored beside an offset, to show later whether the log before it is still the one that was read. */
import type { LogMark } from '../../catalog/positions.ts';
import type { KafkaRecord } from './record-batch.ts';
import type { Leader } from './requests.ts';

const EPOCHS_KEPT = 8;

/**
 * Makes the mark for a position whose epoch is not known from reading. It takes the leader's epoch if `isInLog`, which
 * means that the leader confirmed the position. The last record's offset and time are kept from `old`.
 */
export function markAt({ epoch, topicId }: Leader, isInLog: boolean, old?: LogMark): LogMark {
  const [offset, time] = old ?? [-1, Date.now()];
  return [offset, time, isInLog ? epoch : -1, { topicId }];
}

export function withRecord(mark: LogMark, record: KafkaRecord | undefined): LogMark {
  const [, , epoch = -1, log = {}] = mark;
  return record && !record.fault ? [record.offset, record.time, epoch, log] : mark;
}

/** The mark after reading batches of one epoch, starting at the offset `from`. */
export function withEpoch(mark: LogMark, epoch: number, from: number): LogMark {
  const [offset, time, , log = {}] = mark;
  const { epochs = [] } = log;
  if (epoch < 0 || epochs.at(-1)?.[0] === epoch) return mark;
  const all = [...epochs.filter(([earlier]) => earlier < epoch), [epoch, from] as const];
  // The oldest kept epoch inherits the start offset of the dropped ones, so a divergence is never placed too late.
  const kept = all.slice(-EPOCHS_KEPT).map(([each, start], i) => [each, (i === 0 ? all[0]?.[1] : start) ?? 0] as const);
  return [offset, time, epoch, { ...log, epochs: kept }];
}

/**
 * Compares the epochs that were read, up to `offset`, with the end of one in the leader's log. The two logs agree up to
 * `upTo` at most. If the leader named an epoch that was never read, `askAgain` is the earlier one to ask about next.
 */
export function agreement(
  [, , , { epochs = [] } = {}]: LogMark,
  offset: number,
  found: { readonly epoch: number; readonly end: number },
): { upTo: number; askAgain?: number } {
  const [, readUpTo = offset] = epochs.find(([epoch]) => epoch > found.epoch) ?? [];
  const [nearest] = epochs.findLast(([epoch]) => epoch <= found.epoch) ?? [];
  return { upTo: Math.min(readUpTo, found.end), askAgain: nearest === found.epoch ? undefined : nearest };
}
