/** Connections, volumes and pipes. */
import { optionList, scalarValue, trailingOptions } from '../syntax/clauses.ts';
import type { Cursor } from '../syntax/cursor.ts';
import { fileSelection, volumeReference } from '../syntax/scans.ts';
import type { Option } from '../tree/clauses.ts';
import type { MirrorCopy, PipeCopy, VolumeCommand } from '../tree/copy.ts';
import type { CreateConnection, CreateHeader, CreateVolume } from '../tree/ddl.ts';
import { parseCopyInto, seesMirrorCopy } from './copy.ts';

export function parseCreateConnection(cursor: Cursor, creating: CreateHeader): CreateConnection {
  cursor.expect('type');
  cursor.accept('=');
  return { kind: 'create connection', ...creating, type: scalarValue(cursor), options: trailingOptions(cursor) };
}

export function parseCreateVolume(cursor: Cursor, creating: CreateHeader, external: boolean): CreateVolume {
  if (external && !cursor.sees('location')) cursor.fail('LOCATION');
  const location = cursor.accept('location') ? cursor.string() : undefined;
  const connection = cursor.accept('using connection') ? cursor.name() : undefined;
  const options = trailingOptions(cursor, () => {
    const group = cursor.acceptAny(['directory =', 'notification ='])?.replace(' =', '.');
    return group ? optionList(cursor).map((option): Option => ({ ...option, name: group + option.name })) : undefined;
  });
  return { kind: 'create volume', ...creating, location, connection, options };
}

function parseMirrorCopy(cursor: Cursor): MirrorCopy {
  const { source: text } = cursor.fork();
  cursor.expect('copy');
  const overwrite = cursor.next().value === 'overwrite';
  cursor.expect('schema');
  const schema = cursor.name();
  cursor.expect('from');
  const { at } = cursor;
  cursor.expect('read_postgres');
  const given = optionList(cursor);
  cursor.expectEnd();
  return { kind: 'mirror', schema, overwrite, arguments: given, at, text };
}

export async function parsePipeCopy(cursor: Cursor): Promise<PipeCopy> {
  return seesMirrorCopy(cursor) ? parseMirrorCopy(cursor) : parseCopyInto(cursor);
}

/** A pipe's properties and its COPY. Dremio's properties have no equals sign. */
export async function pipeDefinition(cursor: Cursor): Promise<{ options: Option[]; copy: PipeCopy }> {
  const options = trailingOptions(cursor, () => {
    const { at } = cursor;
    const name = cursor.acceptAny(['dedupe_lookback_period', 'notification_provider', 'notification_queue_reference']);
    if (!name) return undefined;
    cursor.accept('=');
    return [{ name, value: scalarValue(cursor), at }];
  });
  cursor.expect('as');
  return { options, copy: await parsePipeCopy(cursor) };
}

export function parseVolumeCommand(cursor: Cursor): VolumeCommand {
  const verb = cursor.next().value === 'list' ? 'LIST' : 'REMOVE';
  const scan = fileSelection(cursor, volumeReference(cursor));
  if (verb === 'REMOVE' && !scan.files && !scan.folder && scan.pattern === undefined)
    cursor.fail('FILE, SUBDIRECTORY or REGEXP');
  return { kind: 'volume command', verb, scan };
}
