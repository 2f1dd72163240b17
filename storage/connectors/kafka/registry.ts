/** A Confluent schema registry, for the Avro schemas that Kafka records name by id. */
import { messageOf, present, SqlError } from '../../../parser/error.ts';
import type { ConnectionSettings } from '../../catalog/objects.ts';
import { type AvroReader, avroReader } from '../../formats/avro.ts';
import { exchange, refusal } from '../http.ts';
import type { SchemaId } from './schema-ids.ts';

interface RegisteredSchema {
  readonly schema: string;
  readonly schemaType?: string;
  readonly references?: readonly { readonly subject: string; readonly version: number }[];
}

export class SchemaRegistry {
  private readonly known = new Map<SchemaId, AvroReader>();
  private readonly texts = new Map<SchemaId, readonly string[]>();

  constructor(private readonly settings: ConnectionSettings) {}

  /** Returns undefined if the registry does not have the schema or subject. */
  private async get<T>(path: string): Promise<T | undefined> {
    const {
      schema_registry_url: url,
      schema_registry_username: user,
      schema_registry_password: password = '',
    } = this.settings;
    const what = `read the schema registry at ${url}`;
    const headers = user
      ? { Authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` }
      : undefined;
    const { status, body } = await exchange(what, url + path, { headers });
    // The registry's own codes for "not found" start at 40401. Any other 404 means a wrong URL.
    if (status === 404 && /"error_code"\s*:\s*404\d\d/.test(body)) return undefined;
    if (status !== 200) throw refusal(what, status, `HTTP ${status}`);
    try {
      return JSON.parse(body) as T;
    } catch {
      throw refusal(what, undefined, 'its answer is not JSON');
    }
  }

  /** A user who may read schemas need not be allowed to list subjects, so only a failed login counts. */
  async check(): Promise<void> {
    await this.get('/subjects').catch((error: unknown) => {
      if (!messageOf(error).endsWith('HTTP 403')) throw error;
    });
  }

  /** Returns the texts of all the schemas that a schema refers to, and then its own. */
  private async withReferences({ schema, references = [] }: RegisteredSchema, seen: Set<string>): Promise<string[]> {
    const texts: string[] = [];
    for (const { subject, version } of references) {
      // A record may refer to a subject that has been soft-deleted since, so deleted versions are included.
      const path = `/subjects/${encodeURIComponent(subject)}/versions/${Number(version)}?deleted=true`;
      const other = seen.has(path) ? undefined : await this.get<RegisteredSchema>(path);
      if (other) texts.push(...(await this.withReferences(other, seen.add(path))));
    }
    return [...texts, schema];
  }

  /** The texts that `reader` has made a schema's reader from. The schema's own is the last. */
  textsOf(id: SchemaId): readonly string[] {
    return present(this.texts.get(id));
  }

  /** Returns the reader for a schema, or the reason why there is none. It throws only if the registry fails. */
  async reader(id: SchemaId): Promise<AvroReader | string> {
    const known = this.known.get(id);
    if (known) return known;
    const found = await this.get<RegisteredSchema>(`/schemas/${typeof id === 'number' ? 'ids' : 'guids'}/${id}`);
    if (!found) return `the schema registry has no schema ${id}`;
    if ((found.schemaType ?? 'AVRO') !== 'AVRO') return `schema ${id} is ${found.schemaType}, not Avro`;
    try {
      const texts = await this.withReferences(found, new Set());
      const reader = avroReader(texts);
      this.texts.set(id, texts);
      this.known.set(id, reader);
      return reader;
    } catch (error) {
      if (error instanceof SqlError) throw error;
      return `schema ${id} is not valid Avro: ${messageOf(error)}`;
    }
  }
}
