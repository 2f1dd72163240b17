/**
 * Keeps a table in PostgreSQL equal to a sink's. Each run takes it to our latest commit in one transaction, so its
 * readers see only states that our table has had, and never an older one after a newer.
 *
 * Only the touched keys are sent while the position's baseline still holds. Otherwise every row is sent, and compared
 * there: at the start, after either side's columns have changed, and whenever the target may have lost rows.
 */
import { isDeepStrictEqual } from 'node:util';
import { present, SqlError } from '../../../../parser/error.ts';
import { displayName } from '../../../../parser/quote.ts';
import { CHANGE_TYPE } from '../../../../planner/relations/streams.ts';
import type { Connection, Endpoint, PostgresSink } from '../../../../storage/catalog/objects.ts';
import type { SinkBaseline, StreamPosition } from '../../../../storage/catalog/positions.ts';
import type { Connectors } from '../../../../storage/connectors/connectors.ts';
import type { PostgresClient } from '../../../../storage/connectors/postgres/client.ts';
import { type StagedRow, StagedRows } from '../../../../storage/connectors/postgres/staged-rows.ts';
import type { TableWriter } from '../../../../storage/connectors/postgres/table-writer.ts';
import {
  databaseEncoding,
  describeTarget,
  type TargetTable,
} from '../../../../storage/connectors/postgres/target-table.ts';
import { isExpired } from '../../../../storage/transactions/commit-log.ts';
import { isWaiting, requireReadable } from '../../../execution/scans/changes.ts';
import type { Delivery, Destination, TableReading } from '../delivery.ts';
import { Spool } from '../spool.ts';
import { hasSameShape, isOutdated, shapeOf } from './baseline.ts';
import { checkConflicts } from './conflicts.ts';
import { promptly, whileAlive } from './liveness.ts';
import { beginWriting, checkKeyless, checkUnused, isKeyEnforced } from './preparation.ts';
import { readRows } from './rows.ts';
import { fingerprintOf, planTarget, type TargetPlan } from './target-plan.ts';

/** How often an idle sink looks whether its target is still the table that it filled. */
const CHECK_MS = 30_000;
/** A batch's rejects stay in memory until it has committed. */
const MOST_REJECTS = { rows: 10_000, characters: 64 * 1024 * 1024 };

interface Batch {
  readonly plan: TargetPlan;
  readonly rows: StagedRows;
  readonly isWhole: boolean;
  readonly shape: SinkBaseline;
  readonly version: number;
}

interface Fault {
  readonly reason: string;
  readonly remedy: string;
}

const REPEATED: Fault = { reason: 'another row has the same KEY', remedy: 'Change or delete one of them' };

/** Why a row cannot even be staged. */
function faultOf({ values }: StagedRow, { columns }: TargetPlan, rows: StagedRows): Fault | undefined {
  for (const [i, { name, maxLength = Infinity }] of columns.entries()) {
    const value = values[i] ?? '';
    if (value.includes('\0'))
      return {
        reason: `column "${name}" holds a NUL character, which PostgreSQL cannot store`,
        remedy: 'Change or delete the row',
      };
    if (rows.exceeds(value, maxLength))
      return {
        reason: `column "${name}" has over ${maxLength} characters`,
        remedy: 'Change or delete the row, or widen the column there',
      };
  }
  return undefined;
}

export class PostgresDestination implements Destination {
  private client?: PostgresClient;
  private encoding?: string;
  private checkAt = 0;
  private rejectedCharacters = 0;

  constructor(
    private readonly delivery: Delivery<PostgresSink>,
    private readonly connectors: Connectors,
  ) {}

  nextRun(hasChanges: boolean): number {
    return hasChanges || isOutdated(this.delivery.store.head, this.delivery.sink) ? 0 : this.checkAt;
  }

  private refuse({ isGone, values }: StagedRow, { columns }: TargetPlan, { reason, remedy }: Fault): void {
    const { delivery } = this;
    const fields = columns.map(({ name, isKey }, i) => ({ name, isKey, text: values[i] ?? null }));
    const keys = fields.filter(({ isKey }) => isKey);
    const key =
      keys.length > 0
        ? `(${keys.map(({ name }) => displayName(name)).join(', ')})=(${keys.map(({ text }) => text ?? 'null').join(', ')})`
        : '';
    const row = Object.fromEntries((isGone ? keys : fields).map(({ name, text }) => [name, text]));
    const value = JSON.stringify({ [CHANGE_TYPE]: isGone ? 'DELETE' : 'UPSERT', ...row });
    delivery.refuse({ key, value, reason, remedy, quotesRow: true });
    this.rejectedCharacters += value.length;
    if (delivery.rejects.length <= MOST_REJECTS.rows && this.rejectedCharacters <= MOST_REJECTS.characters) return;
    throw new SqlError('program_limit_exceeded', `too many rows to set aside cannot be sent to ${delivery.place}`, {
      detail: `The last of ${delivery.rejects.length}: ${reason}.`,
      hint: 'Remove the cause on either side, and the sink goes on.',
    });
  }

