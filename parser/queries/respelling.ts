/**
 * Upgrades SQL stored by format 1, which read a JSON key such as `$.a.b` as a path and `\b` in a regular expression as
 * a word boundary. Both would now silently match nothing. Format 1 also cast a `jsonb` string or null to a number,
 * which would now fail. These edits keep the old meaning.
 */

import { quoteText } from '../quote.ts';
import { keyword, type Token, tokenize } from '../syntax/lexer.ts';
import { startsOperand } from './translate.ts';

interface TextEdit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

const PATH_OPERATORS = new Map(Object.entries({ '->': '#>', '->>': '#>>' }));
const PATH_FUNCTIONS = new Map(
  Object.entries({ json_extract_path: 'json_extract', json_extract_path_text: 'json_extract_string' }),
);
const STEP = /\.([^."[*]+)|\."([^"\\]+)"|\[#?(-?\d+)\]/gy;
const MATCHES = /^!?~\*?$/;
const TAKES_REGEX = /^(substring|regexp_(count|like|match|matches|replace|split_to_\w+|substr))$/;
const SCALAR_CAST =
  /^\s*\)\s*::\s*(?:(int[248]?|integer|smallint|bigint)|numeric|decimal|real|float[48]?|double|bool|boolean)\b(?!\s*(?:\([\d\s,]*\)|precision)?\s*\[)/i;
const PART_OF_COLUMN = /^\s*[\w."]+(?:\s*->\s*(?:'[^']*'|\d+))*\s*$/;
const ESCAPES = new Map(Object.entries({ '\\b': '\\y', '\\B': '\\Y', '\\z': '\\Z' }));

/** Converts a JSON path to an array literal. A path with no such form, such as `$.*`, is left for `#>` to refuse. */
function asArray(path: string): string {
  const steps = [...path.slice(1).matchAll(STEP)];
  if (steps.map(([step]) => step).join('') !== path.slice(1)) return path;
  const names = steps.map(([, bare, quoted, index]) => bare ?? quoted ?? index ?? '');
  return `{${names.map((name) => (/^(?!null$)[\w-]+$/i.test(name) ? name : JSON.stringify(name)))}}`;
}

/** The operator that ends just before a token. Its characters may be tokens of their own. */
function operatorBefore(sql: string, tokens: readonly Token[], place: number): TextEdit {
  const end = tokens[place - 1]?.end ?? 0;
  const text =
    tokens[place - 1]?.kind === 'symbol' ? (/[-!~*>#]*$/.exec(sql.slice(Math.max(0, end - 4), end))?.[0] ?? '') : '';
  return { start: end - text.length, end, text };
}

export function formatOneEdits(sql: string): TextEdit[] {
  const tokens = tokenize(sql);
  const calls: { readonly name?: Token; readonly start: number; argument: number }[] = [];
  const edits: TextEdit[] = [];
  for (const [place, token] of tokens.entries()) {
    const { kind, value } = token;
    const inner = calls.at(-1);
    const word = keyword(token);
    if (word === '(' || word === '[') calls.push({ name: tokens[place - 1], start: token.end, argument: 0 });
    else if (word === ')' || word === ']') calls.pop();
    else if (inner && (word === ',' || word === 'from')) inner.argument++;
    if (kind !== 'string') continue;
    const operator = operatorBefore(sql, tokens, place);
    const callee = inner?.argument === 1 && inner.name?.kind === 'word' ? inner.name : undefined;
    const isPath = /^\$($|[.[])/.test(value);
    const [pathOperator, pathFunction] = [PATH_OPERATORS.get(operator.text), PATH_FUNCTIONS.get(callee?.value ?? '')];
    // The parentheses must hold only the JSON access. After a call, as in `count(j -> 'a')::int`, the result is cast.
    const isPart = inner && startsOperand(inner.name) && PART_OF_COLUMN.test(sql.slice(inner.start, operator.start));
    const [scalarCast, integer] = (isPart && operator.text === '->' && SCALAR_CAST.exec(sql.slice(token.end))) || [];
    if (scalarCast) {
      const close = token.end + scalarCast.indexOf(')') + 1;
      edits.push(
        { ...operator, text: isPath ? '#>>' : '->>' },
        { ...token, text: quoteText(isPath ? asArray(value) : value) },
      );
      // Format 1 rounded a fraction to an integer. A cast from text does not, so the value goes through numeric.
      if (integer) edits.push({ start: close, end: close, text: '::numeric(38,18)' });
    } else if (isPath && pathOperator)
      edits.push({ ...operator, text: pathOperator }, { ...token, text: quoteText(asArray(value)) });
    else if (isPath && callee && pathFunction) edits.push({ ...callee, text: pathFunction });
    else if (MATCHES.test(operator.text) || TAKES_REGEX.test(callee?.value ?? '')) {
      const pattern = value.replace(/\\./gs, (pair) => ESCAPES.get(pair) ?? pair);
      if (pattern !== value) edits.push({ ...token, text: quoteText(pattern) });
    }
  }
  return edits.sort((a, b) => a.start - b.start);
}

export function edited(sql: string, edits: readonly TextEdit[]): string {
  return edits.reduceRight((result, { start, end, text }) => result.slice(0, start) + text + result.slice(end), sql);
}

/** Where a place in the text lies after the edits. */
export function movedPlace(at: number, edits: readonly TextEdit[]): number {
  return edits.reduce((place, { start, end, text }) => (end <= at ? place + text.length - (end - start) : place), at);
}
