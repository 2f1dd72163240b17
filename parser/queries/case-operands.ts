/**
 * DuckDB's grammar copies the x of `CASE x WHEN` into each test, so such a CASE inside the x of another multiplies the
 * tree. Where that would be costly, it is respelled as `CASE <stand-in> WHEN (x) THEN NULL WHEN ...`, which has x once.
 */
import { PRIVATE, quoteName } from '../quote.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { keyword, type Token } from '../syntax/lexer.ts';

/** The name of the stand-in. */
export const CASE_OPERAND = `${PRIVATE}case operand`;

/** How many CASEs may stand each in the operand of the next, and how many tokens the copies of one operand may have. */
const [MOST_LEVELS, MOST_COPIED_TOKENS] = [3, 200_000];

interface OpenCase {
  /** The first token after CASE. */
  readonly operand?: Token;
  firstWhen?: Token;
  tests: number;
  /** Its tokens so far, and those of its operand, with the copies in the CASEs within. */
  size: number;
  operandSize: number;
  /** The longest chain of copying CASEs in its operand, and in any part of it. */
  operandLevels: number;
  levels: number;
}

/** The text to put before some of the cursor's tokens. */
export function caseRespellings(cursor: Cursor): Map<Token, string> {
  const before = new Map<Token, string>();
  const open: OpenCase[] = [];
  for (let i = 0, token = cursor.peek(); token; token = cursor.peek(++i)) {
    const inner = open.at(-1);
    if (!inner && token.value !== 'case') continue;
    const word = ['.', 'as'].includes(keyword(cursor.peek(i - 1))) ? '' : keyword(token);
    if (word === 'case')
      open.push({ operand: cursor.peek(i + 1), tests: 0, size: 0, operandSize: 0, operandLevels: 0, levels: 0 });
    else if (!inner) continue;
    else if (word === 'when' && inner.tests++ === 0)
      Object.assign(inner, { firstWhen: token, operandSize: inner.size, operandLevels: inner.levels });
    else if (word !== 'end') inner.size++;
    else {
      const { operand, firstWhen, tests, size, operandSize, operandLevels, levels } = inner;
      const copied = tests > 1 ? (tests - 1) * operandSize : 0;
      const isCostly = copied > 0 && (operandLevels >= MOST_LEVELS || copied > MOST_COPIED_TOKENS);
      if (isCostly && operand && firstWhen)
        before.set(operand, ` ${quoteName(CASE_OPERAND)} WHEN (`).set(firstWhen, ') THEN NULL ');
      open.pop();
      const outer = open.at(-1);
      if (!outer) continue;
      outer.size += size + (isCostly ? 0 : copied);
      outer.levels = Math.max(outer.levels, levels, copied > 0 ? operandLevels + 1 : 0);
    }
  }
  return before;
}
