/** The name that Postgres gives a result column that has no alias. */

import { JSONB, readType } from '../../parser/syntax/types.ts';
import type { Expr, Query } from '../../parser/tree/query.ts';
import { contains } from '../../parser/tree/walk.ts';

const FUNCTIONS: Readonly<Record<string, string>> = {
  count_star: 'count',
  ...Object.fromEntries(
    ['years', 'months', 'days', 'hours', 'minutes', 'seconds'].map((unit) => [`to_${unit}`, 'interval']),
  ),
  list_value: 'array',
  trim: 'btrim',
  like_escape: '?column?',
  ilike_escape: '?column?',
  similar_to: '?column?',
  quantile_cont: 'percentile_cont',
  quantile_disc: 'percentile_disc',
};
const TYPES: Readonly<Record<string, string>> = {
  BOOLEAN: 'bool',
  SMALLINT: 'int2',
  INTEGER: 'int4',
  BIGINT: 'int8',
  FLOAT: 'float4',
  DOUBLE: 'float8',
  DECIMAL: 'numeric',
  VARCHAR: 'text',
  BLOB: 'bytea',
  TIMESTAMP_S: 'timestamp',
  TIMESTAMP_MS: 'timestamp',
  [JSONB]: 'jsonb',
};

function typeName(text: string): string {
  let type = readType(text);
  while (type.kind === 'list') type = type.element;
  if (type.kind !== 'scalar') return type.kind;
  if (type.isPadded) return 'bpchar';
  return type.name === 'VARCHAR' && type.modifiers.length > 0
    ? 'varchar'
    : (TYPES[type.name] ?? type.name.toLowerCase());
}

function firstName(query: Query | undefined): string | undefined {
  if (query?.kind !== 'select') return query && firstName(query.inputs[0]);
  const [item] = query.items;
  // The grammar turns ARRAY(query) into a CASE over an aggregate of the query's first column.
  if (item && item.expr.kind === 'form' && contains(item.expr, (part) => part.kind === 'position')) return 'array';
  return item && (item.alias ?? columnNameOf(item.expr));
}

/** The expression's own name, which an enclosing cast or CASE keeps. Undefined if it has only a fallback name. */
function strongName(expr: Expr | undefined): string | undefined {
  switch (expr?.kind) {
    case 'column':
      return expr.path.at(-1);
    case 'star':
      return expr.relation;
    case 'call':
      return Object.hasOwn(FUNCTIONS, expr.name) ? FUNCTIONS[expr.name] : expr.name;
    case 'operator':
      return expr.operator === 'OVERLAPS' ? 'overlaps' : undefined;
    case 'cast':
    case 'collate':
      return strongName(expr.operand);
    case 'subquery':
      return expr.test === 'exists' ? 'exists' : expr.test === 'scalar' ? firstName(expr.query) : undefined;
    case 'form': {
      const last = expr.args.at(-1);
      if (expr.form === 'SUBSCRIPT' || expr.form === 'SLICE') return expr.args[0] && columnNameOf(expr.args[0]);
      if (expr.form === 'FIELD' && last?.kind === 'literal') return last.text;
      if (expr.form === 'CASE') return strongName(last);
      return ['COALESCE', 'ARRAY', 'GROUPING', 'TRY'].includes(expr.form) ? expr.form.toLowerCase() : undefined;
    }
    default:
      return undefined;
  }
}

export function columnNameOf(expr: Expr): string {
  const weak =
    expr.kind === 'cast' ? typeName(expr.type) : expr.kind === 'form' && expr.form === 'CASE' ? 'case' : '?column?';
  return strongName(expr) ?? weak;
}
