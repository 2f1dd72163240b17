/**
 * A dynamic table's query as a tree of relational operators. Expressions refer to columns by unqualified names, which
 * are unique among the columns in scope. Inside a subquery they may name columns of the query around it.
 */
import type { Call, Expr, Order } from '../../parser/tree/query.ts';
import { childrenOf } from '../../parser/tree/walk.ts';

export interface NamedExpr {
  readonly name: string;
  readonly expr: Expr;
}

export interface NamedCall {
  readonly name: string;
  readonly call: Call;
}

interface ScanColumn {
  readonly id: number;
  readonly name: string;
  readonly type: string;
}

/** How a dependent join combines each left row with the rows on the right. */
export type JoinOrSubquery =
  | {
      readonly kind: 'join';
      readonly type: 'INNER' | 'LEFT' | 'FULL' | 'SEMI' | 'ANTI' | 'ASOF' | 'ASOF LEFT';
      readonly condition: Expr;
    }
  /** The value of a subquery, as a new column. */
  | {
      readonly kind: 'value';
      readonly name: string;
      readonly test: 'scalar' | 'exists' | 'any';
      readonly operand?: Expr;
      readonly comparison?: string;
    };

export type Rel =
  | {
      readonly kind: 'scan';
      readonly tableId: number;
      readonly columns: readonly ScanColumn[];
      /** The names of its primary key's columns. */
      readonly key?: readonly string[];
    }
  | { readonly kind: 'values'; readonly rows: readonly (readonly Expr[])[]; readonly columns: readonly string[] }
  | {
      readonly kind: 'function';
      readonly call: Call;
      readonly ordinality: boolean;
      readonly columns: readonly string[];
    }
  | { readonly kind: 'filter'; readonly input: Rel; readonly condition: Expr }
  /** A filter that reads the clock. */
  | { readonly kind: 'sliding'; readonly input: Rel; readonly condition: Expr }
  /** An output may call unnest, and so turn one row into several. */
  | { readonly kind: 'project'; readonly input: Rel; readonly outputs: readonly NamedExpr[] }
  /** The inputs have the same columns, in the same order. */
  | { readonly kind: 'union'; readonly inputs: readonly Rel[] }
  | { readonly kind: 'join'; readonly inputs: readonly Rel[]; readonly conditions: readonly Expr[] }
  /** Outer, semi, anti and lateral joins, and subqueries. Unless the join is FULL, `right` may name columns of `input`. */
  | { readonly kind: 'dependent'; readonly input: Rel; readonly right: Rel; readonly pairing: JoinOrSubquery }
  | {
      readonly kind: 'aggregate';
      readonly input: Rel;
      readonly keys: readonly string[];
      readonly calls: readonly NamedCall[];
      /** A boolean column that a call reads. If equal keys print differently, a row where it is true gives the key. */
      readonly preferred?: string;
    }
  /** Every call is partitioned by `keys`. */
  | {
      readonly kind: 'window';
      readonly input: Rel;
      readonly keys: readonly string[];
      readonly calls: readonly NamedCall[];
    }
  /** The rows of each partition that rank at most `limit`, with their rank as the column `name`. */
  | {
      readonly kind: 'top';
      readonly input: Rel;
      readonly keys: readonly string[];
      readonly orderBy: readonly Order[];
      readonly ranking: string;
      readonly limit: number;
      readonly name: string;
    };

export type RelOf<K extends Rel['kind']> = Extract<Rel, { kind: K }>;

/** Thrown while planning a query that can only be refreshed in full. The message names the construct. */
export class NotIncremental extends Error {}

export function inputsOf(rel: Rel): readonly Rel[] {
  if (rel.kind === 'dependent') return [rel.input, rel.right];
  return 'inputs' in rel ? rel.inputs : 'input' in rel ? [rel.input] : [];
}

export function mapInputs(rel: Rel, change: (input: Rel) => Rel): Rel {
  if (rel.kind === 'dependent') return { ...rel, input: change(rel.input), right: change(rel.right) };
  if ('inputs' in rel) return { ...rel, inputs: rel.inputs.map(change) };
  return 'input' in rel ? { ...rel, input: change(rel.input) } : rel;
}

