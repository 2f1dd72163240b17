// An idempotent producer, for input that must be in a topic exactly once although brokers fail. kafkajs cannot be
// trusted with that: when a leader moves, it may report as sent what no broker took.
import { crc32c } from '@node-rs/crc32';
import { metadata, request } from './kafka-requests.mjs';
import { bytes, int8, int16, int32, int64, pack, sized, string, varint } from './kafka-wire.mjs';
import { until } from './processes.mjs';

const [PRODUCE, INIT_PRODUCER_ID] = [0, 22];
const DUPLICATE_SEQUENCE = 46;
const ALL_REPLICAS = -1;
const LONGEST_OUTAGE_MS = 120_000;

function recordBatch(producerId, sequence, values) {
  const noKey = varint(-1);
  const records = values.map((value, i) => sized(pack(int8(0), varint(0), varint(i), noKey, sized(value), varint(0))));
  const time = int64(Date.now());
  const checked = pack(
    [int16(0), int32(values.length - 1), time, time],
    [int64(producerId), int16(0), int32(sequence), int32(values.length), records],
  );
  return pack(int64(0), bytes(pack(int32(-1), int8(2), int32(crc32c(checked)), checked)));
}

async function newProducerId(address) {
  const read = await request(address, INIT_PRODUCER_ID, 0, [string(null), int32(0)]);
  const [, error, id] = [read.int32(), read.int16(), read.int64()];
  return error === 0 && { id };
}

/**
 * Gives a function that appends text values to a partition, and returns once every in-sync replica has them. It sends
 * the same numbered batch until then, and brokers drop the repeats. Calls for one partition must not overlap.
 */
export async function exactWriter(servers, topic) {
  const producer = await until(() => newProducerId(servers[0]), 'a producer id');
  const sequences = new Map();
  let turn = 0;

  async function append(partition, batch) {
    const { brokers, partitions } = await metadata(servers[turn++ % servers.length], topic);
    const leader = brokers.find(({ id }) => id === partitions[partition]?.leader);
    if (!leader) return false;
    const data = [int32(1), string(topic), int32(1), int32(partition), bytes(batch)];
    const read = await request(leader.address, PRODUCE, 3, [string(null), int16(ALL_REPLICAS), int32(10_000), data]);
    const error = [read.int32(), read.string(), read.int32(), read.int32(), read.int16()].at(-1);
    return error === 0 || error === DUPLICATE_SEQUENCE;
  }

  return async (partition, values) => {
    const sequence = sequences.get(partition) ?? 0;
    const batch = recordBatch(producer.id, sequence, values);
    await until(
      () => append(partition, batch).catch(() => false),
      `a write to ${topic}:${partition}`,
      LONGEST_OUTAGE_MS,
    );
    sequences.set(partition, sequence + values.length);
  };
}
