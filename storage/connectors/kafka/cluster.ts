/** The connections to one Kafka cluster's brokers. An error in one partition does not fail the others. */
import { setTimeout as sleep } from 'node:timers/promises';
import { present, SqlError } from '../../../parser/error.ts';
import { BrokerConnection, type Security } from './connection.ts';
import { inContext, isTransient } from './errors.ts';
import { type ClusterMetadata, type KafkaRequest, metadata } from './requests.ts';
import { backoffMs, ELECTION_MS } from './topic.ts';

/** For this long after a failure, a broker is asked for metadata only after the others. */
const FAILURE_PENALTY_MS = 30_000;

export class KafkaCluster {
  private readonly connections = new Map<string, BrokerConnection>();
  private readonly closing = new AbortController();
  /** When each address was last asked, or when its penalty ends. `sendToAny` tries the earliest first. */
  private readonly turns = new Map<string, number>();
  private advertised?: readonly string[];

  constructor(
    private readonly bootstrap: readonly string[],
    private readonly security: Security,
  ) {}

  /** A long poll holds up whatever is behind it, so requests that carry records have a connection of their own. */
  async send<T>(address: string, request: KafkaRequest<T>): Promise<T> {
    this.closing.signal.throwIfAborted();
    const key = `${address} ${request.isBulky ?? false}`;
    const old = this.connections.get(key);
    const connection = old && !old.failure ? old : new BrokerConnection(address, this.security);
    this.connections.set(key, connection);
    try {
      return await connection.send(request);
    } finally {
      if (connection.failure) this.turns.set(address, Date.now() + FAILURE_PENALTY_MS);
    }
  }

  /** The brokers take turns, so that one whose view is out of date does not mislead for long. */
  async sendToAny<T>(request: KafkaRequest<T>): Promise<T> {
    const { advertised = [], turns } = this;
    const inTurn = (addresses: readonly string[]): string[] =>
      addresses.toSorted((a, b) => (turns.get(a) ?? 0) - (turns.get(b) ?? 0));
    let failure: unknown;
    for (const address of new Set([...inTurn(advertised), ...inTurn(this.bootstrap)])) {
      turns.set(address, Date.now());
      try {
        return await this.send(address, request);
      } catch (error) {
        if (!isTransient(error)) throw error;
        // An error with a hint is more useful to report than a broker that is just down.
        if (!failure || error.fields.hint) failure = error;
      }
    }
    throw present(failure);
  }

  async metadata(topics: readonly string[], mayCreate = false): Promise<ClusterMetadata> {
    const answer = await this.sendToAny(metadata(topics, mayCreate));
    this.advertised = answer.brokers;
    return answer;
  }

  /**
   * Tries `work` again, with backoff, for as long as an election may take. If no broker has ever answered, the address
   * is more likely wrong, and it fails at once.
   */
  async retrying<T>(work: () => Promise<T>): Promise<T> {
    const deadline = Date.now() + ELECTION_MS;
    for (let failures = 0; ; failures++) {
      try {
        return await work();
      } catch (error) {
        if (!isTransient(error) || !this.advertised || Date.now() > deadline) throw error;
        const { signal } = this.closing;
        await sleep(backoffMs(failures), undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    }
  }

  /** The error to show a user. `what` completes "could not ...". */
  failure(what: string, error: unknown): SqlError {
    return inContext(`could not ${what} at ${this.bootstrap.join(',')}`, error);
  }

  /** Requests that are under way fail at once. */
  close(): void {
    const reason = new SqlError('query_canceled', 'the connection to Kafka was closed');
    this.closing.abort(reason);
    for (const connection of this.connections.values()) connection.close(reason);
  }
}
