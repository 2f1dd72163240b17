/** The rows of a COPY FROM STDIN, which spells escapes and arrays as Postgres does. */

import { JSONB, readType } from '../../parser/syntax/types.ts';
import type { Column } from '../../storage/catalog/objects.ts';
import { arrayTextAsJson, isArrayText } from '../postgres/casts/array-casts.ts';
import { dimensions, leafType } from '../postgres/values/dimensions.ts';
import type { Records } from './records.ts';

/** A private escape that decodes to the empty string. It keeps a line from being blank. */
export const EMPTY_ESCAPE = '\\E';
const CONTROLS = { b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };

/** An escape may stand for one byte of a character, so the text is put together in hex. */
function unescaped(text: string): string {
  const pieces = `regexp_extract_all(${text}, '(?s)\\\\(?:[0-7]{1,3}|x[0-9a-fA-F]{1,2}|.)|[^\\\\]+|.')`;
  const controls = Object.entries(CONTROLS).map(
    ([letter, code]) => `WHEN piece = '\\${letter}' THEN '0${code.toString(16)}'`,
  );
  const octal = [0, 1, 2]
    .map((place) => `CAST(piece[2:] AS INTEGER) // ${10 ** place} % 10 * ${8 ** place}`)
    .join(' + ');
  const digits = `CASE WHEN NOT starts_with(piece, '\\') THEN hex(piece) ${controls.join(' ')} WHEN piece = '${EMPTY_ESCAPE}' THEN ''
    WHEN regexp_matches(piece, '^.[0-7]') THEN printf('%02x', (${octal}) & 255) WHEN regexp_matches(piece, '^.x.') THEN lpad(piece[3:], 2, '0') ELSE hex(piece[2:]) END`;
  return `CASE WHEN contains(${text}, '\\') THEN decode(unhex(array_to_string(list_transform(${pieces}, lambda piece: ${digits}), ''))) ELSE ${text} END`;
}

/** `{a,"b c",NULL}` as the JSON that the loader takes for a list. Other text is left to fail there. */
function arrayAsJson(text: string, type: string): string {
  const json = arrayTextAsJson(text, ['JSON', JSONB].includes(leafType(type)));
  return `CASE WHEN ${isArrayText(text, dimensions(type))} THEN ${json} ELSE ${text} END`;
}

/** `scan` gives a text column `f0`, `f1`, ... for each of `columns`. */
export function postgresRecords(scan: string, columns: readonly Column[]): Records {
  const texts = columns.map((_, i) => `${unescaped(`f${i}`)} AS t${i}`);
  return {
    query: `SELECT file_index AS part, f0, ${texts.join(', ')} FROM ${scan}`,
    fields: columns.map(({ type }, i) => ({
      sql: readType(type).kind === 'list' ? arrayAsJson(`t${i}`, type) : `t${i}`,
      form: 'standard text',
    })),
    raw: 'NULL',
    fault: 'NULL',
  };
}
