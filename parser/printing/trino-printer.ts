/** Prints the query tree as Trino's SQL. The caller must already have rewritten whatever means something else there. */
import { present } from '../error.ts';
import type { Call, Expr, From, Join, OperatorExpr, Query, Select } from '../tree/query.ts';
import { clause, Printer, type PrintOptions } from './printer.ts';

const TYPES: Readonly<Record<string, string>> = {
  BOOLEAN: 'BOOLEAN',
  TINYINT: 'TINYINT',
  SMALLINT: 'SMALLINT',
  INTEGER: 'INTEGER',
  BIGINT: 'BIGINT',
  HUGEINT: 'DECIMAL(38,0)',
  FLOAT: 'REAL',
  DOUBLE: 'DOUBLE',
  VARCHAR: 'VARCHAR',
  JSON: 'VARCHAR',
  BLOB: 'VARBINARY',
  UUID: 'UUID',
  DATE: 'DATE',
  TIME: 'TIME(6)',
  TIMESTAMP: 'TIMESTAMP(6)',
  TIMESTAMPTZ: 'TIMESTAMP(6) WITH TIME ZONE',
};

/** The Trino type that holds the same values as a DuckDB type, if there is one. */
export function trinoType(type: string): string | undefined {
  return /^DECIMAL\(\d+,\d+\)$/.test(type) ? type : TYPES[type];
}

class TrinoPrinter extends Printer {
  override expr(expr: Expr): string {
    if (expr.kind !== 'call' || expr.name !== 'like') return super.expr(expr);
    const [value, pattern, escaper] = expr.args.map((arg) => this.expr(arg));
    return `(${value} LIKE ${pattern}${clause('ESCAPE', escaper)})`;
  }

  protected override applied(expr: Call | OperatorExpr, spell: (args: readonly string[]) => string): string {
    return super.applied({ ...expr, size: undefined }, spell);
  }

  protected override fromOf({ from }: Select): From | undefined {
    return from;
  }

  protected override source(from: Exclude<From, Join>): string {
    if (from.kind === 'function') return `UNNEST(${this.expr(present(from.call.args[0]))})`;
    return (from.kind === 'derived' && from.isLateral ? 'LATERAL ' : '') + super.source(from);
  }

  protected override paging({ limit, offset }: Query): string {
    return clause('OFFSET', this.optional(offset)) + clause('LIMIT', this.optional(limit));
  }

  protected override type(type: string): string {
    return present(trinoType(type), `a type for ${type}`);
  }
}

export function printForTrino(query: Query, options: PrintOptions): string {
  return new TrinoPrinter(options).query(query);
}
