/** Parses JSON that another service sent. Returns undefined for `null`, and for text that is not JSON. */
export function parseJson<T = Record<string, unknown>>(text: string): Partial<T> | undefined {
  try {
    return JSON.parse(text) ?? undefined;
  } catch {
    return undefined;
  }
}
