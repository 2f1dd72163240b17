import type { Result } from './answers.ts';
import { html } from './dom.ts';

/** The OIDs of Postgres's integers, floats and numeric. */
const NUMBERS = new Set([20, 21, 23, 700, 701, 1700]);
const LONGEST_CELL = 2000;

export function resultTable({ columns, rows }: Result): HTMLElement {
  const classes = columns.map(({ oid }) => (NUMBERS.has(oid) ? 'number' : undefined));
  const cell = (value: string | null, i: number): HTMLElement =>
    html(
      'td',
      { class: classes[i] },
      value === null
        ? html('i', { class: 'quiet' }, 'NULL')
        : html(
            'div',
            { class: 'cell' },
            value.slice(0, LONGEST_CELL),
            value.length > LONGEST_CELL &&
              html('i', { class: 'quiet' }, ` … ${value.length - LONGEST_CELL} more characters`),
          ),
    );
  return html(
    'table',
    {},
    html(
      'thead',
      {},
      html('tr', {}, ...columns.map(({ name }, i) => html('th', { scope: 'col', class: classes[i] }, name))),
    ),
    html('tbody', {}, ...rows.map((row) => html('tr', {}, ...row.map(cell)))),
  );
}
