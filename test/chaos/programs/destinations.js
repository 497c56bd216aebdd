// orders ─▶ placed ─▶ ledger (outbox) ─▶ invoices ─▶ bridge ─▶ archive
//    │         └────▶ transfer (two phases, where there are any) ─▶ notices
//    └─ asks ─▶ quotes                jobs, which have no order
import { queue, topic } from 'beanpost';
import { z } from 'zod';
import { announce, call, settings } from './witness.js';

const REQUEST_TIMEOUT = 3_000;

const schema = z.object({
  key: z.string(),
  cause: z.string(),
  fate: z.string(),
  unit: z.string().optional(),
  n: z.number().optional(),
  when: z.date(),
  amount: z.bigint(),
  filler: z.unknown(),
});
const { deduplicationWindow, traits } = settings;
const plain = { schema, deduplicationWindow: traits.isAtomic ? deduplicationWindow : undefined };
const ordered = { ...plain, unitOfOrder: ({ unit }) => unit, rabbitmq: { partitions: 2 } };

export const orders = queue('orders', ordered);
export const jobs = queue('jobs', plain);
export const quotes = queue('quotes', { ...plain, reply: z.object({ answer: z.string() }) });
export const placed = topic('placed', ordered);
export const invoices = queue('invoices', ordered);
export const notices = queue('notices', plain);
export const archive = queue('archive', { ...ordered, deduplicationWindow, provider: settings.archive });

/** The same queues as a careless sender sees them. */
export const withoutSchema = {
  orders: queue('orders', { ...ordered, schema: undefined }),
  jobs: queue('jobs', { ...plain, schema: undefined }),
};

export function askForQuote(caller, fate) {
  return call('request', REQUEST_TIMEOUT, (work) =>
    caller.request(quotes, announce(work, ['quotes'], { key: work, fate }), { timeout: REQUEST_TIMEOUT }),
  );
}
