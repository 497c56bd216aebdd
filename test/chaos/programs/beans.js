import { setTimeout } from 'node:timers/promises';
import { BusinessError, bridge, errorsOf, expiredOf, MessageDriven } from 'beanpost';
import { seeded } from '../random.js';
import { withOutbox, withTwoPhases } from './databases.js';
import { archive, askForQuote, invoices, jobs, notices, orders, placed, quotes } from './destinations.js';
import { announce, digestOf, newName, record, settings, write } from './witness.js';

/** In ms. Long enough that most faults find a handler running. */
const RUN_TIMES = [0, 0, 5, 20, 50];
const random = seeded(settings.seed, settings.life, 'beans');

/** Comes after a handler's sends and writes, so that there is something to roll back. */
function meetFate({ fate }, { deliveryCount }) {
  if (fate === 'declined') throw new BusinessError('declined', { code: 'DECLINED' });
  if (fate === 'doomed' || (fate === 'flaky' && deliveryCount === 1)) throw new Error(fate);
  if (fate === 'poison') process.kill(process.pid, 'SIGKILL');
}

/** A bean that records each run of `handle`, which gets the run's name as well. */
function beanOn(destination, source, options, handle = () => {}) {
  class Bean {
    instance = newName();

    async onMessage(body, ctx) {
      const work = newName();
      const { id, failure } = ctx.message;
      record('began', {
        work,
        source,
        id,
        key: body.key,
        cause: body.cause,
        instance: this.instance,
        digest: digestOf(body),
        isTyped: body.when instanceof Date && typeof body.amount === 'bigint',
        failure: failure && { ...failure, error: failure.error.message, firstError: undefined },
      });
      const end = (outcome) => record('ended', { work, outcome: ctx.signal.aborted ? 'aborted' : outcome });
      try {
        ctx.afterCommit(() => record('committed', { work }));
        // Were messages passed by reference, a retry or another subscriber would see this.
        body.filler = 'scribbled on';
        const result = await handle(body, ctx, work);
        await setTimeout(random.pick(RUN_TIMES));
        if (!failure) meetFate(body, ctx.message);
        end('returned');
        return result;
      } catch (error) {
        end(error instanceof BusinessError ? 'declined' : 'threw');
        throw error;
      }
    }
  }
  Object.defineProperty(Bean, 'name', { value: source });
  MessageDriven(destination, { concurrency: 4, ...options })(Bean);
  return Bean;
}

/** The bean, and two that take what it parks and what expires. */
function stage(destination, options, handle) {
  const { subscription } = options;
  const source = subscription ? `${destination.name}.${subscription}` : destination.name;
  const { attempts, retryDelay: delay } = settings.traits;
  const usual = { redelivery: { attempts, delay }, breaker: { delay: '100ms', maxDelay: '1s' } };
  return [
    beanOn(destination, source, { ...usual, ...options }, handle),
    beanOn(errorsOf(destination, { subscription }), `${source}.errors`, {}),
    beanOn(expiredOf(destination, { subscription }), `${source}.expired`, {}),
  ];
}

const sequelOf = ({ key, unit, n }) => ({ key, unit, n, fate: n % 7 === 3 ? 'flaky' : 'fine' });

async function placeOrder(order, ctx, work) {
  const isLarge = order.n % 2 === 0;
  const reaches = isLarge ? ['placed.ledger', 'placed.transfer'] : ['placed.ledger'];
  ctx.send(placed, announce(work, reaches, sequelOf(order)), { properties: { isLarge } });
  if (order.n % 5 === 4) await askForQuote(ctx, 'fine');
}

async function book(order, ctx, work) {
  await write(work, withOutbox, 'ledger', order.key);
  ctx.send(invoices, announce(work, ['archive'], sequelOf(order)));
}

async function transfer(order, ctx, work) {
  for (const [index, database] of withTwoPhases.entries())
    await write(work, database, ['debits', 'credits'][index], order.key);
  ctx.send(notices, announce(work, ['notices'], { key: order.key, fate: 'fine' }));
}

// A breaker's retries are free, so it is off where the checker counts attempts.
export const workers = [
  stage(orders, { breaker: false }, placeOrder),
  stage(jobs, { breaker: false }),
  stage(quotes, {}, ({ key }) => ({ answer: key })),
  stage(placed, { subscription: 'ledger', resources: [withOutbox] }, book),
  stage(placed, { subscription: 'transfer', selector: 'isLarge', resources: withTwoPhases }, transfer),
  stage(notices, {}),
].flat();

export const archivists = stage(archive, {});
export const toArchive = bridge({ from: invoices, to: archive, guarantee: 'exactly-once' });
