/** Reads the keys of Kafka records, and their values too where those are Debezium's events. */

import { isUtf8 } from 'node:buffer';
import { present } from '../../../parser/error.ts';
import { type DecodedValue, fromAvro, fromJson } from '../../../storage/connectors/kafka/messages.ts';
import type { KafkaRecord } from '../../../storage/connectors/kafka/record-batch.ts';
import type { SchemaRegistry } from '../../../storage/connectors/kafka/registry.ts';
import { type SchemaId, splitPrefix, unframe } from '../../../storage/connectors/kafka/schema-ids.ts';
import type { AvroReader } from '../../../storage/formats/avro.ts';
import { JsonNumber, readJson } from '../../../storage/formats/exact-json.ts';
import { type ConnectMessage, type ConnectSchema, fromAvroSchema, JsonMessages } from '../changes/connect-messages.ts';
import { decoded } from '../loader/staged-records.ts';

export type ReadMessage = ConnectMessage | { readonly fault: string };

/** The readers of the Avro schemas that some records name, or for each why there is none. */
export async function avroReaders(
  records: readonly KafkaRecord[],
  side: 'key' | 'value',
  registry: SchemaRegistry | undefined,
): Promise<Map<SchemaId, AvroReader | string>> {
  const readers = new Map<SchemaId, AvroReader | string>();
  for (const record of records) {
    const bytes = record.fault ? null : record[side];
    const framed = bytes && unframe(bytes, record.headers, side);
    if (framed && typeof framed === 'object' && !readers.has(framed.id))
      readers.set(framed.id, await present(registry, 'a schema registry').reader(framed.id));
  }
  return readers;
}

export class MessageReader {
  private readonly json = { key: new JsonMessages(), value: new JsonMessages() };
  private readonly schemas = new Map<SchemaId, ConnectSchema>();

  private constructor(
    private readonly readers: ReadonlyMap<SchemaId, AvroReader | string>,
    private readonly registry: SchemaRegistry | undefined,
  ) {}

  /** Fetches the schemas that the keys of `keyed` name, and those of the values of `avroValues`. */
  static async of(
    keyed: readonly KafkaRecord[],
    avroValues: readonly KafkaRecord[],
    registry: SchemaRegistry | undefined,
  ): Promise<MessageReader> {
    const keys = registry ? await avroReaders(keyed, 'key', registry) : [];
    return new MessageReader(new Map([...keys, ...(await avroReaders(avroValues, 'value', registry))]), registry);
  }

  private fromAvroText(text: DecodedValue, id: SchemaId): ReadMessage {
    if (!Buffer.isBuffer(text)) return text;
    const schema = this.schemas.get(id) ?? fromAvroSchema(present(this.registry).textsOf(id));
    this.schemas.set(id, schema);
    const payload = readJson(text.toString());
    return payload === undefined ? { fault: 'the record has the same key twice in a map' } : { payload, schema };
  }

  value(record: KafkaRecord, isAvro: boolean): ReadMessage {
    const text = present(decoded(record, isAvro ? fromAvro(this.readers) : fromJson));
    if (!Buffer.isBuffer(text)) return text;
    const framed = isAvro && unframe(present(record.value), record.headers);
    if (typeof framed === 'object') return this.fromAvroText(text, framed.id);
    if (!isUtf8(text)) return { fault: 'the record is not valid UTF-8' };
    return this.json.value.read(text.toString()) ?? { fault: 'the record is not valid JSON' };
  }

  /** A key has its own format, whatever the value's is: Avro, JSON, or bare text. */
  key({ key, headers }: KafkaRecord): ReadMessage {
    if (!key) return { fault: 'the record has no key' };
    const framed = unframe(key, headers, 'key');
    const reader = typeof framed === 'object' ? this.readers.get(framed.id) : undefined;
    if (typeof framed === 'object' && typeof reader === 'function')
      return this.fromAvroText(fromAvro(this.readers, 'key')(key, headers), framed.id);
    const body = splitPrefix(key)?.body;
    const bytes = body && /^\{.*\}$/s.test(body.toString()) ? body : key;
    const text = bytes.toString();
    const message = isUtf8(bytes) ? this.json.key.read(text) : undefined;
    // Only a string, an object or Connect's wrapper is taken for JSON. A key such as "null" or " 7" is a text as it is.
    if (message && (message.schema || /^\s*["{]/.test(text))) return message;
    if (!isUtf8(bytes) || bytes.some((byte) => byte < 0x20))
      return { fault: reader ? String(reader) : 'it is neither text, JSON, nor Avro under a schema registry' };
    if (/^(?:\{\s*"|Struct\{)/.test(text)) return { fault: 'it has fields, but is not valid JSON' };
    const { payload } = message ?? {};
    return { payload: payload instanceof JsonNumber && payload.text === text ? payload : text };
  }
}
