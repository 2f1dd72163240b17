/** Gives an expression Postgres's meaning where DuckDB would give another, or none. Its parts are already bound. */

import { SqlError, unsupported } from '../../parser/error.ts';
import { decimalType, digitsOf, isDecimal, isExact, isFloat, JSONB } from '../../parser/syntax/types.ts';
import { call, cast, form } from '../../parser/tree/build.ts';
import type { Call, Expr, OperatorExpr, SpecialForm } from '../../parser/tree/query.ts';
import { isCaseResult, mapInTurn } from '../../parser/tree/walk.ts';
import { asNumber } from '../expressions/numerals.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { hasOwnType, isBlank, isList, type Rule, stringOf } from '../expressions/template.ts';
import { AGGREGATE_RULES } from './aggregates/aggregates.ts';
import {
  ARRAY_RULES,
  anyMeaning,
  arrayComparison,
  arrayOperator,
  constructed,
  element,
  quantifiedPattern,
  sliceMeaning,
} from './arrays/arrays.ts';
import { SET_RULES } from './arrays/sets.ts';
import { castMeaning, coerceLiterals, withCommonType } from './casts/casts.ts';
import { FORMAT_RULES } from './formats/formats.ts';
import { JSON_RULES, withPlainJson } from './json/json-functions.ts';
import { jsonbOperator } from './json/json-operators.ts';
import { comparedByValue } from './json/jsonb-comparisons.ts';
import { negation, numberArithmetic } from './numbers/arithmetic.ts';
import { DEGREE_RULES } from './numbers/degrees.ts';
import { comparable } from './numbers/number-comparisons.ts';
import { markedIfApproximate, NUMBER_RULES } from './numbers/numbers.ts';
import { otherOperator } from './operators.ts';
import { COMPARISON, fieldsOf, rowMeaning } from './rows.ts';
import { SHARED_FUNCTIONS } from './shared-names.ts';
import { singdataFunction } from './singdata-functions.ts';
import { PATTERN_RULES, patternOperator } from './text/patterns.ts';
import { concatenation, STRING_RULES } from './text/strings.ts';
import { overlaps, timeArithmetic } from './times/time-arithmetic.ts';
import { TIME_RULES } from './times/times.ts';
import { withCommonArguments, withCommonOperand, withCommonScale } from './values/common-types.ts';
import { ENUM_RULES, inEnumOrder } from './values/enums.ts';
import { followed, member, subscripted } from './values/json-paths.ts';

const PREFIXES = new Map([
  ['|/', 'sqrt'],
  ['||/', 'cbrt'],
]);

/** DuckDB's `greatest` and `least` compare the bytes that hold a bit string or a time with a zone. */
const choosing: Rule = async (expr, typeOf) => {
  const typed = expr.args.find(hasOwnType);
  const type = typed && (await typeOf(typed));
  const args = await withCommonType(expr.args, typeOf);
  if (type === 'BIT') return cast({ ...expr, args: args.map((arg) => cast(cast(arg, type), 'VARCHAR')) }, type);
  if (type !== 'TIMETZ') return { ...expr, args };
  return call(expr.name === 'greatest' ? 'list_max' : 'list_min', form('ARRAY', ...args.map((arg) => cast(arg, type))));
};

/** The result has the type in which the values were compared, so `nullif(n, 0.0)` does not divide as an integer. */
const nullIf: Rule = async (expr, typeOf) => {
  const args = await coerceLiterals(expr.args, typeOf);
  const [value, other] = expr.args;
  const own = value && other && stringOf(other) === undefined ? await typeOf(value) : undefined;
  const theirs = other && isExact(own) ? await typeOf(other) : undefined;
  const digits = isDecimal(theirs) && !isDecimal(own) ? digitsOf(own) : undefined;
  const type = isFloat(theirs) ? 'DOUBLE' : digits && decimalType(digits);
  return { ...expr, args: value && type ? args.with(0, cast(value, type)) : args };
};

const RULES = new Map<string, Rule>(
  Object.entries({
    ...AGGREGATE_RULES,
    ...NUMBER_RULES,
    ...DEGREE_RULES,
    ...ENUM_RULES,
    ...STRING_RULES,
    ...PATTERN_RULES,
    ...ARRAY_RULES,
    ...TIME_RULES,
    ...FORMAT_RULES,
    ...JSON_RULES,
    ...SET_RULES,
    nullif: nullIf,
    greatest: choosing,
    least: choosing,
  }),
);

async function arithmetic(expr: OperatorExpr, left: Expr, right: Expr, typeOf: TypeOf): Promise<Expr> {
  const name = expr.operator;
  const plain = { ...expr, args: expr.args.map(asNumber) };
  const ofNumbers = await numberArithmetic(plain, typeOf);
  if (ofNumbers) return ofNumbers;
  const type = name === '+' || name === '-' || name === '/' ? await typeOf(left) : undefined;
  if (name === '/') return type === 'INTERVAL' ? plain : { ...plain, operator: '//' };
  const special =
    type === JSONB
      ? await jsonbOperator(name, expr.args, typeOf)
      : await timeArithmetic(name, left, asNumber(right), type, typeOf);
  return special ?? plain;
}

