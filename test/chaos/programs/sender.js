import { setTimeout } from 'node:timers/promises';
import { seeded } from '../random.js';
import { withOutbox } from './databases.js';
import { askForQuote, jobs, orders, withoutSchema } from './destinations.js';
import { announce, call, newName, settings, write } from './witness.js';

export const SEND_TIMEOUT = 4_000;
const UNITS_AT_ONCE = 4;
const UNIT_LENGTH = 25;
const UNUSUAL_FATES = ['flaky', 'flaky', 'declined', 'doomed', 'invalid', 'perishable', 'delayed'];
const FATES = [...UNUSUAL_FATES, ...Array(18).fill('fine')];

const ignore = () => {};

/** Sends until it is told to rest. */
export class Sender {
  #random = seeded(settings.seed, settings.life);
  #nextFate = this.#random.deck(FATES);
  /** The workers are, so it sends less. */
  isBehind = false;
  #isResting = false;
  #lanes = [];

  constructor(app, { onStoreLost }) {
    this.app = app;
    this.onStoreLost = onStoreLost;
  }

  start() {
    const errands = this.#random.deck([
      () => this.sendJob(this.#nextFate()),
      () => this.sendJob(this.#nextFate()),
      () => this.sendJob(this.#nextFate()),
      () => this.sendJob('unsendable'),
      () => this.#transact([], 'commit'),
      () => this.#transact([], 'roll back'),
      () => this.#transact([withOutbox], 'commit'),
      () => this.#transact([withOutbox], 'roll back'),
    ]);
    const quoteFates = this.#random.deck(['fine', 'fine', 'flaky', 'declined']);
    const steps = [
      ...Array.from({ length: UNITS_AT_ONCE }, () => () => this.#sendUnit()),
      () => errands()(),
      () => errands()(),
      // Not awaited, so that one that is lost does not hold up the sign of recovery.
      () => void askForQuote(this.app, quoteFates()).catch(ignore),
    ];
    this.#lanes = steps.map(async (step) => {
      while (await this.#pause()) await step()?.catch(ignore);
    });
  }

  /** Resolves once the sends that are under way have ended. */
  async rest() {
    this.#isResting = true;
    await Promise.all(this.#lanes);
  }

  /** Never repeated, so that a refusal can be held to its word. */
  sendJob(fate) {
    return this.#send(jobs, { key: newName(), fate });
  }

  /** Each order is repeated, with its id, until it is confirmed. Only then does the next follow. */
  async #sendUnit() {
    const unit = newName();
    for (let n = 0; n < UNIT_LENGTH; n++) {
      const order = { key: `${unit}#${n}`, unit, n, fate: this.#nextFate() };
      for (let isSent = false; !isSent; ) {
        isSent = await this.#send(orders, order, order.key).catch(({ code }) => {
          if (code === 'STORE_LOCKED') void this.onStoreLost();
        });
        if (!(await this.#pause())) return;
      }
    }
  }

  #send(destination, facts, id) {
    const canDelay = settings.traits.isAtomic || facts.unit === undefined;
    const options = {
      id,
      timeToLive: facts.fate === 'perishable' ? this.#random.pick([1, 1, 30]) : undefined,
      delay: facts.fate === 'delayed' && canDelay ? this.#random.between(50, 300) : undefined,
    };
    const to = facts.fate === 'invalid' ? withoutSchema[destination.name] : destination;
    return call('send', SEND_TIMEOUT, (work) => this.app.send(to, announce(work, [to.name], facts, options), options));
  }

  #transact(resources, ending) {
    // The work has one deadline, and its commit another.
    return call('transaction', 2 * SEND_TIMEOUT, (work) =>
      this.app.transaction({ resources, timeout: SEND_TIMEOUT }, async (tx) => {
        for (const key of [newName(), newName()]) tx.send(jobs, announce(work, ['jobs'], { key, fate: 'fine' }));
        for (const database of resources) await write(work, database, 'bookings', work);
        if (ending === 'roll back') throw Object.assign(new Error('changed its mind'), { code: 'CHANGED_MIND' });
      }),
    );
  }

  /** Resolves to whether to go on. */
  async #pause() {
    if (!this.#isResting) await setTimeout(this.#random.between(0, 2 * settings.pace) * (this.isBehind ? 8 : 1));
    return !this.#isResting;
  }
}
