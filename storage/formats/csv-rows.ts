/** Splits a little CSV in JavaScript: the head of a file, or one Kafka record. DuckDB reads the files themselves. */

export interface CsvSyntax {
  readonly separator: string;
  readonly quote: string;
  readonly escape: string;
  /** Whether a space after a separator belongs to it. Such a file is rewritten without those spaces. */
  readonly isSpaced?: boolean;
}

export interface CsvRow {
  readonly cells: readonly string[];
  /** By index, the cells that were in quotes. */
  readonly quoted: ReadonlySet<number>;
  /** Set if a quote is left open, or text follows a closing one. */
  readonly malformed: boolean;
}

/** The separator that a text's first line declares, as `sep=;` does. */
export function separatorDeclaredBy(text: string): string | undefined {
  return /^"?sep=(.)"?[\r\n]/.exec(text)?.[1];
}

export function splitRows(text: string, { separator, quote, escape: escaper }: CsvSyntax, most = Infinity): CsvRow[] {
  const rows: CsvRow[] = [];
  let at = 0;
  const endsCell = (): boolean =>
    at >= text.length ||
    text[at] === '\n' ||
    text[at] === '\r' ||
    (text[at] === separator[0] && text.startsWith(separator, at));
  while (at < text.length && rows.length < most) {
    const row = { cells: [] as string[], quoted: new Set<number>(), malformed: false };
    for (;;) {
      let inside: string | undefined;
      if (text[at] === ' ' && text[at + 1] === quote && !endsCell()) at++;
      if (text[at] === quote) {
        inside = '';
        for (at++; at < text.length; at++) {
          if (text[at] === escaper && (escaper !== quote || text[at + 1] === quote)) at++;
          else if (text[at] === quote) break;
          inside += text.charAt(at);
        }
        row.malformed ||= at++ >= text.length;
        row.quoted.add(row.cells.length);
      }
      const start = at;
      while (!endsCell()) at++;
      row.malformed ||= inside !== undefined && text.slice(start, at).trim() !== '';
      row.cells.push(inside ?? text.slice(start, at));
      if (!text.startsWith(separator, at)) break;
      at += separator.length;
    }
    at += text.startsWith('\r\n', at) ? 2 : 1;
    rows.push(row);
  }
  return rows;
}
