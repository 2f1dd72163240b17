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

/** The only way for a name into the text of a statement. */
export function sqlName(object: Named): string {
  return partsOf(object).map(quote).join('.');
}

/** As the server writes it in messages and in `sys.rejects`. To show, or to pass as a parameter. */
export function fullName(object: Named): string {
  return partsOf(object)
    .map((part) => (/^[a-z_][a-z0-9_]*$/.test(part) ? part : quote(part)))
    .join('.');
}
