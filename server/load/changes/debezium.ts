/** Turns Debezium's events into the entries of an upsert. */

import { readType, type SqlType } from '../../../parser/syntax/types.ts';
import type { ChangeAction } from '../../../planner/loads/changes.ts';
import { type Json, JsonNumber, type JsonObject, memberOf, printJson } from '../../../storage/formats/exact-json.ts';
import { nameFinder } from '../../../storage/formats/field-names.ts';
import type { UpsertTarget } from '../loader/upsert-target.ts';
import { decodeByType } from './bare-values.ts';
import type { ConnectMessage } from './connect-messages.ts';
import { EventFault } from './encodings.ts';
import { Placeholder } from './placeholder.ts';
import { columnTypeOf, decodeBySchema } from './schema-values.ts';

export interface ChangeEntry {
  readonly action: ChangeAction;
  /** The row as JSON, or why there is none. A truncate has neither. */
  readonly json?: string;
  readonly fault?: string;
  readonly unchanged?: readonly string[];
  readonly keyChange?: string;
  /** See `InputChanges`. */
  readonly sourceKey?: string;
  readonly isPartial?: boolean;
}

/** What Kafka has of an event besides its value. Each is read only if it is needed. */
export interface EventOrigin {
  key(): Json | undefined;
  /** A header that holds a key. */
  header(name: string): Json | undefined;
  /** Why a truncate cannot be placed among the other events, if it cannot. */
  readonly truncateFault?: string;
}

export const KEY_HEADERS = { old: '__debezium.oldkey', new: '__debezium.newkey' };

function shown(text: string): string {
  return JSON.stringify(text.slice(0, 80));
}

/** Heartbeats, the bounds of transactions and changes of schema carry no row. */
function isNotice(event: JsonObject): boolean {
  if (event.has('ts_ms') && event.size === 1) return true;
  if (event.has('status') && event.has('data_collections')) return true;
  return event.has('source') && (event.has('ddl') || event.has('tableChanges'));
}

/** The same text for the delete and the create of one key change. PostgreSQL gives the two one position in its log. */
function keyChangeOf(
  event: Json,
  row: Json | undefined,
  other: 'old' | 'new',
  origin?: EventOrigin,
): string | undefined {
  const source = memberOf(event, 'source');
  const position = memberOf(source, 'lsn');
  if (position instanceof JsonNumber) return position.text;
  const header = origin?.header(KEY_HEADERS[other]);
  if (!(header instanceof Map)) return undefined;
  const keys = [[...header.values()], [...header.keys()].map((name) => memberOf(row, name) ?? null)];
  return printJson([memberOf(source, 'ts_ms') ?? null, ...(other === 'old' ? keys : keys.reverse())]);
}

export class DebeziumEvents {
  /** The type that the schemas give each field which no column takes, should it become a column. */
  readonly newTypes = new Map<string, string>();
  private readonly types: readonly SqlType[];
  private readonly indexes = new Map<string, number | undefined>();
  private readonly placeholder: Placeholder;

  constructor(private readonly target: UpsertTarget) {
    this.placeholder = new Placeholder(target.load.placeholder);
    this.types = target.input.filled.map(({ type }) => readType(type));
  }

  private indexOf(field: string): number | undefined {
    if (!this.indexes.has(field)) this.indexes.set(field, nameFinder(this.target.input)(field));
    return this.indexes.get(field);
  }

  private isAmong(fields: readonly number[], field: string): boolean {
    return fields.includes(this.indexOf(field) ?? -1);
  }

  /** Names the row that some fields are of, if they have its whole key. */
  sourceKey(fields: Json | undefined): string | undefined {
    const { keyFields, load } = this.target;
    const values: (Json | undefined)[] = keyFields.map(() => undefined);
    for (const [field, value] of fields instanceof Map ? fields : []) {
      const place = keyFields.indexOf(this.indexOf(field) ?? -1);
      if (place >= 0) values[place] = value;
    }
    const given = values.filter((value) => value !== undefined);
    return given.length < values.length ? undefined : printJson([...Object.values(load.fixed ?? {}), ...given]);
  }

