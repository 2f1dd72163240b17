import type { Answer, Result } from './answers.ts';
import { button, type Child, fill, html, setText } from './dom.ts';
import { errorBox, faultBox } from './faults.ts';
import { counted, duration } from './format.ts';
import { highlighted } from './highlight.ts';
import { resultTable } from './result-table.ts';
import { run } from './sql.ts';

const DRAFT = 'penstock.draft';
const SAMPLE = 'SELECT kind, schema_name, name, state, health, rows_per_second, lag\nFROM sys.pipeline\nORDER BY id;';

function resultPanel(result: Result): HTMLElement {
  const { columns, rows, tag, isCut, milliseconds } = result;
  const size = `${isCut ? 'The first ' : ''}${counted(rows.length, 'row')}`;
  return html(
    'section',
    { class: 'panel result' },
    html(
      'p',
      { class: 'bar' },
      html('strong', {}, columns.length > 0 ? size : tag),
      html('span', { class: 'quiet' }, duration(milliseconds / 1000)),
    ),
    columns.length > 0 && html('div', { class: 'scroller', tabindex: 0 }, resultTable(result)),
  );
}

/** The line that holds `index`, with a caret under that character, as psql shows it. */
function pointer(script: string, index: number): HTMLElement {
  const lines = script.slice(0, index).split('\n');
  const [before = '', [after = '']] = [lines.at(-1), script.slice(index).split('\n')];
  const start = `LINE ${lines.length}: ${before.length > 60 ? `…${before.slice(-60)}` : before}`;
  return html('pre', {}, `${start}${after.slice(0, 60)}\n${start.replace(/[^\t]/gu, ' ')}^`);
}

/** `start` and `end` bound the part of the script that was run. */
function contentOf({ results, notices, error }: Answer, script: string, start: number, end: number): Child[] {
  // The server counts characters, and a string counts UTF-16 units.
  const place =
    error?.position &&
    pointer(script, start + [...script.slice(start, end)].slice(0, error.position - 1).join('').length);
  return [
    error && faultBox(error, place || undefined),
    ...notices.map((notice) => html('p', { class: 'outcome' }, notice)),
    ...results.map(resultPanel),
  ];
}

export function editor(signal: AbortSignal): HTMLElement {
  const field = html('textarea', {
    'aria-label': 'SQL',
    spellcheck: 'false',
    autocapitalize: 'none',
    autocomplete: 'off',
  });
  // The field's own text is transparent, and lies over this copy, which also sets its height.
  const copy = html('pre', { 'aria-hidden': 'true' });
  const [status, output] = [html('span', { class: 'quiet', role: 'status' }), html('div', { class: 'output' })];
  let running: AbortController | undefined;
  signal.addEventListener('abort', () => running?.abort());

  const execute = async (): Promise<void> => {
    if (running) return;
    const { value, selectionStart, selectionEnd } = field;
    const [start, end] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, value.length];
    const own = new AbortController();
    setRunning(own, 'Running…');
    try {
      const answer = await run({ sql: value.slice(start, end) }, own.signal);
      fill(output, ...contentOf(answer, value, start, end));
      setRunning(undefined, answer.error ? 'Failed' : `Ran ${counted(answer.results.length, 'statement')}`);
    } catch (error) {
      fill(output, !own.signal.aborted && errorBox(error));
      setRunning(undefined, own.signal.aborted ? 'Cancelled. What had committed stays.' : 'Failed');
    }
  };
  const go = button('Run', execute, { class: 'primary' });
  const cancel = button('Cancel', () => running?.abort(), { 'aria-disabled': 'true' });
  const setRunning = (request: AbortController | undefined, text: string): void => {
    running = request;
    go.ariaDisabled = output.ariaBusy = String(request !== undefined);
    cancel.ariaDisabled = String(request === undefined);
    setText(status, text);
  };

  const recolour = (): void => void fill(copy, highlighted(`${field.value}\n`));
  field.value = sessionStorage.getItem(DRAFT) ?? SAMPLE;
  recolour();
  field.addEventListener('input', () => {
    recolour();
    sessionStorage.setItem(DRAFT, field.value);
  });
  field.addEventListener('keydown', (event) => {
    if (event.key === 'Escape') running?.abort();
    if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    void execute();
  });
  return html(
    'div',
    { class: 'editor' },
    html('h1', {}, 'SQL editor'),
    html(
      'section',
      { class: 'panel' },
      html('div', { class: 'script' }, html('div', {}, copy, field)),
      html(
        'div',
        { class: 'bar' },
        go,
        cancel,
        status,
        html(
          'span',
          { class: 'quiet tip' },
          html('kbd', {}, 'Ctrl+Enter'),
          ' runs the selection, or all. Each run is a new session.',
        ),
      ),
    ),
    output,
  );
}
