import {
  type DestinationSpec,
  hasSettings,
  isTemporaryName,
  RETURN_PREFIX,
  type Spec,
  withoutParkingSuffix,
} from '../../core/destination-spec.js';
import type { Envelope } from '../../core/message.js';
import type { PauseChange } from '../../provider/pauses.js';
import type { Outgoing, Settlement } from '../../provider/provider.js';
import type { Right, Rights } from '../rights.js';

const DEFINING: readonly Right[] = ['receive', 'manage'];
const FILLING: readonly Right[] = ['send', 'manage'];
const CHANGING: readonly Right[] = ['send', 'receive', 'manage'];
/** What a temporary destination's error and expiration destinations are named after. */
const TEMPORARY = 'temporary';

/** A destination as its user may declare it. */
export interface Allowed {
  readonly spec: DestinationSpec;
  readonly keepsSettings: boolean;
}

/**
 * Applies one user's rights to the provider contract, and to each place where a message could end up later. A temporary
 * destination has no rights on it: its owner may do anything, and a receiver that knows its random name may send to it.
 */
export class Guard {
  constructor(
    private readonly rights: Rights,
    private readonly owns: (temporary: string) => boolean,
  ) {}

  /** Whether it may know that the destination exists, and how full it is. */
  sees(name: string): boolean {
    if (isTemporaryName(name)) return this.owns(name) || this.answersRequests;
    return this.rights.hasAny(name) || this.rights.hasAny(withoutParkingSuffix(name));
  }

  lists(name: string): boolean {
    return isTemporaryName(name) ? this.owns(name) : this.sees(name);
  }

  require(right: Right | 'any', name: string): void {
    if (right === 'any' ? this.sees(name) : this.has(right, name)) return;
    throw this.rights.refusal(right, name);
  }

  /**
   * A sender may create a destination, but only its receivers and managers change its settings. Nobody changes them by
   * naming it with none, since that is how a process refers to what another has defined.
   */
  allow(spec: DestinationSpec): Allowed {
    const { name } = spec;
    const defines = isTemporaryName(name) || this.rights.hasAny(name, DEFINING);
    const closed = this.closedExpiryOf(spec);
    if (closed === undefined) return { spec, keepsSettings: !defines || !hasSettings(spec) };
    if (defines) throw this.rights.refusal('send', closed, `make it the expiration destination of "${name}"`);
    return { spec: { ...spec, expiresTo: undefined }, keepsSettings: true };
  }

  /**
   * A queue or topic that the user cannot change is passed over, since an app declares all that its definitions name.
   * A subscription needs its topic too, or `a.b.*` would let its holder read topic `a`, by subscription `b.c`.
   */
  mayDeclare(spec: Spec): boolean {
    const { name } = spec;
    if (spec.kind === 'subscription') {
      this.require('receive', spec.topic.name);
      if (!isTemporaryName(name)) this.require('receive', name);
      return true;
    }
    if (!isTemporaryName(name))
      return this.rights.hasAny(name, CHANGING) || this.rights.hasAny(withoutParkingSuffix(name), DEFINING);
    this.checkMayChange('*', 'make a temporary destination');
    return true;
  }

  /** Refuses a user who may only look. */
  checkMayChange(name: string, purpose?: string): void {
    if (!this.rights.hasSomewhere(...CHANGING)) throw this.rights.refusal('send', name, purpose);
  }

  checkConsume(name: string, parksIn: string | undefined): void {
    this.require('receive', name);
    if (parksIn !== undefined && !this.mayPark(parksIn))
      throw this.rights.refusal('send', parksIn, `park there what fails in "${name}"`);
  }

  checkRemove(name: string, onlySubscription: boolean): void {
    if (!onlySubscription || !this.has('receive', name)) this.require('manage', name);
  }

  /** A bean's breaker pauses what it receives. */
  checkPause({ name, pauses }: PauseChange): void {
    if (pauses.some((pause) => pause !== 'outage') || !this.has('receive', name)) this.require('manage', name);
  }