  /** A row, or for any action but an upsert only the fields that lead to its key. */
  row(action: ChangeAction, { payload, schema }: ConnectMessage): ChangeEntry {
    if (!(payload instanceof Map))
      return { action, fault: `the event has no "${action === 'upsert' ? 'after' : 'before'}" row` };
    const [row, unchanged]: [JsonObject, string[]] = [new Map(), []];
    let fault: string | undefined;
    for (const [field, value] of payload) {
      if (action !== 'upsert' && !this.isAmong(this.target.neededFields, field)) continue;
      const [own, type] = [schema?.fields?.get(field), this.types[this.indexOf(field) ?? -1]];
      const newType = own && !type && columnTypeOf(own);
      if (newType) this.newTypes.set(field, newType);
      const isUnchanged = this.placeholder.matches(value, own);
      if (isUnchanged) unchanged.push(field);
      try {
        const given = isUnchanged ? null : value;
        row.set(field, own ? decodeBySchema(given, own, type) : decodeByType(given, type, this.target.load));
      } catch (error) {
        if (!(error instanceof EventFault)) throw error;
        if (type) fault ??= `field ${shown(field)}: ${error.message}`;
        row.set(field, value);
      }
    }
    if (row.size === 0 && action !== 'upsert') return { action, fault: 'it has no field of the primary key' };
    return {
      action,
      ...(fault ? { fault } : { json: printJson(row) }),
      sourceKey: action === 'vacate' ? undefined : this.sourceKey(payload),
      unchanged: action === 'upsert' && unchanged.length > 0 ? unchanged : undefined,
    };
  }

  /** For a column outside the source's replica identity, a delete has a zero or an empty text in place of the value. */
  private standIn(before: JsonObject, origin: EventOrigin | undefined): string | undefined {
    const blank = [...before].filter(
      ([field, value]) => this.isAmong(this.target.keyFields, field) && ['0', '""'].includes(printJson(value)),
    );
    const key = blank.length > 0 ? origin?.key() : undefined;
    return key instanceof Map ? blank.find(([field]) => !key.has(field))?.[0] : undefined;
  }

  private deleted(event: JsonObject, before: ConnectMessage, origin: EventOrigin | undefined): ChangeEntry {
    const field = before.payload instanceof Map ? this.standIn(before.payload, origin) : undefined;
    if (field === undefined)
      return { ...this.row('delete', before), keyChange: keyChangeOf(event, before.payload, 'new', origin) };
    return {
      action: 'delete',
      fault: `the delete may lack the value of ${shown(field)}, which is not in the source's key; give the table that key, or the source REPLICA IDENTITY FULL`,
    };
  }

  /** An update may change the table's key where the source's own key is another, or where it has none. */
  private updated(before: ConnectMessage, after: ConnectMessage, isPostgres: boolean): ChangeEntry[] {
    const differs = ([field, value]: [string, Json]): boolean =>
      this.isAmong(this.target.neededFields, field) &&
      printJson(value) !== printJson(memberOf(after.payload, field) ?? null);
    const mayMove = before.payload instanceof Map && [...before.payload].some(differs);
    const entry = { ...this.row('upsert', after), isPartial: isPostgres && before.payload === null };
    return mayMove ? [this.row('vacate', before), entry] : [entry];
  }

  /** An event that changes no row gives no entry. */
  entries({ payload: event, schema }: ConnectMessage, origin?: EventOrigin): ChangeEntry[] {
    const op = memberOf(event, 'op');
    if (event === null || op === 'm' || (op === undefined && event instanceof Map && isNotice(event))) return [];
    if (!(event instanceof Map) || typeof op !== 'string') {
      const fault =
        'the record is not a Debezium event, as it has no "op"; plain rows load with WRITE_MODE = UPSERT and no ENVELOPE';
      return [{ action: 'upsert', fault }];
    }
    const image = (name: string): ConnectMessage => ({
      payload: event.get(name) ?? null,
      schema: schema?.fields?.get(name),
    });
    const isPostgres = memberOf(event.get('source'), 'connector') === 'postgresql';
    if (op === 'u') return this.updated(image('before'), image('after'), isPostgres);
    if (op === 'd') return [this.deleted(event, image('before'), origin)];
    if (op === 'c' || op === 'r') {
      const keyChange = op === 'c' ? keyChangeOf(event, event.get('after'), 'old', origin) : undefined;
      return [{ ...this.row('upsert', image('after')), keyChange, isPartial: isPostgres && keyChange !== undefined }];
    }
    const fault =
      op === 't' ? (this.target.truncateFault ?? origin?.truncateFault) : `the event's op, ${shown(op)}, is not known`;
    return [fault ? { action: 'upsert', fault } : { action: 'truncate' }];
  }
}
