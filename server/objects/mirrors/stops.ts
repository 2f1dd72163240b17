/** The reasons for which a mirror stops until someone acts. Each names the remedy. */

import { SqlError } from '../../../parser/error.ts';
import { PostgresError } from '../../../storage/connectors/postgres/client.ts';
import { ConfidentialError } from '../../log.ts';

/** `status` is what `sys.pipes` shows. */
export class MirrorStop extends ConfidentialError {
  constructor(
    readonly status: string,
    error: SqlError,
    logged = error.message,
  ) {
    super(error, logged);
  }
}

export function slotLost(pipe: string, slot: string, cause: string): MirrorStop {
  const hint = `Run ALTER PIPE ${pipe} RESYNC, which copies the tables again and writes only the rows that differ.`;
  return new MirrorStop(
    'STOPPED_SLOT_LOST',
    new SqlError('snapshot_too_old', `replication slot ${slot} ${cause}`, { hint }),
  );
}

export function sourceChanged({ condition, message, fields }: SqlError): MirrorStop {
  return new MirrorStop('STOPPED_SOURCE_CHANGED', new SqlError(condition, message, fields));
}

export function cannotFollow(pipe: string, table: string, reason: string): MirrorStop {
  return sourceChanged(
    new SqlError('object_not_in_prerequisite_state', `the source's table ${table} cannot be followed: ${reason}`, {
      hint: `To take the table as it is now, run ALTER PIPE ${pipe} RESYNC.`,
    }),
  );
}

export function unfitValue(pipe: string, { condition, message }: SqlError): MirrorStop {
  const hint = `Name the column in TEXT_COLUMNS with ALTER PIPE ${pipe} AS COPY ..., or change the value at the source and run ALTER PIPE ${pipe} RESYNC.`;
  return new MirrorStop(
    'STOPPED_UNFIT_VALUE',
    new SqlError(condition, message, { hint }),
    'a value does not fit its column',
  );
}

/** Gives the stop for an error by which the source refuses to send some text, and any other error as it is. */
export function explainEncoding(pipe: string, error: unknown): unknown {
  if (!(error instanceof PostgresError) || !/^(22021|22P05)$/.test(error.state)) return error;
  const message = `the source has text that cannot be read as UTF-8: ${error.message}`;
  const hint = `A database that is not UTF8, such as one of SQL_ASCII, can hold such bytes. Change the value at the source, and run ALTER PIPE ${pipe} RESYNC.`;
  return new MirrorStop(
    'STOPPED_UNFIT_VALUE',
    new SqlError(error.condition, message, { hint }),
    'a value is not UTF-8',
  );
}
