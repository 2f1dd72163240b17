/** The columns that a table of PostgreSQL has here. A type that we lack becomes text. */

import { JSONB, MAX_PRECISION, PLAIN_DECIMAL } from '../../parser/syntax/types.ts';
import type { SourceColumn, SourceTable } from '../../storage/catalog/mirrors.ts';
import type { Column } from '../../storage/catalog/objects.ts';

export type MirroredColumn = Pick<Column, 'name' | 'type' | 'rounds' | 'notNull'>;

const TEXT = 'VARCHAR';
const TYPES = new Map(
  Object.entries({
    bool: 'BOOLEAN',
    int2: 'SMALLINT',
    int4: 'INTEGER',
    int8: 'BIGINT',
    oid: 'BIGINT',
    float4: 'FLOAT',
    float8: 'DOUBLE',
    uuid: 'UUID',
    bytea: 'BLOB',
    date: 'DATE',
    time: 'TIME',
    timetz: 'TIMETZ',
    timestamp: 'TIMESTAMP',
    timestamptz: 'TIMESTAMPTZ',
    interval: 'INTERVAL',
    json: 'JSON',
    jsonb: JSONB,
  }),
);
/** The modifiers of `numeric` and of the character types count the four bytes of a value's header. */
const HEADER = 4;

/** PostgreSQL allows a scale that is negative, or larger than the precision. */
function numericType(modifier: number): string {
  if (modifier < HEADER) return PLAIN_DECIMAL;
  const [precision, scale] = [(modifier - HEADER) >> 16, (((modifier - HEADER) & 0x7ff) ^ 1024) - 1024];
  const digits = scale < 0 ? precision - scale : Math.max(precision, scale);
  return digits > MAX_PRECISION ? TEXT : `DECIMAL(${digits},${Math.max(scale, 0)})`;
}

function typeOf({ base = '', modifier, dimensions }: SourceColumn): string {
  const element = base === 'numeric' ? numericType(modifier) : (TYPES.get(base) ?? TEXT);
  if (dimensions > 0 || modifier <= 0) return element + '[]'.repeat(dimensions);
  if (base === 'varchar' || base === 'bpchar') return `${base.toUpperCase()}(${modifier - HEADER})`;
  return base === 'bit' ? `BIT(${modifier})` : element;
}

/** Only the key is NOT NULL, so that no other constraint of the source's has to be followed. */
export function mirroredColumns({ columns, key }: SourceTable, textColumns: readonly string[]): MirroredColumn[] {
  return columns.map((column) => {
    const [{ name, modifier }, natural] = [column, typeOf(column)];
    const isKey = key.includes(name);
    const fitsKey = column.dimensions === 0 && ![JSONB, 'JSON', 'INTERVAL'].includes(natural);
    const type = textColumns.includes(name) || (isKey && !fitsKey) ? TEXT : natural;
    const rounds = type.startsWith(PLAIN_DECIMAL) && modifier >= HEADER ? 'all' : undefined;
    return { name, type, rounds, notNull: isKey || undefined };
  });
}
