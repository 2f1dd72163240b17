import { present, unsupported } from '../../../parser/error.ts';
import { parseScript } from '../../../parser/parse.ts';
import type { Statement } from '../../../parser/tree/statement.ts';

const KINDS = [
  'query',
  'insert',
  'modify',
  'merge',
  'truncate',
  'copy',
  'unload',
  'refresh',
  'run job',
  'iceberg maintenance',
  'merge branch',
] as const;

/** Parses a task's statement. `at` is its offset in the client's text, for the positions of errors. */
export async function taskStatement(
  text: string,
  at = 0,
): Promise<Extract<Statement, { kind: (typeof KINDS)[number] }>> {
  const statement = present((await parseScript(' '.repeat(at) + text)).statements[0]);
  // A job that waited for a task could be waiting for itself.
  if (
    !KINDS.some((kind) => kind === statement.kind) ||
    (statement.kind === 'run job' && statement.objectKind === 'task')
  )
    throw unsupported('this statement in a task', {
      at,
      hint: 'A task runs SELECT, INSERT, UPDATE, DELETE, MERGE, TRUNCATE, COPY INTO, REFRESH, OPTIMIZE, VACUUM or MERGE BRANCH.',
    });
  return statement as Awaited<ReturnType<typeof taskStatement>>;
}
