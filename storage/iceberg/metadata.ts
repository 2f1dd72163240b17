/** The table metadata of Iceberg's format 2, and which of its snapshots to keep. */
import { MAIN } from '../catalog/catalog.ts';
import type { IcebergSnapshot, Publication } from '../catalog/iceberg.ts';

/** Returns the prefix of the names of a table's files. Penstock never deletes a file without it. */
export function filePrefix({ settings }: Pick<Publication, 'settings'>): string {
  return `${settings.uuid.slice(0, 13)}-`;
}

export function mainLineage({ lines }: Publication): Publication['lines'][number] | undefined {
  return lines.find(({ branchId }) => branchId === 0);
}

export function metadataOf(publication: Publication): object {
  const { settings, location, sequence, time, lastFieldId, schemas, spec, snapshots, refs, metadata } = publication;
  const current = mainLineage(publication)?.snapshotId;
  const named = [...refs, ...(current === undefined ? [] : [{ name: MAIN, snapshotId: current }])];
  // The log stops at an expired ancestor, or a reader that travels to its time would be given an older snapshot.
  const log: IcebergSnapshot[] = [];
  for (const snapshot of snapshots.toReversed())
    if (snapshot.id === (log.length > 0 ? log[0]?.parentId : current)) log.unshift(snapshot);
  return {
    'format-version': 2,
    'table-uuid': settings.uuid,
    location: location.slice(0, -1),
    'last-sequence-number': sequence,
    'last-updated-ms': time,
    'last-column-id': lastFieldId,
    'current-schema-id': schemas.at(-1)?.['schema-id'],
    schemas,
    'default-spec-id': 0,
    'partition-specs': [{ 'spec-id': 0, fields: spec }],
    'last-partition-id': spec.at(-1)?.['field-id'] ?? 999,
    'default-sort-order-id': 0,
    'sort-orders': [{ 'order-id': 0, fields: [] }],
    // Another engine must not delete these files.
    properties: { 'gc.enabled': 'false' },
    'current-snapshot-id': current,
    refs: Object.fromEntries(
      named.map(({ name, snapshotId }) => [name, { 'snapshot-id': snapshotId, type: 'branch' }]),
    ),
    snapshots: snapshots.map((snapshot) => ({
      'snapshot-id': snapshot.id,
      'parent-snapshot-id': snapshot.parentId,
      'sequence-number': snapshot.sequence,
      'timestamp-ms': snapshot.time,
      'manifest-list': snapshot.list,
      summary: snapshot.summary,
      'schema-id': snapshot.schemaId,
    })),
    'snapshot-log': log.map(({ id, time }) => ({ 'snapshot-id': id, 'timestamp-ms': time })),
    'metadata-log': metadata.slice(0, -1).map(({ path, time }) => ({ 'metadata-file': path, 'timestamp-ms': time })),
  };
}

/** A lineage keeps its last `least` snapshots. Others expire if older than `before`, or not among its last `most`. */
export interface Expiry {
  readonly before: number;
  readonly least: number;
  readonly most: number;
  /** A snapshot that was still the newest at this time does not expire by age, as a reader may have started on it. */
  readonly currentSince: number;
  /** The ids of the snapshots that are being read. They do not expire. */
  readonly held: ReadonlySet<number>;
}

/** Removes expired snapshots, and those of dropped branches. A snapshot that a ref points to always stays. */
export function withoutExpired(publication: Publication, expiry: Expiry): Publication {
  const { before, least, most, currentSince, held } = expiry;
  const { lines, refs, schemas } = publication;
  const snapshots = publication.snapshots.filter((snapshot, _, all) => {
    if (held.has(snapshot.id) || refs.some(({ snapshotId }) => snapshotId === snapshot.id)) return true;
    const newer = all.filter(({ lineId, sequence }) => lineId === snapshot.lineId && sequence > snapshot.sequence);
    const isRecent = snapshot.time >= before || (newer[0]?.parentId === snapshot.id && newer[0].time >= currentSince);
    return (
      lines.some(({ id }) => id === snapshot.lineId) && (newer.length < least || (newer.length < most && isRecent))
    );
  });
  const used = schemas.filter(
    (schema) => schema === schemas.at(-1) || snapshots.some(({ schemaId }) => schemaId === schema['schema-id']),
  );
  return { ...publication, snapshots, schemas: used };
}
