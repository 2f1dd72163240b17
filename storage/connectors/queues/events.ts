/** The files that a queue's message announces. An event is only a hint: the bucket is asked what is really there. */
import { type FileSource, formDecoded } from '../files/files.ts';
import { parseJson } from '../json.ts';
import type { QueueMessage } from './queue.ts';

interface ObjectReference {
  readonly bucket: string;
  readonly key: string;
}

interface S3Entity {
  readonly bucket?: { readonly name?: unknown };
  readonly object?: { readonly key?: unknown };
}

interface EventBody {
  readonly Message?: unknown;
  readonly Records?: unknown;
  readonly events?: unknown;
  readonly detail?: S3Entity;
}

function announced(entity: S3Entity | undefined, spellings: (key: string) => string[]): ObjectReference[] {
  const [bucket, key] = [entity?.bucket?.name, entity?.object?.key];
  return typeof bucket === 'string' && typeof key === 'string'
    ? [...new Set(spellings(key))].map((each) => ({ bucket, key: each }))
    : [];
}

/** Reads S3's events, bare or through SNS or EventBridge, and OSS's. Anything else announces nothing. */
function filesIn(message: string): ObjectReference[] {
  const outer = parseJson<EventBody>(message) ?? parseJson<EventBody>(Buffer.from(message, 'base64').toString());
  const body = typeof outer?.Message === 'string' ? parseJson<EventBody>(outer.Message) : outer;
  const list = (items: unknown): ({ s3?: S3Entity; oss?: S3Entity } | null)[] => (Array.isArray(items) ? items : []);
  // Only S3's own events are known to encode their keys. For the others, both readings are looked for.
  const either = (key: string): string[] => [key, formDecoded(key)];
  return [
    ...list(body?.Records).flatMap((record) => announced(record?.s3, (key) => [formDecoded(key)])),
    ...list(body?.events).flatMap((event) => announced(event?.oss, either)),
    ...announced(body?.detail, either),
  ];
}

/** Maps the path of each file that the messages announce to the time when its first message arrived. */
export function pathsIn(files: FileSource, messages: readonly QueueMessage[]): Map<string, number> {
  const times = new Map<string, number>();
  for (const { body, receivedAt } of messages) {
    for (const { bucket, key } of filesIn(body)) {
      const path = files.pathOf?.(bucket, key);
      if (path && !times.has(path)) times.set(path, receivedAt);
    }
  }
  return times;
}
