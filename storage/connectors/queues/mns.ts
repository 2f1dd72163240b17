/** Alibaba Cloud's Message Service, through its REST interface of 2015-06-06. */
import { createHmac } from 'node:crypto';
import { XMLParser } from 'fast-xml-parser';
import { present, SqlError } from '../../../parser/error.ts';
import { keysFor, type UnsealedEndpoint } from '../credentials.ts';
import { exchange, refusal } from '../http.ts';
import { type EventQueue, inGroupsOf, type ReceivedMessages } from './queue.ts';

const BATCH = 16;
const LEAST_VISIBILITY_SECONDS = 1;
const CONTENT_TYPE = 'text/xml;charset=utf-8';
const xml = new XMLParser({ parseTagValue: false, isArray: (_, path) => String(path) === 'Messages.Message' });

interface MnsResponse {
  readonly Messages?: {
    readonly Message?: readonly { readonly MessageBody?: string; readonly ReceiptHandle: string }[];
  };
  readonly ChangeVisibility?: { readonly ReceiptHandle?: string };
  readonly Error?: { readonly Code?: string; readonly Message?: string };
  /** The receipts that a batch could not delete. */
  readonly Errors?: unknown;
}

/** The default host name contains the account's id, which is known only from a role's ARN. */
export function mnsEndpoint({ settings }: UnsealedEndpoint): string {
  const account = /^acs:ram::(\d+):/.exec(settings.role_arn ?? '')?.[1];
  const region = settings.region?.replace(/^oss-/, '');
  const endpoint = settings.queue_endpoint ?? (account && region && `https://${account}.mns.${region}.aliyuncs.com`);
  if (endpoint) return endpoint;
  throw new SqlError('invalid_parameter_value', 'the connection does not say where its MNS queues are', {
    hint: 'Give it a QUEUE_ENDPOINT, or a ROLE_ARN and a REGION.',
  });
}

export class MnsQueue implements EventQueue {
  private readonly keys: ReturnType<typeof keysFor>;

  constructor(
    private readonly name: string,
    private readonly cloud: UnsealedEndpoint,
  ) {
    this.keys = keysFor(cloud);
  }

  private async request(action: string, method: string, query: string, init: RequestInit): Promise<MnsResponse> {
    const keys = await present(this.keys)();
    const [path, date] = [`/queues/${encodeURIComponent(this.name)}/messages${query}`, new Date().toUTCString()];
    const signed = [method, '', CONTENT_TYPE, date, 'x-mns-version:2015-06-06', path].join('\n');
    const headers = {
      Authorization: `MNS ${keys.accessKeyId}:${createHmac('sha1', keys.secretAccessKey).update(signed).digest('base64')}`,
      'Content-Type': CONTENT_TYPE,
      Date: date,
      'x-mns-version': '2015-06-06',
      ...(keys.sessionToken && { 'security-token': keys.sessionToken }),
    };
    const what = `${action} the queue ${this.name}`;
    const { status, body } = await exchange(what, mnsEndpoint(this.cloud) + path, { ...init, method, headers }, 30_000);
    const answer: MnsResponse = xml.parse(body);
    if (status < 300 || answer.Errors || answer.Error?.Code === 'MessageNotExist') return answer;
    throw refusal(
      what,
      status,
      [answer.Error?.Code ?? `HTTP ${status}`, answer.Error?.Message].filter(Boolean).join(': '),
    );
  }

  /** MNS ignores the reader's visibility timeout and uses the queue's own, so the shortest possible is assumed. */
  async receive(waitSeconds: number, _: number, signal?: AbortSignal): Promise<ReceivedMessages> {
    const { Messages } = await this.request('read', 'GET', `?numOfMessages=${BATCH}&waitseconds=${waitSeconds}`, {
      signal,
    });
    const messages = (Messages?.Message ?? []).map(({ MessageBody = '', ReceiptHandle }) => ({
      body: MessageBody,
      receipt: ReceiptHandle,
    }));
    return { messages, hiddenSeconds: LEAST_VISIBILITY_SECONDS };
  }

  /** Each change gives its message a new receipt. A failed change keeps the old one, and does not fail the others. */
  changeVisibility(receipts: readonly string[], seconds: number): Promise<readonly string[]> {
    const timeout = Math.max(seconds, LEAST_VISIBILITY_SECONDS);
    const change = (receipt: string): Promise<string> =>
      this.request(
        'change the visibility of messages in',
        'PUT',
        `?receiptHandle=${encodeURIComponent(receipt)}&visibilityTimeout=${timeout}`,
        {},
      ).then(
        ({ ChangeVisibility }) => ChangeVisibility?.ReceiptHandle ?? receipt,
        () => receipt,
      );
    return Promise.all(receipts.map(change));
  }

  async delete(receipts: readonly string[]): Promise<void> {
    const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
    for (const group of inGroupsOf(BATCH, receipts)) {
      const items = group.map((receipt) => `<ReceiptHandle>${escaped(receipt)}</ReceiptHandle>`).join('');
      const body = `<?xml version="1.0" encoding="UTF-8"?><ReceiptHandles xmlns="http://mns.aliyuncs.com/doc/v1/">${items}</ReceiptHandles>`;
      await this.request('delete messages from', 'DELETE', '', { body });
    }
  }

  close(): void {}
}
