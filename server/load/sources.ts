import type { Scan } from '../../parser/tree/copy.ts';
import type { SourceSettings } from '../../storage/catalog/objects.ts';
import { fileSource } from './files/source.ts';
import { kafkaSource } from './kafka/source.ts';
import type { Source } from './source.ts';

/** Every source, by the kind that its scans and its pipes' settings share. */
const SOURCES: {
  readonly [K in Scan['kind']]: Source<Extract<Scan, { kind: K }>, Extract<SourceSettings, { kind: K }>>;
} = {
  kafka: kafkaSource,
  files: fileSource,
};

export function sourceOf({ kind }: Scan | SourceSettings): Source {
  return SOURCES[kind];
}
