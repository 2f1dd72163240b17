/** The server's log. Its readers may have no access to the tables, so no error reaches it with a row's values. */
import { destination, type Logger, pino } from 'pino';
import { type Condition, SqlError } from '../parser/error.ts';

/** Messages of these conditions tell of the machine, the network or a privilege. Any other may quote a row. */
const ROWLESS: readonly Condition[] = [
  'disk_full',
  'out_of_memory',
  'crash_shutdown',
  'connection_failure',
  'insufficient_privilege',
  'undefined_file',
];

/** An error whose message quotes a row, with an account of it that does not. The log gets that account, `logged`. */
export class ConfidentialError extends SqlError {
  constructor(
    error: SqlError,
    readonly logged: string,
  ) {
    super(error.condition, error.message, error.fields);
  }
}

/** The first line, without what it quotes and without the path of a URL, as either may come from a row. */
function redacted(message: string): string {
  return message
    .replace(/(?<!\w)["'].*["']/s, '"..."')
    .replace(/(:\/\/[^/\s]*\/)(.*(?=: )|.*)/s, '$1...')
    .replace(/\n.*/s, '');
}

function framesOf({ stack = '', message }: Error): string[] {
  const start = stack.indexOf(message);
  // A message that has changed since the stack was taken cannot be told from the frames.
  if (start < 0) return [];
  return (stack.slice(start + message.length).match(/^ {4}at .*/gm) ?? []).map((frame) => frame.trim());
}

function loggable(error: unknown): object {
  if (error instanceof SqlError) {
    const { code, condition, message, fields } = error;
    if (condition === 'internal_error') return { code, condition, stack: framesOf(error) };
    if (error instanceof ConfidentialError) return { code, condition, message: error.logged };
    if (!ROWLESS.includes(condition)) return { code, condition };
    return { code, condition, message: [redacted(message), fields.hint].filter(Boolean).join('. ') };
  }
  if (!(error instanceof Error)) return { type: typeof error };
  const { name, code, syscall } = error as NodeJS.ErrnoException;
  return { type: name, code, syscall, stack: framesOf(error) };
}

/** An error goes under the key `err`, beside a message of our own. */
export function openLog(level: string): Logger {
  // A log on a full disk must not take the server with it.
  const stream = destination({ dest: 2, sync: true }).on('error', () => {});
  return pino({ level, base: undefined, serializers: { err: loggable } }, stream);
}
