/** The fields that a file's origin gives to each of its records: its `name=value` folders, its path and its time. */
import { unescape as percentDecoded } from 'node:querystring';

export interface FileOrigin {
  readonly url: string;
  /** Milliseconds since 1970. */
  readonly modifiedAt?: number;
}

/** Maps each field's name to its text in each file of a list. */
type PathFields = ReadonlyMap<string, readonly (string | undefined)[]>;

export const METADATA_COLUMNS = [
  { name: 'metadata$filename', type: 'VARCHAR' },
  { name: 'metadata$file_last_modified', type: 'TIMESTAMPTZ' },
] as const;
export const METADATA_NAMES: readonly string[] = METADATA_COLUMNS.map(({ name }) => name);

/** What Hive and Spark call the folder of the rows whose value is NULL. */
const NULL_FOLDER = '__HIVE_DEFAULT_PARTITION__';

/** Returns the value of each `name=value` folder in a path. If a name repeats, the innermost folder wins. */
export function folderValues(path: string): Map<string, string | undefined> {
  const pairs = path
    .split('/')
    .slice(0, -1)
    .flatMap((folder): [string, string | undefined][] => {
      const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(folder) ?? [];
      return name
        ? [[percentDecoded(name), value === NULL_FOLDER || value === '' ? undefined : percentDecoded(value)]]
        : [];
    });
  return new Map(pairs);
}

export function folderFields(origins: readonly FileOrigin[], folders: readonly string[] = []): PathFields {
  const values = folders.length > 0 ? origins.map(({ url }) => folderValues(url)) : [];
  return new Map(folders.map((name) => [name, values.map((each) => each.get(name))]));
}

export function metadataFields(origins: readonly FileOrigin[]): PathFields {
  const [path, time] = METADATA_COLUMNS;
  return new Map([
    [path.name, origins.map(({ url }): string | undefined => url)],
    [time.name, origins.map(({ modifiedAt }) => (modifiedAt ? new Date(modifiedAt).toISOString() : undefined))],
  ]);
}
