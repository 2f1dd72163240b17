/** A volume's files as arguments of calls: signed URLs, and images. */
import { randomUUID } from 'node:crypto';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { SqlError } from '../../../parser/error.ts';
import { number } from '../../../parser/tree/build.ts';
import { type NameScope, nameInText, resolve } from '../../../planner/catalog/names.ts';
import type { Volume } from '../../../storage/catalog/objects.ts';
import type { Connectors } from '../../../storage/connectors/connectors.ts';
import type { FileSource } from '../../../storage/connectors/files/files.ts';
import { stagingPath } from '../../../storage/engine/engine.ts';
import { checkCall, type RemoteFunction } from './remote-function.ts';

const SIGNED_SECONDS = { usual: 3600, most: 604_800 };
const MAX_IMAGE_BYTES = 20 * 2 ** 20;
/** By media type, how a file of it starts. */
const IMAGES = { png: /^\x89PNG/, jpeg: /^\xff\xd8\xff/, gif: /^GIF8/, webp: /^RIFF.{4}WEBP/s };

function checked(path: string): string {
  if (path.split('/').some((part) => part === '..' || part === '.') || path.startsWith('/') || path.includes('\0'))
    throw new SqlError('invalid_parameter_value', `"${path}" is not a path inside a volume`);
  return path;
}

async function withFiles<T>(
  { catalog }: NameScope,
  connectors: Connectors,
  volume: Volume,
  work: (files: FileSource) => Promise<T>,
): Promise<T> {
  const files = await connectors.files(catalog, volume, { folder: '', recursive: true });
  return work(files).finally(() => files.close());
}

/** A local folder has nobody to check a signature, so its files have their plain URLs. */
export function presignedUrl(names: NameScope, connectors: Connectors): RemoteFunction {
  return {
    returns: 'VARCHAR',
    batchSize: 1000,
    argumentsOf(call) {
      const [volume] = call.args;
      checkCall(
        call,
        volume?.kind === 'literal' && !call.argNames ? call.args.length : 0,
        2,
        3,
        'get_presigned_url(VOLUME name, path [, seconds])',
      );
      return [...call.args, number(SIGNED_SECONDS.usual)].slice(0, 3);
    },
    async ask(questions) {
      const asked = questions.map((each) => JSON.parse(each) as [string, unknown, unknown]);
      const urls: string[] = [];
      for (const name of new Set(asked.map(([volume]) => volume))) {
        const volume = names.access.require(resolve(names, nameInText(String(name), undefined), 'volume'), 'READ');
        await withFiles(names, connectors, volume, async (files) => {
          for (const [i, [own, path, seconds]] of asked.entries()) {
            if (own !== name) continue;
            if (!(Number.isInteger(Number(seconds)) && Number(seconds) >= 1 && Number(seconds) <= SIGNED_SECONDS.most))
              throw new SqlError(
                'invalid_parameter_value',
                `a signed URL lasts from 1 to ${SIGNED_SECONDS.most} seconds`,
              );
            const inside = path === null ? undefined : checked(String(path));
            urls[i] = JSON.stringify(
              inside === undefined ? null : ((await files.presign?.(inside, Number(seconds))) ?? files.url + inside),
            );
          }
        });
      }
      return urls;
    },
  };
}

/** A URL that a model's server can use. A file in a volume is sent along, as that server could not fetch it. */
export async function imageUrl(
  names: NameScope,
  connectors: Connectors,
  url: string,
  signal: AbortSignal,
): Promise<string> {
  if (/^(https?:\/\/|data:)/i.test(url)) return url;
  const volume = names.catalog
    .all('volume')
    .find(
      (each) => url.startsWith(connectors.urlOf(each)) && names.access.sees(each) && names.access.holds(each, 'READ'),
    );
  if (!volume)
    throw new SqlError(
      'invalid_parameter_value',
      `the image "${url.slice(0, 200)}" is in no volume that role ${names.access.user} can read`,
      {
        hint: "Give the url of a volume's directory, a presigned URL, or any http URL.",
      },
    );
  const staged = join(stagingPath(connectors.folders.dataDir), randomUUID());
  const bytes = await withFiles(names, connectors, volume, async (files) => {
    const file = await files.find(checked(url.slice(files.url.length)), signal);
    if (file && file.size > MAX_IMAGE_BYTES)
      throw new SqlError('invalid_parameter_value', `the image ${url} is larger than 20 MiB`);
    if (!file || !(await files.fetch(file, staged, signal)))
      throw new SqlError('undefined_file', `the image ${url} is no longer there`);
    return readFile(staged);
  }).finally(() => rm(staged, { force: true }));
  const [type] = Object.entries(IMAGES).find(([, start]) => start.test(bytes.toString('latin1', 0, 12))) ?? [];
  if (!type) throw new SqlError('invalid_parameter_value', `${url} is not a PNG, JPEG, GIF or WebP image`);
  return `data:image/${type};base64,${bytes.toString('base64')}`;
}