  /** Fills the spool. Undefined if there is nothing to do. */
  private async readBatch(
    reading: TableReading,
    found: TargetTable | undefined,
    spool: Spool,
  ): Promise<Batch | undefined> {
    const { sink } = this.delivery;
    const { transaction, table, position, since } = reading;
    checkConflicts(transaction.catalog, sink);
    const [baseline, shape] = [present(position.baseline), shapeOf(sink, table)];
    const plan = await planTarget(sink, table, baseline, found);
    const isSameShape = hasSameShape(baseline, shape);
    const isKnown = isSameShape && found !== undefined && baseline.target === fingerprintOf(found, plan);
    if (isKnown && !isWaiting(transaction.snapshot, table.id, position)) return undefined;
    await checkKeyless(transaction, sink, table, plan);
    const rows = new StagedRows(sink.target, plan.columns, this.encoding);
    // The present rows need neither the table's history nor the right to read it.
    const lacksPast = isExpired(transaction, table, position.feed) || position.feed.version < since;
    const isWhole = !sink.changesOnly && (!isKnown || !rows.hasKey || lacksPast);
    if (!isWhole) await requireReadable(transaction, reading);
    const isKeyUnique = isKeyEnforced(sink, table) && (isWhole || isSameShape);
    await readRows(reading, { columns: plan.columns, isWhole, isKeyUnique }, (some) =>
      spool.write(
        some.flatMap((row) => {
          const fault = row.isRepeated ? REPEATED : faultOf(row, plan, rows);
          if (!fault) return rows.line(row);
          // A key that cannot be staged never reached the target, so there is nothing to delete or to spare.
          if (row.isGone) return [];
          this.refuse(row, plan, fault);
          const key = { isGone: null, values: row.values.map((value, i) => (plan.columns[i]?.isKey ? value : null)) };
          return isWhole && !faultOf(key, plan, rows) ? rows.line(key) : [];
        }),
      ),
    );
    return { plan, rows, isWhole, shape, version: transaction.snapshot.version };
  }

  /** Gives the target's fingerprint once the batch has committed there, or undefined if the target is no longer as `found`. */
  private async write(
    client: PostgresClient,
    { plan, rows, isWhole }: Batch,
    { found, spool, signal }: { found: TargetTable | undefined; spool: Spool; signal: AbortSignal },
  ): Promise<string | undefined> {
    const { sink } = this.delivery;
    const describe = (): Promise<TargetTable | undefined> => describeTarget(client, sink.target, signal);
    const begin = async (expected: TargetTable | undefined): Promise<TableWriter | undefined> => {
      const begun = await beginWriting(client, rows, signal);
      if (expected) await begun.holdTarget();
      return isDeepStrictEqual(await describe(), expected) ? begun : undefined;
    };
    let [writer, target] = [await begin(found), found];
    if (writer && plan.additions.length > 0) {
      await writer.define(plan.additions);
      target = await describe();
      await writer.commit();
      writer = await begin(target);
    }
    if (!writer) return undefined;
    await checkUnused(writer, sink, plan);
    if (rows.last > 0) await writer.stage(spool.text());
    // An ALTER shuts out the target's readers until the commit, so it waits until the rows have been sent.
    await writer.define(plan.statements);
    const onRefusal = (row: StagedRow, reason: string): void =>
      this.refuse(row, plan, {
        reason,
        remedy: row.isGone ? 'Let the table delete it' : 'Change or delete the row, or make the table accept it',
      });
    if (isWhole) await writer.dropOthers(onRefusal);
    await writer.apply(onRefusal);
    if (plan.statements.length > 0) target = await describe();
    await writer.commit();
    return fingerprintOf(target, plan);
  }

  /** Connects if need be, and describes the target. */
  private async lookUp(
    endpoint: Endpoint,
    signal: AbortSignal,
  ): Promise<{ client: PostgresClient; found?: TargetTable }> {
    if (!this.client || this.client.ended) {
      this.client?.close();
      this.client = await this.connectors.postgres(endpoint, { signal });
      this.encoding = await promptly(databaseEncoding(this.client, signal));
    }
    const { client } = this;
    return { client, found: await promptly(describeTarget(client, this.delivery.sink.target, signal)) };
  }

  async send({ endpoint }: Connection, signal: AbortSignal): Promise<StreamPosition | undefined> {
    const { delivery } = this;
    const spool = new Spool(delivery.store.options.dataDir);
    [delivery.rejects, this.rejectedCharacters] = [[], 0];
    try {
      const { client, found } = await delivery.waitAside(this.lookUp(endpoint, signal));
      const batch = await delivery.read(signal, (reading) => this.readBatch(reading, found, spool));
      const writing = batch && this.write(client, batch, { found, spool, signal });
      const target = writing && (await delivery.waitAside(whileAlive(writing, this.connectors, endpoint)));
      if (batch && !target) {
        // The batch was read for the table as it was before, so the next run starts over.
        client.close();
        this.checkAt = 0;
        return undefined;
      }
      this.checkAt = Date.now() + CHECK_MS;
      return batch && { kind: 'stream', feed: { version: batch.version }, baseline: { ...batch.shape, target } };
    } catch (error) {
      this.client?.close();
      this.checkAt = 0;
      throw error;
    } finally {
      await spool.discard();
    }
  }

  abandon(): void {
    this.client?.close();
  }
}
