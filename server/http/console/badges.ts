/** The small elements that stand for an object: its kind's icon, its state, and a link to it. */
import { type Component, html, setAttributes, setText, svg } from './dom.ts';
import { counted, words } from './format.ts';
import { fullName } from './names.ts';
import { addressOf, type Health, type ObjectKind, type PipelineObject } from './pipeline.ts';

const KINDS: Readonly<Record<ObjectKind, string>> = {
  connection: 'M6 2v3M10 2v3M4 5h8v2.5a4 4 0 0 1-8 0zM8 11.5V14',
  volume: 'M2 3.5h4L7.5 5.5H14v7H2z',
  pipe: 'M2 4h12M2 12h12M4 8h7M9 6l2 2-2 2',
  table: 'M2.5 3h11v10h-11zM2.5 6.5h11M6.5 6.5V13',
  view: 'M1.5 8Q8 0 14.5 8 8 16 1.5 8zM8 6.5a1.5 1.5 0 1 0 .01 0',
  'dynamic table': 'M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z',
  stream: 'M2 5.5q3-3 6 0t6 0M2 10.5q3-3 6 0t6 0',
  task: 'M8 2a6 6 0 1 0 .01 0M8 5v3l2 1.5',
  sink: 'M7 3H2.5v10H7M6 8h8M11 5l3 3-3 3',
  iceberg: 'M1.5 8h13M4 8l3-6 2 3 1-1 2 4M4 8l2 5 2.5 1.5L12 8',
};

/** Each health has its own shape, so that colour is never the only difference. */
const HEALTHS: Readonly<Record<Health, string>> = {
  ok: 'M3.5 8.5l3 3 6-7',
  paused: 'M5.5 3.5v9M10.5 3.5v9',
  late: 'M4 2.5h8l-8 11h8z',
  warning: 'M8 2a6 6 0 1 0 .01 0M8 5v3.5M8 11v.01',
  stalled: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
};
const RING = 'M8 4.5a3.5 3.5 0 1 0 .01 0';

function icon(path: SVGPathElement): SVGElement {
  return svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, path);
}

export function healthIcon(health: Health): SVGElement {
  return icon(svg('path', { d: HEALTHS[health] }));
}

export function kindIcon(kind: ObjectKind): HTMLElement {
  return html('span', { class: 'kind-icon', 'data-kind': kind }, icon(svg('path', { d: KINDS[kind] })));
}

export function stateBadge(): Component<PipelineObject> {
  const [path, text] = [svg('path'), html('span')];
  const element = html('span', { class: 'state' }, icon(path), text);
  return {
    element,
    update({ kind, health, state, rate, warnings = 0 }) {
      // A source, a view or a table has no state of its own, and must not look as if it had been checked.
      const isNeutral = state === undefined && !rate;
      const usual = rate === undefined ? (kind === 'view' ? 'Not stored' : 'Source') : rate > 0 ? 'Active' : 'At rest';
      setAttributes(element, { 'data-health': isNeutral ? 'none' : health });
      setAttributes(path, { d: isNeutral ? RING : HEALTHS[health] });
      setText(
        text,
        health === 'warning' ? counted(warnings, 'warning') : health === 'late' ? 'Late' : words(state ?? usual),
      );
    },
  };
}

export function chip({ kind }: PipelineObject): Component<PipelineObject> {
  const [name, state] = [html('span', { class: 'name' }), stateBadge()];
  const element = html('a', { class: 'chip' }, kindIcon(kind), name, state.element);
  return {
    element,
    update(object) {
      setAttributes(element, { href: addressOf(object), title: `${kind} ${fullName(object)}` });
      setText(name, fullName(object));
      state.update(object);
      setAttributes(state.element, { hidden: object.health === 'ok' });
    },
  };
}
