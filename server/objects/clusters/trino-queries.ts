/** Runs and explains a session's query on Trino. */

import { present, unsupported } from '../../../parser/error.ts';
import { printQuery } from '../../../parser/printing/printer.ts';
import { printForTrino } from '../../../parser/printing/trino-printer.ts';
import { signatureOf } from '../../../parser/queries/scratch-database.ts';
import { displayName } from '../../../parser/quote.ts';
import type { Query } from '../../../parser/tree/query.ts';
import type { ExplainOptions } from '../../../parser/tree/statement.ts';
import type { Binder } from '../../../planner/binder/binder.ts';
import type { TranslatedQuery } from '../../../planner/trino/relations.ts';
import { inOwnOrder, wholeQuery } from '../../../planner/trino/statements.ts';
import { refused, UNTYPED } from '../../../planner/trino/typed.ts';
import { columnById } from '../../../storage/catalog/catalog.ts';
import type { Cluster } from '../../../storage/catalog/objects.ts';
import { type HeldResult, type ResultStream, UTC } from '../../../storage/engine/engine.ts';
import { currentPosition } from '../../../storage/transactions/commit-log.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import type { SessionOptions } from '../../execution/context.ts';
import { planRows } from '../../execution/explain.ts';
import { requireForksGranted } from '../../execution/scans/granted-past.ts';
import type { TrinoClient } from './trino-client.ts';

/** The options of EXPLAIN that ask about this machine's engine. */
const LOCAL_OPTIONS = ['analyze', 'verbose', 'summary'] as const;

async function planForTrino(
  trinoClient: TrinoClient,
  transaction: Transaction,
  binder: Binder,
  query: Query,
): Promise<TranslatedQuery> {
  // An invalid query fails with the same error as it would locally.
  const columns = await binder.columnsOf(query);
  await requireForksGranted(transaction, binder.sources);
  const [row] = await transaction.rows("SELECT CAST(timezone('UTC', now()) AS VARCHAR) || '+00' AS now");
  const context = trinoClient.translationContext(transaction, String(row?.now));
  const plan = await trinoClient.translate(
    transaction.catalog,
    await wholeQuery(await inOwnOrder(query), binder.sources, context),
    context,
  );
  if (
    plan.types.length !== columns.length ||
    plan.types.some((type, i) => type !== UNTYPED && type !== columns[i]?.type)
  )
    throw refused('an expression whose type depends on its place');
  return plan;
}

export async function explainRemote(
  trinoClient: TrinoClient,
  transaction: Transaction,
  cluster: Cluster,
  binder: Binder,
  query: Query,
  options: ExplainOptions,
): Promise<Query> {
  const { catalog } = transaction;
  const option = options.format === 'json' ? 'format json' : LOCAL_OPTIONS.find((name) => options[name]);
  if (option)
    throw unsupported(`EXPLAIN with ${option.toUpperCase()} on vcluster ${cluster.name}`, {
      hint: 'Plain EXPLAIN shows the SQL that Trino would get.',
    });
  const plan = await planForTrino(trinoClient, transaction, binder, query);
  const sql = printForTrino(plan.query, {
    scan({ slot }) {
      const { tableId, columns } = present(plan.scans[slot]);
      const table = catalog.stored(tableId);
      return `SELECT ${columns.map(({ id }) => displayName(columnById(table, id).name)).join(', ')} FROM ${catalog.sqlName(table)}`;
    },
  });
  return planRows([`Trino, on vcluster ${cluster.name}`, sql]);
}

/** Each page passes through the engine, which gives its values the types that they would have had here. */
export async function readRemote(
  trinoClient: TrinoClient,
  transaction: Transaction,
  cluster: Cluster,
  binder: Binder,
  query: Query,
  onProgress: SessionOptions['onProgress'],
): Promise<ResultStream> {
  const plan = await planForTrino(trinoClient, transaction, binder, query);
  const named = await binder.columnsOf(query);
  const columns = named.map(({ type }, i) => ({ name: `c${i}`, type }));
  const { signal } = transaction;
  const readPage = (sql: string): Promise<HeldResult> => {
    const apart = transaction.beside({ signal, timeZone: UTC });
    return apart.hold(sql).finally(() => apart.end());
  };
  const { columns: shape = [] } = await signatureOf(printQuery(query));
  const rows = await trinoClient.open(transaction, cluster, plan, (table) => currentPosition(transaction, table), {
    columns,
    onProgress,
  });
  let page: HeldResult | undefined;
  return {
    columns: shape,
    async next() {
      for (;;) {
        const chunk = await page?.next();
        if (chunk) return chunk;
        page?.close();
        page = undefined;
        const sql = await rows.next();
        if (!sql) return undefined;
        page = await readPage(sql);
      }
    },
    close() {
      page?.close();
      page = undefined;
      rows.close();
      onProgress?.(undefined);
    },
  };
}
