// What a test does to a running Kafka cluster. A change returns only once every live broker shows it.
import { execFile, execFileSync } from 'node:child_process';
import { promisify } from 'node:util';
import kafkajs from 'kafkajs';
import { commitOffset, electLeader, metadata, offsetAt, setScramPassword } from './kafka-requests.mjs';
import { until } from './processes.mjs';
import { findProgram } from './programs.mjs';

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;

const encode = (value) =>
  value === null || typeof value === 'string' || Buffer.isBuffer(value) ? value : JSON.stringify(value);
const encoded = (message) => ({ ...message, value: encode(message.value) });
const entries = (configs) => Object.entries(configs).map(([name, value]) => ({ name, value: String(value) }));

/** `servers` lists the address of every broker. */
export function kafkaClient(servers) {
  const retry = { initialRetryTime: 50, maxRetryTime: 1000, retries: 30 };
  const client = new kafkajs.Kafka({
    brokers: servers,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 10_000,
    retry,
  });
  const newProducer = (options) =>
    client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, ...options });
  const kcat = ['-b', servers.join(',')];

  /** Each call has connections of its own, because kafkajs remembers topics and brokers that are gone. */
  async function using(connection, act) {
    await connection.connect();
    try {
      return await act(connection);
    } finally {
      await connection.disconnect();
    }
  }
  const admin = (act) => using(client.admin(), act);

  /** The metadata of each broker that answers. */
  async function views(topic) {
    const asked = servers.map((address) =>
      metadata(address, topic).then(
        (view) => ({ ...view, address }),
        () => [],
      ),
    );
    return (await Promise.all(asked)).flat();
  }
  const agreed = (topic, check, what) =>
    until(async () => {
      const all = await views(topic);
      return all.length > 0 && all.every(check) && all[0];
    }, what);
  const anyView = (topic) => agreed(topic, () => true, 'a broker to answer');
  const partitions = async (topic) => (await anyView(topic)).partitions;

  async function offset(topic, partition, edge) {
    const ask = async () => {
      const view = await anyView(topic);
      const leader = view.brokers.find(({ id }) => id === view.partitions[partition]?.leader);
      const found = leader && (await offsetAt(leader.address, topic, partition, edge).catch(() => undefined));
      return found !== undefined && { found };
    };
    return (await until(ask, `a leader to serve ${topic}:${partition}`)).found;
  }

  async function served(topic, count) {
    await agreed(topic, (view) => view.partitions.length === count, `${count} partitions of ${topic}`);
    for (let partition = 0; partition < count; partition++) await offset(topic, partition, 'end');
  }

  /** `replicas` lists broker ids for each partition, with the leader first. It takes the place of `partitions`. */
  async function createTopic(topic, { partitions: count = 1, replicas, configs = {} } = {}) {
    const layout = replicas
      ? { replicaAssignment: replicas.map((ids, partition) => ({ partition, replicas: ids })) }
      : { numPartitions: count, replicationFactor: Math.min(servers.length, 3) };
    const topics = [{ topic, ...layout, configEntries: entries(configs) }];
    if (!(await admin((it) => it.createTopics({ topics, waitForLeaders: false }))))
      throw new Error(`the topic ${topic} exists already`);
    await served(topic, replicas?.length ?? count);
  }

  async function elect(topic, partition, kind, isDone) {
    await until(async () => {
      await electLeader((await anyView()).address, topic, partition, kind);
      return (await views(topic)).every((view) => isDone(view.partitions[partition]));
    }, `a new leader of ${topic}:${partition}`);
    await offset(topic, partition, 'end');
  }

  /** What a consumer group has committed, by partition. */
  async function groupOffsets(groupId, topic) {
    const ask = () => admin((it) => it.fetchOffsets({ groupId, topics: [topic] }));
    // A new coordinator refuses until it has loaded its groups, and kafkajs does not wait for that.
    const [{ partitions }] = await until(
      () => ask().catch((error) => (error.retriable ? false : Promise.reject(error))),
      'a coordinator',
    );
    return Object.fromEntries(partitions.map(({ partition, offset }) => [partition, Number(offset)]));
  }

  const acl = (user, type, name, operation) => ({
    resourceType: AclResourceTypes[type],
    resourceName: name,
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: `User:${user}`,
    host: '*',
    operation: AclOperationTypes[operation],
    permissionType: AclPermissionTypes.ALLOW,
  });
  const describeAcl = (entry, count) =>
    admin((it) => until(async () => (await it.describeAcls(entry)).resources.length === count, 'the ACL to change'));

  let producer;
  const transactional = new Map();
  async function send(topic, messages) {
    producer ??= newProducer();
    await producer.connect();
    return producer.send({ topic, messages: messages.map(encoded) });
  }
  async function disconnect() {
    const old = [producer, ...transactional.values()];
    producer = undefined;
    transactional.clear();
    await Promise.all(old.map((each) => each?.disconnect()));
  }

  return {
    address: servers[0],
    servers,
    /** A kafkajs client, and a way to run a function with a connected admin of it. */
    client,
    admin,
    disconnect,
    /** Each partition's `leader`, which is -1 if there is none, its `epoch`, `replicas` and `isr`. */
    partitions,
    /** The offset at the 'start' or the 'end' of a partition. */
    offset,
    /** Waits until the cluster counts this many brokers as live. */
    hasBrokers: (count) => agreed(undefined, (view) => view.brokers.length === count, `${count} brokers`),
    /** Waits until every replica of the topic has caught up. */
    inSync: (topic) =>
      agreed(
        topic,
        (view) => view.partitions.every((each) => each.isr.length === each.replicas.length),
        `${topic} in sync`,
      ),

    createTopic,
    async deleteTopic(topic) {
      await disconnect();
      await admin((it) => it.deleteTopics({ topics: [topic] }));
      await agreed(topic, (view) => view.partitions.length === 0, `${topic} to be gone`);
    },
    /** Creates a topic with one batch of values in each partition. An empty list leaves its partition empty. */
    async fill(topic, ...partitions) {
      await createTopic(topic, { partitions: partitions.length });
      await send(
        topic,
        partitions.flatMap((values, partition) => values.map((value) => ({ value, partition }))),
      );
    },
    /** Brings the topic to `count` partitions. `replicas` lists broker ids for each new one. */
    async growTopic(topic, count, replicas) {
      await disconnect();
      await admin((it) => it.createPartitions({ topicPartitions: [{ topic, count, assignments: replicas }] }));
      await served(topic, count);
    },
    /** Replaces all of the topic's configs. */
    configureTopic: (topic, configs) =>
      admin(async (it) => {
        const resource = { type: kafkajs.ConfigResourceTypes.TOPIC, name: topic };
        await it.alterConfigs({ resources: [{ ...resource, configEntries: entries(configs) }] });
        await until(async () => {
          const [{ configEntries }] = (await it.describeConfigs({ resources: [resource] })).resources;
          return configEntries.every(
            ({ configName, configValue }) => !(configName in configs) || configValue === String(configs[configName]),
          );
        }, `the configs of ${topic}`);
      }),
    /** Moves the start of a partition up to an offset, as retention would. */
    deleteRecords: (topic, partition, before) =>
      admin(async (it) => {
        // kafkajs looks for the leader only in metadata that it already has.
        await it.fetchTopicOffsets(topic);
        await it.deleteTopicRecords({ topic, partitions: [{ partition, offset: String(before) }] });
      }),

    /** Makes a broker the leader. If it holds no replica, it takes over that of the present leader. */
    async moveLeader(topic, partition, to) {
      const { leader, replicas: old } = (await partitions(topic))[partition];
      const replicas = [to, ...old.filter((id) => id !== (old.includes(to) ? to : leader))];
      await admin((it) =>
        it.alterPartitionReassignments({ topics: [{ topic, partitionAssignment: [{ partition, replicas }] }] }),
      );
      await elect(topic, partition, 'preferred', (now) => now.leader === to);
    },
    /** Once the partition has no leader, elects a live replica that is behind. What that replica lacks is lost. */
    async electUnclean(topic, partition) {
      await agreed(
        topic,
        (view) => view.partitions[partition]?.leader === -1,
        `${topic}:${partition} to lose its leader`,
      );
      await elect(topic, partition, 'unclean', (now) => now.leader !== -1);
    },

    /** Sets the password for SCRAM. Those for PLAIN are fixed when a broker starts. */
    async setPassword(user, password) {
      for (const bits of [256, 512]) await setScramPassword((await anyView()).address, user, password, bits);
    },
    /** `type` is TOPIC, GROUP, CLUSTER or TRANSACTIONAL_ID, and `operation` is one such as READ or WRITE. */
    async allow(user, type, name, operation = 'ALL') {
      await admin((it) => it.createAcls({ acl: [acl(user, type, name, operation)] }));
      await describeAcl(acl(user, type, name, operation), 1);
    },
    async revoke(user, type, name, operation = 'ALL') {
      await admin((it) => it.deleteAcls({ filters: [acl(user, type, name, operation)] }));
      await describeAcl(acl(user, type, name, operation), 0);
    },

    /** Sends messages as kafkajs takes them. A value is text, bytes, null for a tombstone, or an object to send as JSON. */
    send,
    produce: (topic, values, partition) =>
      send(
        topic,
        values.map((value) => ({ value, partition })),
      ),
    /**
     * Opens a transaction and writes to the topic's first partition, as the producer with this id. It gives a function that ends
     * the transaction by 'commit' or 'abort', and waits for the marker, which the broker writes a moment later.
     */
    async begin(transactionalId, topic, messages) {
      if (!transactional.has(transactionalId))
        transactional.set(
          transactionalId,
          newProducer({ transactionalId, idempotent: true, maxInFlightRequests: 1, retry }),
        );
      await transactional.get(transactionalId).connect();
      const transaction = await transactional.get(transactionalId).transaction();
      await transaction.send({ topic, messages: messages.map((each) => ({ ...encoded(each), partition: 0 })) });
      return async (outcome) => {
        const end = await offset(topic, 0, 'end');
        await transaction[outcome]();
        await until(async () => (await offset(topic, 0, 'end')) > end, `the marker of ${transactionalId}`);
      };
    },
    groupOffsets,
    setGroupOffset: (groupId, topic, partition, to) =>
      until(async () => {
        // Only the coordinator takes it, and a new cluster has none until one is looked for.
        for (const { address } of await views()) await commitOffset(address, groupId, topic, partition, to);
        return (await groupOffsets(groupId, topic))[partition] === to;
      }, `the offset of ${groupId}`),
    produceCompressed(topic, lines, codec) {
      execFileSync(findProgram('kcat'), [...kcat, '-P', '-t', topic, '-z', codec], { input: lines.join('\n') });
    },
    /** The topic's committed records, with keys and values as text, in order of partition and offset. */
    async read(topic) {
      const args = [
        ...kcat,
        '-C',
        '-t',
        topic,
        '-e',
        '-q',
        '-J',
        '-X',
        'check.crcs=true',
        '-X',
        'fetch.wait.max.ms=20',
      ];
      const { stdout } = await promisify(execFile)(findProgram('kcat'), args, {
        maxBuffer: 2 ** 29,
        timeout: 60_000,
        killSignal: 'SIGKILL',
      });
      return stdout
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line))
        .map(({ partition, offset, key, payload, headers }) => ({ partition, offset, key, value: payload, headers }))
        .sort((a, b) => a.partition - b.partition || a.offset - b.offset);
    },
  };
}
