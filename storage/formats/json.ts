/** Splits JSON files into the text of their records. Nothing is parsed here, so no number loses a digit. */
import { quoteText } from '../../parser/quote.ts';
import type { Format } from '../objects.ts';
import { LONG_LINES, pathList } from './csv.ts';
import { MAX_RECORD_BYTES } from './limits.ts';

/** A record on each line; one array of records; or values that follow one another, whatever their lines. */
export type JsonLayout = 'lines' | 'array' | 'unstructured';

function isJson(line: string): boolean {
  try {
    return JSON.parse(line) !== undefined;
  } catch {
    return false;
  }
}

export function detectJson(head: string, { explodeArray = true }: Format): JsonLayout {
  const text = head.trimStart();
  if (text.startsWith('[')) return explodeArray ? 'array' : 'unstructured';
  const [first = '', second = ''] = text.split(/[\r\n]+/, 2).map((line) => line.trim());
  if (isJson(first)) return 'lines';
  // A first line that is not JSON may be broken or longer than the head; or it may run on, or hold several records.
  return /\}\s*\{/.test(first) || (second && (/[[{,:]$/.test(first) || !second.startsWith('{')))
    ? 'unstructured'
    : 'lines';
}

/**
 * A query of `part`, the file's index, and `json`. Lines go through the CSV reader, as the JSON reader cannot hand over
 * a broken one; the separator is a control character, which valid JSON never holds bare. In the other layouts, any
 * fault fails the whole file.
 */
export function jsonScan(paths: readonly string[], layout: JsonLayout): string {
  if (layout !== 'lines') {
    return `SELECT file_index AS part, CAST(json AS VARCHAR) AS json FROM read_json_objects(${pathList(paths)}, format = '${layout}',
      compression = 'uncompressed', hive_partitioning = false, maximum_object_size = ${MAX_RECORD_BYTES})`;
  }
  return `SELECT file_index AS part, CASE WHEN more IS NULL THEN json ELSE concat_ws(chr(1), json, more) END AS json
    FROM read_csv(${pathList(paths)}, columns = {'json': 'VARCHAR', 'more': 'VARCHAR'}, auto_detect = false, header = false,
      delim = ${quoteText('\x01')}, quote = '', escape = '', null_padding = true, force_not_null = ['json'], hive_partitioning = false,
      compression = 'none', new_line = '\\n', ${LONG_LINES})
    WHERE CASE WHEN starts_with(json, '{') THEN true ELSE trim(json, ${quoteText(' \t')}) <> '' OR more IS NOT NULL END`;
}
