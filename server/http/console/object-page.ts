/** The page of one object. */
import { actionBar, actionsOf } from './actions.ts';
import { chip, healthIcon, kindIcon, stateBadge } from './badges.ts';
import { charts } from './charts.ts';
import { type Component, fill, html, keyedList, setText } from './dom.ts';
import { unreadable } from './faults.ts';
import { figures } from './figures.ts';
import { count, duration, rate, words } from './format.ts';
import { highlighted, withBodyApart } from './highlight.ts';
import { inputsOf, outputsIn, type PipelineObject, type PipelineStatus } from './pipeline.ts';
import { poll } from './poll.ts';
import type { RecentSamples } from './series.ts';
import { rowsOf, type TextRow } from './sql.ts';
import { tabPanel } from './topic-panel.ts';
import { definitionOf, detailsOf, tabsOf } from './topics.ts';

function neighbours(label: string): Component<readonly PipelineObject[]> {
  const chips = html('div', { class: 'chips' });
  const element = html('div', { class: 'neighbours' }, html('span', { class: 'quiet' }, label), chips);
  const show = keyedList<PipelineObject>(chips, ({ id }) => id, chip);
  return {
    element,
    update(objects) {
      element.hidden = objects.length === 0;
      show(objects);
    },
  };
}

/** Builds the panels with an object's definition and details. */
function description(object: PipelineObject, signal: AbortSignal, onDetails: (details: TextRow) => void): HTMLElement {
  const [definition, text, details, problem] = [definitionOf(object), html('pre'), figures('details'), html('div')];
  poll(5000, signal, async () => {
    try {
      const [[row = {}], [{ statement = '' } = {}]] = await Promise.all([
        rowsOf(detailsOf(object), signal),
        definition ? rowsOf(definition, signal) : [],
      ]);
      const sql = withBodyApart(statement);
      if (text.textContent !== sql) fill(text, highlighted(sql));
      details.update(Object.entries(row).map(([name, value]) => [words(name), value]));
      fill(problem);
      onDetails(row);
    } catch (error) {
      fill(problem, unreadable(error));
    }
  });
  const panel = (title: string, content: Element): HTMLElement =>
    html('section', { class: 'panel', 'aria-label': title }, html('h2', {}, title), content);
  return html(
    'div',
    {},
    problem,
    html('div', { class: 'description' }, definition && panel('Definition', text), panel('Details', details.element)),
  );
}

/** The page is bound to the object's name, so a rename needs a new page. `onChange` asks for a poll at once. */
export function objectPage(
  first: PipelineObject,
  status: PipelineStatus,
  recent: RecentSamples,
  signal: AbortSignal,
  onChange: () => void,
): Component<PipelineStatus> {
  const [state, facts, above, below] = [stateBadge(), figures(), neighbours('Fed by'), neighbours('Feeds')];
  const [why, outcome] = [html('span'), html('div', { role: 'status' })];
  const sign = html('span');
  const cause = html('p', { class: 'fault stall' }, sign, why);
  const activity = first.rate === undefined ? undefined : charts(first, recent, signal);
  const tabs = tabPanel(tabsOf(first, inputsOf(first, status.objects)[0]), signal);
  const actions = actionBar(outcome, () => {
    tabs.reload();
    onChange();
  });
  let hasDirectory = false;
  const element = html(
    'div',
    { class: 'object' },
    html(
      'div',
      { class: 'heading' },
      kindIcon(first.kind),
      html(
        'div',
        { class: 'title' },
        html('h1', {}, first.name),
        html('p', { class: 'quiet' }, `${words(first.kind)}${first.schema ? ` in ${first.schema}` : ''}`),
      ),
      state.element,
      facts.element,
      actions.element,
    ),
    cause,
    outcome,
    html('div', { class: 'lineage' }, above.element, below.element),
    activity?.element,
    description(first, signal, ({ directory }) => {
      if (directory !== undefined && !hasDirectory) onChange();
      hasDirectory = directory !== undefined;
    }),
    tabs.element,
  );
  return {
    element,
    update({ objects }) {
      const object = objects.get(first.id) ?? first;
      const inputs = inputsOf(object, objects);
      const known = (value: number | undefined, format: (value: number) => string): string | undefined =>
        value === undefined ? undefined : format(value);
      state.update(object);
      facts.update([
        ['Rate', known(object.rate, rate)],
        ['Lag', known(object.lag, duration)],
        ['Rows waiting', known(object.backlog, count)],
        ['Files waiting', known(object.backlogFiles, count)],
      ]);
      actions.update(actionsOf(object, inputs[0], hasDirectory));
      cause.hidden = !object.cause;
      cause.classList.toggle('mild', object.health !== 'stalled');
      fill(sign, healthIcon(object.health === 'stalled' ? 'stalled' : 'warning'));
      setText(why, object.cause ?? '');
      above.update(inputs);
      below.update(outputsIn(objects).get(object.id) ?? []);
      activity?.update(object);
    },
  };
}
