import type { FileScan } from '../../../parser/tree/copy.ts';
import { type NameScope, volumeNamed } from '../../../planner/catalog/names.ts';
import { FORMAT_OPTIONS, readFormat, type SourceFormats } from '../../../planner/loads/format-options.ts';
import type { FileInput, Format, Volume } from '../../../storage/catalog/objects.ts';

export interface FilesPlan {
  readonly scan: FileScan;
  readonly volume: Volume;
  readonly input: FileInput;
  readonly format: Format;
}

const { VALUES, TEXT_FILES, CSV, ANY_FILE } = FORMAT_OPTIONS;
const FORMATS: SourceFormats = {
  noun: 'a volume',
  options: { csv: CSV, json: [...VALUES, ...TEXT_FILES, 'explodearray'], parquet: ['timestampunit'], any: ANY_FILE },
};

export function planFiles(names: NameScope, scan: FileScan, notice: (message: string) => void): FilesPlan {
  const { volume, folder } = volumeNamed(names, scan, 'READ');
  const input = {
    kind: 'files',
    volumeId: volume.id,
    volumeUrl: volume.url,
    folder,
    recursive: volume.recursive || scan.dialect === 'dremio',
  } as const;
  return { scan, volume, input, format: readFormat(scan, FORMATS, notice) };
}
