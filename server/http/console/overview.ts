/** The first page: the summary, the graph with its filter, and the objects that are in no pipeline. */
import { chip } from './badges.ts';
import { type Component, html, keyedList, setAttributes, setText } from './dom.ts';
import { graph } from './graph.ts';
import { fullName } from './names.ts';
import { inputsOf, type ObjectsById, outputsIn, type PipelineObject, type PipelineStatus, reach } from './pipeline.ts';
import { poll } from './poll.ts';
import { lineOf, type MetricSample, RECENT_SECONDS, type RecentSamples, readTrends } from './series.ts';
import { summary } from './summary.ts';

/** Returns the matches that are in a pipeline, with all that is upstream and downstream; then the other matches. */
function divide(objects: ObjectsById, matches: readonly PipelineObject[]): [ObjectsById, PipelineObject[]] {
  const outputs = outputsIn(objects);
  const isJoined = ({ id, inputs }: PipelineObject): boolean => inputs.length > 0 || outputs.has(id);
  const joined = matches.filter(isJoined);
  const above = reach(joined, (each) => inputsOf(each, objects));
  const below = reach(joined, ({ id }) => outputs.get(id) ?? []);
  return [
    new Map([...objects].filter(([, each]) => above.has(each) || below.has(each))),
    matches.filter((each) => !isJoined(each)),
  ];
}

function firstSteps(): HTMLElement {
  return html(
    'div',
    { class: 'blank' },
    html('h2', {}, 'No pipeline yet'),
    html('p', {}, 'Pipes, dynamic tables, streams, tasks and sinks appear here as soon as this role can see them.'),
    html(
      'p',
      {},
      'Create one in the ',
      html('a', { href: '#/sql' }, 'SQL editor'),
      ', or start the server with ',
      html('code', {}, '--demo'),
      ' for a sample.',
    ),
  );
}

export function overview(recent: RecentSamples, signal: AbortSignal): Component<PipelineStatus> {
  const [head, drawn, empty] = [summary(), graph(), firstSteps()];
  const search = html('input', { type: 'search', placeholder: 'Filter by name', 'aria-label': 'Filter by name' });
  const schemas = html('select', { 'aria-label': 'Schema' });
  const unmatched = html('p', { class: 'blank' }, 'No pipeline matches the filter.');
  const [chips, loneTitle] = [html('div', { class: 'chips' }), html('h2')];
  const lone = html('section', { class: 'lone' }, loneTitle, chips);
  const element = html(
    'div',
    { class: 'overview' },
    head.element,
    html(
      'section',
      { class: 'panel graph' },
      html('div', { class: 'bar' }, search, schemas, drawn.viewport.controls),
      drawn.viewport.element,
      empty,
      unmatched,
    ),
    lone,
  );
  const showChips = keyedList<PipelineObject>(chips, ({ id }) => id, chip);
  const showSchemas = keyedList<string>(
    schemas,
    (name) => name,
    (name) => ({ element: html('option', { value: name }, name || 'All schemas'), update() {} }),
  );
  let latest: PipelineStatus | undefined;
  let trends: ReadonlyMap<string, readonly MetricSample[]> = new Map();

  const update = (status: PipelineStatus): void => {
    latest = status;
    const { objects, time } = status;
    const all = [...objects.values()];
    head.update(status);
    showSchemas([...new Set(['', schemas.value, ...all.map(({ schema = '' }) => schema)])].sort());
    const wanted = search.value.trim().toLowerCase();
    const isMatch = (object: PipelineObject): boolean =>
      ['', object.schema].includes(schemas.value) &&
      [fullName(object), object.name].some((name) => name.toLowerCase().includes(wanted));
    const [joined, others] = divide(objects, all.filter(isMatch));
    const hasPipeline = all.some(({ inputs }) => inputs.length > 0);
    empty.hidden = hasPipeline;
    unmatched.hidden = !hasPipeline || joined.size > 0;
    drawn.viewport.element.hidden = joined.size === 0;
    drawn.draw(joined, isMatch, (id) =>
      lineOf([...(trends.get(id) ?? []), ...recent.of(id).slice(-1)], 'rate', time, RECENT_SECONDS),
    );
    setAttributes(lone, { hidden: others.length === 0 });
    setText(loneTitle, `In no pipeline (${others.length})`);
    showChips(others);
  };

  for (const field of [search, schemas])
    field.addEventListener('input', () => {
      if (latest) update(latest);
      drawn.viewport.follow('readable');
    });
  // If the read fails, the old trends stay. The shell's banner reports a server that cannot be reached.
  poll(10_000, signal, async () => {
    trends = await readTrends(signal).catch(() => trends);
  });
  return { element, update };
}
