/** The JSON and time functions that Singdata's pipes use. Their arguments are already bound. */

import { SqlError } from '../../parser/error.ts';
import { call, cast, form, number, operator, text } from '../../parser/tree/build.ts';
import type { Call, Expr } from '../../parser/tree/query.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { javaPattern } from '../expressions/time-patterns.ts';
import { textAtPath } from './values/json-paths.ts';

const MICROSECONDS: Readonly<Record<string, number>> = {
  timestamp_seconds: 1e6,
  timestamp_millis: 1e3,
  timestamp_micros: 1,
};
const PLAIN = text('yyyy-MM-dd HH:mm:ss');

function fromEpoch(count: Expr, microseconds: number, type: string | undefined): Expr {
  const exact = cast(count, type === 'BIGINT' || type === 'INTEGER' ? 'BIGINT' : 'DECIMAL(28,6)');
  return call('make_timestamp', cast(operator('*', exact, number(microseconds)), 'BIGINT'));
}

function formatted({ name, at }: Call, time: Expr, written: Expr): Expr {
  const constant = written.kind === 'cast' ? written.operand : written;
  const pattern = constant.kind === 'literal' ? javaPattern(constant.type === 'null' ? '' : constant.text) : undefined;
  if (pattern !== undefined) return call('strftime', cast(time, 'TIMESTAMP'), text(pattern));
  // While a statement is only being described, its parameters have no values yet.
  if (constant.kind === 'parameter') return cast(written, 'VARCHAR');
  throw new SqlError('invalid_parameter_value', `${name} takes a constant pattern, such as 'yyyy-MM-dd HH:mm:ss.SSS'`, {
    at,
  });
}

/** NULL for text that is not JSON, and for bytes that are not text. */
async function parsed(value: Expr, typeOf: TypeOf): Promise<Expr> {
  const operand = (await typeOf(value)) === 'BLOB' ? form('TRY', call('decode', value)) : value;
  return { kind: 'cast', operand, type: 'JSON', orNull: true };
}

/** Rewrites a call of one of Singdata's functions. Undefined for any other call. */
export async function singdataFunction(expr: Call, typeOf: TypeOf): Promise<Expr | undefined> {
  const [first, second, third] = expr.args;
  if (!first || third) return undefined;
  switch (expr.name) {
    case 'parse_json':
      return second ? undefined : parsed(first, typeOf);
    case 'get_json_object':
      return second && textAtPath(await parsed(first, typeOf), second);
    case 'timestamp_seconds':
    case 'timestamp_millis':
    case 'timestamp_micros':
      return second ? undefined : fromEpoch(first, Number(MICROSECONDS[expr.name]), await typeOf(first));
    case 'date_format':
      return second && formatted(expr, first, second);
    case 'from_unixtime':
      return formatted(expr, fromEpoch(first, 1e6, await typeOf(first)), second ?? PLAIN);
    case 'unix_timestamp':
      return second ? undefined : cast(call('floor', call('epoch', cast(first, 'TIMESTAMPTZ'))), 'BIGINT');
    default:
      return undefined;
  }
}
