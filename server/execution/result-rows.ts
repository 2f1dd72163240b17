import { emptyRows } from '../../parser/printing/printer.ts';
import { type Literal, quoteText } from '../../parser/quote.ts';

/** A lone surrogate as JSON escapes it. A truncated text can end in one, and the engine would refuse it. */
const LONE_SURROGATE = /((?<!\\)(?:\\\\)*)\\ud[89a-f]../g;

/** SQL for rows that are held in memory. `columns` has each one's type. They travel as one JSON text, which is quick to plan. */
export function resultOf(
  columns: Readonly<Record<string, string>>,
  rows: readonly (readonly Literal[])[] = [],
): string {
  const typed = Object.entries(columns).map(([name, type]) => ({ name, type }));
  const cells = typed.map(({ type }, i) => `CAST(cells[${i + 1}] AS ${type})`).join(', ');
  return `${emptyRows(typed)} UNION ALL SELECT ${cells} FROM unnest(from_json(${quoteText(JSON.stringify(rows).replace(LONE_SURROGATE, '$1\\ufffd'))}, '[["VARCHAR"]]')) AS result(cells)`;
}
