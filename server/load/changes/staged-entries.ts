/** Stages the entries that events give, as the input of a load. */

import type { DuckDBAppender } from '@duckdb/node-api';
import { ACTION_COLUMNS } from '../../../planner/loads/changes.ts';
import type { Format } from '../../../storage/catalog/objects.ts';
import type { Transaction } from '../../../storage/transactions/transaction.ts';
import { type FileOrigins, jsonInput, type LoadInput } from '../loader/inputs.ts';
import type { ChangeEntry } from './debezium.ts';

export interface RecordEntries {
  readonly part: number;
  readonly record: number;
  readonly entries: readonly ChangeEntry[];
}

function appendText(appender: DuckDBAppender, text: string | undefined): void {
  if (text === undefined) appender.appendNull();
  else appender.appendVarchar(text);
}

export class StagedEntries {
  private count = 0;
  /** The index of each list of unchanged fields, by its JSON. */
  private readonly lists = new Map<string, number>();

  private constructor(
    private readonly transaction: Transaction,
    private readonly table: string,
  ) {}

  static async create(transaction: Transaction): Promise<StagedEntries> {
    const table = transaction.tempName();
    await transaction.run(`CREATE TEMP TABLE ${table} (${ACTION_COLUMNS}, json VARCHAR, flaw VARCHAR)`);
    return new StagedEntries(transaction, table);
  }

  private listOf(fields: readonly string[]): number {
    const text = JSON.stringify(fields);
    const index = this.lists.get(text) ?? this.lists.size;
    this.lists.set(text, index);
    return index;
  }

  add(records: readonly RecordEntries[]): Promise<void> {
    return this.transaction.append(this.table, (appender) => {
      for (const { part, record, entries } of records)
        for (const { action, unchanged, keyChange, sourceKey, isPartial = false, json, fault } of entries) {
          appender.appendInteger(part);
          appender.appendBigInt(BigInt(++this.count));
          appender.appendBigInt(BigInt(record));
          appender.appendVarchar(action);
          if (unchanged) appender.appendInteger(this.listOf(unchanged));
          else appender.appendNull();
          for (const text of [keyChange, sourceKey]) appendText(appender, text);
          appender.appendBoolean(isPartial);
          for (const text of [json, fault]) appendText(appender, text);
          appender.endRow();
        }
    });
  }

  /** `newTypes` overrule what the values of a field suggest. For files, `texts` is a query of the events themselves, as `InputChanges` has it. */
  input(
    format: Format,
    newTypes: ReadonlyMap<string, string>,
    files?: { readonly paths: FileOrigins; readonly texts: string },
  ): LoadInput {
    const source = `SELECT part, entry AS record, json, flaw, CAST(NULL AS VARCHAR) AS fault_column FROM ${this.table} WHERE action <> 'truncate'`;
    const changes = {
      actions: `(SELECT * EXCLUDE (json, flaw) FROM ${this.table})`,
      unchanged: [...this.lists.keys()].map((text): string[] => JSON.parse(text)),
      texts: files?.texts,
    };
    const options = { numbered: true, hasJsonAsText: true, paths: files?.paths };
    const input = jsonInput(source, { ...format, type: 'json' }, options);
    return {
      ...input,
      changes,
      *sample() {
        return (yield* input.sample()).map((field) => {
          const type = newTypes.get(field.name);
          return type ? { name: field.name, kinds: [type] } : field;
        });
      },
    };
  }
}
