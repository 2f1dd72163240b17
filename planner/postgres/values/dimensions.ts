/** An array of several dimensions is a list of lists, so its type says how many it has. */

import { unsupported } from '../../../parser/error.ts';
import { call } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { elementType, isList, sql, unless } from '../../expressions/template.ts';

/** The number of dimensions of a type, which is 0 unless it is an array. */
export function dimensions(type: string | undefined): number {
  return isList(type) ? 1 + dimensions(elementType(type)) : 0;
}

/** The type of the elements in the last dimension. */
export function leafType(type: string): string {
  return isList(type) ? leafType(elementType(type)) : type;
}

/** All elements in one dimension, in the order in which Postgres stores them. */
export function flattened(array: Expr, type: string | undefined): Expr {
  return isList(type) && isList(elementType(type)) ? flattened(call('flatten', array), elementType(type)) : array;
}

/** Template text for the parts of $1 that lie `depth` dimensions down. */
function partsAt(depth: number): string {
  return `${'flatten('.repeat(depth - 1)}$1${')'.repeat(depth - 1)}`;
}

/** Template text that turns $1 into `[]` if it has no elements. Postgres's only empty array has no dimensions. */
export function collapsed(count: number): string {
  return `CASE WHEN len(${partsAt(count)}) = 0 THEN [] ELSE $1 END`;
}

/** Fails unless the lists of each dimension have one length. */
export function rectangular(array: Expr, count: number): Promise<Expr> {
  const faults = Array.from(
    { length: count - 1 },
    (_, i) => `list_unique(list_transform(${partsAt(i + 1)}, lambda part: coalesce(len(part), 0))) > 1`,
  );
  const message = "'multidimensional arrays must have sub-arrays with matching dimensions'";
  return sql(unless(faults.join(' OR '), 'array_subscript_error', message, collapsed(count)), array);
}

/** Template text for the length of each dimension of $1. */
export function lengthsOf(type: string | undefined): string[] {
  return Array.from({ length: dimensions(type) || 1 }, (_, i) => `len($1${'[1]'.repeat(i)})`);
}

/** A key that compares as Postgres compares arrays: by their elements in storage order, and then by their dimensions. */
export function storageOrder(array: Expr, type: string | undefined): Promise<Expr> {
  const shape = `CASE WHEN len($1) > 0 THEN [${dimensions(type)}, ${lengthsOf(type).join(', ')}] ELSE [] END`;
  return sql(`CASE WHEN $1 IS NOT NULL THEN row(${partsAt(dimensions(type))}, ${shape}) END`, array);
}

/** Refuses BETWEEN, greatest and least of multidimensional arrays, as they do not compare by `storageOrder`. */
export async function checkRankable(expr: Expr, typeOf: TypeOf): Promise<void> {
  if (expr.kind !== 'form' && expr.kind !== 'call') return;
  const name = expr.kind === 'form' ? expr.form : expr.name;
  const value = ['BETWEEN', 'greatest', 'least'].includes(name) && expr.args.find(({ kind }) => kind !== 'literal');
  if (value && dimensions(await typeOf(value)) > 1)
    throw unsupported(`${name} of arrays of several dimensions`, { hint: 'Compare them with < and >.' });
}
