/** Reads an offset specification: where in a topic to start or stop reading. */
import type { Options } from '../catalog/options.ts';

/** A time is in milliseconds since 1970. Offsets are by `topic:partition`. */
export type OffsetSpec = 'earliest' | 'latest' | number | ReadonlyMap<string, number>;

function readTime(text: string): number | undefined {
  if (/^\d{12,15}$/.test(text)) return Number(text);
  const [, day, time = '00:00', zone = 'Z'] =
    /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d[\d:.]*))?\s*(Z|[+-]\d\d(?::\d\d)?)?$/.exec(text) ?? [];
  const millis = Date.parse(`${day}T${time}${zone.length === 3 ? `${zone}:00` : zone}`);
  // Date.parse rolls 30 February over into March. Kafka gives negative times meanings of their own.
  return Number.isNaN(millis) || !new Date(`${day}`).toISOString().startsWith(`${day}`)
    ? undefined
    : Math.max(0, millis);
}

function readOffsets(text: string, topics: readonly string[]): Map<string, number> | undefined {
  const items = text.split(',').map((item) => /^(?:([\w.-]+):)?(\d+)[:=](\d{1,15})$/.exec(item.trim()));
  const pairs = items.flatMap((item): [string, number][] => {
    const topic = item?.[1] ?? (topics.length === 1 ? topics[0] : undefined);
    return item && topic ? [[`${topic}:${Number(item[2])}`, Number(item[3])]] : [];
  });
  return pairs.length === items.length ? new Map(pairs) : undefined;
}

/** `words` are the option's other values, which its caller reads. */
export function readOffsetSpec<Name extends string>(
  options: Pick<Options<Name>, 'text' | 'invalid'>,
  name: Name,
  topics: readonly string[],
  words: readonly string[] = [],
): OffsetSpec | undefined {
  const text = options.text(name)?.trim();
  const word = text?.toLowerCase();
  if (word === 'earliest' || word === 'latest') return word;
  if (!text || words.includes(word ?? '')) return undefined;
  const spec = readTime(text) ?? readOffsets(text, topics);
  if (spec !== undefined) return spec;
  const example = topics.length === 1 ? '0:42, 1:17' : `${topics[0]}:0:42`;
  throw options.invalid(
    name,
    `must be ${[...words, 'earliest', 'latest'].join(', ')}, a time, milliseconds since 1970, or offsets by partition such as '${example}'`,
  );
}
