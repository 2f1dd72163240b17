/** The card that shows one object in the graph. */
import { kindIcon, stateBadge } from './badges.ts';
import { type Component, html, setAttributes, setText, svg } from './dom.ts';
import { duration, rate } from './format.ts';
import type { CardPosition } from './layout.ts';
import { fullName } from './names.ts';
import { addressOf, backlogOf, type PipelineObject } from './pipeline.ts';
import type { Point } from './series.ts';

export interface Card {
  readonly object: PipelineObject;
  readonly position: CardPosition;
  readonly trend: readonly Point[];
  /** Whether the object is shown only because it is upstream or downstream of a match for the filter. */
  readonly isContext: boolean;
}

function trendPath(points: readonly Point[]): string {
  const [start = 0, end = 0] = [points[0]?.time, points.at(-1)?.time];
  const top = Math.max(0, ...points.map(({ value }) => value));
  if (top === 0 || start === end) return '';
  const steps = points.map(
    ({ time, value }) =>
      `${(((time - start) / (end - start)) * 100).toFixed(1)} ${(19 - (value / top) * 17).toFixed(1)}`,
  );
  return `M${steps.join('L')}`;
}

export function card({ object: { kind } }: Card): Component<Card> {
  const part = (name: string): HTMLElement => html('span', { class: name });
  const [name, about, flow, lag, cause] = [part('name'), part('about'), part('rate'), part('lag'), part('cause')];
  const [state, line] = [stateBadge(), svg('path')];
  const element = html(
    'a',
    { class: 'card' },
    html('span', { class: 'card-head' }, kindIcon(kind), name, about),
    html('span', { class: 'card-row' }, state.element, lag),
    html(
      'span',
      { class: 'card-row' },
      flow,
      svg('svg', { class: 'trend', viewBox: '0 0 100 20', preserveAspectRatio: 'none', 'aria-hidden': 'true' }, line),
    ),
    cause,
  );
  return {
    element,
    update({ object, position, trend, isContext }) {
      setAttributes(element, {
        href: addressOf(object),
        title: [fullName(object), object.cause].filter(Boolean).join('\n'),
        'data-health': object.health,
        'data-context': isContext,
      });
      element.style.translate = `${position.x}px ${position.y}px`;
      setText(name, object.name);
      setText(about, [kind, object.schema].filter(Boolean).join(' · '));
      state.update(object);
      const waiting = object.health === 'paused' ? backlogOf(object) : undefined;
      setText(flow, waiting ?? (object.rate === undefined ? '' : rate(object.rate)));
      setText(lag, object.lag === undefined ? '' : `lag ${duration(object.lag)}`);
      setText(cause, object.cause ?? '');
      setAttributes(line, { d: trendPath(trend) });
    },
  };
}
