/** Comparing the versions of files. An object's version holds its ETag as the store spelled it. */

/** A store may give one ETag with and without quotes, as weak, or in either case, depending on the request. */
export function sameVersion(a: string | undefined, b: string): boolean {
  const plain = (version: string): string => version.replace(/W\/|"/g, '').toLowerCase();
  return a === b || (a !== undefined && plain(a) === plain(b));
}
