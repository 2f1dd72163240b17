/** Tables. */

import { displayName } from '../../../parser/quote.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import { columnById, uniqueKeys } from '../../../storage/catalog/catalog.ts';
import type { Column, Table } from '../../../storage/catalog/objects.ts';

export function columnText({ name, type, notNull, default: fallback, numbering }: Column): string {
  if (numbering?.form === 'serial') return `${displayName(name)} ${type.toLowerCase().replace(/int(eger)?/, 'serial')}`;
  const rule = numbering
    ? ` GENERATED ${numbering.form.toUpperCase()} AS IDENTITY (START ${numbering.origin} INCREMENT ${numbering.step})`
    : `${notNull ? ' NOT NULL' : ''}${fallback ? ` DEFAULT ${fallback}` : ''}`;
  return `${displayName(name)} ${displayType(type)}${rule}`;
}

export function constraintTexts(table: Table): string[] {
  const named = (name: string): string => (name === `${table.name}_pkey` ? '' : `CONSTRAINT ${displayName(name)} `);
  const keys = uniqueKeys(table).map(({ name, columnIds }, i) => {
    const columns = columnIds.map((id) => displayName(columnById(table, id).name));
    return `${named(name)}${i === 0 && table.key.length > 0 ? 'PRIMARY KEY' : 'UNIQUE'} (${columns.join(', ')})`;
  });
  return [...keys, ...(table.checks ?? []).map(({ name, text }) => `${named(name)}CHECK (${text})`)];
}
