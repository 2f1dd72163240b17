/** The reverse of a conversion: a value as the text that gives it back. */
import { quoteName } from '../../parser/quote.ts';
import { JSONB, JSONB_FIELD, printType, readType, type SqlType } from '../../parser/syntax/types.ts';
import { when } from './text-sql.ts';

/** Prepares a nested value for `to_json`, which would spell bytes and floats differently from their own text. */
function forJson(value: string, type: SqlType, depth = 0): string {
  if (!/\b(BLOB|FLOAT)\b/.test(printType(type))) return value;
  const each = (list: string, of: SqlType): string =>
    `list_transform(${list}, lambda own${depth}: ${forJson(`own${depth}`, of, depth + 1)})`;
  switch (type.kind) {
    case 'scalar':
      return type.name === 'FLOAT' ? `CAST(CAST(${value} AS VARCHAR) AS DOUBLE)` : asInput(value, printType(type));
    case 'list':
      return each(value, type.element);
    case 'map':
      return `map(${each(`map_keys(${value})`, type.key)}, ${each(`map_values(${value})`, type.value)})`;
    case 'struct': {
      const fields = type.fields.map(
        (f) => `${quoteName(f.name)} := ${forJson(`(${value}).${quoteName(f.name)}`, f.type, depth)}`,
      );
      return when(`${value} IS NOT NULL`, `struct_pack(${fields.join(', ')})`);
    }
    case 'union':
      return value;
  }
}

export function asInput(value: string, type: string): string {
  if (type === JSONB) return `CAST((${value}).${quoteName(JSONB_FIELD)} AS VARCHAR)`;
  if (type === 'BLOB') return `'\\x' || lower(hex(${value}))`;
  const parsed = readType(type);
  return `CAST(${parsed.kind === 'scalar' ? value : `to_json(${forJson(value, parsed)})`} AS VARCHAR)`;
}
