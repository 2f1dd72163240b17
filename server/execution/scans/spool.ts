/** Between the two halves of a query that calls an outside function: its rows wait in a temporary table for their answers. */
import type { Query } from '../../../parser/tree/query.ts';
import type { RelationSource } from '../../../planner/relations/sources.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';

export async function answeredRows(
  transaction: Transaction,
  { input, width, callee }: Extract<RelationSource, { kind: 'called' }>,
  print: (query: Query) => string,
): Promise<string> {
  const [rows, answers] = [transaction.tempName(), transaction.tempName()];
  const kept = Array.from({ length: width }, (_, i) => `v${i}`);
  await transaction.run(`CREATE TEMP TABLE ${rows} AS FROM (${print(input)}) AS spooled(${[...kept, 'question']});
    CREATE TEMP TABLE ${answers} (question VARCHAR, answer VARCHAR)`);
  const asked = await transaction.rows(
    `SELECT question FROM ${rows} WHERE question IS NOT NULL GROUP BY 1 ORDER BY min(rowid)`,
  );
  const questions = asked.map(({ question }) => String(question));
  const results = await callee.answer(questions, transaction.signal ?? new AbortController().signal);
  await transaction.append(answers, (appender) => {
    for (const [i, question] of questions.entries()) {
      appender.appendVarchar(question);
      appender.appendVarchar(results[i] ?? 'null');
      appender.endRow();
    }
  });
  return `SELECT ${kept}, CAST(nullif(answer, 'null') AS JSON), ${rows}.rowid FROM ${rows} LEFT JOIN ${answers} USING (question)`;
}
