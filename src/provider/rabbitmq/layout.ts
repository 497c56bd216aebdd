import { hash } from 'node:crypto';
import { expirationPolicy, isDurable, isTemporaryName, type Spec, settingsOf } from '../../core/destination-spec.js';

/** Every shared name carries it, and every queue and topic of ours names one of those in its arguments. */
export const FORMAT_VERSION = 1;
const SHARED = `beanpost.v${FORMAT_VERSION}`;

/** Where the broker sends what expires. It drops requests, and passes the rest to `EXPIRED`. */
export const EXPIRY: string = `${SHARED}.expiry`;
/** Routes by a queue's signature to its expiration destination. */
export const EXPIRED: string = `${SHARED}.expired`;
/** Routes a message whose delay is over to its destination. */
export const DUE: string = `${SHARED}.due`;
/** A dead letter with nowhere to go would hold up those behind it, so each route ends at one of these. */
export const UNROUTABLE: string = `${SHARED}.unroutable`;
export const DISCARD: string = `${SHARED}.discard`;

/** An exchange that only holds a random id for its virtual host. */
export const IDENTITY: string = `${SHARED}.identity`;

/** A queue whose one message says what is paused, and the key under which changes are announced. */
export const PAUSE_BOARD: string = `${SHARED}.pauses`;

export const DEFAULT_PARTITIONS = 8;
/**
 * The same for every consumer, always. The broker hands out returned messages in the order of their return, so a consumer
 * that took only some of its predecessor's, and then left, would put those behind the rest.
 */
export const PARTITION_PREFETCH = 256;
const NON_DURABLE_LIFE = 60_000;
/** How long a temporary destination outlasts its last use. */
export const TEMPORARY_LIFE: number = 5 * 60_000;

/** The broker's own limit would delete a message for being prefetched or browsed, and -1 means 0 on 3.10. */
export const QUORUM = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 ** 31 - 1 } as const;
/** Without both of these, the broker hands over a dead letter unconfirmed. */
export const SAFE_DEAD_LETTERS = { 'x-dead-letter-strategy': 'at-least-once', 'x-overflow': 'reject-publish' } as const;

export function delayLevel(level: number): string {
  return `${SHARED}.delay.${level}`;
}

/** A topic's alternate exchange. Its name records the number of partitions, so that a mismatch is refused. */
export function unheardExchange(partitions: number): string {
  return `${SHARED}.unheard.partitions-${partitions}`;
}

export function unitsExchange(topic: string): string {
  return `beanpost.units.${topic}`;
}

export function notesQueue(source: string): string {
  return `beanpost.notes.${source}`;
}

/** Exists while the source has an exclusive consumer, and belongs to that one's connection. */
export function lockQueue(source: string): string {
  return `beanpost.lock.${source}`;
}

export function partitionQueue(name: string, partition: number): string {
  return `${name}.partition.${partition}`;
}

export function withoutPartition(queue: string): string {
  return queue.replace(/\.partition\.\d+$/, '');
}

/** The first four bytes of the name's SHA-256, big-endian, modulo the count. Part of the wire format. */
export function partitionOf(unit: string, partitions: number): number {
  return Number.parseInt(hash('sha256', unit, 'hex').slice(0, 8), 16) % partitions;
}

export function partitionsOf(spec: Spec): number {
  const { ordered, rabbitmq } = settingsOf(spec);
  return ordered ? (rabbitmq?.partitions ?? DEFAULT_PARTITIONS) : 0;
}

/** The queue for messages with no unit of order, then one for each partition. */
export function queuesOf(name: string, partitions: number): string[] {
  return [name, ...Array.from({ length: partitions }, (_, partition) => partitionQueue(name, partition))];
}

export function isPacked(spec: Spec): boolean {
  return spec.kind === 'queue' && spec.rabbitmq?.pack === true;
}

/** An app's reply queue, or a session's temporary queue or topic. */
export function isTemporary(spec: Spec): boolean {
  return spec.kind !== 'subscription' && isTemporaryName(spec.name);
}

/** Somebody else's queue or exchange, which we use as it is. A subscription to such an exchange is still ours. */
export function isForeign(spec: Spec): boolean {
  return spec.kind !== 'subscription' && spec.rabbitmq?.existing === true;
}

export function hasPriorities(spec: Spec): boolean {
  return settingsOf(spec).sort?.some((key) => 'header' in key && key.header === 'priority') === true;
}

/** A queue's dead-letter routing key. The broker compares it at each declaration, so it also records the layout. */
export function signatureOf(spec: Spec): string {
  const policy = expirationPolicy(spec);
  const kind = spec.kind === 'subscription' ? `subscription${markOf(spec.selector)} ` : '';
  const partitions = partitionsOf(spec);
  return `${kind}${partitions > 0 ? `partitions=${partitions} ` : ''}expires-to=${typeof policy === 'string' ? '' : policy.name}`;
}

function markOf(selector: string | undefined): string {
  return selector === undefined ? '' : `#${hash('sha256', selector, 'base64url').slice(0, 6)}`;
}

export function queueArguments(spec: Spec, isPartition: boolean): Record<string, unknown> {
  if (isTemporary(spec)) return { 'x-queue-type': 'classic', 'x-expires': TEMPORARY_LIFE };
  return {
    // Quorum queues have no strict priorities before 4.3.
    ...(hasPriorities(spec) ? { 'x-queue-type': 'classic', 'x-max-priority': 9 } : { ...QUORUM, ...SAFE_DEAD_LETTERS }),
    'x-dead-letter-exchange': EXPIRY,
    'x-dead-letter-routing-key': signatureOf(spec),
    ...(isPartition && { 'x-single-active-consumer': true }),
    ...(!isDurable(spec) && { 'x-expires': NON_DURABLE_LIFE }),
  };
}