/** The operators whose meaning depends on whether they are given text, arrays or jsonb. */
async function overloaded(expr: OperatorExpr, typeOf: TypeOf): Promise<Expr> {
  const { operator: name, at } = expr;
  const args = await withCommonScale(expr.args, typeOf);
  const types = await mapInTurn(args, (arg) => typeOf(arg));
  const isText = (i: number): boolean =>
    types[i] === 'VARCHAR' && args.slice(i, i + 1).some((arg) => stringOf(arg) === undefined && !isBlank(arg));
  if (types.some(isList) && !/^[?#]/.test(name)) return (await arrayOperator(name, args, types)) ?? expr;
  if (types.includes(JSONB) && !(name === '||' && (isText(0) || isText(1))))
    return (await jsonbOperator(name, args, typeOf)) ?? expr;
  if (/^[?#]/.test(name) || (types.includes('JSON') && name !== '||'))
    throw new SqlError('undefined_function', `the operator ${name} takes jsonb`, {
      at,
      hint: 'Cast its left side with ::jsonb.',
    });
  return name === '||' ? concatenation(args, types) : expr;
}

async function operatorMeaning(expr: OperatorExpr, typeOf: TypeOf): Promise<Expr> {
  const { operator: name, args } = expr;
  const [left, right] = args;
  const prefix = PREFIXES.get(name);
  if (prefix) return call(prefix, ...args);
  if (!left || !right) return name === '-' ? negation(expr) : otherOperator(expr, typeOf);
  const [leftFields, rightFields] = args.map(fieldsOf);
  if (leftFields && rightFields && name === 'OVERLAPS') return overlaps([leftFields, rightFields], typeOf);
  if (COMPARISON.test(name)) {
    const sides = await coerceLiterals(/^[<>]=?$/.test(name) ? await inEnumOrder(args, typeOf) : args, typeOf);
    return (await arrayComparison(name, sides, typeOf)) ?? { ...expr, args: await comparable(sides, typeOf) };
  }
  if (['+', '-', '*', '/', '%', '^'].includes(name)) return arithmetic(expr, left, right, typeOf);
  if (['||', '@>', '<@', '&&', '?', '?|', '?&', '#-'].includes(name)) return overloaded(expr, typeOf);
  if (name === '->' || name === '->>') return member(left, await typeOf(left), right, name === '->>', typeOf);
  if (name === '#>' || name === '#>>') return followed(left, await typeOf(left), right, name === '#>>');
  if (name === '#') return call('xor', left, right);
  return (
    (await quantifiedPattern(name, left, right)) ??
    (await patternOperator(name, left, right)) ??
    otherOperator(expr, typeOf)
  );
}

async function formMeaning(expr: SpecialForm, typeOf: TypeOf): Promise<Expr> {
  const [first, second] = expr.args;
  switch (expr.form) {
    case 'IN':
    case 'BETWEEN': {
      const args = await coerceLiterals(expr.form === 'IN' ? expr.args : await inEnumOrder(expr.args, typeOf), typeOf);
      // Postgres brings a list of several values to its operand's type.
      return { ...expr, args: expr.form === 'IN' && args.length > 2 ? args : await comparable(args, typeOf) };
    }
    case 'COALESCE':
      return { ...expr, args: await withCommonType(expr.args, typeOf) };
    case 'ARRAY':
      return constructed(await withCommonType(expr.args, typeOf), typeOf);
    case 'GROUPING':
      return cast(expr, 'INTEGER');
    case 'CASE': {
      const written = expr.args.filter((_, i) => isCaseResult(i, expr.args));
      const results = [...(await withCommonType(written, typeOf))];
      return form('CASE', ...expr.args.map((arg, i) => (isCaseResult(i, expr.args) ? (results.shift() ?? arg) : arg)));
    }
    case 'SUBSCRIPT': {
      const type = first && (await typeOf(first));
      if (!first || !second) return expr;
      if (type === JSONB || type === 'JSON') return subscripted(first, type, second, typeOf);
      return isList(type) ? element(first, second) : expr;
    }
    case 'SLICE':
      return sliceMeaning(expr, typeOf);
    default:
      return expr;
  }
}

async function callMeaning(expr: Call, typeOf: TypeOf): Promise<Expr> {
  const rule = RULES.get(expr.name);
  if (!rule && SHARED_FUNCTIONS.has(expr.name)) throw unsupported(`the function ${expr.name}`, { at: expr.at });
  const ours = await rule?.(expr, typeOf);
  if (ours) return ours;
  const plain = await withPlainJson(expr, typeOf);
  return (await singdataFunction(plain, typeOf)) ?? plain;
}

export async function postgresMeaning(bound: Expr, typeOf: TypeOf): Promise<Expr> {
  const expr = bound.kind === 'subquery' ? bound : await comparedByValue(bound, typeOf);
  const ofRows = await rowMeaning(expr, typeOf);
  if (ofRows) return ofRows;
  switch (expr.kind) {
    case 'operator':
      return operatorMeaning(expr, typeOf);
    case 'cast':
      return castMeaning(expr, typeOf);
    case 'call':
      return markedIfApproximate(expr, await callMeaning(await withCommonArguments(expr, typeOf), typeOf), typeOf);
    case 'form':
      return formMeaning(expr, typeOf);
    case 'subquery': {
      const any = await comparedByValue(await anyMeaning(expr, typeOf), typeOf);
      return any.kind === 'subquery' ? withCommonOperand(any, typeOf) : any;
    }
    default:
      return expr;
  }
}

/** Whether Penstock gives a function of this name a meaning of its own. */
export function isRewritten(name: string): boolean {
  return RULES.has(name);
}
