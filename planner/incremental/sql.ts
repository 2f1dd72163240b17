/** The algebra as plain SQL. DuckDB's parser is slow enough to show in a refresh, so nothing needless is written. */

import { printExpr, printOrders } from '../../parser/printing/printer.ts';
import { allOf } from '../../parser/tree/build.ts';
import { inputsOf, type NamedCall, type NamedExpr, type Rel, type RelOf, valueColumns } from './algebra.ts';

export function outputList(outputs: readonly NamedExpr[]): string {
  return outputs
    .map(({ name, expr }) => (expr.kind === 'column' && expr.path[0] === name ? name : `${printExpr(expr)} AS ${name}`))
    .join(', ');
}

function callList(calls: readonly NamedCall[]): string[] {
  return calls.map(({ name, call }) => `${printExpr(call)} AS ${name}`);
}

export function grouped(keys: readonly string[], values: readonly string[], rows: string, shown = keys): string {
  return `SELECT ${[...shown, ...values].join(', ')} FROM (${rows})${keys.length > 0 ? ` GROUP BY ${keys.join(', ')}` : ''}`;
}

function dependent(rel: RelOf<'dependent'>, left: string, other: string): string {
  const { pairing } = rel;
  if (pairing.kind === 'join')
    return `FROM (${left}) ${pairing.type} JOIN (${other}) ON ${printExpr(pairing.condition)}`;
  const values = `(SELECT ${valueColumns(rel).join(', ')} FROM (${other}))`;
  const value = pairing.operand
    ? `${printExpr(pairing.operand)} ${pairing.comparison} ANY ${values}`
    : pairing.test === 'exists'
      ? `EXISTS (${other})`
      : values;
  return `SELECT *, ${value} AS ${pairing.name} FROM (${left})`;
}

function top({ keys, orderBy, ranking, limit, name }: RelOf<'top'>, rows: string): string {
  const order = orderBy.length > 0 ? `ORDER BY ${printOrders(orderBy)}` : '';
  const partition = keys.length > 0 ? `PARTITION BY ${keys.join(', ')} ` : '';
  // A LIMIT needs only a small heap, where a window would sort everything.
  const candidates = keys.length === 0 && ranking === 'row_number' ? `FROM (${rows}) ${order} LIMIT ${limit}` : rows;
  return `SELECT *, ${ranking}() OVER (${partition}${order}) AS ${name} FROM (${candidates}) QUALIFY ${name} <= ${limit}`;
}

/** A node's rows, given a query of each input's. Its columns are in the order of `columnsOf`. */
export function nodeSql(rel: Exclude<Rel, { kind: 'scan' }>, inputs: readonly string[]): string {
  const [rows = '', second = ''] = inputs;
  switch (rel.kind) {
    case 'values':
      return `FROM (VALUES ${rel.rows.map((row) => `(${row.map((cell) => printExpr(cell)).join(', ')})`).join(', ')}) AS given(${rel.columns.join(', ')})`;
    case 'function':
      return `FROM ${printExpr(rel.call)}${rel.ordinality ? ' WITH ORDINALITY' : ''} AS given(${rel.columns.join(', ')})`;
    case 'filter':
    case 'sliding':
      return `FROM (${rows}) WHERE ${printExpr(rel.condition)}`;
    case 'project':
      return `SELECT ${outputList(rel.outputs)} FROM (${rows})`;
    case 'union':
      return inputs.map((input) => `(${input})`).join(' UNION ALL ');
    case 'join':
      return `FROM ${inputs.map((input) => `(${input})`).join(', ')} WHERE ${printExpr(allOf(rel.conditions))}`;
    case 'dependent':
      return dependent(rel, rows, second);
    case 'aggregate':
      return grouped(rel.keys, callList(rel.calls), rows);
    case 'window':
      return `SELECT *, ${callList(rel.calls).join(', ')} FROM (${rows})`;
    case 'top':
      return top(rel, rows);
  }
}

/** The SQL of a whole tree. `known` must give the rows of every scan, and may give those of any other node. */
export function treeSql(rel: Rel, known: (rel: Rel) => string | undefined): string {
  const given = known(rel);
  if (given !== undefined || rel.kind === 'scan') return given ?? '';
  return nodeSql(
    rel,
    inputsOf(rel).map((input) => treeSql(input, known)),
  );
}
