/** The shape of `json_serialize_sql`'s output in the pinned DuckDB release. It is not a stable format. */

export interface JsonOrder {
  type: string;
  null_order: string;
  expression: JsonExpr;
}

export interface QualifiedColumn {
  table: string;
  column: string;
}

/** The fields of every class of expression; each node has those of its own `class`. */
export interface JsonExpr {
  class: string;
  type: string;
  alias: string;
  query_location?: number;
  column_names: string[];
  literal: { kind: string; text: string };
  identifier: string;
  index: number;
  children: JsonExpr[];
  child: JsonExpr;
  left: JsonExpr;
  right: JsonExpr;
  input: JsonExpr;
  lower: JsonExpr;
  upper: JsonExpr;
  case_checks: { when_expr: JsonExpr; then_expr: JsonExpr }[];
  else_expr: JsonExpr;
  type_expr: JsonExpr;
  type_name: string;
  try_cast: boolean;
  collation: string;
  lhs: JsonExpr;
  expr: JsonExpr;
  syntax_type: string;
  subquery_type: string;
  subquery: { node: JsonQuery };
  comparison_type: string;
  function_name: string;
  qualified_name: { path: string[] };
  arguments: { name: string; expression: JsonExpr }[];
  is_operator: boolean;
  distinct: boolean;
  export_state: boolean;
  filter: JsonExpr | null;
  order_bys?: { orders: JsonOrder[] };
  partitions: JsonExpr[];
  orders: JsonOrder[];
  arg_orders?: JsonOrder[];
  start: string;
  end: string;
  start_expr: JsonExpr | null;
  end_expr: JsonExpr | null;
  filter_expr: JsonExpr | null;
  ignore_nulls: boolean;
  exclude_clause: string;
  relation_name: string;
  columns: boolean;
  exclude_list: string[];
  qualified_exclude_list: QualifiedColumn[];
  replace_list: { key: string; value: JsonExpr }[];
  rename_list: { key: QualifiedColumn; value: string }[];
}

export interface JsonSample {
  sample_size: { value: number };
  is_percentage: boolean;
  method: string;
  seed: number;
}

export interface JsonFrom {
  type: string;
  alias: string;
  query_location?: number;
  sample: JsonSample | null;
  column_name_alias?: string[];
  qualified_name: { path: string[] };
  at_clause: { unit: string; expr: JsonExpr } | null;
  subquery: { node: JsonQuery };
  values: JsonExpr[][];
  function: JsonExpr;
  with_ordinality: string;
  left: JsonFrom;
  right: JsonFrom;
  condition: JsonExpr | null;
  join_type: string;
  ref_type: string;
  using_columns: string[];
  query: JsonQuery | null;
  show_type: string;
  source: JsonFrom;
  aggregates: JsonExpr[];
  unpivot_names: string[];
  pivots: {
    pivot_expressions: JsonExpr[];
    unpivot_names: string[];
    entries: { star_expr: JsonExpr | null; alias: string }[];
  }[];
  groups: string[];
  include_nulls: boolean;
}

interface JsonModifier {
  type: string;
  orders: JsonOrder[];
  limit: JsonExpr | null;
  offset: JsonExpr | null;
  limit_type: string;
  distinct_on_targets: JsonExpr[];
}

export interface JsonQuery {
  type: string;
  modifiers: JsonModifier[];
  cte_map: { map: { key: string; value: { aliases: string[]; materialized: string; query_node: JsonQuery } }[] };
  select_list: JsonExpr[];
  from_table: JsonFrom | null;
  where_clause: JsonExpr | null;
  group_expressions: JsonExpr[];
  group_sets: number[][];
  aggregate_handling: string;
  having: JsonExpr | null;
  qualify: JsonExpr | null;
  sample: JsonSample | null;
  setop_type: string;
  setop_all: boolean;
  children: JsonQuery[];
  union_all: boolean;
  left: JsonQuery;
  right: JsonQuery;
  key_targets?: JsonExpr[];
}

export type JsonResult =
  | { error: false; statements: { node: JsonQuery }[] }
  | { error: true; error_type: string; error_message: string; position?: string };
