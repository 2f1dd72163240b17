/** The charts that apply to an object, and the choice of their span. */
import { chart } from './chart.ts';
import { type Component, choice, fill, html } from './dom.ts';
import { unreadable } from './faults.ts';
import type { PipelineObject } from './pipeline.ts';
import { poll } from './poll.ts';
import {
  lineOf,
  type MetricSample,
  type Point,
  RECENT_SECONDS,
  type RecentSamples,
  readDurations,
  readSamples,
} from './series.ts';

const SPANS = [
  { label: '5 min', seconds: RECENT_SECONDS },
  { label: '1 hour', seconds: 3600 },
  { label: '6 hours', seconds: 6 * 3600 },
  { label: '1 day', seconds: 24 * 3600 },
];

export function charts(object: PipelineObject, recent: RecentSamples, signal: AbortSignal): Component<PipelineObject> {
  const hasRuns = ['dynamic table', 'task', 'pipe', 'sink', 'iceberg'].includes(object.kind);
  const lag = chart({ title: 'Lag', shape: 'line', measure: 'seconds' });
  const rate = chart({ title: 'Rows a second', shape: 'line', measure: 'count' });
  const runs = chart({
    title: object.kind === 'dynamic table' ? 'Refresh time' : 'Run time',
    shape: 'bars',
    measure: 'seconds',
  });
  const problem = html('div');
  let [span, samples, durations] = [RECENT_SECONDS, [] as MetricSample[], [] as Point[]];
  let hasLag = false;

  const update = (current: PipelineObject): void => {
    // A Kafka pipe has no lag until it has reached its broker.
    hasLag ||= current.lag !== undefined;
    lag.element.toggleAttribute('hidden', !hasLag);
    const polls = recent.of(object.id);
    const now = polls.at(-1)?.time ?? 0;
    const all = [...samples, ...(span === RECENT_SECONDS ? polls : polls.slice(-1))];
    lag.update({ points: lineOf(all, 'lag', now, span), now, span });
    rate.update({ points: lineOf(all, 'rate', now, span), now, span });
    runs.update({ points: durations, now, span });
  };
  const reload = poll(5000, signal, async () => {
    try {
      [samples, durations] = await Promise.all([
        readSamples(object, span, signal),
        hasRuns ? readDurations(object, span, signal) : [],
      ]);
      fill(problem);
      update(object);
    } catch (error) {
      fill(problem, unreadable(error));
    }
  });
  const spans = choice('Span', SPANS, ({ seconds }) => {
    span = seconds;
    reload();
  });
  return {
    element: html(
      'section',
      {},
      html('div', { class: 'section-head' }, html('h2', {}, 'Activity'), spans),
      problem,
      html('div', { class: 'charts' }, lag.element, rate.element, hasRuns && runs.element),
    ),
    update,
  };
}
