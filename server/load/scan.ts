/** Reads a volume or a topic for a query: finds its columns, and converts its records to them. */
import { LRUCache } from 'lru-cache';
import { present, SqlError } from '../../parser/error.ts';
import { emptyRows } from '../../parser/printing/printer.ts';
import type { Scan } from '../../parser/tree/copy.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import { inputShape } from '../../planner/loads/copy.ts';
import { inferredColumn, MAX_INFERRED_COLUMNS, type ObservedField } from '../../planner/loads/infer.ts';
import type { Converted } from '../../planner/loads/load.ts';
import { describeFault, firstFaults, type RecordError, rejectedRecords } from '../../planner/loads/validate.ts';
import type { ExternalRows } from '../../planner/relations/sources.ts';
import { checkDistinct } from '../../planner/writes/columns.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { InputColumn } from '../../storage/catalog/objects.ts';
import type { Connectors } from '../../storage/connectors/connectors.ts';
import type { FileEntry, FileSource } from '../../storage/connectors/files/files.ts';
import { stagingPath } from '../../storage/engine/engine.ts';
import { spelling } from '../../storage/formats/field-names.ts';
import { columnNames } from '../../storage/layout/layout.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { Transaction } from '../../storage/transactions/transaction.ts';
import { runSteps } from '../execution/run-steps.ts';
import { settledFiles, stillChanging } from './files/choose.ts';
import { type FilesRead, inBatches, readFiles } from './files/inputs.ts';
import type { FilesPlan } from './files/plan.ts';
import { kafkaInput, rawColumns, withRows } from './kafka/inputs.ts';
import type { KafkaPlan } from './kafka/plan.ts';
import { readRange } from './kafka/range.ts';
import { type ConversionRequest, type Input, wantedBy } from './loader/inputs.ts';
import { describeMessageFault } from './loader/records.ts';
import { planScan, type ScanPlan } from './scan-plan.ts';

type Notice = (message: string) => void;

const NOTHING_WANTED = { names: [], expected: 0, lenient: true };
const SAMPLE_RECORDS = 100_000;
const DECLARE = 'Declare the columns before USING, as in (id bigint, name text) USING JSON.';

export function unknownFieldsNotice(unknown: ReadonlyMap<string, number>): string {
  const shown = [...unknown].slice(0, 10).map(([name, count]) => `"${name.slice(0, 80)}" (${count})`);
  return `no column takes these fields of the input: ${shown.join(', ')}${unknown.size > shown.length ? ', ...' : ''}`;
}

function checkRead({ unreadable: [bad], gone: [gone] }: FilesRead<unknown>, url: string): void {
  if (bad) throw new SqlError('bad_copy_file_format', `could not read ${url}${bad.file.path}: ${bad.reason}`);
  if (gone) throw stillChanging(gone);
}

export class ScanReader {
  /** By the versions of the files sampled, and their format. */
  private readonly sampled = new LRUCache<string, ObservedField[]>({
    maxSize: 4_000_000,
    sizeCalculation: (seen, key) => key.length + 100 * seen.length,
  });
  private readonly stagingDir: string;

  constructor(
    private readonly store: Store,
    readonly connectors: Connectors,
  ) {
    this.stagingDir = stagingPath(store.options.dataDir);
  }

  private async withFiles<T>(
    catalog: Catalog,
    plan: FilesPlan,
    transaction: Transaction,
    work: (source: FileSource, files: FileEntry[]) => Promise<T>,
  ): Promise<T> {
    const source = await this.connectors.files(catalog, plan.volume, plan.input);
    try {
      return await work(source, await settledFiles(transaction, source, plan.scan));
    } finally {
      source.close();
    }
  }

  private sampleFiles(catalog: Catalog, plan: FilesPlan, transaction: Transaction): Promise<ObservedField[]> {
    return this.withFiles(catalog, plan, transaction, async (source, files) => {
      const [sample = []] = inBatches(files);
      const key = JSON.stringify([source.url, plan.format, sample.map(({ path, version }) => [path, version])]);
      const known = this.sampled.get(key);
      if (known) return known;
      const read = await readFiles(
        transaction,
        source,
        sample,
        { format: plan.format, wanted: NOTHING_WANTED, stagingDir: this.stagingDir },
        (input) => runSteps(transaction, input.sample()),
      );
      if (read.groups.length === 0) checkRead(read, source.url);
      const seen = read.groups.flatMap(({ result }) => result);
      this.sampled.set(key, seen);
      return seen;
    });
  }

  private async sampleTopic(
    { endpoint, input, format, start, end }: KafkaPlan,
    transaction: Transaction,
  ): Promise<ObservedField[]> {
    const registry = await this.connectors.registry(endpoint);
    const seen: ObservedField[] = [];
    let count = 0;
    for await (const batch of readRange(
      await this.connectors.brokers(endpoint, input.topics),
      start === 'latest' ? undefined : start,
      end,
      transaction.signal,
    )) {
      const staged = await kafkaInput(transaction, withRows(batch, format), format, NOTHING_WANTED, registry);
      seen.push(...(await runSteps(transaction, staged.sample())));
      count += batch.length;
      if (count >= SAMPLE_RECORDS) break;
    }
    return seen;
  }

