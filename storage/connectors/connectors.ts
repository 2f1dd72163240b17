/** Opens what the catalog's connections and volumes name. Each client is large, and is loaded only when needed. */

import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { present } from '../../parser/error.ts';
import type { Catalog } from '../catalog/catalog.ts';
import type {
  ConnectionSettings,
  Endpoint,
  FileInput,
  KafkaInput,
  QueueReference,
  TrinoSettings,
  Volume,
} from '../catalog/objects.ts';
import { Api } from './api.ts';
import type { UnsealedEndpoint } from './credentials.ts';
import type { FileSource } from './files/files.ts';
import { Folder, type FolderAccess, volumesPath } from './files/folder.ts';
import { Brokers } from './kafka/brokers.ts';
import type { KafkaCluster } from './kafka/cluster.ts';
import type { Security } from './kafka/connection.ts';
import type { SchemaRegistry } from './kafka/registry.ts';
import type { ClientOptions, PostgresClient } from './postgres/client.ts';
import type { EventQueue } from './queues/queue.ts';
import type { Secrets } from './secrets.ts';
import type { TrinoQuery } from './trino.ts';
import type { WebhookClient } from './webhook.ts';

/** The names of the settings that are sealed. A webhook's URL is among them, and that of a token endpoint is not. */
const SECRET = /password|secret|token$|access_key|api_key|ssl_key|webhook_url/;

export function endpointOf(catalog: Catalog, via: KafkaInput['via']): Endpoint {
  return typeof via === 'number' ? catalog.get(via, 'connection').endpoint : via;
}

export class Connectors {
  private readonly apis = new WeakMap<Endpoint, Api>();
  /** One object for each definition of a Kafka connection, so that its statements and jobs share their tokens. */
  private readonly securities = new WeakMap<Endpoint, Security>();

  constructor(
    readonly folders: FolderAccess,
    private readonly secrets: Secrets,
  ) {}

  seal({ type, settings }: UnsealedEndpoint): Endpoint {
    const part = (secret: boolean): ConnectionSettings =>
      Object.fromEntries(Object.entries(settings).filter(([name]) => SECRET.test(name) === secret));
    return { type, settings: part(false), sealed: this.secrets.seal(part(true)) };
  }

  unseal({ type, settings, sealed }: Endpoint): UnsealedEndpoint {
    return { type, settings: { ...settings, ...this.secrets.unseal<ConnectionSettings>(sealed) } };
  }

  urlOf(volume: Pick<Volume, 'id' | 'url'>): string {
    return volume.url ?? pathToFileURL(join(volumesPath(this.folders.dataDir), '.managed', `${volume.id}/`)).href;
  }

  async files(
    catalog: Catalog,
    volume: Volume,
    { folder, recursive }: Pick<FileInput, 'folder' | 'recursive'>,
  ): Promise<FileSource> {
    const url = this.urlOf(volume);
    if (volume.connectionId === undefined)
      return new Folder(url + folder, fileURLToPath(url), folder, recursive, this.folders);
    const { Bucket } = await import('./files/bucket.ts');
    return new Bucket(url + folder, recursive, this.unseal(endpointOf(catalog, volume.connectionId)));
  }

  async queue(catalog: Catalog, volume: Volume, { provider, name }: QueueReference): Promise<EventQueue> {
    const cloud = this.unseal(endpointOf(catalog, present(volume.connectionId)));
    return provider === 'AWS_SQS'
      ? new (await import('./queues/sqs.ts')).SqsQueue(name, cloud)
      : new (await import('./queues/mns.ts')).MnsQueue(name, cloud);
  }

  async cluster(endpoint: Endpoint): Promise<KafkaCluster> {
    const { settings } = this.unseal(endpoint);
    const security =
      this.securities.get(endpoint) ?? (await (await import('./kafka/security.ts')).securityFor(settings));
    this.securities.set(endpoint, security);
    return new (await import('./kafka/cluster.ts')).KafkaCluster(
      present(settings.bootstrap_servers).split(','),
      security,
    );
  }

  async brokers(endpoint: Endpoint, topics: readonly string[]): Promise<Brokers> {
    return new Brokers(await this.cluster(endpoint), topics);
  }

  /** Returns one client for each definition of a connection, so that its limits hold across statements. */
  api(endpoint: Endpoint): Api {
    const api = this.apis.get(endpoint) ?? new Api(this.unseal(endpoint).settings);
    this.apis.set(endpoint, api);
    return api;
  }

  async postgres(endpoint: Endpoint, options?: ClientOptions): Promise<PostgresClient> {
    return (await import('./postgres/client.ts')).PostgresClient.open(this.unseal(endpoint).settings, options);
  }

  async webhook(endpoint: Endpoint): Promise<WebhookClient> {
    return new (await import('./webhook.ts')).WebhookClient(this.unseal(endpoint).settings);
  }

  sealPassword(password: string): string {
    return this.secrets.seal({ password });
  }

  async trino(
    name: string,
    { url, user, sealed }: TrinoSettings,
    sql: string,
    onProgress?: (progress: string) => void,
  ): Promise<TrinoQuery> {
    const password = sealed && this.secrets.unseal<{ password: string }>(sealed).password;
    return new (await import('./trino.ts')).TrinoQuery({ name, url, user, password }, sql, onProgress);
  }

  async registry(endpoint: Endpoint): Promise<SchemaRegistry | undefined> {
    if (!endpoint.settings.schema_registry_url) return undefined;
    return new (await import('./kafka/registry.ts')).SchemaRegistry(this.unseal(endpoint).settings);
  }

  /** Fails, naming the cause, unless the service answers and accepts the credentials. */
  async test(endpoint: Endpoint, signal?: AbortSignal): Promise<void> {
    // An API has no request that is sure to be there and to cost nothing.
    if (endpoint.type === 'API') return;
    if (endpoint.type === 'POSTGRES') return (await this.postgres(endpoint, { signal })).close();
    if (endpoint.type !== 'KAFKA')
      return (await import('./files/bucket.ts')).testBuckets(this.unseal(endpoint), signal);
    const cluster = await this.cluster(endpoint);
    try {
      await cluster.metadata([]);
    } catch (error) {
      throw cluster.failure('connect to Kafka', error);
    } finally {
      cluster.close();
    }
    await (await this.registry(endpoint))?.check();
  }
}
