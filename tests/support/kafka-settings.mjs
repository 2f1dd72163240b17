// The properties with which a test's Kafka brokers and controller start.

const SECURITY = 'org.apache.kafka.common.security';

const common = ({ brokers, controller, acls }) => ({
  'controller.quorum.voters': `${controller.id}@${controller.address}`,
  'controller.listener.names': 'CONTROLLER',
  'num.partitions': 4,
  'default.replication.factor': Math.min(brokers, 3),
  // Failures are noticed within seconds, and leaders move only when a test or a failure moves them.
  'broker.heartbeat.interval.ms': 250,
  'broker.session.timeout.ms': 4000,
  'auto.leader.rebalance.enable': false,
  'num.network.threads': 1,
  'num.io.threads': 4,
  'background.threads': 2,
  ...(acls && {
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users': 'User:ANONYMOUS',
  }),
});

export const controllerSettings = (cluster) => ({
  ...common(cluster),
  'process.roles': 'controller',
  'node.id': cluster.controller.id,
  listeners: `CONTROLLER://${cluster.controller.address}`,
});

function loginModule(mechanism, users) {
  if (mechanism === 'OAUTHBEARER')
    return `${SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`;
  if (mechanism !== 'PLAIN') return `${SECURITY}.scram.ScramLoginModule required;`;
  const passwords = Object.entries(users).map(([user, password]) => `"user_${user}"="${password}"`);
  return `${SECURITY}.plain.PlainLoginModule required ${passwords.join(' ')};`;
}

/**
 * A listener asks for a login by one of its `mechanisms`, if it has any. OAUTHBEARER takes unsigned tokens. It speaks
 * TLS if it has a `certificate`, and asks clients for one signed by `clientAuthority`, if that is given. Its `settings`
 * are properties of this listener alone.
 */
function listenerSettings(name, { mechanisms = [], certificate, clientAuthority, settings }, users) {
  const own = {
    ...(mechanisms.length > 0 && { 'sasl.enabled.mechanisms': mechanisms.join(',') }),
    ...Object.fromEntries(
      mechanisms.map((each) => [`${each.toLowerCase()}.sasl.jaas.config`, loginModule(each, users)]),
    ),
    ...(certificate && {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': certificate.key,
      'ssl.keystore.certificate.chain': certificate.cert,
    }),
    ...(clientAuthority && {
      'ssl.client.auth': 'required',
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.certificates': clientAuthority,
    }),
    ...settings,
  };
  return Object.entries(own).map(([key, value]) => [`listener.name.${name.toLowerCase()}.${key}`, value]);
}

const protocolOf = ({ mechanisms, certificate } = {}) =>
  `${mechanisms?.length ? 'SASL_' : ''}${certificate ? 'SSL' : 'PLAINTEXT'}`;

/** `addresses` has this broker's address under the name of each listener. */
export function brokerSettings(cluster, id, addresses) {
  const { brokers, controller, listeners, users } = cluster;
  const [combined, replicas] = [id === controller.id, Math.min(brokers, 3)];
  const urls = (named) =>
    Object.entries(named)
      .map(([name, address]) => `${name}://${address}`)
      .join(',');
  return {
    ...common(cluster),
    'process.roles': combined ? 'broker,controller' : 'broker',
    'node.id': id,
    listeners: urls({ ...addresses, ...(combined && { CONTROLLER: controller.address }) }),
    'advertised.listeners': urls(addresses),
    'inter.broker.listener.name': 'PLAINTEXT',
    'listener.security.protocol.map': ['CONTROLLER', ...Object.keys(addresses)]
      .map((name) => `${name}:${protocolOf(listeners[name])}`)
      .join(','),
    ...Object.fromEntries(Object.entries(listeners).flatMap(([name, each]) => listenerSettings(name, each, users))),
    'offsets.topic.num.partitions': 1,
    'offsets.topic.replication.factor': replicas,
    'transaction.state.log.num.partitions': 1,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': 1,
    'group.initial.rebalance.delay.ms': 0,
    'replica.fetch.backoff.ms': 100,
    // Tests write records with times long past, which must not expire unless their topic says so.
    'log.retention.ms': -1,
    'log.initial.task.delay.ms': 0,
    'log.retention.check.interval.ms': 500,
    'log.cleaner.backoff.ms': 250,
    'log.cleaner.dedupe.buffer.size': 2 ** 21,
    'log.index.size.max.bytes': 2 ** 20,
  };
}

/** Java reads these files as Latin-1, so all but printable ASCII is escaped. */
export function propertiesFile(settings) {
  const escaped = (value) =>
    String(value).replace(/[^ -~]|\\/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return Object.entries(settings)
    .map(([key, value]) => `${key}=${escaped(value)}\n`)
    .join('');
}
