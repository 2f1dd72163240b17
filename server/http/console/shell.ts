/** The frame around the pages: it polls the server, and shows the page that the address names. */
import { button, type Component, fill, html, setAttributes, setText } from './dom.ts';
import { editor } from './editor.ts';
import { messageOf } from './faults.ts';
import { clock } from './format.ts';
import { logOut, ServerUnreachable } from './login.ts';
import { fullName } from './names.ts';
import { objectPage } from './object-page.ts';
import { overview } from './overview.ts';
import { type PipelineStatus, readStatus } from './pipeline.ts';
import { poll } from './poll.ts';
import { RecentSamples } from './series.ts';

const POLL_MS = 1000;
const PATIENCE_MS = 10_000;

function missing(): Component<PipelineStatus> {
  const element = html(
    'div',
    { class: 'blank' },
    html('h1', {}, 'No such object'),
    html('p', {}, 'It was dropped, or this role cannot see it. ', html('a', { href: '#/' }, 'Back to the pipeline')),
  );
  return { element, update() {} };
}

/** Aborting `signal` stops every poll and listener that the shell starts. */
export function shell(user: string, signal: AbortSignal): HTMLElement[] {
  const recent = new RecentSamples();
  const [home, sql, slot] = [overview(recent, signal), editor(signal), html('div')];
  const [toHome, toSql] = [html('a', { href: '#/' }, 'Pipeline'), html('a', { href: '#/sql' }, 'SQL')];
  const [banner, pulse] = [html('p', { class: 'banner', role: 'alert' }), html('span', { class: 'pulse' })];
  const main = html('main', { tabindex: -1 }, home.element, sql, slot);
  let status: PipelineStatus | undefined;
  let open:
    | { readonly key: string; readonly page: Component<PipelineStatus>; readonly closing: AbortController }
    | undefined;
  signal.addEventListener('abort', () => open?.closing.abort());

  /** The graph and the editor are only hidden when left, and so keep their zoom and their results. */
  const show = (): void => {
    const [, section, id = ''] = location.hash.split('/');
    const [isSql, isObject] = [section === 'sql', section === 'object'];
    const object = isObject ? status?.objects.get(id) : undefined;
    const key = isObject ? `${id} ${object && fullName(object)}` : undefined;
    if (open && open.key !== key) {
      open.closing.abort();
      open = undefined;
      fill(slot);
    }
    if (key && status && !open) {
      const closing = new AbortController();
      open = { key, closing, page: object ? objectPage(object, status, recent, closing.signal, pollNow) : missing() };
      fill(slot, open.page.element);
    }
    setAttributes(home.element, { hidden: isSql || isObject || !status });
    setAttributes(toHome, { 'aria-current': !isSql && !isObject && 'page' });
    setAttributes(toSql, { 'aria-current': isSql && 'page' });
    sql.hidden = !isSql;
    if (status && !isSql) (open?.page ?? home).update(status);
    const stalled = [...(status?.objects.values() ?? [])].filter(({ health }) => health === 'stalled').length;
    document.title = [stalled > 0 && `${stalled} stalled`, isSql ? 'SQL' : object?.name, 'Penstock']
      .filter(Boolean)
      .join(' · ');
  };

  const pollNow = poll(POLL_MS, signal, async () => {
    let trouble = '';
    try {
      status = await readStatus(AbortSignal.timeout(PATIENCE_MS));
      recent.add(status);
    } catch (error) {
      const reason =
        error instanceof ServerUnreachable ? error.message : `The pipeline cannot be read: ${messageOf(error)}.`;
      trouble = `${reason} Trying again.${status ? ` The figures are from ${clock(status.time, true)}.` : ''}`;
    }
    if (signal.aborted) return;
    setText(banner, trouble);
    setText(pulse, trouble ? 'Offline' : 'Live');
    for (const each of [main, pulse]) setAttributes(each, { 'data-away': trouble !== '' });
    show();
  });
  addEventListener(
    'hashchange',
    () => {
      show();
      scrollTo(0, 0);
      ((!sql.hidden && sql.querySelector('textarea')) || main).focus({ preventScroll: true });
    },
    { signal },
  );
  show();

  const header = html(
    'header',
    {},
    html(
      'span',
      { class: 'brand' },
      html('img', { src: 'console/icon.svg', alt: '', width: 24, height: 24 }),
      html('span', {}, 'Penstock'),
    ),
    html('nav', {}, toHome, toSql),
    pulse,
    html('span', { class: 'user', title: 'The role that is logged in' }, user),
    button('Log out', () => logOut()),
  );
  return [header, banner, main];
}
