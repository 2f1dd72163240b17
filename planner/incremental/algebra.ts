/**
 * A dynamic table's query as a tree of relational operators. Every column has a name that is unique in the tree, and
 * expressions refer to columns by that name alone.
 */
import type { Call, Expr } from '../../parser/query.ts';

export interface Output {
  readonly name: string;
  readonly expr: Expr;
}

export type Rel =
  | {
      readonly kind: 'scan';
      readonly tableId: number;
      readonly columns: readonly { readonly id: number; readonly name: string; readonly type: string }[];
    }
  /** Rows that depend on no table. */
  | { readonly kind: 'constant'; readonly sql: string; readonly columns: readonly string[] }
  | { readonly kind: 'filter'; readonly input: Rel; readonly condition: Expr }
  /** An output may call unnest, and so turn one row into several. */
  | { readonly kind: 'project'; readonly input: Rel; readonly outputs: readonly Output[] }
  /** The inputs have the same columns. */
  | { readonly kind: 'union'; readonly inputs: readonly [Rel, ...Rel[]] }
  | { readonly kind: 'join'; readonly inputs: readonly Rel[]; readonly conditions: readonly Expr[] }
  | {
      readonly kind: 'aggregate';
      readonly input: Rel;
      readonly keys: readonly string[];
      readonly calls: readonly { readonly name: string; readonly call: Call }[];
    };

export type RelOf<K extends Rel['kind']> = Extract<Rel, { kind: K }>;

/** Thrown while planning a query that can only be refreshed in full. The message names the construct. */
export class NotIncremental extends Error {}

export function columnsOf(rel: Rel): readonly string[] {
  switch (rel.kind) {
    case 'scan':
      return rel.columns.map((column) => column.name);
    case 'constant':
      return rel.columns;
    case 'filter':
      return columnsOf(rel.input);
    case 'project':
      return rel.outputs.map((output) => output.name);
    case 'union':
      return columnsOf(rel.inputs[0]);
    case 'join':
      return rel.inputs.flatMap(columnsOf);
    case 'aggregate':
      return [...rel.keys, ...rel.calls.map((each) => each.name)];
  }
}
