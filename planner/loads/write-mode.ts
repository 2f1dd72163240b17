/** The options of a COPY INTO that make it upsert, and what they ask of its table and its input. */

import { SqlError } from '../../parser/error.ts';
import type { CopyInto } from '../../parser/tree/copy.ts';
import { columnById } from '../../storage/catalog/catalog.ts';
import type { Format, Load, Privilege, Table } from '../../storage/catalog/objects.ts';
import type { Options } from '../catalog/options.ts';

export const WRITE_OPTIONS = [
  'write_mode',
  'envelope',
  'decimal_handling_mode',
  'unavailable_value_placeholder',
] as const;

type WriteMode = Pick<Load, 'writeMode' | 'envelope' | 'decimalHandling' | 'placeholder'>;

export function readWriteMode(options: Options<string>, copy: CopyInto, format: Format): WriteMode {
  const mode = options.choice('write_mode', ['append', 'upsert']);
  const hasEnvelope = options.choice('envelope', ['none', 'debezium']) === 'debezium';
  const decimalHandling = options.choice('decimal_handling_mode', ['precise', 'string']);
  const placeholder = options.text('unavailable_value_placeholder');
  if (placeholder !== undefined && !/^(?!hex:)[ -~]+$/.test(placeholder))
    throw options.invalid('unavailable_value_placeholder', 'must be ASCII text, and not in the form hex:...');
  if (!hasEnvelope) {
    if (placeholder) throw options.invalid('unavailable_value_placeholder', 'is for ENVELOPE = DEBEZIUM');
    if (decimalHandling) throw options.invalid('decimal_handling_mode', 'is for ENVELOPE = DEBEZIUM');
    return { writeMode: mode === 'upsert' ? mode : undefined };
  }
  if (mode === 'append') throw options.invalid('write_mode', 'must be UPSERT, or left out, with ENVELOPE = DEBEZIUM');
  const { at } = copy.source;
  if (format.type !== 'json' && format.type !== 'avro')
    throw new SqlError('invalid_parameter_value', 'ENVELOPE = DEBEZIUM takes events in JSON or Avro', {
      at,
      hint: format.dialect ? "Write FILE_FORMAT 'json'." : 'Write USING JSON, or for a topic USING AVRO.',
    });
  if (format.explodeArray === false) throw options.invalid('envelope', 'and explodeArray = false exclude each other');
  if (copy.transform && !copy.source.columns)
    throw new SqlError('invalid_table_definition', "the columns of Debezium's events cannot be inferred for a query", {
      at,
      hint: "Declare the source table's columns before USING, as in (id bigint, name text) USING JSON.",
    });
  return { writeMode: 'upsert', envelope: 'debezium', decimalHandling, placeholder };
}

/** What a load needs on its table. The reason for an upsert's reject may show stored values, so it needs SELECT too. */
export function privilegesOf({ writeMode }: WriteMode): Privilege[] {
  return writeMode ? ['INSERT', 'UPDATE', 'DELETE', 'SELECT'] : ['INSERT'];
}

/** Refuses an upsert whose records could not be matched with the table's rows. */
export function checkUpsertKey(table: Table, { fills, fixed = {} }: Load, at?: number): void {
  if (table.key.length === 0)
    throw new SqlError('invalid_table_definition', `cannot upsert into "${table.name}", as it has no primary key`, {
      at,
      hint: 'Give it one with ALTER TABLE ... ADD PRIMARY KEY (...).',
    });
  const unfilled = table.key.find((id) => !(id in fixed) && !fills.some((each) => each.id === id));
  if (unfilled !== undefined)
    throw new SqlError(
      'invalid_column_reference',
      `cannot upsert into "${table.name}" without column "${columnById(table, unfilled).name}" of its primary key`,
      { at, hint: 'Add it to the columns that the COPY fills.' },
    );
}
