/** Shows an object's history, plan, rows or rejects, one at a time. */
import type { Result } from './answers.ts';
import { button, choice, fill, html } from './dom.ts';
import { unreadable } from './faults.ts';
import { poll } from './poll.ts';
import { resultTable } from './result-table.ts';
import { resultsOf } from './sql.ts';
import type { DetailTab } from './topics.ts';

function contentOf({ none, isText }: DetailTab, result: Result | undefined): HTMLElement {
  if (!result?.rows.length) return html('p', { class: 'note' }, none);
  return isText ? html('pre', {}, result.rows.join('\n')) : resultTable(result);
}

export function tabPanel(tabs: readonly DetailTab[], signal: AbortSignal): { element: HTMLElement; reload(): void } {
  const body = html('div', { class: 'panel scroller', tabindex: 0, role: 'region' });
  let reading = new AbortController();
  let reload = (): void => {};
  signal.addEventListener('abort', () => reading.abort());

  const open = (tab: DetailTab): void => {
    reading.abort();
    reading = new AbortController();
    const own = reading.signal;
    let isDue = true;
    body.ariaLabel = tab.label;
    fill(body, html('p', { class: 'note' }, 'Reading…'));
    const wake = poll(3000, own, async () => {
      // Rows must not move while someone selects text in them.
      const selection = getSelection();
      if (!isDue && (!tab.isLive || (selection?.isCollapsed === false && body.contains(selection.anchorNode)))) return;
      isDue = false;
      const { sql, parameters } = tab;
      const content = await resultsOf({ sql, parameters }, own).then(([result]) => contentOf(tab, result), unreadable);
      if (!own.aborted && !content.isEqualNode(body.firstChild)) fill(body, content);
    });
    reload = () => {
      isDue = true;
      wake();
    };
  };

  if (tabs[0]) open(tabs[0]);
  const head = html(
    'div',
    { class: 'section-head' },
    choice('Topic', tabs, open),
    button('Reload', () => reload()),
  );
  return { element: html('section', { hidden: tabs.length === 0 }, head, body), reload: () => reload() };
}
