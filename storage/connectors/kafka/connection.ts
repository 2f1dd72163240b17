/**
 * One connection to one broker. kafkajs frames the requests, and logs in and re-authenticates by SASL. Its class for
 * that is not exported, so kafkajs is pinned exactly, and this is the only file that uses a private part of it.
 */
import { createRequire } from 'node:module';
import { connect, isIP, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import kafkajs, { type ISocketFactoryArgs, type SASLOptions } from 'kafkajs';
import pLimit from 'p-limit';
import { messageOf, SqlError } from '../../../parser/error.ts';
import { DENIED_HINT } from './errors.ts';
import { API_VERSIONS, type ApiVersions, type KafkaRequest } from './requests.ts';
import { int8, pack, WireReader } from './wire.ts';

export interface Security {
  readonly ssl?: ConnectionOptions;
  readonly sasl?: SASLOptions | kafkajs.Mechanism;
}

interface KafkajsConnection {
  readonly requestQueue: { scheduleCheckPendingRequests(): void };
  connect(): Promise<unknown>;
  setVersions(versions: ApiVersions): void;
  setSupportAuthenticationProtocol(isSupported: boolean): void;
  authenticate(): Promise<void>;
  send(exchange: object): Promise<Buffer>;
}

const KafkajsConnection = createRequire(import.meta.url)('kafkajs/src/network/connection') as new (
  options: object,
) => KafkajsConnection;
const LOGGER = new kafkajs.Kafka({ brokers: [], logCreator: () => () => {} }).logger();
const AS_BYTES = { decode: (bytes: Buffer) => bytes, parse: (bytes: Buffer) => bytes };
const SASL_AUTHENTICATE = 36;
const TIMEOUTS_MS = { connect: 3000, login: 20_000, request: 10_000, bulky: 30_000 };
/** A request that would be sent this near the end of a SASL session logs in again first. */
const REAUTHENTICATION_MARGIN_MS = 1000;

/** kafkajs reports a connection that drops during a login as a failed login, so these messages are checked first. */
const UNREACHED = /Closed connection|Not connected|Connection (error|timeout|closed)/;
const DENIED = /SASL|authenticat/i;
const HINTS: readonly (readonly [RegExp, string])[] = [
  [/altnames/, 'Name the brokers in BOOTSTRAP_SERVERS as their certificates do.'],
  [
    /alert (certificate|bad certificate|unknown ca)|key values mismatch|DECODER|PEM routines/,
    'Give a client certificate that the brokers trust as SSL_CERTIFICATE, and its key as SSL_KEY.',
  ],
  [/certificate/i, "Give the brokers' certificate authority as SSL_CA."],
  [/Closed connection|ECONNRESET|SSL|TLS/, 'Check that SECURITY_PROTOCOL is the one that the brokers expect.'],
];

function explained(error: unknown): SqlError {
  if (error instanceof SqlError) return error;
  const message = messageOf(error).trim();
  return DENIED.test(message) && !UNREACHED.test(message)
    ? new SqlError('insufficient_privilege', message, { hint: DENIED_HINT })
    : new SqlError('connection_failure', message, { hint: HINTS.find(([pattern]) => pattern.test(message))?.[1] });
}

/** The connection opens at its first request, and cannot be used again after any failure. */
export class BrokerConnection {
  failure?: SqlError;
  private readonly connection: KafkajsConnection;
  /** Requests go one at a time. A broker serves them in order anyway, and none may overlap a re-authentication. */
  private readonly inTurn = pLimit(1);
  private socket?: Socket;
  private versions?: ApiVersions;
  private interrupt?: (error: SqlError) => void;

  constructor(
    private readonly address: string,
    { ssl, sasl }: Security,
  ) {
    const colon = address.lastIndexOf(':');
    const [host, port] = [address.slice(0, colon), Number(address.slice(colon + 1))];
    const socketFactory = ({ onConnect }: ISocketFactoryArgs): Socket => {
      this.socket = ssl
        ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...ssl }, onConnect)
        : connect({ host, port }, onConnect);
      return this.socket
        .setNoDelay()
        .on('error', (error) =>
          this.close(explained(`Connection error: ${error.message || Reflect.get(error, 'code')}`)),
        )
        .on('end', () => this.close(explained('Closed connection')));
    };
    this.connection = new KafkajsConnection({
      host,
      port,
      sasl,
      socketFactory,
      clientId: 'penstock',
      logger: LOGGER,
      connectionTimeout: TIMEOUTS_MS.connect,
      reauthenticationThreshold: REAUTHENTICATION_MARGIN_MS,
      // kafkajs would look for late answers ten times a second.
      enforceRequestTimeout: false,
    });
    // kafkajs would also look for queued requests every millisecond, for ever. Here none is ever queued.
    this.connection.requestQueue.scheduleCheckPendingRequests = () => {};
  }

  /** Runs one step of the protocol. The step fails if the connection does, and a timeout closes the connection. */
  private async step<T>(timeoutMs: number, work: () => Promise<T>): Promise<T> {
    if (this.failure) throw this.failure;
    const late = (): void => this.close(explained(`the broker at ${this.address} did not answer in time`));
    const timer = setTimeout(late, timeoutMs);
    try {
      return await new Promise<T>((resolve, reject) => {
        this.interrupt = reject;
        work().then(resolve, reject);
      });
    } catch (error) {
      this.close(explained(error));
      throw this.failure;
    } finally {
      clearTimeout(timer);
      this.interrupt = undefined;
    }
  }

  private async exchange<T>(request: KafkaRequest<T>, version: number): Promise<T> {
    const isFlexible = version >= (request.flexibleFrom ?? Infinity);
    // The headers of a flexible version end in tagged fields, which kafkajs takes for the start of the body.
    const body = pack([isFlexible && int8(0), request.write(version)]);
    const bytes = await this.step(request.isBulky ? TIMEOUTS_MS.bulky : TIMEOUTS_MS.request, () =>
      this.connection.send({
        request: { apiKey: request.key, apiVersion: version, encode: () => ({ buf: body, buffer: body }) },
        response: AS_BYTES,
      }),
    );
    const answer = new WireReader(bytes, isFlexible);
    answer.skipTaggedFields();
    return request.read(answer, version);
  }

  private async open(): Promise<ApiVersions> {
    const { connection } = this;
    await this.step(TIMEOUTS_MS.request, () => connection.connect());
    const versions = await this.exchange(API_VERSIONS, 0);
    connection.setVersions(versions);
    connection.setSupportAuthenticationProtocol(SASL_AUTHENTICATE in versions);
    await this.step(TIMEOUTS_MS.login, () => connection.authenticate());
    return versions;
  }

  /** Sends the request in the newest version that both sides know. */
  send<T>(request: KafkaRequest<T>): Promise<T> {
    return this.inTurn(async () => {
      this.versions ??= await this.open();
      const { minVersion = 0, maxVersion = -1 } = this.versions[request.key] ?? {};
      const [oldest, newest] = request.versions;
      const version = Math.min(newest, maxVersion);
      if (version < Math.max(oldest, minVersion))
        throw new SqlError(
          'feature_not_supported',
          `the broker takes no ${request.name} request of versions ${oldest} to ${newest}`,
          { hint: 'Penstock needs the protocol of Kafka 0.11 or later.' },
        );
      return this.exchange(request, version);
    });
  }

  close(reason: SqlError): void {
    this.failure ??= reason;
    this.interrupt?.(this.failure);
    // Given an error, the socket tells kafkajs, which then drops its timer and its waiting request.
    this.socket?.destroy(this.failure);
  }
}
