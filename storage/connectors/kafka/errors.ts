/** The errors that brokers send. Those with the condition `connection_failure` are transient, and worth a retry. */
import { failedWith, messageOf, SqlError } from '../../../parser/error.ts';

/** The protocol's names, each with its code and meaning. */
const ERRORS = {
  UNKNOWN_SERVER_ERROR: [-1, 'the broker met an unexpected error'],
  OFFSET_OUT_OF_RANGE: [1, 'the offset is outside the log'],
  CORRUPT_MESSAGE: [2, 'the broker found the data corrupt'],
  UNKNOWN_TOPIC_OR_PARTITION: [3, 'it does not exist'],
  LEADER_NOT_AVAILABLE: [5, 'it has no leader'],
  NOT_LEADER_OR_FOLLOWER: [6, 'its leader has moved'],
  REQUEST_TIMED_OUT: [7, 'its replicas did not answer in time'],
  MESSAGE_TOO_LARGE: [10, "the message is larger than the topic's max.message.bytes"],
  COORDINATOR_LOAD_IN_PROGRESS: [14, 'the coordinator is still loading'],
  COORDINATOR_NOT_AVAILABLE: [15, 'there is no coordinator yet'],
  NOT_COORDINATOR: [16, 'the coordinator has moved'],
  INVALID_TOPIC_EXCEPTION: [17, 'the topic is internal, or its name is not valid'],
  RECORD_LIST_TOO_LARGE: [18, "the message is larger than the topic's segment.bytes"],
  NOT_ENOUGH_REPLICAS: [19, 'it has fewer replicas in sync than min.insync.replicas'],
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: [20, 'it was left with fewer replicas in sync than min.insync.replicas'],
  UNKNOWN_MEMBER_ID: [25, 'the group has members of its own'],
  TOPIC_AUTHORIZATION_FAILED: [29, 'the user is not authorized for the topic'],
  GROUP_AUTHORIZATION_FAILED: [30, 'the user is not authorized for the group'],
  CLUSTER_AUTHORIZATION_FAILED: [31, 'the user is not authorized for the cluster'],
  INVALID_TIMESTAMP: [32, "this server's clock is too far from the broker's"],
  OUT_OF_ORDER_SEQUENCE_NUMBER: [45, 'the broker expected another sequence number'],
  DUPLICATE_SEQUENCE_NUMBER: [46, 'the broker has seen the sequence number before'],
  INVALID_PRODUCER_EPOCH: [47, "the producer's epoch is out of date"],
  KAFKA_STORAGE_ERROR: [56, "the broker's disk has failed"],
  UNKNOWN_PRODUCER_ID: [59, 'the broker has forgotten the producer'],
  FENCED_LEADER_EPOCH: [74, 'it has a newer leader'],
  UNKNOWN_LEADER_EPOCH: [75, 'its leader is still taking over'],
  OFFSET_NOT_AVAILABLE: [78, 'its new leader is still catching up'],
  INVALID_RECORD: [87, 'the broker refuses the record as invalid'],
} as const;

type ErrorName = keyof typeof ERRORS;

const NAMES = new Map(Object.entries(ERRORS).map(([name, [code]]) => [Number(code), name as ErrorName]));

export const DENIED_HINT = "Restore the user's rights, or correct the SASL settings with ALTER CONNECTION ... SET.";

export class KafkaError extends SqlError {
  private readonly errorName?: ErrorName;

  /** `remark` is the broker's own account of the error. */
  constructor(error: number | ErrorName, remark = '') {
    const name = typeof error === 'number' ? NAMES.get(error) : error;
    const isDenial = name?.endsWith('AUTHORIZATION_FAILED');
    const meaning = name ? ERRORS[name][1] : `the broker answered with error code ${error}`;
    super(isDenial ? 'insufficient_privilege' : 'connection_failure', remark ? `${meaning} (${remark})` : meaning, {
      hint: isDenial ? DENIED_HINT : undefined,
    });
    this.errorName = name;
  }

  static is(error: unknown, ...names: ErrorName[]): error is KafkaError {
    return error instanceof KafkaError && names.some((name) => name === error.errorName);
  }
}

/** Code 0 means success. */
export function errorOf(code: number, remark?: string): KafkaError | undefined {
  return code === 0 ? undefined : new KafkaError(code, remark);
}

export function isTransient(error: unknown): error is SqlError {
  return failedWith(error, 'connection_failure');
}

/** The error with `context` before its message. It keeps its condition and hint. */
export function inContext(context: string, error: unknown): SqlError {
  return error instanceof SqlError
    ? new SqlError(error.condition, `${context}: ${error.message}`, error.fields)
    : new SqlError('protocol_violation', `${context}: ${messageOf(error)}`);
}
