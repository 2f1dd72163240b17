/** The summary above the graph: overall health, the server's figures, and each object in trouble with its cause. */
import { healthIcon, kindIcon } from './badges.ts';
import { type Component, fill, html, keyedList, setAttributes, setText } from './dom.ts';
import { figures } from './figures.ts';
import { bytes, counted, duration, rate } from './format.ts';
import { fullName } from './names.ts';
import { addressOf, backlogOf, type Health, inputsOf, type PipelineObject, type PipelineStatus } from './pipeline.ts';

const WORST_FIRST: readonly Health[] = ['stalled', 'warning', 'late', 'paused'];

/** Builds the list item for an object that is stalled, has warnings, or is paused while input waits. */
function trouble({ kind }: PipelineObject): Component<PipelineObject> {
  const [name, cause, lag] = [html('a'), html('span', { class: 'why' }), html('span', { class: 'quiet' })];
  return {
    element: html('li', {}, kindIcon(kind), name, cause, lag),
    update(object) {
      setAttributes(name, { href: addressOf(object) });
      setText(name, fullName(object));
      const warnings = object.warnings && object.health !== 'stalled' ? `${counted(object.warnings, 'warning')}: ` : '';
      setText(cause, object.cause ? warnings + object.cause : object.health === 'paused' ? 'Paused' : warnings);
      const waiting = object.health === 'paused' && backlogOf(object);
      setText(lag, [waiting, object.lag && `${duration(object.lag)} behind`].filter(Boolean).join(', '));
    },
  };
}

export function summary(): Component<PipelineStatus> {
  const mark = html('span', { class: 'mark' });
  const verdict = html('h1', { 'aria-live': 'polite' });
  const about = html('p', { class: 'quiet' });
  const [facts, stalls] = [figures(), html('ul', { class: 'stalls', 'aria-label': 'Stalled objects' })];
  const warned = html('ul', { class: 'stalls mild', 'aria-label': 'Warnings' });
  const showStalls = keyedList<PipelineObject>(stalls, ({ id }) => id, trouble);
  const showWarned = keyedList<PipelineObject>(warned, ({ id }) => id, trouble);
  return {
    element: html(
      'div',
      { class: 'summary' },
      html('div', { class: 'heading' }, mark, html('div', { class: 'title' }, verdict, about), facts.element),
      stalls,
      warned,
    ),
    update({ objects, server, time }) {
      const all = [...objects.values()];
      const having = (health: Health): PipelineObject[] => all.filter((each) => each.health === health);
      const troubles = WORST_FIRST.filter((health) => having(health).length > 0);
      const [worst = 'ok'] = troubles;
      if (mark.dataset.health !== worst) fill(setAttributes(mark, { 'data-health': worst }), healthIcon(worst));
      const told = troubles.map(
        (health) => `${having(health).length} ${health === 'warning' ? 'with warnings' : health}`,
      );
      setText(verdict, told.join(', ') || 'All is well');
      setText(
        about,
        `${counted(all.length, 'object')} · Penstock ${server.release}, up ${duration(time - Number(server.started))}`,
      );
      facts.update([
        ['Loading', rate(all.reduce((sum, { kind, rate = 0 }) => sum + (kind === 'pipe' ? rate : 0), 0))],
        // A stream that nobody reads is no delay in the pipeline.
        [
          'Longest lag',
          duration(all.reduce((most, { kind, lag = 0 }) => Math.max(most, kind === 'stream' ? 0 : lag), 0)),
        ],
        ['Memory', bytes(Number(server.memory_bytes))],
        ['Database', bytes(Number(server.database_bytes))],
        ['Disk free', bytes(Number(server.disk_free_bytes))],
      ]);
      // An object that is fed by a stalled one has probably stalled because of it, so it is listed later.
      const isVictim = (object: PipelineObject): number =>
        Number(inputsOf(object, objects).some(({ health }) => health === 'stalled'));
      showStalls(having('stalled').toSorted((a, b) => isVictim(a) - isVictim(b)));
      const held = having('paused').filter((each) => each.warnings || (each.kind === 'pipe' && backlogOf(each)));
      showWarned([...having('warning'), ...held]);
    },
  };
}
