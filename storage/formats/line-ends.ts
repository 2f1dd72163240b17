/** Makes every record of a staged file end in a line feed. A line break inside quotes is data, and stays as it is. */
import type { CsvSyntax } from './csv-rows.ts';
import { badFile, type Chunks, CR, chunksOf, LF, rewrite, SPACE } from './staging.ts';
import { inspectText, type TextProfile } from './text.ts';

/** Holds back the end of a chunk if it may be the start of `mark`. */
async function* keepingWhole(chunks: AsyncIterable<Buffer>, mark: Buffer): AsyncIterable<Buffer> {
  let carried: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes = Buffer.concat([carried, chunk]);
    let cut = Math.max(0, bytes.length - mark.length + 1);
    while (cut > 0 && mark.includes(bytes[cut - 1] ?? 0)) cut--;
    carried = Buffer.from(bytes.subarray(cut));
    yield bytes.subarray(0, cut);
  }
  yield carried;
}

/** `lineEnd` is for records that end in something other than CR, LF or both. */
export async function unifyLineEnds(
  path: string,
  syntax: CsvSyntax,
  lineEnd: string | undefined,
  signal?: AbortSignal,
): Promise<TextProfile> {
  const separator = Buffer.from(syntax.separator).at(-1);
  const [quote, escaper] = [syntax.quote.charCodeAt(0), syntax.escape.charCodeAt(0)];
  const own = Buffer.from(lineEnd ?? '');
  async function* unified(chunks: Chunks): Chunks {
    let [quoted, escaped, mayOpen, afterReturn, atStart, broken] = [false, false, true, false, true, false];
    let afterSeparator = false;
    for await (const chunk of lineEnd ? keepingWhole(chunks, own) : chunks) {
      let length = 0;
      for (let at = 0; at < chunk.length; at++) {
        let byte = chunk[at] ?? 0;
        if (lineEnd && !quoted) {
          if (byte === own[0] && own.equals(chunk.subarray(at, at + own.length)))
            [byte, at] = [LF, at + own.length - 1];
          else if (byte === LF || byte === CR) {
            // A plain line break is allowed between two records, or at the end of the file.
            broken = !atStart;
            continue;
          } else if (broken)
            throw badFile(
              'a field holds a line break and is not quoted',
              'Quote that field, or check the record delimiter.',
            );
          [atStart, broken] = [byte === LF, false];
        }
        const skip = (afterReturn && byte === LF) || (afterSeparator && byte === SPACE);
        afterSeparator = syntax.isSpaced === true && !quoted && byte === separator;
        afterReturn = !quoted && byte === CR;
        if (skip) continue;
        if (afterReturn) byte = LF;
        if (escaped) escaped = false;
        else if (byte === quote && (quoted || mayOpen)) [quoted, mayOpen] = [!quoted, true];
        else if (quoted) escaped = byte === escaper;
        else mayOpen = byte === separator || byte === LF || (mayOpen && byte === SPACE);
        chunk[length++] = byte;
      }
      yield chunk.subarray(0, length);
    }
  }
  const head = await rewrite(path, unified(chunksOf(path)), 'the file could not be read', signal);
  return inspectText(path, head, { quote: syntax.quote }, signal);
}
