/** Casts to `char(n)` and `varchar(n)`. */

import { present } from '../../../parser/error.ts';
import { displayType, isPadded, maxLength } from '../../../parser/syntax/types.ts';
import { cast, text } from '../../../parser/tree/build.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { sql, textOf, unless } from '../../expressions/template.ts';

export function trimmed(value: string): string {
  return value.replace(/(?<! ) +$/, '');
}

/** A cast of text to a string type with a length, or to `bpchar`. An assignment may cut off only blanks. */
export async function sizedText(value: Expr, { type, column }: Cast): Promise<Expr> {
  const characters = textOf(value) === undefined ? undefined : [...present(textOf(value))];
  const length = maxLength(type) ?? characters?.length;
  const marked = (operand: Expr): Expr =>
    isPadded(type)
      ? { kind: 'cast', operand, type: 'VARCHAR', padding: { length, constants: [] } }
      : cast(operand, type);
  if (characters && !column) {
    const kept = characters.slice(0, length).join('');
    return marked(text(isPadded(type) ? trimmed(kept) : kept));
  }
  if (length === undefined) {
    const message = "'bpchar without a length cannot hold trailing blanks: use char(n) or text'";
    return marked(await sql(unless("ends_with($1, ' ')", 'feature_not_supported', message, '$1'), value));
  }
  const cut = isPadded(type) ? `rtrim(left($1, ${length}), ' ')` : `left($1, ${length})`;
  const message = `'value too long for type ${displayType(type)}'`;
  const checked = unless(`length(rtrim($1, ' ')) > ${length}`, 'string_data_right_truncation', message, cut);
  return marked(await sql(column ? checked : cut, value));
}
