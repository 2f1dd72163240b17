/** Draws objects and the edges between them. It lays them out again only when the shape changes. */
import { type Card, card } from './card.ts';
import { type Component, html, keyedList, setAttributes, svg } from './dom.ts';
import { type Edge, layOut } from './layout.ts';
import type { ObjectsById, PipelineObject } from './pipeline.ts';
import type { Point } from './series.ts';
import { Viewport } from './viewport.ts';

interface FlowEdge extends Edge {
  readonly flow: 'moving' | 'still' | 'blocked';
}

/** Sources and views have no rate, so the flow of their edges follows the object at the other end. */
function flowOf(from: PipelineObject | undefined, to: PipelineObject | undefined): FlowEdge['flow'] {
  if (to?.health === 'stalled') return 'blocked';
  const rates = [from?.rate, to?.rate].filter((rate) => rate !== undefined);
  const isHeld = to?.health === 'paused' || from?.health === 'paused';
  return !isHeld && rates.length > 0 && rates.every((rate) => rate > 0) ? 'moving' : 'still';
}

function link(): Component<FlowEdge> {
  const [track, rows] = [svg('path', { class: 'track', 'marker-end': 'url(#arrow)' }), svg('path', { class: 'rows' })];
  const element = svg('g', { class: 'edge' }, track, rows);
  return {
    element,
    update({ path, flow }) {
      setAttributes(element, { 'data-flow': flow });
      for (const each of [track, rows]) setAttributes(each, { d: path });
    },
  };
}

interface Graph {
  readonly viewport: Viewport;
  draw(
    objects: ObjectsById,
    isMatch: (object: PipelineObject) => boolean,
    trendOf: (id: string) => readonly Point[],
  ): void;
}

export function graph(): Graph {
  const [lines, cards] = [svg('g'), html('div')];
  const arrow = svg(
    'marker',
    {
      id: 'arrow',
      viewBox: '0 0 8 8',
      refX: 3,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: 'userSpaceOnUse',
      orient: 'auto',
    },
    svg('path', { d: 'M0 0l8 4-8 4z' }),
  );
  const viewport = new Viewport(
    html('div', { class: 'drawing' }, svg('svg', { class: 'edges', 'aria-hidden': 'true' }, arrow, lines), cards),
  );
  const showCards = keyedList<Card>(cards, ({ position }) => position.id, card);
  const showLinks = keyedList<FlowEdge>(lines, ({ from, to }) => `${from} ${to}`, link);
  let [shape, layout] = ['', layOut(new Map())];
  return {
    viewport,
    draw(objects, isMatch, trendOf) {
      const next = [...objects.values()].map(({ id, inputs }) => `${id}:${inputs}`).join(' ');
      if (next !== shape) {
        [shape, layout] = [next, layOut(objects)];
        viewport.resize(layout);
      }
      showLinks(layout.edges.map((edge) => ({ ...edge, flow: flowOf(objects.get(edge.from), objects.get(edge.to)) })));
      showCards(
        layout.positions.flatMap((position) => {
          const object = objects.get(position.id);
          return object ? { object, position, trend: trendOf(position.id), isContext: !isMatch(object) } : [];
        }),
      );
    },
  };
}
