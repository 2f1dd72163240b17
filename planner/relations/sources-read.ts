import { present } from '../../parser/error.ts';
import type { Query } from '../../parser/tree/query.ts';
import { allParts } from '../../parser/tree/walk.ts';
import type { RelationSource } from './sources.ts';

/** The sources that the queries really read, leaving out those in unused CTEs. */
export function sourcesRead(queries: readonly Query[], sources: readonly RelationSource[]): RelationSource[] {
  if (sources.length === 0) return [];
  const parts = queries.flatMap((query) => allParts(query));
  const ctes = parts.flatMap((part) => ('with' in part ? (part.with ?? []) : []));
  const read = new Set(parts);
  // Only later CTEs and the query can use a CTE, so unused CTEs are dropped from last to first.
  for (const cte of ctes.toReversed()) {
    const inside = new Set(allParts(cte.query));
    const isUsed = [...read].some(
      (part) => part.kind === 'table' && part.name.path[0] === cte.name && !inside.has(part),
    );
    if (!isUsed) for (const part of inside) read.delete(part);
  }
  return [...read]
    .flatMap((part) => (part.kind === 'relation' ? [present(sources[part.slot])] : []))
    .flatMap((source) => [source, ...(source.kind === 'called' ? sourcesRead([source.input], sources) : [])]);
}
