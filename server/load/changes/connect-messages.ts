/** The keys and values that Kafka Connect's converters write, each with its schema if it has one. */

import { type Json, JsonNumber, memberOf, readJson } from '../../../storage/formats/exact-json.ts';

/** What decides how a value is encoded. */
export interface ConnectSchema {
  /** Connect's word for it, such as `bytes` or `struct`. */
  readonly type?: string;
  /** The logical type, such as `io.debezium.time.Date`. */
  readonly name?: string;
  /** A decimal's scale, or the length of a string of bits. */
  readonly size?: number;
  readonly fields?: ReadonlyMap<string, ConnectSchema>;
  /** An array's items, or a map's values. */
  readonly items?: ConnectSchema;
  /** Set for Avro, whose reader spells bytes in hexadecimal. JSON has them in Base64. */
  readonly isHex?: boolean;
  /** Set for one of Avro's own logical types, whose values its reader has already spelled out. */
  readonly isDecoded?: boolean;
}

export interface ConnectMessage {
  readonly payload: Json;
  readonly schema?: ConnectSchema;
}

function textOf(value: Json | undefined): string | undefined {
  return value instanceof JsonNumber ? value.text : typeof value === 'string' ? value : undefined;
}

function sizeIn(parameters: Json | undefined): number {
  return Number(textOf(memberOf(parameters, 'scale') ?? memberOf(parameters, 'length')));
}

function fieldsOf(
  schema: Json | undefined,
  nameKey: string,
  read: (field: Json) => ConnectSchema,
): ConnectSchema['fields'] {
  const fields = memberOf(schema, 'fields');
  if (!Array.isArray(fields)) return undefined;
  return new Map(fields.map((field) => [textOf(memberOf(field, nameKey)) ?? '', read(field)]));
}

function fromJsonSchema(schema: Json): ConnectSchema {
  const items = memberOf(schema, 'items') ?? memberOf(schema, 'values');
  return {
    type: textOf(memberOf(schema, 'type')),
    name: textOf(memberOf(schema, 'name')),
    size: sizeIn(memberOf(schema, 'parameters')),
    fields: fieldsOf(schema, 'field', fromJsonSchema),
    items: items ? fromJsonSchema(items) : undefined,
  };
}

/** The Connect schema that an Avro schema was made from. The texts before the last define names that it uses. */
export function fromAvroSchema(texts: readonly string[]): ConnectSchema {
  const named = new Map<string, ConnectSchema>();
  const read = (schema: Json | undefined, namespace: string): ConnectSchema => {
    if (Array.isArray(schema)) {
      const branches = schema.filter((branch) => branch !== 'null');
      return branches.length === 1 ? read(branches[0], namespace) : {};
    }
    if (typeof schema === 'string')
      return named.get(`${namespace}.${schema}`) ?? named.get(schema) ?? { type: schema, isHex: true };
    const type = memberOf(schema, 'type');
    if (!type) return {};
    if (typeof type !== 'string') return read(type, namespace);
    const name = textOf(memberOf(schema, 'name')) ?? '';
    const fullName = name.includes('.') ? name : `${textOf(memberOf(schema, 'namespace')) ?? namespace}.${name}`;
    const inner = name ? fullName.slice(0, fullName.lastIndexOf('.')) : namespace;
    const items = memberOf(schema, 'items') ?? memberOf(schema, 'values');
    const own = {
      type,
      name: textOf(memberOf(schema, 'connect.name')) ?? (name ? fullName : undefined),
      size: sizeIn(memberOf(schema, 'connect.parameters')),
      fields: fieldsOf(schema, 'name', (field) => read(memberOf(field, 'type'), inner)),
      items: items ? read(items, inner) : undefined,
      isHex: true,
      isDecoded: memberOf(schema, 'logicalType') !== undefined,
    };
    if (name) named.set(fullName, own);
    return own;
  };
  return texts.map((text) => read(readJson(text), '')).at(-1) ?? {};
}

const PAYLOAD = ',"payload":';

/** Reads JSON with or without Connect's wrapper. A schema is most of a message, so one that repeats is not read again. */
export class JsonMessages {
  private last?: { readonly start: string; readonly schema: ConnectSchema };

  /** Undefined if the text is not JSON. */
  read(text: string): ConnectMessage | undefined {
    const { last } = this;
    if (last && text.slice(0, last.start.length) === last.start && text.endsWith('}')) {
      const payload = readJson(text.slice(last.start.length, -1));
      if (payload !== undefined) return { payload, schema: last.schema };
    }
    const whole = readJson(text);
    const [given, payload] = [memberOf(whole, 'schema'), memberOf(whole, 'payload')];
    const isWrapped = whole instanceof Map && whole.size === 2 && (given === null || given instanceof Map);
    if (!isWrapped || payload === undefined) return whole === undefined ? undefined : { payload: whole };
    if (!given) return { payload };
    const [schema, start] = [fromJsonSchema(given), text.slice(0, text.indexOf(PAYLOAD) + PAYLOAD.length)];
    // The start may be reused only if it ends where the wrapper's own payload begins.
    if (memberOf(readJson(`${start}0}`), 'schema')) this.last = { start, schema };
    return { payload, schema };
  }
}
