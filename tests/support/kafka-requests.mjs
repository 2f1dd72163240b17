// The administrative requests that kafkajs lacks, or cannot send to one chosen broker.
import { pbkdf2Sync, randomBytes } from 'node:crypto';
import { connect } from 'node:net';
import { array, bytes, int8, int16, int32, int64, pack, reader, string } from './kafka-wire.mjs';

/** Sends one request on a connection of its own, and gives a reader of the response. */
export async function request(address, key, version, body) {
  const [host, port] = address.split(':');
  const socket = connect(Number(port), host).setTimeout(15_000, () => socket.destroy());
  socket.write(pack(bytes(pack(int16(key), int16(version), int32(0), string('tests'), body))));
  let answer = pack();
  for await (const chunk of socket) {
    answer = pack(answer, chunk);
    if (answer.length >= 4 && answer.length >= 4 + answer.readInt32BE()) return reader(answer.subarray(8));
  }
  throw new Error(`${address} did not answer`);
}

/** What one broker knows: the live brokers, and the topic's partitions in order. It never creates the topic. */
export async function metadata(address, topic) {
  const read = await request(address, 3, 7, [array(topic ? [topic] : [], string), int8(0)]);
  read.int32();
  const brokers = read.array(() => {
    const [id, host, port] = [read.int32(), read.string(), read.int32(), read.string()];
    return { id, address: `${host}:${port}` };
  });
  read.string();
  read.int32();
  const partition = () => {
    const [, index, leader, epoch] = [read.int16(), read.int32(), read.int32(), read.int32()];
    const [replicas, isr] = [read.array(read.int32), read.array(read.int32), read.array(read.int32)];
    return { index, leader, epoch, replicas, isr };
  };
  const [found] = read.array(() => [read.int16(), read.string(), read.int8(), read.array(partition)].at(-1));
  return { brokers, partitions: (found ?? []).sort((a, b) => a.index - b.index) };
}

/** A partition's first or last offset, or undefined if this broker does not yet serve it as its leader. */
export async function offsetAt(address, topic, partition, edge) {
  const asked = [int32(partition), int64(edge === 'start' ? -2 : -1)];
  const read = await request(address, 2, 1, [int32(-1), int32(1), string(topic), int32(1), asked]);
  const [, , , , error, , offset] = [
    read.int32,
    read.string,
    read.int32,
    read.int32,
    read.int16,
    read.int64,
    read.int64,
  ].map((next) => next());
  return error ? undefined : offset;
}

/** Asks for an election. Whether it had an effect shows in the metadata. */
export async function electLeader(address, topic, partition, kind) {
  const partitions = [int32(1), string(topic), array([partition], int32)];
  await request(address, 43, 1, [int8(kind === 'unclean' ? 1 : 0), partitions, int32(10_000)]);
}

/** Commits an offset for a group that has no members. `address` must be that of the group's coordinator. */
export async function commitOffset(address, groupId, topic, partition, offset) {
  const noMember = [int32(-1), string(''), int64(-1)];
  const offsets = [int32(1), string(topic), int32(1), int32(partition), int64(offset), string('')];
  await request(address, 8, 2, [string(groupId), noMember, offsets]);
}

/** The field of a newer request, for lengths under 127, which take one byte. */
const compact = (data) => [int8(data.length + 1), data];
const NO_TAGS = int8(0);

/** Sets a user's password for SCRAM with SHA-256 or SHA-512. */
export async function setScramPassword(address, user, password, bits) {
  const [salt, iterations] = [randomBytes(16), 4096];
  const salted = pbkdf2Sync(password, salt, iterations, bits / 8, `sha${bits}`);
  const upsertion = [compact(Buffer.from(user)), int8(bits / 256), int32(iterations), compact(salt), compact(salted)];
  const read = await request(address, 51, 0, [NO_TAGS, int8(1), int8(2), upsertion, NO_TAGS, NO_TAGS]);
  read.skip(6);
  read.skip(read.int8() - 1);
  const error = read.int16();
  if (error) throw new Error(`Kafka refused the password of ${user} with error ${error}`);
}
