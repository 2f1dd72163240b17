// Alibaba's MNS and STS, and Tencent's STS. Each works out a request's signature from what arrived on the wire.
import { createHash, createHmac, randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { serve } from './clouds.mjs';

const hmac = (hash, key, data) => createHmac(hash, key).update(data).digest();
const isFresh = (time) => Math.abs(Date.now() - time) < 300_000;

/** MNS gives a new receipt each time that it hides a message, and the old one no longer works. */
const hide = (message, seconds) =>
  Object.assign(message, { receipt: `+/${randomUUID()}`, hiddenUntil: Date.now() + seconds * 1000 });

/** `accounts` maps a key's id to its `secret` and, if it is temporary, its `token`. Empty polls are answered at once. */
export async function startMns(accounts) {
  const queues = new Map();
  const endpoint = await serve(async (request, response) => {
    const { method, url, headers } = request;
    const body = await text(request);
    const answer = (status, root, inner) =>
      response
        .writeHead(status)
        .end(`<?xml version="1.0"?><${root} xmlns="http://mns.aliyuncs.com/doc/v1/">${inner}</${root}>`);
    const refuse = (status, code) => answer(status, 'Error', `<Code>${code}</Code><Message>Refused.</Message>`);
    const [, id, signature] = /^MNS (.+):(.+)$/.exec(headers.authorization) ?? [];
    const own = Object.keys(headers).filter((name) => name.startsWith('x-mns-'));
    const signed = [
      method,
      headers['content-md5'],
      headers['content-type'],
      headers.date,
      ...own.sort().map((name) => `${name}:${headers[name]}`),
      url,
    ].join('\n');
    if (!accounts[id] || accounts[id].token !== headers['security-token']) return refuse(403, 'InvalidAccessKeyId');
    if (signature !== hmac('sha1', accounts[id].secret, signed).toString('base64'))
      return refuse(403, 'SignatureDoesNotMatch');
    if (!isFresh(Date.parse(headers.date))) return refuse(408, 'TimeExpired');
    const { pathname, searchParams } = new URL(url, endpoint);
    const messages = queues.get(/^\/queues\/([^/]+)\/messages$/.exec(pathname)?.[1]);
    if (!messages) return refuse(404, 'QueueNotExist');
    if (method === 'PUT') {
      const seconds = Number(searchParams.get('visibilityTimeout'));
      if (!(seconds >= 1 && seconds <= 43_200)) return refuse(400, 'InvalidArgument');
      const held = [...messages].find(({ receipt }) => receipt === searchParams.get('receiptHandle'));
      if (!held || held.hiddenUntil < Date.now()) return refuse(404, 'MessageNotExist');
      hide(held, seconds).changes++;
      return answer(200, 'ChangeVisibility', `<ReceiptHandle>${held.receipt}</ReceiptHandle>`);
    }
    const receipts = [...body.matchAll(/<ReceiptHandle>(.*?)</g)].map(([, receipt]) => receipt);
    const count = method === 'DELETE' ? receipts.length : Number(searchParams.get('numOfMessages'));
    if (
      headers['x-mns-version'] !== '2015-06-06' ||
      !(count >= 1 && count <= 16) ||
      searchParams.get('waitseconds') > 30
    )
      return refuse(400, 'InvalidArgument');
    if (method === 'DELETE') {
      for (const message of messages) if (receipts.includes(message.receipt)) messages.delete(message);
      return response.writeHead(204).end();
    }
    const visible = [...messages].filter(({ hiddenUntil }) => hiddenUntil < Date.now()).slice(0, count);
    if (visible.length === 0) return refuse(404, 'MessageNotExist');
    for (const message of visible) hide(message, 5).receives++;
    const items = visible.map(
      (each) =>
        `<Message><ReceiptHandle>${each.receipt}</ReceiptHandle><MessageBody>${each.body}</MessageBody></Message>`,
    );
    return answer(200, 'Messages', items.join(''));
  });
  return {
    endpoint,
    queue(name) {
      const messages = new Set();
      queues.set(name, messages);
      const send = (body) =>
        messages.add({ body: Buffer.from(body).toString('base64'), hiddenUntil: 0, receives: 0, changes: 0 });
      const announce = (bucket, key) => {
        const oss = { bucket: { name: bucket }, object: { key } };
        send(JSON.stringify({ events: [{ eventName: 'ObjectCreated:PutObject', eventSource: 'acs:oss', oss }] }));
      };
      return { messages, send, announce };
    },
  };
}

/** Both token services give `granted` for `seconds`, log each grant's parameters in `grants`, and fail with `error` if it is set. */
const tokenService = () => ({ grants: [], seconds: 3600, error: undefined });

export async function startAlibabaSts(accounts, granted) {
  const sts = tokenService();
  const escaped = (value) =>
    [...Buffer.from(value)]
      .map((byte) => String.fromCharCode(byte))
      .map((char) => (/[\w.~-]/.test(char) ? char : `%${Buffer.from(char, 'latin1').toString('hex').toUpperCase()}`))
      .join('');
  sts.endpoint = await serve(({ method, url }, response) => {
    const { Signature, ...given } = Object.fromEntries(new URL(url, sts.endpoint).searchParams);
    const refuse = (status, Code) => response.writeHead(status).end(JSON.stringify({ Code }));
    const account = accounts[given.AccessKeyId];
    if (!account || account.token !== given.SecurityToken) return refuse(404, 'InvalidAccessKeyId.NotFound');
    const pairs = Object.keys(given)
      .sort()
      .map((name) => `${name}=${escaped(given[name])}`);
    const signed = [method, escaped('/'), escaped(pairs.join('&'))].join('&');
    if (Signature !== hmac('sha1', `${account.secret}&`, signed).toString('base64'))
      return refuse(400, 'SignatureDoesNotMatch');
    if (given.Action !== 'AssumeRole' || given.Version !== '2015-04-01' || !isFresh(Date.parse(given.Timestamp)))
      return refuse(400, 'InvalidParameter');
    if (sts.error) return refuse(sts.error === 'NoPermission' ? 403 : 400, sts.error);
    sts.grants.push(given);
    const Credentials = {
      AccessKeyId: granted.id,
      AccessKeySecret: granted.secret,
      SecurityToken: granted.token,
      Expiration: new Date(Date.now() + sts.seconds * 1000).toISOString().replace(/\.\d+/, ''),
    };
    return response.end(JSON.stringify({ Credentials }));
  });
  return sts;
}

/** Tencent answers 200 even when it refuses. */
export async function startTencentSts(accounts, granted) {
  const sts = tokenService();
  const digest = (data) => createHash('sha256').update(data).digest('hex');
  sts.endpoint = await serve(async (request, response) => {
    const { method, url, headers } = request;
    const body = await text(request);
    const refuse = (Code) => response.end(JSON.stringify({ Response: { Error: { Code } } }));
    const [, id, scope, names, signature] =
      /^TC3-HMAC-SHA256 Credential=([^/]+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)$/.exec(headers.authorization) ??
      [];
    if (!accounts[id] || accounts[id].token !== headers['x-tc-token']) return refuse('AuthFailure.SecretIdNotFound');
    const time = headers['x-tc-timestamp'];
    const day = new Date(time * 1000).toISOString().slice(0, 10);
    const lines = names.split(';').map((name) => `${name}:${headers[name].toLowerCase()}\n`);
    const canonical = [method, url, '', lines.join(''), names, digest(body)].join('\n');
    const key = hmac('sha256', hmac('sha256', hmac('sha256', `TC3${accounts[id].secret}`, day), 'sts'), 'tc3_request');
    if (
      signature !== hmac('sha256', key, ['TC3-HMAC-SHA256', time, scope, digest(canonical)].join('\n')).toString('hex')
    )
      return refuse('AuthFailure.SignatureFailure');
    if (headers['x-tc-action'] !== 'AssumeRole' || headers['x-tc-version'] !== '2018-08-13' || !isFresh(time * 1000))
      return refuse('InvalidParameter');
    if (sts.error) return refuse(sts.error);
    sts.grants.push(JSON.parse(body));
    const Credentials = { TmpSecretId: granted.id, TmpSecretKey: granted.secret, Token: granted.token };
    return response.end(
      JSON.stringify({ Response: { Credentials, ExpiredTime: Math.floor(Date.now() / 1000) + sts.seconds } }),
    );
  });
  return sts;
}