  /**
   * Returns the send as it may be made. `settlements` are those of the same commit. What their messages name was checked
   * when those were sent.
   */
  checkSend(outgoing: Outgoing, settlements: readonly Settlement[]): Outgoing {
    const {
      to: { name },
      role,
      envelope,
      replyTo,
    } = outgoing;
    // These two ignore quotas, and one who receives nothing has nothing to move or answer.
    if ((role === 'move' || role === 'reply') && settlements.length === 0 && !this.answersRequests)
      throw this.rights.refusal('manage', name, 'pass a message on to it');
    const isOpen =
      this.maySend(name) ||
      (role === 'move' && this.mayPark(name)) ||
      (role === 'reply' && settlements.some(({ delivery }) => delivery.envelope.replyTo === name));
    if (!isOpen) throw this.rights.refusal('send', name, role === 'move' ? 'move or park a message there' : undefined);
    if (replyTo && !isTemporaryName(replyTo.name)) this.rights.require('send', replyTo.name, 'have replies sent there');
    if (envelope.replyTo !== undefined) this.checkReplyAddress(envelope.replyTo, settlements);
    if (envelope.replyPath && !this.isBridging(envelope))
      for (const address of envelope.replyPath) this.checkReplyAddress(address, settlements);
    const { failure } = envelope;
    if (!failure || this.mayReplayTo(failure.origin, settlements)) return outgoing;
    if (role === 'send' || role === 'move')
      throw this.rights.refusal('send', failure.origin, 'have a message replayed there');
    // A bridge brings origins that are names on another broker.
    return { ...outgoing, envelope: { ...envelope, failure: { ...failure, origin: name } } };
  }

  private get answersRequests(): boolean {
    return this.rights.hasSomewhere(...DEFINING);
  }

  private has(right: Right, name: string): boolean {
    return isTemporaryName(name) ? this.owns(name) : this.rights.has(right, name);
  }

  private maySend(name: string): boolean {
    return isTemporaryName(name) ? this.answersRequests || this.owns(name) : this.rights.has('send', name);
  }

  private mayPark(name: string): boolean {
    const origin = withoutParkingSuffix(name);
    if (isTemporaryName(name)) return this.maySend(name);
    if (this.rights.hasAny(name, FILLING)) return true;
    return origin !== name && (origin === TEMPORARY || this.rights.hasAny(origin, DEFINING));
  }

  /** The broker itself moves what expires, so it must be told of no place that the user could not reach. */
  private closedExpiryOf({ name, expiresTo }: DestinationSpec): string | undefined {
    if (typeof expiresTo !== 'object') return undefined;
    const isOpen = expiresTo.name === `${name}.expired` || this.mayPark(expiresTo.name);
    return isOpen ? this.closedExpiryOf(expiresTo) : expiresTo.name;
  }

  /** Whoever answers the message will send there. */
  private checkReplyAddress(address: string, settlements: readonly Settlement[]): void {
    if (isTemporaryName(address) || this.rights.has('send', address)) return;
    if (!settlements.some(({ delivery }) => hasReplyAddress(delivery.envelope, address)))
      throw this.rights.refusal('send', address, 'have replies sent there');
  }

  /** The reply comes back to the user's own bridge, which follows the path on another broker. */
  private isBridging({ replyTo }: Envelope): boolean {
    return replyTo?.startsWith(RETURN_PREFIX) === true && this.rights.has('receive', replyTo);
  }

  /** An operator's replay sends a message to its failure's origin. */
  private mayReplayTo(origin: string, settlements: readonly Settlement[]): boolean {
    if (isTemporaryName(origin) || this.rights.hasAny(origin, CHANGING)) return true;
    return settlements.some(({ delivery }) => delivery.envelope.failure?.origin === origin);
  }
}

function hasReplyAddress({ replyTo, replyPath }: Envelope, address: string): boolean {
  return replyTo === address || replyPath?.includes(address) === true;
}
