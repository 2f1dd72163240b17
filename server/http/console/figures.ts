/** A row of labelled figures. */
import { type Component, html, keyedList, setText } from './dom.ts';

/** A figure with no value is not shown. */
type Figure = readonly [label: string, value: string | undefined];

export function figures(className = 'figures'): Component<readonly Figure[]> {
  const element = html('dl', { class: className });
  const show = keyedList<Figure>(
    element,
    ([label]) => label,
    ([label]) => {
      const value = html('dd');
      return {
        element: html('div', {}, html('dt', {}, label), value),
        update: ([, text = '']) => setText(value, text),
      };
    },
  );
  return { element, update: (all) => show(all.filter(([, value]) => value !== undefined)) };
}
