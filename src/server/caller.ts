import { Admin } from '../admin/admin.js';
import type { Clearance } from '../admin/target.js';
import type { SubscriptionSpec } from '../core/destination-spec.js';
import { isTemporaryName } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { createEnvelope } from '../core/message.js';
import { suggest } from '../core/options.js';
import type { Outgoing } from '../provider/provider.js';
import type { User } from './access.js';
import type { Call } from './answers.js';
import { Guard } from './remote/guard.js';
import { badRequest } from './requests.js';
import type { Right } from './rights.js';
import type { Served } from './served.js';

/** Has no header that a right is needed for. */
const BLANK = createEnvelope('', 0, { payload: '', contentType: undefined }, {});

/** The user behind one HTTP call. The rules are those of a client on a socket that owns no temporary destination. */
export class Caller implements Clearance {
  /** On the provider that the call names, and held to the user's rights wherever a message leads. */
  readonly admin: Admin;
  private readonly guard: Guard;

  private constructor(
    readonly user: User,
    admin: Admin,
  ) {
    this.admin = Admin.within(admin, this);
    this.guard = new Guard(user.rights, () => false);
  }

  static async of(c: Call, served: Served): Promise<Caller> {
    const name = c.req.query('provider');
    if (name === undefined) return new Caller(c.get('user'), served.admin);
    // Anything but the name of one that is in use would be taken for a URL, and opened.
    const known = served.messaging().links.all.map((each) => each.name);
    if (known.includes(name)) return new Caller(c.get('user'), served.admin.on(name));
    throw badRequest(`"provider" must be one of: ${known.join(', ')}`);
  }

  sees(name: string): boolean {
    return this.guard.lists(name);
  }

  require(right: Right | 'any', name: string): void {
    this.guard.require(right, name);
  }

  requireSend(name: string): void {
    this.checkArrival(name, 'send');
  }

  requireReplyAddress(name: string): void {
    this.user.rights.require('send', name, 'have replies sent there');
  }

  requireSubscription(spec: SubscriptionSpec): void {
    this.guard.mayDeclare(spec);
  }

  /** A topic's subscriptions go with it. */
  async requireDelete(name: string): Promise<void> {
    this.require('manage', name);
    const { subscriptions } = await this.admin.stats(name);
    for (const each of subscriptions) if (!isTemporaryName(each)) this.require('manage', each);
  }

  /** A bean is managed by whoever manages what it consumes. */
  async requireBean(name: string): Promise<void> {
    const seen = (await this.admin.beans()).filter(({ source }) => this.sees(source.name));
    const named = seen.filter((bean) => bean.name === name);
    for (const { source } of named) this.user.rights.require('manage', source.name, `change the bean ${name}`);
    if (named.length > 0) return;
    const others = seen.map((bean) => bean.name);
    throw new BeanpostError('INVALID_BEAN', `There is no bean "${name}" (${suggest(name, others)}).`);
  }

  checkMove(name: string): void {
    this.checkArrival(name, 'move');
  }

  checkSend(outgoing: Outgoing): void {
    // Only a bridge has its messages' origins rewritten. An import's caller is told instead.
    this.guard.checkSend(outgoing.role === 'forward' ? { ...outgoing, role: 'send' } : outgoing, []);
  }

  private checkArrival(name: string, role: Outgoing['role']): void {
    this.checkSend({ to: { kind: 'queue', name }, role, envelope: BLANK, due: undefined, deduplicate: false });
  }
}
