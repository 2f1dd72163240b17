/** DuckDB's types as the Postgres types that clients know. */
import { type DuckDBStructType, type DuckDBType, DuckDBTypeId as Id } from '@duckdb/node-api';
import {
  FORMER_FREE_NUMERIC,
  JSONB,
  JSONB_FIELD,
  MAX_PRECISION,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
} from '../../parser/syntax/types.ts';

interface PostgresType {
  readonly oid: number;
  readonly arrayOid: number;
  readonly size: number;
  /** The DuckDB type of a parameter declared with this OID. Absent if its text is better left untyped. */
  readonly parameter?: string;
  readonly from: readonly Id[];
}

const TEXT: PostgresType = { oid: 25, arrayOid: 1009, size: -1, from: [] };
const JSON_TYPE: PostgresType = { oid: 114, arrayOid: 199, size: -1, parameter: 'JSON', from: [Id.STRUCT, Id.MAP] };
const JSONB_TYPE: PostgresType = { oid: 3802, arrayOid: 3807, size: -1, parameter: JSONB, from: [] };
const RECORD: PostgresType = { oid: 2249, arrayOid: 2287, size: -1, from: [] };
const TYPES: readonly PostgresType[] = [
  TEXT,
  JSON_TYPE,
  JSONB_TYPE,
  { oid: 16, arrayOid: 1000, size: 1, parameter: 'BOOLEAN', from: [Id.BOOLEAN] },
  { oid: 17, arrayOid: 1001, size: -1, parameter: 'BLOB', from: [Id.BLOB] },
  { oid: 21, arrayOid: 1005, size: 2, parameter: 'SMALLINT', from: [Id.TINYINT, Id.UTINYINT, Id.SMALLINT] },
  { oid: 23, arrayOid: 1007, size: 4, parameter: 'INTEGER', from: [Id.USMALLINT, Id.INTEGER] },
  { oid: 20, arrayOid: 1016, size: 8, parameter: 'BIGINT', from: [Id.UINTEGER, Id.BIGINT] },
  { oid: 700, arrayOid: 1021, size: 4, parameter: 'FLOAT', from: [Id.FLOAT] },
  { oid: 701, arrayOid: 1022, size: 8, parameter: 'DOUBLE', from: [Id.DOUBLE] },
  {
    oid: 1700,
    arrayOid: 1231,
    size: -1,
    parameter: PLAIN_DECIMAL,
    from: [Id.DECIMAL, Id.UBIGINT, Id.HUGEINT, Id.UHUGEINT, Id.BIGNUM],
  },
  { oid: 1082, arrayOid: 1182, size: 4, parameter: 'DATE', from: [Id.DATE] },
  { oid: 1083, arrayOid: 1183, size: 8, parameter: 'TIME', from: [Id.TIME, Id.TIME_NS] },
  { oid: 1266, arrayOid: 1270, size: 12, parameter: 'TIMETZ', from: [Id.TIME_TZ] },
  {
    oid: 1114,
    arrayOid: 1115,
    size: 8,
    parameter: 'TIMESTAMP',
    from: [Id.TIMESTAMP, Id.TIMESTAMP_S, Id.TIMESTAMP_MS, Id.TIMESTAMP_NS],
  },
  { oid: 1184, arrayOid: 1185, size: 8, parameter: 'TIMESTAMPTZ', from: [Id.TIMESTAMP_TZ] },
  { oid: 1186, arrayOid: 1187, size: 16, parameter: 'INTERVAL', from: [Id.INTERVAL] },
  { oid: 2950, arrayOid: 2951, size: 16, parameter: 'UUID', from: [Id.UUID] },
  { oid: 1562, arrayOid: 1563, size: -1, parameter: 'BIT', from: [Id.BIT] },
  // Only parameters have these types: bit, oid, varchar, bpchar and name.
  { oid: 1560, arrayOid: 1561, size: -1, parameter: 'BIT', from: [] },
  { oid: 26, arrayOid: 1028, size: 4, parameter: 'UINTEGER', from: [] },
  { ...TEXT, oid: 1043, arrayOid: 1015 },
  { ...TEXT, oid: 1042, arrayOid: 1014 },
  { ...TEXT, oid: 19, arrayOid: 1003 },
];

export function elementOf(type: DuckDBType): DuckDBType | undefined {
  return type.typeId === Id.LIST || type.typeId === Id.ARRAY ? type.valueType : undefined;
}

export function isJsonb(type: DuckDBType): boolean {
  return type.typeId === Id.STRUCT && type.entryNames[0] === JSONB_FIELD;
}

/** The type of the elements in an array's last dimension, or the type itself if it is no array. */
function leafOf(type: DuckDBType): DuckDBType {
  const element = elementOf(type);
  return element ? leafOf(element) : type;
}

/** The value of a row constructor, whose fields are named f1, f2 and so on. */
export function isRecord(type: DuckDBType): type is DuckDBStructType {
  return type.typeId === Id.STRUCT && type.entryNames.every((name, i) => name === `f${i + 1}`);
}

/** Other structs and maps, which Postgres lacks, are sent as JSON. So are lists of those. */
export function isSentAsJson(type: DuckDBType): boolean {
  const leaf = leafOf(type);
  return JSON_TYPE.from.includes(leaf.typeId) && !isJsonb(leaf) && !isRecord(leaf);
}

export function isFreeNumeric(type: DuckDBType): boolean {
  return (
    type.typeId === Id.DECIMAL &&
    type.width === MAX_PRECISION &&
    [PLAIN_NUMERIC.scale, FORMER_FREE_NUMERIC.scale].includes(type.scale)
  );
}

export function postgresType(type: DuckDBType): { oid: number; size: number; modifier: number } {
  const element = isSentAsJson(type) ? undefined : elementOf(type);
  const base = element ? leafOf(element) : type;
  const { oid, arrayOid, size } = isJsonb(base)
    ? JSONB_TYPE
    : base.alias === 'JSON' || isSentAsJson(base)
      ? JSON_TYPE
      : isRecord(base)
        ? RECORD
        : (TYPES.find((each) => each.from.includes(base.typeId)) ?? TEXT);
  const modifier = type.typeId === Id.DECIMAL && !isFreeNumeric(type) ? (type.width << 16) + type.scale + 4 : -1;
  return element ? { oid: arrayOid, size: -1, modifier } : { oid, size, modifier };
}

export const TEXT_OID = TEXT.oid;

export function parameterType(oid: number): string | undefined {
  const type = TYPES.find((each) => each.oid === oid || each.arrayOid === oid);
  return type?.arrayOid === oid ? `${type.parameter ?? 'VARCHAR'}[]` : type?.parameter;
}
