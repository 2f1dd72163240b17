// A scripted Kafka cluster, for what librdkafka's mock lacks: transactions, compaction, offsets by time, changes to
// topics, TLS and SASL. Tests write to its logs directly, so it serves only the requests of a reader.
import { EventEmitter, once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { array, bytes, int8, int16, int32, int64, login, pack, reader, recordBatch, string } from './kafka-wire.mjs';

const [OUT_OF_RANGE, UNKNOWN_TOPIC, NOT_LEADER, TOPIC_DENIED, BAD_MECHANISM, LOGIN_FAILED] = [1, 3, 6, 29, 33, 58];
const [TRANSACTIONAL, CONTROL] = [0x10, 0x20];

class Partition {
  start = 0;
  end = 0;
  leader = 0;
  batches = [];
  aborted = [];
  /** By producer, the first offset of its open transaction. */
  open = new Map();

  constructor(changed) {
    this.changed = changed;
  }

  get stable() {
    return Math.min(this.end, ...this.open.values());
  }

  /** An item is a value, or `{ value, key, headers, time }`. `keep` lists the offsets that compaction has left. */
  write(items, { keep, producer, attributes = 0, compress } = {}) {
    const base = this.end;
    const records = items
      .map((item, i) => ({
        offset: base + i,
        time: Date.now(),
        ...(item?.value === undefined ? { value: item } : item),
      }))
      .filter(({ offset }) => keep?.includes(offset) ?? true);
    if (producer && !this.open.has(producer)) this.open.set(producer, base);
    this.end += items.length;
    const batch = { base, last: this.end - 1, records, producer, compress };
    this.batches.push({
      ...batch,
      data: recordBatch({ ...batch, attributes: attributes | (producer ? TRANSACTIONAL : 0) }),
    });
    this.changed();
    return this;
  }

  finish(producer, outcome) {
    if (outcome === 'abort') this.aborted.push({ producer, first: this.open.get(producer), last: this.end });
    const marker = { key: pack(int16(0), int16(outcome === 'abort' ? 0 : 1)), value: Buffer.alloc(6) };
    this.write([marker], { producer, attributes: CONTROL });
    this.open.delete(producer);
    return this;
  }

  offsetAt(time, committed) {
    const end = committed ? this.stable : this.end;
    if (time < 0) return time === -2 ? this.start : end;
    const records = this.batches.flatMap((batch) => batch.records);
    return records.find((each) => each.time >= time && each.offset >= this.start && each.offset < end)?.offset ?? -1;
  }

  /** Cut off at `limit`, even inside a batch. Only an answer's first batch is sent whole whatever its size. */
  read(offset, committed, limit, isFirst) {
    const end = committed ? this.stable : this.end;
    const batches = this.batches.filter(({ last }) => last >= offset && last < end).map(({ data }) => data);
    const size = batches.reduce((sum, data) => sum + data.length, 0);
    return Buffer.concat(batches, Math.min(size, Math.max(limit, isFirst ? (batches[0]?.length ?? 0) : 0)));
  }
}

/** `secure` holds the options of a TLS server. With `mechanisms`, a client must log in with one of `passwords`. */
export async function startBroker({ nodes = 1, fetchVersion = 11, secure, mechanisms } = {}) {
  const [topics, groups, passwords, denied, sockets] = [new Map(), new Map(), new Map(), new Set(), new Set()];
  const events = new EventEmitter().setMaxListeners(0);
  const changed = () => events.emit('change');
  const ports = [];
  const node = (id) => [int32(id), string('127.0.0.1'), int32(ports[id])];
  const topicError = (topic) => (denied.has(topic) ? TOPIC_DENIED : topics.has(topic) ? 0 : UNKNOWN_TOPIC);

  function find(topic, index, { nodeId }) {
    const log = topics.get(topic)?.[index];
    return { log, error: topicError(topic) || (!log ? UNKNOWN_TOPIC : log.leader === nodeId ? 0 : NOT_LEADER) };
  }

  /** Reads a list of partitions by topic, and gives a way to answer for each. */
  function asked(read, more = () => ({})) {
    const list = read.array(() => [read.string(), read.array(() => ({ index: read.int32(), ...more() }))]);
    return (answer) =>
      array(list, ([topic, parts]) => [
        string(topic),
        array(parts, (part) => [int32(part.index), answer(topic, part)]),
      ]);
  }

  function listOffsets(read, session) {
    read.int32();
    const committed = read.int8() === 1;
    const each = asked(read, () => ({ time: read.int64() }));
    const answer = (topic, { index, time }) => {
      const { log, error } = find(topic, index, session);
      return [int16(error), int64(-1), int64(error ? -1 : log.offsetAt(time, committed))];
    };
    return [int32(0), each(answer)];
  }

  async function fetch(read, session) {
    const since = (version, parts) => (fetchVersion >= version ? parts : []);
    const skip = (version, length) => read.skip(fetchVersion >= version ? length : 0);
    const [, waitMs, , maxBytes, committed] = [read.int32(), read.int32(), read.int32(), read.int32(), read.int8()];
    skip(7, 8);
    const each = asked(read, () => {
      const [, offset, , limit] = [skip(9, 4), read.int64(), skip(5, 8), read.int32()];
      return { offset, limit };
    });
    cluster.fetches++;
    let [sent, failed] = [0, false];
    const answer = (topic, { index, offset, limit }) => {
      const { log, error: missing } = find(topic, index, session);
      const error = missing || (offset < log.start || offset > log.end ? OUT_OF_RANGE : 0);
      const data = error ? pack() : log.read(offset, committed, Math.min(limit, maxBytes - sent), sent === 0);
      const aborted = error || !committed ? [] : log.aborted.filter(({ last }) => last >= offset);
      sent += data.length;
      failed ||= error > 0;
      return [
        [int16(error), int64(error ? -1 : log.end), int64(error ? -1 : log.stable), since(5, int64(log?.start ?? -1))],
        array(aborted, ({ producer, first }) => [int64(producer), int64(first)]),
        [since(11, int32(-1)), bytes(data)],
      ];
    };
    let answers = each(answer);
    if (sent === 0 && !failed) {
      await once(events, 'change', { signal: AbortSignal.timeout(waitMs) }).catch(() => {});
      answers = each(answer);
    }
    return [int32(0), since(7, [int16(0), int32(0)]), answers];
  }

  function metadata(read) {
    const partition = ({ leader }, i) => [int16(0), int32(i), int32(leader), int32(0), int32(0), int32(0)];
    const topic = (name) => [
      [int16(topicError(name)), string(name), int8(0)],
      array(topicError(name) ? [] : topics.get(name), partition),
    ];
    const brokers = array(ports, (_, id) => [node(id), string(null)]);
    return [int32(0), brokers, string('scripted'), int32(0), array(read.array(read.string), topic)];
  }

  function offsetCommit(read) {
    const [group] = [read.string(), read.int32(), read.string(), read.int64()];
    const each = asked(read, () => ({ offset: read.int64(), note: read.string() }));
    const answer = (topic, { index, offset }) => {
      groups.set(group, { ...groups.get(group), [`${topic}:${index}`]: offset });
      return int16(0);
    };
    return [int32(0), each(answer)];
  }

  function offsetFetch(read) {
    const offsets = groups.get(read.string());
    const answer = (topic, { index }) => [int64(offsets?.[`${topic}:${index}`] ?? -1), string(''), int16(0)];
    return [int32(0), asked(read)(answer), int16(0)];
  }

  function handshake(read, session) {
    const mechanism = read.string();
    session.login = login(mechanism, passwords);
    session.login.next();
    return [int16(mechanisms?.includes(mechanism) ? 0 : BAD_MECHANISM), array(mechanisms ?? [], string)];
  }

  function authenticate(read, session) {
    const { done, value } = session.login.next(read.bytes().toString());
    const refused = value === undefined;
    session.trusted = done && !refused;
    const message = refused ? 'Authentication failed: Invalid username or password' : null;
    return [int16(refused ? LOGIN_FAILED : 0), string(message), bytes(Buffer.from(value ?? '')), int64(0)];
  }

  const versions = () => [
    int16(0),
    array(apis, ({ key, version }) => [int16(key), int16(version), int16(version)]),
    int32(0),
  ];
  const apis = [
    { key: 1, version: fetchVersion, serve: fetch },
    { key: 2, version: 2, serve: listOffsets },
    { key: 3, version: 6, serve: metadata },
    { key: 8, version: 3, serve: offsetCommit },
    { key: 9, version: 3, serve: offsetFetch },
    { key: 10, version: 1, serve: () => [int32(0), int16(0), string(null), node(0)] },
    { key: 17, version: 1, serve: handshake, open: true },
    { key: 18, version: 2, serve: versions, open: true },
    { key: 36, version: 1, serve: authenticate, open: true },
  ];

  async function converse(socket, nodeId) {
    const session = { nodeId, trusted: !mechanisms };
    let input = pack();
    for await (const chunk of socket) {
      input = pack(input, chunk);
      // A TLS greeting reads as a request of an absurd size, on which a broker hangs up.
      if (input[0] !== 0) return;
      while (input.length >= 4 && input.length >= 4 + input.readInt32BE()) {
        const read = reader(input.subarray(4));
        input = input.subarray(4 + input.readInt32BE());
        const [key, , id] = [read.int16(), read.int16(), read.int32(), read.string()];
        const api = apis.find((each) => each.key === key);
        if (!(api.open || session.trusted) || key === cluster.hangsUpOn) return;
        socket.write(pack(bytes(pack(int32(id), await api.serve(read, session)))));
      }
    }
  }

  const servers = Array.from({ length: nodes }, (_, nodeId) => {
    const accept = (socket) => {
      sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
      converse(socket.setNoDelay(), nodeId).catch(() => socket.destroy());
    };
    return secure ? tls.createServer(secure, accept) : net.createServer(accept);
  });
  const cluster = {
    fetches: 0,
    groups,
    passwords,
    /** Topics that no client may read. */
    denied,
    /** The key of a request that is answered by closing the connection. */
    hangsUpOn: undefined,
    connections: () => sockets.size,
    /** Makes the topic, or makes it anew, and gives its partitions. */
    create(topic, count = 1) {
      topics.set(topic, []);
      return Array.from({ length: count }, () => cluster.grow(topic));
    },
    grow(topic) {
      topics.get(topic).push(new Partition(changed));
      return topics.get(topic).at(-1);
    },
    remove: (topic) => topics.delete(topic),
    hangUp() {
      for (const socket of sockets) socket.destroy();
    },
    async start() {
      for (const [id, server] of servers.entries()) {
        await once(server.listen(ports[id] ?? 0, '127.0.0.1'), 'listening');
        ports[id] = server.address().port;
      }
      cluster.address = `127.0.0.1:${ports[0]}`;
    },
    stop() {
      for (const server of servers) server.close();
      cluster.hangUp();
    },
  };
  await cluster.start();
  return cluster;
}
