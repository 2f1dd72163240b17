/** DuckDB's errors for an overflow have no position. This finds the expressions of a statement that can have raised one. */
import { failedWith, SqlError } from '../../parser/error.ts';
import { printExpr } from '../../parser/printing/printer.ts';
import { displayType, isDecimal, MAX_PRECISION } from '../../parser/syntax/types.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { contains, mapInTurn } from '../../parser/tree/walk.ts';

/** An expression that computes a number, as the user wrote it. */
export interface Computation {
  readonly written: Expr;
  readonly type: () => Promise<string | undefined>;
}

const OVERFLOW =
  /^Overflow (?:in|on) (?:HUGEINT )?(\w+)(?: of (?:(INT\d+)|DECIMAL\((\d+)))?|^Casting value .* is out of range/;
/** Maps DuckDB's name for an operation to the operators and functions that can cause it. */
const CAUSES: Readonly<Record<string, readonly string[]>> = {
  addition: ['+', 'sum', 'avg'],
  SUM: ['sum', 'avg'],
  subtraction: ['-'],
  subtract: ['-'],
  negation: ['-'],
  multiplication: ['*', '^', 'power', 'pow'],
  division: ['/'],
};
/** The operations that are computed in several steps, any of which can overflow. */
const ROUTINES = ['*', '/', '%', '^', 'power', 'pow', 'avg', 'div', 'mod'];
const NAMES = new Set([...Object.values(CAUSES).flat(), ...ROUTINES]);
const INTEGERS: Readonly<Record<string, string>> = { INT16: 'SMALLINT', INT32: 'INTEGER', INT64: 'BIGINT' };
const MAX_NAMED = 3;
const MAX_LENGTH = 100;

function nameOf(expr: Expr): string {
  return expr.kind === 'operator' ? expr.operator : expr.kind === 'call' ? expr.name : '';
}

export function isComputation(expr: Expr): boolean {
  return (
    NAMES.has(nameOf(expr)) ||
    (expr.kind === 'cast' && isDecimal(expr.type) && !expr.column && expr.operand.kind !== 'literal')
  );
}

function label(expr: Expr): string {
  const printed = printExpr(expr)
    .replace(/"([a-z_][a-z\d_]*)"/g, '$1')
    .replace(/DECIMAL\(\d+,\d+\)/g, displayType);
  const text = expr.kind === 'operator' ? printed.slice(1, -1) : printed;
  return text.length > MAX_LENGTH ? `${text.slice(0, MAX_LENGTH)}...` : text;
}

/** If `error` is an overflow, gives an error that names the expression at fault. Otherwise gives `error` itself. */
export async function namedOverflow(error: unknown, computations: readonly Computation[]): Promise<unknown> {
  const match = failedWith(error, 'numeric_value_out_of_range') ? OVERFLOW.exec(error.message) : null;
  if (!match) return error;
  const [, operation, width = '', precision = MAX_PRECISION] = match;
  const integer = INTEGERS[width];
  const mayRaise = (written: Expr, type = ''): boolean => {
    const isDirect = operation ? CAUSES[operation]?.includes(nameOf(written)) : true;
    if (integer) return isDirect === true && type === integer;
    if (written.kind === 'cast') return !operation;
    if (operation === 'SUM') return isDirect === true;
    return (isDirect || ROUTINES.includes(nameOf(written))) && type.startsWith(`DECIMAL(${precision},`);
  };
  const typed = await mapInTurn(computations, async ({ written, type }) => ({ written, type: await type() }));
  const suspects = typed.filter(({ written, type }) => mayRaise(written, type));
  const outermost = suspects.filter(
    ({ written }) =>
      !suspects.some((other) => other.written !== written && contains(other.written, (part) => part === written)),
  );
  const [first] = outermost;
  if (!first) return error;
  const labels = [...new Set(outermost.map(({ written }) => label(written)))];
  const named = [...labels.slice(0, MAX_NAMED), ...(labels.length > MAX_NAMED ? ['another expression'] : [])];
  return new SqlError(
    'numeric_value_out_of_range',
    `${integer ? displayType(integer) : 'numeric'} out of range in ${named.join(' or ')}`,
    {
      at: labels.length === 1 && 'at' in first.written ? first.written.at : undefined,
      hint: integer
        ? `Cast an operand to ${integer === 'BIGINT' ? 'numeric' : 'bigint'}.`
        : `A numeric has ${MAX_PRECISION} digits, its decimals included. Cast the operands to fewer decimals, or to double precision.`,
    },
  );
}

/** A handler that throws an error again, with its expression named if it is an overflow. */
export function namingOverflow(computations: readonly Computation[]): (error: unknown) => Promise<never> {
  return async (error) => Promise.reject(await namedOverflow(error, computations));
}