/** Computes a property once for each node, since every node above it asks again. */
export function cached<T>(compute: (rel: Rel) => T): (rel: Rel) => T {
  const known = new WeakMap<Rel, T>();
  return (rel) => {
    const value = known.get(rel) ?? compute(rel);
    known.set(rel, value);
    return value;
  };
}

export const columnsOf: (rel: Rel) => readonly string[] = cached((rel) => {
  const named = (items: readonly { readonly name: string }[]): string[] => items.map((item) => item.name);
  switch (rel.kind) {
    case 'scan':
      return named(rel.columns);
    case 'values':
    case 'function':
      return rel.columns;
    case 'filter':
    case 'sliding':
      return columnsOf(rel.input);
    case 'project':
      return named(rel.outputs);
    case 'union':
      return rel.inputs.slice(0, 1).flatMap(columnsOf);
    case 'join':
      return rel.inputs.flatMap(columnsOf);
    case 'dependent': {
      const { pairing } = rel;
      if (pairing.kind === 'value') return [...columnsOf(rel.input), pairing.name];
      return pairing.type === 'SEMI' || pairing.type === 'ANTI'
        ? columnsOf(rel.input)
        : inputsOf(rel).flatMap(columnsOf);
    }
    case 'aggregate':
      return [...rel.keys, ...named(rel.calls)];
    case 'window':
      return [...columnsOf(rel.input), ...named(rel.calls)];
    case 'top':
      return [...columnsOf(rel.input), rel.name];
  }
});

/** The node's own expressions, not those of its inputs. */
export function expressionsOf(rel: Rel): readonly Expr[] {
  switch (rel.kind) {
    case 'scan':
    case 'union':
      return [];
    case 'values':
      return rel.rows.flat();
    case 'function':
      return [rel.call];
    case 'filter':
    case 'sliding':
      return [rel.condition];
    case 'project':
      return rel.outputs.map((output) => output.expr);
    case 'join':
      return rel.conditions;
    case 'dependent':
      return rel.pairing.kind === 'join' ? [rel.pairing.condition] : rel.pairing.operand ? [rel.pairing.operand] : [];
    case 'aggregate':
    case 'window':
      return rel.calls.map((each) => each.call);
    case 'top':
      return rel.orderBy.map((order) => order.expr);
  }
}

export function namesIn(expr: Expr): string[] {
  if (expr.kind === 'column') return expr.path.slice(0, 1);
  const names = childrenOf(expr).flatMap(namesIn);
  return expr.kind === 'lambda' ? names.filter((name) => !expr.parameters.includes(name)) : names;
}

export function readsOnly(expr: Expr, columns: readonly string[]): boolean {
  return namesIn(expr).every((name) => columns.includes(name));
}

/** The columns that the node itself reads, from its inputs or from outside. */
export function namesUsedBy(rel: Rel): string[] {
  return [...expressionsOf(rel).flatMap(namesIn), ...('keys' in rel ? rel.keys : [])];
}

/** The columns of an enclosing query that the tree reads. */
export const outerNames: (rel: Rel) => readonly string[] = cached((rel) => {
  const inputs = inputsOf(rel);
  const own = new Set(inputs.flatMap(columnsOf));
  const fromInputs =
    rel.kind === 'dependent'
      ? [...outerNames(rel.input), ...outerNames(rel.right).filter((name) => !own.has(name))]
      : inputs.flatMap(outerNames);
  return [...new Set([...fromInputs, ...namesUsedBy(rel).filter((name) => !own.has(name))])];
});

export function isCorrelated(rel: Rel): boolean {
  return outerNames(rel).length > 0;
}

export function allNodes(rel: Rel): Rel[] {
  return [rel, ...inputsOf(rel).flatMap(allNodes)];
}

/** The columns that a subquery's value is made of: one, or as many as the row that it is compared with. */
export function valueColumns({ right, pairing }: RelOf<'dependent'>): readonly string[] {
  const operand = pairing.kind === 'value' ? pairing.operand : undefined;
  return columnsOf(right).slice(0, operand?.kind === 'call' && operand.name === 'row' ? operand.args.length : 1);
}
