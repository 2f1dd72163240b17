/** The server's log. It is read by people who have no right to the tables, so no error reaches it with a row's values. */
import { destination, type Logger, pino } from 'pino';
import { type Condition, SqlError } from '../parser/error.ts';

/** Messages of these conditions tell of the machine. Any other may quote a row, and is kept for the `sys` views. */
const ROWLESS: readonly Condition[] = ['disk_full', 'out_of_memory', 'crash_shutdown'];

/** The engine quotes what it was working on, and may go on for lines. */
function unquoted(message: string): string {
  return message.replace(/["'].*["']/s, '"..."').replace(/\n.*/s, '');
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
    if (!ROWLESS.includes(condition)) return { code, condition };
    return { code, condition, message: [unquoted(message), fields.hint].filter(Boolean).join('. ') };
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
