import type { TypedColumn } from '../parser/query.ts';

/**
 * Expressions that are all equal for two rows only when a reader could not tell the rows apart. SQL's equality is
 * looser: it takes '1 day' for '24 hours'.
 */
export function exactForms(columns: readonly TypedColumn[], alias?: string): string[] {
  return columns.flatMap(({ name, type }) => {
    const value = alias ? `${alias}.${name}` : name;
    return type.includes('INTERVAL') ? [value, `CAST(${value} AS VARCHAR)`] : [value];
  });
}

export function sameRows(columns: readonly TypedColumn[], left: string, right: string): string {
  const others = exactForms(columns, right);
  return exactForms(columns, left)
    .map((form, i) => `${form} IS NOT DISTINCT FROM ${others[i]}`)
    .join(' AND ');
}
