/** JSON as a tree in which numbers stay text, since `JSON.parse` would round a 64-bit integer. */

export class JsonNumber {
  constructor(readonly text: string) {}
}

export type JsonObject = Map<string, Json>;
export type Json = null | boolean | string | JsonNumber | Json[] | JsonObject;

const MAX_DEPTH = 500;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
/** The rest of a string that has no escapes and no control characters. */
const PLAIN_STRING = /[ !#-[\]-\uffff]*"/y;
const WORDS = [
  ['null', null],
  ['true', true],
  ['false', false],
] as const;

class JsonReader {
  private at = 0;

  constructor(private readonly text: string) {}

  private peek(): string | undefined {
    for (; ; this.at++) {
      const next = this.text[this.at];
      if (next !== ' ' && next !== '\n' && next !== '\r' && next !== '\t') return next;
    }
  }

  private accept(mark: string): boolean {
    const isNext = this.peek() === mark;
    if (isNext) this.at++;
    return isNext;
  }

  private expect(mark: string): void {
    if (!this.accept(mark)) throw new SyntaxError(`${mark} is missing`);
  }

  private string(): string {
    this.expect('"');
    const { text, at: start } = this;
    PLAIN_STRING.lastIndex = start;
    if (PLAIN_STRING.test(text)) {
      this.at = PLAIN_STRING.lastIndex;
      return text.slice(start, this.at - 1);
    }
    while (this.at < text.length && text[this.at] !== '"') this.at += text[this.at] === '\\' ? 2 : 1;
    return JSON.parse(text.slice(start - 1, ++this.at));
  }

  private object(depth: number): JsonObject {
    const members: JsonObject = new Map();
    if (this.accept('}')) return members;
    do {
      const key = this.string();
      if (members.has(key)) throw new SyntaxError('a key is given twice');
      this.expect(':');
      members.set(key, this.value(depth));
    } while (this.accept(','));
    this.expect('}');
    return members;
  }

  private array(depth: number): Json[] {
    const items: Json[] = [];
    if (this.accept(']')) return items;
    do items.push(this.value(depth));
    while (this.accept(','));
    this.expect(']');
    return items;
  }

  private value(depth: number): Json {
    if (depth > MAX_DEPTH) throw new SyntaxError('it nests too deeply');
    if (this.peek() === '"') return this.string();
    if (this.accept('{')) return this.object(depth + 1);
    if (this.accept('[')) return this.array(depth + 1);
    const { text, at: start } = this;
    NUMBER.lastIndex = start;
    if (NUMBER.test(text)) {
      this.at = NUMBER.lastIndex;
      return new JsonNumber(text.slice(start, this.at));
    }
    const word = WORDS.find(([spelled]) => text.startsWith(spelled, start));
    if (!word) throw new SyntaxError('a value is missing');
    this.at += word[0].length;
    return word[1];
  }

  whole(): Json {
    const value = this.value(0);
    if (this.peek() !== undefined) throw new SyntaxError('text follows the value');
    return value;
  }
}

/** Undefined if the text is not JSON, gives a key twice, or nests too deeply. */
export function readJson(text: string): Json | undefined {
  try {
    return new JsonReader(text).whole();
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

export function printJson(value: Json): string {
  if (value instanceof JsonNumber) return value.text;
  if (Array.isArray(value)) return `[${value.map(printJson).join(',')}]`;
  if (!(value instanceof Map)) return JSON.stringify(value);
  let members = '';
  for (const [key, member] of value) members += `${members && ','}${JSON.stringify(key)}:${printJson(member)}`;
  return `{${members}}`;
}

/** The member of an object. Undefined for any other value. */
export function memberOf(value: Json | undefined, key: string): Json | undefined {
  return value instanceof Map ? value.get(key) : undefined;
}
