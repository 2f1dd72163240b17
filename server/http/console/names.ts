/** An object's name, in each of its forms. */

interface Named {
  readonly schema?: string;
  readonly name: string;
}

function quote(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

function partsOf({ schema, name }: Named): string[] {
  return schema === undefined ? [name] : [schema, name];
}

/** Quotes a name for SQL. Every name in the text of a statement must come through here. */
export function sqlName(object: Named): string {
  return partsOf(object).map(quote).join('.');
}

/** Returns the name as the server writes it in messages and `sys.rejects`, for display or as a parameter. */
export function fullName(object: Named): string {
  return partsOf(object)
    .map((part) => (/^[a-z_][a-z0-9_]*$/.test(part) ? part : quote(part)))
    .join('.');
}
