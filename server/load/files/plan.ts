import type { FileScan } from '../../../parser/tree/copy.ts';
import { type NameScope, volumeNamed } from '../../../planner/catalog/names.ts';
import { readFormat } from '../../../planner/loads/format-options.ts';
import type { FileInput, Format, Volume } from '../../../storage/catalog/objects.ts';

export interface FilesPlan {
  readonly scan: FileScan;
  readonly volume: Volume;
  readonly input: FileInput;
  readonly format: Format;
}

export function planFiles(names: NameScope, scan: FileScan, notice: (message: string) => void): FilesPlan {
  const { volume, folder } = volumeNamed(names, scan, 'READ');
  const input = {
    kind: 'files',
    volumeId: volume.id,
    volumeUrl: volume.url,
    folder,
    recursive: volume.recursive || scan.dialect === 'dremio',
  } as const;
  return { scan, volume, input, format: readFormat(scan, notice) };
}
