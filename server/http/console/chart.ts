/** A chart of one figure over time. The plot stretches to its box, so its labels are HTML. */
import { type Component, html, setAttributes, setText, svg } from './dom.ts';
import { clock, count, duration, timeUnit } from './format.ts';
import type { Point } from './series.ts';

const [WIDTH, HEIGHT] = [600, 100];

interface Plot {
  readonly points: readonly Point[];
  readonly now: number;
  readonly span: number;
}

interface ChartStyle {
  readonly title: string;
  readonly shape: 'line' | 'bars';
  readonly measure: 'count' | 'seconds';
}

/** Returns the smallest round number that is at least `value`. */
function ceiling(value: number): number {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

export function chart({ title, shape, measure }: ChartStyle): Component<Plot> {
  const format = measure === 'count' ? count : duration;
  const path = (name: string): SVGPathElement => svg('path', { class: name });
  const [area, line, failures, cursor] = [path('area'), path(shape), path('failures'), path('cursor')];
  const grid = svg('path', { class: 'grid', d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join('') });
  const plot = svg(
    'svg',
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img' },
    grid,
    area,
    line,
    failures,
    cursor,
  );
  const labels = (): HTMLElement[] => [html('span'), html('span'), html('span')];
  const [values, times, reading, when] = [labels(), labels(), html('strong'), html('span', { class: 'quiet' })];
  const element = html(
    'figure',
    { class: 'chart panel' },
    html('figcaption', {}, html('h3', {}, title), when, reading),
    html('div', { class: 'values' }, ...values),
    plot,
    html('div', { class: 'times' }, ...times),
  );
  let shown: Plot = { points: [], now: 0, span: 1 };
  /** How far across the pointer is, from 0 to 1. */
  let pointer: number | undefined;

  const update = (next: Plot): void => {
    shown = next;
    const { now, span } = next;
    const points = next.points.filter(({ time }) => time >= now - span);
    const peak = Math.max(0, ...points.map(({ value }) => value));
    const [unit] = measure === 'count' ? [1] : timeUnit(peak);
    const top = ceiling(peak / unit) * unit;
    const x = ({ time }: Point): number => Math.min(WIDTH, Math.round((1 - (now - time) / span) * WIDTH * 10) / 10);
    const y = ({ value }: Point): number => Math.round((1 - value / top) * HEIGHT * 10) / 10;
    const [first, last, failed] = [points[0], points.at(-1), points.filter(({ isFailure }) => isFailure)];
    if (shape === 'bars') {
      setAttributes(line, {
        d: points.map((each) => `M${x(each)} ${HEIGHT}V${Math.min(y(each), HEIGHT - 1)}`).join(''),
      });
      setAttributes(failures, { d: failed.map((each) => `M${x(each) - 4} -2l8 5m0 -5l-8 5`).join('') });
    } else {
      const steps = points.map((each) => `${x(each)} ${y(each)}`).join('L');
      setAttributes(line, { d: first && `M${steps}` });
      setAttributes(area, { d: first && `M${x(first)} ${HEIGHT}L${steps}V${HEIGHT}z` });
    }
    for (const [i, label] of values.entries()) setText(label, i === 2 ? '0' : format(top * (1 - i / 2)));
    for (const [i, label] of times.entries()) setText(label, i === 2 ? 'now' : clock(now - span * (1 - i / 2)));
    const distance = (point: Point): number => Math.abs(x(point) - (pointer ?? 1) * WIDTH);
    const pointed = pointer === undefined ? undefined : points.toSorted((a, b) => distance(a) - distance(b))[0];
    const read = pointed ?? last;
    setAttributes(cursor, { d: pointed && `M${x(pointed)} 0V${HEIGHT}` });
    setText(reading, read ? `${format(read.value)}${read.isFailure ? ', failed' : ''}` : 'none');
    setText(when, pointed ? clock(pointed.time, true) : failed.length > 0 ? '× marks a failure' : '');
    setAttributes(plot, { 'aria-label': `${title}: at most ${format(peak)} in this span` });
  };

  const point = (at: number | undefined): void => {
    pointer = at;
    update(shown);
  };
  plot.addEventListener('pointermove', ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    point((clientX - left) / width);
  });
  plot.addEventListener('pointerleave', () => point(undefined));
  return { element, update };
}
