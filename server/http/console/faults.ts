/** Shows what went wrong. */
import type { Fault } from './answers.ts';
import { type Child, html } from './dom.ts';

export class StatementError extends Error {
  constructor(readonly fault: Fault) {
    super(fault.message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function faultBox({ code, message, detail, hint }: Fault, place?: Child): HTMLElement {
  return html(
    'div',
    { class: 'fault', role: 'alert' },
    html('p', {}, html('strong', {}, `ERROR ${code}`), ` ${message}`),
    place,
    detail && html('p', {}, html('strong', {}, 'Detail'), ` ${detail}`),
    hint && html('p', {}, html('strong', {}, 'Hint'), ` ${hint}`),
  );
}

export function errorBox(error: unknown): HTMLElement {
  return error instanceof StatementError
    ? faultBox(error.fault)
    : html('p', { class: 'fault', role: 'alert' }, messageOf(error));
}

/** Shows why a section of a page could not be read. A missing privilege is shown as a note, not as an error. */
export function unreadable(error: unknown): HTMLElement {
  return error instanceof StatementError && error.fault.code === '42501'
    ? html('p', { class: 'note' }, `This role may not read this: ${error.message}. ${error.fault.hint ?? ''}`)
    : errorBox(error);
}
