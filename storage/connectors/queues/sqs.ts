import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  GetQueueUrlCommand,
  ReceiveMessageCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import { sharedEndpoint } from '../addresses.ts';
import { keysFor, regionFor, TIMEOUTS, type UnsealedEndpoint } from '../credentials.ts';
import { sdkFailure } from '../http.ts';
import { type EventQueue, inGroupsOf, type ReceivedMessages } from './queue.ts';

const BATCH = 10;

/** Reads an ARN, a URL or a bare name. A URL's host is ignored, since only the connection may choose the host. */
function readReference(reference: string): { region?: string; account?: string; name: string } {
  const [arn, , , region, account, name] = reference.split(':');
  if (arn === 'arn' && name) return { region, account, name };
  const parts = reference.split('/');
  return {
    region: /\/\/sqs\.([\w-]+)\.amazonaws/.exec(reference)?.[1],
    account: parts.at(-2),
    name: parts.at(-1) ?? '',
  };
}

export class SqsQueue implements EventQueue {
  private readonly client: SQSClient;
  private url?: string;

  constructor(
    private readonly reference: string,
    cloud: UnsealedEndpoint,
  ) {
    this.client = new SQSClient({
      endpoint: cloud.settings.queue_endpoint ?? sharedEndpoint(cloud),
      region: readReference(reference).region ?? regionFor(cloud),
      credentials: keysFor(cloud),
      useQueueUrlAsEndpoint: false,
      requestHandler: TIMEOUTS,
    });
  }

  private async request<T>(action: string, work: (url: string | undefined) => Promise<T>): Promise<T> {
    const { name, account } = readReference(this.reference);
    try {
      this.url ??= (
        await this.client.send(new GetQueueUrlCommand({ QueueName: name, QueueOwnerAWSAccountId: account }))
      ).QueueUrl;
      return await work(this.url);
    } catch (error) {
      throw sdkFailure(`${action} the queue ${this.reference}`, error);
    }
  }

  receive(waitSeconds: number, hiddenSeconds: number, signal?: AbortSignal): Promise<ReceivedMessages> {
    return this.request('read', async (QueueUrl) => {
      const command = new ReceiveMessageCommand({
        QueueUrl,
        MaxNumberOfMessages: BATCH,
        WaitTimeSeconds: waitSeconds,
        VisibilityTimeout: hiddenSeconds,
      });
      const { Messages = [] } = await this.client.send(command, { abortSignal: signal });
      const messages = Messages.map(({ Body = '', ReceiptHandle = '' }) => ({ body: Body, receipt: ReceiptHandle }));
      return { messages, hiddenSeconds };
    });
  }

  changeVisibility(receipts: readonly string[], VisibilityTimeout: number): Promise<readonly string[]> {
    return this.request('change the visibility of messages in', async (QueueUrl) => {
      const Entries = receipts.map((ReceiptHandle, i) => ({ Id: String(i), ReceiptHandle, VisibilityTimeout }));
      await this.client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries }));
      return receipts;
    });
  }

  /** An expired receipt does not fail the others. Its message is delivered again, and its file is already loaded. */
  delete(receipts: readonly string[]): Promise<void> {
    return this.request('delete messages from', async (QueueUrl) => {
      const entries = inGroupsOf(BATCH, receipts).map((group) =>
        group.map((ReceiptHandle, i) => ({ Id: String(i), ReceiptHandle })),
      );
      await Promise.all(
        entries.map((Entries) => this.client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }))),
      );
    });
  }

  close(): void {
    this.client.destroy();
  }
}
