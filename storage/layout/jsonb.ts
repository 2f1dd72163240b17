/**
 * SQL for the text in which a jsonb value is stored. It is the text that Postgres prints: keys once each, by length and
 * then by bytes; numbers with all their decimals and no exponent; and a space after each comma and colon.
 */

export const JSON_STRING = String.raw`"(?:[^"\\]|\\.)*"`;
/** Prefixes the strings that stand in for numbers and keys while DuckDB handles a document. jsonb never holds NUL. */
const MARK = String.raw`\u0000`;
const ESCAPED_MARK = `\\${MARK}`;
/** A number is written out in full, so its exponent is bounded. */
export const EXPONENT_DIGITS = 3;

/** A document with its numbers turned into marked strings, because DuckDB would take them through a double. */
export function withNumbersMarked(json: string): string {
  const next = String.raw`((?:${JSON_STRING}|[^"\d-])*)(-?\d[\d.eE+-]*)`;
  return String.raw`left(regexp_replace(${json} || ' 0', '${next}', '\1"${ESCAPED_MARK}#\2"', 'g'), -${MARK.length + 5})`;
}

/** Turns the marked strings of a document, or of a part of one, back into the numbers as they were written. */
export function unmarked(text: string): string {
  return String.raw`regexp_replace(${text}, '"${ESCAPED_MARK}#([\d.eE+-]+)"|^\x00#([\d.eE+-]+)$', '\1\2', 'g')`;
}

/**
 * Some of DuckDB's functions recurse, and a deep enough document would end the process. So at most 2,000 of a
 * document's arrays and objects may have 16 or more levels below them.
 */
export function isTooDeep(json: string): string {
  const shallow = '[[{](?:'.repeat(16) + String.raw`)*[\]}]`.repeat(16);
  return `CASE WHEN strlen(${json}) > 4000 THEN strlen(regexp_replace(${bracketsOf(json)}, '${shallow}', '', 'g')) > 4000 ELSE false END`;
}

/** Whether valid JSON has the character NUL, a number with too large an exponent, or too many levels. */
export function exceedsJsonb(json: string): string {
  const faults = String.raw`"(?:[^"\\]|\\.)*${ESCAPED_MARK}|\d[eE][-+]?0*[1-9]\d{${EXPONENT_DIGITS}}`;
  return `(regexp_matches(${json}, '^(?:${JSON_STRING}|[^"])*(?:${faults})') OR ${isTooDeep(json)})`;
}

/** DuckDB writes the escape of a control character in upper case, and Postgres in lower case. */
export function withLowerEscapes(json: string): string {
  const pieces = String.raw`list_transform(regexp_extract_all(escaped, '\\u....|\\.|[^\\]+'),
    lambda piece: CASE WHEN starts_with(piece, '\') THEN lower(piece) ELSE piece END)`;
  return String.raw`invoke(lambda escaped: CASE WHEN contains(escaped, '\u00') THEN list_aggr(${pieces}, 'string_agg', '') ELSE escaped END, ${json})`;
}

/** Puts a space after each comma and colon. A comma is appended first, so that no match starts inside a string. */
function spaced(json: string): string {
  return String.raw`left(regexp_replace(${json} || ',', '(?:${JSON_STRING}|[^",:])*[,:]', '\0 ', 'g'), -2)`;
}

/** Rewrites a marked number without its exponent, and without its sign if it is zero. */
function writtenOut(token: string): string {
  const number = `${token}[${MARK.length + 3}:-2]`;
  const digits = `regexp_replace(${number}, '[-.]|[eE].*', '', 'g')`;
  const decimals = String.raw`strlen(regexp_extract(${number}, '\.(\d+)', 1)) - coalesce(TRY_CAST(split_part(lower(${number}), 'e', 2) AS INTEGER), 0)`;
  const padded = "repeat('0', decimals) || digits";
  const unsigned = `CASE WHEN decimals > 0 THEN left(${padded}, -decimals) || '.' || right(${padded}, decimals) ELSE digits || repeat('0', -decimals) END`;
  const sign = `CASE WHEN contains(${token}, '#-') AND trim(digits, '0') <> '' THEN '-' ELSE '' END`;
  return String.raw`invoke(lambda digits, decimals: '"${MARK}#' || ${sign} || regexp_replace(${unsigned}, '^0+(\d)', '\1') || '"', ${digits}, ${decimals})`;
}

/** Whether any object in a document has a key twice. */
export function repeatsKeys(json: string): string {
  const keys = `list_concat([json_keys(${json})], json_keys(${json}, '$.**'))`;
  return `len(list_filter(${keys}, lambda names: len(names) > 1 AND list_unique(names) < len(names))) > 0`;
}

/** A document's brackets, without all else. */
export function bracketsOf(json: string): string {
  return String.raw`regexp_replace(${json}, '(?:${JSON_STRING}|[^"[\]{}])+', '', 'g')`;
}

/**
 * The stored text of valid JSON, or NULL if jsonb cannot hold it. The SQL repeats `json` several times. DuckDB sorts
 * keys by their bytes, so each has its length put before it.
 */
export function canonicalJsonb(json: string): string {
  const marked = String.raw`CASE WHEN ${exceedsJsonb(json)} THEN NULL
    WHEN regexp_matches(${json}, '\d[.eE]|\d{19}') THEN ${withNumbersMarked(json)} ELSE ${json} END`;
  const tokens = `regexp_extract_all(CAST(json(${marked}) AS VARCHAR), '${JSON_STRING}:?|[^"]+')`;
  const length = String.raw`CASE WHEN contains(token, '\') THEN strlen(json_extract_string(left(token, -1), '$')) ELSE strlen(token) - 3 END`;
  const changed = `CASE WHEN ends_with(token, '":') THEN '"${MARK}' || (${length} + 100000000) || substr(token, 2)
    WHEN starts_with(token, '"${MARK}#') AND regexp_matches(token, '[eE]|#-0') THEN ${writtenOut('token')} ELSE token END`;
  const document = `CAST(list_aggr(list_transform(${tokens}, lambda token: ${changed}), 'string_agg', '') AS JSON)`;
  // A cast through VARIANT keeps the last of equal keys, but takes the square of an object's size.
  const unique = `invoke(lambda keyed: CASE WHEN ${repeatsKeys('keyed')} THEN CAST(CAST(keyed AS VARIANT) AS JSON) ELSE keyed END, ${document})`;
  const sorted = String.raw`regexp_replace(json_normalize(${unique}), '"${ESCAPED_MARK}\d{9}', '"', 'g')`;
  return withLowerEscapes(spaced(unmarked(sorted)));
}
