/**
 * Expressions that are all equal for two values only when a reader could not tell the values apart. SQL's equality
 * is looser: it takes '1 day' for '24 hours'.
 */
export function exactForms(sql: string, type: string): string[] {
  return type.includes('INTERVAL') ? [sql, `CAST(${sql} AS VARCHAR)`] : [sql];
}
