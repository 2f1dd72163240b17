/** EXPLAIN of a query: the engine's operators, under the user's names for tables. Its filters, which can quote stored values, are left out. */
import { select, text } from '../../parser/tree/build.ts';
import type { Query } from '../../parser/tree/query.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import { readPhysicalTable } from '../../storage/layout/layout.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';

interface PlanOperator {
  readonly name: string;
  readonly children: readonly PlanOperator[];
  readonly extra_info: Readonly<Record<string, unknown>>;
}

export function planRows(lines: readonly string[]): Query {
  return select([{ kind: 'star' }], {
    kind: 'values',
    rows: lines.map((line) => [text(line)]),
    alias: 'plan',
    columnAliases: ['QUERY PLAN'],
  });
}

function linesOf({ name, children, extra_info: facts }: PlanOperator, catalog: Catalog, depth: number): string[] {
  const [only] = children;
  if (name.trim() === 'PROJECTION' && only) return linesOf(only, catalog, depth);
  const table = catalog.find(readPhysicalTable(String(facts.Table)));
  const words = `${facts['Join Type'] ?? ''} ${name}`
    .trim()
    .toLowerCase()
    .replaceAll('_', ' ')
    .replace(/\b\w/g, (letter) => letter.toUpperCase());
  const rows = Number(facts['Estimated Cardinality']) > 0 ? `  (rows=${facts['Estimated Cardinality']})` : '';
  const line = `${depth > 0 ? `${'      '.repeat(depth - 1)}  ->  ` : ''}${words}${table ? ` on ${catalog.fullName(table)}` : ''}${rows}`;
  return [line, ...children.flatMap((child) => linesOf(child, catalog, depth + 1))];
}

export async function explainSql(transaction: Transaction, sql: string): Promise<Query> {
  const [row] = await transaction.rows(`EXPLAIN (FORMAT json) ${sql}`);
  return planRows(
    (JSON.parse(String(row?.explain_value)) as PlanOperator[]).flatMap((root) => linesOf(root, transaction.catalog, 0)),
  );
}