  /** The columns that it declares, or else those of its first files or records. */
  async columns(catalog: Catalog, plan: ScanPlan, signal: AbortSignal | undefined): Promise<readonly InputColumn[]> {
    const { scan, format } = plan;
    if (format.type === 'raw') return rawColumns(format);
    if (scan.columns) checkDistinct(scan.columns);
    if (scan.columns) return scan.columns.map(({ name, type = 'VARCHAR' }) => ({ name, type }));
    // The sample has a connection of its own, where an error aborts nothing.
    const transaction = new Transaction(this.store, { signal });
    const seen = await (plan.kind === 'kafka'
      ? this.sampleTopic(plan, transaction)
      : this.sampleFiles(catalog, plan, transaction)
    ).finally(() => transaction.end());
    const names = [...new Set(seen.map(({ name }) => spelling(name)))].filter(Boolean);
    if (names.length === 0 || names.length > MAX_INFERRED_COLUMNS) {
      const cause =
        names.length === 0
          ? 'there is no record to take them from'
          : `there are more than ${MAX_INFERRED_COLUMNS} fields`;
      throw new SqlError('invalid_table_definition', `the columns cannot be inferred: ${cause}`, {
        at: scan.at,
        hint: DECLARE,
      });
    }
    return names.map((name) =>
      inferredColumn(
        name,
        seen.filter((each) => spelling(each.name) === name),
      ),
    );
  }

  /** Converts all of the input. Unlike a load, a query has nowhere to keep a bad record, and fails on it. */
  private async rows(
    catalog: Catalog,
    plan: ScanPlan,
    columns: readonly InputColumn[],
    transaction: Transaction,
    notice: Notice,
  ): Promise<string> {
    let request: ConversionRequest = {
      shape: inputShape(columns, false),
      lenient: !plan.scan.columns,
      infers: !plan.scan.columns,
      hints: { respellings: new Set() },
      conventions: {},
      tempName: transaction.tempName,
    };
    const [wanted, tables, unknown] = [wantedBy(request), [] as string[], new Map<string, number>()];
    const convert = async (input: Input): Promise<Converted> => {
      const converted = await runSteps(transaction, input.convert(request));
      request = { ...request, conventions: converted.conventions };
      return converted;
    };
    const tolerated = plan.kind === 'kafka' ? plan.tolerated : 0;
    let passedOver = 0;
    const accept = async (
      converted: Converted,
      describe: (part: number, fault: RecordError) => string,
    ): Promise<void> => {
      tables.push(`SELECT ${columnNames(request.shape.columns)} FROM ${converted.name} WHERE reason IS NULL`);
      for (const [field, count] of converted.unknown) unknown.set(field, (unknown.get(field) ?? 0) + count);
      if (![...converted.counts.values()].some(({ bad }) => bad > 0)) return;
      for (const [part, { first, rejected }] of await runSteps(
        transaction,
        firstFaults(`(${rejectedRecords(converted)})`),
      )) {
        passedOver += rejected;
        const hint = `${plan.scan.columns ? '' : `${DECLARE} `}COPY INTO with ON_ERROR = CONTINUE loads around bad records.`;
        if (passedOver > tolerated)
          throw new SqlError('bad_copy_file_format', `could not read ${describe(part, first)}`, { hint });
      }
    };
    if (plan.kind === 'kafka') {
      const registry = await this.connectors.registry(plan.endpoint);
      for await (const batch of readRange(
        await this.connectors.brokers(plan.endpoint, plan.input.topics),
        plan.start,
        plan.end,
        transaction.signal,
      )) {
        const records = withRows(batch, plan.format);
        await accept(await convert(await kafkaInput(transaction, records, plan.format, wanted, registry)), (_, fault) =>
          describeMessageFault(fault, records),
        );
      }
    } else {
      await this.withFiles(catalog, plan, transaction, async (source, all) => {
        for (const batch of inBatches(all)) {
          const read = await readFiles(
            transaction,
            source,
            batch,
            { format: plan.format, wanted, stagingDir: this.stagingDir },
            convert,
          );
          checkRead(read, source.url);
          for (const { files, result } of read.groups)
            await accept(result, (part, fault) => `${source.url}${files[part]?.path}: ${describeFault(fault)}`);
        }
      });
    }
    if (passedOver > 0) notice(`${passedOver} bad ${passedOver === 1 ? 'record was' : 'records were'} passed over`);
    if (unknown.size > 0 && !plan.scan.columns) notice(unknownFieldsNotice(unknown));
    return tables.join(' UNION ALL ') || emptyRows(columns);
  }

  /** For one statement's binder. A statement that is only described has no transaction, and reads no rows. */
  scans(names: NameScope, transaction: Transaction | undefined, notice: Notice): (scan: Scan) => Promise<ExternalRows> {
    const known = new Map<string, ExternalRows>();
    return async (scan) => {
      const key = JSON.stringify(scan);
      const found = known.get(key);
      if (found) return found;
      const plan = planScan(names, scan, this.connectors, transaction ? notice : () => {});
      const columns = await this.columns(names.catalog, plan, transaction?.signal);
      let rows: Promise<string> | undefined;
      const read = (): Promise<string> => {
        rows ??= this.rows(names.catalog, plan, columns, present(transaction), notice);
        return rows;
      };
      known.set(key, { columns, read });
      return { columns, read };
    };
  }
}
